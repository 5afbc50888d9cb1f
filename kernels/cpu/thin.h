/* Matrix products for which packing `b` would cost more than it saves: a few rows by weights, as in
 * a decoder's step, and a matrix by a few columns. */
#ifndef CASTOR_KERNELS_CPU_THIN_H
#define CASTOR_KERNELS_CPU_THIN_H

#include "kernels/cpu/internal.h"

/* False, having done nothing, if the product is not of that kind. No size is zero. */
bool cpu_thin_gemm(cpu_backend *self, uint64_t *out, const factors *in, const gemm_params *params);

#endif
