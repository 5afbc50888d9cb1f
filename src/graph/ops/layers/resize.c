/* Resize and Upsample, one axis after another. Each element of the result is a weighted sum of a
 * few at public positions. */
#include "arith/indexing/window.h"
#include "graph/ops/family.h"

enum { NEAREST, LINEAR, CUBIC };
enum { HALF_PIXEL, SYMMETRIC, PYTORCH, ALIGN_CORNERS, ASYMMETRIC, TF_NEAREST, CROP };
enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL, CEIL_IF_SHRINKING };

typedef struct {
    int mode, coordinates, rounding;
    bool antialias, exclude_outside;
    double cubic_a, extrapolation;
} method;

typedef struct {
    int64_t from, to;
    double scale;
    double exact;      /* the new length before it is made whole */
    double start, end; /* of the region to crop */
} stretch;

/* In float32, like the scales: only there is a position whole, or a half, where it is meant to be.
 */
static float source_position(const method *how, const stretch *s, int64_t index) {
    float x = (float)index, scale = (float)s->scale, centre = (x + 0.5F) / scale - 0.5F;
    float last = (float)(s->from - 1), new_last = (float)(s->to - 1);
    float start = (float)s->start, end = (float)s->end;
    switch (how->coordinates) {
    case SYMMETRIC:
        return centre + (float)((double)s->from / 2 * (1 - (double)s->to / s->exact));
    case PYTORCH:
        return s->to > 1 ? centre : 0;
    case ALIGN_CORNERS:
        return s->to > 1 ? x * last / new_last : 0;
    case ASYMMETRIC:
        return x / scale;
    case TF_NEAREST:
        return (x + 0.5F) / scale;
    case CROP:
        return s->to > 1 ? start * last + x * (end - start) * last / new_last
                         : (start + end) / 2 * last;
    default:
        return centre;
    }
}

static double nearest(const method *how, const stretch *s, double position) {
    switch (how->rounding) {
    case PREFER_FLOOR:
        return ceil(position - 0.5);
    case PREFER_CEIL:
        return floor(position + 0.5);
    case FLOOR:
        return floor(position);
    default:
        return how->rounding == CEIL || s->scale < 1 ? ceil(position) : floor(position);
    }
}

static double filter(const method *how, double distance) {
    double a = how->cubic_a, x = fabs(distance);
    if (how->mode == LINEAR)
        return fmax(1 - x, 0);
    if (x <= 1)
        return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

static int64_t inside(double position, int64_t length) {
    return (int64_t)fmin(fmax(position, 0), (double)(length - 1));
}

static value *resize_nearest(value *x, int axis, const method *how, const stretch *s) {
    int64_t *positions = builder_alloc(x->builder, (size_t)s->to, sizeof *positions);
    for (int64_t i = 0; positions && i < s->to; i++)
        positions[i] = inside(nearest(how, s, source_position(how, s, i)), s->from);
    return v_pick(x, axis, positions, s->to);
}

static value *resize_filtered(value *x, int axis, const method *how, const stretch *s) {
    double narrowing = how->antialias ? fmin(s->scale, 1) : 1;
    int64_t reach = (int64_t)ceil((how->mode == LINEAR ? 1 : 2) / narrowing), taps = 2 * reach;
    int64_t *positions = builder_alloc(x->builder, (size_t)(s->to * taps), sizeof *positions);
    double *weights = builder_alloc(x->builder, (size_t)(s->to * taps), sizeof *weights);
    if (!positions || !weights)
        return NULL;
    for (int64_t i = 0; i < s->to; i++) {
        double centre = source_position(how, s, i), total = 0, *row = weights + i * taps;
        for (int64_t tap = 0; tap < taps; tap++) {
            double at = floor(centre) + (double)(tap + 1 - reach);
            positions[i * taps + tap] = inside(at, s->from);
            if (!how->exclude_outside || (at >= 0 && at < (double)s->from))
                row[tap] = filter(how, (at - centre) * narrowing);
            total += row[tap];
        }
        for (int64_t tap = 0; total != 0 && tap < taps; tap++)
            row[tap] /= total;
    }
    value *factors = v_known(x->builder, x->dtype, SHAPE(s->to, taps), weights);
    value *terms = v_mul(v_pick_groups(x, axis, positions, s->to, taps),
                         v_along(factors, axis, x->shape.rank + 1));
    return v_squeeze(v_sum(terms, axis + 1), axis + 1);
}

/* Puts the extrapolation value where a crop lies outside the image. */
static value *extrapolate(value *x, int axis, const method *how, const stretch *s) {
    double *outside = x ? builder_alloc(x->builder, (size_t)s->to, sizeof *outside) : NULL;
    if (!outside)
        return NULL;
    for (int64_t i = 0; i < s->to; i++) {
        double position = source_position(how, s, i);
        outside[i] = position < 0 || position > (double)(s->from - 1);
    }
    value *mask = v_known(x->builder, CASTOR_BOOL, SHAPE(s->to), outside);
    return v_where(v_along(mask, axis, x->shape.rank), op_number(x, how->extrapolation), x);
}

static method read_method(op_context *op) {
    method how = {.mode = op_choice(op, "mode", CHOICES("nearest", "linear", "cubic"))};
    if (op->opset < 11) {
        how.coordinates = ASYMMETRIC;
        how.rounding = CEIL_IF_SHRINKING;
        return how;
    }
    how.coordinates = op_choice(op, "coordinate_transformation_mode",
                                CHOICES("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                        "align_corners", "asymmetric", "tf_half_pixel_for_nn",
                                        "tf_crop_and_resize"));
    how.rounding = op_choice(op, "nearest_mode",
                             CHOICES("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"));
    how.antialias = op_int(op, "antialias", 0);
    how.exclude_outside = op_int(op, "exclude_outside", 0);
    how.cubic_a = op_float(op, "cubic_coeff_a", -0.75);
    how.extrapolation = op_float(op, "extrapolation_value", 0);
    return how;
}

/* An input of `count` numbers. NULL if it is left out, empty or refused. */
static const double *numbers(op_context *op, size_t input, int count) {
    value *x = input < op->in_count ? op->in[input] : NULL;
    if (!x || castor_shape_count(&x->shape) == 0)
        return NULL;
    if (castor_shape_count(&x->shape) == count)
        return v_data(x);
    REFUSE(op, "input %zu must hold %d numbers", input, count);
    return NULL;
}

/* Gives every axis the smallest or the largest of the scales, if the aspect ratio is to be kept. */
static void keep_aspect_ratio(stretch *all, op_context *op, int count) {
    int policy =
        op_choice(op, "keep_aspect_ratio_policy", CHOICES("stretch", "not_larger", "not_smaller"));
    double scale = all[0].scale;
    for (int i = 1; i < count; i++)
        scale = policy == 1 ? fmin(scale, all[i].scale) : fmax(scale, all[i].scale);
    for (int i = 0; policy > 0 && i < count; i++) {
        all[i].scale = scale;
        all[i].exact = floor(scale * (double)all[i].from + 0.5);
    }
}

static bool read_stretches(stretch *all, op_context *op, const axis_list *axes, bool crops) {
    const double *scales = numbers(op, op->opset < 11 ? 1 : 2, axes->count);
    const double *sizes = numbers(op, 3, axes->count);
    const double *region = crops ? numbers(op, 1, 2 * axes->count) : NULL;
    if (!scales == !sizes || (crops && !region))
        return REFUSE(op, "either scales or sizes must be given, and roi too for a crop");
    for (int i = 0; i < axes->count; i++) {
        stretch *s = &all[i];
        s->from = op->in[0]->shape.dims[axes->at[i]];
        s->scale = sizes ? sizes[i] / (double)s->from : scales[i];
        s->exact = sizes ? sizes[i] : (float)(scales[i] * (double)s->from);
        s->start = region ? region[i] : 0;
        s->end = region ? region[axes->count + i] : 1;
    }
    if (sizes)
        keep_aspect_ratio(all, op, axes->count);
    for (int i = 0; i < axes->count; i++) {
        if (all[i].from < 1 || !(all[i].exact >= 1 && all[i].exact <= (double)WINDOW_LIMIT) ||
            !isfinite(all[i].start + all[i].end))
            return REFUSE(op, "the new size of axis %d is out of range", axes->at[i]);
        all[i].to = (int64_t)all[i].exact;
    }
    return !op_failed(op);
}

static value *resize(op_context *op) {
    value *x = op->in[0];
    method how = read_method(op);
    int_list named = op_ints(op, "axes");
    axis_list axes = named.count ? op_axes(op, named, x->shape.rank) : op_all_axes(x->shape.rank);
    stretch all[CASTOR_MAX_RANK] = {0};
    if (how.mode != NEAREST && !dtype_is_float(x->dtype))
        return REFUSE(op, "integers can be resized only with mode \"nearest\"");
    if (!read_stretches(all, op, &axes, how.coordinates == CROP))
        return NULL;
    for (int i = 0; x && i < axes.count; i++) {
        const stretch *s = &all[i];
        int axis = axes.at[i];
        if (s->scale == 1 && s->start == 0 && s->end == 1)
            continue;
        if (how.coordinates == ALIGN_CORNERS && s->scale < 1 && s->to > 1 &&
            s->exact != (double)s->to)
            return REFUSE(op, "ONNX and onnxruntime differ on align_corners where a scale shrinks "
                              "an axis to a fraction; give sizes instead");
        op_mixes(op, 0, axis, axis + 1);
        x = (how.mode == NEAREST ? resize_nearest : resize_filtered)(x, axis, &how, s);
        if (how.coordinates == CROP)
            x = extrapolate(x, axis, &how, s);
    }
    return x;
}

static const op_row rows[] = {
    {OP("Upsample", 9, 2, 2, resize), .last_opset = 9, .attributes = "mode", .publics = INPUT(1),
     .rows = ROWS_KEPT},
    {OP("Resize", 10, 2, 2, resize), .last_opset = 10, .attributes = "mode", .publics = INPUT(1),
     .rows = ROWS_KEPT},
    {OP("Resize", 11, 1, 4, resize),
     .attributes = "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
                   "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
     .publics = INPUTS_FROM(1), .rows = ROWS_KEPT,
     .note = "Integers in mode nearest only. With align_corners, a scale below 1 must give a whole "
             "size."},
};

const op_family resize_family = {"Resizing", rows, COUNT_OF(rows)};
