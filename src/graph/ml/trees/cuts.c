/* A test of a feature as cuts of its key. The feature is a monotone function of the key, so a
 * search finds the very key at which it passes a threshold, whatever scaling lies between the two.
 */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "graph/ml/ml.h"
#include "graph/ml/trees/keys.h"

typedef struct {
    const feature_key *key;
    int finest_scale;
    int64_t last_finite, last, missing; /* keys. The lowest are their negatives. */
} key_line;

static key_line line_of(const forest_keys *keys, int32_t feature) {
    const feature_key *key = &keys->features[feature];
    key_line line = {key, keys->finest_scale, WIDE_TOP, WIDE_TOP, WIDE_TOP};
    if (key->kind == KEY_FLOAT || key->kind == KEY_INTEGER)
        line.last_finite = line.last = line.missing = NARROW_TOP;
    if (key->kind == KEY_FLOAT || key->kind == KEY_DOUBLE) {
        line.last = key->kind == KEY_FLOAT ? float_order(INFINITY) : double_order(INFINITY);
        line.last_finite = line.last - 1;
    }
    return line;
}

static double feature_of(const key_line *line, double source) {
    double x = line->key->column ? column_apply(line->key->column, source) : source;
    return line->key->single ? (float)x : x;
}

static double feature_at(const key_line *line, int64_t key) {
    switch (line->key->kind) {
    case KEY_FLOAT:
        return feature_of(line, float_of_order(key));
    case KEY_DOUBLE:
        return feature_of(line, double_of_order(key));
    case KEY_NUMBER:
        return feature_of(line, ldexp((double)key, -line->finest_scale));
    default:
        return feature_of(line, (double)key);
    }
}

static bool is_below(double x, double threshold, bool or_equal) {
    return or_equal ? x <= threshold : x < threshold;
}

/* The last finite key whose feature is on the same side of the threshold as the lowest's. */
static int64_t last_alike(const key_line *line, double threshold, bool or_equal) {
    int64_t low = -line->last_finite, end = line->last_finite + 1;
    bool side = is_below(feature_at(line, low), threshold, or_equal);
    while (end - low > 1) {
        int64_t middle = low + (end - low) / 2;
        bool alike = is_below(feature_at(line, middle), threshold, or_equal) == side;
        low = alike ? middle : low;
        end = alike ? end : middle;
    }
    return low;
}

static int by_value(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static int by_key(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

/* A set's members are sorted. */
static bool holds(const tree_node *node, double x) {
    if (isnan(x))
        return node->missing_holds || node->mode == NEQ;
    if (node->mode == MEMBER)
        return node->count && bsearch(&x, node->values, (size_t)node->count, sizeof x, by_value);
    double t = node->values[0];
    const bool outcomes[] = {
        [LEQ] = x <= t, [LT] = x<t, [GTE] = x >= t, [GT] = x> t, [EQ] = x == t, [NEQ] = x != t};
    return outcomes[node->mode];
}

static castor_status sort_members(graph *g, tree_node *node) {
    double *members = graph_alloc(g, (size_t)node->count, sizeof *members);
    TRY(graph_status(g));
    int32_t count = 0;
    for (int32_t i = 0; i < node->count; i++)
        if (!isnan(node->values[i]))
            members[count++] = node->values[i];
    qsort(members, (size_t)count, sizeof *members, by_value);
    node->values = members;
    node->count = count;
    return CASTOR_OK;
}

enum { END_KEYS = 3 };

/* Rising keys, the last of all among them, between which the test's outcome cannot change. */
static size_t find_edges(int64_t *edges, const key_line *line, const tree_node *node) {
    size_t count = 0;
    edges[count++] = -line->last;
    for (int32_t i = 0; i < node->count; i++) {
        if (node->mode != LEQ && node->mode != GT)
            edges[count++] = last_alike(line, node->values[i], false);
        if (node->mode != LT && node->mode != GTE)
            edges[count++] = last_alike(line, node->values[i], true);
    }
    if (count > 2)
        qsort(edges + 1, count - 1, sizeof *edges, by_key);
    edges[count++] = line->last_finite;
    edges[count++] = line->last;
    return count;
}

/* `cuts` has room for two for each value, and END_KEYS. Returns how many there are, at least one.
 */
static int32_t cut_node(int64_t *cuts, const key_line *line, tree_node *node) {
    size_t edges = find_edges(cuts, line, node);
    bool lowest = holds(node, feature_at(line, cuts[0])), highest = lowest;
    int32_t count = 0;
    for (size_t i = 1; i < edges; i++) {
        bool outcome = holds(node, feature_at(line, cuts[i]));
        if (outcome != highest)
            cuts[count++] = cuts[i - 1];
        highest = outcome;
    }
    bool missing = line->key->takes_missing ? holds(node, feature_of(line, NAN)) : highest;
    node->feature = missing != highest && missing == lowest ? line->key->low : line->key->high;
    if (missing != highest && missing != lowest)
        cuts[count++] = line->last;
    if (count == 0)
        cuts[count++] = line->missing;
    if (!lowest) {
        tree_node *first = node->next[0];
        node->next[0] = node->next[1];
        node->next[1] = first;
    }
    return count;
}

castor_status keys_cut(const forest_keys *self, graph *g, forest *f) {
    size_t most = 1;
    for (const tree_node *node = f->nodes; node < f->nodes + f->node_count; node++)
        most = MAX(most, (size_t)node->count);
    int64_t *cuts = graph_alloc(g, 2 * most + END_KEYS, sizeof *cuts);
    for (tree_node *node = f->nodes; node < f->nodes + f->node_count; node++) {
        if (node->height <= 1)
            continue;
        TRY(node->mode == MEMBER ? sort_members(g, node) : graph_status(g));
        key_line line = line_of(self, node->feature);
        node->count = cut_node(cuts, &line, node);
        node->cuts = graph_copy(g, cuts, (size_t)node->count, sizeof *cuts);
    }
    return graph_status(g);
}
