/* Using a cluster: owners put and remove models, and clients run them.
 *
 * Structs that the library allocates may gain fields at their ends. A failure that a daemon caused
 * names it: "party 1" or "dealer". A NULL argument is CASTOR_INVALID unless it is said to be
 * allowed, and a call that returns nothing ignores it. */
#ifndef CASTOR_CLIENT_H
#define CASTOR_CLIENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "castor/array.h"
#include "castor/cluster.h"
#include "castor/model.h"

/* A stored model's name is 1 to this many of A-Za-z0-9._- and starts with a letter or digit. It
 * does not end in ".onnx". */
#define CASTOR_MAX_NAME 64

/* One user's key and cluster. It keeps the connections of a job for the next, and makes new ones if
 * they have closed, so it outlasts restarts of the daemons. One thread uses it at a time, apart
 * from castor_client_cancel and castor_client_interrupt. */
typedef struct castor_client castor_client;

CASTOR_API castor_status castor_client_open(castor_client **out, const char *cluster_path,
                                            const char *key_path);

/* An owner and client of a local cluster, which must outlive it. */
CASTOR_API castor_status castor_client_open_local(castor_client **out, const castor_local *cluster);

/* Accepts NULL. */
CASTOR_API void castor_client_close(castor_client *self);

/* On at first. When it is off, a job's connections close before its outputs are looked at, and the
 * parties cannot see when the program goes on or ends. */
CASTOR_API void castor_client_keep_connections(castor_client *self, bool keep);

/* How many parties and replicas the cluster file has. 0 for NULL. */
CASTOR_API size_t castor_client_party_count(const castor_client *self);
CASTOR_API size_t castor_client_replica_count(const castor_client *self);

#define CASTOR_ANY_REPLICA (-1)

/* At first the client chooses a replica for each job: one that is well and least busy, and the next
 * if that fails before any input is sent. This pins its jobs, listings and status to one replica,
 * or with CASTOR_ANY_REPLICA lets it choose again. Changes to models always go to replica 0. */
CASTOR_API castor_status castor_client_use_replica(castor_client *self, int replica);

/* Ends the call in progress with CASTOR_CANCELLED, on every daemon. Before the client's first call
 * it ends that one. Between two calls it has come too late for the earlier, and does nothing; in
 * 0.1.0 it ended the later. Safe in a signal handler and from any thread. */
CASTOR_API void castor_client_cancel(castor_client *self);

/* The same, but never lost: if it ends no call in progress, it ends the next one. For Ctrl-C. */
CASTOR_API void castor_client_interrupt(castor_client *self);

typedef enum castor_stage {
    CASTOR_UPLOADING, /* weights are on their way */
    CASTOR_WAITING,   /* for a turn, or for the daemons to load the model */
    CASTOR_COMPUTING,
    CASTOR_MEETING, /* a joint job waits for its other users */
    CASTOR_MATCHING /* and matches its ids */
} castor_stage;

/* Called on the thread that puts or runs. `done` goes from 0 to 1 within a stage. */
typedef void castor_progress(void *context, castor_stage stage, double done);

/* `report` may be NULL, as it is at first. */
CASTOR_API void castor_client_on_progress(castor_client *self, castor_progress *report,
                                          void *context);

/* ---- Models ---- */

/* Stores or replaces a model on every daemon, or on none. Running jobs keep the old one. */
CASTOR_API castor_status castor_client_put(castor_client *self, const char *name,
                                           const castor_model *model);

#define CASTOR_EVERY_CLIENT "*"
#define CASTOR_NO_QUOTA (-1)

/* Who may run a model, and how much. Set `size` to the struct's size. A field left zero keeps what
 * the model has, also through a replacement; a new model is for every client, with no quota. */
typedef struct castor_access {
    size_t size;
    const char *allow; /* clients' names with commas between, or CASTOR_EVERY_CLIENT */
    int64_t quota;     /* the rows that each may run in a UTC day, or CASTOR_NO_QUOTA */
} castor_access;

/* castor_client_put, with limits that hold from the model's first moment. `access` may be NULL. */
CASTOR_API castor_status castor_client_put_with(castor_client *self, const char *name,
                                                const castor_model *model,
                                                const castor_access *access);

/* Changes the limits of one of the user's models, with no new upload. */
CASTOR_API castor_status castor_client_set_access(castor_client *self, const char *name,
                                                  const castor_access *access);

/* An operator may also remove the model of a key that is no longer an owner. */
CASTOR_API castor_status castor_client_remove(castor_client *self, const char *name);

/* What is public of a stored model: a model with its inputs, outputs and nodes, and no weights. */
CASTOR_API castor_status castor_client_describe(castor_model **out, castor_client *self,
                                                const char *name);

typedef struct castor_stored_model {
    const char *name;
    const char *owner; /* the user's name, or the public key if the cluster file has no such user */
    const char *upload;  /* a random id in hexadecimal, new with each put */
    const char *problem; /* NULL, unless party 0 has found its file damaged */
    uint64_t parameters;
    int64_t stored_at; /* seconds since 1970 */
    bool public_weights;
    const char *allow; /* as in castor_access; NULL unless the user owns it or is an operator */
    uint64_t quota;    /* 0 for none */
} castor_stored_model;

typedef struct castor_listing {
    size_t count;
    const castor_stored_model *const *models; /* sorted by name */
} castor_listing;

/* The models that the user owns or may run, or for an operator all. */
CASTOR_API castor_status castor_client_list(castor_listing **out, castor_client *self);

/* Accepts NULL. */
CASTOR_API void castor_listing_free(castor_listing *self);

/* ---- Status ---- */

typedef struct castor_daemon_health {
    int role;
    const char *name; /* "party 1" or "dealer" */
    const char *address;
    const char *problem; /* NULL if all is well; else a sentence that names the daemon */
    bool answered;       /* if not, the fields below are empty or zero */
    const char *version;
    const char *device;
    double round_trip_seconds;
    uint64_t running_jobs, queued_jobs, finished_jobs, models;
    uint64_t memory_bytes, memory_budget;
    int replica;
} castor_daemon_health;

typedef struct castor_health {
    bool well; /* no daemon has a problem */
    size_t count;
    const castor_daemon_health *const *daemons; /* by replica: the parties, then the dealer */
} castor_health;

/* A daemon is not well if it cannot call the others of its replica, or if its store is damaged or
 * differs from the others'. Succeeds even if no daemon answers. */
CASTOR_API castor_status castor_client_status(castor_health **out, castor_client *self);

/* Accepts NULL. */
CASTOR_API void castor_health_free(castor_health *self);

/* ---- Jobs ---- */

typedef struct castor_job_info {
    const char *id; /* as in the daemons' logs */
    const char *user, *model;
    const char *state;     /* "waiting" until its first turn, then "running" */
    const char *waits_for; /* NULL, or such words as "its turn" and "its client" */
    double seconds;        /* since it arrived */
    int replica;
} castor_job_info;

typedef struct castor_job_list {
    size_t count;
    const castor_job_info *const *jobs; /* by replica, the oldest first */
    const char *problem;                /* NULL, unless some replica did not answer */
} castor_job_list;

/* The user's jobs that are running or waiting, or for an operator everyone's. */
CASTOR_API castor_status castor_client_jobs(castor_job_list **out, castor_client *self);

/* Accepts NULL. */
CASTOR_API void castor_job_list_free(castor_job_list *self);

/* Ends one of those jobs, whose client gets CASTOR_CANCELLED. */
CASTOR_API castor_status castor_client_cancel_job(castor_client *self, const char *job);

/* Set `size` to the struct's size. A field left zero takes its default. */
typedef struct castor_run_options {
    size_t size;
    bool profile; /* collect spans, at a small cost in speed */
    /* For benchmarks: `seconds` runs from when the parties hold the inputs' shares, and the dealer
     * starts, until they hold the outputs'. The batch is not sliced. */
    bool time_shares;
    int64_t slice_rows; /* the most rows to a slice; by default, what fits comfortably */
    int64_t strict; /* if not 0, refuse a doubtful answer, as a strict or calibrated model does */
} castor_run_options;

typedef enum castor_phase {
    CASTOR_PHASE_COMPUTE,
    CASTOR_PHASE_PRG,
    CASTOR_PHASE_ENCRYPTION,
    CASTOR_PHASE_PEERS,  /* waiting for other parties; for the dealer, for the parties to read */
    CASTOR_PHASE_DEALER, /* waiting for the dealer */
    CASTOR_PHASES
} castor_phase;

/* One step of one role. Its phases add up to its length. */
typedef struct castor_span {
    int role;
    int node;                      /* an index into the model's nodes, or -1 */
    const char *name;              /* of the primitive */
    double start;                  /* seconds since that role began the job */
    double seconds[CASTOR_PHASES]; /* stays last, so that phases can be added */
} castor_span;

/* One job of a run. */
typedef struct castor_part {
    int replica;
    const char *job; /* its id, as in the daemons' logs */
} castor_part;

typedef struct castor_result {
    const castor_model *model; /* as castor_client_describe gives it, for names */
    size_t output_count;
    const castor_array *outputs; /* in the model's order */

    /* From the first input share sent, which is before the dealer starts, to the last output. */
    double seconds;
    double setup_seconds; /* all of castor_client_run before that */
    uint64_t slices;
    uint64_t rounds;
    int parties;
    uint64_t party_bytes[CASTOR_MAX_PARTIES]; /* sent to other parties, as on the wire */
    uint64_t dealer_bytes;
    const char *devices[CASTOR_MAX_PARTIES];
    const char *dealer_device;
    uint64_t peak_device_bytes; /* the most that any party held, weights included */

    size_t span_count; /* 0 without `profile` */
    const castor_span *const *spans;

    /* A line for each shape of product that a role's GPU did in a slower way, with the reason. */
    size_t fallback_count;
    const char *const *fallbacks;

    /* A value came near the end of its range, or a divisor, variance or logarithm's argument was
     * too small to be exact. The outputs may be wrong. */
    bool doubtful;

    /* A batch of several slices is spread over the replicas that are well. Then `slices`, `rounds`
     * and the bytes are the sums of its parts, and the devices are those of the first. */
    int replica; /* that ran the first rows */
    size_t part_count;
    const castor_part *const *parts; /* in the order of their rows; at least one */

    /* Of a provider whose ids were matched, and else 0. The time is part of `setup_seconds`. */
    double match_seconds;
    uint64_t match_bytes; /* sent and received */
} castor_result;

/* Runs a stored model on inputs in the model's order. Checks their shapes and values before it
 * sends any share. Fails with CASTOR_INVALID if a value leaves its range. `options` may be NULL. */
CASTOR_API castor_status castor_client_run(castor_result **out, castor_client *self,
                                           const char *name, const castor_array *inputs,
                                           size_t input_count, const castor_run_options *options);

/* An input in the caller's own memory. Set `size` to the struct's size. */
typedef struct castor_buffer {
    size_t size;
    castor_dtype dtype; /* of the buffer, which need not be the model's */
    castor_shape shape;
    const void *data; /* row-major, at any alignment; a bool is a byte, and a code point four */
    size_t bytes;     /* must be those of the shape and the type */
} castor_buffer;

/* castor_client_run, on buffers such as a float[] or an int64_t[]. */
CASTOR_API castor_status castor_client_run_buffers(castor_result **out, castor_client *self,
                                                   const char *name, const castor_buffer *inputs,
                                                   size_t input_count,
                                                   const castor_run_options *options);

/* Wipes the outputs. Accepts NULL. */
CASTOR_API void castor_result_free(castor_result *self);

#endif
