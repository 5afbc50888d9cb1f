#include "graph/texts.h"

#include "base/status.h"
#include "base/util.h"
#include "plan/form.h"

static castor_status digest(castor_array *array, region *memory) {
    if (array->shape.rank < 1 || castor_shape_count(&array->shape) < 0)
        return FAIL(CASTOR_INVALID, "an array of text needs an axis for its code points");
    size_t width = (size_t)array->shape.dims[--array->shape.rank];
    int64_t count = castor_shape_count(&array->shape);
    double *digests = count < 0 ? NULL : region_alloc(memory, (size_t)count, sizeof *digests);
    if (!digests)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < (size_t)count; i++)
        digests[i] = code_points_digest(width ? array->values + i * width : NULL, width);
    array->dtype = CASTOR_DIGEST;
    array->values = digests;
    return CASTOR_OK;
}

castor_status texts_digest(const castor_array **out, region *memory, const castor_array *inputs,
                           size_t count) {
    castor_array *arrays = region_copy(memory, inputs, count, sizeof *arrays);
    if (!arrays)
        return CASTOR_NO_MEMORY;
    for (size_t i = 0; i < count; i++)
        if (arrays[i].dtype == CASTOR_TEXT)
            TRY(digest(&arrays[i], memory));
    *out = arrays;
    return CASTOR_OK;
}

castor_status texts_check(const castor_model *model, const castor_array *inputs, size_t count) {
    for (size_t i = 0; i < MIN(count, model->graph->input_count); i++) {
        const castor_port *port = &model->graph->inputs[i].port;
        bool text = inputs[i].dtype == CASTOR_DIGEST;
        if (text != (port->dtype == CASTOR_TEXT))
            return FAIL(CASTOR_INVALID, "input '%s': expected %s, but found %s", port->name,
                        castor_dtype_name(port->dtype), text ? "text" : "numbers");
    }
    return CASTOR_OK;
}
