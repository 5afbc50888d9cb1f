#include "cluster/cluster.h"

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

static void print_member(FILE *stream, const cluster_member *member) {
    static const char *const rights[] = {"", "owner", "client", "owner, client"};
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
    fprintf(stream, "address = %s\npublic_key = %s\n", address_format(address, &member->address),
            key);
}

castor_status cluster_format(char **text, const cluster_member *members, size_t count) {
    size_t size = 0;
    FILE *stream = open_memstream(text, &size);
    if (!stream)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < count; i++) {
        fputs(i ? "\n" : "", stream);
        print_member(stream, &members[i]);
    }
    if (fclose(stream) == 0)
        return CASTOR_OK;
    free(*text);
    *text = NULL;
    return FAIL_NO_MEMORY();
}
