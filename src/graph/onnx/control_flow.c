/* If, Loop and Scan. A plan has no jumps, so the importer takes the branch and unrolls the loop. */
#include <stdio.h>
#include <string.h>

#include "graph/onnx/batching.h"
#include "graph/onnx/static_values.h"
#include "graph/passes/fused.h"
#include "graph/proto.h"

/* One Concat joins what the runs give. */
enum { MOST_RUNS = NODE_MAX_EDGES };

typedef struct {
    resolver r;
    scope *in;
    const NodeProto *source;
} control;

static castor_status malformed(const control *self, const char *what) {
    node_blame(self->r.e.node, FAIL(CASTOR_INVALID, "its %s is missing or does not fit", what));
    return CASTOR_INVALID;
}

static castor_status read_subgraph(const GraphProto **out, control *self, const char *name) {
    importer *im = self->r.importer;
    const AttributeProto *attribute =
        find_attribute(self->source->attribute, self->source->n_attribute, name);
    if (!attribute || !attribute->has_g)
        return malformed(self, name);
    memo *last = NULL;
    TRY(memo_of(&last, im, attribute));
    if (!last->subgraph)
        last->subgraph =
            region_unpack(&im->subgraphs, proto_budget(im->size), &graph_proto__descriptor,
                          attribute->g.data, attribute->g.len);
    *out = last->subgraph;
    return *out && (*out)->n_output <= NODE_MAX_EDGES ? CASTOR_OK : malformed(self, name);
}

static castor_status add_in_scope(graph_edge **results, importer *im, scope *inner,
                                  const GraphProto *body, graph_edge *const *arguments) {
    for (size_t i = 0; arguments && i < body->n_input; i++)
        TRY(scope_bind(im, inner, body->input[i]->name, arguments[i]));
    TRY(import_body(im, inner, body));
    for (size_t i = 0; i < body->n_output; i++) {
        TRY(import_count_node(im));
        TRY(scope_look_up(&results[i], im, inner, body->output[i]->name));
        results[i] = past_links(results[i]);
    }
    return CASTOR_OK;
}

/* Adds one run of a subgraph, with an argument for each of its inputs. */
static castor_status add_run(graph_edge **results, control *self, const GraphProto *body,
                             graph_edge *const *arguments, int64_t run) {
    if (self->in->depth == MAX_NESTING)
        return FAIL(CASTOR_INVALID, "its subgraphs lie more than %d deep", MAX_NESTING);
    char name[256];
    snprintf(name, sizeof name, "%s/%" PRId64, self->r.e.node->name, run);
    scope inner = *self->in;
    inner.bindings = NULL;
    inner.enclosing = self->in;
    inner.name = name;
    inner.depth++;
    castor_status status = add_in_scope(results, self->r.importer, &inner, body, arguments);
    tree_free(inner.bindings);
    return status;
}

static graph_edge **edge_list(const control *self, size_t count) {
    return graph_alloc(self->r.e.g, count, sizeof(graph_edge *));
}

/* ---- If ---- */

/* Whether the branch is only constants, and then a node of this type that gives its one output. */
static bool is_one_node(const GraphProto *branch, const char *type) {
    for (size_t i = 0; i < branch->n_node; i++)
        if (*proto_text(branch->node[i]->domain) ||
            strcmp(proto_text(branch->node[i]->op_type),
                   i + 1 < branch->n_node ? "Constant" : type) != 0)
            return false;
    const NodeProto *last = branch->n_node ? branch->node[branch->n_node - 1] : NULL;
    return last && last->n_input >= 1 && last->n_output == 1 && branch->n_output == 1 &&
           strcmp(last->output[0], proto_text(branch->output[0]->name)) == 0;
}

/* TorchScript writes squeeze(axis) on a free size as an If between Squeeze and Identity. Each job
 * decides that one for itself. */
static bool squeezes_if_it_can(const GraphProto *then, const GraphProto *otherwise) {
    return is_one_node(then, "Squeeze") && is_one_node(otherwise, "Identity") &&
           otherwise->n_node == 1 &&
           strcmp(then->node[then->n_node - 1]->input[0], otherwise->node[0]->input[0]) == 0;
}

static castor_status add_squeeze_if(control *self, const GraphProto *then) {
    graph_edge *result = NULL;
    TRY(add_run(&result, self, then, NULL, 0));
    const graph_node *squeeze = result ? result->producer : NULL;
    if (!squeeze || !node_is(squeeze, "Squeeze"))
        return malformed(self, "then_branch");
    graph_edge *in[] = {node_input(squeeze, 0), node_input(squeeze, 1), self->r.e.node->in[0]};
    graph_node *added = graph_add_node(self->r.e.g, self->r.e.node, FUSED_DOMAIN, "SqueezeIf",
                                       squeeze->opset, in, COUNT_OF(in), 1);
    if (added)
        added->attributes = squeeze->attributes;
    return resolver_finish(&self->r, EDGES(node_output(added, 0)));
}

static castor_status resolve_if(control *self) {
    const GraphProto *then = NULL, *otherwise = NULL;
    TRY(read_subgraph(&then, self, "then_branch"));
    TRY(read_subgraph(&otherwise, self, "else_branch"));
    if (self->r.e.node->in_count != 1)
        return malformed(self, "condition");
    if (squeezes_if_it_can(then, otherwise))
        return add_squeeze_if(self, then);
    const GraphProto *taken = static_value_of(&self->r, self->r.e.node->in[0]) ? then : otherwise;
    graph_edge **results = edge_list(self, taken->n_output);
    TRY(graph_status(self->r.e.g));
    if (!self->r.obstacle)
        TRY(add_run(results, self, taken, NULL, 0));
    return resolver_finish(&self->r, results, taken->n_output);
}

/* ---- Loop and Scan. A body takes its arguments, of which some are carried from the first results
 * of its last run. Its other results are stacked. ---- */

typedef struct {
    const GraphProto *body;
    size_t first_carried, carried; /* among the arguments */
    graph_edge **arguments, **results;
    graph_edge ***stacks; /* by result, then by run */
    int64_t runs;
} loop;

static castor_status start_loop(loop *out, control *self, size_t first_carried, size_t uncarried) {
    const graph_node *node = self->r.e.node;
    *out = (loop){.first_carried = first_carried};
    TRY(read_subgraph(&out->body, self, "body"));
    size_t count = out->body->n_input;
    if (count != self->source->n_input || count < uncarried ||
        count - uncarried > out->body->n_output)
        return malformed(self, "body");
    out->carried = count - uncarried;
    out->arguments = edge_list(self, count);
    out->results = edge_list(self, out->body->n_output);
    out->stacks = graph_alloc(self->r.e.g, out->body->n_output, sizeof *out->stacks);
    TRY(graph_status(self->r.e.g));
    for (size_t i = 0; i < count; i++)
        out->arguments[i] = node_input(node, i);
    return CASTOR_OK;
}

static castor_status run_once(loop *l, control *self) {
    if (l->runs == MOST_RUNS)
        return node_blame(self->r.e.node, FAIL(CASTOR_INVALID, "it runs over %d times", MOST_RUNS));
    TRY(add_run(l->results, self, l->body, l->arguments, l->runs));
    memcpy(l->arguments + l->first_carried, l->results, l->carried * sizeof(graph_edge *));
    for (size_t i = l->carried; i < l->body->n_output; i++) {
        l->stacks[i] =
            region_grow(&self->r.e.g->memory, l->stacks[i], (size_t)l->runs, sizeof(graph_edge *));
        if (!l->stacks[i])
            return FAIL(CASTOR_INVALID, "its graph: %s", castor_error());
        l->stacks[i][l->runs] = l->results[i];
    }
    l->runs++;
    return CASTOR_OK;
}

/* An entry of one of Scan's lists of axes and directions, which is 0 unless given. */
static int64_t setting(const control *self, const char *name, size_t index) {
    const graph_attribute *list = node_attribute(self->r.e.node, name);
    return list && list->kind == ATTRIBUTE_INTS && index < list->count ? list->ints[index] : 0;
}

/* The node's outputs are the results from number `first` on. */
static castor_status finish_loop(loop *l, control *self, size_t first) {
    memcpy(l->results, l->arguments + l->first_carried, l->carried * sizeof(graph_edge *));
    for (size_t i = l->carried; i < l->body->n_output; i++) {
        graph_edge **parts = l->stacks[i];
        for (int64_t run = 0;
             setting(self, "scan_output_directions", i - l->carried) && run < l->runs / 2; run++) {
            graph_edge *early = parts[run];
            parts[run] = parts[l->runs - 1 - run];
            parts[l->runs - 1 - run] = early;
        }
        l->results[i] = resolver_join(&self->r, parts, (size_t)l->runs,
                                      setting(self, "scan_output_axes", i - l->carried), true);
    }
    return resolver_finish(&self->r, l->results + first, l->body->n_output - first);
}

static castor_status resolve_loop(control *self) {
    enum { COUNT, CONDITION };
    const formula *e = &self->r.e;
    loop l;
    TRY(start_loop(&l, self, CONDITION, 1));
    if (l.carried == 0)
        return malformed(self, "body");
    int64_t most = l.arguments[COUNT] ? static_value_of(&self->r, l.arguments[COUNT]) : INT64_MAX;
    bool conditional = l.arguments[CONDITION];
    if (!conditional)
        l.arguments[CONDITION] = graph_add_constant(e->g, e->node->name, CASTOR_BOOL, SCALAR_SHAPE,
                                                    &(double){1}, SECRECY_PUBLIC);
    while (l.runs < most && static_value_of(&self->r, l.arguments[CONDITION])) {
        l.arguments[COUNT] = expansion_int(e, l.runs);
        TRY(run_once(&l, self));
    }
    /* ONNX then ignores the body's condition, and onnxruntime does not. */
    if (!conditional && l.runs < most && !self->r.obstacle)
        self->r.obstacle = "that stops early with no condition given";
    return finish_loop(&l, self, 1);
}

static graph_edge *slice_of(const control *self, size_t input, int64_t axis, int64_t at) {
    const formula *e = &self->r.e;
    graph_edge *slice = ADD(e, "Gather", expansion_input(e, input), expansion_int(e, at));
    return with_int(e, slice, "axis", axis);
}

static bool has_usual_settings(const graph_node *scan) {
    for (const graph_attribute *each = scan->attributes; each; each = each->next)
        for (size_t i = 0; each->kind == ATTRIBUTE_INTS && i < each->count; i++)
            if (each->ints[i] != 0 && strcmp(each->name, "num_scan_inputs") != 0)
                return false;
    return true;
}

/* skl2onnx scans the rows that a model was fitted to, for their distances, and carries its state
 * unchanged. Such a Scan needs no unrolling. Sets *done if it has been resolved. */
static castor_status batch_scan(bool *done, loop *l, control *self) {
    graph *g = self->r.e.g;
    size_t count = l->body->n_input;
    graph_edge **arguments = graph_copy(g, l->arguments, count, sizeof(graph_edge *));
    first_run run = {g->last, .first_edge = g->edge_count, .declared = l->body->input,
                     .arguments = arguments, .argument_count = count};
    TRY(graph_status(g));
    for (size_t i = l->carried; i < count; i++)
        arguments[i] = slice_of(self, i, 0, 0);
    TRY(add_run(l->results, self, l->body, arguments, 0));
    run.edge_count = g->edge_count - run.first_edge;
    run.stacked = edge_list(self, run.edge_count);
    TRY(graph_status(g));
    for (size_t i = l->carried; i < count; i++)
        run.stacked[arguments[i]->id - run.first_edge] = l->arguments[i];
    *done = batch_run(&self->r, &run);
    for (size_t i = 0; i < l->body->n_output; i++) {
        l->results[i] = i < l->carried ? l->results[i] : stacked_of(&run, l->results[i]);
        *done &= l->results[i] && (i >= l->carried || l->results[i] == past_links(arguments[i]));
    }
    return *done ? resolver_finish(&self->r, l->results, l->body->n_output) : graph_status(g);
}

static castor_status resolve_scan(control *self) {
    const formula *e = &self->r.e;
    int64_t scanned = node_int(e->node, "num_scan_inputs", 0), length = 0;
    if (scanned < 1)
        return malformed(self, "num_scan_inputs");
    if (e->node->opset < 9)
        return CASTOR_OK;
    loop l;
    TRY(start_loop(&l, self, 0, (size_t)scanned));
    bool done = false;
    if (has_usual_settings(e->node))
        TRY(batch_scan(&done, &l, self));
    if (done)
        return CASTOR_OK;
    for (size_t i = 0; i < (size_t)scanned; i++) {
        graph_edge *x = l.arguments[l.carried + i];
        int64_t own =
            static_value_of(&self->r, size_along(&self->r, x, setting(self, "scan_input_axes", i)));
        if (i > 0 && own != length && !self->r.obstacle)
            return malformed(self, "length of inputs");
        length = own;
    }
    while (l.runs < length && !self->r.obstacle) {
        for (size_t i = 0; i < (size_t)scanned; i++) {
            int64_t at = setting(self, "scan_input_directions", i) ? length - 1 - l.runs : l.runs;
            TRY(import_count_node(self->r.importer));
            l.arguments[l.carried + i] =
                slice_of(self, l.carried + i, setting(self, "scan_input_axes", i), at);
        }
        TRY(run_once(&l, self));
    }
    return finish_loop(&l, self, 0);
}

castor_status resolve_control_flow(importer *self, scope *in, graph_node *node,
                                   const NodeProto *source) {
    control work = {{self, .e = {self->g, node}}, in, source};
    if (node_is(node, "If"))
        return resolve_if(&work);
    return node_is(node, "Loop") ? resolve_loop(&work) : resolve_scan(&work);
}
