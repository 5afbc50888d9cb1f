/* Checking and calibrating a decoder from a prompt alone. */
#ifndef CASTOR_GRAPH_STREAM_PROMPT_SAMPLES_H
#define CASTOR_GRAPH_STREAM_PROMPT_SAMPLES_H

#include "graph/model.h"

/* If the model is a decoder and the arrays are one prompt, replaces them with all the inputs of
 * that prompt's pass, from `memory`. With `far`, those of one token at the last position come
 * first, so that the scales serve for the longest context. */
castor_status prompt_as_samples(const castor_array **arrays, size_t *count, region *memory,
                                const castor_model *model, bool far);

#endif
