/* How much memory this process has, and may have. */
#ifndef CASTOR_BASE_PROCESS_MEMORY_H
#define CASTOR_BASE_PROCESS_MEMORY_H

#include <stdint.h>

/* 0 if it is unknown. */
uint64_t memory_resident(void);

/* The host's memory, or the least limit of a control group that holds this process. */
uint64_t memory_allowed(void);

/* That least limit, or UINT64_MAX, from a file like /proc/self/cgroup and a folder like
 * /sys/fs/cgroup. */
uint64_t memory_group_limit(const char *groups, const char *root);

#endif
