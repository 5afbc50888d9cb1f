/* A policy in the public graph. It lies inside the ports, so no part of a graph that is cut off can
 * pass for a model without one. */
#include <string.h>

#include "base/status.h"
#include "graph/joint/policy.h"
#include "proto/graph.pb-c.h"

static castor_status pack_user(PublicPort *port, region *memory, const policy_user *user,
                               int64_t first, int64_t end) {
    PublicUser *packed = region_alloc(memory, 1, sizeof *packed);
    PublicUser **users = region_grow(memory, (void *)port->users, port->n_users, sizeof packed);
    if (!packed || !users)
        return CASTOR_NO_MEMORY;
    public_user__init(packed);
    packed->name = (char *)user->name;
    packed->key = (ProtobufCBinaryData){KEY_BYTES, (uint8_t *)user->key};
    packed->first_column = first;
    packed->end_column = end;
    users[port->n_users++] = packed;
    port->users = users;
    return CASTOR_OK;
}

castor_status policy_pack(PublicGraph *message, region *memory, const joint_policy *self) {
    for (size_t i = 0; self && i < self->source_count; i++) {
        const policy_source *source = &self->sources[i];
        TRY(pack_user(message->inputs[source->input], memory, &self->users[source->user],
                      source->first, source->end));
    }
    for (size_t i = 0; self && i < message->n_outputs; i++)
        for (int user = 0; user < self->user_count; user++)
            if (users_have(self->recipients[i], user))
                TRY(pack_user(message->outputs[i], memory, &self->users[user], 0, 0));
    return CASTOR_OK;
}

/* A name that passes is safe in a log. */
static castor_status unpack_user(policy_user *out, const PublicUser *packed) {
    if (!cluster_is_user_name(packed->name) || packed->key.len != KEY_BYTES)
        return FAIL(CASTOR_INVALID, "a user of its policy is malformed");
    *out = (policy_user){0};
    memcpy(out->name, packed->name, strlen(packed->name));
    memcpy(out->key, packed->key.data, KEY_BYTES);
    return CASTOR_OK;
}

castor_status policy_unpack(const joint_policy **out, graph *g, const PublicGraph *message) {
    joint_policy *self = NULL;
    policy_user user;
    *out = NULL;
    TRY(policy_create(&self, g));
    for (size_t i = 0; i < message->n_inputs; i++) {
        for (size_t j = 0; j < message->inputs[i]->n_users; j++) {
            const PublicUser *packed = message->inputs[i]->users[j];
            TRY(unpack_user(&user, packed));
            TRY(policy_add_source(self, g, &user,
                                  (policy_source){i, packed->first_column, packed->end_column, 0}));
        }
    }
    for (size_t i = 0; i < message->n_outputs; i++) {
        for (size_t j = 0; j < message->outputs[i]->n_users; j++) {
            TRY(unpack_user(&user, message->outputs[i]->users[j]));
            TRY(policy_add_recipient(self, &user, i));
        }
    }
    if (self->user_count == 0)
        return CASTOR_OK;
    *out = self;
    return policy_finish(self, g);
}
