/* A policy as its owner writes it. */
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "graph/joint/policy.h"

typedef struct {
    joint_policy *policy;
    graph *graph;
    const cluster_file *cluster;
    region memory;
} parser;

static castor_status find_user(policy_user *out, const parser *self, const char *name) {
    for (size_t i = 0; i < self->cluster->user_count; i++) {
        const cluster_member *user = &self->cluster->users[i];
        if (strcmp(user->name, name) != 0)
            continue;
        if (!cluster_allows(user, RIGHT_CLIENT))
            return FAIL(CASTOR_INVALID, "user %s is no client, and so cannot run models", name);
        memcpy(out->name, user->name, sizeof out->name);
        memcpy(out->key, user->public_key, sizeof out->key);
        return CASTOR_OK;
    }
    return FAIL(CASTOR_INVALID, "the cluster file has no user '%s'", name);
}

/* `count` if there is none. */
static size_t find_port(const graph_port *ports, size_t count, const char *name) {
    size_t index = 0;
    while (index < count && strcmp(ports[index].port.name, name) != 0)
        index++;
    return index;
}

/* Cuts the next name off a list. What is left may itself be a port's name with commas. */
static char *next_port(char **list, const graph_port *ports, size_t count) {
    return strsep(list, *list && find_port(ports, count, *list) < count ? "" : ",");
}

static bool take_number(int64_t *out, char **text) {
    enum { MOST_DIGITS = 12 };
    size_t digits = strspn(*text, "0123456789");
    if (digits == 0 || digits > MOST_DIGITS)
        return false;
    *out = strtoll(*text, text, 10);
    return true;
}

/* What follows the bracket of "[3]", "[0:15]", "[:15]" or "[15:]". */
static bool read_range(policy_source *out, char *text, const castor_port *port) {
    bool has_first = take_number(&out->first, &text);
    out->end = out->first + 1;
    if (*text != ':')
        return has_first && strcmp(text, "]") == 0;
    text++;
    if (!take_number(&out->end, &text))
        out->end = port->shape.rank == 2 ? port->shape.dims[1] : CASTOR_FREE;
    return out->end != 0 && strcmp(text, "]") == 0;
}

static castor_status add_source(parser *self, const policy_user *user, char *name) {
    graph *g = self->graph;
    bool named_so = find_port(g->inputs, g->input_count, name) < g->input_count;
    char *range = named_so ? NULL : strrchr(name, '[');
    if (range)
        *range++ = '\0';
    policy_source source = {.input = find_port(g->inputs, g->input_count, name)};
    if (source.input == g->input_count)
        return FAIL(CASTOR_INVALID, "the model has no input '%s'", name);
    if (range && !read_range(&source, range, &g->inputs[source.input].port))
        return FAIL(CASTOR_INVALID, "a range of columns is written like %s[0:15]", name);
    return policy_add_source(self->policy, g, user, source);
}

static castor_status read_from(parser *self, char *ports, char *users) {
    const graph *g = self->graph;
    policy_user user;
    if (strchr(users, ','))
        return FAIL(CASTOR_INVALID, "an input has one provider; give each user its own columns");
    TRY(find_user(&user, self, users));
    for (char *name; (name = next_port(&ports, g->inputs, g->input_count));)
        TRY(add_source(self, &user, name));
    return CASTOR_OK;
}

static castor_status read_to(parser *self, char *ports, char *users) {
    const graph *g = self->graph;
    for (const char *name; (name = next_port(&ports, g->outputs, g->output_count));) {
        size_t output = find_port(g->outputs, g->output_count, name);
        if (output == g->output_count)
            return FAIL(CASTOR_INVALID, "the model has no output '%s'", name);
        char *list = region_text(&self->memory, users);
        if (!list)
            return CASTOR_NO_MEMORY;
        for (const char *each; (each = strsep(&list, ","));) {
            policy_user user;
            TRY(find_user(&user, self, each));
            TRY(policy_add_recipient(self->policy, &user, output));
        }
    }
    return CASTOR_OK;
}

static castor_status read_rules(parser *self, const char *const *rules, size_t count,
                                castor_status (*read)(parser *self, char *ports, char *users)) {
    for (size_t i = 0; i < count; i++) {
        if (!rules || !rules[i])
            return FAIL(CASTOR_INVALID, "rule %zu of the policy is NULL", i);
        char *ports = region_text(&self->memory, rules[i]);
        if (!ports)
            return CASTOR_NO_MEMORY;
        char *users = strrchr(ports, '=');
        if (!users)
            return FAIL(CASTOR_INVALID, "'%s' names no user; write it as PORT=USER", rules[i]);
        *users++ = '\0';
        castor_status status = read(self, ports, users);
        if (status != CASTOR_OK)
            return FAIL(status, "'%s': %s", rules[i], castor_error());
    }
    return CASTOR_OK;
}

castor_status policy_parse(joint_policy **out, graph *g, const cluster_file *cluster,
                           const char *const *from, size_t from_count, const char *const *to,
                           size_t to_count) {
    TRY(policy_create(out, g));
    parser self = {.policy = *out, .graph = g, .cluster = cluster};
    castor_status status = read_rules(&self, from, from_count, read_from);
    if (status == CASTOR_OK)
        status = read_rules(&self, to, to_count, read_to);
    region_free(&self.memory);
    return status == CASTOR_OK ? policy_finish(*out, g) : status;
}
