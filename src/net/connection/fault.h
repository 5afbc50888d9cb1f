/* The first fault among some channels, and the place where their callers wait. A channel's threads
 * report here, so they need to know nothing of the group that owns the latch. */
#ifndef CASTOR_NET_CONNECTION_FAULT_H
#define CASTOR_NET_CONNECTION_FAULT_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/status.h"

typedef struct {
    castor_status status;
    char message[ERROR_BYTES];
} fault;

typedef struct {
    int own_role;
    pthread_mutex_t lock; /* guards changes to the rest; no other lock is taken under it */
    pthread_cond_t woken, raised;
    atomic_uint wakes;
    atomic_bool failed; /* after which `fault` never changes, and needs no lock */
    fault fault;
} fault_latch;

void latch_init(fault_latch *out, int own_role);

/* The fault, if any. The next three keep only the first fault, and return that. */
castor_status latch_check(fault_latch *self);
castor_status latch_fail(fault_latch *self, castor_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
castor_status latch_fail_list(fault_latch *self, castor_status status, const char *format,
                              va_list arguments) __attribute__((format(printf, 3, 0)));

/* Fails with castor_error(), in the name of our own role. */
castor_status latch_fail_self(fault_latch *self, castor_status status);

/* As channel_group_await and channel_group_wake. */
castor_status latch_await(fault_latch *self, bool (*ready)(void *context), void *context,
                          double seconds);
void latch_wake(fault_latch *self);

/* How a channel's threads reach its latch, which changes when another group adopts the channel.
 * They hold `lock` while they use it. The channel's callers need no lock. */
typedef struct {
    pthread_mutex_t lock;
    fault_latch *latch;
    const char *_Atomic peer; /* what messages call it */
    atomic_bool closing;      /* the channel is, so that the end of a connection is no fault */
} latch_handle;

#endif
