/* A joint job's plans. It runs in stages, each with one plan, and each slice of the rows goes
 * through every stage that is sliced. First come the stages that add up totals, one for each level
 * of them. Then one gives the outputs that have rows, and a last one, with no rows, the others.
 *
 * By position, a model that mixes rows in any other way is one stage on all of them. */
#ifndef CASTOR_GRAPH_JOINT_STAGES_H
#define CASTOR_GRAPH_JOINT_STAGES_H

#include "graph/joint/policy.h"
#include "graph/rows.h"

/* Each level of totals costs a pass over all the rows. */
enum { MAX_LEVELS = 16, MAX_STAGES = MAX_LEVELS + 2 };

/* It holds nothing secret, and is the same at every party and user. */
typedef struct {
    const castor_model *model;
    bool by_id;
    int64_t all_rows; /* places, by id */
    bool whole;       /* the rows cannot be cut */
    edge_rows *edges;
    bool *has_rows; /* by output */
    int totals;     /* the stages that add them up */
    int sliced;     /* those, and the one for outputs with rows */
    int count;
} joint_stages;

/* `shapes` are those of all the rows, or of a slice. *out lives in `memory`. */
castor_status stages_find(joint_stages *out, region *memory, const castor_model *model,
                          const castor_shape *shapes, bool by_id, int64_t all_rows);

/* Whether the rows could be matched by id, as far as the declared shapes tell. */
castor_status stages_find_declared(joint_stages *out, region *memory, const castor_model *model);

/* How often a stage's plan runs. `slice_rows` is 0 if the rows are not cut. */
int64_t stages_runs(const joint_stages *self, int stage, int64_t slice_rows);

/* The plan of a stage for slices of these shapes, with the ports of arith/ports/joined.h. The
 * caller owns *out. */
castor_status stages_lower(plan **out, const joint_stages *self, int stage,
                           const castor_shape *shapes, size_t memory_limit);

#endif
