/* The roles in a cluster, files for a trial cluster, and a throwaway one on this host. */
#ifndef CASTOR_CLUSTER_H
#define CASTOR_CLUSTER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "castor/status.h"

#define CASTOR_MIN_PARTIES 2
#define CASTOR_MAX_PARTIES 8
#define CASTOR_MAX_REPLICAS 32
#define CASTOR_MAX_LANES 16 /* the connections that may share the bulk data of one link */

/* A role is a party's index, or this. */
#define CASTOR_DEALER (-1)

/* Makes a trial cluster in `folder`, which is created if need be: cluster.ini, party0.key,
 * party1.key, ..., dealer.key, and admin.key, an owner and a client. Addresses are HOST:PORT, with
 * an IPv6 address in brackets, or lists of those with commas between, one for each replica.
 * Overwrites nothing, and on failure leaves nothing. */
CASTOR_API castor_status castor_cluster_init(const char *folder, const char *const *parties,
                                             size_t party_count, const char *dealer);

/* Party and dealer processes on loopback. Their keys and models exist only in memory, and they end
 * when the process that started them does, however it ends. */
typedef struct castor_local castor_local;

/* `program` is an executable that begins as castor_local_requested describes, such as castor itself
 * or "/proc/self/exe". `devices` holds no name (for "auto"), one for all, one for each party, or
 * one for each party and then the dealer's. By default the dealer uses party 0's. */
CASTOR_API castor_status castor_local_start(castor_local **out, const char *program, int parties,
                                            const char *const *devices, size_t device_count);

/* Set `size` to the struct's size. A field left zero takes its default. */
typedef struct castor_local_options {
    size_t size;
    int64_t lanes; /* of the links between its daemons, as in castor_daemon_options */
} castor_local_options;

/* The same, with `options`, which may be NULL. */
CASTOR_API castor_status castor_local_start_with(castor_local **out, const char *program,
                                                 int parties, const char *const *devices,
                                                 size_t device_count,
                                                 const castor_local_options *options);

/* Ends the processes and waits for them. Accepts NULL. */
CASTOR_API void castor_local_stop(castor_local *self);

/* Whether castor_local_start started this process. If so, main should call castor_local_serve and
 * exit, with 0 if that returned CASTOR_OK. It need print nothing: the starter reports failures. */
CASTOR_API bool castor_local_requested(int argc, char **argv);
CASTOR_API castor_status castor_local_serve(void);

#endif
