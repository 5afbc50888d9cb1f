#include "cluster/cluster.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/status.h"

void cluster_free(cluster_file *self) {
    if (self)
        free(self->users);
    free(self);
}

static const cluster_member *find(const cluster_member *members, size_t count,
                                  const uint8_t public_key[KEY_BYTES]) {
    for (size_t i = 0; i < count; i++)
        if (memcmp(members[i].public_key, public_key, KEY_BYTES) == 0)
            return &members[i];
    return NULL;
}

const cluster_member *cluster_find(const cluster_file *self, const uint8_t public_key[KEY_BYTES]) {
    const cluster_member *daemon = find(self->daemons, (size_t)self->parties + 1, public_key);
    return daemon ? daemon : find(self->users, self->user_count, public_key);
}

bool cluster_allows(const cluster_member *member, unsigned rights) {
    if (member->role == ROLE_USER)
        return member->rights & rights;
    return rights & (member->role == ROLE_DEALER ? RIGHT_DEALER : RIGHT_PARTY);
}

const cluster_member *cluster_daemon(const cluster_file *self, int role) {
    return &self->daemons[role == ROLE_DEALER ? self->parties : role];
}

cluster_member cluster_daemon_in(const cluster_file *self, int place, int replica) {
    cluster_member daemon = self->daemons[place];
    if (replica != self->replica)
        daemon.address = self->addresses[place].of[replica];
    return daemon;
}

castor_status cluster_check_replica(const cluster_file *self, int64_t replica) {
    if (replica >= 0 && replica < self->replicas)
        return CASTOR_OK;
    return FAIL(CASTOR_INVALID,
                "there is no replica %" PRId64 ": the cluster file gives each daemon %d address%s, "
                "and replicas are numbered from 0",
                replica, self->replicas, self->replicas == 1 ? "" : "es");
}

castor_status cluster_select(cluster_file *self, int64_t replica) {
    TRY(cluster_check_replica(self, replica));
    for (int place = 0; place <= self->parties; place++)
        self->daemons[place] = cluster_daemon_in(self, place, (int)replica);
    self->replica = (int)replica;
    return CASTOR_OK;
}

castor_status address_list_parse(address_list *out, const char *text) {
    for (out->count = 0; out->count < MAX_REPLICAS; text++) {
        text += strspn(text, " \t");
        size_t length = strcspn(text, ",");
        while (length > 0 && strchr(" \t\r", text[length - 1]))
            length--;
        char *one = strndup(text, length);
        castor_status status = one ? address_parse(&out->of[out->count++], one) : FAIL_NO_MEMORY();
        free(one);
        text = strchr(text, ',');
        if (status != CASTOR_OK || !text)
            return status;
    }
    return FAIL(CASTOR_INVALID, "a daemon has at most %d addresses", MAX_REPLICAS);
}

static void print_member(FILE *stream, const cluster_member *member, const address_list *list) {
    static const char *const rights[] = {
        "",         "owner",           "client",           "owner, client",
        "operator", "owner, operator", "client, operator", "owner, client, operator"};
    char key[CASTOR_PUBLIC_KEY_TEXT], address[ADDRESS_TEXT_BYTES];
    key_to_text(key, member->public_key);
    if (member->role == ROLE_USER) {
        fprintf(stream, "[user.%s]\npublic_key = %s\nroles = %s\n", member->name, key,
                rights[member->rights]);
        return;
    }
    if (member->role == ROLE_DEALER)
        fputs("[dealer]\n", stream);
    else
        fprintf(stream, "[party.%d]\n", member->role);
    fprintf(stream, "address = %s", address_format(address, list ? list->of : &member->address));
    for (int i = 1; list && i < list->count; i++)
        fprintf(stream, ", %s", address_format(address, &list->of[i]));
    fprintf(stream, "\npublic_key = %s\n", key);
}

castor_status cluster_format(char **text, const cluster_member *members, size_t count) {
    return cluster_format_replicas(text, members, NULL, count);
}

castor_status cluster_format_replicas(char **text, const cluster_member *members,
                                      const address_list *addresses, size_t count) {
    size_t size = 0;
    FILE *stream = open_memstream(text, &size);
    if (!stream)
        return FAIL_NO_MEMORY();
    if (addresses && addresses->count > 1)
        fputs("version = 2\n\n", stream);
    for (size_t i = 0; i < count; i++) {
        fputs(i ? "\n" : "", stream);
        print_member(stream, &members[i], addresses ? &addresses[i] : NULL);
    }
    if (fclose(stream) == 0)
        return CASTOR_OK;
    free(*text);
    *text = NULL;
    return FAIL_NO_MEMORY();
}
