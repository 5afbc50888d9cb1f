#include "graph/onnx/batching.h"

#include <string.h>

graph_edge *stacked_of(const first_run *run, const graph_edge *edge) {
    bool own = edge && edge->id >= run->first_edge && edge->id - run->first_edge < run->edge_count;
    return own ? run->stacked[edge->id - run->first_edge] : NULL;
}

static int64_t size_of(resolver *r, graph_edge *x) {
    return static_value_of(r, ADD(&r->e, "Size", x));
}

static int64_t rank_of(resolver *r, const first_run *run, graph_edge *x) {
    if (stacked_of(run, x) && run->ranks[x->id - run->first_edge])
        return run->ranks[x->id - run->first_edge] - 1;
    resolver trial = *r;
    int64_t rank = size_of(&trial, ADD(&r->e, "Shape", x));
    for (size_t i = 0; trial.obstacle && i < run->argument_count; i++) {
        const TypeProto *type = run->declared[i]->type;
        if (past_links(x) == past_links(run->arguments[i]) && type && type->tensor_type &&
            type->tensor_type->shape)
            return (int64_t)MIN(type->tensor_type->shape->n_dim, CASTOR_MAX_RANK);
    }
    r->obstacle = trial.obstacle;
    return rank;
}

static void note_rank(const first_run *run, const graph_node *node, int64_t rank) {
    run->ranks[node->out[0]->id - run->first_edge] = MAX(rank, 0) + 1;
}

/* Operands that broadcasting would have given axes get them behind that of the runs. */
static void line_up(resolver *r, const first_run *run, const graph_node *node, graph_node *copy) {
    int64_t rank = 0;
    for (size_t i = 0; i < node->in_count; i++) {
        int64_t own = rank_of(r, run, node->in[i]);
        rank = MAX(rank, own);
    }
    note_rank(run, node, rank);
    for (size_t i = 0; i < node->in_count; i++) {
        if (!stacked_of(run, node->in[i]))
            continue;
        graph_edge *x = stacked_of(run, node->in[i]);
        for (int64_t own = rank_of(r, run, node->in[i]); own < rank && !r->obstacle; own++)
            x = ADD(&r->e, "Unsqueeze", x, INTS(&r->e, 1));
        copy->in[i] = x;
    }
}

/* Axes that count from the front move on by one. False if the node names none. */
static bool shift_axes(resolver *r, const first_run *run, const graph_node *node,
                       graph_node *copy) {
    const graph_attribute *listed = node_attribute(node, "axes");
    graph_edge *given = node_input(node, 1);
    int64_t axes[CASTOR_MAX_RANK], count = given ? size_of(r, given) : 0;
    if (!given && listed && listed->kind == ATTRIBUTE_INTS)
        count = (int64_t)listed->count;
    if (count < 1 || count > CASTOR_MAX_RANK || (given && listed))
        return false;
    for (int64_t i = 0; i < count; i++) {
        axes[i] = given ? static_value_of(r, ADD(&r->e, "Gather", given, expansion_int(&r->e, i)))
                        : listed->ints[i];
        axes[i] += axes[i] >= 0 && axes[i] < CASTOR_MAX_RANK;
    }
    note_rank(run, node,
              rank_of(r, run, node->in[0]) - (node_int(node, "keepdims", 1) ? 0 : count));
    copy->attributes = NULL;
    with_attributes(&(formula){r->e.g, (graph_node *)node}, copy->out[0], "keepdims");
    node_set_ints(r->e.g, copy, "axes", axes, (size_t)count);
    copy->in_count = 1;
    return true;
}

static graph_edge *batch_node(resolver *r, const first_run *run, const graph_node *node) {
    if (!node->row || node->out_count != 1 || !node->out[0] || !node_input(node, 0))
        return NULL;
    bool reduces = !*node->domain && strncmp(node->type, "Reduce", strlen("Reduce")) == 0;
    if (reduces ? stacked_of(run, node_input(node, 1)) != NULL
                : !node->row->unary && !node->row->binary && !node_is(node, "Cast Identity Where"))
        return NULL;
    graph_edge *result =
        formula_repeat(&r->e, node, reduces ? stacked_of(run, node->in[0]) : node->in[0]);
    if (result && !reduces)
        line_up(r, run, node, result->producer);
    return result && (!reduces || shift_axes(r, run, node, result->producer)) ? result : NULL;
}

bool batch_run(const resolver *r, first_run *run) {
    /* Ranks and axes are the same in every job, so what is assumed of them is dropped. */
    resolver own = {r->importer, .e = r->e};
    run->ranks = graph_alloc(r->e.g, run->edge_count, sizeof *run->ranks);
    bool *reached = graph_alloc(r->e.g, run->edge_count, sizeof *reached);
    for (const graph_node *node = run->before->next; reached && node; node = node->next) {
        bool varies = false;
        for (size_t i = 0; i < node->in_count; i++) {
            const graph_edge *in = node->in[i];
            varies |= stacked_of(run, in) != NULL;
            if (in && in->id >= run->first_edge && in->kind == EDGE_RESULT &&
                !stacked_of(run, in) && !reached[in->id - run->first_edge])
                return false; /* the nodes are out of order */
        }
        for (size_t i = 0; i < node->out_count; i++)
            if (node->out[i])
                reached[node->out[i]->id - run->first_edge] = true;
        graph_edge *result = varies ? batch_node(&own, run, node) : NULL;
        if (varies && (!result || own.obstacle))
            return false;
        if (varies)
            run->stacked[node->out[0]->id - run->first_edge] = result;
    }
    return reached;
}
