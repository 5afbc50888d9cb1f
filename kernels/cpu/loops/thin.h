/* Products of a few rows with a large matrix, which is read once and in place. Main memory is the
 * limit, so both loops follow several of its lines at a time. */
#ifndef CASTOR_KERNELS_CPU_LOOPS_THIN_H
#define CASTOR_KERNELS_CPU_LOOPS_THIN_H

#include "kernels/cpu/loops.h"
#include "kernels/cpu/loops/accumulate.h"

enum { LINES_ADDED = 8, LINES_DOTTED = 4 };

ELEMENT void add_lines(const cpu_thin *t, const uint64_t *a, const uint64_t *b, int64_t lines,
                       int64_t rows) {
    uint64_t weights[THIN_ROWS][LINES_ADDED];
    for (int64_t row = 0; row < rows; row++)
        for (int64_t line = 0; line < lines; line++)
            weights[row][line] = a[row * t->a_strides.row + line * t->a_strides.column];
    int64_t i = 0;
    for (; i + VEC_LANES <= t->columns; i += VEC_LANES) {
        vec words[LINES_ADDED];
        UNROLLED for (int64_t line = 0; line < lines; line++) {
            words[line] = vec_load(b + line * t->b_stride + i);
        }
        for (int64_t row = 0; row < rows; row++) {
            uint64_t *out = t->out + row * t->out_stride + i;
            accumulator sum = accumulate_from(vec_load(out));
            UNROLLED for (int64_t line = 0; line < lines; line++) {
                sum = accumulate(sum, splat(weights[row][line]), words[line]);
            }
            vec_store(out, accumulated(sum));
        }
    }
    for (; i < t->columns; i++)
        for (int64_t row = 0; row < rows; row++)
            for (int64_t line = 0; line < lines; line++)
                t->out[row * t->out_stride + i] += weights[row][line] * b[line * t->b_stride + i];
}

static void loop_thin_by_rows(const cpu_thin *thin) {
    const cpu_thin t = *thin;
    int64_t k = 0;
    for (; k + LINES_ADDED <= t.depth; k += LINES_ADDED)
        if (t.rows == 1)
            add_lines(&t, t.a + k * t.a_strides.column, t.b + k * t.b_stride, LINES_ADDED, 1);
        else
            add_lines(&t, t.a + k * t.a_strides.column, t.b + k * t.b_stride, LINES_ADDED, t.rows);
    for (; k < t.depth; k++)
        add_lines(&t, t.a + k * t.a_strides.column, t.b + k * t.b_stride, 1, t.rows);
}

ELEMENT void dot_lines(const cpu_thin *t, uint64_t *out, const uint64_t *a, const uint64_t *b,
                       int64_t lines) {
    accumulator sums[LINES_DOTTED];
    UNROLLED for (int64_t line = 0; line < lines; line++) {
        sums[line] = accumulate_from(splat(0));
    }
    int64_t k = 0;
    for (; k + VEC_LANES <= t->depth; k += VEC_LANES) {
        vec x = vec_load(a + k);
        UNROLLED for (int64_t line = 0; line < lines; line++) {
            sums[line] = accumulate(sums[line], vec_load(b + line * t->b_stride + k), x);
        }
    }
    UNROLLED for (int64_t line = 0; line < lines; line++) {
        uint64_t sum = vec_total(accumulated(sums[line]));
        for (int64_t rest = k; rest < t->depth; rest++)
            sum += a[rest] * b[line * t->b_stride + rest];
        out[line] += sum;
    }
}

static void loop_thin_by_columns(const cpu_thin *thin) {
    const cpu_thin t = *thin;
    for (int64_t i = 0, lines = 0; i < t.columns; i += lines) {
        lines = i + LINES_DOTTED <= t.columns ? LINES_DOTTED : 1;
        for (int64_t row = 0; row < t.rows; row++) {
            uint64_t *out = t.out + row * t.out_stride + i;
            if (lines == LINES_DOTTED)
                dot_lines(&t, out, t.a + row * t.a_strides.row, t.b + i * t.b_stride, LINES_DOTTED);
            else
                dot_lines(&t, out, t.a + row * t.a_strides.row, t.b + i * t.b_stride, 1);
        }
    }
}

#endif
