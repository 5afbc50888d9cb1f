#include "plan/fixed.h"

#include <float.h>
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

size_t fixed_form_count(const castor_array *input, const plan_port *port) {
    const castor_shape *shape = &input->shape;
    return (size_t)(port->form.columns ? shape_span(shape, 0, shape->rank - 1) * port->form.columns
                                       : castor_shape_count(shape));
}

static castor_status refuse_input(const castor_array *input, size_t at, const plan_port *port) {
    double end = nextafter(ldexp(1, LEAST_DIGIT_EXPONENT + DIGITS * DIGIT_BITS), 0);
    if (port->form.kind == FORM_LOG)
        return refuse(input->values[at], (int64_t)at, &input->shape, FLT_TRUE_MIN, FLT_MAX);
    bool digits = port->form.kind == FORM_DIGIT;
    return refuse(input->values[at], (int64_t)at, &input->shape, digits ? -end : port->lowest,
                  digits ? end : port->highest);
}

castor_status fixed_encode_form(uint64_t *words, const castor_array *input, const plan_port *port,
                                size_t first, size_t count) {
    const input_form *form = &port->form;
    bool real = dtype_is_float(port->dtype);
    bool plain = form->kind == FORM_NUMBER && !form->takes_missing && !form->single;
    size_t run = (size_t)form->columns;
    size_t width = run ? (size_t)input->shape.dims[input->shape.rank - 1] : 0;
    double unit = ldexp(1, port->frac);
    for (size_t i = first; i < first + count; i++) {
        size_t at = run ? i / run * width + (size_t)form->first_column + i % run : i;
        double value = plain ? input->values[at] : form_value(form, input->values[at]);
        if (!(value >= port->lowest && value <= port->highest) || (!real && value != trunc(value)))
            return refuse_input(input, at, port);
        if (words)
            words[i - first] = nearest_word(value * unit);
    }
    return CASTOR_OK;
}

castor_status fixed_encode_input(uint64_t *words, const double *values, const plan_port *port) {
    castor_array input = {port->dtype, port->shape, (double *)values};
    return fixed_encode_form(words, &input, port, 0, fixed_form_count(&input, port));
}

void fixed_decode_output(double *values, const uint64_t *words, const plan_port *port) {
    double unit = ldexp(1, -port->frac);
    for (int64_t i = 0, count = castor_shape_count(&port->shape); i < count; i++)
        values[i] = (double)(int64_t)words[i] * unit;
}
