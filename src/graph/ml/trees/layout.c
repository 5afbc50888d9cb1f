/* Each tree is laid out twice: first with no tables, to find their shapes, and then into them. */
#include "graph/ml/trees/layout.h"

#include <string.h>

#include "graph/ml/ml.h"

enum { MOST_STAGES = 2048, MOST_TOP_EXITS = 128 };

typedef struct {
    const tree_node *node;
    int64_t first_test;
    int side;
} turn;

typedef struct {
    graph *g;
    forest_layout *out;
    bool writing;
    int top_levels;
    int64_t key_count, halves, work;
    list_shape keys;
    int slot_bits;

    /* The most that any tree has. */
    int64_t most_tests, most_exits, most_leaves, *most_slots;

    /* Of the tree in hand. A node has its number if its `visit` is the tree's, or the stage's. */
    int64_t tree, tests, exits, leaves;
    int32_t tree_visit, stage_visit;
    turn path[MOST_TOP_EXITS];
    size_t next_stage;
    tree_node **slots, **next_slots;
    int64_t next_slot_count;
} writer;

/* ---- Shapes ---- */

/* Keeps three significant bits, so that a shape says little of the count behind it. */
static int64_t rounded_up(int64_t count) {
    int64_t unit = (int64_t)1 << MAX(ceil_log2((uint64_t)count) - 3, 0);
    return (count + unit - 1) / unit * unit;
}

/* The runs with which a look-up sends the fewest words. A second digit also costs a round. */
static list_shape cheapest_list(int64_t entries, int64_t words) {
    enum { WORDS_FOR_A_ROUND = 8 };
    list_shape best = {0};
    int64_t least = INT64_MAX;
    for (int64_t run = 1; run * run <= entries; run++) {
        int64_t runs = (entries + run - 1) / run,
                cost = ((int64_t)1 << digit_bits_for(runs)) + runs;
        if (run > 1)
            cost += ((int64_t)1 << digit_bits_for(run)) + run * (1 + 2 * words) + WORDS_FOR_A_ROUND;
        best = cost < least ? (list_shape){runs, run} : best;
        least = MIN(least, cost);
    }
    return best;
}

/* As if no two branches led to one node. Stops once there are too many exits for a top. */
static void count_unshared(const tree_node *node, int64_t *tests, int64_t *exits) {
    if (node->mode == LEAF || *exits > MOST_TOP_EXITS)
        return;
    *tests += node->count;
    *exits += 1;
    count_unshared(node->next[0], tests, exits);
    count_unshared(node->next[1], tests, exits);
}

/* Whether to make every test of every tree, rather than some 50 by look-ups. The costs are in
 * multiply-adds, of which a byte sent is worth about one. */
static bool fits_in_top(const forest *f, int64_t keys) {
    enum { TEST_COST = 50, LOOK_UP_COST = 350, TESTS_OF_A_WALK = 48 };
    int64_t most_tests = 0, most_exits = 0;
    for (size_t i = 0; i < f->tree_count; i++) {
        int64_t tests = 0, exits = 1;
        count_unshared(f->roots[i], &tests, &exits);
        most_tests = MAX(most_tests, tests);
        most_exits = MAX(most_exits, exits);
    }
    return most_exits <= MOST_TOP_EXITS &&
           most_tests * (TEST_COST + keys + most_exits) <= TESTS_OF_A_WALK * (LOOK_UP_COST + keys);
}

/* A balanced search among cuts [first, end) of a node, in `spare` nodes of one cut each. */
static tree_node *search_cuts(const tree_node *node, int32_t first, int32_t end,
                              tree_node **spare) {
    if (first == end)
        return node->next[first % 2];
    int32_t middle = first + (end - first) / 2;
    tree_node *made = (*spare)++;
    *made = (tree_node){.cuts = node->cuts + middle, .count = 1, .feature = node->feature};
    made->next[0] = search_cuts(node, first, middle, spare);
    made->next[1] = search_cuts(node, middle + 1, end, spare);
    return made;
}

/* Leaves every node one cut. Returns how many nodes there then are, or a few more. */
static size_t split_nodes(graph *g, forest *f) {
    size_t count = f->node_count;
    for (tree_node *node = f->nodes; node < f->nodes + f->node_count; node++) {
        if (node->height <= 1 || node->count == 1)
            continue;
        tree_node *spare = graph_alloc(g, (size_t)node->count, sizeof *spare);
        count += (size_t)node->count;
        if (spare)
            *node = *search_cuts(node, 0, node->count, &spare);
    }
    return count;
}

/* ---- One tree ---- */

double *list_entry(const graph_edge *list, int64_t tree, int64_t entry) {
    const int64_t *dims = list->constant.shape.dims;
    return list->constant.values + (tree * dims[1] + entry % dims[1]) * dims[2] * dims[3] +
           entry / dims[1];
}

static void put(const writer *self, double *at, int64_t stride, int64_t number) {
    int64_t high = self->halves == 1 ? number : number / ((int64_t)1 << HALF_BITS);
    *at = (double)high;
    if (self->halves == 2)
        at[stride] = (double)(number % ((int64_t)1 << HALF_BITS));
}

/* Numbers a leaf, or gives a test a slot of the next stage, unless it has one. */
static int64_t exit_to(writer *self, tree_node *node) {
    bool leaf = node->mode == LEAF;
    if (node->visit != (leaf ? self->tree_visit : self->stage_visit)) {
        node->visit = leaf ? self->tree_visit : self->stage_visit;
        node->number = (int32_t)(leaf ? self->leaves++ : self->next_slot_count++);
        if (!leaf)
            self->next_slots[node->number] = node;
    }
    self->work++;
    if (!self->writing)
        return 0;
    const graph_edge *to =
        leaf ? self->out->tables[LEAF_SCORES] : self->out->stages[self->next_stage];
    list_shape list = list_shape_of(&to->constant.shape);
    if (leaf)
        self->out->leaves[self->tree * list.runs * list.run + node->number] = node;
    return list_index(list, node->number) << (leaf ? self->slot_bits : 0);
}

static double *top_row(const writer *self, int table, int64_t row) {
    const castor_array *array = &self->out->tables[table]->constant;
    int64_t length = array->shape.rank == 3 ? array->shape.dims[2] : 1;
    return array->values + (self->tree * array->shape.dims[1] + row) * length;
}

/* Whether a key takes a node's first side is the sum of its tests, with signs by turns, plus 1 if
 * their number is even. Each turn of a path adds -1 if the key takes the other side, and else 0. */
static void write_path(const writer *self, int depth) {
    double *signs = top_row(self, TOP_PATHS, self->exits), misses = 0;
    for (const turn *each = self->path; each < self->path + depth; each++) {
        int sign = each->side == 0 ? 1 : -1;
        for (int32_t i = 0; i < each->node->count; i++)
            signs[each->first_test + i] = i % 2 ? -sign : sign;
        misses += sign * (each->node->count % 2 == 0) - (each->side == 0);
    }
    *top_row(self, TOP_MISSES, self->exits) = misses;
}

static void lay_top(writer *self, tree_node *node, int depth) {
    if (node->mode == LEAF || depth == self->top_levels) {
        int64_t target = exit_to(self, node);
        if (self->writing) {
            put(self, top_row(self, TOP_EXITS, 0) + self->exits, self->most_exits, target);
            write_path(self, depth);
        }
        self->exits++;
        return;
    }
    int64_t first = self->tests;
    self->tests += node->count;
    for (int32_t i = 0; self->writing && i < node->count; i++) {
        top_row(self, TOP_KEYS, first + i)[node->feature] = 1;
        put(self, top_row(self, TOP_CUTS, 0) + first + i, self->most_tests, node->cuts[i]);
    }
    for (int side = 0; side < 2; side++) {
        self->path[depth] = (turn){node, first, side};
        lay_top(self, node->next[side], depth + 1);
    }
}

/* A leaf that comes early stands at all the places below it. `slot` is NULL unless writing. */
static void lay_slot(writer *self, double *slot, int64_t step, tree_node *node, int64_t place) {
    if (place >= SLOT_TESTS) {
        int64_t target = exit_to(self, node);
        if (slot)
            put(self, slot + (slot_exits_at(self->halves) + place - SLOT_TESTS) * step,
                SLOT_EXITS * step, target);
        return;
    }
    if (slot && node->mode != LEAF) {
        slot[place * step] = (double)list_index(self->keys, node->feature);
        put(self, slot + (SLOT_TESTS + place) * step, SLOT_TESTS * step, node->cuts[0]);
    }
    for (int side = 0; side < 2; side++)
        lay_slot(self, slot, step, node->mode == LEAF ? node : node->next[side],
                 2 * place + 1 + side);
}

static void start_stage(writer *self, size_t stage) {
    tree_node **slots = self->next_slots;
    self->next_slots = self->slots;
    self->slots = slots;
    self->next_stage = stage;
    self->next_slot_count = 1;
    self->stage_visit++;
}

static castor_status lay_tree(writer *self, tree_node *root) {
    self->tests = self->exits = self->leaves = 0;
    self->tree_visit++;
    start_stage(self, 0);
    lay_top(self, root, 0);
    for (int64_t i = self->exits; self->writing && i < self->most_exits; i++)
        *top_row(self, TOP_MISSES, i) = -1;
    for (size_t stage = 0; self->next_slot_count > 1; stage++) {
        if (stage == MOST_STAGES || self->work > FOREST_MAX_WORK)
            break;
        int64_t count = self->next_slot_count;
        self->most_slots[stage] = MAX(self->most_slots[stage], count);
        self->out->stage_count = MAX(self->out->stage_count, stage + 1);
        start_stage(self, stage + 1);
        const graph_edge *list = self->writing ? self->out->stages[stage] : NULL;
        for (int64_t i = 1; i < count; i++)
            lay_slot(self, list ? list_entry(list, self->tree, i) : NULL,
                     list ? list->constant.shape.dims[3] : 0, self->slots[i], 0);
    }
    if (self->next_slot_count > 1 || self->work > FOREST_MAX_WORK)
        return FAIL(CASTOR_INVALID, "the trees take more than %d tests in a row, or %d in all",
                    MOST_STAGES * STAGE_LEVELS, FOREST_MAX_WORK);
    self->most_tests = MAX(self->most_tests, self->tests);
    self->most_exits = MAX(self->most_exits, self->exits);
    self->most_leaves = MAX(self->most_leaves, self->leaves);
    return CASTOR_OK;
}

/* ---- The forest ---- */

static castor_status lay_trees(writer *self, const forest *f) {
    self->work = 0;
    for (self->tree = 0; self->tree < (int64_t)f->tree_count; self->tree++)
        TRY(lay_tree(self, f->roots[self->tree]));
    return CASTOR_OK;
}

static list_shape slots_of(const writer *self, size_t stage) {
    return cheapest_list(rounded_up(self->most_slots[stage]), slot_words(1));
}

static castor_status add_tables(writer *self, int64_t trees, int64_t columns, bool wide) {
    graph *g = self->g;
    forest_layout *out = self->out;
    list_shape leaves = cheapest_list(rounded_up(self->most_leaves), columns);
    for (size_t i = 0; i < out->stage_count; i++)
        self->slot_bits = MAX(self->slot_bits, list_index_bits(slots_of(self, i)));
    int64_t halves = wide || self->slot_bits + list_index_bits(leaves) > NARROW_EXIT_BITS ? 2 : 1;
    int64_t tests = self->most_tests, exits = self->most_exits;
    self->halves = halves;
    graph_edge **tables = out->tables;
    tables[TOP_KEYS] =
        ml_secret_integers(g, "features", SHAPE(trees, tests, self->key_count), NULL);
    tables[TOP_CUTS] = ml_secret_integers(g, "thresholds", SHAPE(trees, halves, tests), NULL);
    tables[TOP_PATHS] = ml_secret_integers(g, "paths", SHAPE(trees, exits, tests), NULL);
    tables[TOP_MISSES] = ml_secret_integers(g, "path_lengths", SHAPE(trees, exits), NULL);
    tables[TOP_EXITS] = ml_secret_integers(g, "branches", SHAPE(trees, halves, exits), NULL);
    tables[LEAF_SCORES] =
        ml_secret(g, "scores", SHAPE(trees, leaves.run, columns, leaves.runs), NULL);
    out->leaves = graph_alloc(g, (size_t)(trees * leaves.runs * leaves.run), sizeof(tree_node *));
    out->stages = graph_alloc(g, out->stage_count, sizeof(graph_edge *));
    for (size_t i = 0; out->stages && i < out->stage_count; i++) {
        list_shape slots = slots_of(self, i);
        out->stages[i] = ml_secret_integers(
            g, "subtrees", SHAPE(trees, slots.run, slot_words(halves), slots.runs), NULL);
    }
    return graph_status(g);
}

castor_status forest_lay_out(forest_layout *out, graph *g, forest *f, const forest_keys *keys,
                             int64_t columns) {
    enum { TOP_LEVELS = 4, MANY_KEYS = 2048 };
    bool whole = fits_in_top(f, keys->key_count);
    size_t nodes = whole ? 0 : split_nodes(g, f);
    writer self = {g,
                   out,
                   .top_levels = whole                         ? MOST_TOP_EXITS
                                 : keys->key_count < MANY_KEYS ? TOP_LEVELS
                                                               : 1,
                   .key_count = keys->key_count,
                   .keys = cheapest_list(keys->key_count, 1),
                   .most_tests = 1,
                   .most_slots = graph_alloc(g, MOST_STAGES, sizeof(int64_t)),
                   .slots = graph_alloc(g, nodes + 1, sizeof(tree_node *)),
                   .next_slots = graph_alloc(g, nodes + 1, sizeof(tree_node *))};
    TRY(graph_status(g));
    *out = (forest_layout){.key_run = self.keys.run};
    TRY(lay_trees(&self, f));
    TRY(add_tables(&self, (int64_t)f->tree_count, columns, keys->wide));
    self.writing = true;
    return lay_trees(&self, f);
}
