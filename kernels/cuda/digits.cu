/* The lowest level of a comparison, with a thread for each digit. A CPU transposes a row of words
 * once for all of its digits. Here that would take 128 registers and leave too few threads, so each
 * thread gathers only the planes of its own digit. */
#include "kernels/cuda/launch.cuh"

#include "protocol/comparison.h"

/* Planes `low` to `low` + 3 of what load_planes gives. */
static __device__ inline void load_digit(vec planes[MAX_DIGIT_BITS], const digits_params *p,
                                         const uint64_t *words, size_t row, size_t lane,
                                         uint64_t negate, uint64_t limit, int64_t low) {
    for (int i = 0; i < MAX_DIGIT_BITS; i++)
        planes[i] = 0;
#pragma unroll 4
    for (int first = 0; first < 64; first += MAX_DIGIT_BITS)
        for (int i = 0; i < MAX_DIGIT_BITS; i++) {
            vec word = load_compared(p, words, row * 64 + first + i, lane, negate, limit);
            planes[i] |= low_bits(word >> low, MAX_DIGIT_BITS) << first;
        }
    swap_blocks(planes, MAX_DIGIT_BITS, 2, 0x3333333333333333);
    swap_blocks(planes, MAX_DIGIT_BITS, 1, 0x5555555555555555);
}

/* A thread's share of a row. Neighbouring threads read the same words. */
struct digit_place {
    size_t lane, row, limit;
    int64_t node, low, width;

    __device__ digit_place(int64_t item, const digits_params *p, int64_t limits) {
        lane = peel(item, ROW_LANES);
        node = peel(item, digit_count(p));
        limit = peel(item, limits);
        row = item;
        low = node * p->digit;
        width = digit_width(p, low);
    }

    /* Past the sign's plane and the lower digits' tables. */
    __device__ cursor table(const element_args *k, int64_t digit) const {
        cursor c = cursor_at(k, row, lane);
        c.at += ROW_BYTES * (1 + node * ((1 << digit) - 1));
        return c;
    }
};

/* With a width that the compiler knows, a digit's table stays in registers. */
#define WITH_CONSTANT_WIDTH(width, function, ...) \
    ((width) == 1   ? function(__VA_ARGS__, 1)    \
     : (width) == 2 ? function(__VA_ARGS__, 2)    \
     : (width) == 3 ? function(__VA_ARGS__, 3)    \
                    : function(__VA_ARGS__, MAX_DIGIT_BITS))

static __global__ void deal_digits(int64_t items, const __grid_constant__ element_args args) {
    const digits_params *p = PARAMS(digits, args.params);
    if (thread_item() >= items)
        return;
    const digit_place at(thread_item(), p, 1);
    const size_t row = args.first_row + at.row;
    vec planes[MAX_DIGIT_BITS];
    if (at.node == 0) {
        cursor first = cursor_at(&args, at.row, at.lane);
        load_digit(planes, p, args.in[MASK], row, at.lane, ~(uint64_t)0, 0, p->bits);
        give_plane(&first, planes[0]);
    }
    cursor c = at.table(&args, p->digit);
    load_digit(planes, p, args.in[MASK], row, at.lane, ~(uint64_t)0, 0, at.low);
    WITH_CONSTANT_WIDTH(at.width, give_table, &c, planes);
}

static __global__ void digits(int64_t items, const __grid_constant__ element_args args) {
    const digits_params *p = PARAMS(digits, args.params);
    if (thread_item() >= items)
        return;
    const digit_place at(thread_item(), p, p->limits);
    const size_t row = args.first_row + at.row;
    const int64_t nodes = digit_count(p);
    const uint64_t limit = args.in[DIGITS_LIMITS][at.limit];
    vec planes[MAX_DIGIT_BITS], signs = 0, less, equal;
    if (at.node + 1 == nodes) {
        cursor first = cursor_at(&args, at.row, at.lane);
        load_digit(planes, p, args.in[OPENED], row, at.lane, 0, limit, p->bits);
        signs = take_signs(&first, planes[0]);
    }
    cursor c = at.table(&args, p->digit);
    load_digit(planes, p, args.in[OPENED], row, at.lane, 0, limit, at.low);
    WITH_CONSTANT_WIDTH(at.width, take_digit, &less, &equal, &c, planes);
    level_writer w =
        level_start(&args, at.limit * plane_rows(p->count) + row, at.lane, nodes, p->groups);
    level_skip(&w, at.node);
    level_put(&w, at.node, less ^ signs, equal);
}

void cuda_digits(backend *self, element_kernel kernel, const element_args *args, size_t rows) {
    const digits_params *p = PARAMS(digits, args->params);
    int64_t items = rows * ROW_LANES * digit_count(p);
    if (kernel == ELEMENT_digits)
        launch(self, digits, items * p->limits, *args);
    else
        launch(self, deal_digits, items, *args);
}
