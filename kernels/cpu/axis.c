/* sum and take. */
#include <string.h>

#include "kernels/cpu/internal.h"

/* So many running sums stay in the first-level cache. */
enum { SUM_COLUMNS = 1024 };

typedef struct {
    const cpu_loops *loops;
    uint64_t *out;
    const uint64_t *in, *indices;
    int64_t count;
    axis_params p;
} axis_task;

static void sum_rows(const void *context, size_t first, size_t end, size_t slot) {
    (void)slot;
    const axis_task *task = context;
    task->loops->sum_rows(task->out + first, task->in + (int64_t)first * task->p.length,
                          (int64_t)(end - first), task->p.length);
}

/* An item is one word of the output. */
static void sum_columns(const void *context, size_t first, size_t end, size_t slot) {
    (void)slot;
    const axis_task *task = context;
    const axis_params *p = &task->p;
    for (int64_t at = (int64_t)first, columns = 0; at < (int64_t)end; at += columns) {
        int64_t outer = at / p->inner, column = at % p->inner;
        columns = MIN(MIN(SUM_COLUMNS, p->inner - column), (int64_t)end - at);
        task->loops->sum_columns(task->out + at, task->in + outer * p->length * p->inner + column,
                                 p->length, columns, p->inner);
    }
}

void cpu_sum(backend *self, uint64_t *out, const uint64_t *in, const axis_params *params) {
    axis_task task = {cpu_of(self)->loops, out, in, NULL, 0, *params};
    size_t count = (size_t)(params->outer * params->inner);
    size_t grain = cpu_grain(GRAIN_WORDS, params->length);
    if (params->length == 0)
        cpu_zero(self, out, count * sizeof *out);
    else if (params->inner == 1)
        pool_for(count, grain, sum_rows, &task);
    else
        pool_for(count, MAX(grain, (size_t)MIN(params->inner, 64)), sum_columns, &task);
}

/* An item is one line of `inner` words of the output. */
static void take_lines(const void *context, size_t first, size_t end, size_t slot) {
    (void)slot;
    const axis_task *task = context;
    const size_t length = (size_t)task->p.length, inner = (size_t)task->p.inner;
    const size_t count = (size_t)task->count;
    size_t outer = first / count, position = first % count;
    for (size_t line = first; line < end; line++) {
        uint64_t index = task->indices[position], *out = task->out + line * inner;
        size_t from = (outer * length + index) * inner;
        if (inner == 1)
            *out = index < length ? task->in[from] : 0;
        else if (index < length)
            memcpy(out, task->in + from, inner * sizeof *out);
        else
            memset(out, 0, inner * sizeof *out);
        if (++position == count) {
            position = 0;
            outer++;
        }
    }
}

void cpu_take(backend *self, uint64_t *out, const uint64_t *in, const uint64_t *indices,
              int64_t count, const axis_params *params) {
    if (params->inner)
        pool_for((size_t)(params->outer * count), cpu_grain(GRAIN_WORDS, params->inner), take_lines,
                 &(axis_task){cpu_of(self)->loops, out, in, indices, count, *params});
}
