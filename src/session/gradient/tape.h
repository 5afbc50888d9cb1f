/* The records of operations that a backward pass will go through. They form a graph, in which each
 * holds the records behind its operands, and the cells that it read and wrote. */
#ifndef CASTOR_SESSION_GRADIENT_TAPE_H
#define CASTOR_SESSION_GRADIENT_TAPE_H

#include "session/cell.h"
#include "session/operation.h"

/* An operand, and where its gradient goes: to `source`, to the cell itself, or nowhere. */
typedef struct {
    view view;
    struct record *source;
    bool to_cell;
} edge;

typedef struct record {
    size_t references;
    uint64_t serial;     /* larger than those of its sources */
    const operation *op; /* NULL once a backward pass has spent it */
    arguments with;
    bool in_place;
    view result, extra; /* the extra's cell may be NULL */
    size_t hint;        /* where a backward pass last put it in its list */
    struct record *next_doomed;
    size_t count;
    edge operands[];
} record;

/* Whether a gradient can flow back from here. */
static inline bool tape_tracks(const cell *whole) {
    return whole->marked || whole->origin;
}

/* The operand as it is now. */
edge tape_edge(const castor_share *operand);

/* Saves the operands. The record has one reference, and no result yet. */
castor_status record_create(record **out, const operation *op, const arguments *with,
                            const castor_share *const *operands, size_t count);

/* Lets go of all that it saved. */
void record_spend(record *self);

/* Accepts NULL. */
void record_release(record *self);

/* Takes over one reference to `origin`, which may be NULL. */
void tape_set_origin(cell *whole, record *origin);

#endif
