#include "kernels/cpu/thin.h"

#include <string.h>

#include "kernels/cpu/product.h"

enum {
    STRIP_WORDS = 4096,   /* of the result, which stay in the first-level cache */
    THIN_GRAIN = 1 << 18, /* multiply-adds for a thread, which repay adding up its own sums */
    SLAB_DEPTH = 64,
    DOT_DEPTH = 32,
    DOT_COLUMNS = 16
};

typedef struct {
    cpu_backend *cpu;
    uint64_t *out;
    factors in;
    gemm_params p;
    int64_t width, strips, slabs; /* each matrix's columns are cut in strips, its depth in slabs */
} thin_task;

/* `part` has the result and the sizes. The operands start at this term and this column. */
static void add_product(const thin_task *task, void (*loop)(const cpu_thin *), cpu_thin part,
                        int64_t matrix, int64_t term, int64_t column) {
    const gemm_params *p = &task->p;
    factors in = cpu_matrix_of(&task->in, p, matrix);
    part.a_strides = (cpu_strides){p->a[2], p->a[3]};
    for (int pair = 0; pair < cpu_pairs(&in); pair++) {
        part.a = in.a[pair] + term * p->a[3];
        part.b = in.b[pair] + term * p->b[2] + column * p->b[3];
        loop(&part);
    }
}

static void add_shared(uint64_t *out, int64_t stride, const cpu_thin *sums) {
    for (int64_t row = 0; row < sums->rows; row++)
        for (int64_t i = 0; i < sums->columns; i++)
            __atomic_fetch_add(&out[row * stride + i], sums->out[row * sums->out_stride + i],
                               __ATOMIC_RELAXED);
}

/* An item is one slab of one strip, so that each thread reads `b` in the order in which it lies. A
 * thread that has only some of a strip's slabs sums them apart, and then adds that to the rest. */
static void run_by_rows(const void *context, size_t first, size_t end, size_t slot) {
    const thin_task *task = context;
    const gemm_params *p = &task->p;
    for (int64_t item = (int64_t)first, slabs = 0; item < (int64_t)end; item += slabs) {
        int64_t strip = item / task->slabs, slab = item % task->slabs;
        int64_t matrix = strip / task->strips, column = strip % task->strips * task->width;
        slabs = MIN(task->slabs - slab, (int64_t)end - item);
        uint64_t *out = task->out + matrix * p->m * p->n + column;
        cpu_thin part = {out,
                         p->n,
                         .rows = p->m,
                         .columns = MIN(task->width, p->n - column),
                         .depth = MIN(slabs * SLAB_DEPTH, p->k - slab * SLAB_DEPTH),
                         .b_stride = p->b[2]};
        if (slabs < task->slabs) {
            part.out = cpu_workspace(task->cpu, slot, p->m * task->width);
            part.out_stride = task->width;
            memset(part.out, 0, (size_t)(p->m * task->width) * sizeof *out);
        }
        add_product(task, task->cpu->loops->thin_by_rows, part, matrix, slab * SLAB_DEPTH, column);
        if (part.out != out)
            add_shared(out, p->n, &part);
    }
}

/* An item is one strip. */
static void run_by_columns(const void *context, size_t first, size_t end, size_t slot) {
    (void)slot;
    const thin_task *task = context;
    const gemm_params *p = &task->p;
    for (int64_t item = (int64_t)first; item < (int64_t)end; item++) {
        int64_t matrix = item / task->strips, column = item % task->strips * task->width;
        cpu_thin part = {
            task->out + matrix * p->m * p->n + column,  p->n,          .rows = p->m,
            .columns = MIN(task->width, p->n - column), .depth = p->k, .b_stride = p->b[3]};
        add_product(task, task->cpu->loops->thin_by_columns, part, matrix, 0, column);
    }
}

bool cpu_thin_gemm(cpu_backend *self, uint64_t *out, const factors *in, const gemm_params *params) {
    const gemm_params *p = params;
    bool by_rows = p->m <= THIN_ROWS && p->b[3] == 1 && p->n >= BLOCK_LANES;
    if (!by_rows &&
        !(MIN(p->m, p->n) <= THIN_ROWS && p->a[3] == 1 && p->b[2] == 1 && p->k >= DOT_DEPTH))
        return false;
    int64_t matrices = p->batch[0] * p->batch[1];
    thin_task task = {self, out, *in, *p, .width = DOT_COLUMNS, .slabs = 1};
    if (by_rows) {
        task.width = cpu_part_size(p->n, STRIP_WORDS / p->m, BLOCK_LANES);
        task.slabs = cpu_parts(p->k, SLAB_DEPTH);
    }
    task.strips = cpu_parts(p->n, task.width);
    cpu_zero(&self->base, out, (size_t)(matrices * p->m * p->n) * sizeof *out);
    pool_for((size_t)(matrices * task.strips * task.slabs),
             cpu_grain(THIN_GRAIN, p->m * task.width * p->k / task.slabs),
             by_rows ? run_by_rows : run_by_columns, &task);
    return true;
}
