/* Who passes which gate next, and what becomes of a job that stalls. */
#include <math.h>

#include "base/util.h"
#include "daemon/schedule/state.h"

/* A mesh of 8 parties is 36 handshakes, which must not time out behind other meshes'. */
enum { MOST_DIALLING = 8 };

void ticket_set_idle(ticket *self, bool idle) {
    self->share->stalled -= self->holds[GATE_ADMISSION] && is_stalled(self);
    self->idle = idle;
    self->idle_ticks = 0;
}

static void hold(ticket *self, gate taken) {
    self->holds[taken] = true;
    self->share->held[taken]++;
    self->scheduler->held[taken]++;
    self->summary.started |= taken == GATE_PLACE;
    if (taken == GATE_MEMORY)
        self->memory_seen = self->scheduler->memory_releases;
}

static void give(ticket *self, gate held) {
    if (!self->holds[held])
        return;
    self->holds[held] = false;
    self->share->held[held]--;
    self->share->gave_at[held] = ++self->scheduler->events;
    self->scheduler->held[held]--;
}

static void stop_waiting(ticket *self) {
    if (self->wanted != GATES)
        self->scheduler->waiting[self->wanted]--;
    self->wanted = GATES;
}

void ticket_release(ticket *self) {
    stop_waiting(self);
    ticket_set_idle(self, false);
    for (gate each = 0; each < GATES; each++)
        give(self, each);
}

/* Whether a job has been refused memory though its user has none. */
static bool is_a_user_shut_out(scheduler *self) {
    for (ticket *each = TAILQ_FIRST(&self->tickets); each; each = TAILQ_NEXT(each, link))
        if (each->memory_refused && !each->evicted && each->share->with_memory == 0)
            return true;
    return false;
}

static bool may_pass(const ticket *self, gate wanted, bool memory_is_owed) {
    const scheduler *all = self->scheduler;
    const user_share *own = self->share;
    switch (wanted) {
    case GATE_ADMISSION:
        return own->held[wanted] - own->stalled < all->places;
    case GATE_DIALLING:
        return all->held[wanted] < MOST_DIALLING && own->held[wanted] < MOST_DIALLING / 2;
    case GATE_MEMORY:
        return all->held[wanted] == 0 && !(memory_is_owed && own->with_memory > 0) &&
               !(self->memory_refused && self->memory_seen == all->memory_releases);
    default:
        return all->held[wanted] < self->places;
    }
}

static bool comes_before(const ticket *a, const ticket *b, gate wanted) {
    if (a->share == b->share)
        return a->asked_at < b->asked_at;
    if (a->share->held[wanted] != b->share->held[wanted])
        return a->share->held[wanted] < b->share->held[wanted];
    return MAX(a->asked_at, a->share->gave_at[wanted]) <
           MAX(b->asked_at, b->share->gave_at[wanted]);
}

static ticket *next_to_pass(scheduler *self, gate wanted) {
    bool memory_is_owed = wanted == GATE_MEMORY && is_a_user_shut_out(self);
    ticket *best = NULL;
    for (ticket *each = TAILQ_FIRST(&self->tickets); each; each = TAILQ_NEXT(each, link))
        if (each->wanted == (int)wanted && may_pass(each, wanted, memory_is_owed) &&
            (!best || comes_before(each, best, wanted)))
            best = each;
    return best;
}

void scheduler_dispatch(scheduler *self) {
    for (gate each = 0; each < GATES; each++) {
        for (ticket *next; self->waiting[each] > 0 && (next = next_to_pass(self, each));) {
            hold(next, each);
            stop_waiting(next);
            channel_group_wake(next->group);
        }
    }
}

static void lock(const ticket *self) {
    pthread_mutex_lock(&self->scheduler->lock);
}

static void dispatch_and_unlock(scheduler *self) {
    scheduler_dispatch(self);
    pthread_mutex_unlock(&self->lock);
}

void scheduler_limit_places(ticket *self, int places) {
    lock(self);
    self->places = MIN(self->places, places);
    pthread_mutex_unlock(&self->scheduler->lock);
}

bool scheduler_ask(ticket *self, gate wanted) {
    lock(self);
    bool evicted = self->evicted;
    if (!evicted) {
        ticket_set_idle(self, false);
        self->wanted = (int)wanted;
        self->asked_at = ++self->scheduler->events;
        self->scheduler->waiting[wanted]++;
    }
    scheduler_dispatch(self->scheduler);
    bool passed = !evicted && self->wanted == GATES;
    pthread_mutex_unlock(&self->scheduler->lock);
    return passed;
}

static bool has_passed(void *context) {
    return ((ticket *)context)->wanted == GATES;
}

castor_status scheduler_wait(ticket *self) {
    return channel_group_await(self->group, has_passed, self, INFINITY);
}

void scheduler_follow(ticket *self) {
    lock(self);
    ticket_set_idle(self, false);
    if (!self->holds[GATE_PLACE])
        hold(self, GATE_PLACE);
    pthread_mutex_unlock(&self->scheduler->lock);
}

void scheduler_give(ticket *self, gate held) {
    lock(self);
    give(self, held);
    if (held == GATE_PLACE)
        ticket_set_idle(self, true);
    dispatch_and_unlock(self->scheduler);
}

void scheduler_set_idle(ticket *self, bool idle) {
    lock(self);
    ticket_set_idle(self, idle);
    pthread_mutex_unlock(&self->scheduler->lock);
}

bool scheduler_user_has_memory(ticket *self) {
    lock(self);
    bool has = self->share->with_memory > self->has_memory;
    pthread_mutex_unlock(&self->scheduler->lock);
    return has;
}

void scheduler_memory_tried(ticket *self, bool reserved) {
    lock(self);
    self->memory_refused = !reserved;
    self->share->with_memory += reserved && !self->has_memory;
    self->has_memory |= reserved;
    if (!reserved)
        give(self, GATE_MEMORY);
    dispatch_and_unlock(self->scheduler);
}

void scheduler_memory_freed(scheduler *self) {
    pthread_mutex_lock(&self->lock);
    self->memory_releases++;
    dispatch_and_unlock(self);
}

/* A job that has held the gate for long is waiting for memory at another daemon. */
static bool is_memory_wanted(scheduler *self, const user_share *from) {
    for (ticket *each = TAILQ_FIRST(&self->tickets); each; each = TAILQ_NEXT(each, link)) {
        bool shut_out = each->memory_refused && !each->evicted && each->share->with_memory == 0;
        if ((shut_out && each->share != from) || each->memory_ticks >= STALLED_TICKS)
            return true;
    }
    return false;
}

static void count_tick(ticket *self) {
    self->memory_ticks = self->holds[GATE_MEMORY] ? self->memory_ticks + 1 : 0;
    if (self->idle && self->idle_ticks < EVICTION_TICKS && ++self->idle_ticks == STALLED_TICKS)
        self->share->stalled += self->holds[GATE_ADMISSION];
}

/* One eviction at a time, since its memory may be enough. */
static void evict_stalled(scheduler *self) {
    for (ticket *each = TAILQ_FIRST(&self->tickets); each; each = TAILQ_NEXT(each, link)) {
        if (each->evicted || !is_stalled(each))
            continue;
        if (each->holds[GATE_PLACE] && self->waiting[GATE_PLACE] > 0) {
            ticket_evict(each, "the client does not read, and another job needs its place");
        } else if (each->idle_ticks == EVICTION_TICKS && each->has_memory &&
                   is_memory_wanted(self, each->share)) {
            ticket_evict(each, "the client has stalled, and another job needs its memory");
            return;
        }
    }
}

void scheduler_tick(scheduler *self) {
    pthread_mutex_lock(&self->lock);
    /* Uploads and removals free memory too, and do not say so. */
    self->memory_releases++;
    for (ticket *each = TAILQ_FIRST(&self->tickets); each; each = TAILQ_NEXT(each, link))
        count_tick(each);
    if (self->role == 0)
        evict_stalled(self);
    dispatch_and_unlock(self);
}

void scheduler_end_stalled(scheduler *self) {
    bool all_stalled = true;
    pthread_mutex_lock(&self->lock);
    for (ticket *each = TAILQ_FIRST(&self->tickets); each; each = TAILQ_NEXT(each, link))
        all_stalled &= each->evicted || each->idle_ticks == EVICTION_TICKS;
    for (ticket *each = TAILQ_FIRST(&self->tickets); each; each = TAILQ_NEXT(each, link))
        if (all_stalled && !each->evicted)
            ticket_evict(each, "it is shutting down, and the job's client has stalled");
    dispatch_and_unlock(self);
}
