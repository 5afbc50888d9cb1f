/* Waiting on a condition variable until a time. */
#ifndef CASTOR_BASE_WAIT_H
#define CASTOR_BASE_WAIT_H

#include <math.h>
#include <pthread.h>
#include <stdbool.h>
#include <time.h>

/* `deadline` is by clock_seconds, or INFINITY. False once it has passed. */
static inline bool wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline) {
    if (isinf(deadline))
        return pthread_cond_wait(condition, lock) == 0;
    struct timespec when = {(time_t)deadline, (long)(1e9 * (deadline - floor(deadline)))};
    return pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &when) == 0;
}

#endif
