#include "net/connection/fault.h"

#include <stdio.h>

#include "base/util.h"
#include "base/wait.h"
#include "net/peer.h"

void latch_init(fault_latch *out, int own_role) {
    *out = (fault_latch){.own_role = own_role,
                         .lock = PTHREAD_MUTEX_INITIALIZER,
                         .woken = PTHREAD_COND_INITIALIZER,
                         .raised = PTHREAD_COND_INITIALIZER};
}

castor_status latch_check(fault_latch *self) {
    return self->failed ? FAIL(self->fault.status, "%s", self->fault.message) : CASTOR_OK;
}

castor_status latch_fail_list(fault_latch *self, castor_status status, const char *format,
                              va_list arguments) {
    pthread_mutex_lock(&self->lock);
    if (!self->failed) {
        self->fault.status = status;
        vsnprintf(self->fault.message, sizeof self->fault.message, format, arguments);
        self->failed = true;
        self->wakes++;
        pthread_cond_broadcast(&self->woken);
        pthread_cond_signal(&self->raised);
    }
    pthread_mutex_unlock(&self->lock);
    return latch_check(self);
}

castor_status latch_fail(fault_latch *self, castor_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    status = latch_fail_list(self, status, format, arguments);
    va_end(arguments);
    return status;
}

castor_status latch_fail_self(fault_latch *self, castor_status status) {
    return latch_fail(self, status, "%s: %s", role_name(self->own_role), castor_error());
}

void latch_wake(fault_latch *self) {
    pthread_mutex_lock(&self->lock);
    self->wakes++;
    pthread_mutex_unlock(&self->lock);
    pthread_cond_broadcast(&self->woken);
}

castor_status latch_await(fault_latch *self, bool (*ready)(void *context), void *context,
                          double seconds) {
    double deadline = clock_seconds() + seconds;
    for (bool in_time = true;;) {
        unsigned seen = self->wakes;
        if (self->failed || ready(context) || !in_time)
            return latch_check(self);
        pthread_mutex_lock(&self->lock);
        while (in_time && self->wakes == seen)
            in_time = wait_until(&self->woken, &self->lock, deadline);
        pthread_mutex_unlock(&self->lock);
    }
}
