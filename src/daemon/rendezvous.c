/* One lock guards both lists. A parked channel belongs to the rendezvous, and to whoever unlinks
 * it. A waiter lives on its thread's stack, and its group is woken only while it is listed. */
#include "daemon/rendezvous.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "base/status.h"
#include "base/util.h"

enum { MAX_PARKED = 1024, PARKING_SECONDS = 300 };

typedef struct parked {
    LIST_ENTRY(parked) link;
    channel *caller;
    uint8_t join_id[JOIN_ID_BYTES];
    double since;
} parked;

typedef struct waiter {
    LIST_ENTRY(waiter) link;
    rendezvous *rendezvous;
    channel_group *group;
    channel **callers;
    int count;
    bool any_join_id;
    uint8_t join_id[JOIN_ID_BYTES];
} waiter;

struct rendezvous {
    pthread_mutex_t lock;
    LIST_HEAD(, parked) parked;
    LIST_HEAD(, waiter) waiters;
    size_t parked_count;
};

castor_status rendezvous_create(rendezvous **out) {
    *out = calloc(1, sizeof **out);
    if (!*out)
        return FAIL_NO_MEMORY();
    pthread_mutex_init(&(*out)->lock, NULL);
    return CASTOR_OK;
}

static channel *unpark(rendezvous *self, parked *entry) {
    channel *caller = entry->caller;
    LIST_REMOVE(entry, link);
    self->parked_count--;
    free(entry);
    return caller;
}

static bool has_failed(channel *caller) {
    size_t index = 0;
    return channel_select(&index, &caller, 1, 0) != CASTOR_OK;
}

/* Unlinks a channel that has failed or was parked before `cutoff`, if there is one. */
static channel *take_stale(rendezvous *self, double cutoff) {
    pthread_mutex_lock(&self->lock);
    parked *entry = LIST_FIRST(&self->parked);
    while (entry && entry->since >= cutoff && !has_failed(entry->caller))
        entry = LIST_NEXT(entry, link);
    channel *stale = entry ? unpark(self, entry) : NULL;
    pthread_mutex_unlock(&self->lock);
    return stale;
}

static void close_stale(rendezvous *self, double cutoff) {
    for (channel *stale; (stale = take_stale(self, cutoff));)
        channel_close(stale, FAIL(CASTOR_NETWORK, "it knows of no such job"));
}

void rendezvous_sweep(rendezvous *self) {
    close_stale(self, clock_seconds() - PARKING_SECONDS);
}

void rendezvous_free(rendezvous *self) {
    if (!self)
        return;
    close_stale(self, clock_seconds() + 1);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

castor_status rendezvous_add(rendezvous *self, channel *caller,
                             const uint8_t join_id[JOIN_ID_BYTES]) {
    parked *entry = malloc(sizeof *entry);
    if (!entry)
        return FAIL_NO_MEMORY();
    *entry = (parked){.caller = caller, .since = clock_seconds()};
    memcpy(entry->join_id, join_id, JOIN_ID_BYTES);
    pthread_mutex_lock(&self->lock);
    bool room = self->parked_count < MAX_PARKED;
    if (room) {
        LIST_INSERT_HEAD(&self->parked, entry, link);
        self->parked_count++;
        for (waiter *each = LIST_FIRST(&self->waiters); each; each = LIST_NEXT(each, link))
            if (each->any_join_id || memcmp(each->join_id, join_id, JOIN_ID_BYTES) == 0)
                channel_group_wake(each->group);
    }
    pthread_mutex_unlock(&self->lock);
    if (room)
        return CASTOR_OK;
    free(entry);
    return FAIL(CASTOR_BUSY, "it has too many calls waiting for their jobs");
}

static bool is_wanted(const parked *entry, const waiter *by) {
    int role = channel_peer(entry->caller)->role;
    if (role < 0 || role >= by->count || by->callers[role])
        return false;
    if (by->any_join_id)
        return !has_failed(entry->caller);
    return memcmp(entry->join_id, by->join_id, JOIN_ID_BYTES) == 0;
}

static int first_missing(const waiter *self) {
    int role = 0;
    while (role < self->count && self->callers[role])
        role++;
    return role;
}

static bool claim_callers(void *context) {
    waiter *self = context;
    pthread_mutex_lock(&self->rendezvous->lock);
    for (parked *entry = LIST_FIRST(&self->rendezvous->parked), *next; entry; entry = next) {
        next = LIST_NEXT(entry, link);
        if (!is_wanted(entry, self))
            continue;
        memcpy(self->join_id, entry->join_id, JOIN_ID_BYTES);
        channel *caller = unpark(self->rendezvous, entry);
        channel_group_adopt(self->group, caller);
        self->callers[channel_peer(caller)->role] = caller;
    }
    pthread_mutex_unlock(&self->rendezvous->lock);
    return first_missing(self) == self->count;
}

static castor_status wait_for_callers(waiter *self, double seconds) {
    pthread_mutex_lock(&self->rendezvous->lock);
    LIST_INSERT_HEAD(&self->rendezvous->waiters, self, link);
    pthread_mutex_unlock(&self->rendezvous->lock);
    castor_status status = channel_group_await(self->group, claim_callers, self, seconds);
    pthread_mutex_lock(&self->rendezvous->lock);
    LIST_REMOVE(self, link);
    pthread_mutex_unlock(&self->rendezvous->lock);

    int missing = first_missing(self);
    if (status != CASTOR_OK || missing == self->count)
        return status;
    return channel_group_fail(self->group, CASTOR_NETWORK, "%s did not join within %.0f s",
                              role_name(missing), seconds);
}

castor_status rendezvous_collect(channel **callers, rendezvous *self, channel_group *group,
                                 int count, const uint8_t join_id[JOIN_ID_BYTES], double seconds) {
    waiter wait = {.rendezvous = self, .group = group, .callers = callers, .count = count};
    memcpy(wait.join_id, join_id, JOIN_ID_BYTES);
    return wait_for_callers(&wait, seconds);
}

castor_status rendezvous_collect_leader(channel **leader, uint8_t join_id[JOIN_ID_BYTES],
                                        rendezvous *self, channel_group *group, double seconds) {
    waiter wait = {
        .rendezvous = self, .group = group, .callers = leader, .count = 1, .any_join_id = true};
    castor_status status = wait_for_callers(&wait, seconds);
    memcpy(join_id, wait.join_id, JOIN_ID_BYTES);
    return status;
}
