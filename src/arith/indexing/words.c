/* A word's `frac` counts low bits that are zeros, as a doubled product leaves one. The other factor
 * of a product must be right in that bit too, so zeros and ones are dealt with one bit to spare. */
#include "arith/indexing/words.h"

#include "arith/indexing/arrange.h"
#include "arith/ports/alarm.h"
#include "arith/scale.h"
#include "arith/view.h"
#include "base/util.h"
#include "plan/fixed.h"
#include "protocol/product.h"

/* The bound keeps a join from rescaling. */
static value *as_words(value *x, int frac) {
    if (!x)
        return NULL;
    struct value words = {x->builder,          CASTOR_INT64,    x->shape,     .offset = x->offset,
                          .tensor = x->tensor, .mask = x->mask, .frac = frac, .bound = 1};
    memcpy(words.strides, x->strides, sizeof words.strides);
    return value_make(&words);
}

static int width_for(int bits) {
    return MIN((bits + 7) / 8 * 8, 64);
}

value *words_of(value *x, int frac) {
    if (x && !value_count(x))
        return builder_refuse(x->builder, "a table is empty");
    if (x && x->known)
        return as_words(ring_constant(admitted(x, fixed_largest(frac)), frac), 0);
    return as_words(range_tested(v_at_scale(x, frac)), 0);
}

value *words_add(value *x, int64_t times, value *y) {
    if (!x || !y)
        return NULL;
    description as = {CASTOR_INT64, MAX(x->frac, y->frac), 1, false, 0};
    return ring_combine(x, 1, y, times, &as);
}

value *words_divided(value *x, int bits) {
    return x ? as_words(x, x->frac + bits) : NULL;
}

value *words_sum(value *x, int axis) {
    return v_squeeze(x && x->shape.dims[axis] > 1 ? ring_sum(x, axis, 1) : x, axis);
}

/* ---- Products ---- */

static int64_t tensor_words(value *x) {
    return x->builder->draft->tensors[x->tensor].count;
}

/* x covers its tensor, unless it is stored. */
static value *among_parties(value *x, int width) {
    if (held_as(x->builder, x->tensor) != HELD_SPLIT)
        return x;
    struct value shares = *x;
    shares.tensor = add_resharing(&x->builder->list, x->tensor, tensor_words(x), width);
    return value_make(&shares);
}

static masked_factor masked(value *x, int width, bool doubled) {
    if (x->mask)
        return (masked_factor){x->tensor, x->mask, 0};
    opening_params low = {
        .count = tensor_words(x), .width = width, .shared_mask = doubled ? SIDED_MASK : 1};
    masked_words o = add_opening(&x->builder->list, x->tensor, low);
    return (masked_factor){o.opened, o.mask, x->tensor};
}

/* `s` has its kind and the operands' layout. */
static value *product(step *s, value *x, value *y, const castor_shape *shape, int bits) {
    int frac = x->frac + y->frac, width = width_for(bits + frac);
    x = among_parties(x, width);
    y = among_parties(y, width);
    if (!x || !y)
        return NULL;
    if (!needs_mask(x) || !needs_mask(y) || (x->mask && y->mask))
        return as_words(ring_product(s, x, y, shape, 1, false), frac);
    bool doubled = is_sided(x) || is_sided(y);
    s->params.a_offset = x->offset;
    s->params.b_offset = y->offset;
    masked_factor first = masked(x, width, doubled);
    set_beaver_operands(s, first, masked(y, width, doubled), doubled);
    return as_words(value_in(x, builder_step(x->builder, s, HELD_SHARE), shape), frac + doubled);
}

value *words_mul(value *x, value *y, int bits) {
    x = v_covering(x);
    y = v_covering(y);
    pairing both;
    if (!pair_up(&both, x, y))
        return NULL;
    step s = {.kind = STEP_MULTIPLY};
    s.params.multiply = both.walk;
    return v_expand(product(&s, x, y, &both.distinct, bits), &both.shape);
}

value *words_matmul(value *x, value *y, int bits) {
    x = as_factor(x);
    y = as_factor(y);
    if (!x || !y)
        return NULL;
    const int64_t *left = x->shape.dims, *right = y->shape.dims;
    if (x->shape.rank != 3 || y->shape.rank != 3 || left[0] != right[0] || left[2] != right[1])
        return builder_refuse(x->builder, "matrices of shapes %s and %s cannot be multiplied",
                              shape_format(&x->shape).text, shape_format(&y->shape).text);
    step s = {.kind = STEP_GEMM};
    s.params.gemm = (gemm_params){{1, left[0]}, left[1], right[2], left[2], {0}, {0}};
    for (int i = 0; i < 3; i++) {
        s.params.gemm.a[i + 1] = x->strides[i];
        s.params.gemm.b[i + 1] = y->strides[i];
    }
    return product(&s, x, y, SHAPE(left[0], left[1], right[2]), bits);
}

/* ---- What follows from an opening ---- */

static opening open_lowest(value *x, int bits) {
    if (x && bits + x->frac > 64)
        x = builder_refuse(x->builder, "an integer is wider than the ring");
    return open_low_bits(x, x ? bits + x->frac : 0);
}

value *words_nonnegative(value *x, int magnitude_bits, int bits) {
    opening o = open_lowest(x, magnitude_bits + 1);
    if (!o.view)
        return NULL;
    step_list *to = &x->builder->list;
    masked_bits sign = add_comparison(to, &o.words, x->frac, magnitude_bits, &(uint64_t){0}, 1);
    tensor_id shares = add_bit_shares(to, &sign, width_for(bits + 1));
    return v_unflat(as_words(value_in(x, shares, SHAPE(o.words.count)), 0), o.view);
}

value *words_one_hot(value *x, int index_bits, int64_t length, int bits) {
    opening o = open_lowest(v_dense(x), index_bits);
    if (!o.view)
        return NULL;
    tensor_id shares =
        add_one_hot(&x->builder->list, &o.words, index_bits, x->frac, width_for(bits + 1));
    value *all = value_in(x, shares, SHAPE(o.words.count, (int64_t)1 << index_bits));
    return v_replace_axes(v_slice(as_words(all, 0), 1, 0, length, 1), 0, 1, &x->shape);
}
