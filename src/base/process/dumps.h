/* A core dump would hold keys, seeds and shares. */
#ifndef CASTOR_BASE_PROCESS_DUMPS_H
#define CASTOR_BASE_PROCESS_DUMPS_H

#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/status.h"

/* For the whole process. */
static inline castor_status forbid_core_dumps(void) {
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) != 0 || prctl(PR_SET_DUMPABLE, 0) != 0)
        return FAIL(CASTOR_IO, "cannot turn off core dumps");
    return CASTOR_OK;
}

#endif
