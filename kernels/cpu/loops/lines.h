/* Loops that pass once over their operands. */
#ifndef CASTOR_KERNELS_CPU_LOOPS_LINES_H
#define CASTOR_KERNELS_CPU_LOOPS_LINES_H

#include "base/util.h"
#include "kernels/cpu/loops.h"
#include "kernels/cpu/loops/move.h"

enum { ROWS_AHEAD = 4 };

/* The last vector of a line overlaps the one before it, which a copy can afford. */
ELEMENT void copy_lines(uint64_t *out, const uint64_t *in, const cpu_patch *p, int64_t out_step,
                        int64_t step) {
    for (int64_t row = 0, last = p->columns - VEC_LANES; row < p->rows; row++) {
        uint64_t *z = out + row * p->out.row;
        const uint64_t *x = in + row * p->a.row;
        for (int64_t i = 0; i < last; i += VEC_LANES) {
            prefetch(x, ROWS_AHEAD * p->a.row + i * step);
            vec_scatter(z + i * out_step, out_step, vec_gather(x + i * step, step));
        }
        vec_scatter(z + last * out_step, out_step, vec_gather(x + last * step, step));
    }
}

/* Goes down the rows in strips, so that a transposed operand keeps few cache lines in use. */
ELEMENT void copy_strips(uint64_t *out, const uint64_t *in, const cpu_patch *p) {
    for (int64_t next = 0; next < p->columns; next += VEC_LANES) {
        int64_t i = MIN(next, p->columns - VEC_LANES);
        for (int64_t row = 0; row < p->rows; row++)
            vec_scatter(out + row * p->out.row + i * p->out.column, p->out.column,
                        vec_gather(in + row * p->a.row + i * p->a.column, p->a.column));
    }
}

static void loop_copy(uint64_t *out, const uint64_t *in, const cpu_patch *patch) {
    const cpu_patch p = *patch;
    if (p.columns < VEC_LANES) {
        for (int64_t i = 0; i < p.columns; i++)
            for (int64_t row = 0; row < p.rows; row++)
                out[row * p.out.row + i * p.out.column] = in[row * p.a.row + i * p.a.column];
    } else if (p.out.column == 1 && p.a.column == 1) {
        copy_lines(out, in, &p, 1, 1);
    } else if (p.out.row == 1 || p.a.row == 1) {
        copy_strips(out, in, &p);
    } else {
        copy_lines(out, in, &p, p.out.column, p.a.column);
    }
}

static void loop_combine(uint64_t *out, const uint64_t *a, const uint64_t *b,
                         const cpu_patch *patch, const combine_params *params) {
    const cpu_patch p = *patch;
    const uint64_t a_times = params->a_times, b_times = params->b_times;
    const uint64_t constant = params->constant;
    for (int64_t row = 0; row < p.rows; row++) {
        uint64_t *z = out + row * p.out.row;
        const uint64_t *x = a + row * p.a.row, *y = b + row * p.b.row;
        int64_t i = 0;
        for (; i + VEC_LANES <= p.columns; i += VEC_LANES)
            vec_scatter(z + i * p.out.column, p.out.column,
                        a_times * vec_gather(x + i * p.a.column, p.a.column) +
                            b_times * vec_gather(y + i * p.b.column, p.b.column) + constant);
        for (; i < p.columns; i++)
            z[i * p.out.column] =
                a_times * x[i * p.a.column] + b_times * y[i * p.b.column] + constant;
    }
}

static void loop_multiply(uint64_t *out, const factors *in, const cpu_patch *patch) {
    const cpu_patch p = *patch;
    const factors f = *in;
    for (int64_t row = 0; row < p.rows; row++) {
        uint64_t *z = out + row * p.out.row;
        int64_t i = 0;
        for (; i + VEC_LANES <= p.columns; i += VEC_LANES) {
            int64_t x = row * p.a.row + i * p.a.column, y = row * p.b.row + i * p.b.column;
            vec sum = vec_gather(f.a[0] + x, p.a.column) * vec_gather(f.b[0] + y, p.b.column);
            if (f.a[1])
                sum += vec_gather(f.a[1] + x, p.a.column) * vec_gather(f.b[1] + y, p.b.column);
            vec_scatter(z + i * p.out.column, p.out.column, sum);
        }
        for (; i < p.columns; i++) {
            int64_t x = row * p.a.row + i * p.a.column, y = row * p.b.row + i * p.b.column;
            z[i * p.out.column] = f.a[0][x] * f.b[0][y] + (f.a[1] ? f.a[1][x] * f.b[1][y] : 0);
        }
    }
}

static void loop_sum_columns(uint64_t *out, const uint64_t *in, int64_t rows, int64_t columns,
                             int64_t stride) {
    memset(out, 0, (size_t)columns * sizeof *out);
    for (int64_t row = 0; row < rows; row++) {
        const uint64_t *line = in + row * stride;
        int64_t i = 0;
        for (; i + VEC_LANES <= columns; i += VEC_LANES)
            vec_store(out + i, vec_load(out + i) + vec_load(line + i));
        for (; i < columns; i++)
            out[i] += line[i];
    }
}

static void loop_sum_rows(uint64_t *out, const uint64_t *in, int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; row++) {
        const uint64_t *line = in + row * columns;
        vec sums = {0};
        int64_t i = 0;
        for (; i + VEC_LANES <= columns; i += VEC_LANES)
            sums += vec_load(line + i);
        uint64_t sum = vec_total(sums);
        for (; i < columns; i++)
            sum += line[i];
        out[row] = sum;
    }
}

ELEMENT void stencil_line(uint64_t *out, const uint64_t *in, int64_t count, const cpu_stencil *s,
                          int64_t step) {
    int64_t i = 0;
    for (; i + VEC_LANES <= count; i += VEC_LANES) {
        vec sum = vec_load(out + i);
        for (int64_t t = 0; t < s->taps; t++)
            sum += s->weights[t] * vec_gather(in + s->offsets[t] + i * step, step);
        vec_store(out + i, sum);
    }
    for (; i < count; i++)
        for (int64_t t = 0; t < s->taps; t++)
            out[i] += s->weights[t] * in[s->offsets[t] + i * step];
}

static void loop_stencil(uint64_t *out, const uint64_t *in, int64_t count,
                         const cpu_stencil *stencil) {
    const cpu_stencil s = *stencil;
    if (s.step == 1)
        stencil_line(out, in, count, &s, 1);
    else
        stencil_line(out, in, count, &s, s.step);
}

#endif
