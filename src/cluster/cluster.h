/* The cluster file: every daemon's address and key, and every user's key and rights. */
#ifndef CASTOR_CLUSTER_CLUSTER_H
#define CASTOR_CLUSTER_CLUSTER_H

#include "net/peer.h"

enum { CLUSTER_DIGEST_BYTES = 32, MAX_USERS = 4096 };

/* A user has the rights that the file gives it, and a daemon that of its role. */
enum { RIGHT_OWNER = 1, RIGHT_CLIENT = 2, RIGHT_PARTY = 1 << 8, RIGHT_DEALER = 1 << 9 };

/* One section of the file. */
typedef net_peer cluster_member;

/* Never changes once read: to reload, read another. */
typedef struct {
    int parties;
    cluster_member daemons[MAX_PARTIES + 1]; /* the parties in order; daemons[parties] deals */
    cluster_member *users;
    size_t user_count;
    /* Of the daemons' roles and keys, on which all must agree. Users may differ between hosts. */
    uint8_t digest[CLUSTER_DIGEST_BYTES];
    /* Of their addresses. A difference is most likely a mistake, but jobs can run despite it. */
    uint8_t address_digest[CLUSTER_DIGEST_BYTES];
} cluster_file;

/* A mistake is CASTOR_INVALID, with the file's name and the line. */
castor_status cluster_load(cluster_file **out, const char *path);

/* The same for text in memory, which messages call `name`. */
castor_status cluster_parse(cluster_file **out, const char *text, const char *name);

/* Accepts NULL. */
void cluster_free(cluster_file *self);

/* The holder of a key, or NULL for a stranger. */
const cluster_member *cluster_find(const cluster_file *self, const uint8_t public_key[KEY_BYTES]);

/* Whether `member` has any of `rights`. */
bool cluster_allows(const cluster_member *member, unsigned rights);

/* `role` is a party's index or ROLE_DEALER. */
const cluster_member *cluster_daemon(const cluster_file *self, int role);

/* The text of a cluster file with these members, whose daemons need no name. The caller frees
 * *text. */
castor_status cluster_format(char **text, const cluster_member *members, size_t count);

#endif
