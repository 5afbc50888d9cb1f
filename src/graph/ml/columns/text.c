#include "graph/ml/columns/text.h"

#include "graph/ml/columns/columns.h"
#include "graph/ml/columns/encoders.h"
#include "graph/ml/columns/trace.h"
#include "graph/ml/ml.h"
#include "graph/ops/expansion.h"
#include "graph/passes/passes.h"

enum { MOST_DEPTH = 256 };

castor_array text_digests(graph *g, const castor_array *texts) {
    castor_array digests = {CASTOR_DIGEST, texts->shape, NULL};
    size_t width = (size_t)digests.shape.dims[--digests.shape.rank];
    size_t count = (size_t)castor_shape_count(&digests.shape);
    digests.values = graph_alloc(g, count, sizeof(double));
    for (size_t i = 0; digests.values && i < count; i++)
        digests.values[i] = code_points_digest(texts->values + i * width, width);
    return digests;
}

static graph_edge *refuse(const formula *e, const graph_edge *edge) {
    if (e->g->status == CASTOR_OK)
        e->g->status = FAIL(CASTOR_INVALID,
                            "it takes text from an input, a constant, an encoder or a cast of an "
                            "input's integers, and '%s' is none of those",
                            edge->name);
    return NULL;
}

static graph_edge *part_of_constant(const formula *e, const graph_edge *text, int part) {
    castor_array digests = text_digests(e->g, &text->constant);
    graph_edge *half = ml_secret_integers(e->g, text->name, &digests.shape, digests.values);
    for (int64_t i = 0; half && i < castor_shape_count(&digests.shape); i++)
        half->constant.values[i] =
            form_value(&(input_form){FORM_DIGEST, .part = part}, half->constant.values[i]);
    return half;
}

static graph_edge *part_of_numerals(const formula *e, const graph_edge *numbers, int part) {
    const table_view *view = numbers->table;
    bool whole = view && !dtype_is_float(view->dtype) && view->dtype != CASTOR_BOOL;
    for (size_t i = 0; whole && i < view->count; i++)
        whole = column_is_given(&view->columns[i]);
    if (!whole)
        return refuse(e, numbers);
    return table_read(e, view, (input_form){FORM_NUMERAL, .part = part});
}

/* The inputs from *first to the result hold the text that a node hands on. */
static size_t text_operands(size_t *first, const graph_node *node) {
    *first = node_is(node, "Where") ? 1 : ml_node_is(node, "LabelEncoder") ? ENCODER_VALUES : 0;
    if (node_is(node, "Concat Where"))
        return node->in_count;
    bool moves = node_is(node, MOVING_OPERATORS " Split") ||
                 ml_node_is(node, "ArrayFeatureExtractor LabelEncoder");
    return moves ? *first + 1 : 0;
}

static graph_edge *part_at(const formula *e, graph_edge *text, int part, int depth);

static graph_edge *part_of_result(const formula *e, graph_edge *text, int part, int depth) {
    const graph_node *node = text->producer;
    if (depth == MOST_DEPTH || node_validate(node) != CASTOR_OK)
        return refuse(e, text);
    if (node_is(node, "Cast") && node_int(node, "to", 0) == CASTOR_TEXT)
        return node->in[0]->is_text ? part_at(e, node->in[0], part, depth + 1)
                                    : part_of_numerals(e, node->in[0], part);
    size_t first = 0, end = text_operands(&first, node), place = 0;
    graph_edge **in = graph_copy(e->g, node->in, node->in_count, sizeof(graph_edge *));
    if (!in || end == 0)
        return refuse(e, text);
    for (size_t i = first; i < end; i++)
        in[i] = part_at(e, in[i], part, depth + 1);
    graph_node *copy = graph_add_node(e->g, e->node, node->domain, node->type, node->opset, in,
                                      node->in_count, node->out_count);
    if (graph_status(e->g) != CASTOR_OK)
        return NULL;
    copy->attributes = node->attributes;
    while (node->out[place] != text)
        place++;
    return copy->out[place];
}

static graph_edge *part_at(const formula *e, graph_edge *text, int part, int depth) {
    if (!text->text_parts)
        text->text_parts = graph_alloc(e->g, DIGEST_PARTS + 1, sizeof(graph_edge *));
    if (graph_status(e->g) != CASTOR_OK)
        return NULL;
    graph_edge **found = &text->text_parts[part];
    if (*found)
        return *found;
    if (text->kind == EDGE_CONSTANT)
        *found =
            text->constant.dtype == CASTOR_TEXT ? part_of_constant(e, text, part) : refuse(e, text);
    else if (text->kind == EDGE_INPUT)
        *found =
            columns_in_form(e->g, e->node, text, NULL, 0, (input_form){FORM_DIGEST, .part = part});
    else
        *found = part_of_result(e, text, part, depth);
    return *found;
}

graph_edge *text_part(const formula *e, graph_edge *text, int part) {
    return part_at(e, text, part, 0);
}

static graph_edge *halves_equal(const formula *e, int part) {
    return ADD(e, "Equal", text_part(e, e->node->in[0], part), text_part(e, e->node->in[1], part));
}

void text_trace(graph *g, graph_node *node) {
    const formula *e = &(formula){g, node};
    size_t first = 0, end = MIN(text_operands(&first, node), node->in_count);
    bool text = node_is(node, "Cast") && node_int(node, "to", 0) == CASTOR_TEXT &&
                node_input(node, 0) && (node->in[0]->is_text || node->in[0]->table);
    for (size_t i = first; i < end; i++)
        text |= node->in[i] && node->in[i]->is_text;
    text |= ml_node_is(node, "LabelEncoder") && encoder_gives_text(node);
    for (size_t i = 0; i < node->out_count; i++)
        if (node->out[i])
            node->out[i]->is_text = text;
    if (!node_is(node, "Equal Shape Size") || node_validate(node) != CASTOR_OK ||
        !(node->in[0]->is_text || node->in[node->in_count - 1]->is_text))
        return;
    if (node_is(node, "Equal")) {
        graph_edge *halves[] = {halves_equal(e, 0), halves_equal(e, 1)};
        node_become(g, node, "", "And", 7);
        node_set_inputs(g, node, halves, COUNT_OF(halves));
    } else {
        node_set_input(g, node, 0, text_part(e, node->in[0], 0));
    }
}

static bool is_text_input(const graph *g, const graph_edge *edge) {
    for (size_t i = 0; edge && edge->kind == EDGE_INPUT && i < g->input_count; i++)
        if (g->inputs[i].edge == edge)
            return g->inputs[i].port.dtype == CASTOR_TEXT;
    return false;
}

castor_status text_check_uses(const graph *g) {
    static const char reason[] = "is text, which castor can only compare or encode";
    input_form form;
    for (const graph_node *node = g->first; node; node = node->next)
        for (size_t i = 0; i < node->in_count; i++)
            if (is_text_input(g, node->in[i]) && !node_form(&form, node))
                return node_blame(node,
                                  FAIL(CASTOR_INVALID, "input '%s' %s", node->in[i]->name, reason));
    for (size_t i = 0; i < g->output_count; i++)
        if (is_text_input(g, g->outputs[i].edge))
            return FAIL(CASTOR_INVALID, "input '%s' %s", g->outputs[i].edge->name, reason);
    return CASTOR_OK;
}
