/* scripts/make/cpu.mk compiles this file for AVX2. */
#include "kernels/cpu/loops.h"

#ifdef __x86_64__
#define VEC_LANES 4
#include "kernels/cpu/loops/all.h"

const cpu_loops cpu_loops_avx2 = ALL_LOOPS("avx2");
#endif
