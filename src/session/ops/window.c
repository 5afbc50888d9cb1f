/* Convolution and pooling. */
#include "base/util.h"
#include "session/operation.h"

enum { WINDOW_LIMIT = 1 << 20 };

static bool refuse(value *x, const char *why) {
    builder_refuse(x->builder, "%s, for images of %s", why, shape_format(&x->shape).text);
    return false;
}

/* Fills in the spatial fields of `out`. `size` has an entry for each spatial axis. */
static bool place_windows(conv_params *out, value *images, const int64_t *size,
                          const castor_window *window, bool pooling) {
    for (size_t i = 0; i < COUNT_OF(window->reserved); i++)
        if (window->reserved[i])
            return refuse(images, "a window's reserved fields must be zeros");
    int unused = CONV_AXES + 2 - images->shape.rank;
    for (int axis = 0; axis < CONV_AXES; axis++) {
        int i = axis - unused;
        int64_t in = 1, taps = 1, stride = 1, pad = 0, dilation = 1;
        if (i >= 0) {
            in = images->shape.dims[2 + i], taps = size[i], pad = window->padding[i];
            stride = window->stride[i] ? window->stride[i] : (pooling ? taps : 1);
            dilation = window->dilation[i] ? window->dilation[i] : 1;
        }
        if (taps < 1 || stride < 1 || dilation < 1 || pad < 0)
            return refuse(images, "a window's size, stride or dilation is below 1, or its padding "
                                  "below 0");
        if (MAX(MAX(taps, stride), MAX(dilation, pad)) > WINDOW_LIMIT)
            return refuse(images, "a window's size, stride, dilation or padding is over 2^20");
        if (pooling && 2 * pad > taps)
            return refuse(images, "the padding is more than half the window");
        int64_t room = in + 2 * pad - dilation * (taps - 1) - 1;
        if (room < 0 || in == 0)
            return refuse(images, "the window does not fit");
        out->in[axis] = in, out->window[axis] = taps, out->out[axis] = room / stride + 1;
        out->stride[axis] = stride, out->dilation[axis] = dilation, out->pad[axis] = pad;
    }
    return true;
}

static bool is_images(value *x) {
    return (x->shape.rank >= 3 && x->shape.rank <= 2 + CONV_AXES) ||
           refuse(x, "there must be a batch, channels and one to three spatial axes");
}

/* Of sizes that have been checked to multiply safely. */
static int64_t volume(const int64_t sizes[CONV_AXES]) {
    return sizes[0] * sizes[1] * sizes[2];
}

/* [tap][output]: the position in an image that each tap of each window reads, or -1 in padding. */
static int64_t *tap_positions(builder *b, const conv_params *p) {
    castor_shape both = {
        6, {p->window[0], p->window[1], p->window[2], p->out[0], p->out[1], p->out[2]}};
    int64_t count = castor_shape_count(&both);
    if (count < 0) {
        builder_refuse(b, "the windows hold too many elements");
        return NULL;
    }
    int64_t *positions = builder_alloc(b, count, sizeof *positions), outputs = volume(p->out);
    for (int64_t j = 0; positions && j < count; j++) {
        int64_t tap = j / outputs, output = j % outputs, stride = 1;
        for (int axis = CONV_AXES - 1; axis >= 0 && positions[j] >= 0; axis--) {
            int64_t at = output % p->out[axis] * p->stride[axis] +
                         tap % p->window[axis] * p->dilation[axis] - p->pad[axis];
            positions[j] = at >= 0 && at < p->in[axis] ? positions[j] + at * stride : -1;
            tap /= p->window[axis], output /= p->out[axis], stride *= p->in[axis];
        }
    }
    return positions;
}

/* Adds each tap of [images][channels][tap][output] to the place that it read. */
static value *fold(value *taps, const int64_t *positions, value *images, const conv_params *p) {
    if (!positions)
        return NULL;
    const int64_t *dims = images->shape.dims;
    taps = v_reshape(taps, SHAPE(dims[0], dims[1], volume(p->window) * volume(p->out)));
    return v_reshape(formula_spread(taps, 2, positions, volume(p->in)), &images->shape);
}

/* `like`'s shape with two other leading sizes. */
static castor_shape led_by(int64_t first, int64_t second, value *like) {
    castor_shape shape = like->shape;
    shape.dims[0] = first, shape.dims[1] = second;
    return shape;
}

/* ---- Convolution ---- */

static bool conv_layout(conv_params *p, const terms *t) {
    value *images = t->in[0], *filters = t->in[1];
    if (!is_images(images))
        return false;
    const int64_t *dims = filters->shape.dims;
    *p = (conv_params){.images = images->shape.dims[0], .channels = images->shape.dims[1]};
    if (filters->shape.rank == images->shape.rank && dims[1] > 0 && p->channels % dims[1] == 0)
        p->filters = dims[0], p->groups = p->channels / dims[1];
    if (p->groups > 0 && p->filters % p->groups == 0)
        return place_windows(p, images, dims + 2, &t->with->window, false);
    builder_refuse(images->builder, "filters of %s do not suit images of %s",
                   shape_format(&filters->shape).text, shape_format(&images->shape).text);
    return false;
}

static value *conv(terms *t) {
    conv_params p = {0};
    return conv_layout(&p, t) ? v_conv(t->in[0], t->in[1], &p) : NULL;
}

static value *images_gradient(const terms *t, const conv_params *p) {
    int64_t filters = p->filters / p->groups, taps = p->channels / p->groups * volume(p->window);
    value *weights = v_move_axis(v_reshape(t->in[1], SHAPE(p->groups, filters, taps)), 2, 1);
    value *g = v_reshape(t->gradient, SHAPE(p->images, p->groups, filters, volume(p->out)));
    return fold(v_matmul(weights, g), tap_positions(t->gradient->builder, p), t->in[0], p);
}

/* Another convolution, in which images and channels change places, as do stride and dilation. */
static value *filters_gradient(const terms *t, const conv_params *p) {
    int64_t channels = p->channels / p->groups;
    conv_params swapped = *p;
    for (int axis = 0; axis < CONV_AXES; axis++) {
        swapped.out[axis] = p->window[axis];
        swapped.stride[axis] = p->dilation[axis], swapped.dilation[axis] = p->stride[axis];
    }
    castor_shape shape = led_by(channels, p->groups * p->images, t->in[0]);
    value *images = v_reshape(t->in[0], SHAPE(p->images, p->groups, channels, volume(p->in)));
    images = v_reshape(v_transpose(images, (int[]){2, 1, 0, 3}), &shape);
    return v_move_axis(v_conv(images, v_move_axis(t->gradient, 1, 0), &swapped), 1, 0);
}

static value *conv_back(const terms *t, size_t operand) {
    conv_params p = {0};
    if (!conv_layout(&p, t))
        return NULL;
    return operand == 0 ? images_gradient(t, &p) : filters_gradient(t, &p);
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

static int64_t *pool_positions(conv_params *p, const terms *t) {
    const castor_window *window = &t->with->window;
    if (!is_images(t->in[0]) || !place_windows(p, t->in[0], window->size, window, true))
        return NULL;
    return tap_positions(t->in[0]->builder, p);
}

/* A tap in the padding reads its window's first real tap instead, which changes no maximum. */
static int64_t *max_positions(conv_params *p, const terms *t) {
    int64_t *positions = pool_positions(p, t);
    if (!positions)
        return NULL;
    int64_t outputs = volume(p->out), count = outputs * volume(p->window);
    for (int64_t output = 0; output < outputs; output++) {
        int64_t real = output;
        while (real < count && positions[real] < 0)
            real += outputs;
        if (real >= count) {
            refuse(t->in[0], "a window holds nothing but padding");
            return NULL;
        }
        for (int64_t j = output; j < count; j += outputs)
            positions[j] = positions[j] < 0 ? positions[real] : positions[j];
    }
    return positions;
}

/* [images * channels][tap][output] */
static value *unfold(value *images, const int64_t *positions, const conv_params *p) {
    if (!positions)
        return NULL;
    int64_t planes = shape_span(&images->shape, 0, 2), taps = volume(p->window);
    value *flat = v_reshape(images, SHAPE(planes, volume(p->in)));
    return v_reshape(v_take(flat, 1, positions, taps * volume(p->out)),
                     SHAPE(planes, taps, volume(p->out)));
}

static value *pooled(value *x, value *images, const conv_params *p) {
    if (!x)
        return NULL;
    castor_shape shape = images->shape;
    for (int axis = 2; axis < shape.rank; axis++)
        shape.dims[axis] = p->out[axis + CONV_AXES - shape.rank];
    return v_reshape(x, &shape);
}

/* The gradient, given each tap's slope. */
static value *pool_back(const terms *t, value *slope, const int64_t *positions,
                        const conv_params *p) {
    int64_t planes = shape_span(&t->in[0]->shape, 0, 2), outputs = volume(p->out);
    value *taps = formula_fine(v_mul(v_reshape(t->gradient, SHAPE(planes, 1, outputs)), slope));
    return fold(v_expand(taps, SHAPE(planes, volume(p->window), outputs)), positions, t->in[0], p);
}

static value *max_pool(terms *t) {
    conv_params p = {0};
    value *largest;
    t->extra = formula_first_largest(&largest, unfold(t->in[0], max_positions(&p, t), &p), 1);
    return pooled(largest, t->in[0], &p);
}

static value *max_pool_back(const terms *t, size_t operand) {
    (void)operand;
    conv_params p = {0};
    const int64_t *positions = max_positions(&p, t);
    return positions ? pool_back(t, t->extra, positions, &p) : NULL;
}

castor_share *castor_max_pool(const castor_share *images, const castor_window *window) {
    static const operation op = {"max_pool", AS_NUMBERS, max_pool, max_pool_back};
    arguments with = with_window(window);
    return operation_apply(&op, OPERANDS(images), &with);
}

static value *avg_pool(terms *t) {
    conv_params p = {0};
    return pooled(v_mean(unfold(t->in[0], pool_positions(&p, t), &p), 1), t->in[0], &p);
}

static value *avg_pool_back(const terms *t, size_t operand) {
    (void)operand;
    conv_params p = {0};
    const int64_t *positions = pool_positions(&p, t);
    if (!positions)
        return NULL;
    value *slope = v_scalar(t->gradient->builder, CASTOR_FLOAT64, 1.0 / (double)volume(p.window));
    return pool_back(t, slope, positions, &p);
}

castor_share *castor_avg_pool(const castor_share *images, const castor_window *window) {
    static const operation op = {"avg_pool", AS_FLOATS, avg_pool, avg_pool_back};
    arguments with = with_window(window);
    return operation_apply(&op, OPERANDS(images), &with);
}
