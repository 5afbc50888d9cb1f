/* The jobs that a daemon has in hand, and whose turn it is. Any thread may use it.
 *
 * A job has a ticket from its arrival to its end, and passes these gates in this order:
 *
 *     gate        held                                  limit
 *     ADMISSION   until it ends                         for each user, as many as there are places
 *     DIALLING    while its links are made              a few in all, and half of them for a user
 *     LOWERING    while its plan is made                as many as there are places
 *     MEMORY      until every daemon has its memory     one in all
 *     PLACE       while one slice or step is computed   `--jobs`, of the daemon that has fewest
 *
 * A free gate goes to the user who holds least of it, and then to whoever has waited longest since
 * last holding it. One user's jobs pass in the order in which they asked.
 *
 * Nothing can deadlock. Only party 0 waits for admission, dialling and places. A job asks for a
 * place once it has its memory everywhere and every party has its inputs, and then waits for
 * nothing but the other roles' work. The others reserve memory only on party 0's word, which one
 * job at a time has, and that job waits only for jobs that will end or be evicted. */
#ifndef CASTOR_DAEMON_SCHEDULE_SCHEDULER_H
#define CASTOR_DAEMON_SCHEDULE_SCHEDULER_H

#include <stdatomic.h>
#include <sys/queue.h>

#include "castor/client.h"
#include "cluster/message.h"

typedef struct scheduler scheduler;

typedef enum { GATE_ADMISSION, GATE_DIALLING, GATE_LOWERING, GATE_MEMORY, GATE_PLACE, GATES } gate;

enum {
    WAITS_FOR_BYTES = 200,
    STALLED_TICKS = 2,  /* after which a job that waits for its client is not in its user's way */
    EVICTION_TICKS = 10 /* after which it must give up its memory to a user who has none */
};

/* What `castor jobs` shows. All of it is public. */
typedef struct {
    uint8_t id[JOB_NAME_BYTES];
    uint8_t user_key[KEY_BYTES];
    char user[MEMBER_NAME_BYTES], model[CASTOR_MAX_NAME + 1];
    double arrived;
    bool started;                    /* it has had a place */
    char waits_for[WAITS_FOR_BYTES]; /* empty unless it waits */
} job_summary;

/* Start it zeroed, and do not move it. Its owner may read `summary`, and leaves the rest alone. */
typedef struct ticket {
    job_summary summary;
    scheduler *scheduler; /* NULL unless it is listed */
    TAILQ_ENTRY(ticket) link;
    struct user_share *share;
    channel_group *group;
    int places;
    bool holds[GATES], has_memory, evicted;
    atomic_int wanted; /* a gate, or GATES */
    uint64_t asked_at;
    uint64_t memory_seen; /* the count of releases at its last try */
    bool memory_refused;
    bool idle;                    /* it waits for its client */
    int idle_ticks, memory_ticks; /* how long it has been idle, and has held GATE_MEMORY */
} ticket;

/* `limit` counts all jobs, whatever they do. */
castor_status scheduler_create(scheduler **out, int role, int places, int limit);

/* Accepts NULL. */
void scheduler_free(scheduler *self);

/* Lists a job of `user`, with a random id. Failing `group` is how the job is ended from outside. If
 * the queue is full, the user with most jobs loses its newest, unless that user is this one or has
 * only one more: then this fails with CASTOR_BUSY. */
castor_status scheduler_enter(ticket *out, scheduler *self, channel_group *group,
                              const net_peer *user);

/* Gives up all that it holds, before its group is closed. Accepts one that is not listed. */
void scheduler_leave(ticket *self);

/* Keeps the present id unless `id` has JOB_NAME_BYTES. */
void scheduler_name(ticket *self, const char *model, ProtobufCBinaryData id);

/* Says whom the job waits for, such as other users, or with NULL that this wait is over. */
void scheduler_waits_for(ticket *self, const char *whom);

/* The job runs, though on the ticket of another of its users. */
void scheduler_set_started(ticket *self);

/* Another daemon of the job has only this many places. */
void scheduler_limit_places(ticket *self, int places);

/* Joins the gate's queue, and says whether the job has passed at once. If not, scheduler_wait. */
bool scheduler_ask(ticket *self, gate wanted);

/* Gives up if the group fails. */
castor_status scheduler_wait(ticket *self);

/* Counts a place that party 0 has given. */
void scheduler_follow(ticket *self);

/* Accepts a gate that is not held. After GATE_PLACE, the job waits for its client. */
void scheduler_give(ticket *self, gate held);

/* Whether the job waits for its client, until it next asks for a gate. */
void scheduler_set_idle(ticket *self, bool idle);

/* Whether another job of this one's user has memory. */
bool scheduler_user_has_memory(ticket *self);

/* What the holder of GATE_MEMORY has found. After a refusal it has lost the gate, and does not pass
 * again until some memory has been freed. */
void scheduler_memory_tried(ticket *self, bool reserved);
void scheduler_memory_freed(scheduler *self);

/* Once a second: notes which jobs have stalled, and evicts those that hold what others need. */
void scheduler_tick(scheduler *self);

/* For a drain: ends the jobs if all have waited EVICTION_TICKS for their clients. Only party 0 can
 * tell that from waiting for a turn, but while any job computes, it does so at every daemon. */
void scheduler_end_stalled(scheduler *self);

typedef struct {
    int places;
    int running, queued; /* a job runs from its first turn to its end */
} scheduler_load;
scheduler_load scheduler_now(scheduler *self);

/* Calls `visit` on each job, the oldest first, with the lock held. It may fail the group. */
typedef void job_visitor(void *context, const job_summary *job, channel_group *group);
void scheduler_each(scheduler *self, job_visitor *visit, void *context);

#endif
