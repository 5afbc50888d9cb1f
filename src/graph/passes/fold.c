/* Constant folding. A node that is not folded is simply computed when the model is lowered. */
#include <stdlib.h>

#include "base/status.h"
#include "base/util.h"
#include "graph/evaluate.h"
#include "graph/passes/passes.h"

enum {
    SPARE_BYTES = 256 << 20,       /* beyond twice the constants that the file had */
    PUBLIC_GROWTH_LIMIT = 1 << 16, /* a larger mask or range travels better as its recipe */
    WORK_PER_BYTE = 512,           /* of the file's constants, beyond the usual */
    SMALL_FOLD =
        1 << 20, /* the bytes and multiply-adds that a node may take when the work is spent */
};

typedef struct {
    graph *g;
    value **values;
    bool *feeds_fold; /* by edge: a node that reads only constants reads it */
    size_t budget;    /* for constant_bytes */
    double work_left;
} folder;

/* The elements in the node's inputs, or -1 unless they are all constants. */
static int64_t constant_elements(const graph_node *node) {
    int64_t total = 0;
    for (size_t i = 0; i < node->in_count; i++) {
        if (node->in[i] && node->in[i]->kind != EDGE_CONSTANT)
            return -1;
        total += node->in[i] ? castor_shape_count(&node->in[i]->constant.shape) : 0;
    }
    return total;
}

/* A scalar that is made of undecided ones is undecided too. */
static edge_secrecy result_secrecy(const folder *self, const graph_node *node, size_t output) {
    const graph_edge *edge = node->out[output];
    edge_secrecy secrecy = SECRECY_PUBLIC;
    for (size_t i = 0; i < node->in_count && secrecy != SECRECY_SECRET; i++)
        if (node->in[i] && node->in[i]->secrecy != SECRECY_PUBLIC &&
            !inputs_have(node->row->shape_only, i))
            secrecy = node->in[i]->secrecy;
    if (secrecy == SECRECY_UNDECIDED && castor_shape_count(&self->values[edge->id]->shape) != 1)
        secrecy = SECRECY_SECRET;
    return edge_is_named(self->g, edge) ? SECRECY_PUBLIC : secrecy;
}

/* A transposed weight is a view in the plan, so a tied embedding is stored once. */
static bool better_as_view(const folder *self, const graph_node *node) {
    return node_is(node, "Transpose") && node->in[0]->secrecy == SECRECY_SECRET &&
           node->in[0]->uses > 1 && !self->feeds_fold[node->out[0]->id];
}

static bool worth_keeping(const folder *self, const graph_node *node) {
    int64_t total = 0;
    bool recipe = true; /* of public values alone */
    for (size_t i = 0; i < node->out_count; i++)
        if (node->out[i] && node->out[i]->uses) {
            total += castor_shape_count(&self->values[node->out[i]->id]->shape);
            recipe &= result_secrecy(self, node, i) == SECRECY_PUBLIC &&
                      !edge_is_named(self->g, node->out[i]);
        }
    if (recipe && total > MAX(constant_elements(node), PUBLIC_GROWTH_LIMIT))
        return false;
    return self->g->constant_bytes + (size_t)total * sizeof(double) <= self->budget;
}

static castor_status keep_results(folder *self, graph_node *node, builder *b) {
    for (size_t i = 0; i < node->out_count; i++) {
        if (!node->out[i] || !node->out[i]->uses)
            continue;
        edge_secrecy secrecy = result_secrecy(self, node, i);
        value *result = self->values[node->out[i]->id];
        result = secrecy == SECRECY_PUBLIC ? value_as_stored(result) : result;
        TRY(builder_status(b));
        castor_array array;
        TRY(value_copy(&array, result));
        edge_set_constant(self->g, node->out[i], &array, secrecy);
    }
    graph_remove_node(self->g, node);
    for (size_t i = 0; i < node->in_count; i++)
        if (node->in[i] && --node->in[i]->uses == 0)
            edge_drop_values(self->g, node->in[i]);
    return CASTOR_OK;
}

static castor_status fold_node(folder *self, graph_node *node, builder *b) {
    for (size_t i = 0; i < node->in_count; i++)
        if (node->in[i]) {
            const castor_array *array = &node->in[i]->constant;
            self->values[node->in[i]->id] = v_known(b, array->dtype, &array->shape, array->values);
        }
    castor_status status = node_evaluate(self->values, NULL, b, self->g, node);
    if (status == CASTOR_OK)
        status = node_fit_integers(self->values, b, node);
    if (status != CASTOR_OK) /* a node that is too large for the budget stays as it is */
        return status == CASTOR_NO_MEMORY || builder_is_overworked(b) ? CASTOR_OK : status;
    return worth_keeping(self, node) ? node_blame(node, keep_results(self, node, b)) : CASTOR_OK;
}

static void find_feeders(folder *self, bool *fixed) {
    for (const graph_node *node = self->g->first; node; node = node->next) {
        bool all = true;
        for (size_t i = 0; i < node->in_count; i++)
            all &= !node->in[i] || node->in[i]->kind == EDGE_CONSTANT || fixed[node->in[i]->id];
        for (size_t i = 0; all && i < node->in_count; i++)
            if (node->in[i])
                self->feeds_fold[node->in[i]->id] = true;
        for (size_t i = 0; all && i < node->out_count; i++)
            if (node->out[i])
                fixed[node->out[i]->id] = true;
    }
}

static castor_status fold_all(folder *self) {
    for (graph_node *node = self->g->first; node; node = node->next) {
        if (constant_elements(node) < 0 || better_as_view(self, node))
            continue;
        builder *b = NULL;
        TRY(builder_create(&b, self->g->frac_bits,
                           self->work_left > 0 ? self->budget : SMALL_FOLD));
        builder_limit_work(b, MAX(self->work_left, SMALL_FOLD));
        castor_status status = fold_node(self, node, b);
        self->work_left -= builder_work_done(b);
        builder_free(b);
        TRY(status);
    }
    return CASTOR_OK;
}

castor_status graph_fold(graph *g) {
    folder self = {g, calloc(g->edge_count, sizeof(value *)), calloc(g->edge_count, sizeof(bool)),
                   2 * g->constant_bytes + SPARE_BYTES,
                   USUAL_KNOWN_WORK + WORK_PER_BYTE * (double)g->constant_bytes};
    bool *fixed = calloc(g->edge_count, sizeof *fixed);
    castor_status status = self.values && self.feeds_fold && fixed ? CASTOR_OK : FAIL_NO_MEMORY();
    if (status == CASTOR_OK) {
        find_feeders(&self, fixed);
        status = fold_all(&self);
    }
    free(self.values);
    free(self.feeds_fold);
    free(fixed);
    return status;
}
