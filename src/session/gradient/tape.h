/* The tape: a node for each operation that a backward pass will go through. They form a graph, in
 * which each holds the nodes behind its operands, and the variables that it read and wrote. */
#ifndef CASTOR_SESSION_GRADIENT_TAPE_H
#define CASTOR_SESSION_GRADIENT_TAPE_H

#include "session/operation.h"
#include "session/variable.h"

/* An operand, and where its gradient goes: to `source`, to the variable itself, or nowhere. */
typedef struct {
    view view;
    struct tape_node *source;
    bool to_variable;
} edge;

typedef struct tape_node {
    size_t references;
    uint64_t serial;     /* larger than those of its sources */
    const operation *op; /* NULL once a backward pass has spent it */
    arguments with;
    bool in_place;
    view result, extra; /* the extra's variable may be NULL */
    size_t hint;        /* where a backward pass last put it in its list */
    struct tape_node *next_to_free;
    size_t count;
    edge operands[];
} tape_node;

/* Whether a gradient can flow back from here. */
static inline bool tape_tracks(const variable *whole) {
    return whole->marked || whole->origin;
}

/* The operand as it is now. */
edge tape_edge(const castor_share *operand);

/* Saves the operands. The node has one reference, and no result yet. */
castor_status tape_node_create(tape_node **out, const operation *op, const arguments *with,
                               const castor_share *const *operands, size_t count);

/* Lets go of all that it saved. */
void tape_node_clear(tape_node *self);

/* Accepts NULL. */
void tape_node_release(tape_node *self);

/* Takes over one reference to `origin`, which may be NULL. */
void tape_set_origin(variable *whole, tape_node *origin);

#endif
