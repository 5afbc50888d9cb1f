/* Every loop, for the VEC_LANES that the including file has defined. */
#ifndef CASTOR_KERNELS_CPU_LOOPS_ALL_H
#define CASTOR_KERNELS_CPU_LOOPS_ALL_H

#include "kernels/cpu/loops/elements.h"
#include "kernels/cpu/loops/lines.h"

#define ALL_LOOPS(set)                                                                       \
    {                                                                                        \
        .name = (set), .combine = loop_combine, .multiply = loop_multiply,                   \
        .sum_columns = loop_sum_columns, .sum_rows = loop_sum_rows, .element = loop_element, \
    }

#endif
