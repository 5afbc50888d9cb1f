/* Attention and rotary positions. */
#include "graph/ops/layers/attention.h"

#include "arith/indexing/lookup.h"
#include "graph/ops/family.h"

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE };

value *attention_split_heads(value *x, int64_t heads) {
    if (!x || x->shape.rank == 4)
        return x;
    if (x->shape.rank != 3 || heads < 1 || x->shape.dims[2] % heads)
        return builder_refuse(x->builder, "shape %s does not divide into %" PRId64 " heads",
                              shape_format(&x->shape).text, heads);
    return v_move_axis(v_replace_axes(x, 2, 3, SHAPE(heads, x->shape.dims[2] / heads)), 2, 1);
}

value *attention_join_heads(value *x) {
    return v_merge_axes(v_move_axis(x, 1, 2), 2, 4);
}

static value *by_heads(op_context *op, size_t input, const char *attribute) {
    return attention_split_heads(op->in[input], op_int(op, attribute, 0));
}

static value *as_first_input(const op_context *op, value *x) {
    return op->in[0]->shape.rank == 4 ? x : attention_join_heads(x);
}

static value *with_past(op_context *op, size_t input, size_t past) {
    value *x = by_heads(op, input, "kv_num_heads");
    x = op->in[past] ? v_append(op->in[past], x, 2) : x;
    if (op_wants(op, input))
        op->out[input] = x;
    return x;
}

/* A product in which each head of `shared` serves several neighbouring heads of x. */
static value *grouped_product(value *x, value *shared) {
    if (!x || !shared)
        return NULL;
    int64_t heads = x->shape.dims[1], groups = shared->shape.dims[1], length = x->shape.dims[2];
    if (groups < 1 || heads % groups)
        return builder_refuse(x->builder, "the heads of the keys must divide those of the queries");
    value *rows = v_replace_axes(x, 1, 3, SHAPE(groups, heads / groups * length));
    return v_replace_axes(v_matmul(rows, shared), 1, 3, SHAPE(heads, length));
}

value *attention_scores(value *queries, value *keys, double scale, double cap) {
    value *scores = grouped_product(queries, v_move_axis(keys, 2, 3));
    return cap > 0 ? v_scale(v_tanh(v_scale(scores, scale / cap)), cap) : v_scale(scores, scale);
}

value *attention_hide_unless(value *visible, value *scores) {
    return v_where(visible, scores, op_number(scores, -INFINITY));
}

value *attention_hide_future(value *scores, int64_t past) {
    if (!scores)
        return NULL;
    value *query = v_unsqueeze(v_iota(scores->builder, scores->shape.dims[2]), 1);
    value *key = v_iota(scores->builder, scores->shape.dims[3]);
    return attention_hide_unless(v_less_equal(key, v_offset(query, (double)past)), scores);
}

value *attention_weigh(value *scores, value *values) {
    return grouped_product(v_softmax(scores, -1), values);
}

/* From opset 24 a mask may stop short of the keys, even at one, and hides the rest. */
static value *lengthened_mask(op_context *op, value *scores) {
    value *mask = op->in[MASK];
    if (!mask || !scores || op->opset < 24 || mask->shape.rank == 0)
        return mask;
    castor_shape rest = mask->shape;
    rest.dims[rest.rank - 1] = scores->shape.dims[3] - rest.dims[rest.rank - 1];
    if (rest.dims[rest.rank - 1] <= 0)
        return mask;
    double hidden = mask->dtype == CASTOR_BOOL ? 0 : -INFINITY;
    return v_append(mask, v_filled(op->builder, mask->dtype, &rest, hidden), -1);
}

static value *apply_masks(op_context *op, value *scores) {
    value *mask = lengthened_mask(op, scores), *masked = scores;
    if (mask)
        masked =
            mask->dtype == CASTOR_BOOL ? attention_hide_unless(mask, scores) : v_add(scores, mask);
    masked = op_shaped_like(masked, scores);
    if (!op_int(op, "is_causal", 0))
        return masked;
    return attention_hide_future(masked, op->in[PAST_KEY] ? op->in[PAST_KEY]->shape.dims[2] : 0);
}

static value *attention(op_context *op) {
    value *queries = by_heads(op, QUERY, "q_num_heads");
    value *keys = with_past(op, KEY, PAST_KEY), *values = with_past(op, VALUE, PAST_VALUE);
    if (op_failed(op))
        return NULL;
    /* Only an axis that lines up with the batch keeps its rows apart. */
    for (size_t i = 0; i < op->in_count; i++)
        op_mixes(op, i, i != MASK || (op->in[i] && op->in[i]->shape.rank == 4), CASTOR_MAX_RANK);
    double scale = op_float(op, "scale", 1 / sqrt((double)queries->shape.dims[3]));
    value *scores = attention_scores(queries, keys, scale, op_float(op, "softcap", 0));
    return as_first_input(op, attention_weigh(apply_masks(op, scores), values));
}

/* The sines or cosines for each position, as [batch][sequence][pairs]. */
static value *angles(op_context *op, size_t input) {
    int rank = op->in[3] ? 2 : 3;
    if (!op_rank(op, input, rank, rank) || !op_rank(op, 3, 2, 2))
        return NULL;
    return op->in[3] ? v_gather(op->in[input], 0, op->in[3]) : op->in[input];
}

value *attention_rotate(value *x, value *cosines, value *sines, int64_t rotated, bool interleaved) {
    if (!x)
        return NULL;
    cosines = v_unsqueeze(cosines, 1);
    sines = v_unsqueeze(sines, 1);
    int64_t size = x->shape.dims[3];
    rotated = rotated ? rotated : size;
    if (rotated < 2 || rotated > size || rotated % 2)
        return builder_refuse(x->builder,
                              "the rotated part of a head must be of even size, and fit in it");
    int64_t half = rotated / 2, stride = interleaved ? 2 : 1;
    value *a = v_slice(x, 3, 0, half, stride);
    value *b = v_slice(x, 3, interleaved ? 1 : half, half, stride);
    value *turned[] = {v_sub(v_mul(a, cosines), v_mul(b, sines)),
                       v_add(v_mul(a, sines), v_mul(b, cosines))};
    value *y = v_merge_axes(v_stack(turned, 2, interleaved ? 4 : 3), 3, 5);
    if (rotated < size)
        y = v_append(y, v_slice(x, 3, rotated, size - rotated, 1), 3);
    return op_shaped_like(y, x);
}

static value *rotary_embedding(op_context *op) {
    value *x = by_heads(op, 0, "num_heads"), *cosines = angles(op, 1), *sines = angles(op, 2);
    return as_first_input(op,
                          attention_rotate(x, cosines, sines, op_int(op, "rotary_embedding_dim", 0),
                                           op_int(op, "interleaved", 0)));
}

static const op_row rows[] = {
    {OP("Attention", 23, 3, 6, attention), .max_outputs = 3, .steers = INPUT(MASK),
     .rows = ROWS_KEPT,
     .attributes = "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap "
                   "softmax_precision",
     .note = "No nonpad_kv_seqlen or qk_matmul_output. The soft cap comes before the mask."},
    {OP("RotaryEmbedding", 23, 3, 4, rotary_embedding), .steers = INPUT(3),
     .attributes = "interleaved num_heads rotary_embedding_dim"},
};

const op_family attention_family = {"Attention", rows, COUNT_OF(rows)};
