/* The inside of a client: its keys, and the connections of one call. */
#ifndef CASTOR_CLIENT_CLIENT_H
#define CASTOR_CLIENT_CLIENT_H

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "castor/client.h"
#include "cluster/message.h"

struct castor_client {
    cluster_file *cluster;
    key_pair key;
    castor_progress *progress;
    void *progress_context;

    pthread_t canceller;
    sem_t wake;
    atomic_bool cancelled, closing;
    pthread_mutex_t lock;
    channel_group *active; /* the call in progress */
};

/* Takes over `cluster`, even on failure, and copies `key`. */
castor_status client_create(castor_client **out, cluster_file *cluster, const key_pair *key);

void client_progress(const castor_client *self, castor_stage stage, double done);

/* Fails, and uses the cancellation up, if there has been one. */
castor_status client_check_cancelled(castor_client *self);

typedef struct {
    castor_client *client;
    channel_group *group;
    channel *links[MAX_PARTIES + 1]; /* as cluster_file.daemons */
    int count;
    region memory; /* for replies */
} client_call;

/* Connects to the first `count` daemons. Hang up even if this fails. */
castor_status call_dial(client_call *out, castor_client *client, int count);

/* Returns `outcome`, and leaves castor_error() as it was. */
castor_status call_hang_up(client_call *self, castor_status outcome);

/* Sends the call's first message to one daemon. */
castor_status call_ask(client_call *self, int place, const Wire__Message *message);

castor_status call_reply(Wire__Message **out, client_call *self, int place,
                         Wire__Message__BodyCase kind);

/* Waits for `signal` from daemons [first, end). */
castor_status call_await(client_call *self, int first, int end, Wire__Signal signal);

#endif
