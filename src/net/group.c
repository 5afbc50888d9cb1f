/* Channels that fail as one. A group's one thread, the watchdog, counts each peer's silence. After
 * a fault it has every channel send the abort, and later cuts those that are left, which frees any
 * sender that is stuck on a full socket.
 *
 * `members_lock` guards the list, and is held while a member's locks are taken. The latch's lock
 * guards `stopping` too. */
#include "net/group.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/saved_error.h"
#include "base/util.h"
#include "base/wait.h"
#include "net/channel_poll.h"
#include "net/channel_state.h"

/* Long enough for a window's worth to cross a slow link. */
enum { GOODBYE_SECONDS = 60 };

struct channel_group {
    fault_latch latch;
    int lanes;
    bool owned_by_member;
    pthread_t watchdog;
    bool stopping;

    pthread_mutex_t members_lock;
    LIST_HEAD(, channel) members;
};

castor_status channel_group_check(channel_group *self) {
    return latch_check(&self->latch);
}

castor_status channel_group_fail(channel_group *self, castor_status status, const char *format,
                                 ...) {
    va_list arguments;
    va_start(arguments, format);
    status = latch_fail_list(&self->latch, status, format, arguments);
    va_end(arguments);
    return status;
}

castor_status group_fail_self(channel_group *self, castor_status status) {
    return latch_fail_self(&self->latch, status);
}

void channel_group_wake(channel_group *self) {
    latch_wake(&self->latch);
}

castor_status channel_group_await(channel_group *self, bool (*ready)(void *context), void *context,
                                  double seconds) {
    return latch_await(&self->latch, ready, context, seconds);
}

castor_status channel_check_lanes(int64_t lanes) {
    if (lanes < 0 || lanes > CASTOR_MAX_LANES)
        return FAIL(CASTOR_INVALID, "a link has from 1 to %d lanes", CASTOR_MAX_LANES);
    return CASTOR_OK;
}

void channel_group_set_lanes(channel_group *self, int lanes) {
    self->lanes = lanes;
}

link_offer group_offer(const channel_group *self) {
    return link_make_offer(self->lanes);
}

/* Counts in ticks of the watchdog, not by the clock, so that a process that was itself frozen does
 * not wake up and blame the others. Nor does one that has lost every daemon at once. */
static void count_silence(channel_group *self) {
    const char *lost = NULL;
    int daemons = 0, quiet_daemons = 0;
    channel *member = NULL;
    LIST_FOREACH(member, &self->members, members) {
        const net_peer *peer = channel_peer(member);
        if (channel_finished(member))
            continue;
        int seconds = link_count_silence(&member->link);
        if (seconds > SILENT_SECONDS)
            lost = member->link.faults.peer;
        daemons += peer->role != ROLE_USER;
        quiet_daemons += peer->role != ROLE_USER && seconds > SILENT_SECONDS / 2;
    }
    if (lost && daemons > 1 && quiet_daemons == daemons)
        channel_group_fail(self, CASTOR_NETWORK,
                           "%s is cut off: it has heard from no daemon for %d s",
                           role_name(self->latch.own_role), SILENT_SECONDS);
    else if (lost)
        channel_group_fail(self, CASTOR_NETWORK,
                           "%s is frozen or cut off: it has been silent for %d s", lost,
                           SILENT_SECONDS);
}

static void abort_members(channel_group *self, bool cut) {
    channel *member = NULL;
    LIST_FOREACH(member, &self->members, members) {
        if (cut)
            link_cut(&member->link);
        else
            link_begin_close(&member->link, &self->latch.fault);
    }
}

/* False when it is time to stop. */
static bool await_tick(channel_group *self, bool aborted) {
    fault_latch *latch = &self->latch;
    double due = clock_seconds() + (aborted ? LINGER_SECONDS : 1);
    pthread_mutex_lock(&latch->lock);
    while (!self->stopping && latch->failed == aborted &&
           wait_until(&latch->raised, &latch->lock, due))
        continue;
    bool running = !self->stopping;
    pthread_mutex_unlock(&latch->lock);
    return running;
}

static void *run_watchdog(void *context) {
    channel_group *self = context;
    for (bool aborted = false; await_tick(self, aborted);) {
        bool failed = self->latch.failed;
        pthread_mutex_lock(&self->members_lock);
        if (failed)
            abort_members(self, aborted);
        else
            count_silence(self);
        pthread_mutex_unlock(&self->members_lock);
        aborted = failed;
    }
    return NULL;
}

castor_status channel_group_create(channel_group **out, int own_role) {
    *out = NULL;
    channel_group *self = malloc(sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    *self = (channel_group){.members_lock = PTHREAD_MUTEX_INITIALIZER};
    latch_init(&self->latch, own_role);
    if (pthread_create(&self->watchdog, NULL, run_watchdog, self) != 0) {
        free(self);
        return FAIL(CASTOR_NO_MEMORY, "cannot start a thread");
    }
    *out = self;
    return CASTOR_OK;
}

static void destroy(channel_group *self) {
    pthread_mutex_lock(&self->latch.lock);
    self->stopping = true;
    pthread_cond_signal(&self->latch.raised);
    pthread_mutex_unlock(&self->latch.lock);
    pthread_join(self->watchdog, NULL);
    free(self);
}

static void add_member(channel_group *self, channel *member) {
    member->group = self;
    pthread_mutex_lock(&self->members_lock);
    LIST_INSERT_HEAD(&self->members, member, members);
    if (self->latch.failed)
        link_begin_close(&member->link, &self->latch.fault);
    pthread_mutex_unlock(&self->members_lock);
}

static void remove_member(channel_group *self, channel *member) {
    pthread_mutex_lock(&self->members_lock);
    LIST_REMOVE(member, members);
    pthread_mutex_unlock(&self->members_lock);
}

castor_status group_add_channel(channel **out, channel_group *group, stream *socket,
                                const connection_terms *terms, const net_peer *peer,
                                const link_route *route) {
    *out = NULL;
    channel *member = calloc(1, sizeof *member);
    if (!member) {
        stream_free(socket);
        return FAIL_NO_MEMORY();
    }
    member->timeout = INFINITY;
    castor_status status = link_open(&member->link, socket, terms, peer, route, &group->latch);
    if (status != CASTOR_OK) {
        free(member);
        return status;
    }
    add_member(group, member);
    *out = member;
    return CASTOR_OK;
}

castor_status group_of_caller(channel **out, int own_role, stream *socket,
                              const connection_terms *terms, const net_peer *peer) {
    *out = NULL;
    channel_group *group = NULL;
    castor_status status = channel_group_create(&group, own_role);
    if (status != CASTOR_OK) {
        stream_free(socket);
        return status;
    }
    group->owned_by_member = true;
    status = group_add_channel(out, group, socket, terms, peer, NULL);
    if (status != CASTOR_OK)
        destroy(group);
    return status;
}

void channel_group_adopt(channel_group *self, channel *member) {
    channel_group *former = member->group;
    latch_handle *faults = &member->link.faults;
    remove_member(former, member);
    pthread_mutex_lock(&faults->lock);
    faults->latch = &self->latch;
    pthread_mutex_unlock(&faults->lock);
    if (former->latch.failed) {
        saved_error why = error_save();
        channel_group_fail(self, former->latch.fault.status, "%s", former->latch.fault.message);
        error_restore(&why);
    }
    add_member(self, member);
    if (former->owned_by_member)
        destroy(former);
}

/* What our own caller has to say, made before closing can change castor_error(). */
static fault own_reason(const channel_group *group, castor_status outcome) {
    fault reason = {.status = outcome};
    snprintf(reason.message, ERROR_BYTES, "%s: %s", role_name(group->latch.own_role),
             castor_error());
    return reason;
}

static void begin_close(channel *member, const fault *reason) {
    fault_latch *latch = &member->group->latch;
    bool succeeded = reason->status == CASTOR_OK;
    if (succeeded && !latch->failed)
        channel_flush(member);
    if (latch->failed)
        link_begin_close(&member->link, &latch->fault);
    else
        link_begin_close(&member->link, succeeded ? NULL : reason);
}

static void await_goodbye(channel *member, castor_status outcome) {
    if (outcome == CASTOR_OK)
        channel_await(member, channel_finished, member, GOODBYE_SECONDS);
}

static void finish_close(channel *member, double deadline) {
    link_stop(&member->link, deadline);
    remove_member(member->group, member);
    link_free(&member->link);
    frame_buffer_free(member->filling);
    frame_buffer_free(member->current);
    free(member);
}

void channel_close(channel *self, castor_status outcome) {
    if (!self)
        return;
    channel_group *group = self->group;
    saved_error why = error_save();
    fault reason = own_reason(group, outcome);
    begin_close(self, &reason);
    await_goodbye(self, outcome);
    finish_close(self, clock_seconds() + LINGER_SECONDS);
    if (group->owned_by_member)
        destroy(group);
    error_restore(&why);
}

void channel_group_close(channel_group *self, castor_status outcome) {
    if (!self)
        return;
    saved_error why = error_save();
    fault reason = own_reason(self, outcome);
    channel *member = NULL;
    LIST_FOREACH(member, &self->members, members) {
        begin_close(member, &reason);
    }
    LIST_FOREACH(member, &self->members, members) {
        await_goodbye(member, outcome);
    }
    double deadline = clock_seconds() + LINGER_SECONDS;
    for (channel *next = LIST_FIRST(&self->members); (member = next);) {
        next = LIST_NEXT(member, members);
        finish_close(member, deadline);
    }
    destroy(self);
    error_restore(&why);
}
