#include "daemon/joint/meeting.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/status.h"
#include "net/channel_poll.h"

static meeting_list *list_of(const seat *self) {
    return &self->job->request->daemon->meetings;
}

/* A waiting user says nothing, so whatever it sends is its leaving. */
static bool is_there(const seat *self) {
    channel_resume_reader(self->job->request->caller);
    return channel_group_check(self->job->request->group) == CASTOR_OK &&
           !channel_readable(self->job->request->caller);
}

/* Who else waits under this seat's key. */
static user_set find_others(seat *found[CASTOR_MAX_JOINT_USERS], const seat *self) {
    user_set present = 0;
    for (seat *each = LIST_FIRST(&list_of(self)->waiting); each; each = LIST_NEXT(each, link))
        if (each != self && memcmp(each->key, self->key, sizeof self->key) == 0 && is_there(each)) {
            found[each->user] = each;
            present |= (user_set)1 << each->user;
        }
    return present;
}

static void receive_guests(seat *self) {
    self->seats[self->user] = self;
    for (int user = 0; user < CASTOR_MAX_JOINT_USERS; user++) {
        seat *each = self->seats[user];
        if (!each)
            continue;
        self->links[user] = each->job->request->caller;
        if (each != self) {
            LIST_REMOVE(each, link);
            channel_group_adopt(self->job->request->group, each->job->request->caller);
            each->job->request->caller = NULL;
        }
        each->host = self;
        channel_group_wake(each->job->request->group);
    }
}

castor_status meeting_join(seat *self) {
    meeting_list *list = list_of(self);
    pthread_mutex_lock(&list->lock);
    user_set present = find_others(self->seats, self);
    bool again = users_have(present, self->user);
    if (!again && (present | (user_set)1 << self->user) == self->all)
        receive_guests(self);
    else if (!again)
        LIST_INSERT_HEAD(&list->waiting, self, link);
    pthread_mutex_unlock(&list->lock);
    if (!again)
        return CASTOR_OK;
    return FAIL(CASTOR_INVALID, "user %s is already waiting under this label", self->job->user);
}

static bool has_host(void *context) {
    return ((seat *)context)->host != NULL;
}

castor_status meeting_wait(user_set *missing, seat *self, double seconds) {
    meeting_list *list = list_of(self);
    seat *others[CASTOR_MAX_JOINT_USERS];
    castor_status status = channel_group_await(self->job->request->group, has_host, self, seconds);
    pthread_mutex_lock(&list->lock);
    *missing =
        self->host ? 0 : self->all & ~find_others(others, self) & ~((user_set)1 << self->user);
    if (status == CASTOR_OK && !self->host && !is_there(self))
        status = FAIL(CASTOR_CANCELLED, "the user has stopped waiting");
    pthread_mutex_unlock(&list->lock);
    return status == CASTOR_OK ? status : meeting_leave(self, status);
}

castor_status meeting_leave(seat *self, castor_status outcome) {
    meeting_list *list = list_of(self);
    pthread_mutex_lock(&list->lock);
    bool met = self->host != NULL;
    if (!met)
        LIST_REMOVE(self, link);
    pthread_mutex_unlock(&list->lock);
    return met ? CASTOR_OK : outcome;
}

static bool is_released(void *context) {
    return ((seat *)context)->released;
}

castor_status meeting_attend(seat *self) {
    meeting_list *list = list_of(self);
    castor_status status =
        channel_group_await(self->job->request->group, is_released, self, INFINITY);
    pthread_mutex_lock(&list->lock);
    if (status != CASTOR_OK && !self->released)
        channel_group_fail(self->host->job->request->group, status, "%s", castor_error());
    while (!self->released)
        pthread_cond_wait(&list->released, &list->lock);
    pthread_mutex_unlock(&list->lock);
    return self->outcome == CASTOR_OK ? CASTOR_OK : FAIL(self->outcome, "%s", self->why);
}

castor_status meeting_end(seat *self, castor_status outcome) {
    meeting_list *list = list_of(self);
    pthread_mutex_lock(&list->lock);
    for (int user = 0; user < CASTOR_MAX_JOINT_USERS; user++) {
        seat *each = self->seats[user];
        if (each && each != self) {
            each->outcome = outcome;
            (void)snprintf(each->why, sizeof each->why, "%s", castor_error());
            each->released = true;
            channel_group_wake(each->job->request->group);
        }
        self->seats[user] = NULL;
    }
    pthread_cond_broadcast(&list->released);
    pthread_mutex_unlock(&list->lock);
    return outcome;
}
