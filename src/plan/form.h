/* The forms in which a client gives an input. Each is a public function of one element, which the
 * client applies before it splits the result into shares. The graph says which forms of which
 * columns it needs, and no other is sent or checked. */
#ifndef CASTOR_PLAN_FORM_H
#define CASTOR_PLAN_FORM_H

#include <stdbool.h>

#include "castor/array.h"

/* Stored graphs hold these numbers. */
typedef enum {
    FORM_NUMBER,  /* the number itself, which must be in range */
    FORM_MISSING, /* 1 for NaN, and else 0 */
    FORM_ORDER,   /* float_order of the nearest float32 */
    FORM_DIGIT,   /* one digit of the number in base 2^DIGIT_BITS, with the number's sign */
    FORM_DIGEST,  /* one half of a text's digest, or as part DIGEST_PARTS its sign */
    FORM_ORDER64, /* one half of double_order, with its sign */
    FORM_NUMERAL, /* as FORM_DIGEST, of a whole number written in decimal */
    FORM_LOG,     /* the logarithm of a positive number */
    FORM_LOG1P,   /* log(1 + |x|), with the sign of x */
    FORM_KINDS
} form_kind;

/* Digit k counts units of 2^(LEAST_DIGIT_EXPONENT + k * DIGIT_BITS), so they reach 2^64. */
enum { DIGITS = 5, DIGIT_BITS = 20, LEAST_DIGIT_EXPONENT = -36 };
enum { ORDER_PARTS = 2, ORDER_PART_BITS = 31 };
enum { DIGEST_PARTS = 2, DIGEST_PART_BITS = 31 };

typedef struct {
    form_kind kind;
    int part;           /* which digit, or which half */
    bool takes_missing; /* NaN gives 0, where it would be refused */
    bool single;        /* the number is first rounded to float32 */
    /* A run along the input's last axis. A count of 0 stands for the whole input. */
    int64_t first_column, columns;
} input_form;

bool form_is_valid(const input_form *self);
bool form_equal(const input_form *a, const input_form *b);

/* The type in which the form gives an input of type `given`. */
castor_dtype form_dtype(const input_form *self, castor_dtype given);

/* The largest magnitude of any form but FORM_NUMBER. */
double form_bound(const input_form *self);

/* NaN if the form does not take x. */
double form_value(const input_form *self, double x);

/* An integer below 2^31 in magnitude that orders as x does. Both zeros give 0. x is not NaN. */
int64_t float_order(float x);

/* The same below 2^62, for a double. Magnitudes up to 2^-510 count as equal but for zero, and so do
 * the finite ones from 2^510. */
int64_t double_order(double x);

/* The number that has an order, which is at most infinity's. */
float float_of_order(int64_t order);
double double_of_order(int64_t order);

/* 62 bits of the BLAKE2b hash of UTF-8 text, as a finite double. It is negative for a text that may
 * stand for a missing value, as "NA" in a table does. */
double text_digest(const char *text, size_t length, bool may_be_missing);

/* The same for code points, of which zeros at the end do not count. */
double code_points_digest(const double *code_points, size_t count);

#endif
