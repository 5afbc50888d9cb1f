#include "plan/form.h"

#include <math.h>
#include <sodium.h>
#include <string.h>

#include "base/util.h"

bool form_is_valid(const input_form *self) {
    int parts = self->kind == FORM_DIGIT     ? DIGITS
                : self->kind == FORM_DIGEST  ? DIGEST_PARTS
                : self->kind == FORM_ORDER64 ? ORDER_PARTS
                                             : 1;
    return (unsigned)self->kind < FORM_KINDS && self->part >= 0 && self->part < parts &&
           self->first_column >= 0 && self->first_column <= CASTOR_MAX_ELEMENTS &&
           self->columns >= 0 && self->columns <= CASTOR_MAX_ELEMENTS;
}

bool form_equal(const input_form *a, const input_form *b) {
    return a->kind == b->kind && a->part == b->part && a->takes_missing == b->takes_missing &&
           a->single == b->single && a->first_column == b->first_column && a->columns == b->columns;
}

double form_bound(const input_form *self) {
    if (self->kind == FORM_ORDER)
        return (double)float_order(INFINITY);
    int bits = self->kind == FORM_DIGIT     ? DIGIT_BITS
               : self->kind == FORM_DIGEST  ? DIGEST_PART_BITS
               : self->kind == FORM_ORDER64 ? ORDER_PART_BITS
                                            : 1;
    return ldexp(1, bits) - 1;
}

int64_t float_order(float x) {
    uint32_t bits = 0;
    memcpy(&bits, &x, sizeof bits);
    int64_t magnitude = bits & INT32_MAX;
    return bits >> 31 ? -magnitude : magnitude;
}

static int64_t bits_of(double x) {
    int64_t bits = 0;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

int64_t double_order(double x) {
    const double least = 0x1p-510, most = 0x1p510;
    if (x == 0)
        return 0;
    int64_t place = bits_of(fmin(fmax(fabs(x), least), most)) - bits_of(least) + 1 + !isfinite(x);
    return x < 0 ? -place : place;
}

static double order_part(double x, int part) {
    int64_t order = double_order(x), unit = (int64_t)1 << ORDER_PART_BITS;
    int64_t half = part ? order / unit : order % unit;
    return (double)half;
}

static double digit_of(double x, int part) {
    if (!(fabs(x) < ldexp(1, LEAST_DIGIT_EXPONENT + DIGITS * DIGIT_BITS)))
        return NAN;
    double units = trunc(ldexp(x, -LEAST_DIGIT_EXPONENT - part * DIGIT_BITS));
    return units - trunc(units / (1 << DIGIT_BITS)) * (1 << DIGIT_BITS);
}

static double half_of(double digest, int part) {
    return (double)(bits_of(digest) >> part * DIGEST_PART_BITS & INT32_MAX);
}

double form_value(const input_form *self, double x) {
    if (self->kind == FORM_MISSING)
        return isnan(x) != 0;
    if (isnan(x))
        return self->takes_missing ? 0 : x;
    if (self->kind == FORM_DIGEST)
        return half_of(x, self->part);
    if (self->kind == FORM_ORDER)
        return (double)float_order((float)x);
    x = self->single ? (float)x : x;
    if (self->kind == FORM_ORDER64)
        return order_part(x, self->part);
    return self->kind == FORM_DIGIT ? digit_of(x, self->part) : x;
}

double text_digest(const double *code_points, size_t count) {
    enum { PIECE = 32 };
    while (count > 0 && code_points[count - 1] == 0)
        count--;
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, crypto_generichash_BYTES_MIN);
    uint32_t piece[PIECE];
    for (size_t first = 0; first < count; first += PIECE) {
        size_t length = MIN(count - first, PIECE);
        for (size_t i = 0; i < length; i++)
            piece[i] = (uint32_t)fmin(fmax(code_points[first + i], 0), UINT32_MAX);
        crypto_generichash_update(&state, (const uint8_t *)piece, length * sizeof *piece);
    }
    uint64_t hash[crypto_generichash_BYTES_MIN / sizeof(uint64_t)];
    crypto_generichash_final(&state, (uint8_t *)hash, sizeof hash);
    sodium_memzero(piece, sizeof piece);
    hash[0] >>= 64 - DIGEST_PARTS * DIGEST_PART_BITS;
    double digest = 0;
    memcpy(&digest, hash, sizeof digest);
    return digest;
}
