/* Describing a model: its ports, all that will be public, and what a run will cost. */
#include <math.h>
#include <stdlib.h>

#include "base/status.h"
#include "base/util.h"
#include "graph/check/json.h"
#include "graph/evaluate.h"
#include "graph/ml/trees/trees.h"
#include "graph/op.h"
#include "graph/passes/passes.h"
#include "plan/cost.h"

/* A free size is its name, or null if it has none. `names` may be NULL. */
static json_t *shape_json(const castor_shape *shape, const char *const *names) {
    if (shape->rank == CASTOR_FREE)
        return json_null();
    json_t *dims = json_array();
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] != CASTOR_FREE)
            json_array_append_new(dims, json_integer(shape->dims[axis]));
        else
            json_array_append_new(dims,
                                  names && names[axis] ? json_name(names[axis]) : json_null());
    return dims;
}

static json_t *tensor_json(const char *name, castor_dtype dtype, json_t *shape) {
    return json_pack("{s:o, s:s?, s:o}", "name", json_name(name), "dtype", castor_dtype_name(dtype),
                     "shape", shape);
}

static json_t *ports_json(const graph_port *ports, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        const castor_port *port = &ports[i].port;
        json_array_append_new(
            list, tensor_json(port->name, port->dtype, shape_json(&port->shape, port->dim_names)));
    }
    return list;
}

static json_t *values_json(const castor_array *array) {
    json_t *list = json_array();
    for (int64_t i = 0, count = castor_shape_count(&array->shape); i < count; i++)
        json_array_append_new(list, dtype_is_float(array->dtype)
                                        ? json_any_number(array->values[i])
                                        : json_integer(op_saturate(array->values[i])));
    return list;
}

static json_t *attribute_json(const graph_attribute *attribute) {
    if (attribute->kind == ATTRIBUTE_TENSOR)
        return values_json(&attribute->tensor);
    json_t *list = json_array();
    for (size_t i = 0; i < attribute->count; i++)
        if (attribute->kind == ATTRIBUTE_INTS)
            json_array_append_new(list, json_integer(attribute->ints[i]));
        else if (attribute->kind == ATTRIBUTE_FLOATS)
            json_array_append_new(list, json_any_number(attribute->floats[i]));
        else
            json_array_append_new(list, json_name(attribute->texts[i]));
    return list;
}

static json_t *nodes_json(const castor_model *self) {
    json_t *list = json_array();
    for (size_t label = 0; label < self->node_count; label++) {
        json_t *node = json_node(self->nodes[label]), *attributes = json_object();
        for (const graph_attribute *each = self->nodes[label]->attributes; each; each = each->next)
            json_object_set_new(attributes, each->name, attribute_json(each));
        json_object_set_new(node, "attributes", attributes);
        json_t *forest = forest_summary(self->nodes[label]);
        if (forest)
            json_object_set_new(node, "forest", forest);
        json_array_append_new(list, node);
    }
    return list;
}

/* The constants in use that are public, with their values, or else those that are secret. */
static json_t *constants_json(const graph *g, edge_secrecy secrecy) {
    json_t *list = json_array();
    for (const graph_edge *edge = g->edges; edge; edge = edge->next) {
        const castor_array *array = &edge->constant;
        if (edge->kind != EDGE_CONSTANT || !edge->uses || edge->secrecy != secrecy ||
            edge == g->least_output)
            continue;
        json_t *tensor = tensor_json(edge->name, array->dtype, shape_json(&array->shape, NULL));
        if (secrecy == SECRECY_PUBLIC)
            json_object_set_new(tensor, "values", values_json(array));
        json_array_insert_new(list, 0, tensor);
    }
    return list;
}

static void add_scale(json_t *list, const char *name, const char *of, double size) {
    if (size > 0)
        json_array_append_new(list, json_pack("{s:o, s:s, s:i}", "name", json_name(name), "of", of,
                                              "exponent", ilogb(size)));
}

static json_t *scales_json(const castor_model *self) {
    static const char *const kinds[SIZE_KINDS] = {[SIZE_SUM] = "sums",
                                                  [SIZE_PRODUCT] = "products",
                                                  [SIZE_QUOTIENT] = "quotients",
                                                  [SIZE_EXPONENTIAL] = "exponentials",
                                                  [SIZE_VARIANCE] = "variances",
                                                  [SIZE_LEAST_VARIANCE] = "least variance",
                                                  [SIZE_DIVISOR] = "least divisor"};
    const graph *g = self->graph;
    json_t *list = json_array();
    if (!g->calibrated)
        return list;
    for (size_t i = 0; i < g->input_count; i++)
        add_scale(list, g->inputs[i].port.name, "input", g->inputs[i].edge->size);
    for (size_t i = 0; i < self->weight_count; i++)
        add_scale(list, self->weights[i]->name, "weight", self->weights[i]->size);
    for (const graph_node *node = g->first; node; node = node->next) {
        for (int kind = 0; kind < SIZE_KINDS; kind++)
            add_scale(list, node->name, kinds[kind], node->sizes.of[kind]);
        for (size_t i = 0; i < node->out_count; i++)
            if (node->out[i])
                add_scale(list, node->name, "result", node->out[i]->size);
    }
    return list;
}

static json_t *unsupported_json(const graph *g) {
    json_t *names = graph_unsupported(g), *list = json_array();
    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at))
        json_array_append_new(list, json_name(json_object_iter_key(at)));
    json_decref(names);
    return list;
}

/* ---- Costs ---- */

static void add_cost(json_t *object, const plan_cost *cost, int parties) {
    json_t *sent = json_array();
    for (int party = 0; party < parties; party++)
        json_array_append_new(sent, json_integer((json_int_t)cost->party_bytes[party]));
    json_object_set_new(object, "rounds", json_integer((json_int_t)cost->rounds));
    json_object_set_new(object, "party_bytes", sent);
    json_object_set_new(object, "dealer_bytes", json_integer((json_int_t)cost->dealer_bytes));
    json_object_set_new(object, "live_bytes", json_integer((json_int_t)cost->live_bytes));
    json_object_set_new(object, "multiply_adds", json_integer((json_int_t)cost->multiply_adds));
    json_object_set_new(object, "prg_bytes", json_integer((json_int_t)cost->prg_bytes));
}

/* The most that a party on the CPU holds: its arena and the stored weights. */
static castor_status predict_peak(uint64_t *peak, const castor_model *self, const plan *p,
                                  int parties) {
    uint64_t stored = 0;
    TRY(model_stored_bytes(&stored, self, parties));
    backend *cpu = NULL;
    castor_status status = backend_open(&cpu, "cpu");
    for (int role = 0; role < parties && status == CASTOR_OK; role++) {
        uint64_t arena = 0;
        status = plan_device_bytes(&arena, p, cpu, parties, role);
        *peak = MAX(*peak, stored + arena);
    }
    backend_close(cpu);
    return status;
}

static castor_status add_costs(json_t *report, region *memory, const castor_model *self,
                               const plan *p, int parties) {
    plan_cost total, *nodes = region_alloc(memory, self->node_count, sizeof *nodes);
    uint64_t peak = 0;
    if (!nodes)
        return CASTOR_NO_MEMORY;
    TRY(plan_predict(&total, nodes, self->node_count, p, parties));
    TRY(predict_peak(&peak, self, p, parties));
    for (size_t label = 0; label < self->node_count; label++)
        add_cost(json_array_get(json_object_get(report, "nodes"), label), &nodes[label], parties);
    json_t *cost =
        json_pack("{s:i, s:I}", "parties", parties, "peak_device_bytes", (json_int_t)peak);
    add_cost(cost, &total, parties);
    json_object_set_new(report, "cost", cost);
    return CASTOR_OK;
}

static castor_shape without_free_sizes(castor_shape shape) {
    shape.rank = MAX(shape.rank, 0);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = shape.dims[axis] == CASTOR_FREE ? 1 : shape.dims[axis];
    return shape;
}

static castor_status predict(json_t *report, region *memory, const castor_model *self,
                             const castor_shape *given, int parties) {
    const graph *g = self->graph;
    castor_shape *shapes = region_alloc(memory, g->input_count, sizeof *shapes);
    if (!shapes)
        return CASTOR_NO_MEMORY;
    json_t *assumed = json_array();
    for (size_t i = 0; i < g->input_count; i++) {
        shapes[i] = without_free_sizes(given ? given[i] : g->inputs[i].port.shape);
        json_array_append_new(assumed, shape_json(&shapes[i], NULL));
    }
    json_object_set_new(report, "input_shapes", assumed);
    plan *p = NULL;
    TRY(model_lower_with(&p, self, shapes, NULL, 0));
    json_t *found = json_array();
    for (size_t i = 0; i < plan_value_count(p); i++)
        json_array_append_new(found, shape_json(&p->outputs[i].shape, NULL));
    json_object_set_new(report, "output_shapes", found);
    castor_status status = add_costs(report, memory, self, p, parties);
    plan_free(p);
    return status;
}

castor_status castor_model_inspect(char **json, const castor_model *self,
                                   const castor_shape *shapes, int parties) {
    *json = NULL;
    if (parties < 2 || parties > MAX_PARTIES)
        return FAIL(CASTOR_INVALID, "there must be 2 to %d parties, not %d", MAX_PARTIES, parties);
    const graph *g = self->graph;
    json_t *report = json_pack(
        "{s:o, s:o, s:o, s:i, s:b, s:o, s:o, s:o, s:n, s:n}", "inputs",
        ports_json(g->inputs, g->input_count), "outputs", ports_json(g->outputs, g->output_count),
        "unsupported", unsupported_json(g), "frac_bits", g->frac_bits, "public_weights",
        self->public_weights, "public_constants", constants_json(g, SECRECY_PUBLIC), "weights",
        constants_json(g, SECRECY_SECRET), "nodes", nodes_json(self), "cost", "problem");
    json_object_set_new(report, "output_bits", json_integer(g->output_bits));
    json_object_set_new(report, "strict", json_boolean(g->strict));
    json_object_set_new(report, "calibrated", json_boolean(g->calibrated));
    json_object_set_new(report, "scales", scales_json(self));
    region memory = {0};
    castor_status status = predict(report, &memory, self, shapes, parties);
    region_free(&memory);
    /* A model that cannot run, at least on these shapes, is still worth describing. */
    if (status == CASTOR_INVALID) {
        json_object_set_new(report, "problem", json_name(castor_error()));
    } else if (status != CASTOR_OK) {
        json_decref(report);
        return status;
    }
    return json_finish(json, report);
}
