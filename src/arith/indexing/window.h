/* Windows that slide along one axis: pooling, and its reverse. Pooling is separable, so a caller
 * pools an image one axis after another. The rules of value.h hold here too. */
#ifndef CASTOR_ARITH_INDEXING_WINDOW_H
#define CASTOR_ARITH_INDEXING_WINDOW_H

#include "arith/value.h"

/* The largest that any field of a window may be. */
#define WINDOW_LIMIT ((int64_t)1 << 28)

/* Tap t of window w lies at w * stride + t * dilation - before. */
typedef struct {
    int64_t count, taps, stride, dilation;
    int64_t before, after; /* the padding; the last window may reach beyond it */
} window;

/* Replaces an axis with `count` by `taps`. Taps outside x give zero. */
value *v_windows(value *x, int axis, const window *w);

/* The reverse: merges `axis`, of the windows, and the next, of their taps, into one of `length`,
 * adding up the taps that lie at each position. */
value *v_overlap_add(value *x, int axis, const window *w, int64_t length);

value *v_max_pool(value *x, int axis, const window *w);
value *v_average_pool(value *x, int axis, const window *w, bool count_padding);

#endif
