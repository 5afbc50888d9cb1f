/* A rough maximum in few rounds, for the small tensors of a decoder's step. A tournament takes four
 * rounds to halve a row. Comparing all pairs in groups of up to twelve takes six for each stage. */
#ifndef CASTOR_ARITH_INDEXING_ALL_PAIRS_H
#define CASTOR_ARITH_INDEXING_ALL_PAIRS_H

#include "arith/value.h"

/* Whether that pays for the secret x. `axis` is counted from the front. */
bool suits_all_pairs(value *x, int axis);

/* Within 1/4 of the largest along that axis, which it keeps. */
value *largest_by_all_pairs(value *x, int axis);

#endif
