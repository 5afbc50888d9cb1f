/* Serving as a party or as the dealer. */
#ifndef CASTOR_DAEMON_H
#define CASTOR_DAEMON_H

#include <stddef.h>
#include <stdint.h>

#include "castor/cluster.h"
#include "castor/status.h"

#define CASTOR_DEFAULT_JOBS 4
#define CASTOR_DEFAULT_QUEUE 64

typedef struct castor_daemon castor_daemon;

typedef enum castor_daemon_kind { CASTOR_SERVE_PARTY, CASTOR_SERVE_DEALER } castor_daemon_kind;

/* Set `size` to the struct's size. A field left zero takes its default. */
typedef struct castor_daemon_options {
    size_t size;
    castor_daemon_kind kind;
    const char *cluster_file;
    const char *key_file;
    const char *state_directory; /* made, with mode 0700, if it is missing */
    const char *device;          /* by default "auto" */
    const char *listen;          /* HOST:PORT; by default the address in the cluster file */
    uint64_t memory_bytes;       /* for models and jobs; by default 3/4 of the device's */
    int jobs;                    /* how many run at once */
    int queue;                   /* how many more may wait; only party 0's counts */
    /* Gets one line at a time, with no newline and no secret, from any thread. */
    void (*log)(void *context, const char *line);
    void *context;
    /* The most connections that share a link's bulk data, up to CASTOR_MAX_LANES. By default the
     * variable CASTOR_LANES, or else half the cores, from 1 to 4. */
    int64_t lanes;
    /* Which of its addresses in the cluster file is this daemon's. A role's replicas share the key
     * and the state directory, whose models only replica 0 changes. */
    int64_t replica;
    const char *metrics; /* HOST:PORT for /metrics, /healthz and /readyz; by default none */
} castor_daemon_options;

/* Opens the device and the store, and turns off core dumps for the whole process. The program
 * should ignore SIGXFSZ, and raise its limit on descriptors. */
CASTOR_API castor_status castor_daemon_open(castor_daemon **out,
                                            const castor_daemon_options *options);

/* Listens and serves until a drain has finished. If the device breaks for good, it fails all work
 * and returns CASTOR_DEVICE, and only a new process can use that device again. */
CASTOR_API castor_status castor_daemon_serve(castor_daemon *self);

/* Takes the users from the cluster file again. If it is broken, logs why and keeps the old ones.
 * Returns at once, and is safe in a signal handler. */
CASTOR_API void castor_daemon_reload(castor_daemon *self);

/* Refuses new work and lets the work in hand finish. Returns at once, and is safe in a signal
 * handler. */
CASTOR_API void castor_daemon_drain(castor_daemon *self);

/* Not while castor_daemon_serve runs. Accepts NULL. */
CASTOR_API void castor_daemon_close(castor_daemon *self);

#endif
