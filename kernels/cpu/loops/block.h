/* One block of a matrix product. `a` is read where it lies, one word at a time, and `b` in vectors.
 *
 * Multiplying is the scarce thing, so two terms share one multiplication (Winograd, 1968):
 *
 *     a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1
 *
 * The last two products belong to a row and to a column, and are summed once for each. Term k is
 * paired with term k + depth / 2, so that those sums read whole vectors too. */
#ifndef CASTOR_KERNELS_CPU_LOOPS_BLOCK_H
#define CASTOR_KERNELS_CPU_LOOPS_BLOCK_H

#include "base/util.h"
#include "kernels/cpu/loops.h"
#include "kernels/cpu/loops/accumulate.h"

enum { HELD_COLUMNS = HELD_VECTORS * VEC_LANES };

static void sum_column_products(uint64_t *out, const cpu_block *p) {
    const int64_t half = p->depth / 2, stride = p->stride, columns = p->columns;
    memset(out, 0, round_up((size_t)columns, BLOCK_LANES) * sizeof *out);
    for (int64_t k = 0; k < half; k++) {
        const uint64_t *b0 = p->b + k * stride, *b1 = b0 + half * stride;
        for (int64_t j = 0; j < columns; j += VEC_LANES)
            vec_store(out + j, vec_load(out + j) + vec_load(b0 + j) * vec_load(b1 + j));
    }
}

ELEMENT uint64_t sum_row_products(const uint64_t *a, int64_t half, int64_t step) {
    accumulator sums = accumulate_from(splat(0));
    int64_t k = 0;
    for (; k + VEC_LANES <= half; k += VEC_LANES)
        sums = accumulate(sums, vec_gather(a + k * step, step),
                          vec_gather(a + (k + half) * step, step));
    uint64_t sum = vec_total(accumulated(sums));
    for (; k < half; k++)
        sum += a[k * step] * a[(k + half) * step];
    return sum;
}

/* The part of a block that is held in registers. */
typedef struct {
    uint64_t *out;
    const uint64_t *a, *b;
    const uint64_t *row_products, *column_products;
} held_part;

/* The next rows of `a` may be in main memory. Each step asks for one cache line of them. */
ELEMENT void prefetch_next_rows(const uint64_t *a, int64_t row_stride, int64_t k) {
    prefetch(a, (HELD_ROWS + k % HELD_ROWS) * row_stride + k / HELD_ROWS * BLOCK_LANES);
}

ELEMENT void multiply_held(const held_part *at, const cpu_block *p, int rows, int vectors) {
    const int64_t half = p->depth / 2, stride = p->stride;
    const cpu_strides s = p->a_strides;
    accumulator sums[HELD_ROWS][HELD_VECTORS];
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int j = 0; j < vectors; j++) {
            vec start = p->add ? vec_load(at->out + i * stride + j * VEC_LANES) : splat(0);
            sums[i][j] = accumulate_from(start - at->row_products[i] -
                                         vec_load(at->column_products + j * VEC_LANES));
        }
    }
    const uint64_t *a = at->a, *b = at->b;
    for (int64_t k = 0; k < half; k++, a += s.column, b += stride) {
        prefetch_next_rows(at->a, s.row, k);
        UNROLLED for (int i = 0; i < rows; i++) {
            uint64_t a0 = a[i * s.row], a1 = a[i * s.row + half * s.column];
            UNROLLED for (int j = 0; j < vectors; j++) {
                sums[i][j] =
                    accumulate(sums[i][j], a0 + vec_load(b + half * stride + j * VEC_LANES),
                               a1 + vec_load(b + j * VEC_LANES));
            }
        }
    }
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int j = 0; j < vectors; j++) {
            if (p->depth % 2)
                sums[i][j] = accumulate(sums[i][j], splat(a[i * s.row + half * s.column]),
                                        vec_load(b + half * stride + j * VEC_LANES));
            vec_store(at->out + i * stride + j * VEC_LANES, accumulated(sums[i][j]));
        }
    }
}

/* A few of the runs are fetched before each held part, so that memory and multipliers overlap. */
typedef struct {
    int64_t done, each;
} fetching;

ELEMENT void fetch_some(fetching *at, const cpu_runs *runs) {
    for (int64_t end = MIN(at->done + at->each, runs->count); at->done < end; at->done++)
        for (int64_t i = 0; i < runs->words; i += BLOCK_LANES)
            prefetch(runs->first, at->done * runs->stride + i);
}

/* Each shape is compiled apart, so that its sums stay in registers. */
ELEMENT void multiply_rows(held_part at, fetching *ahead, const cpu_block *p, int rows) {
    for (int64_t left = p->columns; left > 0; left -= HELD_COLUMNS) {
        fetch_some(ahead, &p->ahead);
        int64_t vectors = (left + VEC_LANES - 1) / VEC_LANES;
        if (vectors >= HELD_VECTORS)
            multiply_held(&at, p, rows, HELD_VECTORS);
        else if (vectors == 1)
            multiply_held(&at, p, rows, 1);
        else if (vectors == 2)
            multiply_held(&at, p, rows, MIN(2, HELD_VECTORS));
        else
            multiply_held(&at, p, rows, MIN(3, HELD_VECTORS));
        if (left > HELD_COLUMNS) {
            at.out += HELD_COLUMNS;
            at.b += HELD_COLUMNS;
            at.column_products += HELD_COLUMNS;
        }
    }
}

static void loop_block(const cpu_block *block) {
    const cpu_block p = *block;
    uint64_t row_products[HELD_ROWS];
    _Alignas(vec) uint64_t column_products[BLOCK_COLUMNS];
    size_t parts = ceil_div((size_t)p.rows, HELD_ROWS) * ceil_div((size_t)p.columns, HELD_COLUMNS);
    fetching ahead = {0, (int64_t)ceil_div((size_t)p.ahead.count, MAX(parts, 1))};
    sum_column_products(column_products, &p);
    for (int64_t row = 0, rows = 0; row < p.rows; row += rows) {
        held_part at = {p.out + row * p.stride, p.a + row * p.a_strides.row, p.b, row_products,
                        column_products};
        rows = p.rows - row >= HELD_ROWS ? HELD_ROWS : MIN(p.rows - row, 2);
        for (int64_t i = 0; i < rows; i++)
            row_products[i] =
                sum_row_products(at.a + i * p.a_strides.row, p.depth / 2, p.a_strides.column);
        if (rows == HELD_ROWS)
            multiply_rows(at, &ahead, &p, HELD_ROWS);
        else if (rows == 1)
            multiply_rows(at, &ahead, &p, 1);
        else
            multiply_rows(at, &ahead, &p, 2);
    }
}

/* The empty assembly statement hides a value from the compiler, which must then do every product.
 */
#if VEC_LANES == 1
#define OPAQUE(value) __asm__ volatile("" : "+r"(value))
#else
#define OPAQUE(value) __asm__ volatile("" : "+v"(value))
#endif

static uint64_t loop_peak(uint64_t first, uint64_t second) {
    enum { CHAINS = VEC_LANES == 8 ? 12 : 6 };
    vec x = splat(first), y = splat(second), total = splat(0);
    accumulator sums[CHAINS];
    UNROLLED for (int i = 0; i < CHAINS; i++) {
        sums[i] = accumulate_from(total);
    }
    for (int step = 0; step < PEAK_MULTIPLY_ADDS / (CHAINS * VEC_LANES); step++) {
        UNROLLED for (int i = 0; i < CHAINS; i++) {
            OPAQUE(x);
            sums[i] = accumulate(sums[i], x, y);
        }
    }
    UNROLLED for (int i = 0; i < CHAINS; i++) {
        total += accumulated(sums[i]);
    }
    return vec_total(total);
}

#endif
