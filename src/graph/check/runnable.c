/* The model is lowered with its free sizes set to one number after another, until that works. */
#include "graph/check/runnable.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "graph/evaluate.h"

enum { MOST_ATTEMPTS = 48, LARGEST_SIZE = 4096, ATTEMPT_BYTES = 256 << 20 };

typedef struct {
    int64_t at[MOST_ATTEMPTS];
    size_t count;
} sizes;

static void add_size(sizes *self, int64_t size) {
    for (size_t i = 0; i < self->count; i++)
        if (self->at[i] == size)
            return;
    if (size >= 1 && size <= LARGEST_SIZE && self->count < MOST_ATTEMPTS)
        self->at[self->count++] = size;
}

static void add_dims(sizes *self, const castor_shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++)
        add_size(self, shape->dims[axis]);
}

/* Usual ones, and those that the model's own shapes suggest. */
static sizes likely_sizes(const graph *g) {
    sizes found = {{1, 2, 3, 4, 8, 32, 224}, 7};
    for (size_t i = 0; i < g->input_count; i++)
        add_dims(&found, &g->inputs[i].port.shape);
    for (const graph_edge *edge = g->edges; edge; edge = edge->next) {
        const castor_array *array = &edge->constant;
        if (edge->kind != EDGE_CONSTANT || !edge->uses)
            continue;
        add_dims(&found, &array->shape);
        int64_t count = castor_shape_count(&array->shape);
        bool listed = edge->secrecy == SECRECY_PUBLIC && array->dtype == CASTOR_INT64;
        for (int64_t i = 0; listed && count <= CASTOR_MAX_RANK && i < count; i++)
            add_size(&found, op_saturate(array->values[i]));
    }
    return found;
}

typedef enum { NONE_FREE, BATCH_FREE, SIZES_FREE, RANK_FREE } freedom;

static freedom freedom_of(const graph *g) {
    freedom most = NONE_FREE;
    const char *batch = NULL;
    for (size_t i = 0; i < g->input_count; i++) {
        const castor_port *port = &g->inputs[i].port;
        if (port->shape.rank == CASTOR_FREE)
            return RANK_FREE;
        for (int axis = 0; axis < port->shape.rank; axis++) {
            if (port->shape.dims[axis] != CASTOR_FREE)
                continue;
            const char *name = port->dim_names[axis];
            bool same = most == NONE_FREE || (name && batch && strcmp(name, batch) == 0);
            most = MAX(most, axis == 0 && same ? BATCH_FREE : SIZES_FREE);
            batch = name;
        }
    }
    return most;
}

typedef struct {
    castor_status status;
    const graph_node *node; /* that failed; NULL for an output */
    char message[512];
} attempt;

static const graph_node *first_unlowered(const graph *g, const lowering *lowered) {
    for (const graph_node *node = g->first; node && lowered->values; node = node->next)
        for (size_t i = 0; i < node->out_count; i++)
            if (node->out[i] && node->out[i]->uses && !lowered->values[node->out[i]->id])
                return node;
    return NULL;
}

static attempt try_size(const castor_model *self, castor_shape *shapes, int64_t size) {
    const graph *g = self->graph;
    for (size_t i = 0; i < g->input_count; i++) {
        shapes[i] = g->inputs[i].port.shape;
        for (int axis = 0; axis < shapes[i].rank; axis++)
            shapes[i].dims[axis] =
                shapes[i].dims[axis] == CASTOR_FREE ? size : shapes[i].dims[axis];
    }
    lowering lowered;
    attempt result = {.status = lowering_run(&lowered, self, shapes, ATTEMPT_BYTES)};
    (void)snprintf(result.message, sizeof result.message, "%s", castor_error());
    result.node = first_unlowered(g, &lowered);
    builder_free(lowered.builder);
    return result;
}

/* A message that does not change with the sizes is not about them. Nor is it about the batch if
 * a layer's weights never fit, since their sizes are among those tried. */
static bool fails_alike(const attempt *first, const attempt *next, freedom loose) {
    return next->status == CASTOR_INVALID &&
           (strcmp(first->message, next->message) == 0 ||
            (loose == BATCH_FREE && next->node == first->node &&
             node_is(next->node, "Conv Gemm MatMul") && next->node->in[1]->kind == EDGE_CONSTANT));
}

castor_status model_require_runnable(const castor_model *self) {
    freedom loose = freedom_of(self->graph);
    if (loose == RANK_FREE)
        return CASTOR_OK;
    castor_shape *shapes = calloc(self->graph->input_count + 1, sizeof *shapes);
    if (!shapes)
        return FAIL_NO_MEMORY();
    sizes tried = likely_sizes(self->graph);
    attempt first = try_size(self, shapes, tried.at[0]);
    bool hopeless = first.status == CASTOR_INVALID;
    for (size_t i = 1; hopeless && loose != NONE_FREE && i < tried.count; i++) {
        attempt next = try_size(self, shapes, tried.at[i]);
        hopeless = next.status == CASTOR_NO_MEMORY || fails_alike(&first, &next, loose);
    }
    free(shapes);
    return hopeless ? FAIL(CASTOR_INVALID, "the model can never run: %s", first.message)
                    : CASTOR_OK;
}
