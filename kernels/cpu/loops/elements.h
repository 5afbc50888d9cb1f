/* The protocols' element bodies, each inside a loop of its own. */
#ifndef CASTOR_KERNELS_CPU_LOOPS_ELEMENTS_H
#define CASTOR_KERNELS_CPU_LOOPS_ELEMENTS_H

#include "protocol/all.h"

/* Stores cannot alias a local copy of the arguments, so they stay in registers. */
#define X(name)                                                                      \
    static void rows_of_##name(const element_args *args, size_t first, size_t end) { \
        const element_args local = *args;                                            \
        for (size_t row = first; row < end; row++)                                   \
            for (size_t lane = 0; lane < ROW_LANES; lane += VEC_LANES)               \
                element_##name(&local, row, lane);                                   \
    }
ELEMENT_KERNELS(X)
#undef X

static void loop_element(element_kernel kernel, const element_args *args, size_t first,
                         size_t end) {
#define X(name) rows_of_##name,
    static void (*const loops[])(const element_args *, size_t, size_t) = {ELEMENT_KERNELS(X)};
#undef X
    loops[kernel](args, first, end);
}

#endif
