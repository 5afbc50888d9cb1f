/* The constants that the owner lets out by name. */
#include <string.h>

#include "base/status.h"
#include "graph/passes/passes.h"

static bool has_name(const graph_edge *edge, const char *name) {
    return *name && strcmp(edge->name, name) == 0;
}

bool edge_is_named(const graph *g, const graph_edge *edge) {
    for (size_t i = 0; i < g->public_name_count; i++)
        if (has_name(edge, g->public_names[i]))
            return true;
    return false;
}

static bool is_constant_named(const graph_edge *edge, const char *name) {
    return edge->kind == EDGE_CONSTANT && has_name(edge, name);
}

static bool is_published(const graph *g, const char *name) {
    for (const graph_edge *edge = g->edges; edge; edge = edge->next)
        if (is_constant_named(edge, name) && edge->secrecy == SECRECY_PUBLIC)
            return true;
    return false;
}

/* A name that the file has never stands for a constant that a rewrite happens to call the same. */
castor_status graph_publish_named(graph *g) {
    for (size_t i = 0; i < g->public_name_count; i++) {
        if (is_published(g, g->public_names[i]))
            continue;
        for (graph_edge *edge = g->edges; edge; edge = edge->next)
            if (is_constant_named(edge, g->public_names[i]))
                edge->secrecy = SECRECY_PUBLIC;
    }
    return CASTOR_OK;
}

castor_status graph_check_names(graph *g) {
    for (size_t i = 0; i < g->public_name_count; i++)
        if (!is_published(g, g->public_names[i]))
            return FAIL(CASTOR_INVALID,
                        "--public '%.200s': it uses no constant of that name; castor inspect --all "
                        "lists them",
                        g->public_names[i]);
    return CASTOR_OK;
}
