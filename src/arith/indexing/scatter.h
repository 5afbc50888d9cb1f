/* Writing at secret positions, which are never opened. The rules of value.h hold here too. */
#ifndef CASTOR_ARITH_INDEXING_SCATTER_H
#define CASTOR_ARITH_INDEXING_SCATTER_H

#include "arith/indexing/arrange.h"

/* x[..][length], with updates[..][i] put at index[..][i] along the last axis. `index` broadcasts to
 * `updates`, and its repeats cost nothing. `combine` is as for v_scatter. */
value *v_scatter_last(value *x, value *index, value *updates, value_binary *combine);

#endif
