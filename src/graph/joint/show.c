#include "graph/joint/show.h"

#include "graph/check/json.h"
#include "graph/joint/stages.h"

static json_t *port_json(const graph_port *port) {
    const castor_shape *shape = &port->port.shape;
    json_t *dims = shape->rank == CASTOR_FREE ? json_null() : json_array();
    for (int axis = 0; axis < shape->rank; axis++)
        json_array_append_new(
            dims, shape->dims[axis] == CASTOR_FREE ? json_null() : json_integer(shape->dims[axis]));
    json_t *columns = port->column_count ? json_array() : NULL;
    for (size_t i = 0; i < port->column_count; i++)
        json_array_append_new(columns, json_name(port->columns[i]));
    return json_pack("{s:o, s:s, s:o, s:o*}", "name", json_name(port->port.name), "type",
                     castor_dtype_name(port->port.dtype), "shape", dims, "columns", columns);
}

static json_t *sources_json(const joint_policy *policy, size_t input) {
    size_t count = 0;
    const policy_source *sources = policy_sources(&count, policy, input);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *range = sources[i].end ? json_pack("[I, I]", (json_int_t)sources[i].first,
                                                   (json_int_t)sources[i].end)
                                       : json_null();
        json_array_append_new(list, json_pack("{s:s, s:o}", "user",
                                              policy->users[sources[i].user].name, "range", range));
    }
    return list;
}

static json_t *names_json(const joint_policy *policy, user_set users) {
    json_t *list = json_array();
    for (int user = 0; user < policy->user_count; user++)
        if (users_have(users, user))
            json_array_append_new(list, json_string(policy->users[user].name));
    return list;
}

static json_t *keys_json(const joint_policy *policy) {
    json_t *keys = json_object();
    for (int user = 0; user < policy->user_count; user++) {
        char text[CASTOR_PUBLIC_KEY_TEXT];
        key_to_text(text, policy->users[user].key);
        json_object_set_new(keys, policy->users[user].name, json_string(text));
    }
    return keys;
}

/* Says of each output whether it is a total, where that is known. */
static json_t *matching_json(json_t *outputs, const castor_model *model) {
    const graph *g = model->graph;
    region memory = {0};
    joint_stages stages;
    bool traced = stages_find_declared(&stages, &memory, model) == CASTOR_OK;
    for (size_t i = 0; traced && i < g->output_count; i++)
        json_object_set_new(json_array_get(outputs, i), "has_rows",
                            json_boolean(stages.has_rows[i]));
    json_t *matching = NULL;
    if (traced && policy_check_matching(g->policy) == CASTOR_OK) {
        int counting = policy_counting_provider(g->policy, g, stages.has_rows);
        matching =
            json_pack("{s:b, s:s}", "by_id", true, "learns_count", g->policy->users[counting].name);
    } else {
        matching = json_pack("{s:b, s:o}", "by_id", false, "reason", json_name(castor_error()));
    }
    region_free(&memory);
    return matching;
}

json_t *model_show(const castor_model *self, const char *name, const char *upload) {
    const graph *g = self->graph;
    const joint_policy *policy = g->policy;
    json_t *inputs = json_array(), *outputs = json_array();
    for (size_t i = 0; i < g->input_count; i++) {
        json_t *port = port_json(&g->inputs[i]);
        if (policy)
            json_object_set_new(port, "from", sources_json(policy, i));
        json_array_append_new(inputs, port);
    }
    for (size_t i = 0; i < g->output_count; i++) {
        json_t *port = port_json(&g->outputs[i]);
        if (policy)
            json_object_set_new(port, "to", names_json(policy, policy->recipients[i]));
        json_array_append_new(outputs, port);
    }
    json_t *joint = policy ? json_pack("{s:o, s:o}", "users", keys_json(policy), "matching",
                                       matching_json(outputs, self))
                           : json_null();
    return json_pack("{s:s, s:s, s:b, s:b, s:o, s:o, s:o}", "name", name, "upload", upload,
                     "public_weights", self->public_weights, "calibrated", g->calibrated, "inputs",
                     inputs, "outputs", outputs, "joint", joint);
}
