/* The CPU backend. Its operations cut their work into blocks for the thread pool, and hand the
 * innermost loops to one of the sets of kernels/cpu/loops.h. */
#ifndef CASTOR_KERNELS_CPU_CPU_H
#define CASTOR_KERNELS_CPU_CPU_H

#include "kernels/backend.h"

/* `loops` is "portable", "avx2" or "avx512", or NULL for the best that the processor has. */
castor_status cpu_backend_open(backend **out, const char *loops);

/* Keeps every thread multiplying and adding in registers, for some tens of milliseconds. Returns
 * how many multiply-adds that was, or 0 if their sum came out wrong. */
double cpu_saturate(backend *self);

#endif
