/* The one kind of If that is supported. */
#include <string.h>

#include "graph/onnx/import.h"
#include "graph/proto.h"

enum { MAX_BRANCH_BYTES = 1 << 16 };

static bool has_type(const NodeProto *node, const char *type) {
    return !*proto_text(node->domain) && strcmp(proto_text(node->op_type), type) == 0;
}

/* The branch, if it is only constants and then a node of this type that gives its one output. */
static const GraphProto *branch_of(region *memory, const AttributeProto *attribute,
                                   const char *type) {
    if (!attribute->has_g || attribute->g.len > MAX_BRANCH_BYTES)
        return NULL;
    const GraphProto *branch =
        proto_parse(memory, &graph_proto__descriptor, attribute->g.data, attribute->g.len);
    if (!branch || branch->n_node == 0 || branch->n_output != 1)
        return NULL;
    for (size_t i = 0; i + 1 < branch->n_node; i++)
        if (!has_type(branch->node[i], "Constant"))
            return NULL;
    const NodeProto *last = branch->node[branch->n_node - 1];
    bool fits = has_type(last, type) && last->n_input >= 1 && last->n_input <= 2 &&
                last->n_output == 1 && last->n_attribute <= 1 &&
                strcmp(last->output[0], proto_text(branch->output[0]->name)) == 0;
    return fits ? branch : NULL;
}

static const char *operand(const GraphProto *branch) {
    return branch->node[branch->n_node - 1]->input[0];
}

const GraphProto *squeeze_branch(region *memory, const NodeProto *node) {
    if (!has_type(node, "If") || node->n_input != 1 || node->n_output != 1)
        return NULL;
    const GraphProto *squeezed = NULL, *kept = NULL;
    for (size_t i = 0; i < node->n_attribute; i++) {
        const char *name = proto_text(node->attribute[i]->name);
        if (strcmp(name, "then_branch") == 0)
            squeezed = branch_of(memory, node->attribute[i], "Squeeze");
        else if (strcmp(name, "else_branch") == 0)
            kept = branch_of(memory, node->attribute[i], "Identity");
    }
    bool same =
        squeezed && kept && kept->n_node == 1 && strcmp(operand(squeezed), operand(kept)) == 0;
    return same ? squeezed : NULL;
}
