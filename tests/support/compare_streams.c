/* The cases of compare.h for operations that pass once over their operands. */
#include "tests/support/compare.h"

#include "base/util.h"
#include "kernels/element_sample.h"
#include "tests/support/backend_pair.h"

enum { RANDOM_WALKS = 60 };

static const int64_t awkward[] = {0, 1, 7, 255, 256, 257, 65537};

static void run_zero(backend *device, uint64_t *const buffers[CASE_BUFFERS], const void *params) {
    device->ops->zero(device, buffers[0] + 1, *(const size_t *)params);
}

void compare_memory(const char *name) {
    static const size_t sizes[] = {0, 1, 8, 2047, 2048, 65537, 2500001};
    backend_pair pair = pair_open(name);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        pair_compare(&pair,
                     &(kernel_case){"zero", run_zero, &sizes[i], .words = {sizes[i] / 8 + 3}});
    pair_close(&pair);
}

typedef struct {
    size_t bytes;
    uint64_t stream, offset, seed[SEED_BYTES / 8];
} prg_case;

static void run_prg(backend *device, uint64_t *const buffers[CASE_BUFFERS], const void *params) {
    const prg_case *c = params;
    device->ops->prg(device, buffers[0] + 1, c->bytes, (const uint8_t *)c->seed, c->stream,
                     c->offset);
}

void compare_prg(const char *name) {
    /* The last two cross, and lie past, the block where a 32-bit counter wraps. */
    static const uint64_t offsets[] = {
        0, 8, 56, 4096, ((uint64_t)64 << 32) - 1032, ((uint64_t)1 << 62) + 24};
    backend_pair pair = pair_open(name);
    for (size_t i = 0; i < COUNT_OF(awkward) * COUNT_OF(offsets); i++) {
        size_t words = (size_t)awkward[i / COUNT_OF(offsets)];
        prg_case c = {
            words * 8, pair_word(&pair, (word_fill)(i % 2)), offsets[i % COUNT_OF(offsets)], {0}};
        for (size_t j = 0; j < COUNT_OF(c.seed); j++)
            c.seed[j] = pair_word(&pair, FILL_RANDOM);
        pair_compare(&pair, &(kernel_case){"prg", run_prg, &c, .words = {words + 2}});
    }
    pair_close(&pair);
}

typedef enum { DENSE, BROADCAST, STRIDED, TRANSPOSED, REVERSED, LAYOUTS } layout;

/* Where a walk starts in an operand, and how many words the operand has. */
typedef struct {
    int64_t start, words;
} extent;

static extent lay_out(backend_pair *pair, int64_t *strides, const walk *path, layout kind) {
    extent made = {0, 1};
    for (int64_t i = 0; i < path->rank; i++) {
        int64_t axis = kind == TRANSPOSED ? i : path->rank - 1 - i;
        int64_t size = MAX(path->dims[axis], 1);
        bool changed = pair_between(pair, 0, 2) > 0;
        if (kind == BROADCAST && changed) {
            strides[axis] = 0;
            continue;
        }
        strides[axis] = made.words * (kind == STRIDED && i < 2 ? 2 + !changed : 1);
        made.words = strides[axis] * size;
        if (kind == REVERSED && changed) {
            made.start += strides[axis] * (size - 1);
            strides[axis] = -strides[axis];
        }
    }
    return made;
}

typedef struct {
    combine_params params;
    extent out, a, b;
    int variant; /* which operands are there */
} walk_case;

static void run_combine(backend *device, uint64_t *const buffers[CASE_BUFFERS],
                        const void *params) {
    const walk_case *c = params;
    const uint64_t *a = c->variant % 4 == 1 ? NULL : buffers[1] + c->a.start;
    const uint64_t *b = c->variant % 3 == 1 ? NULL : buffers[2] + c->b.start;
    device->ops->combine(device, buffers[0] + c->out.start, a, b, &c->params);

    combine_params copy = {.walk = c->params.walk, .a_times = 1};
    device->ops->combine(device, buffers[4] + c->out.start, buffers[1] + c->a.start, NULL, &copy);

    combine_params in_place = c->params;
    for (int64_t i = 0; i < in_place.walk.rank; i++)
        in_place.walk.a[i] = in_place.walk.out[i];
    uint64_t *both = buffers[3] + c->out.start;
    device->ops->combine(device, both, both, b, &in_place);
}

static void run_multiply(backend *device, uint64_t *const buffers[CASE_BUFFERS],
                         const void *params) {
    const walk_case *c = params;
    factors in = {{buffers[1] + c->a.start}, {buffers[2] + c->b.start}};
    if (c->variant % 2) {
        in.a[1] = buffers[3] + c->a.start;
        in.b[1] = buffers[4] + c->b.start;
    }
    device->ops->multiply(device, buffers[0] + c->out.start, &in, &c->params.walk);
}

static void try_walk(backend_pair *pair, const walk *shape, layout out, layout a, layout b) {
    word_fill fill = (word_fill)pair_between(pair, FILL_RANDOM, FILL_EXTREME);
    walk_case c = {.params.walk = *shape, .variant = (int)pair_between(pair, 0, 11)};
    walk *path = &c.params.walk;
    c.params.a_times = pair_word(pair, fill);
    c.params.b_times = pair_word(pair, fill);
    c.params.constant = pair_word(pair, fill);
    c.out = lay_out(pair, path->out, path, out == BROADCAST ? DENSE : out);
    c.a = lay_out(pair, path->a, path, a);
    c.b = lay_out(pair, path->b, path, b);
    size_t z = (size_t)c.out.words, x = (size_t)c.a.words, y = (size_t)c.b.words;
    pair_compare(pair, &(kernel_case){"combine", run_combine, &c, {z, x, y, z, z}, .fill = fill});
    pair_compare(pair, &(kernel_case){"multiply", run_multiply, &c, {z, x, y, x, y}, .fill = fill});
}

static layout any_layout(backend_pair *pair) {
    return (layout)pair_between(pair, 0, LAYOUTS - 1);
}

void compare_walks(const char *name) {
    backend_pair pair = pair_open(name);
    for (size_t i = 0; i < COUNT_OF(awkward); i++)
        try_walk(&pair, &(walk){.rank = 2, .dims = {2, awkward[i]}}, DENSE, DENSE, BROADCAST);
    try_walk(&pair, &(walk){.rank = 3, .dims = {270, 2, 261}}, DENSE, TRANSPOSED, DENSE);
    for (layout kind = DENSE; kind < LAYOUTS; kind++)
        try_walk(&pair, &(walk){.rank = 3, .dims = {3, 17, 41}}, kind, kind, any_layout(&pair));
    for (int i = 0; i < RANDOM_WALKS; i++) {
        walk path = {.rank = i % (CASTOR_MAX_RANK + 1)};
        for (int64_t axis = 0; axis < path.rank; axis++)
            path.dims[axis] = pair_between(&pair, 1, path.rank < 4 ? 20 : 3);
        layout out = any_layout(&pair), a = any_layout(&pair);
        try_walk(&pair, &path, out, a, any_layout(&pair));
    }
    pair_close(&pair);
}

typedef struct {
    axis_params params;
    int64_t count;
} axis_case;

static void run_axis(backend *device, uint64_t *const buffers[CASE_BUFFERS], const void *params) {
    const axis_case *c = params;
    device->ops->sum(device, buffers[0], buffers[2], &c->params);
    device->ops->take(device, buffers[1], buffers[2], buffers[3], c->count, &c->params);
}

void compare_axes(const char *name) {
    static const axis_case cases[] = {
        {{1, 1, 1}, 1},     {{0, 3, 2}, 2},      {{2, 0, 3}, 2},     {{2, 3, 0}, 2},
        {{2, 3, 4}, 0},     {{3, 255, 1}, 257},  {{3, 256, 1}, 5},   {{600, 257, 1}, 230},
        {{1, 65537, 1}, 9}, {{1, 65537, 2}, 11}, {{2, 2, 65537}, 2}, {{5, 7, 255}, 9},
        {{3, 170, 257}, 4}, {{257, 3, 3}, 7},    {{4, 9, 256}, 13},
    };
    backend_pair pair = pair_open(name);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const axis_params *p = &cases[i].params;
        size_t lines = (size_t)(p->outer * p->inner), count = (size_t)cases[i].count;
        pair_compare(&pair, &(kernel_case){"sum and take",
                                           run_axis,
                                           &cases[i],
                                           {lines, lines * count, lines * (size_t)p->length, count},
                                           (word_fill)(i % 2),
                                           .below[3] = (uint64_t)p->length + 1});
    }
    pair_close(&pair);
}

typedef struct {
    element_kernel kernel;
    int variant;
} element_case;

static void run_element(backend *device, uint64_t *const buffers[CASE_BUFFERS],
                        const void *params) {
    const element_case *c = params;
    element_args args;
    size_t rows = element_sample(&args, c->kernel, c->variant);
    for (size_t i = 0; i < COUNT_OF(args.out); i++)
        args.out[i] = buffers[i];
    for (size_t i = 0; i < COUNT_OF(args.in); i++)
        args.in[i] = buffers[COUNT_OF(args.out) + i % 4];
    args.sent = (uint8_t *)buffers[6];
    args.records = (const uint8_t *)buffers[7];
    device->ops->element(device, c->kernel, &args, rows);
}

void compare_elements(const char *name) {
#define X(kernel) #kernel,
    static const char *const names[] = {ELEMENT_KERNELS(X)};
#undef X
    const size_t n = SAMPLE_BYTES / sizeof(uint64_t);
    backend_pair pair = pair_open(name);
    for (int i = 0; i < ELEMENT_KERNEL_COUNT * SAMPLE_VARIANTS; i++) {
        element_case c = {(element_kernel)(i / SAMPLE_VARIANTS), i % SAMPLE_VARIANTS};
        for (word_fill fill = FILL_RANDOM; fill <= FILL_EXTREME; fill++)
            pair_compare(&pair, &(kernel_case){names[c.kernel],
                                               run_element,
                                               &c,
                                               {n, n, n, n, n, n, n, SAMPLE_STREAMS * n},
                                               .fill = fill});
    }
    pair_close(&pair);
}
