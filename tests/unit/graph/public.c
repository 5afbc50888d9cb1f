/* What the daemons get of a model: the packed graph, and the plan that they make from it. */
#include <stdlib.h>
#include <string.h>

#include "build.h"
#include "plan/plan.h"

TestSuite(public, .timeout = 120);

#define INPUT_SHAPE SHAPE(2, 2, 4, 4)

static graph_edge *add_scaled(graph *g, const castor_shape *shape, unsigned seed, double scale) {
    graph_edge *edge = add_random(g, shape, seed);
    for (int64_t i = 0; i < castor_shape_count(shape); i++)
        edge->constant.values[i] *= scale;
    return edge;
}

/* It gives each pass a chance to act on a weight: folding, BatchNorm, a divisor, a sum of weights
 * that ends as a scalar, and scalars as a bias, a factor, a divisor, a bound and an epsilon; and
 * weights where a mask or the replacement of a NaN may be. */
static castor_model *make_model(unsigned seed, double scale) {
    graph_edge *x = NULL, *norm[4];
    graph *g = start_graph(&x, SHAPE(CASTOR_FREE, 2, 4, 4));
    for (unsigned i = 0; i < 4; i++)
        norm[i] = add_random(g, SHAPE(3), seed + i);
    x = APPLY(g, "Conv", x, add_scaled(g, SHAPE(3, 2, 3, 3), seed, scale));
    x = APPLY(g, "Relu", APPLY(g, "BatchNormalization", x, norm[0], norm[1], norm[2], norm[3]));
    x = APPLY(g, "Flatten", WITH(g, APPLY(g, "MaxPool", x), "kernel_shape", 2, 2));
    x = APPLY(g, "Div", x, add_random(g, SHAPE(3), seed + 4));
    graph_edge *sum = APPLY(g, "ReduceSum", add_scaled(g, SHAPE(5), seed, scale));
    x = APPLY(g, "Mul", x, WITH(g, sum, "keepdims", 0));
    x = APPLY(g, "MatMul", x, APPLY(g, "Transpose", add_scaled(g, SHAPE(1, 3), seed, scale)));
    /* Zero is round, and so is public. */
    static const char *const uses[] = {"Add", "Mul", "Max", "Div", "Pow"};
    for (unsigned i = 0; i < sizeof uses / sizeof *uses; i++)
        x = APPLY(g, uses[i], x, add_scaled(g, SCALAR_SHAPE, seed + i, scale ? scale : 1));
    x = APPLY(g, "Sigmoid", APPLY(g, "Sub", x, add_scaled(g, SHAPE(1), seed, scale)));
    x = APPLY(g, "Log", APPLY(g, "Add", x, add_scaled(g, SCALAR_SHAPE, seed, scale ? scale : 1)));
    x = APPLY(g, "Where", APPLY(g, "IsNaN", x), add_scaled(g, SHAPE(1), seed, scale), x);
    return finish_model(g, APPLY(g, "Mul", x, add_number(g, CASTOR_FLOAT32, 0.25)));
}

typedef struct {
    uint8_t *bytes;
    size_t size;
    uint8_t hash[PLAN_HASH_BYTES];
} view;

/* Frees the model. */
static view view_of(castor_model *model) {
    view seen;
    plan *lowered = NULL;
    SUCCEEDS(model_pack(&seen.bytes, &seen.size, model));
    SUCCEEDS(model_lower(&lowered, model, INPUT_SHAPE, 0));
    SUCCEEDS(plan_hash(seen.hash, lowered));
    plan_free(lowered);
    castor_model_free(model);
    return seen;
}

static void expect_same(const view *expected, castor_model *model) {
    view found = view_of(model);
    cr_assert_eq(found.size, expected->size);
    cr_expect_arr_eq(found.bytes, expected->bytes, found.size);
    cr_expect_arr_eq(found.hash, expected->hash, PLAN_HASH_BYTES);
    free(found.bytes);
}

Test(public, other_weights_give_the_same_graph_and_plan) {
    view first = view_of(make_model(1, 1));
    expect_same(&first, make_model(2, 1));
    expect_same(&first, make_model(3, 0));
    expect_same(&first, make_model(4, -1e-6));
    expect_same(&first, make_model(5, 1e4));
    free(first.bytes);
}

Test(public, only_the_ports_keep_their_names) {
    view seen = view_of(make_model(1, 1));
    cr_expect_not_null(memmem(seen.bytes, seen.size, "MatMul", 6));
    cr_expect_null(memmem(seen.bytes, seen.size, "private", 7));
    free(seen.bytes);
}

Test(public, a_daemon_makes_the_owners_plan_and_has_no_weights) {
    view owner = view_of(make_model(1, 1));
    castor_model *stored = NULL;
    SUCCEEDS(model_unpack(&stored, owner.bytes, owner.size));
    cr_assert_gt(stored->weight_count, 0);
    for (size_t i = 0; i < stored->weight_count; i++)
        cr_expect_eq(model_encode_weight(&(uint64_t){0}, stored, i, 0, 1), CASTOR_INVALID);
    expect_same(&owner, stored);
    free(owner.bytes);
}

Test(public, another_format_version_is_named) {
    view seen = view_of(make_model(1, 1));
    cr_assert_eq(seen.bytes[1], MODEL_FORMAT_VERSION);
    seen.bytes[1] = 9;
    castor_model *stored = NULL;
    cr_expect_eq(model_unpack(&stored, seen.bytes, seen.size), CASTOR_INVALID);
    cr_expect_not_null(strstr(castor_error(), "format version 9"), "%s", castor_error());
    free(seen.bytes);
}

Test(public, the_owners_choices_are_stored) {
    castor_model *model = make_model(1, 1), *stored = NULL;
    model->graph->output_bits = 0;
    model->graph->strict = true;
    view seen = view_of(model);
    SUCCEEDS(model_unpack(&stored, seen.bytes, seen.size));
    cr_expect(stored->graph->output_bits == 0 && stored->graph->strict);
    castor_model_free(stored);
    free(seen.bytes);
}

Test(public, only_the_owner_calibrates_and_only_once) {
    castor_model *model = make_model(1, 1), *stored = NULL;
    castor_shape shape = castor_model_input(model, 0)->shape;
    shape.dims[0] = shape.dims[0] == CASTOR_FREE ? 2 : shape.dims[0];
    castor_array sample;
    SUCCEEDS(castor_array_zeros(&sample, CASTOR_FLOAT32, &shape));
    sample.values[0] = 1e9;
    cr_expect_eq(castor_model_calibrate(NULL, &sample, 1), CASTOR_INVALID);
    cr_expect_eq(castor_model_calibrate(model, &sample, 0), CASTOR_INVALID);
    castor_array misshapen = {CASTOR_FLOAT32, *SHAPE(1), sample.values};
    cr_expect_eq(castor_model_calibrate(model, &misshapen, 1), CASTOR_INVALID);
    cr_expect(!model->graph->calibrated && !model->graph->strict);
    SUCCEEDS(castor_model_calibrate(model, (castor_array[]){sample, sample}, 2));
    cr_expect_eq(castor_model_calibrate(model, &sample, 1), CASTOR_INVALID);

    view seen = view_of(model);
    SUCCEEDS(model_unpack(&stored, seen.bytes, seen.size));
    cr_expect(stored->graph->calibrated && stored->graph->strict);
    cr_expect_eq(stored->graph->inputs[0].edge->size, 0x1p32);
    cr_expect_eq(castor_model_calibrate(stored, &sample, 1), CASTOR_INVALID);
    expect_same(&seen, stored);
    castor_array_free(&sample);
    free(seen.bytes);
}

Test(public, a_graph_that_is_cut_off_is_refused) {
    view seen = view_of(make_model(1, 1));
    for (size_t size = 0; size < seen.size; size++) {
        castor_model *stored = NULL;
        cr_assert_eq(model_unpack(&stored, seen.bytes, size), CASTOR_INVALID, "%zu bytes", size);
        cr_assert_null(stored);
    }
    free(seen.bytes);
}

/* A changed byte may well give another valid model. The sanitizers judge the rest. */
static void change_bits(castor_model *model) {
    view seen = view_of(model);
    size_t refused = 0, lowered = 0;
    /* An odd stride reaches every place in a byte. */
    for (size_t bit = 0, stride = seen.size / 400 | 1; bit < 8 * seen.size; bit += stride) {
        castor_model *stored = NULL;
        plan *made = NULL;
        seen.bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
        if (model_unpack(&stored, seen.bytes, seen.size) == CASTOR_OK &&
            model_lower(&made, stored, INPUT_SHAPE, 1 << 26) == CASTOR_OK) {
            SUCCEEDS(plan_check(made));
            lowered++;
        } else {
            refused++;
        }
        seen.bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
        plan_free(made);
        castor_model_free(stored);
    }
    cr_expect(lowered > 0 && refused > lowered, "%zu and %zu", lowered, refused);
    free(seen.bytes);
}

Test(public, a_changed_graph_is_refused_or_gives_a_sound_plan) {
    change_bits(make_model(1, 1));
}

Test(public, a_changed_calibrated_graph_is_refused_or_gives_a_sound_plan) {
    castor_model *model = make_model(1, 1);
    castor_array sample;
    SUCCEEDS(castor_array_zeros(&sample, CASTOR_FLOAT32, INPUT_SHAPE));
    sample.values[0] = 3;
    SUCCEEDS(castor_model_calibrate(model, &sample, 1));
    castor_array_free(&sample);
    change_bits(model);
}
