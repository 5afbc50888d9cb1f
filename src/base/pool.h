/* The process's one pool of computing threads. Any number of threads may use it at once. */
#ifndef CASTOR_BASE_POOL_H
#define CASTOR_BASE_POOL_H

#include <stddef.h>

enum { POOL_MAX_THREADS = 256 };

/* Handles items [first, end). `slot` is below pool_threads(), and no two threads have the same one
 * during one pool_for, so it can pick a workspace. */
typedef void pool_body(const void *context, size_t first, size_t end, size_t slot);

/* The most threads that work on one call, the caller included: CASTOR_THREADS if that is a number
 * from 1 to POOL_MAX_THREADS, or else the CPUs in the affinity mask. Read once. */
size_t pool_threads(void);

/* Runs `body` on ranges that cover [0, count), and returns when all are done. A range holds at
 * least `grain` items, except the last; less than two of them never touch the pool. */
void pool_for(size_t count, size_t grain, pool_body *body, const void *context);

#endif
