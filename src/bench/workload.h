/* One ONNX operator on random secret inputs, run as a job like any other. */
#ifndef CASTOR_BENCH_WORKLOAD_H
#define CASTOR_BENCH_WORKLOAD_H

#include "bench/bench.h"

enum { WORKLOAD_INPUTS = 2, WORKLOAD_ATTRIBUTES = 3 };

typedef struct {
    const char *name;
    size_t count;
    int64_t values[4];
} workload_attribute;

typedef struct workload workload;
struct workload {
    const char *type;
    workload_attribute attributes[WORKLOAD_ATTRIBUTES]; /* those that have a name */
    castor_shape inputs[WORKLOAD_INPUTS], output;       /* an input of rank 0 is absent */
    double low, high;                                   /* the inputs are uniform between these */
    int64_t depth; /* of a bilinear operator: the products in each output */
    /* Writes one line, along the last axis, of what float64 gives. It starts as zeros. */
    void (*reference)(double *out, const workload *self, const castor_array *inputs, int64_t line);
    double (*function)(double x); /* for `reference` to use */
};

castor_status workload_time(bench *owner, const workload *self);

#endif
