/* Constants are held as doubles, which round integers from 2^53 on. Elementwise arithmetic on such
 * constants is done here, while the file's own bits are at hand. op_check_integers refuses any
 * other use that the rounding could change. */
#include <math.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "graph/onnx/importer.h"
#include "graph/ops/integers.h"
#include "io/tensor_proto.h"

#define COMPARISONS "Equal Greater GreaterOrEqual Less LessOrEqual"
#define OF_TWO COMPARISONS " Add BitwiseAnd BitwiseOr BitwiseXor Div Max Min Mod Mul Sub"
#define OF_ONE "Abs Identity Neg"

/* By edge: the unaligned int64 elements of a constant that doubles may have rounded. */
typedef const unsigned char *exact_elements;

static int64_t element_count(const graph_edge *edge) {
    return castor_shape_count(&edge->constant.shape);
}

static bool is_int64(const graph_edge *edge) {
    return edge && edge->kind == EDGE_CONSTANT && edge->constant.values &&
           edge->constant.dtype == CASTOR_INT64;
}

static bool is_long(const graph_edge *edge) {
    for (int64_t i = 0, count = is_int64(edge) ? element_count(edge) : 0; i < count; i++)
        if (fabs(edge->constant.values[i]) >= LONG_INTEGER)
            return true;
    return false;
}

static const void *elements_in_file(const pending *source) {
    const AttributeProto *attribute = source->attribute;
    if (attribute && attribute->type == TYPE_INT)
        return &attribute->i;
    if (attribute && attribute->type == TYPE_INTS)
        return attribute->ints;
    const TensorProto *tensor =
        attribute && attribute->type == TYPE_TENSOR ? attribute->t : source->tensor;
    return tensor ? tensor_proto_int64s(tensor) : NULL;
}

static int64_t element_at(const exact_elements *exact, const graph_edge *edge, int64_t index) {
    index = element_count(edge) == 1 ? 0 : index;
    if (!exact[edge->id])
        return (int64_t)edge->constant.values[index];
    int64_t number = 0;
    memcpy(&number, exact[edge->id] + index * (int64_t)sizeof number, sizeof number);
    return number;
}

/* Sums and products wrap around. False if the result is undefined. */
static bool compute(int64_t *out, const graph_node *node, int64_t x, int64_t y) {
    uint64_t a = (uint64_t)x, b = (uint64_t)y;
    if (node_is(node, "Div Mod")) {
        if (y == 0 || (x == INT64_MIN && y == -1))
            return false;
        bool takes_sign_of_y = !node_int(node, "fmod", 0) && x % y != 0 && (x < 0) != (y < 0);
        *out = node_is(node, "Div") ? x / y : x % y + (takes_sign_of_y ? y : 0);
        return true;
    }
    const struct {
        const char *type;
        uint64_t result;
    } results[] = {
        {"Abs", x < 0 ? -a : a},
        {"Add", a + b},
        {"BitwiseAnd", a & b},
        {"BitwiseOr", a | b},
        {"BitwiseXor", a ^ b},
        {"Equal", x == y},
        {"Greater", x > y},
        {"GreaterOrEqual", x >= y},
        {"Identity", a},
        {"Less", x < y},
        {"LessOrEqual", x <= y},
        {"Max", x > y ? a : b},
        {"Min", x < y ? a : b},
        {"Mul", a * b},
        {"Neg", -a},
        {"Sub", a - b},
    };
    for (size_t i = 0; i < COUNT_OF(results); i++)
        if (node_is(node, results[i].type))
            *out = (int64_t)results[i].result;
    return true;
}

/* Whether every element is at hand, and lines up with those of `shape` as it lies. */
static bool is_operand(const exact_elements *exact, const graph_edge *edge,
                       const castor_shape *shape) {
    return (exact[edge->id] || !is_long(edge)) &&
           (element_count(edge) == 1 || element_count(edge) == castor_shape_count(shape));
}

static castor_status fold_node(graph *g, exact_elements *exact, graph_node *node) {
    if (node->out_count != 1 || !node_is(node, node->in_count == 1 ? OF_ONE : OF_TWO) ||
        node->in_count < 1 || node->in_count > 2)
        return CASTOR_OK;
    const graph_edge *x = node->in[0], *y = node->in[node->in_count - 1];
    castor_shape shape;
    if (!is_int64(x) || !is_int64(y) || !(exact[x->id] || exact[y->id]) ||
        !shape_broadcast(&shape, &x->constant.shape, &y->constant.shape) ||
        !is_operand(exact, x, &shape) || !is_operand(exact, y, &shape))
        return CASTOR_OK;
    int64_t count = castor_shape_count(&shape);
    int64_t *results = graph_alloc(g, (size_t)count, sizeof *results);
    TRY(graph_status(g));
    for (int64_t i = 0; i < count; i++)
        if (!compute(&results[i], node, element_at(exact, x, i), element_at(exact, y, i)))
            return CASTOR_OK;
    castor_array array;
    TRY(castor_array_zeros(&array, node_is(node, COMPARISONS) ? CASTOR_BOOL : CASTOR_INT64,
                           &shape));
    for (int64_t i = 0; i < count; i++)
        array.values[i] = (double)results[i];
    edge_set_constant(g, node->out[0], &array, SECRECY_UNDECIDED);
    if (is_long(node->out[0]))
        exact[node->out[0]->id] = (exact_elements)results;
    graph_remove_node(g, node);
    return CASTOR_OK;
}

castor_status fold_long_integers(importer *self) {
    graph *g = self->g;
    exact_elements *exact = graph_alloc(g, g->edge_count, sizeof *exact);
    TRY(graph_status(g));
    for (const pending *source = self->constants; source; source = source->next)
        if (is_long(source->edge))
            exact[source->edge->id] = elements_in_file(source);
    for (graph_node *node = g->first; node; node = node->next)
        TRY(fold_node(g, exact, node));
    graph_prune(g);
    return CASTOR_OK;
}
