/* OneHotEncoder and LabelEncoder: secret tests of each cell against each secret key. */
#ifndef CASTOR_GRAPH_ML_COLUMNS_ENCODERS_H
#define CASTOR_GRAPH_ML_COLUMNS_ENCODERS_H

#include "graph/op.h"

/* The inputs once rewritten. Cells and keys may have a high half. A cell may be missing, and then
 * adds the row IF_MISSING to its matches. */
enum {
    ENCODER_CELLS,
    ENCODER_KEYS,
    ENCODER_VALUES, /* of a LabelEncoder, with one more row than the keys: the default */
    ENCODER_HIGH_CELLS,
    ENCODER_HIGH_KEYS,
    ENCODER_MISSING,
    ENCODER_IF_MISSING,
    ENCODER_INPUTS
};

value *one_hot_function(op_context *op);
castor_status one_hot_rewrite(graph *g, graph_node *node);

value *label_encoder_function(op_context *op);
castor_status label_encoder_rewrite(graph *g, graph_node *node);

/* For a LabelEncoder that is not yet rewritten. */
bool encoder_gives_text(const graph_node *node);

/* Whether a job of this graph fails at a category that an encoder does not know. */
bool encoders_refuse_unknown(const graph *g);

#endif
