/* Reading and writing at positions, which are public or secret. */
#include "session/operation.h"

/* In each of `lines` lines of `length` slices, `count` places. Public ones are positions among all
 * the lines' slices, or -1 for none; secret ones are rows of a one-hot matrix. */
typedef struct {
    int64_t lines, length, count;
    int64_t *positions;
    value *hot;
} places;

static bool is_index(value *index) {
    if (index->dtype != CASTOR_INT64)
        builder_refuse(index->builder, "the index is %s, and must hold integers",
                       castor_dtype_name(index->dtype));
    return index->dtype == CASTOR_INT64;
}

static int64_t *public_positions(value *index, const places *p) {
    const double *data = v_data(index);
    int64_t *positions = builder_alloc(index->builder, p->lines * p->count, sizeof *positions);
    for (int64_t j = 0; data && positions && j < p->lines * p->count; j++) {
        int64_t at = (int64_t)data[j];
        if (at < -p->length || at >= p->length) {
            builder_refuse(index->builder, "index %lld is outside an axis of %lld", (long long)at,
                           (long long)p->length);
            return NULL;
        }
        positions[j] = j / p->count * p->length + (at < 0 ? at + p->length : at);
    }
    return data ? positions : NULL;
}

/* `index` is [lines][count]. A backward pass has the one-hot matrix already, as the extra. */
static bool find_places(places *out, const terms *t, value *index, int64_t length) {
    if (!index)
        return false;
    *out = (places){index->shape.dims[0], length, index->shape.dims[1], NULL, t->extra};
    if (!out->hot && index->known)
        out->positions = public_positions(index, out);
    else if (!out->hot)
        out->hot = v_one_hot(index, length);
    return out->positions || out->hot;
}

/* From [lines][length][width] to [lines][count][width]. */
static value *pick(const places *p, value *x) {
    if (!x || p->hot)
        return v_matmul(p->hot, x);
    int64_t width = x->shape.dims[2];
    x = v_take(v_reshape(x, SHAPE(p->lines * p->length, width)), 0, p->positions,
               p->lines * p->count);
    return v_reshape(x, SHAPE(p->lines, p->count, width));
}

/* The other way, adding up what meets. */
static value *put(const places *p, value *x) {
    if (!x || p->hot)
        return v_matmul(v_move_axis(p->hot, 2, 1), x);
    int64_t width = x->shape.dims[2];
    x = formula_spread(v_reshape(x, SHAPE(p->lines * p->count, width)), 0, p->positions,
                       p->lines * p->length);
    return v_reshape(x, SHAPE(p->lines, p->length, width));
}

/* Drops each place that a later one repeats. */
static bool keep_last(places *p, builder *b) {
    int64_t *table = builder_alloc(b, p->hot ? p->count : p->lines * p->length, sizeof *table);
    if (!table)
        return false;
    if (!p->hot) {
        for (int64_t j = p->lines * p->count - 1; j >= 0; j--)
            if (table[p->positions[j]]++)
                p->positions[j] = -1;
        return true;
    }
    value *from_here = p->hot = formula_promote(p->hot, AS_NUMBERS);
    for (int64_t shift = 1; shift < p->count; shift *= 2) {
        for (int64_t j = 0; j < p->count; j++)
            table[j] = j + shift < p->count ? j + shift : -1;
        from_here = v_add(from_here, v_take(from_here, 1, table, p->count));
    }
    if (p->count > 1)
        p->hot = v_less(v_sub(from_here, p->hot), p->hot);
    return p->hot != NULL;
}

/* ---- Whole slices ---- */

static value *one_hot(terms *t) {
    if (t->with->count < 1)
        return builder_refuse(t->in[0]->builder, "the length must be at least 1");
    return is_index(t->in[0]) ? v_cast(v_one_hot(t->in[0], t->with->count), CASTOR_INT64) : NULL;
}

castor_share *castor_one_hot(const castor_share *index, int64_t length) {
    static const operation op = {"one_hot", AS_GIVEN, one_hot, NULL};
    return operation_apply(&op, OPERANDS(index), &(arguments){.count = length});
}

/* Returns the axis, or -1. */
static int find_slices(places *out, const terms *t) {
    value *x = t->in[0], *index = t->in[1];
    int axis = v_axis(x, t->with->axis);
    if (axis < 0 || !is_index(index))
        return -1;
    value *line = v_reshape(index, SHAPE(1, castor_shape_count(&index->shape)));
    return find_places(out, t, line, x->shape.dims[axis]) ? axis : -1;
}

/* Applies `move` along the middle of x, seen as [before][from][after] with the sizes of `like`. */
static value *along(value *(*move)(const places *, value *), const places *p, value *x,
                    int64_t from, value *like, int axis) {
    int64_t before = shape_span(&like->shape, 0, axis);
    int64_t after = shape_span(&like->shape, axis + 1, like->shape.rank);
    x = v_move_axis(v_reshape(x, SHAPE(before, from, after)), 1, 0);
    x = move(p, v_reshape(x, SHAPE(1, from, before * after)));
    return x ? v_move_axis(v_reshape(x, SHAPE(x->shape.dims[1], before, after)), 0, 1) : NULL;
}

static value *index_select(terms *t) {
    value *x = t->in[0], *index = t->in[1];
    places p;
    int axis = find_slices(&p, t);
    if (axis < 0)
        return NULL;
    if (x->shape.rank - 1 + index->shape.rank > CASTOR_MAX_RANK)
        return builder_refuse(x->builder, "the result would have over %d axes", CASTOR_MAX_RANK);
    castor_shape shape = {0};
    for (int i = 0; i < x->shape.rank; i++) {
        for (int j = 0; i == axis && j < index->shape.rank; j++)
            shape.dims[shape.rank++] = index->shape.dims[j];
        if (i != axis)
            shape.dims[shape.rank++] = x->shape.dims[i];
    }
    t->extra = p.hot;
    return v_reshape(along(pick, &p, x, p.length, x, axis), &shape);
}

static value *index_select_back(const terms *t, size_t operand) {
    (void)operand;
    places p;
    int axis = find_slices(&p, t);
    if (axis < 0)
        return NULL;
    return v_reshape(along(put, &p, t->gradient, p.count, t->in[0], axis), &t->in[0]->shape);
}

castor_share *castor_index_select(const castor_share *x, int axis, const castor_share *index) {
    static const operation op = {"index_select", AS_GIVEN, index_select, index_select_back};
    return operation_apply(&op, OPERANDS(x, index), &(arguments){.axis = axis});
}

/* ---- Single elements: every line along the axis has places of its own ---- */

typedef struct {
    places places;
    int axis;
    const castor_shape *whole, *index;
} elements;

/* [lines][the axis][1], of the lines that the index reaches. */
static value *to_lines(const elements *e, value *x) {
    for (int axis = 0; axis < e->index->rank; axis++)
        if (axis != e->axis)
            x = v_slice(x, axis, 0, e->index->dims[axis], 1);
    if (!x)
        return NULL;
    return v_reshape(v_move_axis(x, e->axis, -1),
                     SHAPE(e->places.lines, x->shape.dims[e->axis], 1));
}

/* Undoes to_lines, with zeros for the lines of `shape` that the index does not reach. */
static value *from_lines(const elements *e, value *x, const castor_shape *shape) {
    castor_shape moved = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        if (axis != e->axis)
            moved.dims[moved.rank++] = e->index->dims[axis];
    moved.dims[moved.rank++] = shape->dims[e->axis];
    x = v_move_axis(v_reshape(x, &moved), -1, e->axis);
    for (int axis = 0; x && axis < shape->rank; axis++) {
        castor_shape rest = x->shape;
        rest.dims[axis] = shape->dims[axis] - rest.dims[axis];
        if (rest.dims[axis] > 0)
            x = v_append(x, v_filled(x->builder, x->dtype, &rest, 0), axis);
    }
    return x;
}

static bool find_elements(elements *out, const terms *t) {
    value *x = t->in[0], *index = t->in[1];
    *out = (elements){.axis = v_axis(x, t->with->axis), &x->shape, &index->shape};
    if (out->axis < 0 || !is_index(index))
        return false;
    bool fits = index->shape.rank == x->shape.rank;
    int64_t lines = 1;
    for (int axis = 0; fits && axis < x->shape.rank; axis++)
        if (axis != out->axis) {
            fits = index->shape.dims[axis] <= x->shape.dims[axis];
            lines *= index->shape.dims[axis];
        }
    if (!fits) {
        builder_refuse(x->builder, "an index of %s does not suit %s along axis %d",
                       shape_format(&index->shape).text, shape_format(&x->shape).text, out->axis);
        return false;
    }
    index =
        v_reshape(v_move_axis(index, out->axis, -1), SHAPE(lines, index->shape.dims[out->axis]));
    return find_places(&out->places, t, index, x->shape.dims[out->axis]);
}

static value *gathered(const elements *e, value *x) {
    return from_lines(e, pick(&e->places, to_lines(e, x)), e->index);
}

static value *scattered(const elements *e, value *source) {
    return from_lines(e, put(&e->places, to_lines(e, v_expand(source, e->index))), e->whole);
}

/* x with zeros at the places, which must be distinct. */
static value *cleared(const elements *e, value *x) {
    value *one = v_scalar(x->builder, CASTOR_INT64, 1);
    return v_mul(x, v_sub(one, scattered(e, one)));
}

static value *gather(terms *t) {
    elements e;
    if (!find_elements(&e, t))
        return NULL;
    t->extra = e.places.hot;
    return gathered(&e, t->in[0]);
}

static value *gather_back(const terms *t, size_t operand) {
    (void)operand;
    elements e;
    return find_elements(&e, t) ? scattered(&e, t->gradient) : NULL;
}

castor_share *castor_gather(const castor_share *x, int axis, const castor_share *index) {
    static const operation op = {"gather", AS_GIVEN, gather, gather_back};
    return operation_apply(&op, OPERANDS(x, index), &(arguments){.axis = axis});
}

static value *scatter_add(terms *t) {
    elements e;
    if (!find_elements(&e, t))
        return NULL;
    t->extra = e.places.hot;
    return v_add(formula_promote(t->in[0], AS_NUMBERS),
                 scattered(&e, formula_promote(t->in[2], AS_NUMBERS)));
}

static value *scatter_add_back(const terms *t, size_t operand) {
    elements e;
    if (operand == 0)
        return t->gradient;
    return find_elements(&e, t) ? gathered(&e, t->gradient) : NULL;
}

/* A saved one-hot matrix has lost its repeats already. */
static bool find_distinct(elements *out, const terms *t) {
    return find_elements(out, t) && (t->extra || keep_last(&out->places, t->in[0]->builder));
}

static value *scatter(terms *t) {
    elements e;
    if (!find_distinct(&e, t))
        return NULL;
    t->extra = e.places.hot;
    value *out = v_add(cleared(&e, t->in[0]), scattered(&e, t->in[2]));
    bool booleans = t->in[0]->dtype == CASTOR_BOOL && t->in[2]->dtype == CASTOR_BOOL;
    return booleans ? v_cast(out, CASTOR_BOOL) : out;
}

static value *scatter_back(const terms *t, size_t operand) {
    elements e;
    if (!find_distinct(&e, t))
        return NULL;
    return operand == 0 ? cleared(&e, t->gradient) : gathered(&e, t->gradient);
}

#define SCATTER(name)                                                                       \
    static const operation name##_op = {#name, AS_GIVEN, name, name##_back};                \
    castor_share *castor_##name(const castor_share *x, int axis, const castor_share *index, \
                                const castor_share *source) {                               \
        return operation_apply(&name##_op, OPERANDS(x, index, source),                      \
                               &(arguments){.axis = axis});                                 \
    }                                                                                       \
    castor_status castor_##name##_(castor_share *self, int axis, const castor_share *index, \
                                   const castor_share *source) {                            \
        return operation_apply_(&name##_op, OPERANDS(self, index, source),                  \
                                &(arguments){.axis = axis});                                \
    }

SCATTER(scatter)
SCATTER(scatter_add)
