/* What one step of a stream leaves to the next. plan/sequence.h says how plans pass it on. */
#ifndef CASTOR_ARITH_PORTS_KEPT_H
#define CASTOR_ARITH_PORTS_KEPT_H

#include "arith/value.h"

/* All plans of a stream must describe it alike, so that its scale and bound are the same. */
typedef struct {
    int32_t number;
    castor_dtype dtype;
    castor_shape shape;
    double size; /* as in arith/calibration/sizes.h, or 0 */
} kept_value;

/* State that each step replaces, and its next value. The job fails if that is out of range. */
value *v_kept(builder *b, const kept_value *which);
void v_keep(value *x, const kept_value *which);

/* The newest rows of a cache, along `axis`. They are held opened, in sided form, so a product takes
 * them as it does a stored weight. v_concat along that axis adds its rows to the cache: it masks
 * and opens them once, and each role writes its side at their place. Rows never written are zeros.
 */
value *v_cache(builder *b, const kept_value *which, int axis);

/* For v_concat: whether x is all that v_cache gave for this axis, and x with more rows. */
bool is_cache(value *x, int axis);
value *cache_extended(value *x, value *rows, int axis);

/* x, for which the range alarm says at least what it said at the step before. Without that, a
 * client could force a wrap at one step and read what came of it at the next. */
value *v_after_earlier_steps(value *x);

/* An input of integers whose holder refuses any below 0 or above `highest`. */
value *v_input_up_to(builder *b, int32_t index, castor_dtype dtype, const castor_shape *shape,
                     double highest);

#endif
