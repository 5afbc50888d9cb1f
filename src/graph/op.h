/* An operator is one row of a table and one function on values. That function folds constants,
 * evaluates in float64 and lowers to a plan, according to which of its inputs are known. Daemons
 * run it on graphs from the network, so it must refuse whatever makes no sense. */
#ifndef CASTOR_GRAPH_OP_H
#define CASTOR_GRAPH_OP_H

#include "arith/value.h"
#include "graph/graph.h"

#define ML_DOMAIN "ai.onnx.ml"

/* Sets of inputs, as in INPUT(1) | INPUT(2). Inputs past the last bit count as the last. */
#define INPUT(index) (UINT32_C(1) << (index))
#define INPUTS_FROM(index) (UINT32_MAX << (index))

enum { OP_VARIADIC = NODE_MAX_EDGES, OP_MIXED_INPUTS = 8 };

typedef struct {
    builder *builder;
    const graph_node *node;
    const op_row *row;
    int opset, frac_bits;
    bool calibrated;
    /* One that is left out is NULL, up to the row's max_inputs. A variadic row has no gaps. */
    value *const *in;
    size_t in_count;
    value **out; /* the function sets those after the first, up to the row's max_outputs */
    size_t out_count;
    uint32_t mixed[OP_MIXED_INPUTS]; /* see op_mixes */
} op_context;

/* What an operator does to an axis that runs over the rows of a batch. A batch is cut into slices
 * only if every node that it passes keeps the rows apart. */
typedef enum {
    ROWS_UNKNOWN,
    /* Along an axis that reaches the output with its size, wherever it lands, position i depends
     * on position i of the inputs alone: elementwise operators, Transpose, MatMul, reductions,
     * Concat, Split. The function names the exceptions with op_mixes. */
    ROWS_KEPT,
    /* The same, but only for axis 0 of input 0: Conv, pools, the ai.onnx.ml operators. */
    ROWS_LEADING,
    /* Input 0 comes out in the same row-major order: Reshape, Flatten, Squeeze. */
    ROWS_RESHAPED,
    /* Input 0 is repeated as input 1 says: Expand, Tile. */
    ROWS_REPEATED
} op_rows;

struct op_row {
    const char *name;
    const char *domain;          /* NULL for ONNX's own */
    int first_opset, last_opset; /* a last of 0 means that no later change is known */
    int min_inputs, max_inputs;  /* after the rewrite */
    int max_outputs;             /* 0 means 1 */
    int variant;                 /* for a function that serves several rows */

    /* Returns the first output, or NULL with the failure recorded in the builder. */
    value *(*function)(op_context *op);
    /* For a function that serves several rows. */
    value *(*unary)(value *x);
    value *(*binary)(value *x, value *y);

    /* Names, separated by spaces. A node with any other attribute is refused. */
    const char *attributes;         /* these are public */
    const char *private_attributes; /* for the rewrite alone, and dropped after it */

    uint32_t publics; /* must be known: shapes, axes, pads, scales, exponents */
    uint32_t steers;  /* positions or masks: may be secret, but whole constants here are public */
    uint32_t learnt;  /* constants here are secret even if round, and may steer no shape */
    uint32_t shape_only; /* the values are never read, only the shape or the type */
    op_rows rows;

    /* Optional. The owner runs it once, on a node that has its first input, before any other pass.
     * It may add nodes ahead of this one, set its inputs and attributes, or make it another
     * operator. Nothing that stays public may depend on a secret value. */
    castor_status (*rewrite)(graph *g, graph_node *node);

    const char *note; /* what docs/operators.md says of its limits, or NULL */
};

/* The table, which is in graph/ops. NULL past its end. */
const op_row *op_row_at(size_t index);

/* NULL if no row has that operator at that opset. */
const op_row *op_find(const char *domain, const char *name, int opset);

static inline bool inputs_have(uint32_t set, size_t index) {
    return set >> (index < 31 ? index : 31) & 1;
}

/* ---- For operators' functions. On bad input these record a failure in the builder, and return
 * something harmless. The caller of the function adds the node's name to the message. ---- */

bool op_has(const op_context *op, const char *attribute);
int64_t op_int(op_context *op, const char *attribute, int64_t fallback);
double op_float(op_context *op, const char *attribute, double fallback);
const char *op_text(op_context *op, const char *attribute, const char *fallback);
value *op_tensor(op_context *op, const char *attribute); /* known, or NULL if absent */

typedef struct {
    const int64_t *at;
    size_t count;
    bool given;
} int_list;

int_list op_ints(op_context *op, const char *attribute);

/* Converts to an integer, stopping at the ends of its range. */
int64_t op_saturate(double number);

/* The elements of a known input, which may be left out, through op_saturate. */
int_list op_input_ints(op_context *op, size_t input);

/* Counts a negative axis from the end. Refuses one outside [-rank, rank), and returns 0. */
int op_axis(op_context *op, int64_t axis, int rank);

/* Whether anything reads this output. */
bool op_wants(const op_context *op, size_t output);

bool op_failed(const op_context *op);

/* For a ROWS_KEPT operator: along axes [first, end) of this input, elements meet or move even
 * where the size stays the same, as in Softmax, CumSum, Slice, Pad or Gather's data. */
void op_mixes(op_context *op, size_t input, int first, int end);

#endif
