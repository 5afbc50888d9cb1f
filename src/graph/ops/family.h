/* What the files of operators share. Each file holds one family: its functions, then its rows of
 * the table. */
#ifndef CASTOR_GRAPH_OPS_FAMILY_H
#define CASTOR_GRAPH_OPS_FAMILY_H

#include <inttypes.h>
#include <math.h>

#include "arith/indexing/arrange.h"
#include "base/util.h"
#include "graph/op.h"

typedef struct {
    const char *title;
    const op_row *rows;
    size_t count;
} op_family;

/* NULL past the last. */
const op_family *op_family_at(size_t index);

/* onnxruntime's own operators. */
#define CONTRIB_DOMAIN "com.microsoft"

/* The last opset of a domain that the table has been held to. 0 for a domain that it lacks. */
int op_newest_opset(const char *domain);

/* The start of a row: an operator, its first opset, and its least and most inputs. */
#define OP(op_name, opset, least, most, op_function)                                        \
    .name = (op_name), .first_opset = (opset), .min_inputs = (least), .max_inputs = (most), \
    .function = (op_function)

#define ELEMENTWISE(op_name, opset, inputs, op_function) \
    OP(op_name, opset, inputs, inputs, op_function), .rows = ROWS_KEPT
#define UNARY(op_name, opset, on_value) \
    ELEMENTWISE(op_name, opset, 1, op_unary), .unary = (on_value)
#define BINARY(op_name, opset, on_values) \
    ELEMENTWISE(op_name, opset, 2, op_binary), .binary = (on_values)

#define WINDOW_ATTRIBUTES "auto_pad dilations kernel_shape pads strides"
#define CONV_ATTRIBUTES WINDOW_ATTRIBUTES " group"

#define REFUSE(op, ...) builder_refuse((op)->builder, __VA_ARGS__)

/* These apply the row's own `unary` or `binary`. */
value *op_unary(op_context *op);
value *op_binary(op_context *op);

/* Gives input 0 as it is. */
value *op_identity(op_context *op);

/* ---- Reading a node. Like the getters of op.h, these record a failure and return something
 * harmless. ---- */

/* The place of a text attribute among `names`, which end with NULL. The first is the default. */
int op_choice(op_context *op, const char *attribute, const char *const *names);
#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

castor_dtype op_dtype(op_context *op, const char *attribute, castor_dtype fallback);

/* A list that is an attribute in early opsets and an input in later ones. */
int_list op_list(op_context *op, const char *attribute, size_t input);

/* The one element of a known input, which may be left out. */
int64_t op_input_int(op_context *op, size_t input, int64_t fallback);
double op_input_float(op_context *op, size_t input, double fallback);

/* The list as a shape, whose sizes are left to be checked. */
castor_shape op_shape(op_context *op, int_list list);

/* Distinct axes, counted from the front, in the order given. Bit i of `set` stands for axis i. */
typedef struct {
    int count, at[CASTOR_MAX_RANK];
    uint32_t set;
} axis_list;

axis_list op_axes(op_context *op, int_list list, int rank);
axis_list op_all_axes(int rank);

/* Whether an input that is present has from `least` to `most` axes. */
bool op_rank(op_context *op, size_t input, int least, int most);

/* `result`, if broadcasting has left it with the shape of `like`. */
value *op_shaped_like(value *result, value *like);

/* A known scalar of x's type. */
value *op_number(value *x, double number);

#endif
