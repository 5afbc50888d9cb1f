/* What owners, daemons and clients do with a model. An unpacked model is a castor_model too: it
 * has its ports and can be lowered, but has no secret values and no internal names. */
#ifndef CASTOR_GRAPH_MODEL_H
#define CASTOR_GRAPH_MODEL_H

#include "graph/graph.h"
#include "plan/plan.h"

/* A policy has a version of its own, so that a castor which would not enforce it refuses it. */
enum { MODEL_FORMAT_VERSION = 2, POLICY_FORMAT_VERSION = 3, MODEL_MAX_PACKED_BYTES = 64 << 20 };

struct castor_model {
    graph *graph;
    bool public_weights;
    bool has_weights;     /* it is the owner's, and not unpacked */
    graph_edge **weights; /* in the order of their first use */
    size_t weight_count;
    graph_node **nodes; /* by the labels of a plan's steps */
    size_t node_count;
};

/* Runs the owner's passes on a graph built with graph/graph.h. Takes `source`, even on failure. */
castor_status model_from_graph(castor_model **out, graph *source, unsigned flags);

/* Numbers the nodes and weights of a finished graph. On success *out has taken `source`. */
castor_status model_index(castor_model **out, graph *source, bool public_weights);

/* The public graph, with its format's version. The caller frees *bytes. */
castor_status model_pack(uint8_t **bytes, size_t *size, const castor_model *self);

/* Checks all of it, so `bytes` may come from anyone. Free *out with castor_model_free. */
castor_status model_unpack(castor_model **out, const uint8_t *bytes, size_t size);

/* The words in a stored weight, which may be none. */
int64_t model_weight_words(const castor_model *self, size_t index);

/* What the weights take in a party's device memory. */
castor_status model_stored_bytes(uint64_t *out, const castor_model *self, int parties);

/* The owner's: words [first, first + count) of a weight, at its scale and not yet masked. */
castor_status model_encode_weight(uint64_t *words, const castor_model *self, size_t index,
                                  size_t first, size_t count);

/* The same for every weight, in pieces, each of which goes to `take` unless that is NULL. */
typedef castor_status (*weight_taker)(void *context, size_t index, size_t first,
                                      const uint64_t *words, size_t count);
castor_status model_encode_weights(const castor_model *self, weight_taker take, void *context);

/* Refuses shapes that the inputs do not take, with what was expected and found. */
castor_status model_accepts(const castor_model *self, const castor_shape *shapes, size_t count);

/* Refuses the first value that a port of the plan does not take, by its input and its position. The
 * arrays may have more rows than the plan. */
castor_status model_check_values(const castor_model *self, const plan *p,
                                 const castor_array *inputs);

/* The plan for inputs of these shapes, one for each input; the same on every host. Its ports'
 * indices are those of the model's inputs and outputs, and an input that no output needs may have
 * no port. `memory_limit` caps the host memory used, unless 0. The caller owns *out. */
castor_status model_lower(plan **out, const castor_model *self, const castor_shape *shapes,
                          size_t memory_limit);

/* Whether inputs of these shapes may be cut along their first axis, each slice be run by itself,
 * and the outputs be joined along theirs. False when in doubt. Depends on nothing secret. */
bool model_rows_independent(const castor_model *self, const castor_shape *shapes);

#endif
