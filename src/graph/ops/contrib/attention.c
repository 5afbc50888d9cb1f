/* onnxruntime's operators of attention. */
#include "graph/ops/layers/attention.h"

#include "arith/functions/spacing.h"
#include "arith/indexing/lookup.h"
#include "graph/ops/expansion.h"
#include "graph/ops/quantized/layers.h"

#define SCORING "mask_filter_value num_heads unidirectional"

enum { QUERY, KEY, VALUE };

/* The keys or values that follow their past, if the input for that is there. */
static value *after_past(op_context *op, value *x, size_t part, size_t past_keys) {
    value *past = part == QUERY ? NULL : op->in[past_keys + part - KEY];
    return past ? v_append(past, x, 2) : x;
}

/* An input may hold another scale than the usual one. */
static value *scores_of(op_context *op, value *const *parts, size_t scale) {
    double usual = op->in[scale] ? 1 : 1 / sqrt((double)parts[QUERY]->shape.dims[3]);
    value *queries = op->in[scale] ? v_mul(parts[QUERY], op->in[scale]) : parts[QUERY];
    return attention_scores(op_shaped_like(queries, parts[QUERY]), parts[KEY], usual,
                            op_float(op, "softcap", 0));
}

/* ---- MultiHeadAttention ---- */

enum { BIAS = VALUE + 1, MASK, SCORE_BIAS, PAST_KEY, PAST_VALUE, SCALE };

/* A mask counts each row's keys, perhaps followed by where they start, or marks them. */
static value *visible_keys(op_context *op, const castor_shape *scores) {
    value *mask = op->in[MASK];
    int64_t batch = scores->dims[0];
    if (!op_rank(op, MASK, 1, 3))
        return NULL;
    if (mask->shape.rank > 1)
        return v_unsqueeze(
            v_less(op_number(mask, 0), mask->shape.rank == 2 ? v_unsqueeze(mask, 1) : mask), 1);
    if (mask->shape.dims[0] != batch && mask->shape.dims[0] != 2 * batch)
        return REFUSE(op, "a mask of one axis must have one or two numbers for each row");
    value *keys = v_iota(op->builder, scores->dims[3]);
    value *early = v_less(keys, v_along(v_slice(mask, 0, 0, batch, 1), 0, 4));
    if (mask->shape.dims[0] == batch)
        return early;
    return v_mul(early, v_less_equal(v_along(v_slice(mask, 0, batch, batch, 1), 0, 4), keys));
}

/* The bias lists those of the three inputs in turn. One that comes by heads has had its own. */
static value *projected(op_context *op, size_t input, int64_t *offset) {
    value *x = op->in[input];
    if (!op_rank(op, input, 3, input == QUERY ? 3 : 4) || !op_rank(op, BIAS, 1, 1))
        return NULL;
    if (op->in[BIAS] && x->shape.rank == 3)
        x = v_add(x, v_slice(op->in[BIAS], 0, *offset, x->shape.dims[2], 1));
    *offset += op->in[input]->shape.dims[2];
    return attention_split_heads(x, op_int(op, "num_heads", 0));
}

static value *multi_head_attention(op_context *op) {
    int64_t offset = 0;
    value *parts[3];
    for (size_t i = QUERY; i <= VALUE; i++)
        op->out[i] = parts[i] = after_past(op, projected(op, i, &offset), i, PAST_KEY);
    for (size_t i = 0; i < op->in_count; i++)
        op_mixes(op, i, i != BIAS, CASTOR_MAX_RANK);
    if (op_failed(op) || !op_rank(op, SCORE_BIAS, 4, 4))
        return NULL;
    int64_t past = op->in[PAST_KEY] ? op->in[PAST_KEY]->shape.dims[2] : 0;
    bool causal = op_int(op, "unidirectional", 0);
    if (causal && past + parts[QUERY]->shape.dims[2] != parts[KEY]->shape.dims[2])
        return REFUSE(op, "unidirectional needs one new key for each query");
    value *raw = scores_of(op, parts, SCALE);
    value *scores = op->in[SCORE_BIAS] ? v_add(raw, op->in[SCORE_BIAS]) : raw;
    if (raw && op->in[MASK]) {
        value *filter = op_number(raw, op_float(op, "mask_filter_value", -10000));
        scores = v_add(scores, v_where(visible_keys(op, &raw->shape), op_number(raw, 0), filter));
    }
    scores = op_shaped_like(scores, raw);
    scores = causal ? attention_hide_future(scores, past) : scores;
    return attention_join_heads(attention_weigh(scores, parts[VALUE]));
}

/* A scale may have been learnt, so it becomes the last input. One of 0 stands for the usual one. */
static graph_edge *given_scale(const formula *e) {
    double scale = node_float(e->node, "scale", 0);
    return scale == 0 ? NULL : expansion_number(e, "scale", scale);
}

static castor_status take_scale_in(graph *g, graph_node *node) {
    size_t last = (size_t)node->row->max_inputs - 1;
    if (node->in_count > last)
        return FAIL(CASTOR_INVALID, "only its first %zu inputs are supported", last);
    node_set_input(g, node, last, given_scale(&(formula){g, node}));
    return graph_status(g);
}

/* ---- Attention and QAttention: a projection, and then that ---- */

static graph_edge *half_of(const formula *e, graph_edge *past, int64_t half) {
    return past ? ADD(e, "Gather", past, expansion_int(e, half)) : NULL;
}

static castor_status finish_attention(const formula *e, graph_edge *product, graph_edge *mask,
                                      graph_edge *past, graph_edge *score_bias) {
    if (node_int(e->node, "do_rotary", 0) || node_int(e->node, "past_present_share_buffer", 0))
        return FAIL(CASTOR_INVALID, "do_rotary and past_present_share_buffer are not supported");
    const graph_attribute *widths = node_attribute(e->node, "qkv_hidden_sizes");
    bool uneven = widths && widths->kind == ATTRIBUTE_INTS && widths->count > 0;
    graph_edge *all = expansion_plus(e, product, expansion_input(e, 2));
    graph_edge *sizes = uneven ? expansion_ints(e, widths->ints, widths->count) : NULL;
    graph_node *split = expansion_add(e, "Split", EDGES(all, sizes), 3);
    with_int(e, node_output(split, 0), "axis", -1);
    if (!uneven)
        with_int(e, node_output(split, 0), "num_outputs", 3);
    graph_edge *in[SCALE + 1] = {node_output(split, QUERY),
                                 node_output(split, KEY),
                                 node_output(split, VALUE),
                                 [MASK] = mask,
                                 score_bias,
                                 half_of(e, past, 0),
                                 NULL};
    in[PAST_VALUE] = half_of(e, past, 1);
    in[SCALE] = given_scale(e);
    graph_node *core =
        graph_add_node(e->g, e->node, CONTRIB_DOMAIN, "MultiHeadAttention", 1, in, COUNT_OF(in), 3);
    graph_edge *keys = ADD(e, "Unsqueeze", node_output(core, KEY), INTS(e, 0));
    graph_edge *values = ADD(e, "Unsqueeze", node_output(core, VALUE), INTS(e, 0));
    return FINISH(e, with_attributes(e, node_output(core, 0), SCORING),
                  with_int(e, ADD(e, "Concat", keys, values), "axis", 0));
}

static castor_status projected_attention(graph *g, graph_node *node) {
    const formula *e = &(formula){g, node};
    return finish_attention(e, ADD(e, "MatMul", node->in[0], node_input(node, 1)),
                            node_input(node, 3), node_input(node, 4), node_input(node, 5));
}

static castor_status quantized_attention(graph *g, graph_node *node) {
    const formula *e = &(formula){g, node};
    graph_edge *x = dequantized_input(e, 0, 3, 6, -1), *w = dequantized_input(e, 1, 4, 7, -1);
    return finish_attention(e, ADD(e, "MatMul", x, w), node_input(node, 5), node_input(node, 8),
                            NULL);
}

/* ---- RotaryEmbedding ---- */

static value *rotary_embedding(op_context *op) {
    enum { POSITIONS = 1, COSINES, SINES };
    value *x = op->in[0], *positions = op->in[POSITIONS];
    if (op_int(op, "is_packed_batching", 0) || op_float(op, "scale", 1) != 1)
        return REFUSE(op, "is_packed_batching and scale are not supported");
    if (!op_rank(op, 0, 3, 4) || !op_rank(op, POSITIONS, 0, 2) || !op_rank(op, COSINES, 2, 2) ||
        !op_rank(op, SINES, 2, 2))
        return NULL;
    int64_t rotated = op_int(op, "rotary_embedding_dim", 0), heads = op_int(op, "num_heads", 0);
    if (!rotated)
        heads = x->shape.dims[2] / MAX(2 * op->in[COSINES]->shape.dims[1], 1);
    x = attention_split_heads(x, heads);
    /* One number is the position of the first token. */
    if (x && positions->shape.rank < 2)
        positions = v_add(v_reshape(positions, SHAPE(1, 1)), v_iota(op->builder, x->shape.dims[2]));
    value *cosines = v_gather(op->in[COSINES], 0, positions);
    x = attention_rotate(x, cosines, v_gather(op->in[SINES], 0, positions), rotated,
                         op_int(op, "interleaved", 0));
    return op->in[0]->shape.rank == 4 ? x : attention_join_heads(x);
}

/* ---- GroupQueryAttention ---- */

enum {
    OLD_KEYS = VALUE + 1,
    OLD_VALUES,
    LAST_POSITIONS,
    TOTAL_LENGTH,
    COSINE_TABLE,
    SINE_TABLE,
    GROUP_SCALE
};

/* With no keys and values of their own, the first input holds the heads of all three. */
static value *group_part(op_context *op, size_t input) {
    int64_t own = op_int(op, "num_heads", 0), shared = op_int(op, "kv_num_heads", 0);
    if (!op_rank(op, input, 3, 3) || MIN(own, shared) < 1 || MAX(own, shared) > INT32_MAX ||
        !op->in[KEY] != !op->in[VALUE])
        return REFUSE(op, "its heads or its inputs are missing");
    int64_t heads = input == QUERY ? own : shared;
    if (op->in[KEY])
        return attention_split_heads(op->in[input], heads);
    int64_t first = input == QUERY ? 0 : own + (input == VALUE ? shared : 0);
    return v_slice(attention_split_heads(op->in[QUERY], own + 2 * shared), 1, first, heads, 1);
}

static value *turned_from(op_context *op, value *x, int64_t position) {
    if (!x || !op_int(op, "do_rotary", 0))
        return x;
    if (!op->in[COSINE_TABLE] || !op->in[SINE_TABLE] || !op_rank(op, COSINE_TABLE, 2, 2))
        return REFUSE(op, "do_rotary needs its two tables");
    value *cosines = v_slice(op->in[COSINE_TABLE], 0, position, x->shape.dims[2], 1);
    value *sines = v_slice(op->in[SINE_TABLE], 0, position, x->shape.dims[2], 1);
    return attention_rotate(x, v_unsqueeze(cosines, 0), v_unsqueeze(sines, 0),
                            2 * op->in[COSINE_TABLE]->shape.dims[1],
                            op_int(op, "rotary_interleaved", 0));
}

static value *unless_other(value *x, value *given, int64_t expected) {
    if (!x || !given)
        return x;
    value *differs = v_not(v_equal(given, op_number(given, (double)expected)));
    if (differs && differs->known && v_largest_magnitude(differs) > 0)
        return builder_refuse(x->builder, "padding in a row or in the past is not supported");
    return v_unless(x, differs);
}

static value *group_query_attention(op_context *op) {
    if (!op_rank(op, OLD_KEYS, 4, 4))
        return NULL;
    int64_t past = op->in[OLD_KEYS] ? op->in[OLD_KEYS]->shape.dims[2] : 0;
    value *parts[3];
    for (size_t i = QUERY; i <= VALUE; i++) {
        parts[i] = i == VALUE ? group_part(op, i) : turned_from(op, group_part(op, i), past);
        op->out[i] = parts[i] = after_past(op, parts[i], i, OLD_KEYS);
    }
    for (size_t i = 0; i < op->in_count; i++)
        op_mixes(op, i, i <= LAST_POSITIONS, CASTOR_MAX_RANK);
    if (op_failed(op))
        return NULL;
    int64_t total = past + parts[QUERY]->shape.dims[2],
            window = op_int(op, "local_window_size", -1);
    if (total != parts[KEY]->shape.dims[2] || (window >= 0 && window < total))
        return REFUSE(op, "it needs one new key for each query, and no more keys than its window");
    value *scores = attention_hide_future(scores_of(op, parts, GROUP_SCALE), past);
    value *y = attention_join_heads(attention_weigh(scores, parts[VALUE]));
    return unless_other(unless_other(y, op->in[LAST_POSITIONS], total - 1), op->in[TOTAL_LENGTH],
                        total);
}

#define PROJECTED SCORING " do_rotary past_present_share_buffer scale"

static const op_row rows[] = {
    {OP("MultiHeadAttention", 1, 3, SCALE + 1, multi_head_attention), .rewrite = take_scale_in,
     .private_attributes = "scale", .domain = CONTRIB_DOMAIN, .max_outputs = 3,
     .attributes = SCORING, .steers = INPUT(MASK), .learnt = INPUT(BIAS), .rows = ROWS_KEPT,
     .note = "Queries, keys and values apart. No shared buffer for the past."},
    {CONTRIB("Attention", 2, 6, projected_attention),
     .private_attributes = PROJECTED " qkv_hidden_sizes rotary_embedding_dim",
     .note = "No do_rotary, shared buffer for the past, or mask of four axes."},
    {CONTRIB("QAttention", 5, 9, quantized_attention), .private_attributes = PROJECTED,
     .note = "As Attention."},
    {OP("GroupQueryAttention", 1, 1, GROUP_SCALE + 1, group_query_attention),
     .domain = CONTRIB_DOMAIN, .rewrite = take_scale_in, .private_attributes = "scale",
     .max_outputs = 3,
     .attributes = "do_rotary kv_num_heads local_window_size num_heads rotary_interleaved softcap",
     .steers = INPUT(LAST_POSITIONS) | INPUT(TOTAL_LENGTH), .rows = ROWS_KEPT,
     .note = "The first nine inputs, and no more keys than a local window holds. Padding in a row "
             "or in the past fails the job."},
    {OP("RotaryEmbedding", 1, 4, 4, rotary_embedding), .domain = CONTRIB_DOMAIN, .steers = INPUT(1),
     .attributes = "interleaved is_packed_batching num_heads rotary_embedding_dim scale",
     .note = "No is_packed_batching."},
};

const op_family contrib_attention_family = {"Attention that onnxruntime fuses", rows,
                                            COUNT_OF(rows)};
