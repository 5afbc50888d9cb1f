/* The cases of compare.h for matrix products and convolutions. */
#include "tests/support/compare.h"

#include "base/util.h"
#include "tests/support/backend_pair.h"

enum { RANDOM_GEMMS = 60, RANDOM_CONVS = 60 };

/* Buffers 1 to 4 hold the pairs. */
static factors factors_in(uint64_t *const buffers[CASE_BUFFERS], int pairs, int64_t a, int64_t b) {
    if (pairs == 1)
        return (factors){{buffers[1] + a}, {buffers[2] + b}};
    return (factors){{buffers[1] + a, buffers[3] + a}, {buffers[2] + b, buffers[4] + b}};
}

static void try_product(backend_pair *pair, kernel_case what, int pairs, int64_t out, int64_t a,
                        int64_t b) {
    what.words[0] = (size_t)out;
    for (int i = 0; i < pairs; i++) {
        what.words[1 + 2 * i] = (size_t)a;
        what.words[2 + 2 * i] = (size_t)b;
    }
    pair_compare(pair, &what);
}

typedef enum { ROWS, COLUMNS, SPREAD, BACKWARDS, SHARED, ORDERS } order;

typedef struct {
    int64_t batch[2], m, n, k;
    order a, b;
    int pairs;
    word_fill fill;
} gemm_shape;

typedef struct {
    gemm_params params;
    int64_t a_start, b_start;
    int pairs;
} gemm_case;

/* Returns the operand's size in words. */
static int64_t lay_out(int64_t strides[4], int64_t *start, const int64_t batch[2], int64_t rows,
                       int64_t columns, order kind) {
    int64_t step = kind == SPREAD ? 3 : 1, matrix = (rows * step + 1) * (columns + 1) * step;
    strides[2] = kind == COLUMNS ? 1 : (columns + (kind == SPREAD)) * step;
    strides[3] = kind == COLUMNS ? rows : step;
    if (kind != SPREAD)
        matrix = rows * columns;
    strides[1] = kind == SHARED ? 0 : matrix;
    strides[0] = strides[1] * batch[1];
    *start = 0;
    if (kind == BACKWARDS && matrix) {
        *start = matrix - 1;
        strides[2] = -strides[2];
        strides[3] = -strides[3];
    }
    return kind == SHARED ? matrix : batch[0] * batch[1] * matrix;
}

static void run_gemm(backend *device, uint64_t *const buffers[CASE_BUFFERS], const void *params) {
    const gemm_case *c = params;
    factors in = factors_in(buffers, c->pairs, c->a_start, c->b_start);
    device->ops->gemm(device, buffers[0], &in, &c->params);
}

static void try_gemm(backend_pair *pair, const gemm_shape *s) {
    gemm_case c = {{{s->batch[0], s->batch[1]}, s->m, s->n, s->k, {0}, {0}}, .pairs = s->pairs};
    int64_t a = lay_out(c.params.a, &c.a_start, s->batch, s->m, s->k, s->a);
    int64_t b = lay_out(c.params.b, &c.b_start, s->batch, s->k, s->n, s->b);
    try_product(pair, (kernel_case){"gemm", run_gemm, &c, .fill = s->fill}, s->pairs,
                s->batch[0] * s->batch[1] * s->m * s->n, a, b);
}

static int64_t span(const int64_t strides[4], const int64_t batch[2], int64_t rows,
                    int64_t columns) {
    return (batch[0] - 1) * strides[0] + (batch[1] - 1) * strides[1] + (rows - 1) * strides[2] +
           (columns - 1) * strides[3] + 1;
}

void compare_one_gemm(const char *name, const gemm_params *params, word_fill fill) {
    const gemm_params *p = params;
    backend_pair pair = pair_open(name);
    try_product(&pair, (kernel_case){"gemm", run_gemm, &(gemm_case){*p, .pairs = 2}, .fill = fill},
                2, p->batch[0] * p->batch[1] * p->m * p->n, span(p->a, p->batch, p->m, p->k),
                span(p->b, p->batch, p->k, p->n));
    pair_close(&pair);
}

void compare_gemm(const char *name) {
    static const gemm_shape shapes[] = {
        {{1, 1}, 1, 1, 1, ROWS, ROWS, 1, FILL_RANDOM},
        {{0, 2}, 3, 4, 5, ROWS, ROWS, 1, FILL_RANDOM},
        {{1, 1}, 0, 4, 5, ROWS, ROWS, 1, FILL_RANDOM},
        {{1, 1}, 3, 0, 5, ROWS, ROWS, 2, FILL_RANDOM},
        {{1, 2}, 3, 4, 0, ROWS, ROWS, 2, FILL_RANDOM},
        {{1, 1}, 35, 67, 1, ROWS, ROWS, 2, FILL_RANDOM},
        {{1, 1}, 33, 49, 255, ROWS, ROWS, 2, FILL_RANDOM},
        {{1, 1}, 32, 64, 256, COLUMNS, COLUMNS, 1, FILL_EXTREME},
        {{1, 1}, 47, 33, 257, ROWS, COLUMNS, 2, FILL_EXTREME},
        {{1, 1}, 1, 1, 65537, ROWS, ROWS, 2, FILL_RANDOM},
        {{1, 1}, 5, 9, 65537, ROWS, ROWS, 2, FILL_WORST_LIMB},
        {{1, 1}, 2, 3, 65537, COLUMNS, COLUMNS, 1, FILL_RANDOM},
        {{1, 1}, 1, 2100, 515, ROWS, ROWS, 2, FILL_RANDOM},
        {{1, 1}, 1, 1030, 257, ROWS, COLUMNS, 2, FILL_RANDOM},
        {{1, 1}, 1, 43, 20001, ROWS, ROWS, 1, FILL_RANDOM},
        {{1, 2}, 4, 1031, 259, COLUMNS, ROWS, 2, FILL_EXTREME},
        {{2, 1}, 7, 35, 515, ROWS, COLUMNS, 1, FILL_RANDOM},
        {{1, 1}, 257, 1, 255, ROWS, ROWS, 1, FILL_RANDOM},
        {{1, 1}, 257, 1, 255, COLUMNS, ROWS, 2, FILL_RANDOM},
        {{1, 1}, 700, 10, 130, ROWS, SPREAD, 2, FILL_RANDOM},
        {{1, 1}, 13, 601, 300, SPREAD, ROWS, 1, FILL_RANDOM},
        {{2, 3}, 50, 70, 64, ROWS, SHARED, 2, FILL_RANDOM},
        {{40, 30}, 3, 5, 4, SHARED, COLUMNS, 2, FILL_RANDOM},
    };
    backend_pair pair = pair_open(name);
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        try_gemm(&pair, &shapes[i]);
    for (int i = 0; i < RANDOM_GEMMS; i++) {
        gemm_shape s = {.batch = {1 + i % 2, 1 + i % 3 / 2},
                        .a = (order)(i % ORDERS),
                        .b = (order)(i / ORDERS % ORDERS)};
        s.m = pair_between(&pair, 1, i % 4 ? 20 : 3);
        s.n = pair_between(&pair, 1, i % 7 ? 70 : 3);
        s.k = pair_between(&pair, 1, 40);
        s.pairs = (int)pair_between(&pair, 1, 2);
        try_gemm(&pair, &s);
    }
    pair_close(&pair);
}

typedef struct {
    conv_params params;
    int pairs;
} conv_case;

static void run_conv(backend *device, uint64_t *const buffers[CASE_BUFFERS], const void *params) {
    const conv_case *c = params;
    factors in = factors_in(buffers, c->pairs, 0, 0);
    device->ops->conv(device, buffers[0], &in, &c->params);
}

static int64_t volume(const int64_t sizes[CONV_AXES]) {
    return sizes[0] * sizes[1] * sizes[2];
}

static void try_conv(backend_pair *pair, const conv_params *p) {
    conv_case c = {*p, pair->cases % 3 == 2 ? 1 : 2};
    word_fill fill = pair->cases % 5 == 4 ? FILL_EXTREME : FILL_RANDOM;
    try_product(pair, (kernel_case){"conv", run_conv, &c, .fill = fill}, c.pairs,
                p->images * p->filters * volume(p->out), p->images * p->channels * volume(p->in),
                p->filters * (p->channels / p->groups) * volume(p->window));
}

void compare_one_conv(const char *name, const conv_params *params) {
    backend_pair pair = pair_open(name);
    try_conv(&pair, params);
    pair_close(&pair);
}

static conv_params planar(const int64_t shape[9]) {
    int64_t height = shape[4], width = shape[5], window = shape[6], stride = shape[7],
            pad = shape[8];
    return (conv_params){
        shape[0],
        shape[1],
        shape[2],
        shape[3],
        .in = {1, height, width},
        .out = {1, (height + 2 * pad - window) / stride + 1,
                (width + 2 * pad - window) / stride + 1},
        .window = {1, window, window},
        .stride = {1, stride, stride},
        .dilation = {1, 1, 1},
        .pad = {0, pad, pad},
    };
}

/* The output may run past the image on either side, or stop short of it. */
static conv_params random_conv(backend_pair *pair, int axes) {
    conv_params p = {.images = pair_between(pair, 1, 3)};
    p.groups = pair_between(pair, 1, 3);
    p.channels = p.groups * pair_between(pair, 1, 4);
    p.filters = p.groups * pair_between(pair, 1, 7);
    for (int axis = 0; axis < CONV_AXES; axis++) {
        int64_t used = axis >= CONV_AXES - axes, longest = 1 + used * 30 / (axes * axes);
        p.in[axis] = pair_between(pair, 1, longest + used);
        p.out[axis] = pair_between(pair, 1, longest);
        p.window[axis] = pair_between(pair, 1, 1 + 3 * used);
        p.stride[axis] = pair_between(pair, 1, 1 + 2 * used);
        p.dilation[axis] = pair_between(pair, 1, 1 + used);
        p.pad[axis] = pair_between(pair, 0, 3 * used);
    }
    return p;
}

void compare_conv(const char *name) {
    /* Images, channels, filters, groups, height, width, window, stride and padding. */
    static const int64_t shapes[][9] = {
        {0, 2, 2, 1, 4, 4, 3, 1, 1},      {1, 0, 2, 1, 4, 4, 3, 1, 1},
        {1, 2, 0, 1, 4, 4, 3, 1, 1},      {1, 1, 1, 1, 1, 1, 1, 1, 0},
        {1, 3, 9, 1, 45, 47, 7, 2, 3},    {1, 33, 35, 1, 14, 14, 3, 1, 1},
        {1, 70, 67, 1, 7, 7, 3, 1, 1},    {2, 17, 40, 1, 29, 31, 3, 1, 0},
        {1, 130, 65, 1, 2, 2, 3, 1, 1},   {1, 29, 16, 1, 15, 15, 3, 2, 1},
        {2, 255, 7, 1, 5, 5, 1, 1, 0},    {1, 256, 20, 1, 9, 9, 1, 2, 0},
        {1, 257, 33, 1, 17, 19, 1, 1, 0}, {1, 65537, 2, 1, 1, 1, 1, 1, 0},
        {2, 24, 24, 24, 19, 21, 3, 1, 1}, {3, 8, 16, 8, 35, 37, 5, 2, 2},
        {70, 1, 6, 1, 12, 12, 5, 1, 2},   {90, 16, 16, 1, 4, 5, 3, 1, 1},
        {2, 36, 48, 2, 8, 10, 3, 1, 2},   {40, 9, 9, 9, 3, 3, 3, 1, 1},
    };
    backend_pair pair = pair_open(name);
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        conv_params p = planar(shapes[i]);
        try_conv(&pair, &p);
    }
    for (int i = 0; i < RANDOM_CONVS; i++) {
        conv_params p = random_conv(&pair, 1 + i % CONV_AXES);
        try_conv(&pair, &p);
    }
    pair_close(&pair);
}
