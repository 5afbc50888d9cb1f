#include "graph/joint/policy.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "graph/stream/kept.h"
#include "protocol/matching/private_id.h"

castor_status policy_create(joint_policy **out, graph *g) {
    *out = graph_alloc(g, 1, sizeof **out);
    user_set *recipients = graph_alloc(g, g->output_count + 1, sizeof *recipients);
    TRY(graph_status(g));
    (*out)->recipients = recipients;
    return CASTOR_OK;
}

static castor_status add_user(int *number, joint_policy *self, const policy_user *user) {
    for (*number = 0; *number < self->user_count; ++*number) {
        const policy_user *known = &self->users[*number];
        bool same_name = strcmp(known->name, user->name) == 0;
        if (same_name != (memcmp(known->key, user->key, KEY_BYTES) == 0))
            return FAIL(CASTOR_INVALID, "its users' names and keys do not go together");
        if (same_name)
            return CASTOR_OK;
    }
    if (self->user_count == CASTOR_MAX_JOINT_USERS)
        return FAIL(CASTOR_INVALID, "a joint job has at most %d users", CASTOR_MAX_JOINT_USERS);
    self->users[self->user_count++] = *user;
    return CASTOR_OK;
}

static int64_t width_of(const castor_port *port) {
    return port->shape.rank == 2 ? port->shape.dims[1] : CASTOR_FREE;
}

castor_status policy_add_source(joint_policy *self, graph *g, const policy_user *user,
                                policy_source source) {
    const castor_port *port = &g->inputs[source.input].port;
    int64_t width = width_of(port);
    bool whole = source.first == 0 && source.end == 0;
    if (!whole && width == CASTOR_FREE)
        return FAIL(CASTOR_INVALID, "input '%s' is no table with a fixed number of columns",
                    port->name);
    if (!whole && (source.first < 0 || source.first >= source.end || source.end > width))
        return FAIL(CASTOR_INVALID,
                    "input '%s' has the columns [0:%" PRId64 "], and [%" PRId64 ":%" PRId64
                    "] is no range of them",
                    port->name, width, source.first, source.end);
    if (self->source_count == MAX_POLICY_SOURCES)
        return FAIL(CASTOR_INVALID, "a policy has at most %d inputs and ranges of columns",
                    MAX_POLICY_SOURCES);
    TRY(add_user(&source.user, self, user));
    policy_source *grown =
        region_grow(&g->memory, self->sources, self->source_count, sizeof *grown);
    if (!grown)
        return CASTOR_NO_MEMORY;
    source.end = source.first == 0 && source.end == width ? 0 : source.end;
    grown[self->source_count++] = source;
    self->sources = grown;
    return CASTOR_OK;
}

castor_status policy_add_recipient(joint_policy *self, const policy_user *user, size_t output) {
    int number = 0;
    TRY(add_user(&number, self, user));
    self->recipients[output] |= (user_set)1 << number;
    return CASTOR_OK;
}

static int by_name(const void *left, const void *right) {
    return strcmp(((const policy_user *)left)->name, ((const policy_user *)right)->name);
}

static int by_column(const void *left, const void *right) {
    const policy_source *a = left, *b = right;
    if (a->input != b->input)
        return a->input < b->input ? -1 : 1;
    return (a->first > b->first) - (a->first < b->first);
}

static void number_users(joint_policy *self, const graph *g) {
    int numbers[CASTOR_MAX_JOINT_USERS] = {0};
    for (int user = 0; user < self->user_count; user++)
        for (int other = 0; other < self->user_count; other++)
            numbers[user] += by_name(&self->users[other], &self->users[user]) < 0;
    qsort(self->users, (size_t)self->user_count, sizeof *self->users, by_name);
    for (size_t i = 0; i < self->source_count; i++) {
        self->sources[i].user = numbers[self->sources[i].user];
        self->all_providers |= (user_set)1 << self->sources[i].user;
    }
    for (size_t i = 0; i < g->output_count; i++) {
        user_set renumbered = 0;
        for (int user = 0; user < self->user_count; user++)
            renumbered |= (user_set)users_have(self->recipients[i], user) << numbers[user];
        self->recipients[i] = renumbered;
        self->all_recipients |= renumbered;
    }
}

static castor_status check_cover(const joint_policy *self, const castor_port *port, size_t input) {
    size_t count = 0;
    const policy_source *sources = policy_sources(&count, self, input);
    if (count == 0)
        return FAIL(CASTOR_INVALID, "nobody gives input '%s'", port->name);
    int64_t next = 0;
    for (size_t i = 0; i < count && sources[i].first <= next; i++) {
        if (sources[i].end == 0 && count > 1)
            return FAIL(CASTOR_INVALID, "input '%s' is given twice", port->name);
        if (sources[i].first < next)
            return FAIL(CASTOR_INVALID, "column %" PRId64 " of input '%s' is given twice",
                        sources[i].first, port->name);
        next = sources[i].end ? sources[i].end : INT64_MAX;
    }
    if (next < width_of(port))
        return FAIL(CASTOR_INVALID, "nobody gives column %" PRId64 " of input '%s'", next,
                    port->name);
    return CASTOR_OK;
}

castor_status policy_finish(joint_policy *self, const graph *g) {
    TRY(graph_allows_runs(g));
    number_users(self, g);
    if (self->source_count)
        qsort(self->sources, self->source_count, sizeof *self->sources, by_column);
    for (size_t i = 0; i < g->input_count; i++)
        TRY(check_cover(self, &g->inputs[i].port, i));
    if (!self->all_providers || !self->all_recipients)
        return FAIL(CASTOR_INVALID, "a policy needs a provider (--from) and a recipient (--to)");
    if (__builtin_popcount(self->all_providers) > CASTOR_MAX_PROVIDERS)
        return FAIL(CASTOR_INVALID, "a joint job has at most %d providers", CASTOR_MAX_PROVIDERS);
    return CASTOR_OK;
}

castor_status policy_find_user(int *user, const joint_policy *self, const char *name,
                               const uint8_t key[KEY_BYTES]) {
    if (!self)
        return FAIL(CASTOR_INVALID, "the model has no policy for joint jobs; run it without --job");
    for (*user = 0; *user < self->user_count; ++*user) {
        const policy_user *named = &self->users[*user];
        bool same_key = memcmp(named->key, key, KEY_BYTES) == 0;
        bool same_name = name ? strcmp(named->name, name) == 0 : same_key;
        if (same_key && same_name)
            return CASTOR_OK;
        if (same_key || same_name)
            return FAIL(CASTOR_DENIED,
                        "user %s has another %s than when the model's policy was made; its owner "
                        "must put it again",
                        name, same_key ? "name" : "key");
    }
    return FAIL(CASTOR_DENIED, "%s%s has no part in the model's policy", name ? "user " : "",
                name ? name : "this key");
}

castor_status castor_model_runs_alone(const castor_model *self) {
    REFUSE_NULL(self);
    const joint_policy *policy = self->graph->policy;
    if (!policy)
        return CASTOR_OK;
    return FAIL(CASTOR_INVALID,
                "the model's policy makes it a joint job of %s, who must each run it with --job "
                "LABEL",
                policy_names(policy->users, policy->all_providers | policy->all_recipients).text);
}

users_text policy_names(const policy_user *all, user_set users) {
    users_text out = {""};
    size_t used = 0;
    for (int user = 0; user < CASTOR_MAX_JOINT_USERS; user++)
        if (users_have(users, user))
            used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%s",
                                     used ? ", " : "", all[user].name);
    return out;
}

castor_status policy_check_matching(const joint_policy *self) {
    int providers = __builtin_popcount(self->all_providers);
    if (providers <= MATCH_SIDES)
        return CASTOR_OK;
    return FAIL(CASTOR_INVALID,
                "more than two providers cannot be matched by id (--id), and this model has %d",
                providers);
}

const policy_source *policy_sources(size_t *count, const joint_policy *self, size_t input) {
    size_t first = 0;
    while (first < self->source_count && self->sources[first].input < input)
        first++;
    *count = 0;
    while (first + *count < self->source_count && self->sources[first + *count].input == input)
        ++*count;
    return *count ? &self->sources[first] : NULL;
}

int policy_provider(const joint_policy *self, int which) {
    user_set left = self->all_providers;
    for (; which > 0; which--)
        left &= left - 1;
    return left ? __builtin_ctz(left) : NO_USER;
}

int policy_counting_provider(const joint_policy *self, const graph *g, const bool *has_rows) {
    user_set with_rows = 0;
    for (size_t i = 0; i < g->output_count; i++)
        with_rows |= has_rows[i] ? self->recipients[i] : 0;
    user_set chosen = self->all_providers & with_rows;
    chosen = chosen ? chosen : self->all_providers & self->all_recipients;
    return __builtin_ctz(chosen ? chosen : self->all_providers);
}

castor_status policy_part(castor_model **out, const castor_model *whole, int user) {
    const joint_policy *self = whole->graph->policy;
    graph *g = NULL;
    *out = NULL;
    TRY(graph_create(&g, whole->graph->frac_bits));
    for (size_t i = 0; i < self->source_count; i++) {
        const policy_source *source = &self->sources[i];
        castor_port port = whole->graph->inputs[source->input].port;
        if (source->end)
            port.shape.dims[1] = source->end - source->first;
        if (source->user == user)
            graph_add_input(g, &port);
    }
    for (size_t i = 0; i < whole->graph->output_count; i++) {
        const castor_port *port = &whole->graph->outputs[i].port;
        if (users_have(self->recipients[i], user))
            graph_add_output(g, port, graph_add_edge(g, port->name));
    }
    g->strict = whole->graph->strict;
    g->calibrated = whole->graph->calibrated;
    castor_status status = model_index(out, g, whole->public_weights);
    if (status != CASTOR_OK)
        graph_free(g);
    return status;
}
