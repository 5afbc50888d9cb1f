#include "bench/workload.h"

#include <inttypes.h>
#include <math.h>
#include <sodium.h>
#include <string.h>

#include "base/pool.h"
#include "base/saved_error.h"
#include "base/util.h"
#include "proto/onnx.pb-c.h"

enum { IR_VERSION = 8, OPSET = 17, ATTRIBUTE_INTS = 7 };

/* The accuracy that castor promises, as a part of the largest magnitude or of 1. */
static const double margin = 0.002;

typedef struct {
    bench *owner;
    const workload *work;
    char name[32];
    castor_array inputs[WORKLOAD_INPUTS];
    size_t input_count;
    double *expected;
} workload_run;

typedef struct {
    ValueInfoProto value;
    TypeProto type;
    TensorTypeProto tensor;
    ShapeProto shape;
    DimensionProto dims[CASTOR_MAX_RANK], *dim_list[CASTOR_MAX_RANK];
} declaration;

static ValueInfoProto *declare(declaration *d, char *name, const castor_shape *shape) {
    *d = (declaration){VALUE_INFO_PROTO__INIT, TYPE_PROTO__INIT, TENSOR_TYPE_PROTO__INIT,
                       .shape = SHAPE_PROTO__INIT};
    for (int i = 0; i < shape->rank; i++) {
        dimension_proto__init(&d->dims[i]);
        d->dims[i].has_dim_value = true;
        d->dims[i].dim_value = shape->dims[i];
        d->dim_list[i] = &d->dims[i];
    }
    d->shape.n_dim = (size_t)shape->rank;
    d->shape.dim = d->dim_list;
    d->tensor.has_elem_type = true;
    d->tensor.elem_type = CASTOR_FLOAT64;
    d->tensor.shape = &d->shape;
    d->type.tensor_type = &d->tensor;
    d->value.name = name;
    d->value.type = &d->type;
    return &d->value;
}

static castor_status import_graph(castor_model **out, region *memory, GraphProto *graph) {
    OpsetProto opset = OPSET_PROTO__INIT;
    opset.has_version = true;
    opset.version = OPSET;
    ModelProto model = MODEL_PROTO__INIT;
    model.has_ir_version = true;
    model.ir_version = IR_VERSION;
    model.graph = graph;
    model.n_opset_import = 1;
    model.opset_import = (OpsetProto *[]){&opset};
    uint8_t *bytes = region_alloc(memory, model_proto__get_packed_size(&model), 1);
    if (!bytes)
        return CASTOR_NO_MEMORY;
    return castor_model_parse(out, bytes, model_proto__pack(&model, bytes), 0, 0);
}

static castor_status make_model(castor_model **out, const workload_run *t) {
    char *names[] = {"a", "b", "result"};
    AttributeProto attributes[WORKLOAD_ATTRIBUTES], *attribute_list[WORKLOAD_ATTRIBUTES];
    NodeProto node = NODE_PROTO__INIT;
    node.op_type = (char *)t->work->type;
    node.n_input = t->input_count;
    node.input = names;
    node.n_output = 1;
    node.output = names + WORKLOAD_INPUTS;
    node.attribute = attribute_list;
    for (size_t i = 0; i < WORKLOAD_ATTRIBUTES && t->work->attributes[i].name; i++) {
        attribute_proto__init(&attributes[i]);
        attributes[i].name = (char *)t->work->attributes[i].name;
        attributes[i].has_type = true;
        attributes[i].type = ATTRIBUTE_INTS;
        attributes[i].n_ints = t->work->attributes[i].count;
        attributes[i].ints = (int64_t *)t->work->attributes[i].values;
        attribute_list[node.n_attribute++] = &attributes[i];
    }
    declaration declared[WORKLOAD_INPUTS + 1];
    ValueInfoProto *ports[WORKLOAD_INPUTS + 1];
    for (size_t i = 0; i <= WORKLOAD_INPUTS; i++)
        ports[i] = declare(&declared[i], names[i],
                           i < WORKLOAD_INPUTS ? &t->work->inputs[i] : &t->work->output);
    GraphProto graph = GRAPH_PROTO__INIT;
    graph.n_node = graph.n_output = 1;
    graph.node = (NodeProto *[]){&node};
    graph.n_input = t->input_count;
    graph.input = ports;
    graph.output = ports + WORKLOAD_INPUTS;
    return import_graph(out, &t->owner->memory, &graph);
}

static castor_status make_inputs(workload_run *t) {
    const workload *work = t->work;
    for (size_t i = 0; i < WORKLOAD_INPUTS && work->inputs[i].rank; i++) {
        size_t count = (size_t)castor_shape_count(&work->inputs[i]);
        const uint64_t *words = bench_words(t->owner, count, (uint8_t)i);
        double *values = region_alloc(&t->owner->memory, count, sizeof *values);
        if (!words || !values)
            return CASTOR_NO_MEMORY;
        for (size_t j = 0; j < count; j++)
            values[j] = work->low + (work->high - work->low) * 0x1p-64 * (double)words[j];
        t->inputs[t->input_count++] = (castor_array){CASTOR_FLOAT64, work->inputs[i], values};
    }
    return CASTOR_OK;
}

static size_t line_length(const workload *work) {
    return (size_t)work->output.dims[work->output.rank - 1];
}

static void expect_lines(const void *context, size_t first, size_t end, size_t slot) {
    (void)slot;
    const workload_run *t = context;
    for (size_t line = first; line < end; line++)
        t->work->reference(t->expected + line * line_length(t->work), t->work, t->inputs,
                           (int64_t)line);
}

static castor_status check(const workload_run *t, const castor_array *found) {
    int64_t count = castor_shape_count(&t->work->output);
    TRY(bench_check_result(castor_shape_count(&found->shape) == count));
    double largest = 1, *worst = &t->owner->result->max_error;
    for (int64_t i = 0; i < count; i++) {
        double error = fabs(found->values[i] - t->expected[i]);
        *worst = MAX(*worst, isnan(error) ? INFINITY : error);
        largest = MAX(largest, fabs(t->expected[i]));
    }
    if (*worst > margin * largest)
        return FAIL(CASTOR_DEVICE, "the result is wrong by %g", *worst);
    return CASTOR_OK;
}

static void note_cost(castor_measurement *out, const castor_result *job) {
    bool alike = true;
    for (int i = 0; i < job->parties; i++) {
        out->party_bytes[i] = job->party_bytes[i];
        alike &= strcmp(job->devices[i], job->devices[0]) == 0;
    }
    snprintf(out->device, sizeof out->device, "%s", alike ? job->devices[0] : "mixed");
    if (job->fallback_count)
        snprintf(out->fallback, sizeof out->fallback, "%s", job->fallbacks[0]);
    out->parties = job->parties;
    out->rounds = job->rounds;
    out->dealer_bytes = job->dealer_bytes;
}

static castor_status run_job(void *context, double *seconds) {
    const workload_run *t = context;
    castor_result *job = NULL;
    castor_run_options options = {.size = sizeof options, .time_shares = true};
    TRY(castor_client_run(&job, t->owner->client, t->name, t->inputs, t->input_count, &options));
    *seconds = job->seconds;
    note_cost(t->owner->result, job);
    castor_status status = check(t, &job->outputs[0]);
    castor_result_free(job);
    return status;
}

static castor_status store(workload_run *t) {
    castor_model *model = NULL;
    uint64_t unique = 0;
    randombytes_buf(&unique, sizeof unique);
    snprintf(t->name, sizeof t->name, "bench-%016" PRIx64, unique);
    TRY(make_model(&model, t));
    castor_status status = castor_client_put(t->owner->client, t->name, model);
    castor_model_free(model);
    return status;
}

static castor_status time_and_remove(workload_run *t) {
    castor_status status = bench_time(t->owner, run_job, t);
    saved_error reason = error_save();
    castor_status removed = castor_client_remove(t->owner->client, t->name);
    if (status == CASTOR_OK)
        return removed;
    error_restore(&reason);
    return status;
}

castor_status workload_time(bench *owner, const workload *self) {
    workload_run t = {owner, .work = self};
    size_t count = (size_t)castor_shape_count(&self->output);
    t.expected = region_alloc(&owner->memory, count, sizeof *t.expected);
    if (!t.expected)
        return CASTOR_NO_MEMORY;
    TRY(make_inputs(&t));
    TRY(store(&t));
    pool_for(count / line_length(self), 1, expect_lines, &t);
    TRY(time_and_remove(&t));

    castor_measurement *result = owner->result;
    double products = (double)count * (double)self->depth;
    result->shape = self->inputs[0];
    result->amount = self->depth ? products : (double)castor_shape_count(&self->inputs[0]);
    result->unit = self->depth ? "multiply-adds" : "elements";
    result->multiply_adds = products * (2 * result->parties + 1); /* the dealer's is the odd one */
    return CASTOR_OK;
}
