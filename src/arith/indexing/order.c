/* A bitonic network whose comparators all send the winner to the lower wire. The wires that would
 * fill it up to a power of two only ever lose, so they are left out. */
#include "arith/indexing/order.h"

#include <inttypes.h>

#include "arith/indexing/arrange.h"
#include "base/util.h"

typedef struct {
    value *keys, *origins; /* the live wires, along the last axis */
    int64_t *column;       /* where each wire is on that axis, or -1 once it is dropped */
    int64_t wires;
    bool last_wins;
} network;

typedef enum {
    ACROSS_BLOCKS,  /* every lower wire holds an element that came before its partner's */
    KEEPING_WINNER, /* the same, and the losers are dropped */
    WITHIN_BLOCK,   /* which came first is secret */
} layer_kind;

/* The columns of one layer's lower wires, of their partners, and of the wires with none. */
typedef struct {
    int64_t *low, *high, *idle;
    int64_t pairs, idlers;
    bool keeps_losers;
} layer;

static bool has_partner(const network *net, int64_t wire, int64_t mask) {
    return (wire ^ mask) < net->wires;
}

/* Pairs each wire with wire ^ mask, and renumbers the columns: winners, losers, then the idle. */
static bool plan_layer(layer *out, network *net, int64_t mask) {
    size_t live = (size_t)net->keys->shape.dims[net->keys->shape.rank - 1];
    out->low = builder_alloc(net->keys->builder, 3 * live, sizeof *out->low);
    if (!out->low)
        return false;
    out->high = out->low + live;
    out->idle = out->high + live;
    for (int64_t wire = 0; wire < net->wires; wire++)
        out->pairs +=
            net->column[wire] >= 0 && wire < (wire ^ mask) && has_partner(net, wire, mask);
    int64_t pair = 0, first_idle = out->keeps_losers ? 2 * out->pairs : out->pairs;
    for (int64_t wire = 0; wire < net->wires; wire++) {
        if (net->column[wire] < 0 || (wire ^ mask) < wire)
            continue;
        if (has_partner(net, wire, mask)) {
            out->low[pair] = net->column[wire];
            out->high[pair] = net->column[wire ^ mask];
            net->column[wire ^ mask] = out->keeps_losers ? out->pairs + pair : -1;
            net->column[wire] = pair++;
        } else {
            out->idle[out->idlers] = net->column[wire];
            net->column[wire] = first_idle + out->idlers++;
        }
    }
    return true;
}

static value *apply_layer(value *x, const layer *l, value *swap) {
    value *low = v_pick(x, -1, l->low, l->pairs), *high = v_pick(x, -1, l->high, l->pairs);
    value *result = v_where(swap, high, low);
    if (l->keeps_losers)
        result = v_append(result, v_where(swap, low, high), -1);
    return l->idlers ? v_append(result, v_pick(x, -1, l->idle, l->idlers), -1) : result;
}

static void exchange(network *net, int64_t mask, layer_kind kind) {
    layer l = {.keeps_losers = kind != KEEPING_WINNER};
    if (!net->keys || !plan_layer(&l, net, mask)) {
        net->keys = net->origins = NULL;
        return;
    }
    value *low = v_pick(net->keys, -1, l.low, l.pairs);
    value *high = v_pick(net->keys, -1, l.high, l.pairs);
    value *swap = net->last_wins ? v_less_equal(low, high) : v_less(low, high);
    if (kind == WITHIN_BLOCK) {
        value *high_came_first = v_less(v_pick(net->origins, -1, l.high, l.pairs),
                                        v_pick(net->origins, -1, l.low, l.pairs));
        swap = v_where(high_came_first, v_less_equal(low, high), swap);
    }
    net->keys = apply_layer(net->keys, &l, swap);
    net->origins = apply_layer(net->origins, &l, swap);
}

/* Sorts blocks of `size` that fall and then rise, or the other way round. */
static void merge_blocks(network *net, int64_t size) {
    for (int64_t mask = size / 2; mask > 0; mask /= 2)
        exchange(net, mask, WITHIN_BLOCK);
}

/* Sorts blocks of at least k wires, then merges them two by two and keeps the better half. With
 * k = 1, a `payload` may stand in for the positions. */
static value *find_top(value **positions, value *payload, value *x, int axis, int64_t k,
                       bool last_wins) {
    *positions = NULL;
    axis = v_axis(x, axis);
    if (axis < 0)
        return NULL;
    int64_t wires = x->shape.dims[axis];
    if (k < 0 || k > wires)
        return builder_refuse(x->builder, "cannot take the top %" PRId64 " of %" PRId64, k, wires);
    network net = {v_move_axis(x, axis, -1), NULL, NULL, wires, last_wins};
    net.column = builder_alloc(x->builder, (size_t)wires, sizeof *net.column);
    if (!net.keys || !net.column)
        return NULL;
    net.origins = payload ? v_move_axis(payload, axis, -1) : v_iota(x->builder, wires);
    net.origins = v_expand(net.origins, &net.keys->shape);
    for (int64_t wire = 0; wire < wires; wire++)
        net.column[wire] = wire;

    int64_t block = (int64_t)1 << ceil_log2((uint64_t)k);
    for (int64_t size = 2; size <= block; size *= 2) {
        exchange(&net, size - 1, ACROSS_BLOCKS);
        merge_blocks(&net, size / 2);
    }
    for (int64_t span = block; span < wires; span *= 2) {
        exchange(&net, span | (block - 1), KEEPING_WINNER);
        merge_blocks(&net, block);
    }
    *positions = v_move_axis(v_pick(net.origins, -1, net.column, k), -1, axis);
    return v_move_axis(v_pick(net.keys, -1, net.column, k), -1, axis);
}

value *v_top(value **positions, value *x, int axis, int64_t k) {
    return find_top(positions, NULL, x, axis, k, false);
}

value *v_arg_max(value *x, int axis, bool last) {
    value *position = NULL;
    find_top(&position, NULL, x, axis, 1, last);
    return position;
}

value *v_max_with(value **payload, value *x, int axis) {
    return *payload ? find_top(payload, *payload, x, axis, 1, false) : NULL;
}
