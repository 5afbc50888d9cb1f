/* What a check finds: graph/check/check.c gathers it, and graph/check/findings.c judges and reports
 * it. */
#ifndef CASTOR_GRAPH_CHECK_CHECK_H
#define CASTOR_GRAPH_CHECK_CHECK_H

#include <jansson.h>

#include "graph/model.h"
#include "runtime/simulation.h"

/* One tensor of the plan against float64. */
typedef struct {
    bool real;     /* it is a secret float */
    bool whole;    /* it is a secret integer or boolean */
    bool seen;     /* the plan computes it, so `error` has been measured */
    bool unusable; /* in float64 it holds a NaN or an infinity */
    bool outgrown; /* it holds an integer that its type cannot, where ONNX would wrap around */
    bool near_attention_masks; /* it may hold a mask constant */
    castor_dtype dtype;
    double limit; /* on its magnitude */
    double largest, error;
} finding;

static inline bool finding_is_secret(const finding *self) {
    return self->real || self->whole;
}

typedef struct {
    const castor_model *model;
    finding *edges, *outputs;
    double *headroom; /* by node: the fewest bits to spare, or infinity if nothing was measured */
    alarm_state alarm;
} findings;

/* Fails with CASTOR_INVALID, naming the node, on overflow, too much error, or a doubt about a
 * strict model. */
castor_status findings_judge(const findings *self);

/* Fails if a job's own float outputs are off by more than the whole margin. */
castor_status findings_judge_answer(const findings *self);

json_t *findings_json(const findings *self, bool passed);

#endif
