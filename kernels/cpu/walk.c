/* combine and multiply. A walk is cut down to its fewest axes, and then into patches of its last
 * two. */
#include <stdlib.h>

#include "kernels/cpu/internal.h"

enum {
    PATCH_WORDS = 4096,
    TRANSPOSED_COLUMNS = 16,
    LINE_WORDS = 8,
    MAX_AXES = CASTOR_MAX_RANK + 2
};

typedef struct {
    int64_t size, out, a, b;
} axis;

typedef struct {
    const cpu_loops *loops;
    uint64_t *out;
    factors in;
    const combine_params *combine; /* NULL to multiply */
    bool copies;
    /* The last two axes step from one patch to the next. */
    axis axes[MAX_AXES];
    int rank;
    cpu_patch patch;
    int64_t rows, columns; /* of the whole walk */
} walk_task;

static bool follows(const axis *outer, const axis *inner) {
    return outer->out == inner->out * inner->size && outer->a == inner->a * inner->size &&
           outer->b == inner->b * inner->size;
}

/* Drops axes of size 1 and joins neighbours, leaving at least two. False if the walk is empty. */
static bool coalesce(walk_task *task, const walk *path, bool has_a, bool has_b) {
    task->axes[0] = task->axes[1] = (axis){.size = 1};
    task->rank = 2;
    for (int64_t i = 0; i < path->rank; i++) {
        axis next = {path->dims[i], path->out[i], has_a ? path->a[i] : 0, has_b ? path->b[i] : 0};
        if (next.size == 0)
            return false;
        if (next.size == 1)
            continue;
        if (task->rank > 2 && follows(&task->axes[task->rank - 1], &next))
            next.size *= task->axes[--task->rank].size;
        task->axes[task->rank++] = next;
    }
    return true;
}

/* Whether some operand leaves its cache line at each step of `inner`, and not at those of `other`.
 */
static bool is_transposed(const axis *inner, const axis *other) {
    return (llabs(inner->out) >= LINE_WORDS && llabs(other->out) == 1) ||
           (llabs(inner->a) >= LINE_WORDS && llabs(other->a) == 1) ||
           (llabs(inner->b) >= LINE_WORDS && llabs(other->b) == 1);
}

static void swap(axis *first, axis *second) {
    axis kept = *first;
    *first = *second;
    *second = kept;
}

/* Makes `self` step `block` positions at a time. */
static void stride_by(axis *self, int64_t block) {
    *self = (axis){(self->size + block - 1) / block, self->out * block, self->a * block,
                   self->b * block};
}

static void choose_patch(walk_task *task) {
    axis *columns = &task->axes[task->rank - 1], *rows = columns - 1;
    int64_t width = PATCH_WORDS;
    for (axis *other = task->axes; other < columns; other++)
        if (is_transposed(columns, other)) {
            swap(rows, other);
            width = TRANSPOSED_COLUMNS;
            break;
        }
    width = MIN(width, columns->size);
    task->rows = rows->size;
    task->columns = columns->size;
    task->patch = (cpu_patch){MIN(rows->size, PATCH_WORDS / width),
                              width,
                              {rows->out, columns->out},
                              {rows->a, columns->a},
                              {rows->b, columns->b}};
    stride_by(rows, task->patch.rows);
    stride_by(columns, width);
}

static void run_patch(const walk_task *task, const int64_t index[MAX_AXES]) {
    int64_t out = 0, a = 0, b = 0;
    for (int i = 0; i < task->rank; i++) {
        out += index[i] * task->axes[i].out;
        a += index[i] * task->axes[i].a;
        b += index[i] * task->axes[i].b;
    }
    cpu_patch patch = task->patch;
    patch.rows = MIN(patch.rows, task->rows - index[task->rank - 2] * patch.rows);
    patch.columns = MIN(patch.columns, task->columns - index[task->rank - 1] * patch.columns);
    factors in = cpu_factors_at(&task->in, a, b);
    if (task->copies)
        task->loops->copy(task->out + out, in.a[0], &patch);
    else if (task->combine)
        task->loops->combine(task->out + out, in.a[0], in.b[0], &patch, task->combine);
    else
        task->loops->multiply(task->out + out, &in, &patch);
}

static void run_patches(const void *context, size_t first, size_t end, size_t slot) {
    (void)slot;
    const walk_task *task = context;
    int64_t index[MAX_AXES] = {0}, rest = (int64_t)first;
    for (int i = task->rank - 1; i >= 0 && rest; i--) {
        index[i] = rest % task->axes[i].size;
        rest /= task->axes[i].size;
    }
    for (size_t item = first; item < end; item++) {
        run_patch(task, index);
        for (int i = task->rank - 1; i >= 0 && ++index[i] == task->axes[i].size; i--)
            index[i] = 0;
    }
}

static void run_walk(walk_task *task) {
    choose_patch(task);
    size_t patches = 1;
    for (int i = 0; i < task->rank; i++)
        patches *= (size_t)task->axes[i].size;
    pool_for(patches, cpu_grain(GRAIN_WORDS, task->patch.rows * task->patch.columns), run_patches,
             task);
}

void cpu_combine(backend *self, uint64_t *out, const uint64_t *a, const uint64_t *b,
                 const combine_params *params) {
    static const uint64_t zero = 0;
    walk_task task = {.loops = cpu_of(self)->loops, .combine = params};
    task.out = out;
    task.in = (factors){{a ? a : &zero}, {b ? b : &zero}};
    task.copies = a && !b && params->a_times == 1 && params->constant == 0;
    if (coalesce(&task, &params->walk, a != NULL, b != NULL))
        run_walk(&task);
}

void cpu_multiply(backend *self, uint64_t *out, const factors *in, const walk *path) {
    walk_task task = {.loops = cpu_of(self)->loops, .in = *in};
    task.out = out;
    if (coalesce(&task, path, true, true))
        run_walk(&task);
}
