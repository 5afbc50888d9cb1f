#include "kernels/known_answer.h"

#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "kernels/element_sample.h"

/* Each backend gets the same buffers of SAMPLE_BYTES: first the outputs, then the inputs. The last
 * input has limbs near -128, whose sums are too large for a float to hold exactly. */
enum {
    WORDS = SAMPLE_BYTES / 8,
    OUTPUTS = 3,
    RECORDS = OUTPUTS + 4,
    EXTREME = RECORDS + SAMPLE_STREAMS,
    BUFFERS = EXTREME + 1,
    OUTPUT_BYTES = OUTPUTS * SAMPLE_BYTES,
    ALL_BYTES = BUFFERS * SAMPLE_BYTES,
};

typedef uint64_t buffer[WORDS];

typedef struct {
    const char *name;
    void (*run)(backend *on, buffer *memory, int variant);
    int variant;
} test_case;

static const uint8_t public_seed[SEED_BYTES] = "known answers, and not a secret";

static factors both_pairs(buffer *memory) {
    return (factors){{memory[OUTPUTS], memory[OUTPUTS + 1]},
                     {memory[OUTPUTS + 2], memory[OUTPUTS + 3]}};
}

static void run_gemm(backend *on, buffer *memory, int variant) {
    const gemm_params batched = {
        {2, 2}, .m = 19, .n = 35, .k = 21, .a = {798, 399, 21, 1}, .b = {0, 735, 1, 21}};
    const gemm_params deep = {{1, 1},           .m = 9, .n = 8, .k = 1100, .a = {0, 0, 1100, 1},
                              .b = {0, 0, 8, 1}};
    factors pairs = both_pairs(memory), extremes = {{memory[EXTREME]}, {memory[EXTREME]}};
    on->ops->gemm(on, memory[0], variant ? &extremes : &pairs, variant ? &deep : &batched);
}

static void run_conv(backend *on, buffer *memory, int variant) {
    const conv_params params = {.images = 2,
                                .channels = 6,
                                .filters = 18,
                                .groups = variant ? 6 : 2,
                                .in = {1, 9, 8},
                                .out = {1, 5, 6},
                                .window = {1, 3, 3},
                                .stride = {1, 2, 1},
                                .dilation = {1, 1, 2},
                                .pad = {0, 1, 1}};
    factors pairs = both_pairs(memory);
    on->ops->conv(on, memory[0], &pairs, &params);
}

/* The block counter passes 2^32 on the way. */
static void run_prg(backend *on, buffer *memory, int variant) {
    uint64_t offset = ((uint64_t)PRG_BLOCK_BYTES << 32) - 1000;
    on->ops->prg(on, memory[0], 4096, public_seed, ~(uint64_t)variant << 4, offset);
}

static void run_walk(backend *on, buffer *memory, int multiply) {
    const combine_params params = {
        {.rank = 3, .dims = {5, 7, 11}, .out = {77, 11, 1}, .a = {1, 5, 35}, .b = {11, 0, 1}},
        .a_times = 0x9e3779b97f4a7c15,
        .b_times = UINT64_MAX,
        .constant = (uint64_t)1 << 62};
    factors pairs = both_pairs(memory);
    if (multiply)
        on->ops->multiply(on, memory[0], &pairs, &params.walk);
    else
        on->ops->combine(on, memory[0], pairs.a[0], pairs.b[0], &params);
}

static void run_sum(backend *on, buffer *memory, int variant) {
    const axis_params shapes[] = {{7, 9, 13}, {1, WORDS, 1}};
    on->ops->sum(on, memory[0], memory[OUTPUTS], &shapes[variant]);
}

static void run_take(backend *on, buffer *memory, int length) {
    const uint64_t indices[] = {3, 0, 8, 9, 3, UINT64_MAX};
    on->ops->upload(on, memory[1], indices, sizeof indices);
    on->ops->take(on, memory[0], memory[OUTPUTS], memory[1], COUNT_OF(indices),
                  &(axis_params){7, length, 13});
}

static void run_element(backend *on, buffer *memory, int kernel) {
    element_args args;
    size_t rows = element_sample(&args, (element_kernel)kernel, 0);
    for (size_t i = 0; i < COUNT_OF(args.out); i++)
        args.out[i] = memory[i];
    args.sent = (uint8_t *)memory[OUTPUTS - 1];
    for (size_t i = 0; i < COUNT_OF(args.in); i++)
        args.in[i] = memory[OUTPUTS + i % 4];
    args.records = (const uint8_t *)memory[RECORDS];
    on->ops->element(on, (element_kernel)kernel, &args, rows);
}

enum { PRODUCT_CASES = 4 };

static const test_case cases[] = {{"gemm", run_gemm, 0},     {"gemm", run_gemm, 1},
                                  {"conv", run_conv, 0},     {"conv", run_conv, 1},
                                  {"prg", run_prg, 0},       {"combine", run_walk, 0},
                                  {"multiply", run_walk, 1}, {"sum", run_sum, 0},
                                  {"sum", run_sum, 1},       {"take", run_take, 9},
#define X(name) {#name, run_element, ELEMENT_##name},
                                  ELEMENT_KERNELS(X)
#undef X
};

/* `expected` and `found` are host memory, and `expected` is also the reference's device memory. */
typedef struct {
    backend *reference, *device;
    buffer *expected, *found, *memory;
} comparison;

static castor_status prepare(comparison *self) {
    TRY(backend_open(&self->reference, "cpu:portable"));
    backend *cpu = self->reference, *device = self->device;
    TRY(cpu->ops->alloc(cpu, (void **)&self->expected, ALL_BYTES));
    TRY(cpu->ops->alloc(cpu, (void **)&self->found, OUTPUT_BYTES));
    TRY(device->ops->alloc(device, (void **)&self->memory, ALL_BYTES));
    cpu->ops->prg(cpu, self->expected, ALL_BYTES, public_seed, 0, 0);
    for (size_t i = 0; i < WORDS; i++)
        self->expected[EXTREME][i] =
            (self->expected[EXTREME][i] & 0x0303030303030303) - 0x8080808080808080;
    device->ops->upload(device, self->memory, self->expected, ALL_BYTES);
    return CASTOR_OK;
}

/* Outputs are not cleared between cases, so a word left unwritten differs too. */
static castor_status run_cases(const char **differing, comparison *self, size_t count) {
    TRY(prepare(self));
    for (const test_case *each = cases; each < cases + count && !*differing; each++) {
        each->run(self->device, self->memory, each->variant);
        each->run(self->reference, self->expected, each->variant);
        TRY(self->reference->ops->sync(self->reference));
        TRY(self->device->ops->download(self->device, self->found, self->memory, OUTPUT_BYTES));
        if (memcmp(self->found, self->expected, OUTPUT_BYTES) != 0)
            *differing = each->name;
    }
    return CASTOR_OK;
}

static castor_status compare(const char **differing, backend *device, size_t count) {
    comparison self = {.device = device};
    *differing = NULL;
    castor_status status = run_cases(differing, &self, count);
    device->ops->release(device, self.memory, ALL_BYTES);
    if (self.reference) {
        self.reference->ops->release(self.reference, self.expected, ALL_BYTES);
        self.reference->ops->release(self.reference, self.found, OUTPUT_BYTES);
    }
    backend_close(self.reference);
    return status;
}

castor_status known_answer_all(const char **differing, backend *device) {
    return compare(differing, device, COUNT_OF(cases));
}

castor_status known_answer_products(const char **differing, backend *device) {
    return compare(differing, device, PRODUCT_CASES);
}
