/* One lock guards both lists. A parked channel belongs to the lobby, and to whoever unlinks it. A
 * waiter lives on its thread's stack, and its group is woken only while it is listed. */
#include "daemon/lobby.h"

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
    uint8_t meeting[MEETING_BYTES];
    double since;
} parked;

typedef struct waiter {
    LIST_ENTRY(waiter) link;
    lobby *lobby;
    channel_group *group;
    channel **callers;
    int count;
    bool any_meeting;
    uint8_t meeting[MEETING_BYTES];
} waiter;

struct lobby {
    pthread_mutex_t lock;
    LIST_HEAD(, parked) parked;
    LIST_HEAD(, waiter) waiters;
    size_t parked_count;
};

castor_status lobby_create(lobby **out) {
    *out = calloc(1, sizeof **out);
    if (!*out)
        return FAIL_NO_MEMORY();
    pthread_mutex_init(&(*out)->lock, NULL);
    return CASTOR_OK;
}

static channel *unpark(lobby *self, parked *entry) {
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
static channel *take_stale(lobby *self, double cutoff) {
    pthread_mutex_lock(&self->lock);
    parked *entry = LIST_FIRST(&self->parked);
    while (entry && entry->since >= cutoff && !has_failed(entry->caller))
        entry = LIST_NEXT(entry, link);
    channel *stale = entry ? unpark(self, entry) : NULL;
    pthread_mutex_unlock(&self->lock);
    return stale;
}

static void close_stale(lobby *self, double cutoff) {
    for (channel *stale; (stale = take_stale(self, cutoff));)
        channel_close(stale, FAIL(CASTOR_NETWORK, "it knows of no such job"));
}

void lobby_sweep(lobby *self) {
    close_stale(self, clock_seconds() - PARKING_SECONDS);
}

void lobby_free(lobby *self) {
    if (!self)
        return;
    close_stale(self, clock_seconds() + 1);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

castor_status lobby_park(lobby *self, channel *caller, const uint8_t meeting[MEETING_BYTES]) {
    parked *entry = malloc(sizeof *entry);
    if (!entry)
        return FAIL_NO_MEMORY();
    *entry = (parked){.caller = caller, .since = clock_seconds()};
    memcpy(entry->meeting, meeting, MEETING_BYTES);
    pthread_mutex_lock(&self->lock);
    bool room = self->parked_count < MAX_PARKED;
    if (room) {
        LIST_INSERT_HEAD(&self->parked, entry, link);
        self->parked_count++;
        for (waiter *each = LIST_FIRST(&self->waiters); each; each = LIST_NEXT(each, link))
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
    if (by->any_meeting)
        return !has_failed(entry->caller);
    return memcmp(entry->meeting, by->meeting, MEETING_BYTES) == 0;
}

static int first_missing(const waiter *self) {
    int role = 0;
    while (role < self->count && self->callers[role])
        role++;
    return role;
}

static bool claim_callers(void *context) {
    waiter *self = context;
    pthread_mutex_lock(&self->lobby->lock);
    for (parked *entry = LIST_FIRST(&self->lobby->parked), *next; entry; entry = next) {
        next = LIST_NEXT(entry, link);
        if (!is_wanted(entry, self))
            continue;
        memcpy(self->meeting, entry->meeting, MEETING_BYTES);
        channel *caller = unpark(self->lobby, entry);
        channel_group_adopt(self->group, caller);
        self->callers[channel_peer(caller)->role] = caller;
    }
    pthread_mutex_unlock(&self->lobby->lock);
    return first_missing(self) == self->count;
}

static castor_status wait_for_callers(waiter *self, double seconds) {
    pthread_mutex_lock(&self->lobby->lock);
    LIST_INSERT_HEAD(&self->lobby->waiters, self, link);
    pthread_mutex_unlock(&self->lobby->lock);
    castor_status status = channel_group_await(self->group, claim_callers, self, seconds);
    pthread_mutex_lock(&self->lobby->lock);
    LIST_REMOVE(self, link);
    pthread_mutex_unlock(&self->lobby->lock);

    int missing = first_missing(self);
    if (status != CASTOR_OK || missing == self->count)
        return status;
    return channel_group_fail(self->group, CASTOR_NETWORK, "%s did not join within %.0f s",
                              role_name(missing), seconds);
}

castor_status lobby_collect(channel **callers, lobby *self, channel_group *group, int count,
                            const uint8_t meeting[MEETING_BYTES], double seconds) {
    waiter wait = {.lobby = self, .group = group, .callers = callers, .count = count};
    memcpy(wait.meeting, meeting, MEETING_BYTES);
    return wait_for_callers(&wait, seconds);
}

castor_status lobby_collect_leader(channel **leader, uint8_t meeting[MEETING_BYTES], lobby *self,
                                   channel_group *group, double seconds) {
    waiter wait = {
        .lobby = self, .group = group, .callers = leader, .count = 1, .any_meeting = true};
    castor_status status = wait_for_callers(&wait, seconds);
    memcpy(meeting, wait.meeting, MEETING_BYTES);
    return status;
}
