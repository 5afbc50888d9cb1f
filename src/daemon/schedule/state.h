/* The inside of a scheduler. Its one lock guards all of this and the listed tickets, and is held
 * while a group is woken or failed. A ticket lives with its job's thread, and its group is touched
 * only while it is listed. Whoever frees a gate hands it on, so only the job that passes wakes. */
#ifndef CASTOR_DAEMON_SCHEDULE_STATE_H
#define CASTOR_DAEMON_SCHEDULE_STATE_H

#include <pthread.h>

#include "daemon/schedule/scheduler.h"

/* What one key holds, for as long as it has tickets. */
typedef struct user_share {
    LIST_ENTRY(user_share) link;
    uint8_t key[KEY_BYTES];
    int tickets, evicted;
    int held[GATES], with_memory, stalled;
    uint64_t gave_at[GATES];
} user_share;

struct scheduler {
    pthread_mutex_t lock;
    int role, places, limit;
    TAILQ_HEAD(ticket_list, ticket) tickets; /* the oldest first */
    LIST_HEAD(, user_share) shares;
    int count; /* of tickets that are not evicted */
    int held[GATES], waiting[GATES];
    uint64_t events; /* a clock, which orders the askings and givings */
    uint64_t memory_releases;
};

/* All of these need the lock. */

static inline bool is_stalled(const ticket *self) {
    return self->idle_ticks >= STALLED_TICKS;
}

void ticket_set_idle(ticket *self, bool idle);

/* Gives up every gate, and its place in any queue. */
void ticket_release(ticket *self);

/* Fails its group with CASTOR_BUSY, and stops counting it. */
void ticket_evict(ticket *self, const char *why);

/* Hands on every gate that is free. */
void scheduler_dispatch(scheduler *self);

#endif
