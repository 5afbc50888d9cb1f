/* Every gradient against central differences of the same function in float64, which is how the
 * library works on public values. Each case's result is checked against float64 too. */
#include <math.h>

#include "tests/unit/session/party.h"

SCRATCH_SUITE(gradients);

enum { MOST = 160 };

typedef castor_share *share;
typedef share function(castor_session *s, share x, share y);

/* Secret where x is, unless `always_public`. */
static share index_like(castor_session *s, share x, bool always_public, const castor_shape *shape,
                        const double *values) {
    return always_public || castor_share_is_public(x)
               ? castor_public(s, CASTOR_INT64, shape, values)
               : integers(s, shape, values);
}

#define SECRET_PLACES index_like(s, x, false, SHAPED(2, 3), NUMBERS(2, 0, 2, -1, 1, 0))
#define PUBLIC_PLACES index_like(s, x, true, SHAPED(2, 3), NUMBERS(2, 0, 2, -1, 1, 0))
#define POSITIVE(x) castor_add_scalar(x, 2.5)
#define WINDOW(...) (&(castor_window){__VA_ARGS__})
#define DIMS(...)                                             \
    {                                                         \
        sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), { \
            __VA_ARGS__                                       \
        }                                                     \
    }

/* The name, the shapes of x and y, and the function. */
#define CASES(F)                                                                                   \
    F(add, (2, 3), (3), castor_add(x, y))                                                          \
    F(sub, (2, 1), (3), castor_sub(x, y))                                                          \
    F(mul, (2, 3), (2, 1), castor_mul(x, y))                                                       \
    F(square, (3), (3), castor_mul(castor_mul(x, x), castor_add(x, y)))                            \
    F(divide, (2, 3), (3), castor_div(x, POSITIVE(y)))                                             \
    F(scalars, (3), (1), castor_neg(castor_mul_scalar(castor_add_scalar(x, 0.3), 1.7)))            \
    F(copies, (3), (1), castor_cast(castor_rescale(castor_clone(x), 20), CASTOR_FLOAT32))          \
    F(concat, (2, 1), (2, 2), castor_concat((share[]){x, y, x}, 3, -1))                            \
    F(matmul, (2, 3), (3, 4), castor_matmul(x, y))                                                 \
    F(matmul_rows, (2, 2, 3), (3, 2), castor_matmul(x, y))                                         \
    F(matmul_batches, (2, 1, 2, 3), (2, 3, 2), castor_matmul(x, y))                                \
    F(matmul_row, (3), (2, 3, 2), castor_matmul(x, y))                                             \
    F(matmul_column, (2, 2, 3), (3), castor_matmul(x, y))                                          \
    F(dot, (3), (3), castor_matmul(x, y))                                                          \
    F(conv_1d, (2, 2, 5), (3, 2, 2), castor_conv(x, y, WINDOW(.dilation = {2})))                   \
    F(conv_2d, (2, 2, 4, 3), (2, 2, 3, 2),                                                         \
      castor_conv(x, y, WINDOW(.stride = {2, 1}, .padding = {1, 1})))                              \
    F(conv_3d, (1, 1, 3, 2, 3), (2, 1, 2, 2, 2), castor_conv(x, y, NULL))                          \
    F(conv_groups, (2, 4, 4), (4, 2, 2), castor_conv(x, y, WINDOW(.stride = {3}, .padding = {2}))) \
    F(max_pool, (1, 2, 4, 3), (1),                                                                 \
      castor_max_pool(x, WINDOW(.size = {3, 2}, .stride = {1, 2}, .padding = {1, 1})))             \
    F(max_pool_3d, (1, 1, 3, 2, 4), (1),                                                           \
      castor_max_pool(x, WINDOW(.size = {2, 2, 2}, .stride = {1, 1, 1}, .padding = {1, 0, 1},      \
                                .dilation = {1, 1, 2})))                                           \
    F(avg_pool, (2, 1, 4, 3), (1),                                                                 \
      castor_avg_pool(x, WINDOW(.size = {3, 2}, .stride = {1, 2}, .padding = {1, 1})))             \
    F(where, (2, 3), (3), castor_where(castor_lt(x, y), castor_mul(x, y), y))                      \
    F(maximum, (2, 3), (3), castor_maximum(x, y))                                                  \
    F(minimum, (2, 3), (3), castor_minimum(x, y))                                                  \
    F(clamp, (8), (1), castor_clamp(x, -0.7, 0.9))                                                 \
    F(absolute, (6), (1), castor_abs(x))                                                           \
    F(relu, (6), (1), castor_relu(x))                                                              \
    F(sigmoid, (6), (1), castor_sigmoid(castor_mul_scalar(x, 4)))                                  \
    F(tanh, (6), (1), castor_tanh(x))                                                              \
    F(erf, (6), (1), castor_erf(x))                                                                \
    F(gelu, (6), (6), castor_add(castor_gelu(x), castor_gelu(castor_mul_scalar(y, 8))))            \
    F(softplus, (6), (1), castor_softplus(x))                                                      \
    F(waves, (4), (4), castor_add(castor_sin(x), castor_cos(y)))                                   \
    F(exp, (6), (1), castor_exp(x))                                                                \
    F(log, (6), (1), castor_log(POSITIVE(x)))                                                      \
    F(roots, (4), (4), castor_add(castor_sqrt(POSITIVE(x)), castor_rsqrt(POSITIVE(y))))            \
    F(reciprocal, (6), (1), castor_reciprocal(POSITIVE(x)))                                        \
    F(softmax, (3, 2), (1), castor_softmax(x, 0))                                                  \
    F(log_softmax, (2, 3), (1), castor_log_softmax(x, -1))                                         \
    F(layer_norm, (2, 4), (1), castor_layer_norm(x, 1e-3))                                         \
    F(soft_labels, (2, 3), (2, 3), castor_cross_entropy(x, y))                                     \
    F(secret_labels, (2, 3, 3), (1), castor_cross_entropy(x, SECRET_PLACES))                       \
    F(public_labels, (2, 3, 3), (1), castor_cross_entropy(x, PUBLIC_PLACES))                       \
    F(sums, (2, 3), (2, 2), castor_add(castor_sum(x, 0), castor_sum(y, CASTOR_ALL_AXES)))          \
    F(mean, (2, 3, 2), (1), castor_mean(x, 1))                                                     \
    F(var, (2, 4), (1), castor_var(x, -1, 1))                                                      \
    F(extremes, (5, 2), (2, 3), castor_add(castor_max(x, 0), castor_min(y, 1)))                    \
    F(secret_gather, (3, 3), (1), castor_gather(x, 1, SECRET_PLACES))                              \
    F(public_gather, (3, 4), (1), castor_gather(x, 0, PUBLIC_PLACES))                              \
    F(secret_slices, (2, 3, 2), (1), castor_index_select(x, 1, SECRET_PLACES))                     \
    F(public_slices, (4, 2), (1), castor_index_select(x, 0, PUBLIC_PLACES))                        \
    F(secret_scatter, (3, 3), (2, 3), castor_scatter(x, 1, SECRET_PLACES, y))                      \
    F(public_scatter, (2, 4), (3), castor_scatter(x, 1, PUBLIC_PLACES, y))                         \
    F(secret_scatter_add, (3, 3), (2, 1), castor_scatter_add(x, 0, SECRET_PLACES, y))              \
    F(public_scatter_add, (2, 3), (2, 3), castor_scatter_add(x, 1, PUBLIC_PLACES, y))              \
    F(permute, (2, 3, 2), (1), castor_permute(x, (int[]){2, 0, 1}, 3))                             \
    F(slices, (4, 5), (1),                                                                         \
      castor_slice(castor_slice(castor_transpose(x, 0, 1), 0, 1, 5, 3), 1, -3, 9, 2))              \
    F(expand, (3, 2), (1),                                                                         \
      castor_expand(castor_unsqueeze(castor_select(x, 1, 1), 1), SHAPED(2, 3, 2)))                 \
    F(reshape, (2, 3), (6), castor_mul(castor_reshape(castor_transpose(x, 0, 1), SHAPED(-1)), y))  \
    F(network, (3, 4), (4, 4),                                                                     \
      castor_cross_entropy(castor_matmul(castor_relu(castor_matmul(x, y)), y),                     \
                           castor_select(SECRET_PLACES, 0, 0)))

#define DEFINE(name, x_shape, y_shape, formula)                     \
    static share case_##name(castor_session *s, share x, share y) { \
        (void)s, (void)y;                                           \
        return formula;                                             \
    }
CASES(DEFINE)

/* A public value is no longer one once it is written to, so these come in two forms. */
static share through_a_view(castor_session *s, share x, share y) {
    (void)s;
    if (castor_share_is_public(x))
        return castor_concat((share[]){castor_slice(x, 1, 0, 1, 1),
                                       castor_sigmoid(castor_add(castor_slice(x, 1, 1, 3, 1), y))},
                             2, 1);
    share copy = castor_clone(x), part = castor_slice(copy, 1, 1, 3, 1);
    OK(castor_add_(part, y));
    OK(castor_sigmoid_(part));
    return copy;
}

static share overwriting(castor_session *s, share x, share y) {
    if (castor_share_is_public(x))
        return castor_relu(
            castor_concat((share[]){castor_mul_scalar(x, 0), y,
                                    castor_select(castor_expand(x, SHAPED(1, 3)), 0, 0)},
                          3, 0));
    share rows = castor_empty(s, CASTOR_FLOAT64, SHAPED(3, 3));
    OK(castor_set_(rows, x));
    OK(castor_fill_(castor_select(rows, 0, 0), 0));
    OK(castor_set_(castor_select(rows, 0, 1), y));
    OK(castor_relu_(rows));
    return castor_view(rows, SHAPED(9));
}

typedef struct {
    const char *name;
    function *apply;
    castor_shape shapes[2];
} gradient_case;

#define LIST(name, x_shape, y_shape, formula) {#name, case_##name, {DIMS x_shape, DIMS y_shape}},
static const gradient_case cases[] = {
    CASES(LIST){"through_a_view", through_a_view, {DIMS(2, 3), DIMS(2)}},
    {"overwriting", overwriting, {DIMS(3), DIMS(3)}},
};

/* Within +-2, exact at 16 bits, and never equal to one another or to zero. */
static void scatter_numbers(double *out, size_t first) {
    for (size_t i = 0; i < MOST; i++)
        out[i] = ((double)((first + i) * 197 % 509) - 254.5) / 128;
}

/* Unequal weights give each element of the result a gradient of its own. */
static share weighed(castor_session *s, share result, bool secretly) {
    double weights[MOST];
    scatter_numbers(weights, (size_t)2 * MOST);
    const castor_shape *shape = castor_share_shape(result);
    if (!result || castor_shape_count(shape) > MOST)
        return NULL;
    share factors =
        secretly ? floats(s, shape, weights) : castor_public(s, CASTOR_FLOAT64, shape, weights);
    return castor_sum(castor_mul(result, factors), CASTOR_ALL_AXES);
}

static share in_float64(castor_session *s, const gradient_case *c, double at[2][MOST]) {
    return c->apply(s, castor_public(s, CASTOR_FLOAT64, &c->shapes[0], at[0]),
                    castor_public(s, CASTOR_FLOAT64, &c->shapes[1], at[1]));
}

static double difference(castor_session *s, const gradient_case *c, double at[2][MOST],
                         double *moved) {
    const double step = 0x1p-20, middle = *moved;
    castor_scope scope = castor_scope_begin(s);
    *moved = middle + step;
    share above = weighed(s, in_float64(s, c, at), false);
    *moved = middle - step;
    share change = castor_sub(above, weighed(s, in_float64(s, c, at), false));
    *moved = middle;
    cr_expect(castor_share_is_public(change), "%s: %s", c->name, castor_error());
    castor_array got;
    double slope = castor_open(&got, change, CASTOR_EVERYONE) ? NAN : got.values[0] / (2 * step);
    castor_array_free(&got);
    castor_scope_end(s, scope);
    return slope;
}

static void check_case(castor_session *s, const gradient_case *c) {
    double at[2][MOST], slopes[MOST];
    share operands[2];
    for (size_t i = 0; i < 2; i++) {
        scatter_numbers(at[i], i * MOST);
        operands[i] = floats(s, &c->shapes[i], at[i]);
        OK(castor_requires_grad_(operands[i], true));
    }
    share result = c->apply(s, operands[0], operands[1]);
    castor_array expected;
    OK(castor_open(&expected, in_float64(s, c, at), CASTOR_EVERYONE));
    if (expected.values)
        expect_values(result, expected.values, (size_t)castor_shape_count(&expected.shape),
                      c->name);
    castor_array_free(&expected);

    cr_expect_eq(castor_backward(weighed(s, result, true)), CASTOR_OK, "%s: %s", c->name,
                 castor_error());
    for (size_t i = 0; i < 2; i++) {
        size_t count = (size_t)castor_shape_count(&c->shapes[i]);
        for (size_t j = 0; j < count; j++)
            slopes[j] = difference(s, c, at, &at[i][j]);
        expect_values(castor_grad(operands[i]), slopes, count, c->name);
    }
}

static void check_all(castor_session *s) {
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        castor_scope scope = castor_scope_begin(s);
        check_case(s, &cases[i]);
        castor_scope_end(s, scope);
    }
}

Test(gradients, match_finite_differences_on_the_cpu) {
    run_parties(check_all, (party_setup){0});
}

Test(gradients, match_finite_differences_on_cuda) {
    run_parties(check_all, (party_setup){.devices = {"cuda:0", "cuda:1", "cuda:0"}});
}
