/* GridSample, and the short-time Fourier transform. */
#include <string.h>

#include "arith/indexing/lookup.h"
#include "arith/indexing/window.h"
#include "graph/ops/family.h"
#include "graph/ops/numeric.h"

/* ---- GridSample. Along each axis a point becomes a row of weights, one for each pixel, so its
 * place is never opened. ---- */

enum { LINEAR, NEAREST, CUBIC };
enum { ZEROS, BORDER, REFLECTION };
enum { MOST_TAPS = 4 };

/* This far outside the image, a point has no tap inside. */
enum { MARGIN = 3 };

typedef struct {
    int mode, padding;
    bool align_corners;
    int64_t length;
} sampler;

static int64_t reflection_period(const sampler *s) {
    return MAX(2 * (s->length - s->align_corners), 1);
}

/* The pixel that a place shows, or -1 for none. */
static int64_t pixel_at(const sampler *s, int64_t place) {
    if (s->padding == BORDER)
        return MAX(0, MIN(place, s->length - 1));
    if (s->padding == ZEROS)
        return place >= 0 && place < s->length ? place : -1;
    int64_t period = reflection_period(s), phase = (place % period + period) % period;
    return phase < s->length ? phase : period - phase - !s->align_corners;
}

/* [places][pixels]: 1 where the place, counted from `first`, shows the pixel. */
static value *pixel_matrix(builder *b, const sampler *s, int64_t first, int64_t places) {
    double *matrix = builder_alloc(b, (size_t)places, (size_t)s->length * sizeof *matrix);
    for (int64_t i = 0; matrix && i < places; i++)
        if (pixel_at(s, first + i) >= 0)
            matrix[i * s->length + pixel_at(s, first + i)] = 1;
    return matrix ? v_known(b, CASTOR_INT64, SHAPE(places, s->length), matrix) : NULL;
}

/* For a point `t` of the way from one pixel to the next. The cubic is Keys', with a = -0.75. */
static int tap_weights(value *weights[MOST_TAPS], const sampler *s, value *t) {
    value *rest = v_offset(v_neg(t), 1);
    if (s->mode == LINEAR) {
        weights[0] = rest;
        weights[1] = t;
        return 2;
    }
    value *both = v_mul(t, rest), *early = v_mul(both, rest), *late = v_mul(both, t);
    weights[0] = v_scale(early, -0.75);
    weights[1] = v_add(rest, v_sub(early, v_scale(late, 0.25)));
    weights[2] = v_add(t, v_sub(late, v_scale(early, 0.25)));
    weights[3] = v_scale(late, -0.75);
    return 4;
}

/* From coordinates [images][points] to [images][points][pixels]. */
static value *pixel_weights(const sampler *s, value *coordinate) {
    double length = (double)s->length, period = (double)reflection_period(s);
    value *place = v_offset(v_scale(coordinate, (length - s->align_corners) / 2), (length - 1) / 2);
    place = s->mode == NEAREST ? numeric_round(numeric_as_stored(place)) : place;
    if (s->padding == REFLECTION)
        place = v_sub(place, v_scale(v_floor(v_scale(place, 1 / period)), period));
    double last = (s->padding == REFLECTION ? period : length) + MARGIN;
    place = v_clip(place, -MARGIN, last);
    value *pixel = v_floor(place);
    int64_t places = (int64_t)last + MARGIN + 1;
    value *hot = v_one_hot(v_from_front(v_offset(pixel, MARGIN), places), places);
    if (!hot || s->mode == NEAREST)
        return hot ? v_select_rows(hot, pixel_matrix(hot->builder, s, -MARGIN, places)) : NULL;
    value *weights[MOST_TAPS];
    int taps = tap_weights(weights, s, v_within(v_sub(place, pixel), 1));
    for (int i = 0; i < taps; i++) {
        value *matrix = pixel_matrix(hot->builder, s, i + 1 - taps / 2 - MARGIN, places);
        weights[i] = v_mul(v_unsqueeze(weights[i], -1), v_select_rows(hot, matrix));
    }
    return v_fold(weights, (size_t)taps, v_add);
}

static value *grid_sample(op_context *op) {
    value *x = op->in[0], *grid = op->in[1];
    int rank = x->shape.rank, axes = rank - SPATIAL;
    if (!op_rank(op, 0, SPATIAL + 1, SPATIAL + CONV_AXES) || !op_rank(op, 1, rank, rank) ||
        grid->shape.dims[0] != x->shape.dims[0] || grid->shape.dims[rank - 1] != axes ||
        shape_span(&x->shape, SPATIAL, rank) == 0)
        return REFUSE(op, "the grid does not fit the images");
    op_mixes(op, 0, 1, rank);
    op_mixes(op, 1, 1, rank);
    sampler s = {
        op_choice(op, "mode",
                  CHOICES("linear", "nearest", "cubic", "bilinear", "nearest", "bicubic")) %
            3,
        op_choice(op, "padding_mode", CHOICES("zeros", "border", "reflection")),
        .align_corners = op_int(op, "align_corners", 0)};
    /* From [images][channels and earlier axes][pixels][points], one axis after another goes. */
    value *y = x, *points = v_merge_axes(grid, 1, rank - 1);
    for (int i = 0; points && i < axes; i++) {
        s.length = x->shape.dims[rank - 1 - i];
        value *weights = pixel_weights(&s, v_squeeze(v_slice(points, 2, i, 1, 1), 2));
        weights = v_move_axis(weights, 1, 2);
        const castor_shape *lines = SHAPE(shape_span(&x->shape, 1, rank - 1 - i), s.length);
        if (i == 0)
            y = v_matmul(v_replace_axes(y, 1, rank, lines), weights);
        else
            y = v_squeeze(v_sum(v_mul(v_replace_axes(y, 1, 2, lines), v_unsqueeze(weights, 1)), 2),
                          2);
    }
    castor_shape shape = x->shape;
    memcpy(shape.dims + SPATIAL, grid->shape.dims + 1, (size_t)axes * sizeof *shape.dims);
    return v_reshape(y, &shape);
}

/* ---- STFT ---- */

enum { SIGNAL, FRAME_STEP, WINDOW, FRAME_LENGTH };
enum { LONGEST_FRAME = 4096 };

/* [samples and their real and imaginary parts][bins and theirs]. */
static value *fourier_matrix(builder *b, int64_t length, int64_t parts, int64_t bins) {
    double *matrix = builder_alloc(b, (size_t)(length * parts * bins * 2), sizeof *matrix);
    value *angles = v_scale(v_cast(v_iota(b, length), CASTOR_FLOAT64), 2 * M_PI / (double)length);
    const double *cosines = v_data(v_cos(angles)), *sines = v_data(v_sin(angles));
    if (!matrix || !cosines || !sines)
        return NULL;
    for (int64_t i = 0; i < length * parts * bins; i++) {
        int64_t row = i / bins, turn = row / parts * (i % bins) % length;
        matrix[2 * i] = row % parts ? sines[turn] : cosines[turn];
        matrix[2 * i + 1] = row % parts ? cosines[turn] : -sines[turn];
    }
    return v_known(b, CASTOR_FLOAT64, SHAPE(length * parts, bins * 2), matrix);
}

static value *stft(op_context *op) {
    value *x = op->in[SIGNAL], *taper = op->in[WINDOW];
    if (!op_rank(op, SIGNAL, 2, 3) || !op_rank(op, WINDOW, 1, 1))
        return NULL;
    int64_t samples = x->shape.dims[1], parts = x->shape.rank == 3 ? x->shape.dims[2] : 1;
    window w = {.taps = op_input_int(op, FRAME_LENGTH, taper ? taper->shape.dims[0] : samples),
                .stride = op_input_int(op, FRAME_STEP, 0),
                .dilation = 1};
    if (w.taps < 1 || w.taps > LONGEST_FRAME || w.stride < 1 || w.stride > WINDOW_LIMIT ||
        (taper && taper->shape.dims[0] != w.taps) || !window_fit(&w, samples, false))
        return REFUSE(op, "a frame must fit the signal and the window, and have 1 to %d samples",
                      LONGEST_FRAME);
    if (parts != 1 && parts != 2)
        return REFUSE(op, "a sample must be one real number, or two parts of a complex one");
    value *frames = v_windows(x->shape.rank == 3 ? x : v_unsqueeze(x, 2), 1, &w);
    frames = taper ? v_mul(frames, v_unsqueeze(taper, 1)) : frames;
    int64_t bins = op_int(op, "onesided", 1) ? w.taps / 2 + 1 : w.taps;
    value *spectra =
        v_matmul(v_merge_axes(frames, 2, 4), fourier_matrix(op->builder, w.taps, parts, bins));
    return v_replace_axes(spectra, 2, 3, SHAPE(bins, 2));
}

static const op_row rows[] = {
    {ELEMENTWISE("GridSample", 16, 2, grid_sample), .attributes = "align_corners mode padding_mode",
     .note = "1-D to 3-D. Each point costs a product with the whole image."},
    {OP("STFT", 17, 2, 4, stft), .attributes = "onesided",
     .publics = INPUT(FRAME_STEP) | INPUT(FRAME_LENGTH), .rows = ROWS_LEADING,
     .note = "Frames of up to 4096 samples."},
};

const op_family sampling_family = {"Sampling and signals", rows, COUNT_OF(rows)};
