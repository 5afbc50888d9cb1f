/* A batch that is cut where its rows meet gives wrong answers with no sign of it. */
#include "build.h"

TestSuite(rows, .timeout = 60);

static graph *g;
static graph_edge *x;

/* x has the shape [batch, 4, 6]. */
static void start(void) {
    g = start_graph(&x, SHAPE(CASTOR_FREE, 4, 6));
}

static bool independent(graph_edge *y) {
    castor_model *model = finish_model(g, y);
    plan *whole = NULL;
    SUCCEEDS(model_lower(&whole, model, SHAPE(12, 4, 6), 0));
    plan_free(whole);
    bool answer = model_rows_independent(model, SHAPE(12, 4, 6));
    castor_model_free(model);
    return answer;
}

static graph_edge *size_of(int axis) {
    return APPLY(g, "Gather", APPLY(g, "Shape", x), add_number(g, CASTOR_INT64, axis));
}

static graph_edge *as_float(graph_edge *edge) {
    return WITH(g, APPLY(g, "Cast", edge), "to", CASTOR_FLOAT32);
}

static graph_edge *rows_second(graph_edge *edge) {
    return WITH(g, APPLY(g, "Transpose", edge), "perm", 1, 0, 2);
}

Test(rows, a_layer_keeps_them_apart, .init = start) {
    graph_edge *hidden = APPLY(g, "Relu", APPLY(g, "MatMul", x, add_random(g, SHAPE(6, 5), 1)));
    cr_expect(independent(APPLY(g, "Softmax", hidden)));
}

Test(rows, they_may_move_to_another_axis_and_merge_with_it, .init = start) {
    graph_edge *flat = APPLY(g, "Reshape", rows_second(x), INTS(g, -1, 6));
    graph_edge *product = APPLY(g, "MatMul", flat, add_random(g, SHAPE(6, 6), 1));
    cr_expect(independent(rows_second(APPLY(g, "Reshape", product, INTS(g, 4, -1, 6)))));
}

Test(rows, a_reshape_may_shuffle_them, .init = start) {
    cr_expect_not(independent(APPLY(g, "Reshape", rows_second(x), INTS(g, -1, 4, 6))));
}

Test(rows, they_must_come_out_one_after_another, .init = start) {
    cr_expect_not(independent(APPLY(g, "Reshape", rows_second(x), INTS(g, -1, 6))));
}

Test(rows, a_class_token_may_be_copied_to_each, .init = start) {
    graph_edge *batch = APPLY(g, "Unsqueeze", size_of(0), INTS(g, 0));
    graph_edge *shape = WITH(g, APPLY(g, "Concat", batch, INTS(g, 1, 6)), "axis", 0);
    graph_edge *tokens = APPLY(g, "Expand", add_random(g, SHAPE(1, 1, 6), 1), shape);
    cr_expect(independent(WITH(g, APPLY(g, "Concat", tokens, x), "axis", 1)));
}

Test(rows, a_mean_over_the_batch_joins_them, .init = start) {
    cr_expect_not(independent(APPLY(g, "Sub", x, APPLY(g, "ReduceMean", x, INTS(g, 0)))));
}

Test(rows, a_softmax_over_the_batch_joins_them, .init = start) {
    cr_expect_not(independent(WITH(g, APPLY(g, "Softmax", x), "axis", 0)));
}

Test(rows, a_product_of_rows_with_rows_joins_them, .init = start) {
    graph_edge *flat = APPLY(g, "Flatten", x);
    graph_edge *pairs = APPLY(g, "MatMul", flat, APPLY(g, "Transpose", flat));
    cr_expect_not(independent(APPLY(g, "MatMul", pairs, flat)));
}

Test(rows, reversing_them_is_seen, .init = start) {
    cr_expect_not(
        independent(APPLY(g, "Slice", x, INTS(g, -1), INTS(g, -1e9), INTS(g, 0), INTS(g, -1))));
}

Test(rows, a_factor_may_come_from_another_size, .init = start) {
    cr_expect(independent(APPLY(g, "Div", x, APPLY(g, "Sqrt", as_float(size_of(2))))));
}

Test(rows, a_factor_may_not_come_from_their_number, .init = start) {
    cr_expect_not(independent(APPLY(g, "Div", x, as_float(size_of(0)))));
}

Test(rows, nor_from_a_test_that_only_a_large_batch_passes, .init = start) {
    graph_edge *large = APPLY(g, "Greater", size_of(0), add_number(g, CASTOR_INT64, 10));
    cr_expect_not(independent(APPLY(g, "Add", x, as_float(large))));
}

Test(rows, a_row_may_not_be_told_its_position, .init = start) {
    graph_edge *places = APPLY(g, "Range", add_number(g, CASTOR_INT64, 0), size_of(0),
                               add_number(g, CASTOR_INT64, 1));
    graph_edge *column = APPLY(g, "Reshape", as_float(places), INTS(g, -1, 1, 1));
    cr_expect_not(independent(APPLY(g, "Add", x, column)));
}

/* Element 5 of each row, or of the row before, through a flat list of positions. */
static graph_edge *pick_by_row_number(int shift) {
    graph_edge *rows = APPLY(g, "Range", add_number(g, CASTOR_INT64, 0), size_of(0),
                             add_number(g, CASTOR_INT64, 1));
    graph_edge *starts = APPLY(g, "Mul", rows, add_number(g, CASTOR_INT64, 24));
    graph_edge *places = APPLY(g, "Add", starts, add_number(g, CASTOR_INT64, 5 - 24 * shift));
    return APPLY(g, "Gather", APPLY(g, "Reshape", x, INTS(g, -1)), places);
}

Test(rows, each_may_look_itself_up_by_its_number, .init = start) {
    cr_expect(independent(pick_by_row_number(0)));
}

Test(rows, but_not_its_neighbour, .init = start) {
    cr_expect_not(independent(pick_by_row_number(1)));
}

Test(rows, a_tenth_of_their_number_is_not_always_zero, .init = start) {
    graph_edge *tenth = APPLY(g, "Mul", as_float(size_of(0)), add_number(g, CASTOR_FLOAT32, 0.1));
    graph_edge *whole = WITH(g, APPLY(g, "Cast", tenth), "to", CASTOR_INT64);
    cr_expect_not(independent(APPLY(g, "Add", x, as_float(whole))));
}
