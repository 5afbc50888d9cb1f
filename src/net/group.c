/* Channels that fail as one. A group's one thread, the watchdog, counts each peer's silence. After
 * a fault it has every channel send the abort, and later cuts those that are left, which frees any
 * sender that is stuck on a full socket.
 *
 * `members_lock` guards the list, and is held while a member's lock is taken. `lock` guards the
 * fault, `wakes` and `stopping`, and no other lock is taken under it. */
#include "net/channel_state.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/util.h"
#include "base/wait.h"

/* Long enough for a window's worth to cross a slow link. */
enum { GOODBYE_SECONDS = 60 };

struct channel_group {
    int own_role;
    bool solitary;
    pthread_t watchdog;

    pthread_mutex_t members_lock;
    channel *members;

    pthread_mutex_t lock;
    pthread_cond_t woken, alarm;
    atomic_uint wakes;
    atomic_bool failed; /* after which `fault` never changes, and needs no lock */
    fault fault;
    bool stopping;
};

castor_status channel_group_check(channel_group *self) {
    return self->failed ? FAIL(self->fault.status, "%s", self->fault.message) : CASTOR_OK;
}

static void record(channel_group *self, const fault *reason) {
    pthread_mutex_lock(&self->lock);
    if (!self->failed) {
        self->fault = *reason;
        self->failed = true;
        self->wakes++;
        pthread_cond_broadcast(&self->woken);
        pthread_cond_signal(&self->alarm);
    }
    pthread_mutex_unlock(&self->lock);
}

castor_status channel_group_fail(channel_group *self, castor_status status, const char *format,
                                 ...) {
    fault reason = {.status = status};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason.message, sizeof reason.message, format, arguments);
    va_end(arguments);
    record(self, &reason);
    return channel_group_check(self);
}

castor_status group_fail_self(channel_group *self, castor_status status) {
    return channel_group_fail(self, status, "%s: %s", role_name(self->own_role), castor_error());
}

void channel_group_wake(channel_group *self) {
    pthread_mutex_lock(&self->lock);
    self->wakes++;
    pthread_mutex_unlock(&self->lock);
    pthread_cond_broadcast(&self->woken);
}

castor_status channel_group_await(channel_group *self, bool (*ready)(void *context), void *context,
                                  double seconds) {
    double deadline = clock_seconds() + seconds;
    for (bool in_time = true;;) {
        unsigned seen = self->wakes;
        if (self->failed || ready(context) || !in_time)
            return channel_group_check(self);
        pthread_mutex_lock(&self->lock);
        while (in_time && self->wakes == seen)
            in_time = wait_until(&self->woken, &self->lock, deadline);
        pthread_mutex_unlock(&self->lock);
    }
}

/* A whole frame ends a silence at once. So does a fair part of one, since on a slow link it holds
 * up the heartbeats behind it. */
static int count_silent_second(channel *member) {
    uint64_t received = stream_received(member->socket);
    if (received - member->heard >= LIFE_SIGN_BYTES) {
        member->heard = received;
        member->silent_seconds = 0;
    }
    return ++member->silent_seconds;
}

/* Counts in ticks of the watchdog, not by the clock, so that a process that was itself frozen does
 * not wake up and blame the others. Nor does one that has lost every daemon at once. */
static void count_silence(channel_group *self) {
    const channel *lost = NULL;
    int daemons = 0, quiet_daemons = 0;
    for (channel *member = self->members; member; member = member->next_in_group) {
        if (channel_finished(member))
            continue;
        int seconds = count_silent_second(member);
        if (seconds > SILENT_SECONDS)
            lost = member;
        daemons += member->peer.role != ROLE_USER;
        quiet_daemons += member->peer.role != ROLE_USER && seconds > SILENT_SECONDS / 2;
    }
    if (lost && daemons > 1 && quiet_daemons == daemons)
        channel_group_fail(self, CASTOR_NETWORK,
                           "%s is cut off: it has heard from no daemon for %d s",
                           role_name(self->own_role), SILENT_SECONDS);
    else if (lost)
        channel_group_fail(self, CASTOR_NETWORK,
                           "%s is frozen or cut off: it has been silent for %d s",
                           role_name(lost->peer.role), SILENT_SECONDS);
}

/* False when it is time to stop. */
static bool await_tick(channel_group *self, bool aborted) {
    double due = clock_seconds() + (aborted ? LINGER_SECONDS : 1);
    pthread_mutex_lock(&self->lock);
    while (!self->stopping && self->failed == aborted && wait_until(&self->alarm, &self->lock, due))
        continue;
    bool running = !self->stopping;
    pthread_mutex_unlock(&self->lock);
    return running;
}

static void *run_watchdog(void *context) {
    channel_group *self = context;
    for (bool aborted = false; await_tick(self, aborted);) {
        bool failed = self->failed;
        pthread_mutex_lock(&self->members_lock);
        if (!failed)
            count_silence(self);
        for (channel *member = self->members; failed && member; member = member->next_in_group) {
            if (aborted)
                stream_close(member->socket);
            else
                channel_say_farewell(member, &self->fault);
        }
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
    *self = (channel_group){.own_role = own_role,
                            .members_lock = PTHREAD_MUTEX_INITIALIZER,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .woken = PTHREAD_COND_INITIALIZER,
                            .alarm = PTHREAD_COND_INITIALIZER};
    if (pthread_create(&self->watchdog, NULL, run_watchdog, self) != 0) {
        free(self);
        return FAIL(CASTOR_NO_MEMORY, "cannot start a thread");
    }
    *out = self;
    return CASTOR_OK;
}

castor_status group_create_solitary(channel_group **out, int own_role) {
    TRY(channel_group_create(out, own_role));
    (*out)->solitary = true;
    return CASTOR_OK;
}

static void destroy(channel_group *self) {
    pthread_mutex_lock(&self->lock);
    self->stopping = true;
    pthread_cond_signal(&self->alarm);
    pthread_mutex_unlock(&self->lock);
    pthread_join(self->watchdog, NULL);
    free(self);
}

void group_add(channel_group *self, channel *member) {
    pthread_mutex_lock(&self->members_lock);
    member->next_in_group = self->members;
    self->members = member;
    if (self->failed)
        channel_say_farewell(member, &self->fault);
    pthread_mutex_unlock(&self->members_lock);
}

static void group_remove(channel_group *self, channel *member) {
    pthread_mutex_lock(&self->members_lock);
    channel **link = &self->members;
    while (*link != member)
        link = &(*link)->next_in_group;
    *link = member->next_in_group;
    pthread_mutex_unlock(&self->members_lock);
}

void channel_group_adopt(channel_group *self, channel *member) {
    channel_group *former = member->group;
    group_remove(former, member);
    pthread_mutex_lock(&member->group_lock);
    member->group = self;
    pthread_mutex_unlock(&member->group_lock);
    if (former->failed)
        record(self, &former->fault);
    group_add(self, member);
    if (former->solitary)
        destroy(former);
}

/* What our own caller has to say, copied before closing can change castor_error(). */
typedef struct {
    char message[ERROR_BYTES];
    fault reason;
} parting;

static void begin_parting(parting *out, const channel_group *group, castor_status outcome) {
    snprintf(out->message, sizeof out->message, "%s", castor_error());
    out->reason = (fault){.status = outcome};
    snprintf(out->reason.message, ERROR_BYTES, "%s: %s", role_name(group->own_role),
             castor_error());
}

static void say_farewell(channel *member, const fault *own_reason) {
    channel_group *group = member->group;
    bool content = own_reason->status == CASTOR_OK;
    if (content && !group->failed)
        channel_flush(member);
    if (group->failed)
        channel_say_farewell(member, &group->fault);
    else
        channel_say_farewell(member, content ? NULL : own_reason);
}

static void await_goodbye(channel *member, castor_status outcome) {
    if (outcome == CASTOR_OK)
        channel_group_await(member->group, channel_finished, member, GOODBYE_SECONDS);
}

static void dismiss(channel *member, double deadline) {
    channel_stop(member, deadline);
    group_remove(member->group, member);
    channel_free(member);
}

void channel_close(channel *self, castor_status outcome) {
    if (!self)
        return;
    channel_group *group = self->group;
    parting words;
    begin_parting(&words, group, outcome);
    say_farewell(self, &words.reason);
    await_goodbye(self, outcome);
    dismiss(self, clock_seconds() + LINGER_SECONDS);
    if (group->solitary)
        destroy(group);
    error_set("%s", words.message);
}

void channel_group_close(channel_group *self, castor_status outcome) {
    if (!self)
        return;
    parting words;
    begin_parting(&words, self, outcome);
    for (channel *member = self->members; member; member = member->next_in_group)
        say_farewell(member, &words.reason);
    for (channel *member = self->members; member; member = member->next_in_group)
        await_goodbye(member, outcome);
    for (double deadline = clock_seconds() + LINGER_SECONDS; self->members;)
        dismiss(self->members, deadline);
    destroy(self);
    error_set("%s", words.message);
}
