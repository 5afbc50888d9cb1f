/* What the files of the double share.
 *
 * One lock guards everything: allocations, streams, counts, and the running of queued work. Each
 * entry point takes it with LOCKED, and the functions here expect it to be held. */
#ifndef CASTOR_TESTS_CUDA_DOUBLE_INTERNAL_H
#define CASTOR_TESTS_CUDA_DOUBLE_INTERNAL_H

#include <stdbool.h>

#include "tests/cuda_double/double.h"
#include "tests/cuda_double/launch.h"

/* Holds the lock until the end of the block. */
#define LOCKED __attribute__((cleanup(double_unlock), unused)) int locked = double_lock()
int double_lock(void);
void double_unlock(const int *unused);

/* The same for a call that a broken device fails. */
#define ENTER                                                \
    LOCKED;                                                  \
    if (double_errors[double_current_device] != cudaSuccess) \
    return double_errors[double_current_device]

#define REQUIRE(condition, rule) ((condition) ? (void)0 : double_abort(__func__, rule))
_Noreturn void double_abort(const char *function, const char *rule);

extern double_counts *double_counted;
extern _Thread_local int double_current_device;
extern cudaError_t double_errors[DOUBLE_DEVICES]; /* sticky: they last until the process ends */

bool double_setting_is(const char *variable, const char *value);
bool double_has_fault(const char *name);
size_t double_device_bytes(void);

/* Whether to skip some work: under the fault "idle", all from the first that is `large`. */
bool double_idles(bool large);

/* Zeroed host memory for the double's own records. Never NULL. */
void *double_new(size_t bytes);

typedef struct allocation allocation;

/* The allocation of that type which holds all of the bytes, or NULL. If it is on a device, that
 * must be the current one. */
allocation *double_find(const void *pointer, size_t bytes, enum cudaMemoryType type);

/* Device memory can be touched only between these two. */
void double_expose(allocation *memory);
void double_hide_all(void);

/* Queues `run`, with a copy of `data`. It may touch the allocations that `pointers` point into. */
void double_enqueue(cudaStream_t stream, void (*run)(void *data), const void *data, size_t bytes,
                    const void *const *pointers, size_t pointer_count);

/* Runs all that is queued on every stream, as CUDA does before it frees memory. */
void double_drain_all(void);

/* Pinned memory that a queued copy will read or write. Until it has, the host faults or the double
 * aborts if the host changes it, or reads what is yet to be written. */
typedef struct loan loan;
loan *double_lend(const void *host, size_t bytes, bool written);

/* Ends the loan, just before its copy runs. */
void double_claim(loan *self);

#endif
