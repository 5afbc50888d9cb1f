#include "plan/form.h"

#include <math.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"

static bool is_digest(const input_form *self) {
    return self->kind == FORM_DIGEST || self->kind == FORM_NUMERAL;
}

static bool is_logarithm(const input_form *self) {
    return self->kind == FORM_LOG || self->kind == FORM_LOG1P;
}

bool form_is_valid(const input_form *self) {
    int parts = self->kind == FORM_DIGIT     ? DIGITS
                : is_digest(self)            ? DIGEST_PARTS + 1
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

castor_dtype form_dtype(const input_form *self, castor_dtype given) {
    return self->kind == FORM_NUMBER    ? (self->single ? CASTOR_FLOAT32 : given)
           : self->kind == FORM_MISSING ? CASTOR_BOOL
           : is_logarithm(self)         ? CASTOR_FLOAT64
                                        : CASTOR_INT64;
}

double form_bound(const input_form *self) {
    if (is_logarithm(self))
        return 745; /* of the least double */
    if (self->kind == FORM_ORDER)
        return (double)float_order(INFINITY);
    int bits = self->kind == FORM_DIGIT                       ? DIGIT_BITS
               : is_digest(self) && self->part < DIGEST_PARTS ? DIGEST_PART_BITS
               : self->kind == FORM_ORDER64                   ? ORDER_PART_BITS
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

static const double least = 0x1p-510, most = 0x1p510;

int64_t double_order(double x) {
    if (x == 0)
        return 0;
    int64_t place = bits_of(fmin(fmax(fabs(x), least), most)) - bits_of(least) + 1 + !isfinite(x);
    return x < 0 ? -place : place;
}

float float_of_order(int64_t order) {
    uint32_t bits = order < 0 ? (uint32_t)-order | 1U << 31 : (uint32_t)order;
    float x = 0;
    memcpy(&x, &bits, sizeof x);
    return x;
}

double double_of_order(int64_t order) {
    int64_t bits = order ? bits_of(least) + (order < 0 ? -order : order) - 1 : 0;
    double magnitude = 0;
    memcpy(&magnitude, &bits, sizeof magnitude);
    return copysign(magnitude > most ? INFINITY : magnitude, (double)order);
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

static double numeral_digest(double x) {
    char text[32];
    snprintf(text, sizeof text, "%.0f", x + 0.0);
    double digest = text_digest(text, strlen(text), false);
    sodium_memzero(text, sizeof text);
    return digest;
}

static double part_of_digest(double digest, int part) {
    if (part == DIGEST_PARTS)
        return signbit(digest) != 0;
    return (double)(bits_of(digest) >> part * DIGEST_PART_BITS & INT32_MAX);
}

double form_value(const input_form *self, double x) {
    if (self->kind == FORM_MISSING)
        return isnan(x) != 0;
    if (isnan(x))
        return self->takes_missing ? 0 : x;
    if (self->kind == FORM_DIGEST)
        return part_of_digest(x, self->part);
    if (self->kind == FORM_NUMERAL)
        return x == trunc(x) ? part_of_digest(numeral_digest(x), self->part) : NAN;
    if (self->kind == FORM_ORDER)
        return (double)float_order((float)x);
    x = self->single ? (float)x : x;
    if (is_logarithm(self))
        return self->kind == FORM_LOG ? log(x) : copysign(log1p(fabs(x)), x);
    if (self->kind == FORM_ORDER64)
        return order_part(x, self->part);
    return self->kind == FORM_DIGIT ? digit_of(x, self->part) : x;
}

static double finish_digest(crypto_generichash_state *state) {
    uint64_t hash[crypto_generichash_BYTES_MIN / sizeof(uint64_t)];
    crypto_generichash_final(state, (uint8_t *)hash, sizeof hash);
    hash[0] >>= 64 - DIGEST_PARTS * DIGEST_PART_BITS;
    double digest = 0;
    memcpy(&digest, hash, sizeof digest);
    return digest;
}

double text_digest(const char *text, size_t length, bool may_be_missing) {
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, crypto_generichash_BYTES_MIN);
    crypto_generichash_update(&state, (const uint8_t *)text, length);
    return copysign(finish_digest(&state), may_be_missing ? -1 : 1);
}

double code_points_digest(const double *code_points, size_t count) {
    while (count > 0 && code_points[count - 1] == 0)
        count--;
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, crypto_generichash_BYTES_MIN);
    for (size_t i = 0; i < count; i++) {
        uint32_t point = (uint32_t)fmin(fmax(code_points[i], 0), 0x10ffff);
        int more = (point > 0x7f) + (point > 0x7ff) + (point > 0xffff);
        uint8_t bytes[4] = {(uint8_t)((more ? 0xff80u >> more : 0) | point >> 6 * more)};
        for (int k = 1; k <= more; k++)
            bytes[k] = (uint8_t)(0x80 | (point >> 6 * (more - k) & 0x3f));
        crypto_generichash_update(&state, bytes, (size_t)more + 1);
    }
    return finish_digest(&state);
}
