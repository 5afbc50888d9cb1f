/* Drawing a token from its logits. */
#ifndef CASTOR_CLIENT_STREAM_SAMPLING_H
#define CASTOR_CLIENT_STREAM_SAMPLING_H

#include "castor/stream.h"

typedef struct {
    double weight;
    int64_t id;
} candidate;

/* Refuses a temperature, a top-k or a top-p that means nothing. */
castor_status sampling_check(const castor_generation_options *options);

/* A number in [0, 1): the system's, or else draw `number` of the options' seed. */
double sampling_uniform(const castor_generation_options *options, uint64_t number);

/* The token that `uniform` picks. Of equal logits the first counts as the better. `scratch` has
 * room for `count`, which is at least 1. */
int64_t sampling_draw(candidate *scratch, const double *logits, size_t count,
                      const castor_generation_options *options, double uniform);

#endif
