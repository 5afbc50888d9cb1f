/* Matrix products. The larger operand is usually weights that are read once, so each path is
 * chosen to read `b` in the order in which it lies. */
#include "kernels/cpu/product.h"
#include "kernels/cpu/thin.h"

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
    return cpu_matrix_of(&task->in, &task->p, matrix);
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
    if (cpu_thin_gemm(cpu_of(self), out, in, p))
        return;
    if (p->b[2] == 1 && p->m < p->n)
        exchange_operands(&task);
    task.product = (cpu_product){cpu_of(self), cpu_pairs(in), matrices,           p->m,
                                 p->n,         p->k,          {p->a[2], p->a[3]}, left_matrix,
                                 pack_matrix,  matrix_source, store_matrix};
    cpu_product_run(&task.product);
}
