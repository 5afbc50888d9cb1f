/* Random formulas, which bring together scales, bounds and views that no one thought of. Each is
 * built on secrets, on known values, and on known values with noise of a few last bits after every
 * operation, which shows how much error the formula itself makes of that. */
#include <stdio.h>

#include "tests/unit/arith/formula.h"

TestSuite(random_formulas, .fini = operands_free, .timeout = 600);

enum { SIDE = 4, LEAVES = 3, DEPTH = 7, COPIES = 5, SECRET = 0, EXACT = 1 };

static int pick(uint64_t *seed, int count) {
    return (int)seeded_between(seed, 0, count);
}

static value *positive(value *x) {
    return v_offset(v_abs(x), 0.01);
}

static value *whole(value *x) {
    return v_expand(x, SHAPE(SIDE, SIDE));
}

static value *operate(int which, value *x, value *y, double number) {
    static value_unary *const unary[] = {v_neg,  v_relu, v_abs,      v_sigmoid, v_tanh,
                                         v_gelu, v_erf,  v_softplus, v_exp,     v_sin};
    static value_unary *const of_positive[] = {v_sqrt, v_rsqrt, v_log};
    static value_binary *const binary[] = {v_add, v_sub, v_mul, v_matmul, v_max, v_min, v_max_near};
    if (which < 10)
        return unary[which](x);
    if (which < 13)
        return of_positive[which - 10](positive(x));
    if (which < 20)
        return binary[which - 13](x, y);
    switch (which) {
    case 20:
        return v_div(x, v_neg(positive(y)));
    case 21:
        return v_softmax(x, number > 0);
    case 22:
        return v_log_softmax(x, number > 0);
    case 23:
        return v_normalize(x, number > 0, 1e-3, NULL);
    case 24:
        return whole(v_mean(x, number > 0));
    case 25:
        return whole(v_sum(x, number > 0));
    case 26:
        return whole(v_max_along(x, number > 0));
    case 27:
        return v_move_axis(v_slice(x, 0, SIDE - 1, SIDE, -1), 0, 1);
    case 28:
        return v_append(v_slice(x, 1, 0, 1, 1), v_slice(y, 1, 1, SIDE - 1, 1), 1);
    case 29:
        return v_where(v_less(x, y), x, y);
    case 30:
        return v_clip(x, -fabs(number), 2 * fabs(number));
    case 31:
        return v_offset(x, number);
    case 32:
        return v_scale(x, exp2(round(log2(fabs(number)))));
    case 33:
        return v_div(v_scalar(x->builder, CASTOR_FLOAT64, number), positive(x));
    default:
        return v_scale(x, number);
    }
}
enum { OPERATIONS = 37 };

static double largest(value *x) {
    const double *data = v_data(x);
    double most = 0;
    for (int i = 0; i < SIDE * SIDE; i++)
        most = isnan(data[i]) ? INFINITY : fmax(most, fabs(data[i]));
    return most;
}

static value *noisy(value *x) {
    operand noise = uniform(SHAPE(SIDE, SIDE), -0x1p-15, 0x1p-15, 40);
    value *known = v_known(x->builder, CASTOR_FLOAT64, &x->shape, noise.array.values);
    return v_add(x, v_mul(known, v_offset(v_abs(x), 1)));
}

static void add_leaves(value *pool[][COPIES], builder *b, local_setup *setup, castor_array *weight,
                       uint64_t *seed) {
    for (int i = 0; i < LEAVES; i++) {
        double size = exp2(pick(seed, 13) - 3);
        castor_array a = uniform(SHAPE(SIDE, SIDE), -size, size, pick(seed, 4) ? 16 : 0).array;
        setup->inputs[i] = a.values;
        pool[i][SECRET] = v_input(b, i, a.dtype, &a.shape);
        if (i == 0) {
            *weight = a;
            weight->dtype = CASTOR_FLOAT64;
            pool[i][SECRET] =
                v_weight(b, 0, weight->dtype, &a.shape, WEIGHT_FRAC_BITS, setup->public_weights);
        }
        pool[i][EXACT] = v_known(b, CASTOR_FLOAT64, &a.shape, a.values);
        for (int copy = EXACT + 1; copy < COPIES; copy++)
            pool[i][copy] = noisy(pool[i][EXACT]);
    }
}

static void try_formula(uint64_t number) {
    uint64_t seed = number;
    builder *b = NULL;
    castor_array weight;
    value *pool[LEAVES + DEPTH][COPIES];
    char history[DEPTH * 40] = "";
    local_setup setup = {2,
                         number,
                         .weights = &weight,
                         .weight_count = 1,
                         .weight_frac = WEIGHT_FRAC_BITS,
                         .public_weights = !pick(&seed, 4)};
    cr_assert_eq(builder_create(&b, DEFAULT_FRAC_BITS, 0), CASTOR_OK);
    add_leaves(pool, b, &setup, &weight, &seed);
    for (int next = LEAVES; next < LEAVES + DEPTH;) {
        int which = pick(&seed, OPERATIONS), y = pick(&seed, next);
        int x = pick(&seed, 4) ? next - 1 : pick(&seed, next);
        double factor = (pick(&seed, 2) ? 1 : -1) * exp2(seeded_between(&seed, -12, 7));
        if (!(largest(operate(which, pool[x][EXACT], pool[y][EXACT], factor)) < 5000))
            continue;
        for (int copy = 0; copy < COPIES; copy++) {
            value *result = operate(which, pool[x][copy], pool[y][copy], factor);
            pool[next][copy] = copy > EXACT ? noisy(result) : result;
        }
        snprintf(history + strlen(history), 40, " %d=op%d(%d,%d,%.3g)", next++, which, x, y,
                 factor);
    }

    value **last = pool[LEAVES + DEPTH - 1];
    plan *p = NULL;
    v_output(last[SECRET], 0);
    cr_assert_eq(builder_finish(&p, b), CASTOR_OK, "%lu:%s: %s", number, history, castor_error());
    double allowed = 0;
    for (int copy = EXACT + 1; copy < COPIES; copy++)
        allowed = fmax(allowed, 5 * largest(v_sub(last[copy], last[EXACT])));
    local_result ran = local_run(p, &setup);
    value *got = v_known(b, CASTOR_FLOAT64, SHAPE(SIDE, SIDE), ran.outputs[0]);
    double error = largest(v_sub(got, last[EXACT]));
    cr_expect_leq(error, allowed, "%lu:%s is off by %g, not %g", number, history, error, allowed);
    local_result_free(&ran);
    plan_free(p);
    builder_free(b);
}

Test(random_formulas, give_what_they_give_in_the_clear) {
    for (uint64_t number = 0; number < 400; number++)
        try_formula(number);
}
