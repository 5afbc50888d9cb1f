#include "io/tensor_proto.h"

#include <inttypes.h>
#include <string.h>

#include "base/shape.h"
#include "base/status.h"
#include "base/unpack.h"
#include "base/util.h"
#include "castor/io.h"
#include "io/elements.h"

static size_t element_bits(int type) {
    const narrow_type *narrow = narrow_type_of(type);
    return narrow ? (size_t)narrow->bits : 8 * element_format_of((castor_dtype)type).size;
}

/* The length of the list that holds this type when raw_data does not. */
static size_t listed_count(const TensorProto *tensor) {
    switch (tensor->data_type) {
    case CASTOR_FLOAT32:
        return tensor->n_float_data;
    case CASTOR_FLOAT64:
        return tensor->n_double_data;
    case CASTOR_INT64:
        return tensor->n_int64_data;
    case CASTOR_UINT32:
    case CASTOR_UINT64:
        return tensor->n_uint64_data;
    default:
        return tensor->n_int32_data;
    }
}

static bool is_raw(const TensorProto *tensor) {
    return tensor->has_raw_data && (tensor->raw_data.len || !listed_count(tensor));
}

static size_t element_count(const TensorProto *tensor) {
    size_t count = 1;
    for (size_t i = 0; i < tensor->n_dims; i++)
        count *= (size_t)tensor->dims[i];
    return count;
}

castor_dtype tensor_proto_dtype(int type) {
    const narrow_type *narrow = narrow_type_of(type);
    return narrow ? narrow->held_as : (castor_dtype)type;
}

size_t tensor_proto_bytes(const TensorProto *tensor) {
    return ceil_div(element_count(tensor) * element_bits(tensor->data_type), 8);
}

castor_status tensor_proto_describe(castor_dtype *dtype, castor_shape *shape,
                                    const TensorProto *tensor) {
    int type = tensor->data_type;
    size_t bits = element_bits(type);
    if (type == CASTOR_TEXT)
        return FAIL(CASTOR_INVALID, "expected a tensor of numbers, found one of text");
    if (!bits)
        return FAIL(CASTOR_INVALID, "ONNX's element type %d is not supported", type);
    *dtype = tensor_proto_dtype(type);

    if (tensor->n_dims > CASTOR_MAX_RANK)
        return FAIL(CASTOR_INVALID, "it has more axes than the limit of %d", CASTOR_MAX_RANK);
    *shape = (castor_shape){.rank = (int)tensor->n_dims};
    for (int i = 0; i < shape->rank; i++)
        shape->dims[i] = tensor->dims[i];
    int64_t count = castor_shape_count(shape);
    if (count < 0)
        return FAIL(CASTOR_INVALID, "its shape %s is invalid or has over 2^32 elements",
                    shape_format(shape).text);

    bool raw = is_raw(tensor);
    size_t found = raw ? tensor->raw_data.len : listed_count(tensor);
    size_t needed = raw || bits < 8 ? tensor_proto_bytes(tensor) : (size_t)count;
    if (found != needed)
        return FAIL(CASTOR_INVALID, "its shape %s takes %zu %s, but it holds %zu",
                    shape_format(shape).text, needed, raw ? "bytes" : "values", found);
    return CASTOR_OK;
}

static double narrow_value(const TensorProto *tensor, size_t index) {
    size_t bits = element_bits(tensor->data_type), unit_bytes = ceil_div(bits, 8);
    size_t in_a_unit = 8 * unit_bytes / bits, place = index / in_a_unit;
    uint32_t unit = 0;
    if (is_raw(tensor))
        memcpy(&unit, tensor->raw_data.data + place * unit_bytes, unit_bytes);
    else
        memcpy(&unit, &tensor->int32_data[place], unit_bytes);
    return narrow_decode(unit >> (index % in_a_unit * bits) & ((1U << bits) - 1),
                         tensor->data_type);
}

/* A type narrower than its list's entries lies in their low bytes. */
static const void *listed_entry(const TensorProto *tensor, size_t index) {
    switch (tensor->data_type) {
    case CASTOR_FLOAT32:
        return &tensor->float_data[index];
    case CASTOR_FLOAT64:
        return &tensor->double_data[index];
    case CASTOR_INT64:
        return &tensor->int64_data[index];
    case CASTOR_UINT32:
    case CASTOR_UINT64:
        return &tensor->uint64_data[index];
    default:
        return &tensor->int32_data[index];
    }
}

void tensor_proto_values(double *out, const TensorProto *tensor) {
    size_t count = element_count(tensor);
    castor_dtype dtype = (castor_dtype)tensor->data_type;
    if (narrow_type_of(tensor->data_type))
        for (size_t i = 0; i < count; i++)
            out[i] = narrow_value(tensor, i);
    else if (is_raw(tensor))
        elements_decode(out, tensor->raw_data.data, count, dtype);
    else
        for (size_t i = 0; i < count; i++)
            elements_decode(&out[i], listed_entry(tensor, i), 1, dtype);
}

const void *tensor_proto_int64s(const TensorProto *tensor) {
    if (tensor->data_type != CASTOR_INT64 || tensor->data_location)
        return NULL;
    return is_raw(tensor) ? (const void *)tensor->raw_data.data : tensor->int64_data;
}

static castor_status decode_unpacked(castor_array *out, const TensorProto *tensor) {
    if (!tensor || !tensor->has_data_type)
        return FAIL(CASTOR_INVALID, "it is cut off, or is not an ONNX tensor");
    if (tensor->data_location)
        return FAIL(CASTOR_INVALID, "its data is in another file");
    castor_dtype dtype;
    castor_shape shape;
    TRY(tensor_proto_describe(&dtype, &shape, tensor));
    if (castor_shape_count(&shape) > CASTOR_MAX_INPUT_ELEMENTS)
        return FAIL(CASTOR_INVALID, "its shape %s is over the limit of %" PRId64 " elements",
                    shape_format(&shape).text, CASTOR_MAX_INPUT_ELEMENTS);
    TRY(castor_array_zeros(out, dtype, &shape));
    tensor_proto_values(out->values, tensor);
    return CASTOR_OK;
}

castor_status tensor_proto_decode(castor_array *out, const unsigned char *bytes, size_t size) {
    *out = (castor_array){0};
    /* A small integer grows from one byte to eight. Only a hostile file needs much more. */
    size_t limit = 10 * size + (16 << 20);
    region memory = {0};
    castor_status status =
        decode_unpacked(out, region_unpack(&memory, limit, &tensor_proto__descriptor, bytes, size));
    region_free(&memory);
    return status;
}
