/* Finding GELU, LayerNorm and RMSNorm where an exporter wrote them in pieces. In one piece they are
 * cheaper, and hold where a cube or a square would overflow. Exporters order and group the factors
 * in many ways, so pieces are compared as algebra, not as a fixed tree. No secret constant is
 * ever read. */
#include <math.h>

#include "base/util.h"
#include "graph/passes/formula.h"
#include "graph/passes/fused.h"
#include "graph/passes/passes.h"

enum { MAX_DEPTH = 6, MAX_FACTORS = 3, DEGREES = 4 };

static graph_edge *past_casts(graph_edge *edge) {
    for (int depth = 0; depth < MAX_DEPTH && node_casts_to_float(edge->producer); depth++)
        edge = edge->producer->in[0];
    return edge;
}

/* Constants come rounded to float32 or to a few digits. */
static bool about(double number, double exact) {
    return fabs(number - exact) <= 2e-5 * fabs(exact);
}

/* ---- Products ---- */

typedef struct {
    double coefficient;
    double (*number)(const graph_edge *edge); /* reads what goes into the coefficient */
    int count; /* may pass MAX_FACTORS, and then the factors are of no use */
    graph_edge *factors[MAX_FACTORS];
    double powers[MAX_FACTORS];
} product;

static bool split_node(product *self, const graph_node *node, double power, int depth);

static void add_factor(product *self, graph_edge *edge, double power, int depth) {
    if (!isnan(self->number(edge))) {
        self->coefficient *= pow(self->number(edge), power);
        return;
    }
    if (edge->uses == 1 && depth < MAX_DEPTH && split_node(self, edge->producer, power, depth + 1))
        return;
    if (self->count < MAX_FACTORS) {
        self->factors[self->count] = edge;
        self->powers[self->count] = power;
    }
    self->count++;
}

static bool split_node(product *self, const graph_node *node, double power, int depth) {
    /* The root of a product is not the product of roots, if factors can be negative. */
    if (node_is(node, "Mul Div") && fabs(power) == 1) {
        add_factor(self, node->in[0], power, depth);
        add_factor(self, node->in[1], node_is(node, "Mul") ? power : -power, depth);
    } else if (node_is(node, "Sqrt Reciprocal")) {
        add_factor(self, node->in[0], node_is(node, "Sqrt") ? power / 2 : -power, depth);
    } else if (node_is(node, "Pow") && fabs(edge_unit_number(node->in[1])) == 0.5) {
        add_factor(self, node->in[0], power * edge_unit_number(node->in[1]), depth);
    } else {
        return false;
    }
    return true;
}

static product factorise(const graph_node *node, double (*number)(const graph_edge *edge)) {
    product whole = {.coefficient = 1, .number = number};
    if (node_is(node, "Mul Div"))
        split_node(&whole, node, 1, 0);
    return whole;
}

/* The operand of an Add that is not a number, with that number in *number. NULL if there is none.
 */
static graph_edge *plus_number(double *number, const graph_node *node) {
    for (int side = 0; side < 2 && node_is(node, "Add"); side++) {
        *number = edge_unit_number(node->in[side]);
        if (!isnan(*number))
            return node->in[1 - side];
    }
    return NULL;
}

/* ---- GELU ---- */

/* Coefficients by degree. They are NaN if the expression is no such polynomial. */
typedef struct {
    double at[DEGREES];
} cubic;

static cubic cubic_times(cubic a, cubic b) {
    cubic result = {{0}};
    for (int i = 0; i < DEGREES; i++)
        for (int j = 0; j < DEGREES; j++)
            if (i + j < DEGREES)
                result.at[i + j] += a.at[i] * b.at[j];
            else if (a.at[i] * b.at[j] != 0)
                return (cubic){{NAN}};
    return result;
}

static cubic as_cubic(const graph_edge *edge, const graph_edge *x, int depth) {
    const graph_node *node = edge->producer;
    if (edge == x)
        return (cubic){{0, 1}};
    if (!node_is(node, "Add Mul Div Pow") || depth == MAX_DEPTH)
        return (cubic){{edge_unit_number(edge)}};
    cubic left = as_cubic(node->in[0], x, depth + 1);
    double number = edge_unit_number(node->in[1]);
    if (node_is(node, "Div"))
        return cubic_times(left, (cubic){{1 / number}});
    if (node_is(node, "Pow")) {
        cubic square = cubic_times(left, left);
        return number == 2 ? square : cubic_times(square, number == 3 ? left : (cubic){{NAN}});
    }
    cubic right = as_cubic(node->in[1], x, depth + 1);
    if (node_is(node, "Mul"))
        return cubic_times(left, right);
    for (int i = 0; i < DEGREES; i++)
        left.at[i] += right.at[i];
    return left;
}

/* Gelu's `approximate` if gate * coefficient is the normal distribution's integral up to x. */
static const char *gelu_form(const graph_edge *gate, const graph_edge *x, double coefficient) {
    double offset = 0;
    graph_edge *term = plus_number(&offset, gate->producer);
    product curve = {.coefficient = 1, .number = edge_unit_number};
    if (term)
        add_factor(&curve, term, 1, 0);
    if (curve.count != 1 || curve.powers[0] != 1 || !about(offset * coefficient, 0.5) ||
        !about(curve.coefficient, offset) || !node_is(curve.factors[0]->producer, "Erf Tanh"))
        return NULL;
    const graph_node *function = curve.factors[0]->producer;
    cubic inner = as_cubic(function->in[0], x, 0);
    if (inner.at[0] != 0 || inner.at[2] != 0)
        return NULL;
    if (node_is(function, "Erf"))
        return about(inner.at[1], M_SQRT1_2) && inner.at[3] == 0 ? "none" : NULL;
    double slope = M_2_SQRTPI * M_SQRT1_2;
    return about(inner.at[1], slope) && about(inner.at[3], 0.044715 * slope) ? "tanh" : NULL;
}

static void fuse_gelu(graph *g, graph_node *node) {
    product whole = factorise(node, edge_unit_number);
    if (whole.count != 2 || whole.powers[0] != 1 || whole.powers[1] != 1)
        return;
    for (int side = 0; side < 2; side++) {
        graph_edge *x = whole.factors[side];
        const char *form = gelu_form(whole.factors[1 - side], x, whole.coefficient);
        if (form) {
            node_become(g, node, "", "Gelu", FUSED_OPSET);
            node_set_inputs(g, node, &x, 1);
            node_set_texts(g, node, "approximate", &form, 1);
            return;
        }
    }
}

/* ---- LayerNorm and RMSNorm ---- */

typedef struct {
    graph_edge *of; /* NULL if the edge is no mean that keeps its axes */
    /* If the mean drops its axes: what should give them back, and that after any Expand. */
    graph_edge *reshaped, *expanded;
    int64_t axes[CASTOR_MAX_RANK];
    size_t axis_count;
} mean;

static mean as_mean(graph_edge *edge) {
    mean found = {0};
    edge = past_casts(edge);
    graph_edge *reshaped = node_is(edge->producer, "Expand") ? edge->producer->in[0] : edge;
    if (node_is(reshaped->producer, "Reshape Unsqueeze")) {
        found = (mean){.reshaped = reshaped, .expanded = edge};
        edge = reshaped->producer->in[0];
    }
    const graph_node *node = edge->producer;
    if (!node_is(node, "ReduceMean") || node_int(node, "keepdims", 1) != !found.reshaped)
        return found;
    const graph_attribute *listed = node_attribute(node, "axes");
    const graph_edge *given = node_input(node, 1);
    if (given && given->secrecy == SECRECY_PUBLIC)
        found.axis_count = (size_t)castor_shape_count(&given->constant.shape);
    else if (!given && listed && listed->kind == ATTRIBUTE_INTS)
        found.axis_count = listed->count;
    if (found.axis_count == 0 || found.axis_count > CASTOR_MAX_RANK)
        return found;
    for (size_t i = 0; i < found.axis_count; i++) {
        double axis = given ? given->constant.values[i] : (double)listed->ints[i];
        if (!(fabs(axis) <= CASTOR_MAX_RANK))
            return found;
        found.axes[i] = (int64_t)axis;
    }
    found.of = past_casts(node->in[0]);
    return found;
}

/* x, if the edge is x less its mean over the axes of `like`, which go to `axes` as that mean counts
 * them. Whether axis 2 is axis -1 depends on the rank, so that is for Normalize to confirm. */
static graph_edge *centred_from(int64_t *axes, graph_edge *edge, const mean *like) {
    const graph_node *node = past_casts(edge)->producer;
    if (!node_is(node, "Sub"))
        return NULL;
    mean taken = as_mean(node->in[1]);
    bool same = !taken.reshaped && taken.of == past_casts(node->in[0]) &&
                taken.axis_count == like->axis_count;
    for (size_t i = 0; same && i < taken.axis_count; i++) {
        axes[i] = taken.axes[i];
        same = axes[i] == like->axes[i] || (axes[i] < 0) != (like->axes[i] < 0);
    }
    return same ? node->in[0] : NULL;
}

static graph_edge *squared_from(const graph_edge *edge) {
    const graph_node *node = edge ? edge->producer : NULL;
    if (!node)
        return NULL;
    bool square = (node_is(node, "Pow") && edge_unit_number(node->in[1]) == 2) ||
                  (node_is(node, "Mul") && node->in[0] == node->in[1]);
    return square ? node->in[0] : NULL;
}

/* If top / sqrt(bottom) is a normalisation, adds it ahead of `before`. */
static graph_node *add_normalize(graph *g, graph_node *before, graph_edge *top,
                                 graph_edge *bottom) {
    double epsilon = 0;
    graph_edge *variance = plus_number(&epsilon, bottom->producer);
    epsilon = variance ? epsilon : 0;
    mean spread = as_mean(variance ? variance : bottom);
    graph_edge *deviation = squared_from(spread.of);
    if (!deviation || !(epsilon >= 0))
        return NULL;
    /* The mean may have been taken off twice, once for each use. */
    int64_t centred[2 * CASTOR_MAX_RANK];
    graph_edge *x = centred_from(centred, top, &spread);
    graph_edge *again = centred_from(centred + spread.axis_count, deviation, &spread);
    bool centre = x && again && past_casts(x) == past_casts(again);
    if (!centre && past_casts(top) != past_casts(deviation))
        return NULL;
    graph_edge *in[] = {centre ? x : top, spread.reshaped, spread.expanded};
    graph_node *node = graph_add_node(g, before, FUSED_DOMAIN, "Normalize", FUSED_OPSET, in,
                                      spread.reshaped ? 3 : 1, 1);
    node_set_ints(g, node, "axes", spread.axes, spread.axis_count);
    if (centre)
        node_set_ints(g, node, "centred_axes", centred, 2 * spread.axis_count);
    node_set_floats(g, node, "epsilon", &epsilon, 1);
    return node;
}

/* The product may have a third factor, the scale. */
static void fuse_norm(graph *g, graph_node *node) {
    product whole = factorise(node, edge_number);
    if (whole.count < 2 || whole.count > 3 || whole.coefficient != 1)
        return;
    for (int top = 0; top < whole.count; top++)
        for (int root = 0; root < whole.count; root++) {
            int scale = 3 - top - root;
            if (whole.powers[top] != 1 || whole.powers[root] != -0.5 ||
                (whole.count == 3 && whole.powers[scale] != 1))
                continue;
            graph_node *norm = add_normalize(g, node, whole.factors[top], whole.factors[root]);
            if (!norm)
                continue;
            if (whole.count == 2) {
                graph_absorb(g, norm, node);
                return;
            }
            node_become(g, node, "", "Mul", FUSED_OPSET);
            node_set_inputs(g, node, (graph_edge *[]){norm->out[0], whole.factors[scale]}, 2);
            return;
        }
}

castor_status graph_fuse(graph *g) {
    for (graph_node *node = g->first; node && graph_status(g) == CASTOR_OK; node = node->next) {
        fuse_gelu(g, node);
        fuse_norm(g, node);
    }
    return graph_status(g);
}
