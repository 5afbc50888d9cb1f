/* Every loop, for the VEC_LANES that the including file has defined. */
#ifndef CASTOR_KERNELS_CPU_LOOPS_ALL_H
#define CASTOR_KERNELS_CPU_LOOPS_ALL_H

#include "kernels/cpu/loops/block.h"
#include "kernels/cpu/loops/elements.h"
#include "kernels/cpu/loops/lines.h"
#include "kernels/cpu/loops/thin.h"
#include "kernels/cpu/loops/tiles.h"

#define ALL_LOOPS(set)                                                                        \
    {                                                                                         \
        .name = (set), .copy = loop_copy, .combine = loop_combine, .multiply = loop_multiply, \
        .sum_columns = loop_sum_columns, .sum_rows = loop_sum_rows,                           \
        .thin_by_rows = loop_thin_by_rows, .thin_by_columns = loop_thin_by_columns,           \
        .stencil = loop_stencil, .block = loop_block, .peak = loop_peak,                      \
        .spread_pixels = loop_spread_pixels, .spread_weights = loop_spread_weights,           \
        .join_products = loop_join_products, .element = loop_element,                         \
    }

#endif
