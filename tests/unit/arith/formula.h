/* Holds a formula on secrets to the same formula on known values, or to a function of the test's.
 */
#ifndef CASTOR_TESTS_UNIT_ARITH_FORMULA_H
#define CASTOR_TESTS_UNIT_ARITH_FORMULA_H

#include <criterion/criterion.h>
#include <math.h>

#include "arith/indexing/arrange.h"
#include "base/util.h"
#include "plan/fixed.h"
#include "tests/support/local_job.h"

/* How an operand reaches the formula. */
typedef enum {
    AS_INPUT,
    AS_PRODUCT, /* an input that cannot be encoded again, and of which the dealer holds a part */
    AS_COARSE,  /* a share with the model's fractional bits */
    AS_WEIGHT,
    AS_SIDED_WEIGHT,
    AS_OPEN_WEIGHT,
    AS_KNOWN,
    OPERAND_KINDS
} operand_kind;

typedef struct {
    castor_array array;
    operand_kind kind;
} operand;

typedef struct {
    const char *name;
    value_unary *unary; /* one of these three */
    value_binary *binary;
    value *(*ternary)(value *x, value *y, value *z);
    operand in[3];
    const double *expected;    /* if NULL, what the formula gives for known values */
    double absolute, relative; /* the error allowed */
    int parties, frac_bits;    /* 2 and the default, if 0 */
    mask_source masks;
} formula;

/* Returns the rounds that it took. */
uint64_t formula_check(const formula *f);

/* Operands, which last until operands_free. Floats are rounded to `frac` fractional bits. */
operand listed(castor_dtype dtype, const double *values, size_t count);
operand uniform(const castor_shape *shape, double low, double high, int frac);
operand evenly(int64_t count, double low, double high);
operand geometric(int64_t count, double low, double high);
operand taken_as(operand x, operand_kind kind);
void operands_free(void);

#define LISTED(dtype, ...) \
    listed(dtype, (double[]){__VA_ARGS__}, sizeof((double[]){__VA_ARGS__}) / sizeof(double))

#endif
