/* A forest as it is stored.
 *
 * Keys. Each feature of a row is an integer *key* that orders as the feature does, and each test is
 * "key <= cut". A feature that may be missing has two keys, in which a missing value is the highest
 * and the lowest of all. Keys are *narrow*, or *wide* if any feature is a double or a computed
 * float.
 *
 * The top. The tests nearest the root are all made at once. A matrix of ones picks their keys. A
 * second matrix counts, for each *exit* of the top, the tests on the way to it that went the other
 * way, so the exit that a row takes is the one with none. A small tree is all top.
 *
 * Stages. Below the top, a row walks two levels at a time. It enters a stage at one of its *slots*,
 * which holds three tests in heap order and four exits. Slot 0 holds zeros, for a row that has
 * reached its leaf. An exit is the index of a slot of the next stage, plus that of a leaf above the
 * low `slot_bits`; one of the two is 0.
 *
 * All trees share these shapes, and all that is in the tables is secret. So the parties learn the
 * number of trees, the most tests and leaves in a top, about the most leaves in a tree, the number
 * of stages, and about the most slots that any tree has in each. */
#ifndef CASTOR_GRAPH_ML_TREES_TABLES_H
#define CASTOR_GRAPH_ML_TREES_TABLES_H

#include "arith/indexing/words.h"
#include "base/util.h"
#include "graph/op.h"

/* The magnitudes of the difference of two keys. A wide integer is stored as two halves. */
enum { NARROW_BITS = 33, WIDE_BITS = 63, HALF_BITS = 31, NARROW_EXIT_BITS = 32 };

/* The keys of a missing value. */
#define NARROW_TOP (((int64_t)1 << (NARROW_BITS - 1)) - 1)
#define WIDE_TOP (((int64_t)1 << (WIDE_BITS - 1)) - 1)

/* The node's first inputs are [rows][columns], and make the keys. The attribute `parts` says how,
 * and `columns` how many of each one's columns count. */
typedef enum {
    PART_INTEGERS,   /* are further keys */
    PART_NUMBERS,    /* are further keys, at the finest scale */
    PART_LOW_HALVES, /* make the last keys wide */
    PART_MISSING,    /* makes of the last keys those with missing values high, and then low */
    PART_KINDS
} part_kind;

enum { PART_LIMIT = 16 };
#define PART_NAMES "integers", "numbers", "low_halves", "missing"

/* The tables follow. Then comes each stage, as [trees][run][slot words][runs], and last a
 * classifier's labels. */
enum {
    TOP_KEYS,    /* [trees][tests][keys] */
    TOP_CUTS,    /* [trees][halves][tests] */
    TOP_PATHS,   /* [trees][exits][tests] */
    TOP_MISSES,  /* [trees][exits]: minus the count if no test holds, to which the paths add */
    TOP_EXITS,   /* [trees][halves][exits] */
    LEAF_SCORES, /* [trees][run][columns][runs] */
    BASE_SCORES, /* [1][columns]; for MIN and MAX a second row, which stands for no score */
    FOREST_TABLES
};

enum { STAGE_LEVELS = 2, SLOT_EXITS = 1 << STAGE_LEVELS, SLOT_TESTS = SLOT_EXITS - 1 };

/* A slot has the indices of its keys, then its cuts, then its exits. Each list of high halves comes
 * just before its low ones. */
static inline int64_t slot_exits_at(int64_t halves) {
    return SLOT_TESTS * (1 + halves);
}

static inline int64_t slot_words(int64_t halves) {
    return slot_exits_at(halves) + SLOT_EXITS * halves;
}

/* A look-up picks one of the `runs` runs of a list, and then an entry of that. */
typedef struct {
    int64_t runs, run;
} list_shape;

static inline list_shape list_shape_of(const castor_shape *table) {
    return (list_shape){table->dims[3], table->dims[1]};
}

static inline int digit_bits_for(int64_t count) {
    return MAX(ceil_log2((uint64_t)count), LEAST_ONE_HOT_BITS);
}

static inline int list_index_bits(list_shape list) {
    return digit_bits_for(list.runs) + (list.run > 1 ? digit_bits_for(list.run) : 0);
}

/* An index has the run in its low digit. */
static inline int64_t list_index(list_shape list, int64_t entry) {
    return entry / list.run + (entry % list.run << digit_bits_for(list.runs));
}

/* A node's inputs, whose shapes fit together. */
typedef struct {
    value *const *parts, *const *tables, *const *stages;
    const part_kind *kinds;
    size_t part_count, stage_count;
    int64_t rows, trees, halves;
    list_shape keys;
    int slot_bits, finest_scale;
} forest_tables;

/* Factors of 0 and 1 that pick each row's leaf: [trees][rows][runs] and [trees][rows][run]. */
typedef struct {
    value *run, *entry;
} selectors;

/* On secrets, and on known values. */
selectors forest_walk(const forest_tables *self);
selectors forest_walk_known(const forest_tables *self);

#endif
