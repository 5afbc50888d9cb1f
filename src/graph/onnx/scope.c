/* What names stand for in the main graph, in a function's body and in a subgraph. */
#include <search.h>
#include <stdio.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "graph/onnx/importer.h"
#include "graph/proto.h"

typedef struct {
    const char *name;
    graph_edge *edge;
} binding;

static int by_name(const void *a, const void *b) {
    return strcmp(((const binding *)a)->name, ((const binding *)b)->name);
}

/* The items of the importer's trees are in the graph's memory. */
static void leave_item(void *item) {
    (void)item;
}

void tree_free(void *tree) {
    tdestroy(tree, leave_item);
}

bool scope_find(graph_edge **out, const scope *in, const char *name) {
    binding **found = tfind(&(binding){name, NULL}, &in->bindings, by_name);
    *out = found ? (*found)->edge : NULL;
    return found;
}

castor_status scope_bind(importer *self, scope *in, const char *name, graph_edge *edge) {
    binding *fresh = graph_copy(self->g, &(binding){proto_text(name), edge}, 1, sizeof *fresh);
    TRY(graph_status(self->g));
    binding **found = tsearch(fresh, &in->bindings, by_name);
    if (!found)
        return FAIL_NO_MEMORY();
    return *found == fresh ? CASTOR_OK : FAIL(CASTOR_INVALID, "'%s' is defined twice", fresh->name);
}

static castor_status own_edge(graph_edge **out, importer *self, scope *in, const char *name) {
    *out = NULL;
    if (!name || !*name || scope_find(out, in, name))
        return CASTOR_OK;
    *out = graph_add_edge(self->g, name);
    return scope_bind(self, in, name, *out);
}

castor_status scope_look_up(graph_edge **out, importer *self, scope *in, const char *name) {
    while (in->enclosing && !scope_find(out, in, proto_text(name)))
        in = in->enclosing;
    return own_edge(out, self, in, name);
}

castor_status scope_define(graph_edge **out, importer *self, scope *in, const char *name) {
    TRY(own_edge(out, self, in, name));
    if (*out && ((*out)->kind != EDGE_RESULT || (*out)->producer))
        return FAIL(CASTOR_INVALID, "'%s' is defined twice", name);
    return CASTOR_OK;
}

const AttributeProto *find_attribute(AttributeProto *const *list, size_t count, const char *name) {
    for (size_t i = 0; i < MIN(count, NODE_MAX_ATTRIBUTES); i++)
        if (strcmp(proto_text(list[i]->name), name) == 0)
            return list[i];
    return NULL;
}

const AttributeProto *scope_resolve(const scope *in, const AttributeProto *attribute) {
    const char *name = proto_text(attribute->ref_attr_name);
    if (!*name || !in->call)
        return attribute;
    const AttributeProto *given = find_attribute(in->call->attribute, in->call->n_attribute, name);
    given = given ? scope_resolve(in->caller, given) : NULL;
    return given ? given
                 : find_attribute(in->function->attribute_proto, in->function->n_attribute_proto,
                                  name);
}

const char *scope_name_of(importer *self, const scope *in, const NodeProto *node) {
    const char *name = proto_text(node->name);
    if (!*name && node->n_output)
        name = node->output[0];
    char path[256];
    snprintf(path, sizeof path, "%s%s%s", proto_text(in->name), in->name ? "/" : "", name);
    return graph_text(self->g, path);
}

static int by_source(const void *a, const void *b) {
    uintptr_t x = (uintptr_t)((const memo *)a)->source, y = (uintptr_t)((const memo *)b)->source;
    return (x > y) - (x < y);
}

castor_status memo_of(memo **out, importer *self, const void *source) {
    memo **found = tfind(&(memo){.source = source}, &self->memos, by_source);
    if (!found) {
        memo *fresh = graph_copy(self->g, &(memo){.source = source}, 1, sizeof *fresh);
        TRY(graph_status(self->g));
        found = tsearch(fresh, &self->memos, by_source);
    }
    if (!found)
        return FAIL_NO_MEMORY();
    *out = *found;
    return CASTOR_OK;
}
