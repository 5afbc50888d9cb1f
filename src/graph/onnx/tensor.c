/* The values in an ONNX file: dense, sparse and external tensors, and attributes. */
#include <string.h>

#include "base/file.h"
#include "base/status.h"
#include "base/util.h"
#include "graph/onnx/external.h"
#include "graph/onnx/import.h"
#include "io/tensor_proto.h"

enum { LOCATION_EXTERNAL = 1 };

static castor_status make_array(castor_array *out, const graph *g, castor_dtype dtype,
                                const castor_shape *shape) {
    TRY(graph_fits(g, shape));
    return castor_array_zeros(out, dtype, shape);
}

static castor_status read_dims(castor_shape *out, const int64_t *dims, size_t rank) {
    if (rank >= CASTOR_MAX_RANK)
        return FAIL(CASTOR_INVALID, "it has %zu axes, and the limit is %d", rank,
                    CASTOR_MAX_RANK - 1);
    out->rank = (int)rank;
    for (size_t axis = 0; axis < rank; axis++)
        out->dims[axis] = dims[axis];
    if (castor_shape_count(out) < 0)
        return FAIL(CASTOR_INVALID, "its shape %s is invalid", shape_format(out).text);
    return CASTOR_OK;
}

/* Ends each with a zero. NULL if there is no memory. */
static const char **copy_texts(region *memory, const ProtobufCBinaryData *items, size_t count) {
    const char **texts = region_alloc(memory, count, sizeof *texts);
    for (size_t i = 0; texts && i < count; i++) {
        char *text = region_alloc(memory, items[i].len + 1, 1);
        if (!text)
            return NULL;
        texts[i] = items[i].len ? memcpy(text, items[i].data, items[i].len) : text;
    }
    return texts;
}

static castor_status read_texts(castor_array *out, graph *g, const ProtobufCBinaryData *items,
                                size_t count, castor_shape shape) {
    if (castor_shape_count(&shape) != (int64_t)count)
        return FAIL(CASTOR_INVALID, "it has %zu strings for the shape %s", count,
                    shape_format(&shape).text);
    const char **texts = copy_texts(&g->memory, items, count);
    if (!texts)
        return CASTOR_NO_MEMORY;
    const graph_edge *list = graph_add_texts(g, "", texts, count);
    if (!list)
        return graph_status(g);
    shape.dims[shape.rank++] = list->constant.shape.dims[1];
    TRY(make_array(out, g, CASTOR_TEXT, &shape));
    memcpy(out->values, list->constant.values, (size_t)castor_shape_count(&shape) * sizeof(double));
    return CASTOR_OK;
}

static castor_status read_numbers(castor_array *out, const graph *g, const TensorProto *tensor) {
    castor_dtype dtype;
    castor_shape shape;
    TRY(tensor_proto_describe(&dtype, &shape, tensor));
    TRY(make_array(out, g, dtype, &shape));
    tensor_proto_values(out->values, tensor);
    return CASTOR_OK;
}

castor_status import_tensor(castor_array *out, graph *g, const TensorProto *tensor,
                            const char *path) {
    *out = (castor_array){0};
    if (!tensor)
        return FAIL(CASTOR_INVALID, "its tensor is missing");
    if (tensor->data_type == CASTOR_TEXT) {
        castor_shape shape;
        TRY(read_dims(&shape, tensor->dims, tensor->n_dims));
        return read_texts(out, g, tensor->string_data, tensor->n_string_data, shape);
    }
    if (tensor->data_location != LOCATION_EXTERNAL)
        return read_numbers(out, g, tensor);
    file_bytes file = {0};
    TensorProto whole;
    castor_status status = external_load(&whole, &file, tensor, path);
    if (status == CASTOR_OK)
        status = read_numbers(out, g, &whole);
    file_unload(&file);
    return status;
}

/* `indices` has a flat position for each value, or a row of coordinates. */
static castor_status scatter(castor_array *dense, const castor_array *values,
                             const castor_array *indices) {
    int64_t count = castor_shape_count(&values->shape);
    castor_shape space =
        indices->shape.rank == 2 ? dense->shape : *SHAPE(castor_shape_count(&dense->shape));
    if (values->dtype == CASTOR_TEXT || castor_shape_count(&indices->shape) != count * space.rank)
        return FAIL(CASTOR_INVALID, "its sparse indices do not match its values");
    for (int64_t i = 0; i < count; i++) {
        int64_t position = 0;
        for (int axis = 0; axis < space.rank; axis++) {
            double index = indices->values[i * space.rank + axis];
            if (!(index >= 0 && index < (double)space.dims[axis]))
                return FAIL(CASTOR_INVALID, "a sparse index is out of range");
            position = position * space.dims[axis] + (int64_t)index;
        }
        dense->values[position] = values->values[i];
    }
    return CASTOR_OK;
}

castor_status import_sparse_tensor(castor_array *out, graph *g, const SparseTensorProto *sparse,
                                   const char *path) {
    enum { MOST_ELEMENTS = 1 << 26 }; /* since the file's size does not bound them */
    *out = (castor_array){0};
    if (!sparse)
        return FAIL(CASTOR_INVALID, "its tensor is missing");
    castor_shape shape;
    TRY(read_dims(&shape, sparse->dims, sparse->n_dims));
    if (castor_shape_count(&shape) > MOST_ELEMENTS)
        return FAIL(CASTOR_INVALID, "it is sparse and has over %d elements", MOST_ELEMENTS);
    castor_array values, indices = {0};
    castor_status status = import_tensor(&values, g, sparse->values, path);
    if (status == CASTOR_OK)
        status = import_tensor(&indices, g, sparse->indices, path);
    if (status == CASTOR_OK)
        status = make_array(out, g, values.dtype, &shape);
    if (status == CASTOR_OK)
        status = scatter(out, &values, &indices);
    castor_array_free(&values);
    castor_array_free(&indices);
    if (status != CASTOR_OK)
        castor_array_free(out);
    return status;
}

castor_status import_constant(castor_array *out, graph *g, const AttributeProto *attribute,
                              const char *path) {
    const AttributeProto *a = attribute;
    *out = (castor_array){0};
    switch (a->type) {
    case TYPE_TENSOR:
        return import_tensor(out, g, a->t, path);
    case TYPE_SPARSE_TENSOR:
        return import_sparse_tensor(out, g, a->sparse_tensor, path);
    case TYPE_STRING:
        return read_texts(out, g, &a->s, 1, *SCALAR_SHAPE);
    case TYPE_STRINGS:
        return read_texts(out, g, a->strings, a->n_strings, *SHAPE((int64_t)a->n_strings));
    case TYPE_FLOAT:
    case TYPE_INT:
        TRY(make_array(out, g, a->type == TYPE_INT ? CASTOR_INT64 : CASTOR_FLOAT32, SCALAR_SHAPE));
        out->values[0] = a->type == TYPE_INT ? (double)a->i : a->f;
        return CASTOR_OK;
    case TYPE_FLOATS:
        TRY(make_array(out, g, CASTOR_FLOAT32, SHAPE((int64_t)a->n_floats)));
        for (size_t i = 0; i < a->n_floats; i++)
            out->values[i] = a->floats[i];
        return CASTOR_OK;
    case TYPE_INTS:
        TRY(make_array(out, g, CASTOR_INT64, SHAPE((int64_t)a->n_ints)));
        for (size_t i = 0; i < a->n_ints; i++)
            out->values[i] = (double)a->ints[i];
        return CASTOR_OK;
    default:
        return FAIL(CASTOR_INVALID, "it holds neither numbers, text nor a tensor");
    }
}

castor_status import_attribute(graph *g, graph_node *node, const char *name,
                               const AttributeProto *attribute, const char *path) {
    bool single = attribute->type == TYPE_INT || attribute->type == TYPE_STRING;
    if (attribute->type == TYPE_INT || attribute->type == TYPE_INTS) {
        node_set_ints(g, node, name, single ? &attribute->i : attribute->ints,
                      single ? 1 : attribute->n_ints);
    } else if (attribute->type == TYPE_STRING || attribute->type == TYPE_STRINGS) {
        size_t count = single ? 1 : attribute->n_strings;
        region scratch = {0};
        const char **texts =
            copy_texts(&scratch, single ? &attribute->s : attribute->strings, count);
        if (texts)
            node_set_texts(g, node, name, texts, count);
        region_free(&scratch);
        if (!texts)
            return CASTOR_NO_MEMORY;
    } else {
        castor_array array;
        TRY(import_constant(&array, g, attribute, path));
        if (attribute->type == TYPE_FLOAT || attribute->type == TYPE_FLOATS)
            node_set_floats(g, node, name, array.values, (size_t)castor_shape_count(&array.shape));
        else
            node_set_tensor(g, node, name, &array);
        castor_array_free(&array);
    }
    return graph_status(g);
}
