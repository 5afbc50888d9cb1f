/* Each function is judged at its worst point, on a dense grid over its whole range. */
#include "tests/unit/arith/formula.h"

TestSuite(functions, .fini = operands_free, .timeout = 300);

/* Well within what docs/precision.md promises. */
#define CLOSE 3e-5
#define FAR 0x1p21

static void check_on(const char *name, value_unary *function, operand x) {
    formula_check(&(formula){name, function, .in = {taken_as(x, AS_PRODUCT)}, .absolute = 2 * CLOSE,
                             .relative = CLOSE});
}

static const struct {
    const char *name;
    value_unary *function;
} saturating[] = {
    {"sigmoid", v_sigmoid},     {"tanh", v_tanh},         {"erf", v_erf}, {"gelu", v_gelu},
    {"gelu_tanh", v_gelu_tanh}, {"softplus", v_softplus}, {"sin", v_sin}, {"cos", v_cos}};

Test(functions, those_that_saturate_or_repeat_hold_everywhere) {
    for (size_t i = 0; i < COUNT_OF(saturating); i++) {
        check_on(saturating[i].name, saturating[i].function, evenly(13 * 1024 + 1, -13, 13));
        check_on(saturating[i].name, saturating[i].function, geometric(500, 1e-6, FAR));
        check_on(saturating[i].name, saturating[i].function, geometric(500, -1e-6, -FAR));
    }
}

/* 1 where a sigmoid, a tanh or a probability has left its range. */
static value *outside_range(value *x) {
    value *zero = v_scalar(x->builder, x->dtype, 0), *one = v_scalar(x->builder, x->dtype, 1);
    value *s = v_sigmoid(x),
          *p = v_softmax(v_reshape(v_scale(x, 300), SHAPE(x->shape.dims[0] / 8, 8)), -1);
    p = v_reshape(p, &x->shape);
    return v_max(v_max(v_less(v_min(s, p), zero), v_less(one, v_max(s, p))),
                 v_less(one, v_abs(v_tanh(x))));
}

Test(functions, rounding_takes_none_out_of_its_range) {
    for (int parties = 2; parties <= 5; parties += 3)
        formula_check(&(formula){"outside", outside_range, .in = {evenly(4096, -11.5, 11.5)},
                                 .parties = parties});
}

Test(functions, known_values_match_the_textbook) {
    const double expected[] = {0.8807970779778823, 0.9640275800758169, 0.9953222650189527,
                               1.9544997361036416, 1.9545976940877750, 2.1269280110429727,
                               0.9092974268256817, -0.4161468365471424};
    for (size_t i = 0; i < COUNT_OF(saturating); i++)
        formula_check(&(formula){saturating[i].name, saturating[i].function,
                                 .in = {taken_as(LISTED(CASTOR_FLOAT64, 2), AS_KNOWN)},
                                 &expected[i], 1e-12});
}

Test(functions, exp_holds_from_far_below_to_the_limit) {
    check_on("exp", v_exp, evenly(8001, -25, 15.2));
    check_on("exp", v_exp, geometric(500, -1e-6, -FAR));
}

static value *reciprocal(value *x) {
    return v_div(v_scalar(x->builder, CASTOR_FLOAT64, 1), x);
}

static value *reciprocal_of_relu(value *x) {
    return reciprocal(v_relu(x));
}

static value *constant_over(value *x) {
    return v_div(v_scalar(x->builder, CASTOR_FLOAT64, -100.3), x);
}

Test(functions, roots_logarithms_and_reciprocals_hold_in_every_octave) {
    operand positive = geometric(35 * 64 + 1, 0x1p-14, FAR);
    check_on("sqrt", v_sqrt, positive);
    check_on("sqrt", v_sqrt, LISTED(CASTOR_FLOAT64, 0, 0x1p-40, 0x1p-26, 1, 4, 4 - 0x1p-40));
    check_on("rsqrt", v_rsqrt, positive);
    check_on("log", v_log, positive);
    check_on("reciprocal", reciprocal, positive);
    check_on("reciprocal", reciprocal, geometric(1000, -0x1p-14, -FAR));
    check_on("reciprocal", reciprocal, geometric(100, -0x1p-14, -FAR));
    check_on("reciprocal", reciprocal, evenly(1000, 3e6, 4192000));
    check_on("of a Relu", reciprocal_of_relu, uniform(SHAPE(1000), 0x1p-6, 100, 16));
    check_on("a constant over", constant_over, positive);
}

Test(functions, division_holds_for_any_operands_whose_quotient_is_in_range) {
    enum { COUNT = 4000 };
    operand x = uniform(SHAPE(COUNT), -20, 21, 30), y = uniform(SHAPE(COUNT), -14, 21, 30);
    for (int i = 0; i < COUNT; i++) {
        double *over = &y.array.values[i], *top = &x.array.values[i];
        *top = (i & 1 ? -1 : 1) * exp2(fmin(*top, *over + 21));
        *over = (i & 2 ? -1 : 1) * exp2(*over);
    }
    formula_check(&(formula){"div", .binary = v_div, .in = {taken_as(x, AS_PRODUCT), y},
                             .absolute = CLOSE, .relative = CLOSE});
    formula_check(&(formula){"div by rows", .binary = v_div,
                             .in = {taken_as(uniform(SHAPE(7, 9), -50, 50, 16), AS_COARSE),
                                    taken_as(uniform(SHAPE(7, 1), 0.01, 9, 24), AS_WEIGHT)},
                             .absolute = CLOSE, .relative = CLOSE});
}

static value *softmax(value *x) {
    return v_softmax(x, -1);
}

static value *log_softmax(value *x) {
    return v_log_softmax(x, -1);
}

static value *log_sum_exp(value *x) {
    return v_log_sum_exp(x, -1);
}

Test(functions, softmax_holds_for_long_rows_of_any_spread) {
    static const int64_t lengths[] = {1, 2, 3, 5, 13, 128, 149, 1500};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        operand x = uniform(SHAPE(9, lengths[i]), -1, 1, 30);
        for (int64_t at = 0; at < 9 * lengths[i]; at++)
            x.array.values[at] *= pow(10, floor((double)at / (double)lengths[i]) - 2);
        check_on("softmax", softmax, x);
        check_on("log_softmax", log_softmax, x);
        check_on("log_sum_exp", log_sum_exp, x);
    }
}

static value *softmax_where(value *x, value *visible) {
    return softmax(v_where(visible, x, v_scalar(x->builder, CASTOR_FLOAT32, -INFINITY)));
}

static value *softmax_plus(value *x, value *visible) {
    value *hidden = v_offset(v_neg(v_cast(visible, CASTOR_FLOAT32)), 1);
    return softmax(v_add(x, v_scale(hidden, -3.4e38)));
}

static value *softmax_cooled(value *x, value *visible) {
    value *masked =
        v_where(visible, v_scale(x, 1.0 / 128), v_scalar(x->builder, CASTOR_FLOAT32, -1e8));
    return softmax(v_div(masked, v_scalar(x->builder, CASTOR_FLOAT32, 0.01)));
}

Test(functions, softmax_honours_masks_also_over_a_whole_row) {
    operand x = uniform(SHAPE(6, 12), -30, 30, 30), visible = uniform(SHAPE(6, 12), 0, 1, 0);
    memset(visible.array.values, 0, 12 * sizeof(double));
    visible.array.dtype = CASTOR_BOOL;
    formula_check(
        &(formula){"cooled", .binary = softmax_cooled, .in = {x, visible}, .absolute = 1e-3});
    formula_check(
        &(formula){"-inf", .binary = softmax_where, .in = {x, visible}, .absolute = CLOSE});
    formula_check(
        &(formula){"-3.4e38", .binary = softmax_plus, .in = {x, visible}, .absolute = CLOSE});
}

static value *layer_norm(value *x) {
    return v_normalize(x, true, 1e-12, NULL);
}

static value *rms_norm(value *x) {
    return v_normalize(x, false, 1e-6, NULL);
}

Test(functions, normalisation_holds_for_small_and_large_deviations_and_outliers) {
    static const int64_t lengths[] = {5, 768, 4096, 9001};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        operand x = uniform(SHAPE(6, lengths[i]), -1.7, 1.7, 30);
        static const double deviations[] = {0.03, 0.03, 0.03, 1, 500, 500};
        for (int64_t at = 0; at < 6 * lengths[i]; at++) {
            int64_t row = at / lengths[i];
            x.array.values[at] = x.array.values[at] * deviations[row] + (row == 2 ? 70 : 0);
            x.array.values[at] = row % 2 && at % lengths[i] == 0 ? 3000 : x.array.values[at];
        }
        x = taken_as(x, AS_PRODUCT);
        formula_check(&(formula){"layer_norm", layer_norm, .in = {x}, .absolute = 1e-3});
        formula_check(&(formula){"rms_norm", rms_norm, .in = {x}, .absolute = 1e-3});
    }
}

static value *by_sample_deviation(value *x) {
    value *d = v_sub(x, v_mean(x, -1));
    value *variance =
        v_div(v_scale(v_mean(v_mul(d, d), -1), 100), v_scalar(x->builder, x->dtype, 99));
    return v_div(d, v_offset(v_sqrt(variance), 1e-6));
}

Test(functions, a_small_variance_survives_a_formula_that_is_not_fused) {
    operand x = taken_as(uniform(SHAPE(20, 100), -0.05, 0.05, 30), AS_PRODUCT);
    formula_check(&(formula){"in pieces", by_sample_deviation, .in = {x}, .absolute = 1e-3});
}

static value *of_a_probability(value *x) {
    value *p = softmax(x);
    return v_add(v_add(v_gelu(p), v_exp(p)), v_add(v_sqrt(v_offset(p, 1)), layer_norm(p)));
}

static value *of_an_integer(value *x) {
    return v_add(v_add(v_tanh(x), v_exp(x)), v_add(v_log(x), v_add(reciprocal(x), softmax(x))));
}

Test(functions, they_take_operands_of_any_scale_and_bound) {
    formula_check(&(formula){"of a probability", of_a_probability,
                             .in = {uniform(SHAPE(20, 5), -3, 3, 30)}, .absolute = 5e-4});
    check_on("of an integer", of_an_integer, uniform(SHAPE(20, 5), 1, 9, 0));
}

Test(functions, they_work_at_every_number_of_fractional_bits) {
    static value_unary *const all[] = {v_gelu,  v_sigmoid,  v_exp,   v_log,      v_sqrt,
                                       v_rsqrt, reciprocal, softmax, layer_norm, constant_over};
    for (int bits = MIN_FRAC_BITS; bits <= MAX_FRAC_BITS; bits++)
        for (size_t i = 0; i < COUNT_OF(all); i++)
            formula_check(&(formula){"any", all[i],
                                     .in = {taken_as(evenly(40, 0.01, 10), AS_PRODUCT)},
                                     .absolute = ldexp(2, -bits) + CLOSE,
                                     .relative = ldexp(1, -bits) + CLOSE, .frac_bits = bits});
}
