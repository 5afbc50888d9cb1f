/* Lowering a model for a stream. A context that grows would need a plan for each length. A decoder
 * instead reads a window of its newest rows, whose length doubles now and then, and its mask hides
 * those that are not there yet, as for a prompt that is padded on the left. */
#ifndef CASTOR_GRAPH_STREAM_LOWER_H
#define CASTOR_GRAPH_STREAM_LOWER_H

#include "graph/stream/decoder.h"
#include "plan/sequence.h"

/* A decoder has one shape, its prompts'. Any other model has one for each input, kept or not. */
typedef struct {
    const castor_shape *shapes;
    size_t shape_count;
    int64_t context; /* as castor_stream_options.max_context */
} stream_terms;

/* As model_lower. At the first step, kept inputs that are no cache are provided like the others. */
castor_status model_lower_stream(plan_sequence **out, const castor_model *self,
                                 const stream_terms *terms, size_t memory_limit);

/* Makes a plan to find them. */
castor_status decoder_find_limits(decoder_limits *out, const castor_model *self);

#endif
