/* Comparisons, and operators on booleans. */
#include "arith/functions/bitwise.h"
#include "graph/ml/columns/thresholds.h"
#include "graph/ops/family.h"

static value *greater(value *x, value *y) {
    return v_less(y, x);
}

static value *greater_equal(value *x, value *y) {
    return v_less_equal(y, x);
}

/* The known operand chooses, so that one that is false throughout gives a known result. */
static value *both(value *x, value *y) {
    return y->known ? v_where(y, x, op_number(x, 0)) : v_where(x, y, op_number(y, 0));
}

static value *either(value *x, value *y) {
    return v_where(x, op_number(y, 1), y);
}

static value *differ(value *x, value *y) {
    return v_where(x, v_not(y), y);
}

static value *bitwise_or(value *x, value *y) {
    return v_add(x, v_sub(y, v_bitwise_and(x, y)));
}

static value *bitwise_xor(value *x, value *y) {
    value *shared = v_bitwise_and(x, y);
    return v_add(v_sub(x, shared), v_sub(y, shared));
}

static value *where(op_context *op) {
    return v_where(op->in[0], op->in[1], op->in[2]);
}

static value *never(value *x) {
    return v_filled(x->builder, CASTOR_BOOL, &x->shape, 0);
}

static value *is_nan(value *x) {
    return x->known ? v_not(v_equal(x, x)) : never(x);
}

static value *is_inf(op_context *op) {
    value *x = op->in[0], *found = never(x);
    if (x->known && op_int(op, "detect_positive", 1))
        found = v_equal(x, op_number(x, INFINITY));
    if (x->known && op_int(op, "detect_negative", 1))
        found = either(v_equal(x, op_number(x, -INFINITY)), found);
    return found;
}

static const op_row rows[] = {
    {BINARY("Equal", 7, v_equal)},
    {BINARY("Less", 7, v_less), .rewrite = thresholds_recognize},
    {BINARY("LessOrEqual", 12, v_less_equal), .rewrite = thresholds_recognize},
    {BINARY("Greater", 7, greater), .rewrite = thresholds_recognize},
    {BINARY("GreaterOrEqual", 12, greater_equal), .rewrite = thresholds_recognize},
    {UNARY("Not", 1, v_not)},
    {BINARY("And", 7, both)},
    {BINARY("Or", 7, either)},
    {BINARY("Xor", 7, differ)},
    {BINARY("BitwiseAnd", 18, v_bitwise_and),
     .note = "Secret integers must be within the range of floats."},
    {BINARY("BitwiseOr", 18, bitwise_or), .note = "As BitwiseAnd."},
    {BINARY("BitwiseXor", 18, bitwise_xor), .note = "As BitwiseAnd."},
    {ELEMENTWISE("Where", 9, 3, where), .steers = INPUT(0)},
    {UNARY("IsNaN", 9, is_nan),
     .note = "See [models](models.md#nan-infinities-and-huge-constants)."},
    {ELEMENTWISE("IsInf", 10, 1, is_inf), .attributes = "detect_negative detect_positive",
     .note = "As IsNaN."},
};

const op_family logic_family = {"Comparisons and logic", rows, COUNT_OF(rows)};
