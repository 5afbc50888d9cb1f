#include "daemon/joint/roster.h"

#include <sodium.h>
#include <stdlib.h>

#include "arith/ports/joined.h"
#include "base/status.h"
#include "base/util.h"
#include "daemon/job/ports.h"
#include "store/model_file.h"

castor_status job_label_check(const char *label) {
    if (label && model_name_is_valid(label))
        return CASTOR_OK;
    return FAIL(CASTOR_INVALID,
                "a job's label is 1 to %d letters, digits, dots, hyphens and underscores, as a "
                "model's name is",
                CASTOR_MAX_NAME);
}

static castor_status read_matching(roster *self, const Wire__Roster *message) {
    const joint_policy *policy = self->model->graph->policy;
    user_set with_ids = 0;
    self->slice_bytes = UINT64_MAX;
    for (int user = 0; user < policy->user_count; user++) {
        const Wire__Arrival *arrival = message->arrivals[user];
        with_ids |= (user_set)arrival->by_id << user & policy->all_providers;
        self->slice_bytes = MIN(self->slice_bytes, arrival->slice_bytes);
        if (arrival->slice_rows > 0 &&
            (!self->slice_rows || arrival->slice_rows < self->slice_rows))
            self->slice_rows = arrival->slice_rows;
    }
    if (with_ids)
        TRY(policy_check_matching(policy));
    if (with_ids && with_ids != policy->all_providers)
        return FAIL(CASTOR_INVALID, "%s asked to match the rows by id (--id), and %s by position",
                    policy_names(policy->users, with_ids).text,
                    policy_names(policy->users, policy->all_providers & ~with_ids).text);
    self->by_id = with_ids && __builtin_popcount(with_ids) == MATCH_SIDES;
    return CASTOR_OK;
}

static bool read_shape(castor_shape *out, const Wire__Shape *given) {
    *out = (castor_shape){.rank = (int)MIN(given->n_dims, CASTOR_MAX_RANK + 1)};
    for (int axis = 0; axis < MIN(out->rank, CASTOR_MAX_RANK); axis++)
        out->dims[axis] = given->dims[axis];
    return castor_shape_count(out) >= 0;
}

static bool has_rows(const castor_port *port, const castor_shape *shape) {
    return shape->rank > 0 &&
           (port->shape.rank == CASTOR_FREE || port->shape.dims[0] == CASTOR_FREE);
}

static castor_status refuse_unequal_rows(void) {
    return FAIL(CASTOR_INVALID, "the providers have unequal numbers of rows, so these cannot be "
                                "matched by position; match them by a column with --id");
}

static castor_status note_rows(roster *self, int user, int64_t rows) {
    const char *name = self->model->graph->policy->users[user].name;
    if (rows == 0 || rows > CASTOR_MAX_JOINT_ROWS)
        return FAIL(CASTOR_INVALID, "user %s must give from 1 to %d rows", name,
                    CASTOR_MAX_JOINT_ROWS);
    if (self->by_id && self->rows[user] && self->rows[user] != rows)
        return FAIL(CASTOR_INVALID, "the inputs of user %s have unequal numbers of rows", name);
    self->unequal |= !self->by_id && self->all_rows && self->all_rows != rows;
    if (!self->by_id)
        self->all_rows = MAX(self->all_rows, rows);
    else if (!self->rows[user])
        self->all_rows += rows;
    self->rows[user] = MAX(self->rows[user], rows);
    return CASTOR_OK;
}

static castor_status read_source(roster *self, const policy_source *source,
                                 const Wire__Shape *given) {
    const castor_port *port = &self->model->graph->inputs[source->input].port;
    castor_shape *shape = &self->shapes[source->input];
    int64_t earlier_rows = shape->dims[0];
    bool fits = given && read_shape(shape, given);
    if (fits && source->end) {
        fits = shape->rank == 2 && shape->dims[1] == source->end - source->first &&
               (has_rows(port, shape) || shape->dims[0] == port->shape.dims[0]);
        shape->dims[1] = port->shape.dims[1];
    }
    if (!fits)
        return FAIL(CASTOR_INVALID, "user %s has not given its part of input '%s'",
                    self->model->graph->policy->users[source->user].name, port->name);
    if (source->first > 0 && !self->by_id && shape->dims[0] != earlier_rows)
        return refuse_unequal_rows();
    if (has_rows(port, shape))
        return note_rows(self, source->user, shape->dims[0]);
    if (!self->by_id)
        return CASTOR_OK;
    return FAIL(CASTOR_INVALID,
                "this model's rows cannot be matched by id: input '%s' has no free first axis",
                port->name);
}

castor_status roster_read(roster *out, region *memory, const castor_model *model,
                          const Wire__Roster *message) {
    const joint_policy *policy = model->graph->policy;
    size_t input_count = model->graph->input_count, taken[CASTOR_MAX_JOINT_USERS] = {0};
    *out = (roster){model, .shapes = region_alloc(memory, input_count + 1, sizeof *out->shapes)};
    if (!out->shapes)
        return CASTOR_NO_MEMORY;
    if (message->n_arrivals != (size_t)policy->user_count)
        return FAIL(CASTOR_NETWORK, "the list of the job's users is malformed");
    TRY(read_matching(out, message));
    for (size_t i = 0; i < policy->source_count; i++) {
        const policy_source *source = &policy->sources[i];
        const Wire__Arrival *arrival = message->arrivals[source->user];
        size_t part = taken[source->user]++;
        TRY(read_source(out, source, part < arrival->n_shapes ? arrival->shapes[part] : NULL));
    }
    for (size_t i = 0; out->by_id && i < input_count; i++)
        out->shapes[i].dims[0] = out->all_rows;
    return CASTOR_OK;
}

/* Rows may differ in number only where the model names them apart, and does not pair them. */
static bool may_be_unequal(region *memory, const roster *self) {
    const graph *g = self->model->graph;
    for (size_t i = 0; i < g->input_count; i++)
        if (has_rows(&g->inputs[i].port, &self->shapes[i]) && !g->inputs[i].port.dim_names[0])
            return false;
    joint_stages paired;
    return model_accepts(self->model, self->shapes, g->input_count) == CASTOR_OK &&
           stages_find_declared(&paired, memory, self->model) == CASTOR_INVALID;
}

castor_status roster_find_stages(joint_stages *out, region *memory, const roster *self) {
    if (self->unequal && !may_be_unequal(memory, self))
        return refuse_unequal_rows();
    TRY(model_accepts(self->model, self->shapes, self->model->graph->input_count));
    return stages_find(out, memory, self->model, self->shapes, self->by_id, self->all_rows);
}

castor_status roster_hash(uint8_t hash[ROSTER_HASH_BYTES], const Wire__Roster *message) {
    uint8_t *packed = malloc(wire__roster__get_packed_size(message) + 1);
    if (!packed)
        return FAIL_NO_MEMORY();
    size_t size = wire__roster__pack(message, packed);
    crypto_generichash(hash, ROSTER_HASH_BYTES, packed, size, NULL, 0);
    free(packed);
    return CASTOR_OK;
}

void roster_hash_graph(uint8_t hash[ROSTER_HASH_BYTES], ProtobufCBinaryData graph) {
    crypto_generichash(hash, ROSTER_HASH_BYTES, graph.data, graph.len, NULL, 0);
}

match_sides roster_sides(const roster *self, const joint_stages *stages) {
    const graph *g = self->model->graph;
    bool swapped =
        policy_counting_provider(g->policy, g, stages->has_rows) != policy_provider(g->policy, 0);
    match_sides out;
    for (int side = 0; side < MATCH_SIDES; side++) {
        out.users[side] = policy_provider(g->policy, side ^ swapped);
        out.rows[side] = (size_t)self->rows[out.users[side]];
    }
    return out;
}

int64_t roster_rows_of(const roster *self, int user) {
    int64_t fewest = 0;
    for (int other = 0; other < CASTOR_MAX_JOINT_USERS; other++)
        if (self->rows[other] && (!fewest || self->rows[other] < fewest))
            fewest = self->rows[other];
    return self->rows[user] ? self->rows[user] : MAX(fewest, 1);
}

castor_shape *roster_slice_shapes(const roster *self, region *memory, int64_t rows) {
    size_t count = self->model->graph->input_count;
    castor_shape *shapes = region_copy(memory, self->shapes, count + 1, sizeof *shapes);
    for (size_t i = 0; shapes && rows && i < count; i++)
        shapes[i].dims[0] = rows;
    return shapes;
}

/* False if the source has none of the port's columns. */
static bool cut_piece(port_piece *piece, const plan_port *port, const policy_source *source) {
    if (!source->end)
        return piece->length > 0;
    int64_t width = port->shape.dims[1], start = port->form.first_column;
    int64_t first = MAX(start, source->first), end = MIN(start + width, source->end);
    piece->lines = (size_t)port->shape.dims[0];
    piece->length = (size_t)(end - first);
    piece->offset = (size_t)(first - start);
    piece->ranged = true;
    piece->first_column = first - source->first;
    return first < end;
}

static castor_status add_piece(port_piece **pieces, size_t *count, region *memory,
                               const port_piece *piece) {
    port_piece *grown = region_grow(memory, *pieces, *count, sizeof *grown);
    if (!grown)
        return CASTOR_NO_MEMORY;
    grown[(*count)++] = *piece;
    *pieces = grown;
    return CASTOR_OK;
}

castor_status roster_pieces(port_piece **out, size_t *count, region *memory, const roster *self,
                            const plan *running) {
    const joint_policy *policy = self->model->graph->policy;
    *out = NULL;
    *count = 0;
    for (size_t i = 0; i < running->input_count; i++) {
        const plan_port *port = &running->inputs[i];
        size_t parts[CASTOR_MAX_JOINT_USERS] = {0};
        port_piece whole = {i, .lines = 1, .length = port_words(port)};
        for (size_t j = 0; j < policy->source_count; j++) {
            const policy_source *source = &policy->sources[j];
            port_piece piece = whole;
            piece.user = source->user;
            piece.part = parts[source->user]++;
            if ((int64_t)source->input == port->index && cut_piece(&piece, port, source))
                TRY(add_piece(out, count, memory, &piece));
        }
        if (self->by_id && (port->index == PORT_FIRST_HAS || port->index == PORT_SECOND_HAS)) {
            whole.user = policy_provider(policy, port->index == PORT_SECOND_HAS);
            whole.part = parts[whole.user];
            TRY(add_piece(out, count, memory, &whole));
        }
    }
    return CASTOR_OK;
}

uint64_t piece_stream(size_t piece, size_t count, int64_t slice) {
    return (uint64_t)slice * count + piece;
}

user_set roster_recipients(const roster *self, const plan *running, const plan_port *output) {
    const joint_policy *policy = self->model->graph->policy;
    if (output->index >= 0)
        return policy->recipients[output->index];
    if (output->index == PORT_ALARM)
        return policy->all_recipients;
    user_set with_rows = 0;
    for (size_t i = 0; output->index == PORT_COUNTED && i < running->output_count; i++)
        if (running->outputs[i].index >= 0)
            with_rows |= policy->recipients[running->outputs[i].index];
    return with_rows;
}
