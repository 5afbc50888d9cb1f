/* The three transforms of kernels/cpu/karatsuba.c: each is a map along one axis, applied along
 * both. Lanes are channels or filters, and the last vector overlaps the one before it. */
#ifndef CASTOR_KERNELS_CPU_LOOPS_TILES_H
#define CASTOR_KERNELS_CPU_LOOPS_TILES_H

#include "base/util.h"
#include "kernels/cpu/loops.h"
#include "kernels/cpu/loops/move.h"

/* In all three, neighbours are `step` apart in both `out` and `in`. */
ELEMENT void pixel_terms(vec *out, const vec *d, size_t step) {
    out[0] = d[0] - d[step] - d[2 * step];
    out[step] = d[step];
    out[2 * step] = d[2 * step];
    out[3 * step] = d[2 * step] - d[step] - d[3 * step];
    out[4 * step] = d[3 * step];
    out[5 * step] = d[4 * step] - d[2 * step] - d[3 * step];
}

ELEMENT void weight_terms(vec *out, const vec *g, size_t step) {
    out[0] = g[0];
    out[step] = g[0] + g[step];
    out[2 * step] = g[0] + g[2 * step];
    out[3 * step] = g[step];
    out[4 * step] = g[step] + g[2 * step];
    out[5 * step] = g[2 * step];
}

ELEMENT void outputs_of(vec *out, const vec *m, size_t step) {
    out[0] = m[0] + m[step] + m[2 * step];
    out[step] = m[3 * step] + m[step] + m[4 * step];
    out[2 * step] = m[5 * step] + m[2 * step] + m[4 * step];
}

static void loop_spread_pixels(uint64_t *const out[TILE_PRODUCTS], const uint64_t *in,
                               const cpu_square *square) {
    const int64_t count = square->count, stride = square->stride;
    for (int64_t next = 0; next < count; next += VEC_LANES) {
        int64_t c = MIN(next, count - VEC_LANES);
        vec line[TILE_INPUT], rows[TILE_INPUT][TILE_TERMS], terms[TILE_TERMS][TILE_TERMS];
        for (int y = 0; y < TILE_INPUT; y++) {
            UNROLLED for (int x = 0; x < TILE_INPUT; x++) {
                int64_t offset = square->offsets[y * TILE_INPUT + x];
                line[x] =
                    offset < 0 ? splat(0) : vec_gather_apart(in + offset + c * stride, stride);
            }
            pixel_terms(rows[y], line, 1);
        }
        UNROLLED for (int x = 0; x < TILE_TERMS; x++) {
            pixel_terms((vec *)terms + x, (const vec *)rows + x, TILE_TERMS);
            UNROLLED for (int y = 0; y < TILE_TERMS; y++) {
                vec_store(out[y * TILE_TERMS + x] + c, terms[y][x]);
            }
        }
    }
}

ELEMENT void spread_window(uint64_t *out, int64_t apart, const uint64_t *in,
                           int64_t filter_stride) {
    vec line[TILE_SIDE], rows[TILE_SIDE][TILE_TERMS], terms[TILE_TERMS][TILE_TERMS];
    UNROLLED for (int y = 0; y < TILE_SIDE; y++) {
        UNROLLED for (int x = 0; x < TILE_SIDE; x++) {
            line[x] = vec_gather_apart(in + y * TILE_SIDE + x, filter_stride);
        }
        weight_terms(rows[y], line, 1);
    }
    UNROLLED for (int x = 0; x < TILE_TERMS; x++) {
        weight_terms((vec *)terms + x, (const vec *)rows + x, TILE_TERMS);
        UNROLLED for (int y = 0; y < TILE_TERMS; y++) {
            vec_store(out + (y * TILE_TERMS + x) * apart, terms[y][x]);
        }
    }
}

static void loop_spread_weights(uint64_t *out, int64_t apart, int64_t stride, const uint64_t *in,
                                int64_t channels, int64_t filters, int64_t filter_stride) {
    for (int64_t next = 0; next < filters; next += VEC_LANES) {
        int64_t f = MIN(next, filters - VEC_LANES);
        for (int64_t c = 0; c < channels; c++)
            spread_window(out + c * stride + f, apart,
                          in + f * filter_stride + c * TILE_SIDE * TILE_SIDE, filter_stride);
    }
}

static void loop_join_products(uint64_t *out, uint64_t *const in[TILE_PRODUCTS],
                               const cpu_square *square) {
    const int64_t count = square->count, stride = square->stride;
    for (int64_t next = 0; next < count; next += VEC_LANES) {
        int64_t f = MIN(next, count - VEC_LANES);
        vec line[TILE_TERMS], rows[TILE_TERMS][TILE_SIDE], sums[TILE_SIDE][TILE_SIDE];
        UNROLLED for (int y = 0; y < TILE_TERMS; y++) {
            UNROLLED for (int x = 0; x < TILE_TERMS; x++) {
                line[x] = vec_load(in[y * TILE_TERMS + x] + f);
            }
            outputs_of(rows[y], line, 1);
        }
        UNROLLED for (int x = 0; x < TILE_SIDE; x++) {
            outputs_of((vec *)sums + x, (const vec *)rows + x, TILE_SIDE);
            UNROLLED for (int y = 0; y < TILE_SIDE; y++) {
                int64_t offset = square->offsets[y * TILE_SIDE + x];
                if (offset >= 0)
                    vec_scatter(out + offset + f * stride, stride, sums[y][x]);
            }
        }
    }
}

#endif
