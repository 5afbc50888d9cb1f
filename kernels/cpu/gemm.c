/* Matrix products. The larger operand is usually weights that are read once, so each path is
 * chosen to read `b` in the order in which it lies. */
#include <string.h>

#include "kernels/cpu/product.h"

/* Up to this many rows, packing `b` would cost more than the product. */
enum { THIN_ROWS = 3, THIN_COLUMNS = 1024, THIN_DEPTH = 8, DOT_DEPTH = 32 };

typedef struct {
    cpu_product product;
    uint64_t *out;
    factors in;
    gemm_params p;
    cpu_strides out_strides;
} gemm_task;

static const gemm_task *task_of(const cpu_product *product) {
    return (const gemm_task *)product;
}

static factors matrix_of(const gemm_task *task, int64_t matrix) {
    const gemm_params *p = &task->p;
    int64_t outer = matrix / p->batch[1], inner = matrix % p->batch[1];
    return cpu_factors_at(&task->in, outer * p->a[0] + inner * p->a[1],
                          outer * p->b[0] + inner * p->b[1]);
}

static const uint64_t *left_matrix(const cpu_product *self, int64_t matrix, int pair) {
    return matrix_of(task_of(self), matrix).a[pair];
}

static cpu_runs matrix_source(const cpu_product *self, const cpu_panel *right, int pair) {
    const int64_t *strides = task_of(self)->p.b;
    const uint64_t *b = matrix_of(task_of(self), right->matrix).b[pair];
    return (cpu_runs){b + right->row * strides[2] + right->column * strides[3],
                      strides[3] == 1 ? right->rows : 0, right->columns, strides[2]};
}

static void pack_matrix(const cpu_product *self, const cpu_panel *right, int pair) {
    const int64_t *strides = task_of(self)->p.b;
    self->cpu->loops->copy(right->words, matrix_source(self, right, pair).first,
                           &(cpu_patch){right->rows, right->columns, .out = {right->stride, 1},
                                        .a = {strides[2], strides[3]}});
}

static void store_matrix(const cpu_product *self, const cpu_panel *result) {
    const gemm_task *task = task_of(self);
    uint64_t *out = task->out + result->matrix * self->rows * self->columns +
                    result->row * task->out_strides.row + result->column * task->out_strides.column;
    self->cpu->loops->copy(out, result->words,
                           &(cpu_patch){result->rows, result->columns, .out = task->out_strides,
                                        .a = {result->stride, 1}});
}

/* Adds a few rows of `b` at a time to every row of the output. */
static void add_thin(const gemm_task *task, uint64_t *out, const uint64_t *a, const uint64_t *b,
                     int64_t columns) {
    const gemm_params *p = &task->p;
    uint64_t weights[THIN_DEPTH];
    int64_t offsets[THIN_DEPTH];
    for (int64_t k = 0; k < p->k; k += THIN_DEPTH) {
        cpu_stencil stencil = {weights, offsets, MIN(THIN_DEPTH, p->k - k), 1};
        for (int64_t row = 0; row < p->m; row++) {
            for (int64_t t = 0; t < stencil.taps; t++) {
                weights[t] = a[row * p->a[2] + (k + t) * p->a[3]];
                offsets[t] = (k + t) * p->b[2];
            }
            task->product.cpu->loops->stencil(out + row * p->n, b, columns, &stencil);
        }
    }
}

static void run_thin(const void *context, size_t first, size_t end, size_t slot) {
    (void)slot;
    const gemm_task *task = context;
    const gemm_params *p = &task->p;
    int64_t width = cpu_part_size(p->n, THIN_COLUMNS, BLOCK_LANES), strips = cpu_parts(p->n, width);
    for (int64_t item = (int64_t)first; item < (int64_t)end; item++) {
        int64_t column = item % strips * width, columns = MIN(width, p->n - column);
        uint64_t *out = task->out + item / strips * p->m * p->n + column;
        factors in = matrix_of(task, item / strips);
        for (int64_t row = 0; row < p->m; row++)
            memset(out + row * p->n, 0, (size_t)columns * sizeof *out);
        for (int pair = 0; pair < cpu_pairs(&in); pair++)
            add_thin(task, out, in.a[pair], in.b[pair] + column, columns);
    }
}

/* An item is one column of one matrix, for operands that both lie along the inner axis. */
static void run_dots(const void *context, size_t first, size_t end, size_t slot) {
    (void)slot;
    const gemm_task *task = context;
    const gemm_params *p = &task->p;
    for (int64_t item = (int64_t)first; item < (int64_t)end; item++) {
        int64_t matrix = item / p->n, column = item % p->n;
        factors in = matrix_of(task, matrix);
        for (int64_t row = 0; row < p->m; row++) {
            uint64_t sum = 0;
            for (int pair = 0; pair < cpu_pairs(&in); pair++)
                sum += task->product.cpu->loops->dot(in.a[pair] + row * p->a[2],
                                                     in.b[pair] + column * p->b[3], p->k);
            task->out[(matrix * p->m + row) * p->n + column] = sum;
        }
    }
}

/* A batch of matrices `a` that meet the same `b` is one taller matrix, if it lies like one. */
static void stack_batch(gemm_params *p) {
    for (int axis = 1; axis >= 0; axis--) {
        if (p->batch[axis] > 1 && (p->b[axis] != 0 || (p->m > 1 && p->a[axis] != p->m * p->a[2])))
            return;
        if (p->m == 1)
            p->a[2] = p->a[axis];
        p->m *= p->batch[axis];
        p->batch[axis] = 1;
    }
}

/* Turns the task into its transpose, so that `b` is the operand that is read in place. */
static void exchange_operands(gemm_task *task) {
    const gemm_params p = task->p;
    const factors in = task->in;
    task->p = (gemm_params){
        {p.batch[0], p.batch[1]},        p.n, p.m, p.k, {p.b[0], p.b[1], p.b[3], p.b[2]},
        {p.a[0], p.a[1], p.a[3], p.a[2]}};
    task->in = (factors){{in.b[0], in.a[1] ? in.b[1] : NULL}, {in.a[0], in.a[1]}};
    task->out_strides = (cpu_strides){1, p.n};
}

void cpu_gemm(backend *self, uint64_t *out, const factors *in, const gemm_params *params) {
    size_t words = (size_t)(params->batch[0] * params->batch[1] * params->m * params->n);
    if (words == 0 || params->k == 0) {
        cpu_zero(self, out, words * sizeof *out);
        return;
    }
    gemm_task task = {{.cpu = cpu_of(self)}, out, *in, *params, {params->n, 1}};
    const gemm_params *p = &task.p;
    stack_batch(&task.p);
    int64_t matrices = p->batch[0] * p->batch[1];
    if (p->m <= THIN_ROWS && p->b[3] == 1 && p->n >= BLOCK_LANES) {
        int64_t width = cpu_part_size(p->n, THIN_COLUMNS, BLOCK_LANES);
        pool_for((size_t)(matrices * cpu_parts(p->n, width)), cpu_grain(GRAIN_WORDS, width * p->k),
                 run_thin, &task);
        return;
    }
    if (MIN(p->m, p->n) <= THIN_ROWS && p->a[3] == 1 && p->b[2] == 1 && p->k >= DOT_DEPTH) {
        pool_for((size_t)(matrices * p->n), cpu_grain(GRAIN_WORDS, p->m * p->k), run_dots, &task);
        return;
    }
    if (p->b[2] == 1 && p->m < p->n)
        exchange_operands(&task);
    task.product = (cpu_product){cpu_of(self), cpu_pairs(in), matrices,           p->m,
                                 p->n,         p->k,          {p->a[2], p->a[3]}, left_matrix,
                                 pack_matrix,  matrix_source, store_matrix};
    cpu_product_run(&task.product);
}
