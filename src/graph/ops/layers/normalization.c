/* Softmax and the normalisations. */
#include "arith/indexing/order.h"
#include "arith/indexing/window.h"
#include "graph/ops/family.h"
#include "graph/ops/numeric.h"

static value *hardmax(value *x, int axis) {
    if (!x)
        return NULL;
    value *places = v_along(v_iota(x->builder, x->shape.dims[axis]), axis, x->shape.rank);
    return v_cast(v_equal(v_arg_max(x, axis, false), places), x->dtype);
}

enum { SOFTMAX, LOG_SOFTMAX, HARDMAX };

/* Before opset 13, these work on all the axes from `axis` on. */
static value *softmax(op_context *op) {
    static value *(*const along[])(value *, int) = {v_softmax, v_log_softmax, hardmax};
    value *x = op->in[0];
    bool flattens = op->opset < 13;
    int axis = op_axis(op, op_int(op, "axis", flattens ? 1 : -1), x->shape.rank);
    if (op_failed(op))
        return NULL;
    int end = flattens ? x->shape.rank : axis + 1;
    op_mixes(op, 0, axis, end);
    return v_reshape(along[op->row->variant](v_merge_axes(x, axis, end), axis), &x->shape);
}

static double epsilon(op_context *op) {
    double number = op_float(op, "epsilon", 1e-5);
    if (!(number >= 0 && number < 1e6))
        REFUSE(op, "epsilon is out of range");
    return number;
}

/* An input with one number for each of `count` channels or groups, lined up with axis 1. */
static value *per_channel(op_context *op, size_t input, int64_t count, int rank) {
    if (!shape_equal(&op->in[input]->shape, SHAPE(count)))
        return REFUSE(op, "input %zu has shape %s, not [%" PRId64 "]", input,
                      shape_format(&op->in[input]->shape).text, count);
    return v_along(op->in[input], 1, rank);
}

/* Multiplies by input 1 and adds input 2. */
static value *channel_affine(op_context *op, value *x) {
    if (!x)
        return NULL;
    value *scale = per_channel(op, 1, x->shape.dims[1], x->shape.rank);
    return v_add(v_mul(x, scale), per_channel(op, 2, x->shape.dims[1], x->shape.rank));
}

static value *batch_normalization(op_context *op) {
    value *x = op->in[0];
    if (!op_int(op, "spatial", 1))
        return REFUSE(op, "spatial=0 is not supported");
    if (!op_rank(op, 0, 2, CASTOR_MAX_RANK))
        return NULL;
    /* Exporters write weight standardisation in this way. */
    if (op_int(op, "training_mode", 0)) {
        op_mixes(op, 0, 0, x->shape.rank);
        return channel_affine(op, numeric_normalize(x, ~(1U << 1), true, epsilon(op), NULL));
    }
    value *part[5] = {0};
    for (size_t i = 1; i < COUNT_OF(part); i++)
        part[i] = per_channel(op, i, x->shape.dims[1], x->shape.rank);
    value *factor = v_mul(part[1], v_rsqrt(v_offset(part[4], epsilon(op))));
    return v_add(v_mul(v_sub(x, part[3]), factor), part[2]);
}

/* Before opset 14, any output after the first says that the batch's own statistics are used. */
static castor_status name_training_mode(graph *g, graph_node *node) {
    for (size_t i = 1; node->opset < 14 && i < node->out_count; i++)
        if (node->out[i])
            node_set_ints(g, node, "training_mode", &(int64_t){1}, 1);
    return graph_status(g);
}

/* As [images][groups][the rest]. */
static value *normalize_groups(op_context *op, int64_t groups) {
    const castor_shape *shape = &op->in[0]->shape;
    if (groups < 1 || shape->dims[1] % groups)
        return REFUSE(op, "shape %s does not divide into %" PRId64 " groups",
                      shape_format(shape).text, groups);
    int64_t size = shape_span(shape, 1, shape->rank) / groups;
    value *rows = v_reshape(op->in[0], SHAPE(shape->dims[0], groups, size));
    return v_normalize(rows, true, epsilon(op), NULL);
}

static value *instance_normalization(op_context *op) {
    const castor_shape *shape = &op->in[0]->shape;
    if (!op_rank(op, 0, 3, CASTOR_MAX_RANK))
        return NULL;
    return v_reshape(channel_affine(op, normalize_groups(op, shape->dims[1])), shape);
}

/* Before opset 21, the scale and the bias are for each group. */
static value *group_normalization(op_context *op) {
    const castor_shape *shape = &op->in[0]->shape;
    if (!op_rank(op, 0, 2, CASTOR_MAX_RANK))
        return NULL;
    value *rows = normalize_groups(op, op_int(op, "num_groups", 0));
    return op->opset < 21 ? v_reshape(channel_affine(op, rows), shape)
                          : channel_affine(op, v_reshape(rows, shape));
}

/* LayerNormalization, and RMSNormalization, which does not centre. */
static value *layer_normalization(op_context *op) {
    value *x = op->in[0], *inverse = NULL;
    int rank = x->shape.rank, axis = op_axis(op, op_int(op, "axis", -1), rank);
    op_mixes(op, 0, axis, rank);
    value *rows = v_merge_axes(x, axis, rank);
    value *y = v_normalize(rows, op->row->variant, epsilon(op), op_wants(op, 2) ? &inverse : NULL);
    if (op_wants(op, 1))
        op->out[1] = v_along(v_mean(rows, axis), 0, rank);
    if (op_wants(op, 2))
        op->out[2] = v_along(inverse, 0, rank);
    y = v_mul(v_reshape(y, &x->shape), op->in[1]);
    return op_shaped_like(op->in_count > 2 && op->in[2] ? v_add(y, op->in[2]) : y, x);
}

static value *mean_variance_normalization(op_context *op) {
    int_list given = op_ints(op, "axes"), usual = {(int64_t[]){0, 2, 3}, 3, true};
    int rank = op->in[0]->shape.rank;
    axis_list axes = given.given && given.count == 0
                         ? op_all_axes(rank)
                         : op_axes(op, given.given ? given : usual, rank);
    return numeric_normalize(op->in[0], axes.set, true, 1e-18, NULL);
}

static value *lp_normalization(op_context *op) {
    value *x = op->in[0];
    int axis = op_axis(op, op_int(op, "axis", -1), x->shape.rank);
    int64_t p = op_int(op, "p", 2);
    op_mixes(op, 0, axis, axis + 1);
    if (p != 1 && p != 2)
        return REFUSE(op, "p must be 1 or 2");
    return p == 1 ? numeric_l1_direction(x, axis) : numeric_l2_direction(x, axis);
}

static value *local_response_normalization(op_context *op) {
    value *x = op->in[0];
    int64_t size = op_int(op, "size", 0);
    double alpha = op_float(op, "alpha", 1e-4);
    if (!op_rank(op, 0, 2, CASTOR_MAX_RANK) || size < 1 || !(alpha >= 0))
        return REFUSE(op, "size must be positive, and alpha not negative");
    /* The factor goes in before the squares, which could overflow without it. */
    value *small = v_scale(x, sqrt(alpha / (double)size));
    window w = {x->shape.dims[1], size, 1, 1, (size - 1) / 2, size / 2, false};
    value *energy = v_squeeze(v_sum(v_windows(v_mul(small, small), 1, &w), 2), 2);
    energy = v_offset(energy, op_float(op, "bias", 1));
    return v_mul(x, v_exp(v_scale(v_log(energy), -op_float(op, "beta", 0.75))));
}

#define ALONG_AXIS(op_name, which) \
    ELEMENTWISE(op_name, 1, 1, softmax), .variant = (which), .attributes = "axis"

static const op_row rows[] = {
    {ALONG_AXIS("Softmax", SOFTMAX), .note = "A row wholly masked by minus infinity gives zeros."},
    {ALONG_AXIS("LogSoftmax", LOG_SOFTMAX)},
    {ALONG_AXIS("Hardmax", HARDMAX)},
    {OP("BatchNormalization", 7, 5, 5, batch_normalization),
     .attributes = "epsilon momentum spatial training_mode", .rows = ROWS_LEADING,
     .rewrite = name_training_mode, .note = "No running statistics as outputs."},
    {OP("InstanceNormalization", 6, 3, 3, instance_normalization), .attributes = "epsilon",
     .rows = ROWS_LEADING},
    {OP("GroupNormalization", 18, 3, 3, group_normalization),
     .attributes = "epsilon num_groups stash_type", .rows = ROWS_LEADING},
    {OP("LayerNormalization", 1, 2, 3, layer_normalization), .variant = true, .max_outputs = 3,
     .attributes = "axis epsilon stash_type", .learnt = INPUTS_FROM(1), .rows = ROWS_KEPT},
    {OP("RMSNormalization", 23, 2, 2, layer_normalization), .variant = false,
     .attributes = "axis epsilon stash_type", .learnt = INPUT(1), .rows = ROWS_KEPT},
    {OP("MeanVarianceNormalization", 9, 1, 1, mean_variance_normalization), .attributes = "axes"},
    {ELEMENTWISE("LpNormalization", 1, 1, lp_normalization), .attributes = "axis p"},
    {OP("LRN", 1, 1, 1, local_response_normalization), .attributes = "alpha beta bias size",
     .rows = ROWS_LEADING},
};

const op_family normalization_family = {"Softmax and normalisation", rows, COUNT_OF(rows)};
