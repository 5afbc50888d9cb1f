/* Sequences of tensors exist only during import. Each is a SequenceConstruct node, whose inputs are
 * its elements. Once its readers have been resolved, nothing needs it. */
#include <stdlib.h>
#include <string.h>

#include "graph/onnx/static_values.h"

static graph_edge *sequence_of(const resolver *r, graph_edge *const *elements, size_t count) {
    return node_output(expansion_add(&r->e, "SequenceConstruct", elements, count, 1), 0);
}

/* The position at an input, counted from the front. It must be below `end`. */
static size_t position(resolver *r, size_t input, size_t count, size_t end) {
    graph_edge *given = expansion_input(&r->e, input);
    int64_t at = given ? static_value_of(r, given) : (int64_t)end - 1;
    at += given && at < 0 ? (int64_t)count : 0;
    if (!r->obstacle && (at < 0 || at >= (int64_t)end))
        r->obstacle = "whose position is out of range";
    return r->obstacle ? 0 : (size_t)at;
}

static graph_edge *split_by_list(resolver *r, graph_edge *x, graph_edge *sizes, int64_t count) {
    graph_node *split = expansion_add(&r->e, "Split", EDGES(x, sizes), (size_t)count);
    with_int(&r->e, node_output(split, 0), "axis", node_int(r->e.node, "axis", 0));
    return split ? sequence_of(r, split->out, split->out_count) : NULL;
}

static graph_edge *split_to_sequence(resolver *r) {
    const formula *e = &r->e;
    graph_edge *x = expansion_input(e, 0), *sizes = expansion_input(e, 1);
    int64_t axis = node_int(e->node, "axis", 0);
    bool listed = sizes && static_value_of(r, ADD(e, "Size", ADD(e, "Shape", sizes))) > 0;
    int64_t size = sizes && !listed ? static_value_of(r, sizes) : 1;
    int64_t length = static_value_of(r, listed ? ADD(e, "Size", sizes) : size_along(r, x, axis));
    int64_t count = length > 0 && size > 0 ? (length - 1) / size + 1 : 0;
    if (!r->obstacle && (count < 1 || count > NODE_MAX_EDGES))
        r->obstacle = "that is empty or too long";
    if (r->obstacle)
        return NULL;
    if (listed)
        return split_by_list(r, x, sizes, count);
    graph_edge **parts = graph_alloc(e->g, (size_t)count, sizeof(graph_edge *));
    graph_edge *axes = INTS(e, axis);
    for (int64_t i = 0; parts && i < count; i++) {
        graph_edge *start = INTS(e, i * size);
        parts[i] = ADD(e, "Slice", x, start, INTS(e, i * size + MIN(size, length)), axes);
        if (!sizes && !node_int(e->node, "keepdims", 1))
            parts[i] = ADD(e, "Squeeze", parts[i], axes);
    }
    return parts ? sequence_of(r, parts, (size_t)count) : NULL;
}

/* `elements` has room for one more. */
static graph_edge *read_sequence(resolver *r, graph_edge **elements, size_t count) {
    const graph_node *node = r->e.node;
    if (node_is(node, "SequenceLength"))
        return expansion_int(&r->e, (int64_t)count);
    if (node_is(node, "ConcatFromSequence"))
        return resolver_join(r, elements, count, node_int(node, "axis", 0),
                             node_int(node, "new_axis", 0));
    bool inserts = node_is(node, "SequenceInsert");
    size_t at = position(r, inserts ? 2 : 1, count, count + inserts);
    if (!r->obstacle && inserts && (count == NODE_MAX_EDGES || !node_input(node, 1)))
        r->obstacle = "that is malformed or too long";
    if (r->obstacle || node_is(node, "SequenceAt"))
        return elements[at];
    if (!inserts) {
        memmove(elements + at, elements + at + 1, (count - at - 1) * sizeof(graph_edge *));
        return sequence_of(r, elements, count - 1);
    }
    memmove(elements + at + 1, elements + at, (count - at) * sizeof(graph_edge *));
    elements[at] = node->in[1];
    return sequence_of(r, elements, count + 1);
}

castor_status resolve_sequence(importer *self, graph_node *node) {
    resolver r = {self, .e = {self->g, node}};
    if (node_is(node, "SequenceEmpty"))
        return resolver_finish(&r, EDGES(sequence_of(&r, node->in, 0)));
    if (node_is(node, "SplitToSequence"))
        return resolver_finish(&r, EDGES(split_to_sequence(&r)));
    const graph_edge *given = past_links(node_input(node, 0));
    if (!given || !node_is(given->producer, "SequenceConstruct"))
        return CASTOR_OK;
    size_t count = given->producer->in_count;
    graph_edge **elements = calloc(count + 1, sizeof(graph_edge *));
    if (!elements)
        return FAIL_NO_MEMORY();
    memcpy(elements, given->producer->in, count * sizeof(graph_edge *));
    graph_edge *result = read_sequence(&r, elements, count);
    free(elements);
    return resolver_finish(&r, &result, 1);
}
