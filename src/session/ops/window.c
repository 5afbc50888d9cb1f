/* Convolution and pooling. */
#include "arith/indexing/window.h"

#include "base/util.h"
#include "session/operation.h"

static bool refuse(value *x, const char *why) {
    builder_refuse(x->builder, "%s, for images of %s", why, shape_format(&x->shape).text);
    return false;
}

static bool is_images(value *x) {
    return (x->shape.rank > SPATIAL && x->shape.rank <= SPATIAL + CONV_AXES) ||
           refuse(x, "there must be a batch, channels and one to three spatial axes");
}

/* `size` has an entry for each spatial axis. */
static bool place_windows(windows *out, const terms *t, const int64_t *size, bool pooling) {
    value *images = t->in[0];
    const castor_window *given = &t->with->window;
    for (size_t i = 0; i < COUNT_OF(given->reserved); i++)
        if (given->reserved[i])
            return refuse(images, "a window's reserved fields must be zeros");
    out->axes = images->shape.rank - SPATIAL;
    for (int i = 0; i < out->axes; i++) {
        window *w = &out->along[i];
        *w = (window){.taps = size[i],
                      .stride = given->stride[i] ? given->stride[i] : (pooling ? size[i] : 1),
                      .dilation = given->dilation[i] ? given->dilation[i] : 1,
                      .before = given->padding[i],
                      .after = given->padding[i]};
        if (w->taps < 1 || w->stride < 1 || w->dilation < 1 || w->before < 0)
            return refuse(images, "a window's size, stride or dilation is below 1, or its padding "
                                  "below 0");
        if (MAX(MAX(w->taps, w->stride), MAX(w->dilation, w->before)) > WINDOW_LIMIT)
            return refuse(images, "a window's size, stride, dilation or padding is over 2^28");
        if (pooling && 2 * w->before > w->taps)
            return refuse(images, "the padding is more than half the window");
        if (!window_fit(w, images->shape.dims[SPATIAL + i], false))
            return refuse(images, "the window does not fit");
    }
    return true;
}

static const int64_t *lengths_of(value *images) {
    return images->shape.dims + SPATIAL;
}

/* ---- Convolution ---- */

/* The number of groups, or 0 if the operands are refused. */
static int64_t place_filters(windows *out, const terms *t) {
    value *images = t->in[0], *filters = t->in[1];
    if (!is_images(images))
        return 0;
    const int64_t *dims = filters->shape.dims, channels = images->shape.dims[1];
    bool divides =
        filters->shape.rank == images->shape.rank && dims[1] > 0 && channels % dims[1] == 0;
    int64_t groups = divides ? channels / dims[1] : 0;
    if (groups > 0 && dims[0] % groups == 0)
        return place_windows(out, t, lengths_of(filters), false) ? groups : 0;
    builder_refuse(images->builder, "filters of %s do not suit images of %s",
                   shape_format(&filters->shape).text, shape_format(&images->shape).text);
    return 0;
}

static value *conv(terms *t) {
    windows all;
    int64_t groups = place_filters(&all, t);
    return groups ? v_convolve(t->in[0], t->in[1], groups, &all) : NULL;
}

/* Another convolution, in which images and channels change places, as do stride and dilation. */
static value *filters_gradient(const terms *t, int64_t groups, windows all) {
    for (window *w = all.along; w < all.along + all.axes; w++)
        *w = (window){
            .count = w->taps, .stride = w->dilation, .dilation = w->stride, .before = w->before};
    value *images = v_replace_axes(t->in[0], 1, 2, SHAPE(groups, t->in[1]->shape.dims[1]));
    images = v_merge_axes(v_move_axis(v_move_axis(images, 0, 2), 1, 0), 1, 3);
    return v_move_axis(v_convolve(images, v_move_axis(t->gradient, 1, 0), groups, &all), 1, 0);
}

static value *conv_back(const terms *t, size_t operand) {
    windows all;
    int64_t groups = place_filters(&all, t);
    if (!groups)
        return NULL;
    if (operand == 1)
        return filters_gradient(t, groups, all);
    if (t->in[1]->shape.dims[0] == 0)
        return v_filled(t->in[0]->builder, CASTOR_FLOAT64, &t->in[0]->shape, 0);
    return v_convolve_transposed(t->gradient, t->in[1], groups, &all, lengths_of(t->in[0]));
}

static arguments with_window(const castor_window *window) {
    return window ? (arguments){.window = *window} : (arguments){0};
}

castor_share *castor_conv(const castor_share *images, const castor_share *filters,
                          const castor_window *window) {
    static const operation op = {"conv", AS_NUMBERS, conv, conv_back};
    arguments with = with_window(window);
    return operation_apply(&op, OPERANDS(images, filters), &with);
}

/* ---- Pooling ---- */

/* Clamping keeps the padding from winning a maximum. */
static bool place_pool(windows *out, const terms *t, bool clamped) {
    if (!is_images(t->in[0]) || !place_windows(out, t, t->with->window.size, true))
        return false;
    for (int i = 0; i < out->axes; i++)
        out->along[i].clamped = clamped;
    return true;
}

/* Images again, from [images][channels][1][window]. */
static value *pooled(value *x, const windows *all) {
    castor_shape counts = {.rank = all->axes};
    for (int i = 0; i < all->axes; i++)
        counts.dims[i] = all->along[i].count;
    return v_replace_axes(x, SPATIAL, SPATIAL + 2, &counts);
}

/* Of windows that the forward pass has unfolded, so that this cannot overflow. */
static int64_t tap_count(const windows *all) {
    int64_t taps = 1;
    for (int i = 0; i < all->axes; i++)
        taps *= all->along[i].taps;
    return taps;
}

/* The gradient, given each tap's slope. */
static value *pool_back(const terms *t, value *slope, const windows *all) {
    value *g = v_unsqueeze(v_merge_axes(t->gradient, SPATIAL, SPATIAL + all->axes), SPATIAL);
    if (!g)
        return NULL;
    castor_shape shape = g->shape;
    shape.dims[SPATIAL] = tap_count(all);
    return v_refold(v_expand(formula_fine(v_mul(g, slope)), &shape), all, lengths_of(t->in[0]));
}

static value *max_pool(terms *t) {
    windows all;
    value *largest = NULL;
    if (!place_pool(&all, t, true))
        return NULL;
    t->extra = formula_first_largest(&largest, v_unfold(t->in[0], &all), SPATIAL);
    return pooled(largest, &all);
}

static value *max_pool_back(const terms *t, size_t operand) {
    (void)operand;
    windows all;
    return place_pool(&all, t, true) ? pool_back(t, t->extra, &all) : NULL;
}

castor_share *castor_max_pool(const castor_share *images, const castor_window *window) {
    static const operation op = {"max_pool", AS_NUMBERS, max_pool, max_pool_back};
    arguments with = with_window(window);
    return operation_apply(&op, OPERANDS(images), &with);
}

static value *avg_pool(terms *t) {
    windows all;
    if (!place_pool(&all, t, false))
        return NULL;
    return pooled(v_mean(v_unfold(t->in[0], &all), SPATIAL), &all);
}

static value *avg_pool_back(const terms *t, size_t operand) {
    (void)operand;
    windows all;
    if (!place_pool(&all, t, false))
        return NULL;
    double slope = 1.0 / (double)tap_count(&all);
    return pool_back(t, v_scalar(t->gradient->builder, CASTOR_FLOAT64, slope), &all);
}

castor_share *castor_avg_pool(const castor_share *images, const castor_window *window) {
    static const operation op = {"avg_pool", AS_FLOATS, avg_pool, avg_pool_back};
    arguments with = with_window(window);
    return operation_apply(&op, OPERANDS(images), &with);
}
