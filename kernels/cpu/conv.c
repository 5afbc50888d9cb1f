/* Convolution as one matrix product for each group. The weights are the left matrix, read in
 * place. The right one has a row for each channel and tap and a column for each position of each
 * image, and exists only as the blocks that are packed straight from the images. */
#include "kernels/cpu/conv.h"

#include <string.h>

typedef struct {
    cpu_product product;
    uint64_t *out;
    factors in;
    conv_params p;
} conv_task;

static const conv_task *task_of(const cpu_product *product) {
    return (const conv_task *)product;
}

/* Columns of a panel that lie on one line of one image. */
typedef struct {
    int64_t column, count;
    int64_t image;             /* the offset of its first channel */
    int64_t origin[CONV_AXES]; /* what the first position reads at the first tap */
} segment;

static int find_segments(segment out[BLOCK_COLUMNS], const cpu_panel *right, const conv_params *p) {
    int found = 0;
    for (int64_t column = 0; column < right->columns; column += out[found++].count) {
        int64_t position = right->column + column, at[CONV_AXES];
        conv_locate(at, position % conv_volume(p->out), p->out);
        out[found] =
            (segment){column, MIN(p->out[2] - at[2], right->columns - column),
                      .image = position / conv_volume(p->out) * p->channels * conv_volume(p->in)};
        for (int axis = 0; axis < CONV_AXES; axis++)
            out[found].origin[axis] = at[axis] * p->stride[axis] - p->pad[axis];
    }
    return found;
}

/* Copies what a segment reads at one tap, for the channels that are the rows of `patch`. */
static void pack_segment(const conv_task *task, uint64_t *out, const uint64_t *in, cpu_patch *patch,
                         const segment *part, const int64_t tap[CONV_AXES]) {
    const conv_params *p = &task->p;
    int64_t z = part->origin[0] + tap[0] * p->dilation[0];
    int64_t y = part->origin[1] + tap[1] * p->dilation[1];
    int64_t x = part->origin[2] + tap[2] * p->dilation[2], step = p->stride[2];
    if (z < 0 || z >= p->in[0] || y < 0 || y >= p->in[1] || x >= p->in[2])
        return;
    int64_t first = x < 0 ? cpu_parts(-x, step) : 0;
    int64_t end =
        x + (part->count - 1) * step < p->in[2] ? part->count : cpu_parts(p->in[2] - x, step);
    patch->columns = end - first;
    if (first < end)
        task->product.cpu->loops->copy(
            out + part->column + first,
            in + (part->image + (z * p->in[1] + y) * p->in[2] + x + first * step), patch);
}

static void pack_patches(const cpu_product *self, const cpu_panel *right, int pair) {
    const conv_task *task = task_of(self);
    const conv_params *p = &task->p;
    const int64_t taps = conv_volume(p->window), pixels = conv_volume(p->in);
    segment parts[BLOCK_COLUMNS];
    int part_count = find_segments(parts, right, p);
    memset(right->words, 0, (size_t)(right->rows * right->stride) * sizeof *right->words);
    /* Each of the first rows has another tap, which then recurs once for each further channel. */
    for (int64_t row = 0; row < MIN(taps, right->rows); row++) {
        int64_t channel = right->matrix * (p->channels / p->groups) + (right->row + row) / taps;
        int64_t tap[CONV_AXES];
        conv_locate(tap, (right->row + row) % taps, p->window);
        cpu_patch patch = {cpu_parts(right->rows - row, taps), .out = {taps * right->stride, 1},
                           .a = {pixels, p->stride[2]}};
        for (int i = 0; i < part_count; i++)
            pack_segment(task, right->words + row * right->stride,
                         task->in.a[pair] + channel * pixels, &patch, &parts[i], tap);
    }
}

static const uint64_t *group_weights(const cpu_product *self, int64_t group, int pair) {
    return task_of(self)->in.b[pair] + group * self->rows * self->depth;
}

static void store_images(const cpu_product *self, const cpu_panel *result) {
    const conv_task *task = task_of(self);
    const int64_t positions = conv_volume(task->p.out);
    const int64_t filter = result->matrix * self->rows + result->row;
    cpu_patch patch = {result->rows, .out = {positions, 1}, .a = {result->stride, 1}};
    for (int64_t column = 0; column < result->columns; column += patch.columns) {
        int64_t image = (result->column + column) / positions;
        int64_t position = (result->column + column) % positions;
        patch.columns = MIN(positions - position, result->columns - column);
        self->cpu->loops->copy(task->out + (image * task->p.filters + filter) * positions +
                                   position,
                               result->words + column, &patch);
    }
}

/* Trailing axes along which each position reads only its own pixel become one, which makes the
 * segments longer. */
static void join_pointwise_axes(conv_params *p) {
    for (int axis = CONV_AXES - 1; axis >= 0; axis--) {
        if (p->window[axis] != 1 || p->stride[axis] != 1 || p->pad[axis] ||
            p->in[axis] != p->out[axis])
            return;
        if (axis < CONV_AXES - 1) {
            p->in[2] = p->out[2] = p->in[2] * p->in[axis];
            p->in[axis] = p->out[axis] = 1;
        }
    }
}

void cpu_conv(backend *self, uint64_t *out, const factors *in, const conv_params *params) {
    size_t words = (size_t)(params->images * params->filters * conv_volume(params->out));
    if (words == 0 || params->channels * conv_volume(params->in) == 0 ||
        conv_volume(params->window) == 0) {
        cpu_zero(self, out, words * sizeof *out);
        return;
    }
    conv_task task = {.out = out, .in = *in, .p = *params};
    const conv_params *p = &task.p;
    join_pointwise_axes(&task.p);
    if (cpu_conv_depthwise(cpu_of(self), out, in, p) ||
        cpu_conv_karatsuba(cpu_of(self), out, in, p))
        return;
    int64_t depth = p->channels / p->groups * conv_volume(p->window);
    task.product = (cpu_product){cpu_of(self),
                                 cpu_pairs(in),
                                 p->groups,
                                 p->filters / p->groups,
                                 p->images * conv_volume(p->out),
                                 depth,
                                 {depth, 1},
                                 group_weights,
                                 pack_patches,
                                 NULL,
                                 store_images};
    cpu_product_run(&task.product);
}
