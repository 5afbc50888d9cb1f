#include "graph/ml/columns/affine.h"

#include <string.h>

#include "arith/calibration/ranges.h"
#include "graph/ml/ml.h"
#include "graph/ml/scaler.h"
#include "graph/ops/expansion.h"
#include "graph/passes/fused.h"
#include "plan/fixed.h"

/* The digits lie side by side, the lowest of every column first. Factors and fills have a second
 * axis if the columns are summed. */
enum { IN_DIGITS, IN_OFFSETS, IN_FACTORS, IN_SHIFTS, IN_GUARDS, IN_MISSING, IN_FILLS, IN_PLAIN };

/* A row's guard is a rough sum of its terms, in which the range of floats ends here. */
#define GUARD_LIMIT 0x1p29

/* ---- The parties' half ---- */

/* A calibrated model can also take its numbers as they are, which suits results far from 1. */
static bool prefers_plain(const op_context *op) {
    double size = op_wants(op, 0) ? op->node->out[0]->size : 1;
    return op->in[IN_PLAIN] &&
           (op->in[IN_DIGITS]->known || (op->calibrated && (size < 0x1p-6 || size > 0x1p12)));
}

static value *differences(op_context *op) {
    value *offsets = op->in[IN_OFFSETS], *missing = op->in[IN_MISSING];
    value *gaps = v_sub(op->in[IN_DIGITS], offsets);
    if (missing) {
        value *undone = v_mul(v_unsqueeze(missing, 1),
                              v_reshape(offsets, SHAPE(DIGITS, missing->shape.dims[1])));
        gaps = v_add(gaps, v_merge_axes(undone, 1, 3));
    }
    return v_within(gaps, 2 << DIGIT_BITS);
}

/* The terms wrap around, so a result far out of range could pass for one within it. */
static value *guarded(op_context *op, value *result, value *gaps) {
    value *guard = v_matmul_within(gaps, op->in[IN_GUARDS], 0x1p61);
    value *end = op_number(guard, GUARD_LIMIT);
    value *beyond = v_add(v_less(end, guard), v_less(guard, v_neg(end)));
    return ml_unless(
        result, beyond,
        "it overflows on these inputs: a cell is too far from those that the model was fitted to");
}

static value *from_digits(op_context *op) {
    int frac = ml_finest_scale(op->frac_bits);
    value *gaps = differences(op), *factors = v_at_scale(op->in[IN_FACTORS], frac), *result = NULL;
    if (!gaps || !factors)
        return NULL;
    if (factors->known && !gaps->known)
        return REFUSE(op, "its factors cannot be public");
    bool summed = factors->shape.rank == 2;
    if (summed) {
        result = v_matmul(gaps, factors);
    } else {
        castor_shape *split = SHAPE(DIGITS, gaps->shape.dims[1] / DIGITS);
        result = v_squeeze(v_sum(v_replace_axes(v_mul(gaps, factors), 1, 2, split), 1), 1);
    }
    if (op->in[IN_MISSING])
        result = v_add(result, (summed ? v_matmul : v_mul)(op->in[IN_MISSING], op->in[IN_FILLS]));
    return guarded(op, v_add(result, op->in[IN_SHIFTS]), gaps);
}

value *affine_function(op_context *op) {
    if (!op_rank(op, IN_DIGITS, 2, 2) || !op_rank(op, IN_MISSING, 2, 2) ||
        !op_rank(op, IN_GUARDS, 1, 1))
        return NULL;
    op_mixes(op, IN_DIGITS, 1, 2);
    op_mixes(op, IN_MISSING, 1, 2);
    if (prefers_plain(op))
        return op->in[IN_PLAIN];
    builder_calibrate(op->builder, NULL);
    value *result = from_digits(op);
    builder_calibrate(op->builder, op->calibrated ? &op->node->sizes : NULL);
    return result;
}

/* ---- The owner's half ---- */

/* A column's value is (source - offset) * factor + shift, or `fill` where the source is missing. */
typedef struct {
    double offset, factor, shift, fill;
} line;

static line line_through(const column_step *last) {
    if (!last)
        return (line){0, 1, 0, NAN};
    line found = line_through(last->before);
    double number = last->operation == COLUMN_DIV ? 1 / last->number : last->number;
    if (last->operation == COLUMN_FILL && isnan(found.fill))
        found.fill = number;
    if (last->operation == COLUMN_MUL || last->operation == COLUMN_DIV)
        return (line){found.offset, found.factor * number, found.shift * number,
                      found.fill * number};
    if (last->operation == COLUMN_ADD) {
        *(found.factor == 1 ? &found.offset : &found.shift) += found.factor == 1 ? -number : number;
        found.fill += number;
    }
    return found;
}

static double number_for(const castor_array *row, size_t column, double fallback) {
    return !row ? fallback : row->values[castor_shape_count(&row->shape) == 1 ? 0 : column];
}

static line line_of(const table_view *view, size_t column, const castor_array *offsets,
                    const castor_array *factors) {
    column_step less = {view->columns[column].last, COLUMN_ADD, -number_for(offsets, column, 0), 0};
    return line_through(&(column_step){&less, COLUMN_MUL, number_for(factors, column, 1), 0});
}

/* With no shift, the terms are as small as the result. */
static line centred(line given) {
    double offset = given.offset - given.shift / given.factor;
    return fabs(offset) < 0x1p63 ? (line){offset, given.factor, 0, given.fill} : given;
}

/* Columns that are read in the same form. */
enum { GROUP_FILLED = 1, GROUP_SINGLE = 2, GROUP_COMPUTED = 4, GROUPS };

typedef struct {
    formula e;
    int kind;
    size_t count;
    table_column *columns;
    line *lines;
    size_t *places; /* in the table */
} group;

/* An encoder's results are in range, but may be NaN. */
static bool comes_in_digits(const table_column *column) {
    return column_is_given(column) ||
           (column_has_forms(column) && column_has_step(column, COLUMN_FILL));
}

static int kind_of(const table_column *column) {
    if (!comes_in_digits(column))
        return GROUP_COMPUTED;
    bool rounded = column_order_form(column) == FORM_ORDER;
    return (column_has_step(column, COLUMN_FILL) ? GROUP_FILLED : 0) | (rounded ? GROUP_SINGLE : 0);
}

static group group_of(const formula *e, const table_view *view, int kind,
                      const castor_array *offsets, const castor_array *factors) {
    size_t count = 0;
    for (size_t i = 0; i < view->count; i++)
        count += kind_of(&view->columns[i]) == kind;
    group found = {*e,
                   kind,
                   0,
                   graph_alloc(e->g, count, sizeof(table_column)),
                   graph_alloc(e->g, count, sizeof(line)),
                   graph_alloc(e->g, count, sizeof(size_t))};
    for (size_t i = 0; graph_status(e->g) == CASTOR_OK && i < view->count; i++)
        if (kind_of(&view->columns[i]) == kind) {
            found.columns[found.count] = view->columns[i];
            found.lines[found.count] = line_of(view, i, offsets, factors);
            found.places[found.count++] = i;
        }
    return found;
}

static graph_edge *group_read(const group *self, form_kind kind, int part) {
    input_form form = {kind, part, kind != FORM_MISSING && self->kind & GROUP_FILLED,
                       .single = kind != FORM_MISSING && self->kind & GROUP_SINGLE};
    return columns_read(self->e.g, self->e.node, self->columns, self->count, form, CASTOR_FLOAT64);
}

static castor_array gathered(const group *self, size_t field) {
    castor_array row = {CASTOR_FLOAT32, *SHAPE((int64_t)self->count),
                        graph_alloc(self->e.g, self->count, sizeof(double))};
    for (size_t i = 0; row.values && i < self->count; i++)
        memcpy(&row.values[i], (const char *)&self->lines[i] + field, sizeof(double));
    return row;
}

static graph_edge *stored(const group *self, const char *name, size_t field) {
    castor_array row = gathered(self, field);
    return ml_secret(self->e.g, name, &row.shape, row.values);
}

/* From the sources as numbers, which must then be in range themselves. */
static graph_edge *plain_values(const group *self, bool scaled) {
    const formula *e = &self->e;
    graph_edge *x = group_read(self, FORM_NUMBER, 0);
    if (scaled) {
        castor_array offsets = gathered(self, offsetof(line, offset));
        castor_array factors = gathered(self, offsetof(line, factor));
        x = ADD(e, "Add", scaler_add(e->g, e->node, x, &offsets, &factors),
                stored(self, "shift", offsetof(line, shift)));
    }
    if (!(self->kind & GROUP_FILLED))
        return x;
    return ADD(e, "Where", group_read(self, FORM_MISSING, 0),
               stored(self, "imputed_value_floats", offsetof(line, fill)), x);
}

/* `weights` is NULL, or has a row of `results` for each column of the table. */
typedef struct {
    const double *weights;
    int64_t results;
} mixing;

static double weight_at(const group *self, mixing by, size_t column, int64_t result) {
    return by.weights ? by.weights[(int64_t)self->places[column] * by.results + result] : 1;
}

static double largest_factor(const group *self, mixing by, size_t column) {
    double largest = 0;
    for (int64_t k = 0; k < by.results; k++) {
        double factor = fabs(self->lines[column].factor * weight_at(self, by, column, k));
        largest = factor <= largest ? largest : factor;
    }
    return largest;
}

/* A larger factor would magnify what lies below the last digit. */
static bool digits_suffice(const group *self, mixing by) {
    for (size_t i = 0; i < self->count; i++)
        if (!(largest_factor(self, by, i) <= fixed_limit(self->e.g->frac_bits)))
            return false;
    return true;
}

/* From 1/2 to 1 in magnitude, and so unlike each other that no two terms of a guard cancel. */
static double spread(size_t index) {
    double golden = fmod(0.6180339887498949 * (double)(index + 1), 1);
    return (index % 2 ? -0.5 : 0.5) * (1 + golden);
}

/* A factor that is out of range is left as 0, and trips the guard whenever its digit counts. */
static void store_column(const group *self, mixing by, size_t column, graph_edge *const *in) {
    line own = centred(self->lines[column]);
    double limit = fixed_limit(self->e.g->frac_bits), largest = largest_factor(self, by, column);
    for (int part = 0; part < DIGITS; part++) {
        size_t at = (size_t)part * self->count + column;
        double unit = ldexp(1, LEAST_DIGIT_EXPONENT + part * DIGIT_BITS);
        bool fits = largest * unit <= limit;
        in[IN_OFFSETS]->constant.values[at] =
            form_value(&(input_form){FORM_DIGIT, .part = part}, own.offset);
        in[IN_GUARDS]->constant.values[at] =
            round(GUARD_LIMIT * spread(at) * (fits ? largest * unit / limit : 8));
        for (int64_t k = 0; fits && k < by.results; k++)
            in[IN_FACTORS]->constant.values[(int64_t)at * by.results + k] =
                unit * own.factor * weight_at(self, by, column, k);
    }
    for (int64_t k = 0; k < by.results; k++) {
        double weight = weight_at(self, by, column, k);
        in[IN_SHIFTS]->constant.values[by.weights ? (size_t)k : column] += own.shift * weight;
        if (in[IN_FILLS])
            in[IN_FILLS]->constant.values[(int64_t)column * by.results + k] =
                (own.fill - own.shift) * weight;
    }
}

static graph_edge *digit_values(const group *self, mixing by, graph_edge *plain) {
    graph *g = self->e.g;
    bool suffice = digits_suffice(self, by);
    if (!suffice && plain)
        return plain;
    int64_t count = (int64_t)self->count;
    int rank = by.weights ? 2 : 1;
    graph_edge *digits[DIGITS], *in[AFFINE_INPUTS] = {[IN_PLAIN] = plain};
    for (int part = 0; part < DIGITS; part++)
        digits[part] = group_read(self, FORM_DIGIT, part);
    in[IN_DIGITS] =
        with_int(&self->e, formula_apply(&self->e, "Concat", digits, DIGITS), "axis", 1);
    in[IN_OFFSETS] = ml_secret_integers(g, "digits of offsets", SHAPE(DIGITS * count), NULL);
    in[IN_GUARDS] = ml_secret_integers(g, "guards of digits", SHAPE(DIGITS * count), NULL);
    in[IN_FACTORS] = ml_secret(g, "factors of digits",
                               &(castor_shape){rank, {DIGITS * count, by.results}}, NULL);
    in[IN_SHIFTS] = ml_secret(g, "shifts", SHAPE(by.weights ? by.results : count), NULL);
    if (self->kind & GROUP_FILLED) {
        in[IN_MISSING] = group_read(self, FORM_MISSING, 0);
        in[IN_FILLS] =
            ml_secret(g, "imputed_value_floats", &(castor_shape){rank, {count, by.results}}, NULL);
    }
    graph_node *node =
        graph_add_node(g, self->e.node, FUSED_DOMAIN, "Affine", FUSED_OPSET, in, AFFINE_INPUTS, 1);
    for (size_t i = 0; graph_status(g) == CASTOR_OK && i < self->count; i++)
        store_column(self, by, i, in);
    if (node && !suffice) {
        error_set("a column's factor is out of range: it must be within %.10g, unless the model is "
                  "calibrated (--calibrate)",
                  fixed_limit(g->frac_bits));
        node->refusal = graph_text(g, castor_error());
    }
    return node_output(node, 0);
}

static bool column_is_scaled(const table_column *column) {
    return column_has_step(column, COLUMN_ADD) || column_has_step(column, COLUMN_MUL) ||
           column_has_step(column, COLUMN_DIV);
}

bool table_is_scaled(const table_view *view) {
    for (size_t i = 0; i < view->count; i++)
        if (column_is_scaled(&view->columns[i]))
            return true;
    return false;
}

bool table_is_affine(const table_view *view) {
    bool given = false;
    for (size_t i = 0; view && i < view->count; i++) {
        const table_column *column = &view->columns[i];
        if (column_has_step(column, COLUMN_AT_LEAST) || column_has_step(column, COLUMN_AT_MOST))
            return false;
        given |= comes_in_digits(column);
    }
    return given;
}

static graph_edge *joined(const formula *e, graph_edge *left, graph_edge *right) {
    return left ? with_int(e, ADD(e, "Concat", left, right), "axis", 1) : right;
}

graph_edge *affine_values(graph *g, graph_node *before, const table_view *view,
                          const castor_array *offset, const castor_array *factor) {
    const formula *e = &(formula){g, before};
    bool scaled = offset || factor || table_is_scaled(view);
    int64_t *order = graph_alloc(g, view->count, sizeof *order), next = 0;
    graph_edge *all = NULL;
    for (int kind = 0; order && kind < GROUPS; kind++) {
        group some = group_of(e, view, kind, offset, factor);
        if (some.count == 0)
            continue;
        bool digits = scaled && kind != GROUP_COMPUTED;
        graph_edge *plain = !digits || g->to_calibrate ? plain_values(&some, scaled) : NULL;
        all = joined(e, all, digits ? digit_values(&some, (mixing){NULL, 1}, plain) : plain);
        for (size_t i = 0; i < some.count; i++)
            order[some.places[i]] = next++;
    }
    all = order ? columns_picked(e, all, view->count, order, view->count) : NULL;
    return formula_cast(e, table_shaped(e, all, &view->shape),
                        dtype_is_float(view->dtype) ? view->dtype : CASTOR_FLOAT32);
}

/* The node goes on to read the sums, and then the sources of the computed columns. */
void affine_take_sums(graph *g, graph_node *node, castor_array *weights,
                      const double **intercepts) {
    const formula *e = &(formula){g, node};
    const table_view *view = node->in[0]->table;
    if (g->to_calibrate || !table_is_affine(view) || view->shape.rank != 2 ||
        (int64_t)view->count != weights->shape.dims[0])
        return;
    mixing by = {weights->values, weights->shape.dims[1]};
    graph_edge *sums = NULL;
    for (int kind = 0; kind < GROUP_COMPUTED; kind++) {
        group some = group_of(e, view, kind, NULL, NULL);
        graph_edge *own = some.count ? digit_values(&some, by, NULL) : NULL;
        for (int64_t k = 0; own && !sums && *intercepts && k < by.results; k++)
            own->producer->in[IN_SHIFTS]->constant.values[k] += (*intercepts)[k];
        sums = sums ? expansion_plus(e, sums, own) : own;
    }
    group rest = group_of(e, view, GROUP_COMPUTED, NULL, NULL);
    int64_t rows = by.results + (int64_t)rest.count;
    castor_shape *shape = SHAPE(rows, by.results);
    if (g->status == CASTOR_OK)
        g->status = graph_fits(g, shape);
    double *kept = graph_alloc(g, (size_t)(rows * by.results), sizeof *kept);
    double *shifts = graph_alloc(g, (size_t)by.results, sizeof *shifts);
    if (graph_status(g) != CASTOR_OK)
        return;
    for (int64_t k = 0; k < by.results; k++) {
        kept[k * by.results + k] = 1;
        for (size_t i = 0; i < rest.count; i++) {
            line own = rest.lines[i];
            double weight = weight_at(&rest, by, i, k);
            kept[(by.results + (int64_t)i) * by.results + k] = own.factor * weight;
            shifts[k] += (own.shift - own.offset * own.factor) * weight;
        }
    }
    node->in[0] = rest.count ? joined(e, sums, group_read(&rest, FORM_NUMBER, 0)) : sums;
    *weights = (castor_array){weights->dtype, *shape, kept};
    *intercepts = shifts;
}
