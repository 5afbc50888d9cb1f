#include "io/tensor_proto.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/shape.h"
#include "base/status.h"
#include "base/unpack.h"
#include "base/util.h"
#include "castor/io.h"
#include "io/elements.h"

/* The types that castor widens, under ONNX's numbers. */
enum { BFLOAT16 = 16, E4M3FN, E4M3FNUZ, E5M2, E5M2FNUZ, UINT4, INT4 };

static bool is_narrow(int type) {
    return type >= BFLOAT16 && type <= INT4;
}

static size_t element_bits(int type) {
    if (!is_narrow(type))
        return 8 * element_format_of((castor_dtype)type).size;
    return type == BFLOAT16 ? 16 : type < UINT4 ? 8 : 4;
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

castor_status tensor_proto_describe(castor_dtype *dtype, castor_shape *shape,
                                    const TensorProto *tensor) {
    int type = tensor->data_type;
    size_t bits = element_bits(type);
    if (type == CASTOR_TEXT)
        return FAIL(CASTOR_INVALID, "expected a tensor of numbers, found one of text");
    if (!bits)
        return FAIL(CASTOR_INVALID, "ONNX's element type %d is not supported", type);
    *dtype = is_narrow(type) ? CASTOR_FLOAT32 : (castor_dtype)type;
    if (bits == 4)
        *dtype = type == INT4 ? CASTOR_INT8 : CASTOR_UINT8;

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
    size_t needed = raw || bits == 4 ? ceil_div((size_t)count * bits, 8) : (size_t)count;
    if (found != needed)
        return FAIL(CASTOR_INVALID, "its shape %s takes %zu %s, but it holds %zu",
                    shape_format(shape).text, needed, raw ? "bytes" : "values", found);
    return CASTOR_OK;
}

static double float8_value(unsigned bits, int type) {
    bool unsigned_zero = type == E4M3FNUZ || type == E5M2FNUZ;
    int width = type == E4M3FN || type == E4M3FNUZ ? 3 : 2; /* of the fraction */
    int bias = (1 << (6 - width)) - !unsigned_zero;
    int exponent = (int)(bits & 0x7f) >> width, fraction = (int)bits & ((1 << width) - 1);
    double size = ldexp(fraction + (exponent ? 1 << width : 0), MAX(exponent, 1) - bias - width);
    if (type == E5M2 && exponent == 31)
        size = fraction ? NAN : INFINITY;
    if (unsigned_zero ? bits == 0x80 : (bits & 0x7f) == 0x7f)
        size = NAN;
    return bits & 0x80 ? -size : size;
}

static double narrow_value(const TensorProto *tensor, size_t index) {
    int type = tensor->data_type;
    size_t bits = element_bits(type), place = bits == 4 ? index / 2 : index;
    uint32_t unit = 0;
    size_t unit_bytes = ceil_div(bits, 8);
    if (is_raw(tensor))
        memcpy(&unit, tensor->raw_data.data + place * unit_bytes, unit_bytes);
    else
        memcpy(&unit, &tensor->int32_data[place], unit_bytes);
    if (bits == 8)
        return float8_value(unit, type);
    if (bits == 4) {
        int nibble = (int)(unit >> (index % 2 * 4) & 15);
        return type == INT4 && nibble > 7 ? nibble - 16 : nibble;
    }
    double value = 0;
    elements_decode(&value, &(uint32_t){unit << 16}, 1, CASTOR_FLOAT32);
    return value;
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
    size_t count = 1;
    for (size_t i = 0; i < tensor->n_dims; i++)
        count *= (size_t)tensor->dims[i];
    castor_dtype dtype = (castor_dtype)tensor->data_type;
    if (is_narrow(tensor->data_type))
        for (size_t i = 0; i < count; i++)
            out[i] = narrow_value(tensor, i);
    else if (is_raw(tensor))
        elements_decode(out, tensor->raw_data.data, count, dtype);
    else
        for (size_t i = 0; i < count; i++)
            elements_decode(&out[i], listed_entry(tensor, i), 1, dtype);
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
