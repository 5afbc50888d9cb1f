/* A device that fails for good, as CUDA's does after a sticky error. Only a new process mends it.
 */
#include <stdio.h>

#include "base/util.h"
#include "daemon/daemon.h"

/* Time for a client whose job has failed to ask why. */
enum { BROKEN_SECONDS = 3 };

/* With the lock held. True the first time. */
static bool fail_all_work(castor_daemon *self) {
    if (self->device_failure[0])
        return false;
    (void)snprintf(self->device_failure, sizeof self->device_failure, "%s", castor_error());
    self->earliest_stop = clock_seconds() + BROKEN_SECONDS;
    for (request *each = LIST_FIRST(&self->at_work); each; each = LIST_NEXT(each, link))
        (void)channel_group_fail(each->group, CASTOR_DEVICE, "%s: %s", role_name(self->role),
                                 self->device_failure);
    return true;
}

castor_status daemon_check_device(castor_daemon *self) {
    if (capacity_check_device(self->capacity) == CASTOR_OK)
        return CASTOR_OK;
    pthread_mutex_lock(&self->lock);
    bool first = fail_all_work(self);
    pthread_mutex_unlock(&self->lock);
    if (first) {
        daemon_log(self, "the device is broken, so the daemon stops: %s", self->device_failure);
        self->drain_wanted = true;
        sem_post(&self->wake);
    }
    return FAIL(CASTOR_DEVICE, "%s", self->device_failure);
}
