/* What each operation means, against values worked out by hand or by libm. */
#include <math.h>

#include "tests/unit/session/party.h"

SCRATCH_SUITE(values);

static void inputs_and_openings(castor_session *s) {
    int own = castor_session_party(s), parties = castor_session_parties(s);
    castor_share *total = castor_empty(s, CASTOR_FLOAT64, SHAPED(2));
    for (int owner = 0; owner < parties; owner++)
        OK(castor_add_(total,
                       castor_input(s, owner, CASTOR_FLOAT32, SHAPED(2), NUMBERS(own, -0.5))));
    HOLDS(total, parties * (parties - 1) / 2.0, -0.5 * parties);
    for (int recipient = 0; recipient < parties; recipient++) {
        castor_array got;
        OK(castor_open(&got, castor_relu(castor_mul(total, total)), recipient));
        cr_expect_eq(got.shape.dims[0], 2);
        cr_expect(own == recipient ? fabs(got.values[1] - 0.25 * parties * parties) < 1e-4
                                   : !got.values);
        castor_array_free(&got);
    }
    OK(castor_input_(castor_slice(total, 0, 0, 1, 1), 1, NUMBERS(own + 6)));
    HOLDS(total, 7, -0.5 * parties);
}

Test(values, any_of_two_parties_gives_and_gets) {
    run_parties(inputs_and_openings, (party_setup){0});
}

Test(values, any_of_eight_parties_gives_and_gets) {
    run_parties(inputs_and_openings, (party_setup){.parties = 8});
}

PARTY_TEST(values, arithmetic, .parties = 3) {
    castor_share *x = floats(s, SHAPED(2, 2), NUMBERS(1.5, -2, 0.25, 1000));
    castor_share *y = floats(s, SHAPED(2), NUMBERS(4, -0.5));
    HOLDS(castor_add(x, y), 5.5, -2.5, 4.25, 999.5);
    HOLDS(castor_sub(y, x), 2.5, 1.5, 3.75, -1000.5);
    HOLDS(castor_mul(x, y), 6, 1, 1, -500);
    HOLDS(castor_div(x, y), 0.375, 4, 0.0625, -2000);
    HOLDS(castor_neg(y), -4, 0.5);
    HOLDS(castor_mul_scalar(y, 0), 0, 0);
    HOLDS(castor_mul_scalar(y, 1024), 4096, -512);
    HOLDS(castor_mul_scalar(castor_mul_scalar(x, 1000), 1e-6), 0.0015, -0.002, 0.00025, 1);
    HOLDS(castor_matmul(x, y), 7, -499);
    HOLDS(castor_matmul(y, x), 5.875, -508);
    HOLDS(castor_matmul(x, castor_transpose(x, 0, 1)), 6.25, -1999.625, -1999.625, 1000000.0625);
    HOLDS(castor_concat((castor_share *[]){y, castor_select(x, 1, -1)}, 2, 0), 4, -0.5, -2, 1000);

    uint64_t rounds = castor_session_spent(s)->rounds;
    castor_share *moved = castor_sub(castor_add_scalar(y, 0.1), castor_scalar(s, 0.3));
    cr_expect_eq(castor_session_spent(s)->rounds, rounds, "sums need no round");
    HOLDS(moved, 3.8, -0.7);
}

PARTY_TEST(values, types_and_scales, .parties = 2) {
    castor_share *n = integers(s, SHAPED(3), NUMBERS(-3, 0, 60000));
    castor_share *x = floats(s, SHAPED(3), NUMBERS(-2.75, 0, 2.75));
    cr_expect_eq(castor_share_dtype(castor_mul_scalar(n, 2)), CASTOR_INT64);
    cr_expect_eq(castor_share_dtype(castor_mul(n, x)), CASTOR_FLOAT64);
    cr_expect_eq(castor_share_dtype(castor_lt(n, x)), CASTOR_BOOL);
    HOLDS(castor_mul(n, n), 9, 0, 3600000000);
    HOLDS(castor_mul_scalar(n, 4), -12, 0, 240000);
    HOLDS(castor_mul_scalar(n, 0.5), -1.5, 0, 30000);
    HOLDS(castor_add(n, x), -5.75, 0, 60002.75);
    HOLDS(castor_relu(n), 0, 0, 60000);
    HOLDS(castor_cast(x, CASTOR_INT32), -2, 0, 2);
    HOLDS(castor_cast(x, CASTOR_BOOL), 1, 0, 1);
    HOLDS(castor_sum(castor_le(n, x), 0), 2);
    HOLDS(castor_mean(castor_le(n, x), 0), 2.0 / 3);
    castor_share *fine = castor_rescale(x, 24);
    cr_expect_eq(castor_share_frac_bits(castor_add(fine, x)), 24);
    HOLDS(castor_mul(fine, fine), 7.5625, 0, 7.5625);
    HOLDS(castor_eq(castor_rescale(fine, 12), x), 1, 1, 1);

    castor_share *third = castor_div(castor_scalar(s, 1), castor_scalar(s, 3));
    cr_expect(castor_share_is_public(third) && !castor_share_is_public(castor_mul(third, x)));
    HOLDS(castor_mul(third, n), -1, 0, 20000);

    castor_share *none = castor_slice(x, 0, 2, 1, 1);
    HOLDS(castor_sum(castor_relu(castor_mul(none, none)), 0), 0);
    HOLDS(castor_concat((castor_share *[]){none, x}, 2, 0), -2.75, 0, 2.75);
}

PARTY_TEST(values, comparisons, .parties = 2) {
    const double ulp = 0x1p-16, top = 4e6;
    castor_share *x = floats(s, SHAPED(5), NUMBERS(0, ulp, 0, top, 0.1));
    castor_share *y = floats(s, SHAPED(5), NUMBERS(0, 0, ulp, -top, 0.1));
    HOLDS(castor_lt(x, y), 0, 0, 1, 0, 0);
    HOLDS(castor_le(x, y), 1, 0, 1, 0, 1);
    HOLDS(castor_gt(x, y), 0, 1, 0, 1, 0);
    HOLDS(castor_ge(x, y), 1, 1, 0, 1, 1);
    HOLDS(castor_eq(x, y), 1, 0, 0, 0, 1);
    HOLDS(castor_ne(x, y), 0, 1, 1, 1, 0);
    HOLDS(castor_eq(x, castor_scalar(s, 0.1)), 0, 0, 0, 0, 1);
    HOLDS(castor_where(castor_gt(x, y), y, castor_scalar(s, 7)), 7, 0, 7, -top, 7);
    HOLDS(castor_maximum(x, y), 0, ulp, ulp, top, 0.1);
    HOLDS(castor_minimum(x, y), 0, 0, 0, -top, 0.1);
    HOLDS(castor_clamp(y, -1.3, 0.05), 0, 0, ulp, -1.3, 0.05);
    HOLDS(castor_clamp(x, 0.5, INFINITY), 0.5, 0.5, 0.5, top, 0.5);
    HOLDS(castor_abs(y), 0, 0, ulp, top, 0.1);
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double gelu(double x) {
    return x * erfc(-x * M_SQRT1_2) / 2;
}

static double softplus(double x) {
    return log1p(exp(x));
}

static double rsqrt(double x) {
    return 1 / sqrt(x);
}

static double reciprocal(double x) {
    return 1 / x;
}

static void functions(castor_session *s) {
#define ROW(name) \
    { #name, castor_##name, castor_##name##_, name }
    const struct {
        const char *name;
        castor_share *(*fresh)(const castor_share *);
        castor_status (*in_place)(castor_share *);
        double (*plain)(double);
    } rows[] = {ROW(sigmoid), ROW(tanh), ROW(erf), ROW(gelu), ROW(softplus), ROW(sin),
                ROW(cos),     ROW(exp),  ROW(log), ROW(sqrt), ROW(rsqrt),    ROW(reciprocal)};
    const double at[] = {0x1p-7, 0.375, 2, 9.5};
    castor_share *x = floats(s, SHAPED(4), at);
    for (size_t row = 0; row < COUNT_OF(rows); row++) {
        double expected[COUNT_OF(at)];
        for (size_t i = 0; i < COUNT_OF(at); i++)
            expected[i] = rows[row].plain(at[i]);
        expect_values(rows[row].fresh(x), expected, COUNT_OF(at), rows[row].name);
        castor_share *fine = castor_rescale(x, 24);
        OK(rows[row].in_place(fine));
        expect_values(fine, expected, COUNT_OF(at), rows[row].name);
    }
    castor_share *scores = floats(s, SHAPED(2, 2), NUMBERS(0, log(3), 500, -500));
    HOLDS(castor_softmax(scores, -1), 0.25, 0.75, 1, 0);
    HOLDS(castor_log_softmax(scores, 1), log(0.25), log(0.75), 0, -1000);
    HOLDS(castor_layer_norm(castor_slice(scores, 0, 0, 1, 1), 1e-5), -1, 1);
    HOLDS(castor_cross_entropy(scores, integers(s, SHAPED(2), NUMBERS(1, 1))),
          (1000 - log(0.75)) / 2);
}

Test(values, functions) {
    run_parties(functions, (party_setup){0});
}

Test(values, functions_with_twenty_bits) {
    run_parties(functions, (party_setup){.frac_bits = {20, 20}});
}

PARTY_TEST(values, reductions, .parties = 2) {
    castor_share *x = floats(s, SHAPED(2, 3), NUMBERS(1, 5, 5, -2, -2, 10));
    HOLDS(castor_sum(x, 0), -1, 3, 15);
    HOLDS(castor_sum(x, CASTOR_ALL_AXES), 17);
    HOLDS(castor_mean(x, -1), 11.0 / 3, 2);
    HOLDS(castor_var(x, 1, 1), 16.0 / 3, 48);
    HOLDS(castor_var(x, 0, 0), 2.25, 12.25, 6.25);
    HOLDS(castor_max(x, 1), 5, 10);
    HOLDS(castor_min(x, CASTOR_ALL_AXES), -2);
    HOLDS(castor_argmax(x, 1), 1, 2);
    HOLDS(castor_argmin(x, 1), 0, 0);
    HOLDS(castor_argmin(x, CASTOR_ALL_AXES), 3);

    /* The squares add up to far more than the range, and their mean does not. */
    castor_share *wide = castor_expand(floats(s, SHAPED(2), NUMBERS(-2000, 2000)), SHAPED(3000, 2));
    HOLDS(castor_var(wide, CASTOR_ALL_AXES, 0), 4e6);
}

PARTY_TEST(values, windows, .parties = 2) {
    castor_share *image =
        floats(s, SHAPED(1, 1, 3, 3), NUMBERS(-1, -2, -3, -4, -5, -6, -7, -8, -9));
    castor_share *filter = floats(s, SHAPED(1, 1, 2, 2), NUMBERS(1, 0, 0, -2));
    HOLDS(castor_conv(image, filter, NULL), 9, 10, 12, 13);
    HOLDS(castor_conv(image, filter, &(castor_window){.dilation = {2, 2}}), 17);
    castor_window padded = {.size = {2, 2}, .stride = {2, 2}, .padding = {1, 1}};
    HOLDS(castor_conv(image, filter, &padded), 2, 6, 14, 13);
    HOLDS(castor_max_pool(image, &padded), -1, -2, -4, -5);
    HOLDS(castor_avg_pool(image, &padded), -0.25, -1.25, -2.75, -7);
    castor_share *rows = castor_view(image, SHAPED(1, 3, 3));
    HOLDS(castor_conv(rows, floats(s, SHAPED(3, 1, 1), NUMBERS(1, 2, 3)),
                      &(castor_window){.stride = {2}}),
          -1, -3, -8, -12, -21, -27);
}

PARTY_TEST(values, positions_public_and_secret, .parties = 2) {
    castor_share *x = floats(s, SHAPED(2, 3), NUMBERS(1, 2, 3, 4, 5, 6));
    castor_share *source = floats(s, SHAPED(2, 2), NUMBERS(10, 20, 30, 40));
    const double places[] = {2, 0, -2, 1};
    castor_share *indices[] = {castor_public(s, CASTOR_INT64, SHAPED(2, 2), places),
                               integers(s, SHAPED(2, 2), places)};
    for (size_t i = 0; i < COUNT_OF(indices); i++) {
        castor_share *index = indices[i];
        HOLDS(castor_one_hot(castor_select(index, 1, 0), 3), 0, 0, 1, 0, 1, 0);
        HOLDS(castor_gather(x, 1, index), 3, 1, 5, 5);
        HOLDS(castor_gather(x, 1, castor_slice(index, 0, 0, 1, 1)), 3, 1);
        HOLDS(castor_index_select(x, 1, index), 3, 1, 2, 2, 6, 4, 5, 5);
        HOLDS(castor_scatter(x, 1, index, source), 20, 2, 10, 4, 40, 6);
        HOLDS(castor_scatter(x, 1, index, castor_scalar(s, 0.5)), 0.5, 2, 0.5, 4, 0.5, 6);
        HOLDS(castor_scatter_add(x, 1, index, source), 21, 2, 13, 4, 75, 6);
        castor_share *copy = castor_clone(x);
        OK(castor_scatter_(castor_transpose(copy, 0, 1), 0, index, source));
        HOLDS(copy, 1, 30, 10, 20, 40, 6);
    }
}
