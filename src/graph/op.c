#include "graph/op.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/util.h"
#include "graph/passes/fused.h"

const op_row *op_find(const char *domain, const char *name, int opset) {
    const op_row *(*row_at)(size_t) = strcmp(domain, FUSED_DOMAIN) == 0 ? fused_row_at : op_row_at;
    const op_row *row = NULL;
    for (size_t i = 0; (row = row_at(i)); i++)
        if (strcmp(row->name, name) == 0 && strcmp(row->domain ? row->domain : "", domain) == 0 &&
            opset >= row->first_opset && (!row->last_opset || opset <= row->last_opset))
            break;
    return row;
}

bool op_has(const op_context *op, const char *attribute) {
    return node_attribute(op->node, attribute) != NULL;
}

/* NULL if the attribute is absent, or is refused. */
static const graph_attribute *expect(op_context *op, const char *name, attribute_kind kind,
                                     bool single, const char *description) {
    const graph_attribute *attribute = node_attribute(op->node, name);
    if (!attribute || (attribute->kind == kind && (!single || attribute->count == 1)))
        return attribute;
    builder_refuse(op->builder, "attribute %s must be %s", name, description);
    return NULL;
}

int64_t op_int(op_context *op, const char *attribute, int64_t fallback) {
    const graph_attribute *found = expect(op, attribute, ATTRIBUTE_INTS, true, "an integer");
    return found ? found->ints[0] : fallback;
}

double op_float(op_context *op, const char *attribute, double fallback) {
    const graph_attribute *found = expect(op, attribute, ATTRIBUTE_FLOATS, true, "a float");
    return found ? found->floats[0] : fallback;
}

const char *op_text(op_context *op, const char *attribute, const char *fallback) {
    const graph_attribute *found = expect(op, attribute, ATTRIBUTE_TEXTS, true, "a text");
    return found ? found->texts[0] : fallback;
}

value *op_tensor(op_context *op, const char *attribute) {
    const graph_attribute *found = expect(op, attribute, ATTRIBUTE_TENSOR, false, "a tensor");
    if (!found)
        return NULL;
    return v_known(op->builder, found->tensor.dtype, &found->tensor.shape, found->tensor.values);
}

int_list op_ints(op_context *op, const char *attribute) {
    const graph_attribute *found =
        expect(op, attribute, ATTRIBUTE_INTS, false, "a list of integers");
    return found ? (int_list){found->ints, found->count, true} : (int_list){0};
}

int64_t op_saturate(double number) {
    if (fabs(number) < 0x1p63)
        return (int64_t)number;
    return number < 0 ? INT64_MIN : INT64_MAX;
}

int_list op_input_ints(op_context *op, size_t input) {
    value *x = input < op->in_count ? op->in[input] : NULL;
    const double *data = v_data(x);
    if (!data)
        return (int_list){0};
    size_t count = (size_t)castor_shape_count(&x->shape);
    int64_t *ints = builder_alloc(op->builder, count, sizeof *ints);
    if (!ints)
        return (int_list){0};
    for (size_t i = 0; i < count; i++)
        ints[i] = op_saturate(data[i]);
    return (int_list){ints, count, true};
}

int op_axis(op_context *op, int64_t axis, int rank) {
    if (axis >= -rank && axis < rank)
        return (int)(axis < 0 ? axis + rank : axis);
    builder_refuse(op->builder, "axis %" PRId64 " is out of range for rank %d", axis, rank);
    return 0;
}

bool op_wants(const op_context *op, size_t output) {
    return output < op->node->out_count && op->node->out[output] && op->node->out[output]->uses;
}

bool op_failed(const op_context *op) {
    return builder_status(op->builder) != CASTOR_OK;
}

void op_mixes(op_context *op, size_t input, int first, int end) {
    for (int axis = MAX(first, 0); axis < MIN(end, CASTOR_MAX_RANK); axis++)
        op->mixed[MIN(input, OP_MIXED_INPUTS - 1)] |= 1U << axis;
}
