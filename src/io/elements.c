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
