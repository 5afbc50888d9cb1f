/* Which jobs a daemon has in hand, and how many of them one user may have. */
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "daemon/schedule/state.h"

castor_status scheduler_create(scheduler **out, int role, int places, int limit) {
    scheduler *self = *out = malloc(sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    *self = (scheduler){
        .lock = PTHREAD_MUTEX_INITIALIZER, .role = role, .places = places, .limit = limit};
    TAILQ_INIT(&self->tickets);
    return CASTOR_OK;
}

void scheduler_free(scheduler *self) {
    if (self)
        pthread_mutex_destroy(&self->lock);
    free(self);
}

static user_share *find_share(scheduler *self, const uint8_t key[KEY_BYTES]) {
    user_share *share = LIST_FIRST(&self->shares);
    while (share && memcmp(share->key, key, KEY_BYTES) != 0)
        share = LIST_NEXT(share, link);
    return share;
}

static int jobs_of(const user_share *share) {
    return share ? share->tickets - share->evicted : 0;
}

void ticket_evict(ticket *self, const char *why) {
    (void)channel_group_fail(self->group, CASTOR_BUSY, "%s: %s", role_name(self->scheduler->role),
                             why);
    self->evicted = true;
    self->share->evicted++;
    self->scheduler->count--;
    ticket_release(self);
}

/* The newest job, of those that make no progress, of the user who has most and over `least`. */
static ticket *find_surplus(scheduler *self, int least) {
    ticket *found = NULL, *each = NULL;
    TAILQ_FOREACH_REVERSE(each, &self->tickets, ticket_list, link) {
        if (!each->evicted && (!each->summary.started || is_stalled(each)) &&
            jobs_of(each->share) > least) {
            found = each;
            least = jobs_of(each->share);
        }
    }
    return found;
}

static castor_status make_room(scheduler *self, const user_share *newcomer) {
    if (self->count < self->limit)
        return CASTOR_OK;
    ticket *surplus = find_surplus(self, jobs_of(newcomer) + 1);
    if (!surplus)
        return FAIL(CASTOR_BUSY, "its queue is full, with %d jobs; try again later", self->count);
    ticket_evict(surplus, "its queue is full, and this key has most jobs in it; try again later");
    scheduler_dispatch(self);
    return CASTOR_OK;
}

static castor_status list_ticket(ticket *entering, scheduler *self) {
    user_share *share = find_share(self, entering->summary.user_key);
    TRY(make_room(self, share));
    if (!share) {
        share = calloc(1, sizeof *share);
        if (!share)
            return FAIL_NO_MEMORY();
        memcpy(share->key, entering->summary.user_key, KEY_BYTES);
        LIST_INSERT_HEAD(&self->shares, share, link);
    }
    share->tickets++;
    self->count++;
    entering->share = share;
    entering->scheduler = self;
    TAILQ_INSERT_TAIL(&self->tickets, entering, link);
    return CASTOR_OK;
}

castor_status scheduler_enter(ticket *out, scheduler *self, channel_group *group,
                              const net_peer *user) {
    *out = (ticket){.summary.arrived = clock_seconds(),
                    .group = group,
                    .places = self->places,
                    .wanted = GATES};
    randombytes_buf(out->summary.id, sizeof out->summary.id);
    memcpy(out->summary.user_key, user->public_key, KEY_BYTES);
    memcpy(out->summary.user, user->name, sizeof out->summary.user);
    pthread_mutex_lock(&self->lock);
    castor_status status = list_ticket(out, self);
    pthread_mutex_unlock(&self->lock);
    return status;
}

void scheduler_leave(ticket *self) {
    scheduler *owner = self->scheduler;
    if (!owner)
        return;
    user_share *share = self->share;
    pthread_mutex_lock(&owner->lock);
    ticket_release(self);
    TAILQ_REMOVE(&owner->tickets, self, link);
    owner->count -= !self->evicted;
    owner->memory_releases += self->has_memory;
    share->evicted -= self->evicted;
    share->with_memory -= self->has_memory;
    if (--share->tickets == 0) {
        LIST_REMOVE(share, link);
        free(share);
    }
    self->scheduler = NULL;
    scheduler_dispatch(owner);
    pthread_mutex_unlock(&owner->lock);
}

void scheduler_name(ticket *self, const char *model, ProtobufCBinaryData id) {
    pthread_mutex_lock(&self->scheduler->lock);
    (void)snprintf(self->summary.model, sizeof self->summary.model, "%s", model);
    if (id.len == JOB_NAME_BYTES)
        memcpy(self->summary.id, id.data, JOB_NAME_BYTES);
    pthread_mutex_unlock(&self->scheduler->lock);
}

void scheduler_waits_for(ticket *self, const char *whom) {
    pthread_mutex_lock(&self->scheduler->lock);
    (void)snprintf(self->summary.waits_for, sizeof self->summary.waits_for, "%s", whom ? whom : "");
    pthread_mutex_unlock(&self->scheduler->lock);
}

void scheduler_set_started(ticket *self) {
    pthread_mutex_lock(&self->scheduler->lock);
    self->summary.started = true;
    pthread_mutex_unlock(&self->scheduler->lock);
}

scheduler_load scheduler_now(scheduler *self) {
    scheduler_load load = {.places = self->places};
    pthread_mutex_lock(&self->lock);
    for (ticket *each = TAILQ_FIRST(&self->tickets); each; each = TAILQ_NEXT(each, link))
        ++*(each->summary.started ? &load.running : &load.queued);
    pthread_mutex_unlock(&self->lock);
    return load;
}

static const char *obstacle(const ticket *self) {
    static const char *const gates[GATES + 1] = {[GATE_ADMISSION] = "its user's other jobs",
                                                 [GATE_DIALLING] = "its turn",
                                                 [GATE_LOWERING] = "its turn",
                                                 [GATE_MEMORY] = "memory",
                                                 [GATE_PLACE] = "its turn",
                                                 [GATES] = ""};
    return is_stalled(self) ? "its client" : gates[self->wanted];
}

void scheduler_each(scheduler *self, job_visitor *visit, void *context) {
    pthread_mutex_lock(&self->lock);
    for (ticket *each = TAILQ_FIRST(&self->tickets); each; each = TAILQ_NEXT(each, link)) {
        job_summary shown = each->summary;
        if (!shown.waits_for[0])
            (void)snprintf(shown.waits_for, sizeof shown.waits_for, "%s", obstacle(each));
        if (channel_group_check(each->group) == CASTOR_OK)
            visit(context, &shown, each->group);
    }
    pthread_mutex_unlock(&self->lock);
}
