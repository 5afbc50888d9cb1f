/* Views, sums and products, with each operand in every form that it can have. */
#include "tests/unit/arith/formula.h"

TestSuite(algebra, .fini = operands_free, .timeout = 300);

/* A model's weights are all public or all secret. */
static bool can_meet(operand_kind a, operand_kind b) {
    return a != AS_OPEN_WEIGHT || (b != AS_WEIGHT && b != AS_SIDED_WEIGHT);
}

static void check_every_pair(const char *name, value_binary *function, const castor_shape *left,
                             const castor_shape *right) {
    for (operand_kind a = 0; a < OPERAND_KINDS; a++)
        for (operand_kind b = 0; b < OPERAND_KINDS; b++)
            for (int parties = 2; parties <= 3 && can_meet(a, b) && can_meet(b, a); parties++)
                formula_check(&(formula){name, .binary = function,
                                         .in = {taken_as(uniform(left, -4, 4, 8), a),
                                                taken_as(uniform(right, -4, 4, 8), b)},
                                         .parties = parties});
}

Test(algebra, elementwise_operations_broadcast) {
    static value_binary *const all[] = {v_add, v_sub, v_mul, v_max, v_less};
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        check_every_pair("broadcast", all[i], SHAPE(2, 1, 5), SHAPE(3, 1));
        check_every_pair("scalar", all[i], SCALAR_SHAPE, SHAPE(4));
    }
}

Test(algebra, matrix_products_follow_numpy) {
    check_every_pair("plain", v_matmul, SHAPE(2, 3, 5), SHAPE(5, 9));
    check_every_pair("batches", v_matmul, SHAPE(2, 1, 2, 3, 4), SHAPE(3, 1, 4, 2));
    check_every_pair("vectors", v_matmul, SHAPE(4), SHAPE(2, 4, 3));
    check_every_pair("dot", v_matmul, SHAPE(4), SHAPE(4));
    const double expected[] = {4, 5, 10, 11};
    operand x = LISTED(CASTOR_FLOAT64, 1, 2, 3, 4, 5, 6),
            y = LISTED(CASTOR_FLOAT64, 1, 0, 0, 1, 1, 1);
    x.array.shape = *SHAPE(2, 3);
    y.array.shape = *SHAPE(3, 2);
    formula_check(&(formula){"by hand", .binary = v_matmul, .in = {x, y}, expected});
}

static value *strided_conv(value *images, value *filters) {
    return v_conv(images, filters,
                  &(conv_params){.groups = 2,
                                 .out = {1, 3, 5},
                                 .stride = {1, 2, 1},
                                 .dilation = {1, 1, 2},
                                 .pad = {0, 1, 1}});
}

Test(algebra, convolutions_take_groups_strides_and_padding) {
    check_every_pair("conv", strided_conv, SHAPE(2, 4, 5, 5), SHAPE(6, 2, 3, 2));
}

static value *through_views(value *x, value *y) {
    value *reversed = v_slice(v_move_axis(x, 0, 2), 1, 3, 2, -2);              /* [3, 2, 2] */
    value *picked = v_take(v_move_axis(y, 1, 0), 0, (int64_t[]){4, -1, 0}, 3); /* [3, 4] */
    value *joined = v_concat((value *[]){v_reshape(reversed, SHAPE(3, 4)), picked, picked}, 3, 1);
    value *square = v_matmul(joined, v_move_axis(joined, 0, 1));
    return v_add(v_sum(v_move_axis(square, 0, 1), 0), v_relu(v_slice(y, 1, 1, 3, 1)));
}

Test(algebra, views_slices_and_joins_compose) {
    check_every_pair("views", through_views, SHAPE(2, 3, 4), SHAPE(4, 5));
}

Test(algebra, a_choice_takes_a_condition_of_any_kind) {
    static const operand_kind kinds[] = {AS_INPUT, AS_PRODUCT, AS_KNOWN};
    for (size_t i = 0; i < 27; i++) {
        operand condition = uniform(SHAPE(6, 1), 0, 1, 0);
        condition.array.dtype = CASTOR_BOOL;
        formula_check(
            &(formula){"where", .ternary = v_where,
                       .in = {taken_as(condition, kinds[i % 3]),
                              taken_as(uniform(SHAPE(4), -4e6, 4e6, 20), kinds[i / 3 % 3]),
                              taken_as(uniform(SHAPE(6, 4), -4e6, 4e6, 20), kinds[i / 9])}});
    }
}

static value *tiny_factors(value *x) {
    return v_scale(v_scale(v_scale(x, 1.0 / 20000), 1.0 / 666), 3e6);
}

static value *mean(value *x) {
    return v_mean(x, 0);
}

Test(algebra, factors_keep_their_precision_and_means_their_range) {
    formula_check(&(formula){"factors", tiny_factors, .in = {uniform(SHAPE(50), 1e5, 4e6, 16)},
                             .relative = 3e-3});
    formula_check(&(formula){"mean", mean, .in = {uniform(SHAPE(200001), 4e6, 4.19e6, 16)},
                             .relative = 3e-7});
    formula_check(
        &(formula){"mean", mean, .in = {uniform(SHAPE(49, 9), -9, 9, 30)}, .absolute = 3e-5});
}

static value *whole_quotients(value *x, value *divisor) {
    value *quotient = v_div(x, divisor), *ceiling = v_neg(v_floor(v_neg(quotient)));
    return v_stack((value *[]){v_floor(quotient), ceiling, v_cast(quotient, CASTOR_INT64)}, 3, 0);
}

Test(algebra, whole_quotients_of_a_public_divisor_stay_whole) {
    for (int divisor = 3; divisor < 50; divisor++)
        formula_check(
            &(formula){"quotients", .binary = whole_quotients,
                       .in = {taken_as(evenly(401, -200 * divisor, 200 * divisor), divisor % 3),
                              taken_as(LISTED(CASTOR_FLOAT64, divisor), AS_KNOWN)}});
}

static value *three_products(value *x, value *w) {
    return v_add(v_add(v_matmul(x, w), v_matmul(x, v_move_axis(w, 0, 1))),
                 v_mul(x, v_slice(w, 0, 1, 1, 1)));
}

Test(algebra, products_with_stored_weights_share_one_opening) {
    operand w = taken_as(uniform(SHAPE(4, 4), -1, 1, 8), AS_WEIGHT),
            x = uniform(SHAPE(3, 4), -1, 1, 8);
    cr_assert_eq(formula_check(&(formula){"secret", .binary = three_products, .in = {x, w}}), 1);
    w.kind = AS_OPEN_WEIGHT;
    cr_assert_eq(formula_check(&(formula){"public", .binary = three_products, .in = {x, w}}), 0);
}

static void assert_refused(value_unary *function, const char *words) {
    builder *b = NULL;
    plan *p = NULL;
    cr_assert_eq(builder_create(&b, DEFAULT_FRAC_BITS, 0), CASTOR_OK);
    v_output(v_relu(v_neg(function(v_input(b, 0, CASTOR_FLOAT32, SHAPE(2, 3))))), 0);
    cr_assert_eq(builder_finish(&p, b), CASTOR_INVALID, "%s", words);
    cr_assert(strstr(castor_error(), words), "%s", castor_error());
    builder_free(b);
}

static value *mismatched(value *x) {
    return v_matmul(x, x);
}

static value *out_of_range(value *x) {
    return v_offset(x, 1e7);
}

static value *past_the_end(value *x) {
    return v_slice(x, 1, 1, 2, 2);
}

static value *peek(value *x) {
    return v_data(x) ? x : NULL;
}

Test(algebra, the_first_mistake_is_reported) {
    assert_refused(mismatched, "[2, 3] and [2, 3]");
    assert_refused(out_of_range, "beyond the limit");
    assert_refused(past_the_end, "slice");
    assert_refused(peek, "secret");
}
