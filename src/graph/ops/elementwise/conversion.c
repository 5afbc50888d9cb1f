/* Casts. */
#include "graph/ops/elementwise/conversion.h"

#include "arith/functions/spacing.h"
#include "graph/ops/family.h"
#include "graph/ops/numeric.h"

static const narrow_type float16 = {16, CASTOR_FLOAT16, -65504, 65504, 10, -14};

static value *nearest_float(value *x, const narrow_type *type) {
    value *inverse = NULL;
    value *step = v_spacing(&inverse, x, type->fraction_bits, type->least_exponent);
    value *steps = v_mul_within(x, inverse, ldexp(1, type->fraction_bits + 2));
    /* An infinity has no remainder to round by. */
    if (steps && steps->known)
        return v_where(v_less(v_abs(x), op_number(x, INFINITY)), v_mul(numeric_round(steps), step),
                       x);
    return v_mul(numeric_round(steps), step);
}

/* For a known x. What is too large for the type becomes x times `factor`. */
static value *overflowed(value *x, const narrow_type *type, double factor) {
    return v_where(v_less(op_number(x, type->highest), v_abs(x)), v_scale(x, factor), x);
}

value *conversion_to_narrow_float(op_context *op, value *x, int64_t number) {
    const narrow_type *type = narrow_type_of(number);
    if (!x || type->held_as != CASTOR_FLOAT32 || number == ONNX_E8M0)
        return REFUSE(op, "a cast to element type %" PRId64 " is not supported", number);
    x = v_cast(x, CASTOR_FLOAT32);
    if (number != ONNX_BFLOAT16 && (op_int(op, "saturate", 1) || number == ONNX_E2M1)) {
        x = v_min(v_max(x, op_number(x, type->lowest)), op_number(x, type->highest));
        return nearest_float(v_within(x, type->highest), type);
    }
    if (x && !x->known && number != ONNX_BFLOAT16)
        return REFUSE(op, "a secret cannot become infinite or NaN, as saturate=0 asks");
    x = nearest_float(x, type);
    bool has_infinity = number == ONNX_BFLOAT16 || number == ONNX_E5M2;
    return x && x->known ? overflowed(x, type, has_infinity ? INFINITY : NAN) : x;
}

static value *convert(op_context *op, int64_t number) {
    value *x = numeric_as_stored(op->in[0]);
    if (!x || (x->dtype == CASTOR_TEXT) != (number == CASTOR_TEXT))
        return REFUSE(op, "casts between text and numbers are not supported");
    if (narrow_type_of(number))
        return conversion_to_narrow_float(op, x, number);
    x = number == CASTOR_TEXT ? x : v_cast(x, (castor_dtype)number);
    return x && x->known && number == CASTOR_FLOAT16
               ? overflowed(nearest_float(x, &float16), &float16, INFINITY)
               : x;
}

static value *cast(op_context *op) {
    if (!op_has(op, "to"))
        return REFUSE(op, "to must be given");
    int64_t number = op_int(op, "to", 0);
    return convert(op, narrow_type_of(number) ? number : op_dtype(op, "to", CASTOR_FLOAT32));
}

static value *cast_like(op_context *op) {
    return convert(op, op->in[1]->dtype);
}

static const op_row rows[] = {
    {ELEMENTWISE("Cast", 6, 1, cast), .attributes = "round_mode saturate to",
     .note = "A secret must fit its new type. It is rounded to bfloat16 and to the 8-bit and 4-bit "
             "floats, but not to float16. No cast to float8e8m0, or to integers of under 8 bits."},
    {ELEMENTWISE("CastLike", 15, 2, cast_like), .attributes = "round_mode saturate",
     .shape_only = INPUT(1), .note = "As Cast."},
};

const op_family conversion_family = {"Types", rows, COUNT_OF(rows)};
