/* What the range alarm tests. Tests are only noted as values are made. When the plan is finished,
 * those of the values that it needs become steps. For src/arith alone. */
#ifndef CASTOR_ARITH_PORTS_ALARM_H
#define CASTOR_ARITH_PORTS_ALARM_H

#include "arith/opening.h"

/* A value whose bound is assumed should have this many bits of room, or it is a doubt. */
enum { ROOM_BITS = 8 };

/* A value is exact enough to divide by if it is this many times its noise. */
#define EXACT_ENOUGH 1024.0

/* If an opened value's bound is assumed, notes a test that its words fit in `bits`. The test is
 * made if the plan needs `subject`. */
void alarm_test_range(const opening *o, int bits, tensor_id subject);

/* x with a bound that is no longer assumed, since it is tested now, in an opening of its own. */
value *range_tested(value *x);

/* x, about to meet y in a sum or a choice. Beside a mask or a large constant, x's own size would
 * not show, so it is tested now, and the result may be as large as those. */
value *tested_beside(value *x, value *y);

/* `result`, which is a doubt if any of the secret x is below `least`, or is negative. */
value *doubted_below(value *result, value *x, double least, bool unless_zero);

/* `result`, which fails the job if any element has reached limit number `limit` of `bits`. */
value *failing_from(value *result, const masked_bits *bits, int limit);

/* `result`, which is a doubt if any element has not reached that limit. */
value *doubted_short_of(value *result, const masked_bits *bits, int limit);

/* Adds the tests that the outputs need, and that `roots` do, to the digests. */
alarm_digests alarm_collect(builder *b, alarm_digests earlier, const tensor_id *roots,
                            size_t root_count);

#endif
