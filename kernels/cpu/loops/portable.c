/* Plain C, one word at a time: the reference that every other backend must equal. */
#define VEC_LANES 1
#include "kernels/cpu/loops/all.h"

const cpu_loops cpu_loops_portable = ALL_LOOPS("portable");
