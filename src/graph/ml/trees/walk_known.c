/* The same way through the tables on known values, one row at a time. It is the reference of
 * `check`. Public tables may hold anything, so all arithmetic wraps, and every index is tested. */
#include <math.h>

#include "arith/indexing/arrange.h"
#include "graph/ml/trees/tables.h"

typedef struct {
    const forest_tables *forest;
    const double *tables[FOREST_TABLES], **stages;
    int64_t tests, exits, key_count;
    int64_t *tested; /* the key of each test of the tops */
    uint64_t *keys;  /* of the row in hand */
    bool *holds;
} walker;

static uint64_t word_of(double number) {
    return (uint64_t)op_saturate(rint(number));
}

/* An integer whose low half, if it has one, lies `stride` further on. */
static uint64_t joined(const walker *self, const double *at, int64_t stride) {
    return self->forest->halves == 1 ? word_of(*at)
                                     : (word_of(*at) << HALF_BITS) + word_of(at[stride]);
}

static void make_keys(const walker *self, const double *const *parts, int64_t row) {
    const forest_tables *f = self->forest;
    uint64_t *last = self->keys, *end = self->keys, top = NARROW_TOP;
    for (size_t i = 0; i < f->part_count; i++) {
        part_kind kind = f->kinds[i];
        int64_t count = f->parts[i]->shape.dims[1];
        last = kind == PART_INTEGERS || kind == PART_NUMBERS ? end : last;
        for (int64_t k = 0; k < count; k++) {
            uint64_t word = word_of(
                ldexp(parts[i][row * count + k], kind == PART_NUMBERS ? f->finest_scale : 0));
            if (kind == PART_LOW_HALVES) {
                last[k] = (last[k] << HALF_BITS) + word;
            } else if (kind == PART_MISSING) {
                *end++ = last[k] - word * top;
                last[k] += word * top;
            } else {
                *end++ = word;
            }
        }
        top = kind == PART_LOW_HALVES ? WIDE_TOP : NARROW_TOP;
    }
}

static bool test_holds(const walker *self, int64_t key, uint64_t cut) {
    return (int64_t)(key < self->key_count ? self->keys[key] : 0) <= (int64_t)cut;
}

static uint64_t leave_top(const walker *self, int64_t tree) {
    int64_t tests = self->tests, exits = self->exits, halves = self->forest->halves;
    for (int64_t k = 0; k < tests; k++)
        self->holds[k] =
            test_holds(self, self->tested[tree * tests + k],
                       joined(self, self->tables[TOP_CUTS] + tree * halves * tests + k, tests));
    for (int64_t j = 0; j < exits; j++) {
        double misses = self->tables[TOP_MISSES][tree * exits + j];
        for (int64_t k = 0; k < tests; k++)
            misses += self->holds[k] * self->tables[TOP_PATHS][(tree * exits + j) * tests + k];
        if (misses >= 0)
            return joined(self, self->tables[TOP_EXITS] + tree * halves * exits + j, exits);
    }
    return 0;
}

/* The entry that an index names, or the first if there is none. */
static int64_t entry_at(list_shape list, uint64_t index) {
    int bits = digit_bits_for(list.runs);
    uint64_t run = index % ((uint64_t)1 << bits), entry = index >> bits;
    return run < (uint64_t)list.runs && entry < (uint64_t)list.run
               ? (int64_t)run * list.run + (int64_t)entry
               : 0;
}

static uint64_t leave_stage(const walker *self, size_t stage, int64_t tree, uint64_t index) {
    const forest_tables *f = self->forest;
    list_shape list = list_shape_of(&f->stages[stage]->shape);
    int64_t entry = entry_at(list, index), step = list.runs, place = 0;
    const double *slot = self->stages[stage] + entry / list.run +
                         (tree * list.run + entry % list.run) * slot_words(f->halves) * step;
    while (place < SLOT_TESTS) {
        uint64_t cut = joined(self, slot + (SLOT_TESTS + place) * step, SLOT_TESTS * step);
        int64_t key = entry_at(f->keys, word_of(slot[place * step]));
        place = 2 * place + (test_holds(self, key, cut) ? 1 : 2);
    }
    return joined(self, slot + (slot_exits_at(f->halves) + place - SLOT_TESTS) * step,
                  SLOT_EXITS * step);
}

static int64_t leaf_of(const walker *self, int64_t tree) {
    const forest_tables *f = self->forest;
    uint64_t taken = leave_top(self, tree);
    for (size_t i = 0; i < f->stage_count && taken % ((uint64_t)1 << f->slot_bits); i++)
        taken = leave_stage(self, i, tree, taken);
    return entry_at(list_shape_of(&f->tables[LEAF_SCORES]->shape), taken >> f->slot_bits);
}

static bool read_tables(walker *self, builder *b) {
    const forest_tables *f = self->forest;
    for (int i = 0; i < LEAF_SCORES; i++)
        self->tables[i] = v_data(f->tables[i]);
    self->stages = builder_alloc(b, f->stage_count, sizeof *self->stages);
    for (size_t i = 0; self->stages && i < f->stage_count; i++)
        self->stages[i] = v_data(f->stages[i]);
    self->tested = builder_alloc(b, (size_t)(f->trees * self->tests), sizeof *self->tested);
    self->keys = builder_alloc(b, (size_t)self->key_count, sizeof *self->keys);
    self->holds = builder_alloc(b, (size_t)self->tests, sizeof *self->holds);
    for (int64_t i = 0; self->holds && i < f->trees * self->tests; i++)
        while (self->tested[i] < self->key_count &&
               self->tables[TOP_KEYS][i * self->key_count + self->tested[i]] == 0)
            self->tested[i]++;
    return self->holds;
}

selectors forest_walk_known(const forest_tables *self) {
    builder *b = self->parts[0]->builder;
    const int64_t *paths = self->tables[TOP_PATHS]->shape.dims;
    walker w = {self, .tests = paths[2], .exits = paths[1],
                .key_count = self->tables[TOP_KEYS]->shape.dims[2]};
    const double **parts = builder_alloc(b, self->part_count, sizeof *parts);
    for (size_t i = 0; parts && i < self->part_count; i++)
        parts[i] = v_data(self->parts[i]);
    size_t count = (size_t)(self->trees * self->rows);
    double *runs = builder_alloc(b, count, sizeof *runs);
    double *entries = builder_alloc(b, count, sizeof *entries);
    if (!parts || !read_tables(&w, b))
        return (selectors){0};
    list_shape leaves = list_shape_of(&self->tables[LEAF_SCORES]->shape);
    for (int64_t row = 0; row < self->rows; row++) {
        make_keys(&w, parts, row);
        for (int64_t tree = 0; tree < self->trees; tree++) {
            int64_t leaf = leaf_of(&w, tree), run = leaf / leaves.run;
            runs[tree * self->rows + row] = (double)run;
            entries[tree * self->rows + row] = (double)(leaf % leaves.run);
        }
    }
    const castor_shape *shape = SHAPE(self->trees, self->rows);
    return (selectors){v_one_hot(v_known(b, CASTOR_INT64, shape, runs), leaves.runs),
                       v_one_hot(v_known(b, CASTOR_INT64, shape, entries), leaves.run)};
}
