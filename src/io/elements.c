#include "io/elements.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/util.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are copied as they lie");

#define HALF_MAX 65504.0
/* Past this a double skips integers, so a 64-bit one may already have been rounded. */
#define EXACT_MAX 0x1p53

element_format element_format_of(castor_dtype dtype) {
    static const element_format formats[] = {
        [CASTOR_FLOAT16] = {'f', 2}, [CASTOR_FLOAT32] = {'f', 4}, [CASTOR_FLOAT64] = {'f', 8},
        [CASTOR_INT8] = {'i', 1},    [CASTOR_INT16] = {'i', 2},   [CASTOR_INT32] = {'i', 4},
        [CASTOR_INT64] = {'i', 8},   [CASTOR_UINT8] = {'u', 1},   [CASTOR_UINT16] = {'u', 2},
        [CASTOR_UINT32] = {'u', 4},  [CASTOR_UINT64] = {'u', 8},  [CASTOR_BOOL] = {'b', 1},
        [CASTOR_TEXT] = {'U', 4},
    };
    return formats[(size_t)dtype < COUNT_OF(formats) ? dtype : 0];
}

static double half_value(uint16_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent ? ldexp(fraction + 1024, exponent - 25) : ldexp(fraction, -24);
    if (exponent == 31)
        size = fraction ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}

static uint16_t half_bits(double value) {
    if (isnan(value))
        return 0x7e00;
    double size = fmin(fabs(value), 2 * HALF_MAX);
    int exponent = size < 0x1p-14 ? -14 : ilogb(size);
    /* The leading one, or a carry from rounding, adds to the exponent's field. */
    int bits = (exponent + 14) * 1024 + (int)nearbyint(ldexp(size, 10 - exponent));
    return (uint16_t)(MIN(bits, 0x7c00) | (signbit(value) ? 0x8000 : 0));
}

const narrow_type *narrow_type_of(int64_t number) {
    static const narrow_type types[] = {
        [ONNX_BFLOAT16] = {16, CASTOR_FLOAT32, -0x1.fep127, 0x1.fep127, 7, -126},
        [ONNX_E4M3FN] = {8, CASTOR_FLOAT32, -448, 448, 3, -6},
        [ONNX_E4M3FNUZ] = {8, CASTOR_FLOAT32, -240, 240, 3, -7},
        [ONNX_E5M2] = {8, CASTOR_FLOAT32, -57344, 57344, 2, -14},
        [ONNX_E5M2FNUZ] = {8, CASTOR_FLOAT32, -57344, 57344, 2, -15},
        [ONNX_UINT4] = {4, CASTOR_UINT8, 0, 15, 0, 0},
        [ONNX_INT4] = {4, CASTOR_INT8, -8, 7, 0, 0},
        [ONNX_E2M1] = {4, CASTOR_FLOAT32, -6, 6, 1, 0},
        [ONNX_E8M0] = {8, CASTOR_FLOAT32, 0x1p-127, 0x1p127, 0, -127},
        [ONNX_UINT2] = {2, CASTOR_UINT8, 0, 3, 0, 0},
        [ONNX_INT2] = {2, CASTOR_INT8, -2, 1, 0, 0},
    };
    return number >= ONNX_BFLOAT16 && number <= ONNX_INT2 ? &types[number] : NULL;
}

double narrow_decode(uint32_t bits, int number) {
    const narrow_type *type = narrow_type_of(number);
    uint32_t sign = (1U << type->bits) / 2, unit = 1U << type->fraction_bits;
    if (type->held_as != CASTOR_FLOAT32)
        return bits > type->highest ? (double)bits - 2 * sign : bits;
    if (number == ONNX_E8M0)
        return bits == UINT8_MAX ? NAN : ldexp(type->lowest, (int)bits);
    if (bits == sign && (number == ONNX_E4M3FNUZ || number == ONNX_E5M2FNUZ))
        return NAN;
    int exponent = (int)((bits & ~sign) / unit);
    double size = ldexp(bits % unit + (exponent ? unit : 0),
                        MAX(exponent, 1) - 1 + type->least_exponent - type->fraction_bits);
    if (size > type->highest)
        size = bits % unit ? NAN : INFINITY;
    return bits & sign ? -size : size;
}

#define DECODE(type, value)                                                      \
    for (size_t i = 0; i < count; i++) {                                         \
        type stored;                                                             \
        memcpy(&stored, (const char *)bytes + i * sizeof stored, sizeof stored); \
        out[i] = (double)(value);                                                \
    }                                                                            \
    return

void elements_decode(double *out, const void *bytes, size_t count, castor_dtype dtype) {
    switch (dtype) {
    case CASTOR_FLOAT16:
        DECODE(uint16_t, half_value(stored));
    case CASTOR_FLOAT32:
        DECODE(float, stored);
    case CASTOR_FLOAT64:
    case CASTOR_DIGEST:
        DECODE(double, stored);
    case CASTOR_INT8:
        DECODE(int8_t, stored);
    case CASTOR_INT16:
        DECODE(int16_t, stored);
    case CASTOR_INT32:
        DECODE(int32_t, stored);
    case CASTOR_INT64:
        DECODE(int64_t, stored);
    case CASTOR_UINT8:
        DECODE(uint8_t, stored);
    case CASTOR_UINT16:
        DECODE(uint16_t, stored);
    case CASTOR_UINT32:
    case CASTOR_TEXT:
        DECODE(uint32_t, stored);
    case CASTOR_UINT64:
        DECODE(uint64_t, stored);
    case CASTOR_BOOL:
        DECODE(uint8_t, stored != 0);
    }
}

/* The element's bytes are the low ones of the result. */
static uint64_t element_bits(double value, castor_dtype dtype) {
    uint64_t bits = 0;
    if (dtype == CASTOR_FLOAT64)
        memcpy(&bits, &value, sizeof value);
    else if (dtype == CASTOR_FLOAT32)
        memcpy(&bits, &(float){(float)value}, sizeof(float));
    else if (dtype == CASTOR_FLOAT16)
        bits = half_bits(value);
    else if (dtype == CASTOR_BOOL)
        bits = value != 0;
    else if (value >= 0x1p63)
        bits = value < 0x1p64 ? (uint64_t)value : UINT64_MAX;
    else
        bits = (uint64_t)llrint(value);
    return bits;
}

void elements_encode(void *out, const double *values, size_t count, castor_dtype dtype) {
    size_t size = element_format_of(dtype).size;
    for (size_t i = 0; i < count; i++)
        memcpy((char *)out + i * size, &(uint64_t){element_bits(values[i], dtype)}, size);
}

bool element_fit(double *value, castor_dtype dtype) {
    element_format format = element_format_of(dtype);
    if (format.kind == 'f') {
        if (dtype == CASTOR_FLOAT16 && fabs(*value) > HALF_MAX && isfinite(*value))
            return false;
        if (dtype == CASTOR_FLOAT16)
            *value = half_value(half_bits(*value));
        /* One too large for float32 stays, so that the range check does not call it infinite. */
        if (dtype == CASTOR_FLOAT32 && fabs(*value) <= FLT_MAX)
            *value = (float)*value;
        return true;
    }
    int bits = format.kind == 'b' ? 1 : 8 * (int)format.size - (format.kind == 'i');
    double end = ldexp(1, bits), least = format.kind == 'i' ? -end : 0;
    return *value == floor(*value) && *value >= least && *value < end && fabs(*value) < EXACT_MAX;
}
