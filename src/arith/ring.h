/* Exact arithmetic on the words of secrets, modulo 2^64. Nothing here rescales or minds a range:
 * that is for the callers. For src/arith alone. */
#ifndef CASTOR_ARITH_RING_H
#define CASTOR_ARITH_RING_H

#include "arith/builder.h"

/* What is said of a result, whatever tensor it ends up in. */
typedef struct {
    castor_dtype dtype;
    int frac;
    double bound;
    bool nonnegative;
    uint8_t attention_masks;
} description;

description description_of(value *x);
value *described(value *x, const description *as);

/* x with a range that the caller can prove. */
value *bounded(value *x, double bound, bool nonnegative);

/* x, which is also `rounded` if that is set. */
value *marked_rounded(value *x, bool rounded);

value *marked_assumed(value *x, bool assumed);
value *with_noise(value *x, double noise);

/* A result whose bound was cut down to `limit`, if it reaches that, and so is assumed. */
value *assumed_at(value *x, double limit);

/* A known value as a constant of the plan. Its range must have been filled in. */
value *ring_constant(value *known, int frac);

/* x as shares, where the dealer may hold a part; and as shares of the parties alone. */
value *ring_shared(value *x);
value *ring_reshared(value *x);

/* Completes and adds a step that only moves words of x, and of y unless it is NULL. Stored weights
 * stay masked as they are, so that a product with the result still opens nothing of them. */
value *ring_move(step *s, value *x, value *y, const castor_shape *shape);

/* x_times * x + y_times * y, at a scale no coarser than theirs. */
value *ring_combine(value *x, int64_t x_times, value *y, int64_t y_times, const description *as);

/* x's words times a number, which then stand for what `as` says. */
value *ring_times(value *x, uint64_t times, const description *as);

/* x at a finer scale. */
value *ring_at(value *x, int frac);

value *ring_sum(value *x, int axis, double bound);

/* A product's scale is the sum of its operands'. For the second, the operands cover their tensors
 * unless they are weights, and `s` has its kind and their layout. It is one more if `doubled`,
 * for which both operands must need masks. */
value *ring_multiply(value *x, value *y, double bound);
value *ring_product(step *s, value *x, value *y, const castor_shape *shape, double bound,
                    bool doubled);

/* Whether the parties hold x's tensor whole: it is a stored weight, or a constant. */
bool is_stored(value *x);

/* Whether a product needs x under a mask: it is neither a constant nor a public weight. */
bool needs_mask(value *x);

/* x, opened once in the sided form of protocol/product.h. It then counts as stored, and matrix
 * products and convolutions with it are doubled. */
value *ring_sided(value *x);
bool is_sided(value *x);

/* x in the form in which ring_product takes it. */
value *as_factor(value *x);

#endif
