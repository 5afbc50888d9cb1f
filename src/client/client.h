/* The inside of a client: its keys, what it keeps between jobs, and the connections of one call. */
#ifndef CASTOR_CLIENT_CLIENT_H
#define CASTOR_CLIENT_CLIENT_H

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "castor/client.h"
#include "cluster/message.h"
#include "daemon/cache.h"

typedef struct {
    castor_client *client;
    channel_group *group;
    channel *links[MAX_PARTIES + 1]; /* as cluster_file.daemons */
    int count, replica;
    uint64_t slice_bytes, room_bytes; /* the least that a party has given on these links */
    region memory;                    /* for replies */
} client_call;

typedef struct {
    bool well;
    uint64_t jobs; /* running and waiting */
} replica_report;

/* What a client has of one replica. */
typedef struct {
    client_call kept; /* of its last job there; the group may be NULL */
    replica_report report;
    double skipped_until;
} client_replica;

struct castor_client {
    cluster_file *cluster;
    key_pair key;
    castor_progress *progress;
    void *progress_context;
    bool keeps_connections, has_called, local;
    cache known; /* see client/known.h */

    client_replica replicas[MAX_REPLICAS];
    double surveyed_at;
    int replica; /* where calls go: the pinned one, or else 0 outside call_any_replica */
    bool pinned;
    bool runs_a_part; /* of another client's batch, and so spreads none */

    pthread_t canceller;
    sem_t wake;
    atomic_bool cancelled, interrupted, closing;
    pthread_mutex_t lock;
    channel_group *active;        /* the call in progress */
    char name[MEMBER_NAME_BYTES]; /* under that lock too: see client_set_name */
};

/* Takes over `cluster`, even on failure, and copies `key`. */
castor_status client_create(castor_client **out, cluster_file *cluster, const key_pair *key);

void client_progress(const castor_client *self, castor_stage stage, double done);

/* While it is not NULL, the other roles hear which user has given a call up. */
void client_set_name(castor_client *self, const char *name);

/* castor_client_describe, which also gives the upload's id as text. */
enum { UPLOAD_TEXT_BYTES = 2 * UPLOAD_ID_BYTES + 1 };
castor_status client_describe(castor_model **out, char upload[UPLOAD_TEXT_BYTES],
                              castor_client *self, const char *name);

/* Every public call starts with this. `self` may be NULL, which is an error. */
castor_status client_begin_call(castor_client *self);

/* These two are for any thread. The second ends the call in progress, and tells the daemons why. */
bool client_is_cancelled(const castor_client *self);
void client_fail_call(castor_client *self, castor_status status, const char *why);

/* Fails, and uses the cancellation up, if there has been one. */
castor_status client_check_cancelled(castor_client *self);

/* castor_client_run, once the call has begun. */
castor_status client_run(castor_result **out, castor_client *self, const char *name,
                         const castor_array *inputs, size_t input_count,
                         const castor_run_options *options);

/* Connects to the first `count` daemons. Hang up even if this fails. */
castor_status call_dial(client_call *out, castor_client *client, int count);

/* The same, at a replica of the caller's choice. Changes to the store go to replica 0. */
castor_status call_dial_replica(client_call *out, castor_client *client, int replica, int count);

/* Takes up the connections of the last job, if they are kept and look alive. */
bool call_resume(client_call *out, castor_client *client);

/* A stream's connections outlast each public call, and can be cancelled only during one. */
castor_status call_continue(client_call *self);
void call_pause(castor_client *client);

/* Ends a job that has gone well. Its connections are kept if the client wants that. */
void call_keep(client_call *self);

/* Returns `outcome`, and leaves castor_error() as it was. */
castor_status call_hang_up(client_call *self, castor_status outcome);

/* Adds to a failure's message the id by which the daemons' logs know the job. */
void call_name_job(const client_call *self, castor_status failure,
                   const uint8_t id[JOB_NAME_BYTES]);

/* Sends a request's first message to one daemon. */
castor_status call_ask(client_call *self, int place, const Wire__Message *message);

castor_status call_reply(Wire__Message **out, client_call *self, int place,
                         Wire__Message__BodyCase kind);

/* Waits for `signal` from daemons [first, end). */
castor_status call_await(client_call *self, int first, int end, Wire__Signal signal);

#endif
