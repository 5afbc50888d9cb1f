/* scripts/make/cpu.mk compiles this file for AVX-512. */
#include "kernels/cpu/loops.h"

#ifdef __x86_64__
#define VEC_LANES 8
#include "kernels/cpu/loops/all.h"

const cpu_loops cpu_loops_avx512 = ALL_LOOPS("avx512");
#endif
