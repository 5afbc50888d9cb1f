#include "graph/ops/family.h"

#include <string.h>

value *op_unary(op_context *op) {
    return op->row->unary(op->in[0]);
}

value *op_binary(op_context *op) {
    return op->row->binary(op->in[0], op->in[1]);
}

value *op_identity(op_context *op) {
    return op->in[0];
}

int op_choice(op_context *op, const char *attribute, const char *const *names) {
    const char *given = op_text(op, attribute, names[0]);
    for (int i = 0; names[i]; i++)
        if (strcmp(given, names[i]) == 0)
            return i;
    REFUSE(op, "%s \"%.40s\" is not supported", attribute, given);
    return 0;
}

castor_dtype op_dtype(op_context *op, const char *attribute, castor_dtype fallback) {
    int64_t number = op_int(op, attribute, fallback);
    if (number >= CASTOR_FLOAT32 && number <= CASTOR_UINT64)
        return (castor_dtype)number;
    REFUSE(op, "%s: element type %" PRId64 " is not supported", attribute, number);
    return CASTOR_FLOAT32;
}

int_list op_list(op_context *op, const char *attribute, size_t input) {
    if (op->in[input] && op_has(op, attribute))
        REFUSE(op, "%s is given as an attribute and as an input", attribute);
    return op->in[input] ? op_input_ints(op, input) : op_ints(op, attribute);
}

static bool is_single(op_context *op, size_t input) {
    if (op->in[input] && castor_shape_count(&op->in[input]->shape) != 1)
        return REFUSE(op, "input %zu must hold one number", input);
    return op->in[input];
}

int64_t op_input_int(op_context *op, size_t input, int64_t fallback) {
    int_list list = is_single(op, input) ? op_input_ints(op, input) : (int_list){0};
    return list.count ? list.at[0] : fallback;
}

double op_input_float(op_context *op, size_t input, double fallback) {
    const double *data = is_single(op, input) ? v_data(op->in[input]) : NULL;
    return data ? data[0] : fallback;
}

castor_shape op_shape(op_context *op, int_list list) {
    castor_shape shape = {0};
    if (list.count > CASTOR_MAX_RANK)
        REFUSE(op, "a shape may have at most %d axes", CASTOR_MAX_RANK);
    else
        for (size_t i = 0; i < list.count; i++)
            shape.dims[shape.rank++] = list.at[i];
    return shape;
}

axis_list op_axes(op_context *op, int_list list, int rank) {
    axis_list axes = {0};
    for (size_t i = 0; i < list.count; i++) {
        int axis = op_axis(op, list.at[i], rank);
        if (op_failed(op) || axes.set >> axis & 1) {
            REFUSE(op, "axis %d is named twice", axis);
            return (axis_list){0};
        }
        axes.at[axes.count++] = axis;
        axes.set |= 1U << axis;
    }
    return axes;
}

axis_list op_all_axes(int rank) {
    axis_list axes = {.count = rank, .set = (1U << rank) - 1};
    for (int i = 0; i < rank; i++)
        axes.at[i] = i;
    return axes;
}

bool op_rank(op_context *op, size_t input, int least, int most) {
    value *x = op->in[input];
    if (!x || (x->shape.rank >= least && x->shape.rank <= most))
        return true;
    if (least == most)
        return REFUSE(op, "input %zu has shape %s, but must have rank %d", input,
                      shape_format(&x->shape).text, least);
    return REFUSE(op, "input %zu has shape %s, but must have rank %d to %d", input,
                  shape_format(&x->shape).text, least, most);
}

value *op_shaped_like(value *result, value *like) {
    if (!result || !like)
        return NULL;
    if (shape_equal(&result->shape, &like->shape))
        return result;
    return builder_refuse(like->builder, "an operand does not broadcast to shape %s",
                          shape_format(&like->shape).text);
}

value *op_number(value *x, double number) {
    return x ? v_scalar(x->builder, x->dtype, number) : NULL;
}
