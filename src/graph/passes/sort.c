/* Ordering a graph's nodes. Nodes that are in order stay as they are. */
#include <stdlib.h>

#include "base/status.h"
#include "graph/passes/passes.h"

typedef enum { UNSEEN, ENTERED, PLACED } progress;

typedef struct {
    graph_node *node;
    size_t next_input;
} frame;

static void mark(progress *marks, const graph_node *node, progress reached) {
    for (size_t i = 0; i < node->out_count; i++)
        if (node->out[i])
            marks[node->out[i]->id] = reached;
}

/* Moves the first node of `waiting`, after all that it needs, to the end of `placed`. The stack is
 * explicit because a chain can be as long as the graph. */
static castor_status place_first(graph *placed, graph *waiting, progress *marks, frame *stack) {
    size_t depth = 0;
    stack[depth++] = (frame){waiting->first, 0};
    mark(marks, waiting->first, ENTERED);
    while (depth) {
        frame *top = &stack[depth - 1];
        if (top->next_input == top->node->in_count) {
            mark(marks, top->node, PLACED);
            graph_remove_node(waiting, top->node);
            graph_insert_node(placed, top->node, NULL);
            depth--;
            continue;
        }
        const graph_edge *edge = top->node->in[top->next_input++];
        if (!edge || !edge->producer || marks[edge->id] == PLACED)
            continue;
        if (marks[edge->id] == ENTERED)
            return FAIL(CASTOR_INVALID, "its nodes form a cycle through '%s'", edge->name);
        mark(marks, edge->producer, ENTERED);
        stack[depth++] = (frame){edge->producer, 0};
    }
    return CASTOR_OK;
}

castor_status graph_sort(graph *g) {
    progress *marks = calloc(g->edge_count + 1, sizeof *marks);
    frame *stack = calloc(g->edge_count + 1, sizeof *stack);
    castor_status status = marks && stack ? CASTOR_OK : FAIL_NO_MEMORY();
    graph waiting = {.first = g->first, .last = g->last};
    g->first = g->last = NULL;
    while (status == CASTOR_OK && waiting.first)
        status = place_first(g, &waiting, marks, stack);
    free(marks);
    free(stack);
    TRY(status);

    graph_prune(g);
    for (const graph_edge *edge = g->edges; edge; edge = edge->next)
        if (edge->uses && edge->kind == EDGE_RESULT && !edge->producer)
            return FAIL(CASTOR_INVALID, "'%s' is used, but no node, input or initializer gives it",
                        edge->name);
    return CASTOR_OK;
}
