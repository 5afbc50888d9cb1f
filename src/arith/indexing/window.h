/* Windows that slide along one axis, and over images: pooling, convolution, and their reverses.
 * Pooling is separable, so a caller pools an image one axis after another. The rules of value.h
 * hold here too. */
#ifndef CASTOR_ARITH_INDEXING_WINDOW_H
#define CASTOR_ARITH_INDEXING_WINDOW_H

#include "arith/value.h"

/* The largest that any field of a window may be. */
#define WINDOW_LIMIT ((int64_t)1 << 28)

/* Tap t of window w lies at w * stride + t * dilation - before. */
typedef struct {
    int64_t count, taps, stride, dilation;
    int64_t before, after; /* the padding; the last window may reach beyond it */
    bool clamped;          /* a tap in the padding is its window's nearest real tap, and not zero */
} window;

static inline int64_t window_extent(const window *w) {
    return (w->taps - 1) * w->dilation + 1;
}

/* Sets how many windows an axis of `length` has, and is false if none. With `round_up`, the last
 * may reach beyond the padding. No field may be beyond WINDOW_LIMIT. */
bool window_fit(window *w, int64_t length, bool round_up);

/* Replaces an axis with `count` by `taps`. */
value *v_windows(value *x, int axis, const window *w);

/* The reverse: merges `axis`, of the windows, and the next, of their taps, into one of `length`,
 * adding up the taps that lie at each position. */
value *v_overlap_add(value *x, int axis, const window *w, int64_t length);

value *v_max_pool(value *x, int axis, const window *w);
value *v_average_pool(value *x, int axis, const window *w, bool count_padding);

/* ---- Images: [images][channels][spatial axes..] ---- */

enum { SPATIAL = 2, POOL_AXES = CASTOR_MAX_RANK - SPATIAL - 1 };

typedef struct {
    int axes;
    window along[POOL_AXES];
} windows;

/* Gives [images][channels][tap][window], with taps and windows each in row-major order. These four
 * take at most CONV_AXES spatial axes. */
value *v_unfold(value *images, const windows *all);

/* The reverse, which adds up the taps that lie at each position of axes with these `lengths`. */
value *v_refold(value *taps, const windows *all, const int64_t *lengths);

/* `filters` is [outputs][channels of a group][taps..]. */
value *v_convolve(value *images, value *filters, int64_t groups, const windows *all);

/* The transpose of that, with the same filters: each position of `images` is one window. */
value *v_convolve_transposed(value *images, value *filters, int64_t groups, const windows *all,
                             const int64_t *lengths);

#endif
