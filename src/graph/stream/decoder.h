/* A decoder is a model with a key/value cache. Its user gives token ids, and its other inputs
 * follow from how many there have been. */
#ifndef CASTOR_GRAPH_STREAM_DECODER_H
#define CASTOR_GRAPH_STREAM_DECODER_H

#include "graph/stream/kept.h"

typedef struct {
    size_t ids, mask, positions; /* inputs; the last two may be NO_PORT */
    size_t logits;               /* an output */
} decoder_ports;

/* Fails with the reason why the model is no decoder. */
castor_status decoder_find(decoder_ports *out, const graph *g);

/* What a decoder does at one step. It has `seen` tokens, and reads `past` rows of each cache. Any
 * of those that it does not have yet come first, and the mask hides them. */
typedef struct {
    int64_t prompts, tokens, past, seen;
} decoder_step;

/* The shape of each input. */
castor_status decoder_shapes(castor_shape *out, const graph *g, const decoder_ports *ports,
                             const decoder_step *at);

/* One array for each input, from `memory`. The ids are those of `prompt` from column `first` on,
 * and state that is not a cache is zeros. A cache has no values. */
castor_status decoder_inputs(castor_array **out, region *memory, const graph *g,
                             const decoder_step *at, const castor_array *prompt, int64_t first);

/* `given` as [prompts, length]. Refuses any other shape. */
castor_status prompt_as_matrix(castor_array *out, const castor_array *given);

typedef struct {
    int64_t vocabulary, context;
    bool pads;          /* it has a mask and positions, and so may read rows that are not there */
    bool one_at_a_time; /* its input has room for only one token of each prompt */
} decoder_limits;

/* The sizes of its tables show in the ports of any of its plans. With no plan, they are not set. */
decoder_limits decoder_limits_of(const graph *g, const decoder_ports *ports, const plan *p);

/* Refuses a prompt that, with this much context in all, is too long. */
castor_status decoder_check_length(const decoder_limits *limits, int64_t length, int64_t context);

/* Refuses a matrix that is too long, or has anything but the ids of tokens. */
castor_status decoder_check_prompt(const decoder_limits *limits, const castor_array *prompt);

#endif
