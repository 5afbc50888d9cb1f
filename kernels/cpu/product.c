#include "kernels/cpu/product.h"

/* A packed block stays in the second-level cache while every row of the left matrix passes. */
enum { BLOCK_DEPTH = 256, MOST_ROWS = 1024, LEAST_ROWS = 64, TASKS_PER_THREAD = 2 };

/* One line more than a block is wide, so that its rows fall in different sets of the cache. */
enum { WIDEST_STRIDE = BLOCK_COLUMNS + BLOCK_LANES };
_Static_assert((BLOCK_DEPTH + MOST_ROWS) * WIDEST_STRIDE <= WORKSPACE_WORDS, "a task must fit");

typedef struct {
    const cpu_product *product;
    int64_t rows, columns, depth; /* of a block */
    int64_t row_blocks, column_blocks;
} blocking;

/* What the block after `right` reads: further down, in the next pair, or in the next task. */
static cpu_runs next_source(const blocking *plan, cpu_panel right, int pair) {
    const cpu_product *p = plan->product;
    right.row = (right.row + right.rows) % p->depth;
    pair = (pair + (right.row == 0)) % p->pairs;
    if (right.row == 0 && pair == 0)
        right.column += right.columns;
    right.rows = MIN(plan->depth, p->depth - right.row);
    right.columns = MIN(plan->columns, p->columns - right.column);
    return p->source && right.columns ? p->source(p, &right, pair) : (cpu_runs){0};
}

static void run_task(const blocking *plan, cpu_panel result, uint64_t *packed) {
    const cpu_product *p = plan->product;
    cpu_panel right = result;
    right.words = packed;
    for (int pair = 0; pair < p->pairs; pair++) {
        const uint64_t *left = p->left(p, result.matrix, pair) + result.row * p->left_strides.row;
        for (right.row = 0; right.row < p->depth; right.row += right.rows) {
            right.rows = MIN(plan->depth, p->depth - right.row);
            p->pack(p, &right, pair);
            p->cpu->loops->block(&(cpu_block){
                .out = result.words,
                .a = left + right.row * p->left_strides.column,
                .b = packed,
                .rows = result.rows,
                .columns = result.columns,
                .depth = right.rows,
                .stride = result.stride,
                .a_strides = p->left_strides,
                .add = pair || right.row,
                .ahead = next_source(plan, right, pair),
            });
        }
    }
    p->store(p, &result);
}

static void run_tasks(const void *context, size_t first, size_t end, size_t slot) {
    const blocking *plan = context;
    const cpu_product *p = plan->product;
    int64_t stride = plan->columns | BLOCK_LANES;
    uint64_t *workspace = cpu_workspace(p->cpu, slot, (plan->depth + plan->rows) * stride);
    for (int64_t task = (int64_t)first; task < (int64_t)end; task++) {
        cpu_panel result = {
            .matrix = task / plan->column_blocks / plan->row_blocks,
            .row = task / plan->column_blocks % plan->row_blocks * plan->rows,
            .column = task % plan->column_blocks * plan->columns,
            .stride = stride,
        };
        result.rows = MIN(plan->rows, p->rows - result.row);
        result.columns = MIN(plan->columns, p->columns - result.column);
        result.words = workspace + plan->depth * result.stride;
        run_task(plan, result, workspace);
    }
}

void cpu_product_run(const cpu_product *self) {
    blocking plan = {.product = self};
    plan.depth = cpu_part_size(self->depth, BLOCK_DEPTH, 2 * (int64_t)BLOCK_LANES);
    plan.columns = cpu_part_size(self->columns, BLOCK_COLUMNS, BLOCK_LANES);
    plan.column_blocks = cpu_parts(self->columns, plan.columns);

    /* Each block of rows packs the right matrix again, so rows are cut only to feed the threads. */
    int64_t threads = (int64_t)pool_threads(), tasks = self->matrices * plan.column_blocks;
    int64_t cuts = threads == 1 ? 1 : cpu_parts(threads * TASKS_PER_THREAD, tasks);
    int64_t most = MIN(MOST_ROWS, MAX(LEAST_ROWS, cpu_parts(self->rows, cuts)));
    plan.rows = cpu_part_size(self->rows, most, 4);
    plan.row_blocks = cpu_parts(self->rows, plan.rows);

    pool_for((size_t)(tasks * plan.row_blocks),
             cpu_grain(GRAIN_MULTIPLY_ADDS, plan.rows * plan.columns * self->depth * self->pairs),
             run_tasks, &plan);
}
