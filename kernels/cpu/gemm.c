#include "kernels/cpu/internal.h"

void cpu_gemm(backend *self, uint64_t *out, const factors *in, const gemm_params *p) {
    cpu_zero(self, out, (size_t)(p->batch[0] * p->batch[1] * p->m * p->n) * sizeof *out);
    for (int64_t row = 0; row < p->batch[0] * p->batch[1] * p->m; row++) {
        int64_t outer = row / p->m / p->batch[1], inner = row / p->m % p->batch[1];
        factors f = cpu_factors_at(in, outer * p->a[0] + inner * p->a[1] + row % p->m * p->a[2],
                                   outer * p->b[0] + inner * p->b[1]);
        for (int pair = 0; pair < cpu_pairs(in); pair++)
            for (int64_t k = 0; k < p->k; k++)
                for (int64_t j = 0; j < p->n; j++)
                    out[row * p->n + j] +=
                        f.a[pair][k * p->a[3]] * f.b[pair][k * p->b[2] + j * p->b[3]];
    }
}
