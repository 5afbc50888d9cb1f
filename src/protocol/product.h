/* Beaver's product, for any bilinear map: elementwise, matrices or a convolution.
 *
 * Opened: E = x - A and F = y - B, each under the mask of its own opening. A stored weight was
 * masked once by its owner, and the parties keep its F and their shares of its B.
 *
 * Party i computes x_i F + E B_i, and the dealer AB. These add up to xF + EB + AB = xy. The dealer
 * keeps AB as its own part of the result, and the next opening absorbs that as more mask.
 * If one factor is public, each role simply multiplies its part of the other by it.
 *
 * A doubled product gives 2xy, which costs a bit of the ring and lets each of two parties and the
 * dealer multiply just one pair. Its factors are in sided form. With D = A_0 - A_1, party 0 keeps
 * E + 2 A_0 = x + D, party 1 keeps E + 2 A_1 = x - D, and the dealer -D. Likewise y has G, and
 *
 *     (x + D)(y + G) + (x - D)(y - G) - 2 D G = 2xy
 *
 * So a party holds one word for each weight. Party 0's side and the dealer's add up to the factor,
 * which is how a linear step reads it. More parties do Beaver's product and double it, so a plan
 * and its results are the same on every cluster.
 *
 * Cost: one round, and 8 bytes from each party for each element of a factor that is not stored. The
 * dealer sends nothing. It multiplies one pair, and a party two, or one if it has sides.
 *
 * Privacy: only the openings are sent. All products that read one tensor in one form use its one
 * opening, and each form has a mask of its own, so a mask never hides two values. A convolution
 * opens the image, and not its overlapping patches. Sides change nobody's view: a party makes its
 * side from E and its own A_i, which it had before, and the dealer makes D from its seeds. A side
 * is never sent, since the two together give the factor. The parts of a result leave only as any
 * shares do, under the fresh mask of an opening or a fresh sharing of zero. */
#ifndef CASTOR_PROTOCOL_PRODUCT_H
#define CASTOR_PROTOCOL_PRODUCT_H

#include "base/shape.h"
#include "protocol/step.h"

/* The operands come in pairs, each laid out as x and y are. Only the first pair is required.
 * A product is doubled if it has the last, which two parties use in place of the first two. */
enum { PARTY_PAIR = 0, PARTY_SECOND_PAIR = 2, DEALER_PAIR = 4, SIDE_PAIR = 6 };

static inline bool is_doubled(const step *s) {
    return s->in[SIDE_PAIR] != 0;
}

/* Whether the roles hold sides of the factors in sided form, and not Beaver's words. */
static inline bool has_sides(int parties) {
    return parties == 2;
}

static inline int party_pairs(const step *s, int parties) {
    return s->in[PARTY_SECOND_PAIR] && !(is_doubled(s) && has_sides(parties)) ? 2 : 1;
}

/* A factor is `opened` + `mask`. The parties may also have `shares` of it. */
typedef struct {
    tensor_id opened, mask, shares;
} masked_factor;

static inline void set_pair(step *s, int pair, tensor_id x, tensor_id y) {
    s->in[pair] = x;
    s->in[pair + 1] = y;
}

/* If only y has shares, the parties compute E y_i + A_i F instead. */
static inline void set_beaver_operands(step *s, masked_factor x, masked_factor y, bool doubled) {
    if (x.shares) {
        set_pair(s, PARTY_PAIR, x.shares, y.opened);
        set_pair(s, PARTY_SECOND_PAIR, x.opened, y.mask);
    } else {
        set_pair(s, PARTY_PAIR, x.opened, y.shares);
        set_pair(s, PARTY_SECOND_PAIR, x.mask, y.opened);
    }
    set_pair(s, DEALER_PAIR, x.mask, y.mask);
    if (doubled)
        set_pair(s, SIDE_PAIR, x.opened, y.opened);
}

/* Each of the result's `words` is a sum of `depth` products. */
static inline bool describe_product(step_description *out, const step *s, int64_t words,
                                    int64_t depth, operand_rule x, operand_rule y) {
    out->out[0] = exactly(s->in[DEALER_PAIR] ? AS_SPLIT : AS_SHARE, words);
    bool doubled = is_doubled(s);
    for (int pair = PARTY_PAIR; pair <= SIDE_PAIR; pair += 2)
        if (pair == PARTY_PAIR || doubled || (pair < SIDE_PAIR && s->in[pair])) {
            if (pair == DEALER_PAIR)
                x.held = doubled ? AS_SIDE_MASK : AS_PUBLIC | AS_SPLIT | AS_MASK;
            else
                x.held = pair == SIDE_PAIR ? AS_OPENED : doubled ? ANY_MOVABLE : PARTIES_HOLD;
            y.held = x.held;
            out->in[pair] = x;
            out->in[pair + 1] = y;
        }
    out->multiply_adds = (uint64_t)words * (uint64_t)depth;
    return words > 0;
}

/* Elementwise products are not counted as multiply-adds. */
static inline bool describe_multiply(step_description *out, const step *s) {
    const walk *w = &s->params.multiply;
    castor_shape shape;
    return walk_shape(&shape, w) && describe_product(out, s, castor_shape_count(&shape), 0,
                                                     strided(0, s->params.a_offset, &shape, w->a),
                                                     strided(0, s->params.b_offset, &shape, w->b));
}

static inline bool describe_gemm(step_description *out, const step *s) {
    const gemm_params *g = &s->params.gemm;
    return describe_product(
        out, s, castor_shape_count(SHAPE(g->batch[0], g->batch[1], g->m, g->n)), g->k,
        strided(0, s->params.a_offset, SHAPE(g->batch[0], g->batch[1], g->m, g->k), g->a),
        strided(0, s->params.b_offset, SHAPE(g->batch[0], g->batch[1], g->k, g->n), g->b));
}

enum { CONV_MAX_STEP = 1 << 24 }; /* of a stride, a dilation or a pad */

static inline bool conv_settings_are_valid(const conv_params *c) {
    for (int i = 0; i < CONV_AXES; i++)
        if (!in_range(c->stride[i], 1, CONV_MAX_STEP) ||
            !in_range(c->dilation[i], 1, CONV_MAX_STEP) ||
            !in_range(c->pad[i], -CONV_MAX_STEP, CONV_MAX_STEP))
            return false;
    return c->groups >= 1 && c->channels % c->groups == 0 && c->filters % c->groups == 0;
}

static inline bool describe_conv(step_description *out, const step *s) {
    static const int64_t dense[] = {1};
    const conv_params *c = &s->params.conv;
    if (!conv_settings_are_valid(c))
        return false;
    int64_t images =
        castor_shape_count(SHAPE(c->images, c->channels, c->in[0], c->in[1], c->in[2]));
    int64_t depth = castor_shape_count(
        SHAPE(c->channels / c->groups, c->window[0], c->window[1], c->window[2]));
    return describe_product(
        out, s, castor_shape_count(SHAPE(c->images, c->filters, c->out[0], c->out[1], c->out[2])),
        depth, strided(0, s->params.a_offset, SHAPE(images), dense),
        strided(0, s->params.b_offset, SHAPE(castor_shape_count(SHAPE(c->filters, depth))), dense));
}

#endif
