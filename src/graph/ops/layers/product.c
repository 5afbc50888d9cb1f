/* Matrix products and Einsum. */
#include <ctype.h>
#include <string.h>

#include "graph/ml/linear.h"
#include "graph/ops/family.h"

static value *matmul(op_context *op) {
    int left = op->in[0]->shape.rank, right = op->in[1]->shape.rank;
    if (!op_rank(op, 0, 1, CASTOR_MAX_RANK) || !op_rank(op, 1, 1, CASTOR_MAX_RANK))
        return NULL;
    op_mixes(op, 0, left - 1, left);
    op_mixes(op, 1, MAX(right - 2, 0), MAX(right - 1, 1));
    return v_matmul(op->in[0], op->in[1]);
}

static value *scaled(value *x, double factor) {
    return factor == 1 ? x : v_scale(x, factor);
}

static value *gemm(op_context *op) {
    if (!op_rank(op, 0, 2, 2) || !op_rank(op, 1, 2, 2))
        return NULL;
    int a_inner = op_int(op, "transA", 0) ? 0 : 1, b_inner = op_int(op, "transB", 0) ? 1 : 0;
    op_mixes(op, 0, a_inner, a_inner + 1);
    op_mixes(op, 1, b_inner, b_inner + 1);
    value *product =
        v_matmul(v_move_axis(op->in[0], a_inner, 1), v_move_axis(op->in[1], b_inner, 0));
    product = scaled(product, op_float(op, "alpha", 1));
    if (!op->in[2])
        return product;
    return op_shaped_like(v_add(product, scaled(op->in[2], op_float(op, "beta", 1))), product);
}

/* ---- Einsum. An axis is labelled by its letter, or in an ellipsis by a digit, 9 for the last.
 * ---- */

enum { EINSUM_OPERANDS = 16, EQUATION_BYTES = 512 };

typedef struct {
    value *x;
    char labels[CASTOR_MAX_RANK + 1];
} term;

/* Reads the labels up to the end of a term, with an ellipsis standing for `hidden` axes. */
static bool read_labels(char *labels, const char *text, size_t length, int hidden) {
    size_t count = 0;
    for (size_t i = 0; i < length; i++) {
        bool ellipsis = i + 3 <= length && memcmp(text + i, "...", 3) == 0;
        if (ellipsis ? hidden < 0 : !isalpha((unsigned char)text[i]))
            return false;
        if (count + (size_t)(ellipsis ? hidden : 1) > CASTOR_MAX_RANK)
            return false;
        if (ellipsis) {
            for (; hidden > 0; hidden--)
                labels[count++] = (char)('9' + 1 - hidden);
            hidden = -1;
            i += 2;
        } else {
            labels[count++] = text[i];
        }
    }
    labels[count] = '\0';
    return true;
}

/* With no arrow, the result has the ellipsis and then the letters that occur once, in order. */
static void implied_result(char result[EQUATION_BYTES], const char *equation) {
    size_t length = (size_t)(stpcpy(result, "...") - result);
    for (int letter = 'A'; letter <= 'z'; letter++) {
        const char *first = strchr(equation, letter);
        if (first && first == strrchr(equation, letter))
            result[length++] = (char)letter;
    }
    result[length] = '\0';
}

static bool read_equation(term *terms, term *result, op_context *op) {
    char equation[EQUATION_BYTES] = "", implied[EQUATION_BYTES];
    const char *text = op_text(op, "equation", "?");
    if (strlen(text) >= sizeof equation)
        return false;
    for (size_t length = 0; *text; text++)
        if (*text != ' ')
            equation[length++] = *text;
    char *arrow = strstr(equation, "->");
    if (arrow)
        *arrow = '\0';
    implied_result(implied, equation);

    int widest = 0;
    text = equation;
    for (size_t i = 0; i < op->in_count; i++) {
        size_t length = strcspn(text, ",");
        int rank = op->in[i]->shape.rank;
        int hidden = memchr(text, '.', length) ? rank - (int)length + 3 : 0;
        terms[i].x = op->in[i];
        if (!read_labels(terms[i].labels, text, length, hidden) ||
            (int)strlen(terms[i].labels) != rank || (text[length] == ',') != (i + 1 < op->in_count))
            return false;
        widest = MAX(widest, hidden);
        text += length + 1;
    }
    text = arrow ? arrow + 2 : implied;
    return read_labels(result->labels, text, strlen(text), widest);
}

static int axis_of(const term *t, char label) {
    const char *found = strchr(t->labels, label);
    return found ? (int)(found - t->labels) : -1;
}

static void drop_label(term *t, int axis) {
    memmove(t->labels + axis, t->labels + axis + 1, strlen(t->labels + axis));
}

/* Keeps the diagonal of two axes in place of the first. */
static value *diagonal(value *x, int first, int second) {
    int64_t length = x->shape.dims[first];
    if (x->shape.dims[second] != length)
        return builder_refuse(x->builder, "axes with one label differ in size");
    value *square = v_merge_axes(v_move_axis(x, second, first + 1), first, first + 2);
    return v_slice(square, first, 0, length, length + 1);
}

/* Leaves each label once, and only those that are `wanted`. */
static void simplify(term *t, const bool *wanted) {
    for (int axis = (int)strlen(t->labels) - 1; t->x && axis >= 0; axis--) {
        int first = axis_of(t, t->labels[axis]);
        if (first == axis && wanted[(int)t->labels[axis]])
            continue;
        t->x = first < axis ? diagonal(t->x, first, axis) : v_squeeze(v_sum(t->x, axis), axis);
        drop_label(t, axis);
    }
}

/* x's axes in the order of `labels`, which must be its own. */
static value *ordered(const term *t, const char *labels) {
    int order[CASTOR_MAX_RANK] = {0};
    for (int i = 0; labels[i]; i++)
        order[i] = axis_of(t, labels[i]);
    return v_transpose(t->x, order);
}

/* Stretches the axes that have size 1 in t and another size in `other`. */
static void stretch(term *t, const term *other) {
    castor_shape shape = t->x->shape;
    for (int i = 0; i < shape.rank; i++) {
        int axis = axis_of(other, t->labels[i]);
        if (axis >= 0 && shape.dims[i] == 1)
            shape.dims[i] = other->x->shape.dims[axis];
    }
    t->x = v_expand(t->x, &shape);
}

enum { BATCH, ROW, INNER, COLUMN, ROLES };

typedef struct {
    char labels[ROLES][CASTOR_MAX_RANK + 1];
    int count[ROLES];
} roles;

/* A term as a batch of matrices, whose sides are the axes of two roles. */
static value *as_matrices(const term *t, const roles *r, int down, int across) {
    char labels[3 * CASTOR_MAX_RANK + 1];
    stpcpy(stpcpy(stpcpy(labels, r->labels[BATCH]), r->labels[down]), r->labels[across]);
    int batch = r->count[BATCH], middle = batch + r->count[down];
    value *x = v_merge_axes(ordered(t, labels), middle, middle + r->count[across]);
    return v_merge_axes(x, batch, middle);
}

static term contract(term left, term right, const bool *wanted) {
    term result = {0};
    stretch(&left, &right);
    if (left.x)
        stretch(&right, &left);
    if (!left.x || !right.x)
        return result;
    roles r = {0};
    for (const char *label = left.labels; *label; label++) {
        int role = axis_of(&right, *label) < 0 ? ROW : wanted[(int)*label] ? BATCH : INNER;
        r.labels[role][r.count[role]++] = *label;
    }
    for (const char *label = right.labels; *label; label++)
        if (axis_of(&left, *label) < 0)
            r.labels[COLUMN][r.count[COLUMN]++] = *label;
    castor_shape shape = {.rank = r.count[BATCH] + r.count[ROW] + r.count[COLUMN]};
    if (shape.rank > CASTOR_MAX_RANK) {
        builder_refuse(left.x->builder, "a product has more than %d axes", CASTOR_MAX_RANK);
        return result;
    }
    stpcpy(stpcpy(stpcpy(result.labels, r.labels[BATCH]), r.labels[ROW]), r.labels[COLUMN]);
    for (int i = 0; i < shape.rank; i++) {
        const term *owner = axis_of(&left, result.labels[i]) >= 0 ? &left : &right;
        shape.dims[i] = owner->x->shape.dims[axis_of(owner, result.labels[i])];
    }
    value *product =
        v_matmul(as_matrices(&left, &r, ROW, INNER), as_matrices(&right, &r, INNER, COLUMN));
    result.x = v_reshape(product, &shape);
    return result;
}

/* Marks the labels of the terms from `first` to `last`, but for those of `skipped`. */
static void find_wanted(bool wanted[128], const term *terms, size_t first, size_t last,
                        size_t skipped) {
    memset(wanted, 0, 128 * sizeof *wanted);
    for (size_t i = first; i <= last; i++)
        for (const char *label = terms[i].labels; i != skipped && *label; label++)
            wanted[(int)*label] = true;
}

static value *einsum(op_context *op) {
    term terms[EINSUM_OPERANDS + 1] = {0};
    size_t count = op->in_count;
    if (count > EINSUM_OPERANDS || !read_equation(terms, &terms[count], op))
        return REFUSE(op, "the equation is malformed, or does not fit the inputs");
    bool wanted[128];
    for (size_t i = 0; i < count; i++) {
        find_wanted(wanted, terms, 0, count, i);
        simplify(&terms[i], wanted);
    }
    term product = terms[0];
    for (size_t i = 1; i < count && !op_failed(op); i++) {
        find_wanted(wanted, terms, i, count, i);
        product = contract(product, terms[i], wanted);
    }
    const char *labels = terms[count].labels;
    if (strlen(labels) != strlen(product.labels) || labels[strspn(labels, product.labels)])
        return REFUSE(op, "the equation's result has labels that no input has");
    return ordered(&product, labels);
}

static const op_row rows[] = {
    {OP("MatMul", 1, 2, 2, matmul), .rewrite = linear_recognize, .rows = ROWS_KEPT},
    {OP("Gemm", 7, 2, 3, gemm), .attributes = "alpha beta transA transB", .learnt = INPUT(2),
     .rows = ROWS_KEPT},
    {OP("Einsum", 12, 1, OP_VARIADIC, einsum), .attributes = "equation",
     .note = "Up to 16 inputs, multiplied from left to right."},
};

const op_family product_family = {"Matrix products", rows, COUNT_OF(rows)};
