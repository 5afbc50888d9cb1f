#include "tests/support/naive.h"

#include <sodium.h>
#include <string.h>

#include "protocol/all.h"

static void naive_zero(backend *self, void *out, size_t bytes) {
    (void)self;
    memset(out, 0, bytes);
}

static void naive_prg(backend *self, void *out, size_t bytes, const uint8_t seed[SEED_BYTES],
                      uint64_t stream, uint64_t offset) {
    (void)self;
    uint8_t block[PRG_BLOCK_BYTES];
    for (size_t i = 0; i < bytes; i++) {
        if (i == 0 || (offset + i) % PRG_BLOCK_BYTES == 0) {
            memset(block, 0, sizeof block);
            crypto_stream_chacha20_xor_ic(block, block, sizeof block, (const uint8_t *)&stream,
                                          (offset + i) / PRG_BLOCK_BYTES, seed);
        }
        ((uint8_t *)out)[i] = block[(offset + i) % PRG_BLOCK_BYTES];
    }
}

static int64_t product(const int64_t *sizes, int64_t count) {
    int64_t all = 1;
    for (int64_t i = 0; i < count; i++)
        all *= sizes[i];
    return all;
}

/* Where step `position` of a walk lies in an operand. */
static int64_t locate(const walk *path, const int64_t *strides, int64_t position) {
    int64_t at = 0;
    for (int64_t axis = path->rank - 1; axis >= 0; axis--) {
        at += position % path->dims[axis] * strides[axis];
        position /= path->dims[axis];
    }
    return at;
}

static uint64_t term(const factors *in, int64_t a, int64_t b) {
    return in->a[0][a] * in->b[0][b] + (in->a[1] ? in->a[1][a] * in->b[1][b] : 0);
}

static void naive_combine(backend *self, uint64_t *out, const uint64_t *a, const uint64_t *b,
                          const combine_params *p) {
    (void)self;
    const walk *path = &p->walk;
    for (int64_t i = 0, count = product(path->dims, path->rank); i < count; i++)
        out[locate(path, path->out, i)] = p->constant +
                                          (a ? p->a_times * a[locate(path, path->a, i)] : 0) +
                                          (b ? p->b_times * b[locate(path, path->b, i)] : 0);
}

static void naive_multiply(backend *self, uint64_t *out, const factors *in, const walk *path) {
    (void)self;
    for (int64_t i = 0, count = product(path->dims, path->rank); i < count; i++)
        out[locate(path, path->out, i)] =
            term(in, locate(path, path->a, i), locate(path, path->b, i));
}

static void naive_gemm(backend *self, uint64_t *out, const factors *in, const gemm_params *p) {
    (void)self;
    for (int64_t i = 0; i < p->batch[0] * p->batch[1] * p->m * p->n; i++) {
        int64_t column = i % p->n, row = i / p->n % p->m, matrix = i / p->n / p->m;
        int64_t outer = matrix / p->batch[1], inner = matrix % p->batch[1];
        int64_t a = outer * p->a[0] + inner * p->a[1] + row * p->a[2];
        int64_t b = outer * p->b[0] + inner * p->b[1] + column * p->b[3];
        uint64_t sum = 0;
        for (int64_t k = 0; k < p->k; k++)
            sum += term(in, a + k * p->a[3], b + k * p->b[2]);
        out[i] = sum;
    }
}

/* The word of a channel that an output position reads at a tap, or -1 outside the image. */
static int64_t tapped(const conv_params *p, int64_t position, int64_t tap) {
    int64_t at = 0, stride = 1;
    for (int axis = CONV_AXES - 1; axis >= 0; axis--) {
        int64_t x = position % p->out[axis] * p->stride[axis] +
                    tap % p->window[axis] * p->dilation[axis] - p->pad[axis];
        if (x < 0 || x >= p->in[axis])
            return -1;
        at += x * stride;
        stride *= p->in[axis];
        position /= p->out[axis];
        tap /= p->window[axis];
    }
    return at;
}

static void naive_conv(backend *self, uint64_t *out, const factors *in, const conv_params *p) {
    (void)self;
    int64_t positions = product(p->out, CONV_AXES), taps = product(p->window, CONV_AXES);
    int64_t pixels = product(p->in, CONV_AXES), channels = p->channels / p->groups;
    for (int64_t i = 0; i < p->images * p->filters * positions; i++) {
        int64_t filter = i / positions % p->filters, image = i / positions / p->filters;
        int64_t first = image * p->channels + filter / (p->filters / p->groups) * channels;
        uint64_t sum = 0;
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t at = tapped(p, i % positions, tap);
            for (int64_t c = 0; at >= 0 && c < channels; c++)
                sum += term(in, (first + c) * pixels + at, (filter * channels + c) * taps + tap);
        }
        out[i] = sum;
    }
}

static void naive_sum(backend *self, uint64_t *out, const uint64_t *in, const axis_params *p) {
    (void)self;
    for (int64_t i = 0; i < p->outer * p->inner; i++) {
        out[i] = 0;
        for (int64_t j = 0; j < p->length; j++)
            out[i] += in[(i / p->inner * p->length + j) * p->inner + i % p->inner];
    }
}

static void naive_take(backend *self, uint64_t *out, const uint64_t *in, const uint64_t *indices,
                       int64_t count, const axis_params *p) {
    (void)self;
    for (int64_t i = 0; i < p->outer * count * p->inner; i++) {
        uint64_t index = indices[i / p->inner % count];
        int64_t outer = i / p->inner / count;
        out[i] = index < (uint64_t)p->length
                     ? in[(outer * p->length + (int64_t)index) * p->inner + i % p->inner]
                     : 0;
    }
}

/* Backwards, since a body may not depend on the order. */
static void naive_element(backend *self, element_kernel kernel, const element_args *args,
                          size_t rows) {
    (void)self;
#define X(name) element_##name,
    static void (*const bodies[])(const element_args *, size_t, size_t) = {ELEMENT_KERNELS(X)};
#undef X
    for (size_t i = rows * ROW_LANES; i-- > 0;)
        bodies[kernel](args, i / ROW_LANES, i % ROW_LANES);
}

void naive_take_over(backend *cpu) {
    static backend_ops ops;
    ops = *cpu->ops;
    ops.zero = naive_zero;
    ops.prg = naive_prg;
    ops.combine = naive_combine;
    ops.multiply = naive_multiply;
    ops.gemm = naive_gemm;
    ops.conv = naive_conv;
    ops.sum = naive_sum;
    ops.take = naive_take;
    ops.element = naive_element;
    cpu->ops = &ops;
}
