/* Choosing scales. Every secret has a bound, and its words stay below 2^62. All that decides a plan
 * is exact or correctly rounded arithmetic, so every host makes the same one. For src/arith alone.
 */
#ifndef CASTOR_ARITH_SCALE_H
#define CASTOR_ARITH_SCALE_H

#include "arith/calibration/ranges.h"

enum { ATTENTION_MASK_FINITE = 1, ATTENTION_MASK_INFINITE = 2 };

/* The least e for which 2^e is above `bound`, with a little to spare. */
int exponent_of(double bound);

/* The most fractional bits that a value within `bound` can have. */
int finest_frac(double bound);

/* The bound that users promise for values of a type. */
double limit_of(const builder *b, castor_dtype dtype);

/* A known value that is about to meet a secret: with mask constants replaced and its range filled
 * in, or refused if that exceeds `limit`. Its `frac` is the least that holds it exactly. A secret
 * passes unchanged. */
value *admitted(value *x, double limit);

/* x if it has at most `most` fractional bits, and else rescaled as far as is harmless, so that the
 * next operation need not rescale again. */
value *fitted(value *x, int most);

/* x at a coarser scale if that is free, as it is for an input or a weight that is not yet stored;
 * and else x. */
value *coarser_if_free(value *x, int frac);

/* Two operands, each a secret or a constant, whose scales are at most that of their result. */
typedef struct {
    value *x, *y; /* both NULL after a failure */
    description result;
    range of;
} aligned;

aligned align_sum(value *x, value *y);
aligned align_either(value *x, value *y); /* for a result whose elements come from one of them */

/* Rescales the operands of a product, as little as lets a result within *bound fit. It is a sum of
 * `terms` products, and *bound is lowered to what follows from that. A known operand becomes a
 * constant. False after a failure. */
bool align_product(value **x, value **y, double terms, double *bound);

/* The same for a product that may be doubled, and then leaves a bit for that. It is if an operand
 * is sided. It is also if *doubled is set and two computed operands can spare the bit. */
bool align_doubled_product(value **x, value **y, double terms, double *bound, bool *doubled);

/* x times a number, as a result within `bound`. The number's leading bits meet a finer x than the
 * rest do, which keeps 11 bits more of x than one rescale would, in the same round. NULL if one
 * product would lose nothing. */
value *scaled_finely(value *x, double factor, double bound);

#endif
