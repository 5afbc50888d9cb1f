/* The inside of a party or dealer daemon, for the files that serve its requests. */
#ifndef CASTOR_DAEMON_DAEMON_H
#define CASTOR_DAEMON_DAEMON_H

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "base/status.h"
#include "castor/daemon.h"
#include "cluster/message.h"
#include "daemon/capacity.h"
#include "daemon/idle.h"
#include "daemon/schedule/scheduler.h"
#include "daemon/watch/pages.h"
#include "daemon/watch/tally.h"
#include "net/listener.h"
#include "store/store.h"

/* How long a job's other roles may take to call. */
enum { JOIN_SECONDS = 30 };

/* The users who wait for a joint job's others: see daemon/joint/meeting.h. */
typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t released;
    LIST_HEAD(, seat) waiting;
} meeting_list;

struct castor_daemon {
    /* These never change while it listens. */
    int role;
    cluster_file *cluster; /* for its daemons */
    key_pair key;
    role_identity identity;
    capacity *capacity;
    scheduler *scheduler;
    store *store;
    bool ephemeral; /* the store has no directory, so weights go straight to the device */
    char *cluster_path;
    net_address address, metrics_address; /* the second has no host unless it is wanted */
    void (*log)(void *context, const char *line);
    void *log_context;

    listener *listener;
    page_server *pages;
    sem_t wake;
    atomic_bool reload_wanted, drain_wanted;
    pthread_mutex_t resolving;
    pthread_mutex_t large_lowering; /* held while a plan is made with the full limit on memory */
    idle_list idle;
    meeting_list meetings;
    _Atomic uint64_t finished_jobs;
    job_tally tally;
    atomic_bool store_lost; /* this and the count are as the housekeeping last found them */
    _Atomic uint64_t model_count;

    pthread_mutex_t lock;   /* guards the rest */
    cluster_file *reloaded; /* for its users; NULL until the first reload */
    int jobs, transactions;
    LIST_HEAD(, request) at_work;     /* those of them whose connections are still open */
    char device_failure[ERROR_BYTES]; /* why the device is broken, if it is; written once */
    double earliest_stop;
};

/* A connection and its present request, on that connection's thread. Once it has run a job, it
 * keeps its links to the other daemons, and may ask for more jobs. */
typedef struct request {
    castor_daemon *daemon;
    LIST_ENTRY(request) link;
    bool listed;          /* among those at work */
    channel_group *group; /* of the caller and the peers */
    channel *caller;
    net_address address; /* whence it calls */
    cluster_member user; /* the caller, as the cluster file had it when the request began */
    unsigned needs;      /* the rights of which it must keep one */
    peer_set peers;
    ticket ticket;              /* of a job; its summary outlasts the job */
    const Wire__Message *first; /* of the request */
    region memory;              /* likewise */
} request;

/* Takes over `cluster` and wipes `key`, even on failure. Ignores the options that name them. With
 * no state directory the daemon is ephemeral. */
castor_status daemon_create(castor_daemon **out, cluster_file *cluster, key_pair *key,
                            const castor_daemon_options *options);
castor_status daemon_listen(castor_daemon *self);

/* Characters that could forge a line are replaced. Leaves castor_error() as it was. */
void daemon_log(castor_daemon *self, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The daemon or present user with this key. */
bool daemon_identify(void *daemon, cluster_member *out, const uint8_t public_key[KEY_BYTES]);

bool daemon_has_client(castor_daemon *self, const char *name);

/* If the device is broken: fails with the cause, fails all work in hand, and begins a drain. */
castor_status daemon_check_device(castor_daemon *self);

/* Answers one connection's requests, and closes it. */
void daemon_answer(void *daemon, channel *caller);

/* Tells everyone in the request's group how it ended, ahead of any slow clean-up. Its channels are
 * then gone. */
void request_close(request *self, castor_status outcome);

/* One line for what the caller has asked about a model. */
void request_log(request *self, const char *verb, const char *model, castor_status outcome);

/* Sends `opened` with the graph of the lease's upload in it. */
castor_status send_with_graph(channel *to, Wire__Opened opened, const store_lease *lease);

castor_status serve_status(request *self);
castor_status serve_reach(request *self);
castor_status serve_greeting(request *self);
castor_status serve_load(request *self);
castor_status serve_inventory(request *self);
castor_status serve_list(request *self);
castor_status serve_describe(request *self);
castor_status serve_put(request *self);
castor_status serve_removal(request *self);
castor_status serve_limit(request *self);
castor_status serve_jobs(request *self);
castor_status serve_cancel(request *self);
castor_status serve_inquiry(request *self);
castor_status serve_party_job(request *self);
castor_status serve_joint_job(request *self);
castor_status serve_dealer_join(request *self);
castor_status serve_booking(request *self);

/* Asks party 0 about the pending uploads, if there are any, and acts on its answers. */
castor_status daemon_resolve_uploads(castor_daemon *self);

#endif
