#include "arith/ring.h"

#include <math.h>

#include "arith/calibration/ranges.h"
#include "arith/known.h"
#include "arith/ports/alarm.h"
#include "arith/view.h"
#include "plan/fixed.h"
#include "protocol/linear.h"
#include "protocol/opening.h"
#include "protocol/product.h"
#include "protocol/resharing.h"

description description_of(value *x) {
    return (description){x->dtype, x->frac, x->bound, x->nonnegative, x->attention_masks};
}

value *described(value *x, const description *as) {
    if (!x)
        return NULL;
    struct value copy = *x;
    copy.dtype = as->dtype;
    copy.frac = as->frac;
    copy.bound = as->bound;
    copy.nonnegative = as->nonnegative;
    copy.attention_masks = as->attention_masks;
    copy.near_attention_masks |= as->attention_masks != 0;
    return value_make(&copy);
}

value *bounded(value *x, double bound, bool nonnegative) {
    x = with_size(marked_assumed(x, false), 0);
    return x ? described(x, &(description){x->dtype, x->frac, bound, nonnegative, 0}) : NULL;
}

value *marked_assumed(value *x, bool assumed) {
    if (!x || x->known || x->assumed == assumed)
        return x;
    struct value copy = *x;
    copy.assumed = assumed;
    return value_make(&copy);
}

value *assumed_at(value *x, double limit) {
    return x && x->bound >= limit ? marked_assumed(x, true) : x;
}

value *with_noise(value *x, double noise) {
    if (!x)
        return NULL;
    struct value copy = *x;
    copy.noise = noise;
    return value_make(&copy);
}

/* A result that was made like its first operand, and has y in it too. */
static value *also_from(value *result, value *y, double noise) {
    if (!result)
        return NULL;
    struct value copy = *result;
    copy.assumed |= y->assumed;
    copy.near_attention_masks |= y->near_attention_masks;
    copy.noise = noise;
    return value_make(&copy);
}

/* The size of a result that is made of x and y, or 0 if neither has one. */
static double joint_size(value *x, value *y, bool multiplied) {
    if (x->size == 0 && y->size == 0)
        return 0;
    return multiplied ? size_of(x) * size_of(y) : fmax(size_of(x), size_of(y));
}

static double noise_times(value *x, uint64_t times) {
    return x->noise * fabs((double)(int64_t)times);
}

value *marked_rounded(value *x, bool rounded) {
    if (!x || !rounded)
        return x;
    struct value copy = *x;
    copy.rounded = true;
    return value_make(&copy);
}

value *ring_constant(value *known, int frac) {
    value *distinct = v_distinct(known);
    const double *data = v_data(distinct);
    int64_t count = data ? value_count(distinct) : 0;
    uint64_t *words = data ? builder_alloc(known->builder, (size_t)count, sizeof *words) : NULL;
    if (!words)
        return NULL;
    for (int64_t i = 0; i < count; i++)
        words[i] = fixed_encode(data[i], frac);
    struct value like = *known;
    like.frac = frac;
    tensor_id tensor = builder_constant(known->builder, words, count);
    return v_expand(value_in(&like, tensor, &distinct->shape), &known->shape);
}

static holding holding_of(value *x) {
    return held_as(x->builder, x->tensor);
}

bool is_stored(value *x) {
    return holding_of(x) == HELD_OPENED || holding_of(x) == HELD_PUBLIC;
}

bool is_sided(value *x) {
    return x->mask && held_as(x->builder, x->mask) == HELD_SIDE_MASK;
}

static holding holding_of_sum(value *x, value *y) {
    return holding_of(x) == HELD_SPLIT || (y && holding_of(y) == HELD_SPLIT) ? HELD_SPLIT
                                                                             : HELD_SHARE;
}

/* A linear map of all the words of x's tensor, and of its mask if it has one. */
static value *map_words(value *x, uint64_t times) {
    x = v_covering(x);
    value *flat = v_flat(x);
    if (!flat)
        return NULL;
    int64_t count = value_count(flat);
    step s = {.kind = STEP_COMBINE, .in = {x->tensor, x->mask}};
    s.params.combine = (combine_params){{1, {count}, {1}, {1}, {1}}, times, times, 0};
    builder_step(x->builder, &s, is_sided(x) ? HELD_SPLIT : holding_of_sum(x, NULL));
    return v_unflat(with_noise(value_in(x, s.out[0], &flat->shape), noise_times(x, times)), x);
}

value *ring_shared(value *x) {
    return x && is_stored(x) ? map_words(x, 1) : x;
}

value *ring_reshared(value *x) {
    x = v_covering(ring_shared(x));
    if (!x || holding_of(x) == HELD_SHARE)
        return x;
    int64_t count = x->builder->draft->tensors[x->tensor].count;
    tensor_id shares = add_resharing(&x->builder->list, x->tensor, count, 0);
    return v_unflat(value_in(x, shares, SHAPE(count)), x);
}

static value *unmasked(value *x) {
    return x && x->mask ? ring_shared(x) : x;
}

value *ring_move(step *s, value *x, value *y, const castor_shape *shape) {
    if (x && y && !(x->mask && y->mask && is_sided(x) == is_sided(y))) {
        x = unmasked(x);
        y = unmasked(y);
        if (!y)
            return NULL;
    }
    if (!x)
        return NULL;
    holding held = !y || holding_of(x) == holding_of(y) ? holding_of(x) : holding_of_sum(x, y);
    s->in[0] = x->tensor;
    s->in[1] = y ? y->tensor : s->in[1];
    value *moved = value_in(x, builder_step(x->builder, s, held), shape);
    if (y)
        moved = with_size(also_from(moved, y, fmax(x->noise, y->noise)), joint_size(x, y, false));
    if (!moved || !x->mask)
        return moved;
    struct value weight = *moved;
    s->in[0] = x->mask;
    s->in[1] = y ? y->mask : s->in[1];
    weight.mask = builder_step(x->builder, s, held_as(x->builder, x->mask));
    return value_make(&weight);
}

static uint64_t shifted(int64_t times, int bits) {
    return bits < 64 ? (uint64_t)times << bits : 0;
}

/* A single public number needs no tensor. */
static void fold_constant(step *s, const plan *draft, int slot, uint64_t times) {
    const plan_tensor *t = &draft->tensors[s->in[slot]];
    if (t->source != FROM_CONSTANT || t->count != 1 || !s->in[1])
        return;
    combine_params *c = &s->params.combine;
    c->constant = t->words[0] * times;
    if (slot == 0) {
        s->in[0] = s->in[1];
        s->params.a_offset = s->params.b_offset;
        c->a_times = c->b_times;
        for (int i = 0; i < CASTOR_MAX_RANK; i++)
            c->walk.a[i] = c->walk.b[i];
    }
    s->in[1] = 0;
}

value *ring_combine(value *x, int64_t x_times, value *y, int64_t y_times, const description *as) {
    x = unmasked(x);
    y = unmasked(y);
    pairing both;
    if (!pair_up(&both, x, y))
        return NULL;
    step s = {.kind = STEP_COMBINE, .in = {x->tensor, y->tensor}};
    s.params.a_offset = x->offset;
    s.params.b_offset = y->offset;
    s.params.combine = (combine_params){both.walk, shifted(x_times, as->frac - x->frac),
                                        shifted(y_times, as->frac - y->frac), 0};
    double noise =
        fmax(noise_times(x, s.params.combine.a_times), noise_times(y, s.params.combine.b_times));
    fold_constant(&s, x->builder->draft, 1, s.params.combine.b_times);
    fold_constant(&s, x->builder->draft, 0, s.params.combine.a_times);
    value *sum = value_in(x, builder_step(x->builder, &s, holding_of_sum(x, y)), &both.distinct);
    sum = with_size(sum, joint_size(x, y, false));
    return v_expand(marked_rounded(described(also_from(sum, y, noise), as), y->rounded),
                    &both.shape);
}

value *ring_times(value *x, uint64_t times, const description *as) {
    return described(x && times != 1 ? map_words(x, times) : x, as);
}

value *ring_at(value *x, int frac) {
    if (!x)
        return NULL;
    description as = description_of(x);
    as.frac = frac;
    return ring_times(x, shifted(1, frac - x->frac), &as);
}

/* x with its axes in the order in which they lie in memory. `back` undoes that. */
static value *in_memory_order(value *x, int back[CASTOR_MAX_RANK]) {
    int order[CASTOR_MAX_RANK] = {0};
    for (int i = 0; i < x->shape.rank; i++) {
        back[i] = 0;
        for (int j = 0; j < x->shape.rank; j++)
            back[i] += x->strides[j] > x->strides[i] || (x->strides[j] == x->strides[i] && j < i);
        order[back[i]] = i;
    }
    return v_transpose(x, order);
}

value *ring_sum(value *x, int axis, double bound) {
    int back[CASTOR_MAX_RANK] = {0};
    x = ring_shared(x);
    x = x ? v_dense(in_memory_order(x, back)) : NULL;
    if (!x)
        return NULL;
    castor_shape shape = x->shape;
    shape.dims[back[axis]] = 1;
    step s = {.kind = STEP_SUM, .in = {x->tensor}};
    SET_PARAMS(&s, sum, axis_of(&x->shape, back[axis]));
    builder_step(x->builder, &s, holding_of(x));
    description as = {x->dtype, x->frac, bound, x->nonnegative, 0};
    double noise = x->noise * sqrt((double)x->shape.dims[back[axis]]);
    value *sum =
        with_size(value_in(x, s.out[0], &shape), x->size * (double)x->shape.dims[back[axis]]);
    return v_transpose(with_noise(described(sum, &as), noise), back);
}

value *as_factor(value *x) {
    return x && is_stored(x) ? x : v_covering(x);
}

/* The parties' shares of x's whole tensor, so that x's layout still holds. */
static value *whole_shares(value *x) {
    return ring_reshared(v_flat(x));
}

static bool is_masked_for(value *x, bool doubled) {
    return x->mask && is_sided(x) == doubled;
}

/* A stored weight whose own mask suits the product is turned into shares only if `shared`. */
static masked_factor mask_factor(value *x, bool shared, bool doubled) {
    bool ready = is_masked_for(x, doubled);
    value *shares = shared || !ready ? whole_shares(x) : NULL;
    if (ready || !shares)
        return (masked_factor){x->tensor, x->mask, shares ? shares->tensor : 0};
    opening_params whole = {
        .count = value_count(shares), .width = 64, .shared_mask = doubled ? SIDED_MASK : 1};
    masked_words o = add_opening(&x->builder->list, shares->tensor, whole);
    return (masked_factor){o.opened, o.mask, shares->tensor};
}

value *ring_sided(value *x) {
    x = as_factor(x);
    if (!x)
        return NULL;
    masked_factor opened = mask_factor(x, false, true);
    struct value sided = *x;
    sided.tensor = opened.opened;
    sided.mask = opened.mask;
    sided.input = 0;
    return value_make(&sided);
}

/* Fills in the operands of a product with one side that the parties hold whole and unmasked. */
static void set_local_operands(step *s, value *x, value *y, int plain_side) {
    value *plain = plain_side ? y : x, *other = v_flat(plain_side ? x : y);
    other = holding_of(plain) == HELD_PUBLIC ? ring_shared(other) : ring_reshared(other);
    if (!other)
        return;
    tensor_id a = plain_side ? other->tensor : plain->tensor;
    tensor_id b = plain_side ? plain->tensor : other->tensor;
    set_pair(s, PARTY_PAIR, a, b);
    if (holding_of(other) == HELD_SPLIT)
        set_pair(s, DEALER_PAIR, a, b);
}

/* How little it costs to multiply by x. */
static int plainness(value *x) {
    return holding_of(x) == HELD_PUBLIC ? 2 : is_stored(x) && !x->mask;
}

bool needs_mask(value *x) {
    return !plainness(x);
}

/* The size of a factor's words, where a secret is taken to be about 1 unless it is calibrated. */
static double typical_word(value *x) {
    double typical = x->size > 0 ? size_of(x) / 4 : fmin(x->bound, 1);
    return ldexp(holding_of(x) == HELD_PUBLIC ? x->bound : typical, x->frac);
}

value *ring_product(step *s, value *x, value *y, const castor_shape *shape, double bound,
                    bool doubled) {
    s->params.a_offset = x->offset;
    s->params.b_offset = y->offset;
    if (plainness(x) || plainness(y)) {
        set_local_operands(s, x, y, plainness(y) >= plainness(x));
    } else {
        masked_factor first = mask_factor(x, is_masked_for(y, doubled), doubled);
        set_beaver_operands(s, first, mask_factor(y, false, doubled), doubled);
    }
    builder_step(x->builder, s, HELD_SHARE);
    description as = {joint_dtype(x, y), x->frac + y->frac + doubled, bound,
                      x->nonnegative && y->nonnegative, 0};
    double noise = ldexp(fmax(x->noise * typical_word(y), y->noise * typical_word(x)), doubled);
    value *product = with_size(value_in(x, s->out[0], shape), joint_size(x, y, true));
    return described(also_from(product, y, noise), &as);
}

value *ring_multiply(value *x, value *y, double bound) {
    bool square = x == y;
    /* A few rows of a weight are cheaper to copy than the rest is to turn into shares. */
    x = v_covering(x);
    y = v_covering(y);
    pairing both;
    if (!pair_up(&both, x, y))
        return NULL;
    step s = {.kind = STEP_MULTIPLY};
    s.params.multiply = both.walk;
    value *product = ring_product(&s, x, y, &both.distinct, bound, false);
    if (square && product) {
        description as = description_of(product);
        as.nonnegative = true;
        /* A square is exact enough wherever its root is. */
        product = with_noise(described(product, &as), x->noise * x->noise * EXACT_ENOUGH);
    }
    return v_expand(product, &both.shape);
}
