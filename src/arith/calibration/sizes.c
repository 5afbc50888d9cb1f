/* Measuring sizes, and their public form. */
#include "arith/calibration/sizes.h"

#include <math.h>

#include "arith/calibration/ranges.h"
#include "arith/view.h"
#include "base/util.h"

enum { STEP_BITS = 4, MOST_STEPS = MOST_SIZE_BITS / STEP_BITS };

double largest_finite(const double *values, int64_t count) {
    double largest = 0;
    for (int64_t i = 0; i < count; i++)
        if (fabs(values[i]) > largest && isfinite(values[i]))
            largest = fabs(values[i]);
    return largest;
}

void builder_measure(builder *self, inner_sizes *sizes) {
    self->measured = sizes;
}

value *v_standing_for_secret(value *x) {
    if (!x || !x->builder->measured)
        return x;
    struct value copy = *x;
    copy.stands_for_secret = true;
    return value_make(&copy);
}

static bool is_least(size_kind kind) {
    return kind >= SIZE_LEAST_VARIANCE;
}

value *measured(value *x, size_kind kind) {
    inner_sizes *sizes = x && x->known && dtype_is_float(x->dtype) ? x->builder->measured : NULL;
    value *distinct = sizes ? v_distinct(x) : NULL;
    const double *data = v_data(distinct);
    if (!sizes || !data)
        return x;
    double *size = &sizes->of[kind];
    if (!is_least(kind)) {
        *size = fmax(*size, largest_finite(data, value_count(distinct)));
        return x;
    }
    for (int64_t i = 0, count = value_count(distinct); i < count; i++)
        if (isnormal(data[i]) && (*size == 0 || fabs(data[i]) < *size))
            *size = fabs(data[i]);
    return x;
}

static double size_of_steps(double steps) {
    return ldexp(1, STEP_BITS * (int)fmax(fmin(steps, MOST_STEPS), -MOST_STEPS));
}

static double size_below(double least) {
    return least > 0 ? size_of_steps(floor(logb(least) / STEP_BITS)) : 0;
}

double size_above(double largest) {
    double below = size_below(largest);
    return below >= largest ? below : size_below(ldexp(below, STEP_BITS));
}

inner_sizes inner_sizes_rounded(const inner_sizes *measured) {
    inner_sizes rounded;
    for (size_kind kind = 0; kind < SIZE_KINDS; kind++)
        rounded.of[kind] = (is_least(kind) ? size_below : size_above)(measured->of[kind]);
    return rounded;
}

uint8_t size_code(double size) {
    return size > 0 ? (uint8_t)(ilogb(size) / STEP_BITS + MOST_STEPS + 1) : 0;
}

bool size_from_code(double *size, uint8_t code) {
    *size = code ? size_of_steps(code - MOST_STEPS - 1) : 0;
    return code == size_code(*size);
}
