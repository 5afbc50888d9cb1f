/* Calibration, as a graph sees it. A size is a power of 16 that bounds what the samples held, or is
 * 0 if they held nothing but zeros. Sizes are public, and the scales follow from them. */
#ifndef CASTOR_ARITH_CALIBRATION_SIZES_H
#define CASTOR_ARITH_CALIBRATION_SIZES_H

#include "arith/value.h"

/* Sizes run from 2^-128 to 2^128. */
enum { MOST_SIZE_BITS = 128 };

/* What one node computes inside. They do not depend on the order or the number of its operations,
 * and so hold for inputs of other shapes. */
typedef enum {
    SIZE_SUM,
    SIZE_PRODUCT,
    SIZE_QUOTIENT,
    SIZE_EXPONENTIAL,
    SIZE_VARIANCE,
    /* These bound from below, leaving out zeros. */
    SIZE_LEAST_VARIANCE,
    SIZE_DIVISOR, /* and what roots and logarithms are taken of */
    SIZE_KINDS
} size_kind;

typedef struct {
    double of[SIZE_KINDS];
} inner_sizes;

/* ---- Measuring ---- */

double largest_finite(const double *values, int64_t count);

/* Has the operations on known values widen *sizes, unless that is NULL. */
void builder_measure(builder *self, inner_sizes *sizes);

/* A known x, marked as one that is secret in the plan. An operator whose known result comes by
 * another way than its secret one must also take the second way for it, so that it is measured. */
value *v_standing_for_secret(value *x);

double size_above(double largest);
inner_sizes inner_sizes_rounded(const inner_sizes *measured);

/* A size as a byte, and back. The second is false for a byte that stands for none. */
uint8_t size_code(double size);
bool size_from_code(double *size, uint8_t code);

/* ---- Planning ---- */

/* Has the operations on secrets choose their scales by these sizes, or by default if NULL. */
void builder_calibrate(builder *self, const inner_sizes *sizes);

/* The finest scale that leaves a value of this size its room. */
int frac_for_size(double size);

/* v_input with a range that suits the size, or the default range for a size of 0. */
value *v_input_of_size(builder *b, int32_t index, castor_dtype dtype, const castor_shape *shape,
                       double size);

/* A value from v_weight, which is within `size`. Unless `frac` is NULL its scale is still free: an
 * operation that would rescale it lowers *frac instead, and the plan must not be run. */
value *v_weight_of_size(value *weight, double size, int *frac);

/* A node's result, which had this size in the samples. */
value *v_of_size(value *x, double size);

#endif
