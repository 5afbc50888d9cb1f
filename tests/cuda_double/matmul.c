#include "tests/cuda_double/matmul.h"

#include <stdlib.h>

#include "base/util.h"
#include "tests/cuda_double/internal.h"

enum { LINES_AT_ONCE = 8 };

/* Compilers turn a sum of products of int16s into their fastest integer instruction. */
static void widen(int16_t *out, const int8_t *line, int64_t terms) {
    for (int64_t i = 0; i < terms; i++)
        out[i] = (int16_t)line[i];
}

static int32_t dot(const int16_t *a, const int16_t *b, int64_t terms) {
    int32_t total = 0;
    for (int64_t i = 0; i < terms; i++)
        total += a[i] * b[i];
    return total;
}

static void multiply_batch(const matmul *job, int64_t batch, int16_t *wide) {
    const int8_t *a = job->a + batch * job->a_layout.batch_step;
    const int8_t *b = job->b + batch * job->b_layout.batch_step;
    int32_t *d = job->d + batch * job->d_layout.batch_step;
    int64_t terms = job->a_layout.rows;
    for (int64_t first = 0; first < job->d_layout.cols; first += LINES_AT_ONCE) {
        int64_t lines = MIN(LINES_AT_ONCE, job->d_layout.cols - first);
        for (int64_t j = 0; j < lines; j++)
            widen(wide + (j + 1) * terms, b + (first + j) * job->b_layout.ld, terms);
        for (int64_t i = 0; i < job->d_layout.rows; i++) {
            widen(wide, a + i * job->a_layout.ld, terms);
            for (int64_t j = 0; j < lines; j++) {
                int32_t sum = dot(wide, wide + (j + 1) * terms, terms);
                int32_t *result = &d[(first + j) * job->d_layout.ld + i];
                if (job->adding)
                    sum = (int32_t)((uint32_t)sum + (uint32_t)*result);
                *result = job->through_floats ? (int32_t)(float)sum : sum;
            }
        }
    }
}

void double_run_matmul(void *job) {
    const matmul *self = job;
    int16_t *wide = double_new((LINES_AT_ONCE + 1) * self->a_layout.rows * sizeof *wide);
    for (int64_t batch = 0; batch < self->d_layout.batches; batch++)
        multiply_batch(self, batch, wide);
    free(wide);
    const layout *d = &self->d_layout;
    if (self->corrupt)
        self->d[(d->batches - 1) * d->batch_step + d->cols / 3 * d->ld + d->rows / 5] ^= 1 << 30;
}
