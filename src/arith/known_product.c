/* Matrix products and convolutions of known values. Both copy a few columns of the right operand
 * at a time into a panel. Every sum is taken in the same order on every CPU. */
#include "arith/known.h"
#include "base/util.h"

/* A vector wider than the CPU's would be kept in memory, so a row is two of AVX2's. */
enum { HALF_COLUMNS = 4, PANEL_COLUMNS = 2 * HALF_COLUMNS, TILE_ROWS = 4 };
enum { WORK_PER_BYTE = 8 };

typedef double half_row __attribute__((vector_size(HALF_COLUMNS * sizeof(double)), aligned(8)));
typedef double panel_row[PANEL_COLUMNS];

#ifdef __x86_64__
#define FOR_EACH_CPU __attribute__((target_clones("avx2", "default")))
#else
#define FOR_EACH_CPU
#endif

/* out[m][n] = a[m][k] * b[k][n], with a's strides. */
typedef struct {
    double *out;
    const double *a;
    int64_t m, n, k, a_row, a_column;
} product;

FOR_EACH_CPU static void times_panel(const product *p, panel_row *panel, int64_t first) {
    for (int64_t top = 0; top < p->m; top += TILE_ROWS) {
        const double *a[TILE_ROWS];
        for (int64_t r = 0; r < TILE_ROWS; r++)
            a[r] = p->a + MIN(top + r, p->m - 1) * p->a_row;
        half_row tile[TILE_ROWS][2] = {{{0}}};
        for (int64_t i = 0, at = 0; i < p->k; i++, at += p->a_column) {
            const half_row *halves = (const half_row *)panel[i];
#pragma GCC unroll 4
            for (int r = 0; r < TILE_ROWS; r++) {
                tile[r][0] += a[r][at] * halves[0];
                tile[r][1] += a[r][at] * halves[1];
            }
        }
        panel_row sums[TILE_ROWS];
#pragma GCC unroll 4
        for (int r = 0; r < TILE_ROWS; r++) {
            *(half_row *)sums[r] = tile[r][0];
            *(half_row *)(sums[r] + HALF_COLUMNS) = tile[r][1];
        }
        for (int64_t r = 0; r < MIN(TILE_ROWS, p->m - top); r++)
            for (int64_t j = 0; j < MIN(PANEL_COLUMNS, p->n - first); j++)
                p->out[(top + r) * p->n + first + j] = sums[r][j];
    }
}

void builder_limit_work(builder *self, double multiply_adds) {
    self->work_limit = multiply_adds;
}

bool builder_is_overworked(const builder *self) {
    return self->overworked;
}

double builder_work_done(const builder *self) {
    return self->work + WORK_PER_BYTE * (double)self->memory.bytes;
}

/* Tiles and panels are computed whole, and copying an element into a panel costs a few rows. */
static bool may_compute(builder *b, const product *p, int64_t times) {
    double work = (double)times * (double)p->k * (double)round_up((size_t)p->n, PANEL_COLUMNS) *
                  (double)(round_up((size_t)p->m, TILE_ROWS) + 2 * (size_t)TILE_ROWS);
    b->overworked |= b->work_limit > 0 && b->work + work > b->work_limit;
    if (b->overworked)
        builder_refuse(b, "products of public values take over %.0f multiply-adds", b->work_limit);
    else
        b->work += work;
    return !b->overworked;
}

value *known_gemm(value *x, value *y, const gemm_params *params, const castor_shape *shape) {
    const gemm_params *g = params;
    product p = {.m = g->m, .n = g->n, .k = g->k, .a_row = g->a[2], .a_column = g->a[3]};
    if (!may_compute(x->builder, &p, g->batch[0] * g->batch[1]))
        return NULL;
    panel_row *panel = builder_alloc(x->builder, (size_t)g->k, sizeof *panel);
    value *result = known_new(&p.out, x->builder, joint_dtype(x, y), shape);
    for (int64_t batch = 0; result && batch < g->batch[0] * g->batch[1]; batch++) {
        int64_t outer = batch / g->batch[1], inner = batch % g->batch[1];
        const double *b = y->data + y->offset + outer * g->b[0] + inner * g->b[1];
        p.a = x->data + x->offset + outer * g->a[0] + inner * g->a[1];
        for (int64_t first = 0; first < p.n; first += PANEL_COLUMNS) {
            for (int64_t i = 0; i < p.k; i++)
                for (int64_t j = 0; j < MIN(PANEL_COLUMNS, p.n - first); j++)
                    panel[i][j] = b[i * g->b[2] + (first + j) * g->b[3]];
            times_panel(&p, panel, first);
        }
        p.out += p.m * p.n;
    }
    return result;
}

static int64_t volume(const int64_t sizes[CONV_AXES]) {
    return sizes[0] * sizes[1] * sizes[2];
}

/* Where in a channel an output position's tap lies, or -1 if in the padding. */
static int64_t tap_offset(const conv_params *c, int64_t position, int64_t tap) {
    int64_t offset = 0, stride = 1;
    for (int axis = CONV_AXES; axis-- > 0; stride *= c->in[axis]) {
        int64_t at = position % c->out[axis] * c->stride[axis] +
                     tap % c->window[axis] * c->dilation[axis] - c->pad[axis];
        if (at < 0 || at >= c->in[axis])
            return -1;
        offset += at * stride;
        position /= c->out[axis];
        tap /= c->window[axis];
    }
    return offset;
}

value *known_conv(value *x, value *y, const conv_params *params, const castor_shape *shape) {
    const conv_params *c = params;
    int64_t taps = volume(c->window), channels = c->channels / c->groups, pixels = volume(c->in);
    product p = {.m = c->filters / c->groups, .n = volume(c->out), .k = channels * taps};
    p.a_row = p.k;
    p.a_column = 1;
    if (!may_compute(x->builder, &p, c->images * c->groups))
        return NULL;
    double *out = NULL;
    panel_row *panel = builder_alloc(x->builder, (size_t)p.k, sizeof *panel);
    int64_t *offsets = builder_alloc(x->builder, (size_t)taps * PANEL_COLUMNS, sizeof *offsets);
    value *result = known_new(&out, x->builder, joint_dtype(x, y), shape);
    for (int64_t first = 0; result && first < p.n; first += PANEL_COLUMNS) {
        for (int64_t i = 0; i < taps * PANEL_COLUMNS; i++)
            offsets[i] = tap_offset(c, first + i % PANEL_COLUMNS, i / PANEL_COLUMNS);
        for (int64_t part = 0; part < c->images * c->groups; part++) {
            const double *channel = x->data + x->offset + part * channels * pixels;
            for (int64_t row = 0; row < p.k; row += taps, channel += pixels)
                for (int64_t i = 0; i < taps * PANEL_COLUMNS; i++)
                    panel[row + i / PANEL_COLUMNS][i % PANEL_COLUMNS] =
                        offsets[i] < 0 ? 0 : channel[offsets[i]];
            p.a = y->data + y->offset + part % c->groups * p.m * p.k;
            p.out = out + part * p.m * p.n;
            times_panel(&p, panel, first);
        }
    }
    return result;
}
