/* Every primitive at 0, one last bit and the ends of the range, for 2 to 8 parties, with real masks
 * and with masks at which the openings wrap around. */
#include "tests/unit/arith/formula.h"

TestSuite(primitives, .fini = operands_free, .timeout = 300);

#define ULP 0x1p-16

static void check_everyhow(formula f) {
    static const int parties[] = {2, 3, 5, 8};
    for (size_t i = 0; i < COUNT_OF(parties); i++)
        for (f.masks = MASKS_REAL; f.masks <= MASKS_EDGES; f.masks++) {
            f.parties = parties[i];
            formula_check(&f);
        }
}

/* Every edge, many times over, down the rows or along them. */
static operand edges(double last_bit, bool down) {
    double end = fixed_limit(DEFAULT_FRAC_BITS);
    const double all[] = {0, last_bit, -last_bit, 1, -1, 1 - last_bit, -2.5, 0.5, end, -end, 3};
    operand x = uniform(SHAPE(3, COUNT_OF(all), COUNT_OF(all)), 0, 0, 1);
    for (size_t i = 0; i < 3 * COUNT_OF(all) * COUNT_OF(all); i++)
        x.array.values[i] = all[(down ? i / COUNT_OF(all) : i) % COUNT_OF(all)];
    return taken_as(x, AS_PRODUCT);
}

static value *rescale(value *x) {
    return v_at_scale(x, DEFAULT_FRAC_BITS);
}

Test(primitives, a_rescale_is_exact_or_off_by_less_than_its_last_bit) {
    check_everyhow((formula){"whole", rescale, .in = {edges(ULP, false)}});
    check_everyhow(
        (formula){"cut", rescale, .in = {edges(0x1p-40, false)}, .absolute = ULP - 0x1p-40});
}

Test(primitives, comparisons_are_exact_with_ties) {
    static value_binary *const exact[] = {v_less, v_less_equal, v_equal, v_max, v_min};
    for (size_t i = 0; i < COUNT_OF(exact); i++)
        check_everyhow((formula){"comparison", .binary = exact[i],
                                 .in = {edges(0x1p-40, false), edges(0x1p-40, true)}});
}

static value *to_integer(value *x) {
    return v_cast(x, CASTOR_INT64);
}

static value *to_boolean(value *x) {
    return v_cast(x, CASTOR_BOOL);
}

Test(primitives, magnitudes_floors_and_casts_are_exact) {
    static value_unary *const exact[] = {v_abs, v_floor, to_integer, to_boolean};
    for (size_t i = 0; i < COUNT_OF(exact); i++)
        check_everyhow((formula){"exact", exact[i], .in = {edges(0x1p-40, false)}});
}

static value *relu6(value *x) {
    return v_clip(x, 0, 6);
}

static value *at_least(value *x) {
    return v_clip(x, -2, INFINITY);
}

static value *at_most(value *x) {
    return v_clip(x, -INFINITY, 0.75);
}

static value *guarded(value *x) {
    return v_clip(x, 0x1p-30, 2);
}

Test(primitives, relu_clip_and_max_are_exact_at_the_models_scale) {
    static value_unary *const clips[] = {v_relu, relu6, at_least, at_most, guarded};
    for (size_t i = 0; i < COUNT_OF(clips); i++)
        check_everyhow((formula){"clip", clips[i], .in = {edges(ULP, false)}});
    check_everyhow((formula){"relu", v_relu, .in = {taken_as(edges(ULP, false), AS_COARSE)}});
    check_everyhow(
        (formula){"max", .binary = v_max_near, .in = {edges(ULP, false), edges(ULP, true)}});
}

Test(primitives, products_are_exact_up_to_the_ends_of_the_range) {
    operand factors = LISTED(CASTOR_FLOAT64, 0, 1, -1, 0x1p-24, 0.5, -0x1p-24, 1, 1, -1, 1, 0.25);
    check_everyhow(
        (formula){"mul", .binary = v_mul, .in = {edges(ULP, true), taken_as(factors, AS_WEIGHT)}});
    check_everyhow(
        (formula){"matmul", .binary = v_matmul,
                  .in = {uniform(SHAPE(40, 33), -9, 9, 16), uniform(SHAPE(33, 50), -9, 9, 16)}});
}

Test(primitives, functions_hold_at_the_edges) {
    check_everyhow((formula){"gelu", v_gelu, .in = {edges(ULP, false)}, .absolute = 5e-5});
    check_everyhow((formula){"sigmoid", v_sigmoid, .in = {edges(ULP, false)}, .absolute = 5e-5});
    check_everyhow(
        (formula){"exp", v_exp, .in = {evenly(161, -26, 14)}, .absolute = 2e-5, .relative = 2e-5});
    check_everyhow(
        (formula){"rsqrt", v_rsqrt, .in = {geometric(37, 0x1p-15, 0x1p21)}, .relative = 2e-5});
}

static value *one_hot_of_11(value *x) {
    return v_one_hot(x, 11);
}

static value *one_hot_of_16(value *x) {
    return v_one_hot(x, 16);
}

Test(primitives, a_secret_index_may_count_from_either_end) {
    check_everyhow((formula){"11", one_hot_of_11, .in = {LISTED(CASTOR_INT64, 0, 1, 10, -1, -11)}});
    check_everyhow((formula){"16", one_hot_of_16, .in = {LISTED(CASTOR_INT64, 0, 1, 15, -1, -16)}});
}

static value *is_negative_within_3(value *x) {
    return v_less(v_within(x, 3), v_scalar(x->builder, CASTOR_INT64, 0));
}

/* An opening of one byte has few enough masks that every value meets every one. */
Test(primitives, a_narrow_comparison_holds_for_every_value_and_mask) {
    formula_check(
        &(formula){"narrow", is_negative_within_3, .in = {uniform(SHAPE(40000), -3.49, 3.49, 0)}});
}

Test(primitives, integers_compare_exactly_at_their_limit) {
    operand x = LISTED(CASTOR_INT64, INTEGER_LIMIT, -INTEGER_LIMIT, INTEGER_LIMIT, 0);
    operand y = LISTED(CASTOR_INT64, -INTEGER_LIMIT, INTEGER_LIMIT, INTEGER_LIMIT, 1);
    check_everyhow((formula){"less", .binary = v_less, .in = {x, y}});
    check_everyhow((formula){"max", .binary = v_max, .in = {x, y}});
}
