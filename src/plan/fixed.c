#include "plan/fixed.h"

#include <math.h>

#include "base/shape.h"
#include "base/status.h"
#include "base/util.h"

/* The slack lets a value at the limit be rounded up, or moved by a function's own small offsets. */
double fixed_largest(int frac) {
    return ldexp(1 - 0x1p-11, USABLE_BITS - frac);
}

double fixed_limit(int frac_bits) {
    return fixed_largest(frac_bits + WEIGHT_FRAC_BITS);
}

double fixed_attention_mask(int frac_bits) {
    return -ldexp(1, USABLE_BITS - WEIGHT_FRAC_BITS - frac_bits - 4);
}

double fixed_least_exact(double error, int frac_bits) {
    enum { HARMLESS_BITS = 8, EXACT_BITS = 9 };
    double limit = fixed_limit(frac_bits);
    if (!(error > ldexp(1, -HARMLESS_BITS)))
        return 0;
    return fmin(ldexp(2, ilogb(fmin(error, limit)) + EXACT_BITS), limit);
}

static uint64_t nearest_word(double scaled) {
    return (uint64_t)(int64_t)__builtin_rint(scaled);
}

uint64_t fixed_encode(double value, int frac) {
    return nearest_word(ldexp(value, frac));
}

/* The value itself stays out of the message, since it is a secret. */
static castor_status refuse(double value, int64_t at, const castor_shape *shape, double lowest,
                            double highest) {
    castor_shape position = *shape;
    for (int i = shape->rank; i-- > 0; at /= shape->dims[i])
        position.dims[i] = at % shape->dims[i];
    shape_text where = shape_format(&position);
    if (!isfinite(value))
        return FAIL(CASTOR_INVALID, "the value at %s is %s", where.text,
                    isnan(value) ? "NaN" : "infinite");
    if (value >= lowest && value <= highest)
        return FAIL(CASTOR_INVALID, "the value at %s is not a whole number", where.text);
    return FAIL(CASTOR_INVALID, "the value at %s is out of range: it must be from %.10g to %.10g",
                where.text, lowest, highest);
}

static double unless_attention_mask(double weight, int frac_bits, double limit) {
    return weight <= ATTENTION_MASK_THRESHOLD && weight < -limit ? fixed_attention_mask(frac_bits)
                                                                 : weight;
}

double fixed_largest_weight(const castor_array *weight, int frac_bits, double limit) {
    double largest = 0;
    for (int64_t i = 0, count = castor_shape_count(&weight->shape); i < count; i++) {
        double magnitude = fabs(unless_attention_mask(weight->values[i], frac_bits, limit));
        largest = magnitude > largest && isfinite(magnitude) ? magnitude : largest;
    }
    return largest;
}

castor_status fixed_encode_weight(uint64_t *words, const castor_array *weight, int frac,
                                  int frac_bits, double limit) {
    bool real = dtype_is_float(weight->dtype);
    limit = fmin(real ? limit : INTEGER_LIMIT, fixed_largest(frac));
    double unit = ldexp(1, frac);
    for (int64_t i = 0, count = castor_shape_count(&weight->shape); i < count; i++) {
        double value =
            real ? unless_attention_mask(weight->values[i], frac_bits, limit) : weight->values[i];
        if (!(fabs(value) <= limit))
            return refuse(value, i, &weight->shape, -limit, limit);
        words[i] = nearest_word(value * unit);
    }
    return CASTOR_OK;
}

castor_status fixed_encode_input(uint64_t *words, const double *values, const plan_port *port) {
    bool real = dtype_is_float(port->dtype);
    double unit = ldexp(1, port->frac);
    for (int64_t i = 0, count = castor_shape_count(&port->shape); i < count; i++) {
        double value = values[i];
        if (!(value >= port->lowest && value <= port->highest) || (!real && value != trunc(value)))
            return refuse(value, i, &port->shape, port->lowest, port->highest);
        if (words)
            words[i] = nearest_word(value * unit);
    }
    return CASTOR_OK;
}

void fixed_decode_output(double *values, const uint64_t *words, const plan_port *port) {
    double unit = ldexp(1, -port->frac);
    for (int64_t i = 0, count = castor_shape_count(&port->shape); i < count; i++)
        values[i] = (double)(int64_t)words[i] * unit;
}
