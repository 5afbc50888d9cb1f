/* The cluster file: every daemon's address and key, and every user's key and rights. */
#ifndef CASTOR_CLUSTER_CLUSTER_H
#define CASTOR_CLUSTER_CLUSTER_H

#include "net/peer.h"

enum { CLUSTER_DIGEST_BYTES = 32, MAX_USERS = 4096, MAX_REPLICAS = CASTOR_MAX_REPLICAS };

/* A user has the rights that the file gives it, and a daemon that of its role. */
enum {
    RIGHT_OWNER = 1,
    RIGHT_CLIENT = 2,
    RIGHT_OPERATOR = 4,
    RIGHT_PARTY = 1 << 8,
    RIGHT_DEALER = 1 << 9
};

/* One section of the file. */
typedef net_peer cluster_member;

/* A daemon's addresses, one for each replica. */
typedef struct {
    int count;
    net_address of[MAX_REPLICAS];
} address_list;

/* Reads addresses with commas between them. The message does not repeat `text`. */
castor_status address_list_parse(address_list *out, const char *text);

/* Never changes once it is shared: to reload, read another. */
typedef struct {
    int parties;
    cluster_member daemons[MAX_PARTIES + 1]; /* the parties in order; daemons[parties] deals */
    int replicas, replica;                   /* `daemons` have the addresses of `replica` */
    address_list addresses[MAX_PARTIES + 1]; /* as `daemons` */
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

bool cluster_is_user_name(const char *name);

/* The holder of a key, or NULL for a stranger. */
const cluster_member *cluster_find(const cluster_file *self, const uint8_t public_key[KEY_BYTES]);

/* Whether `member` has any of `rights`. */
bool cluster_allows(const cluster_member *member, unsigned rights);

/* `role` is a party's index or ROLE_DEALER. */
const cluster_member *cluster_daemon(const cluster_file *self, int role);

/* The daemon at `place` in `daemons`, with its address in any replica. */
cluster_member cluster_daemon_in(const cluster_file *self, int place, int replica);

castor_status cluster_check_replica(const cluster_file *self, int64_t replica);

/* A file is read with replica 0 selected. */
castor_status cluster_select(cluster_file *self, int64_t replica);

/* The text of a cluster file with these members, whose daemons need no name. The caller frees
 * *text. */
castor_status cluster_format(char **text, const cluster_member *members, size_t count);

/* The same, but the daemon members[i] has addresses[i], unless `addresses` is NULL. */
castor_status cluster_format_replicas(char **text, const cluster_member *members,
                                      const address_list *addresses, size_t count);

#endif
