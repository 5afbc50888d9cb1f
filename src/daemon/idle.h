/* The connections that wait between two jobs. They hold no place and no memory of the budget, and
 * their clients call again if they are closed. Any thread may use it. */
#ifndef CASTOR_DAEMON_IDLE_H
#define CASTOR_DAEMON_IDLE_H

#include <pthread.h>

#include "daemon/peers.h"

enum { MAX_IDLE = 64, IDLE_SECONDS = 60 };

/* Start it with its lock and its limits. */
typedef struct {
    pthread_mutex_t lock;
    size_t limit;
    double seconds;
    struct idle_connection *newest;
} idle_list;

/* Waits for `caller` to ask for the next job of `peers`. False if they should all be closed: one
 * has left or failed, the time is up, or they have been dismissed. */
bool idle_wait(idle_list *self, channel *caller, const peer_set *peers);

/* Dismisses all but the `count` that have waited least. */
void idle_dismiss(idle_list *self, size_t count);

/* Dismisses all, now and from now on. */
void idle_refuse(idle_list *self);

size_t idle_count(idle_list *self);

#endif
