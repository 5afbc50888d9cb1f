/* What a local cluster's starter and each of its daemons say to each other, over a socket pair that
 * is the daemon's standard input. Both are the same program, so they share these layouts.
 *
 * The starter sends a local_setup. The daemon listens on a free port and sends a local_answer. The
 * starter sends the local_ports of all, and the daemon answers again. It then serves, and dies when
 * the socket closes. */
#ifndef CASTOR_DAEMON_LOCAL_H
#define CASTOR_DAEMON_LOCAL_H

#include "base/status.h"
#include "cluster/cluster.h"

/* A daemon has this flag for those who list processes, and this variable so that a user who types
 * the flag is told that there is none. */
#define LOCAL_FLAG "--local"
#define LOCAL_VARIABLE "CASTOR_LOCAL_DAEMON"

typedef struct {
    int parties;
    uint8_t daemons[MAX_PARTIES + 1][KEY_BYTES], user[KEY_BYTES];
} local_public_keys;

typedef struct {
    local_public_keys members;
    key_pair key;
    int lanes;
    bool dealer;
    char device[32];
} local_setup;

typedef struct {
    castor_status status;
    uint16_t port;
    char error[ERROR_BYTES];
} local_answer;

typedef struct {
    uint16_t of[MAX_PARTIES + 1];
} local_ports;

/* The cluster of these keys, on loopback, with no ports until local_set_ports. */
castor_status local_cluster_file(cluster_file **out, const local_public_keys *keys);
void local_set_ports(cluster_file *cluster, const local_ports *ports);

/* Whole messages. False if the other end has gone. */
bool local_send(int socket, const void *message, size_t bytes);
bool local_receive(int socket, void *message, size_t bytes);

#endif
