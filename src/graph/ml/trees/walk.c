/* The parties' way from the keys to each tree's leaf. No place in a tree is ever opened: it is a
 * secret index, and tables are read by products with its one-hot vector. Rows are the last axis. */
#include "arith/indexing/arrange.h"
#include "graph/ml/trees/tables.h"

typedef struct {
    const forest_tables *forest;
    value *keys; /* [rows][keys] */
    int key_bits, exit_bits;
} walker;

static value *keys_of(const forest_tables *self) {
    value *done[PART_LIMIT], *last = NULL;
    size_t count = 0;
    int64_t top = NARROW_TOP;
    for (size_t i = 0; i < self->part_count; i++) {
        part_kind kind = self->kinds[i];
        value *part = words_of(self->parts[i], kind == PART_NUMBERS ? self->finest_scale : 0);
        if (kind == PART_LOW_HALVES)
            last = words_add(part, (int64_t)1 << HALF_BITS, last);
        else if (kind == PART_MISSING)
            last = v_append(words_add(last, top, part), words_add(last, -top, part), 1);
        else
            last = part;
        top = kind == PART_LOW_HALVES ? WIDE_TOP : NARROW_TOP;
        count += kind == PART_INTEGERS || kind == PART_NUMBERS;
        done[count - 1] = last;
    }
    return v_concat(done, count, 1);
}

/* `count` integers from `first` on, along axis 1. */
static value *field(const walker *self, value *words, int64_t first, int64_t count) {
    value *high = v_slice(words, 1, first, count, 1);
    if (self->forest->halves == 1)
        return high;
    return words_add(v_slice(words, 1, first + count, count, 1), (int64_t)1 << HALF_BITS, high);
}

static value *table(const walker *self, int which) {
    return words_of(self->forest->tables[which], 0);
}

/* ---- Look-ups ---- */

/* The selectors of the lowest digit of *index, [batch][count], which loses that digit. */
static value *take_digit(value **index, int64_t length, int bits) {
    int digit_bits = digit_bits_for(length);
    value *ones = words_one_hot(*index, digit_bits, length, bits);
    if (!ones)
        return NULL;
    value *numbers = v_reshape(words_of(v_iota(ones->builder, length), 0), SHAPE(1, length, 1));
    value *digit = words_matmul(v_unsqueeze(v_merge_axes(ones, 0, 2), 0), numbers, bits);
    *index = words_divided(words_add(*index, -1, v_reshape(digit, &(*index)->shape)), digit_bits);
    return ones;
}

static selectors take_index(value **index, list_shape list, int bits) {
    selectors found = {take_digit(index, list.runs, bits), NULL};
    if (list.run > 1)
        found.entry = take_digit(index, list.run, bits);
    return found;
}

/* From list[batch][run][words][runs], gives [batch][words][count]. */
static value *look_up(value *list, selectors at, int bits) {
    value *found = words_matmul(v_merge_axes(list, 1, 3), v_move_axis(at.run, 1, 2), bits);
    if (!found || list->shape.dims[1] == 1)
        return found;
    found = v_replace_axes(found, 1, 2, SHAPE(list->shape.dims[1], list->shape.dims[2]));
    return words_sum(words_mul(found, v_unsqueeze(v_move_axis(at.entry, 1, 2), 2), bits), 1);
}

/* The keys at indices of [trees][tests][rows]. */
static value *tested_keys(const walker *self, value *wanted) {
    const forest_tables *f = self->forest;
    int64_t padding = f->keys.runs * f->keys.run - self->keys->shape.dims[1];
    value *list = v_reshape(v_pad(self->keys, 1, 0, padding, PAD_ZERO),
                            SHAPE(f->rows, f->keys.runs, f->keys.run, 1));
    value *index = v_move_axis(v_merge_axes(wanted, 0, 2), 0, 1);
    selectors at = take_index(&index, f->keys, self->key_bits + 1);
    value *found = look_up(v_move_axis(list, 1, 3), at, self->key_bits + 1);
    return v_move_axis(v_reshape(found, SHAPE(f->rows, f->trees, SLOT_TESTS)), 0, 2);
}

/* ---- The top and the stages. Each gives the exits taken, as [trees][rows]. ---- */

static value *leave_top(const walker *self) {
    const forest_tables *f = self->forest;
    const int64_t *paths = f->tables[TOP_PATHS]->shape.dims;
    int count_bits = ceil_log2((uint64_t)MAX(paths[1], 2));
    value *keys = words_matmul(v_unsqueeze(v_merge_axes(table(self, TOP_KEYS), 0, 2), 0),
                               v_unsqueeze(v_move_axis(self->keys, 0, 1), 0), self->key_bits + 1);
    value *cuts = v_move_axis(field(self, table(self, TOP_CUTS), 0, 1), 1, 2);
    value *holds =
        words_nonnegative(words_add(cuts, -1, v_reshape(keys, SHAPE(f->trees, paths[2], f->rows))),
                          self->key_bits, count_bits + 1);
    value *misses = words_add(words_matmul(table(self, TOP_PATHS), holds, count_bits + 1), 1,
                              v_unsqueeze(table(self, TOP_MISSES), 2));
    value *taken = words_nonnegative(misses, count_bits, self->exit_bits);
    value *exits = words_matmul(table(self, TOP_EXITS), taken, self->exit_bits);
    return v_squeeze(field(self, exits, 0, 1), 1);
}

/* *entered, the last exit, loses the index of its slot. */
static value *leave_stage(const walker *self, value *stage, value **entered) {
    selectors at = take_index(entered, list_shape_of(&stage->shape), self->key_bits + 1);
    value *slot = look_up(words_of(stage, 0), at, self->key_bits + 1);
    value *keys = tested_keys(self, v_slice(slot, 1, 0, SLOT_TESTS, 1));
    value *holds = words_nonnegative(words_add(field(self, slot, SLOT_TESTS, SLOT_TESTS), -1, keys),
                                     self->key_bits, self->exit_bits);
    value *exits = field(self, slot, slot_exits_at(self->forest->halves), SLOT_EXITS);
    for (int64_t width = SLOT_EXITS / 2; width > 0; width /= 2) {
        value *high = v_slice(exits, 1, 1, width, 2);
        value *change = words_add(v_slice(exits, 1, 0, width, 2), -1, high);
        value *level = v_slice(holds, 1, width - 1, width, 1);
        exits = words_add(high, 1, words_mul(level, change, self->exit_bits));
    }
    return v_squeeze(exits, 1);
}

selectors forest_walk(const forest_tables *self) {
    list_shape leaves = list_shape_of(&self->tables[LEAF_SCORES]->shape);
    walker w = {self, keys_of(self), self->halves == 1 ? NARROW_BITS : WIDE_BITS,
                self->slot_bits + list_index_bits(leaves)};
    value *taken = w.keys ? leave_top(&w) : NULL, *leaf = NULL;
    for (size_t i = 0; taken && i < self->stage_count; i++) {
        value *rest = taken;
        taken = leave_stage(&w, self->stages[i], &rest);
        int taken_bits = list_index_bits(list_shape_of(&self->stages[i]->shape));
        rest = words_divided(rest, self->slot_bits - taken_bits);
        leaf = leaf ? words_add(leaf, 1, rest) : rest;
    }
    taken = words_divided(taken, self->slot_bits);
    leaf = leaf ? words_add(leaf, 1, taken) : taken;
    return take_index(&leaf, leaves, 64);
}
