/* Planar convolutions in which a channel feeds only a few filters, so that packing its patches
 * would cost more than their products. The channel is copied inside a border of zeros, and the
 * window slides over that. */
#include <string.h>

#include "kernels/cpu/conv.h"

enum { MOST_FILTERS = 8, MOST_TAPS = 256, MOST_SIDE = 1 << 16 };

typedef struct {
    cpu_backend *cpu;
    uint64_t *out;
    factors in;
    const conv_params *p;
    int64_t height, width; /* of the bordered channel */
    /* The sums are made in `lines` runs of `line` words, and an output row starts every `pitch`. */
    int64_t lines, line, pitch;
    int64_t taps, offsets[MOST_TAPS];
} depthwise_task;

/* With room for the lanes that run past the end of the last line. */
static int64_t bordered_words(const depthwise_task *task) {
    return task->height * task->width + BLOCK_LANES * task->p->stride[2];
}

static void place_channel(const depthwise_task *task, uint64_t *bordered, const uint64_t *channel) {
    const conv_params *p = task->p;
    cpu_patch patch = {MIN(p->in[1], task->height - p->pad[1]),
                       MIN(p->in[2], task->width - p->pad[2]), .out = {task->width, 1},
                       .a = {p->in[2], 1}};
    task->cpu->loops->copy(bordered + p->pad[1] * task->width + p->pad[2], channel, &patch);
}

static void run_filter(const depthwise_task *task, uint64_t *out, uint64_t *sums,
                       const uint64_t *bordered, int64_t filter) {
    const conv_params *p = task->p;
    memset(sums, 0, (size_t)(task->lines * task->line) * sizeof *sums);
    for (int pair = 0; pair < cpu_pairs(&task->in); pair++) {
        cpu_stencil stencil = {task->in.b[pair] + filter * task->taps, task->offsets, task->taps,
                               p->stride[2]};
        const uint64_t *channel = bordered + pair * bordered_words(task);
        for (int64_t y = 0; y < task->lines; y++)
            task->cpu->loops->stencil(sums + y * task->line,
                                      channel + y * p->stride[1] * task->width, task->line,
                                      &stencil);
    }
    task->cpu->loops->copy(
        out, sums,
        &(cpu_patch){p->out[1], p->out[2], .out = {p->out[2], 1}, .a = {task->pitch, 1}});
}

/* An item is one channel of one image. */
static void run_channels(const void *context, size_t first, size_t end, size_t slot) {
    const depthwise_task *task = context;
    const conv_params *p = task->p;
    const int64_t filters = p->filters / p->groups, words = bordered_words(task);
    uint64_t *bordered = cpu_workspace(task->cpu, slot, 2 * words + task->lines * task->line);
    memset(bordered, 0, (size_t)(2 * words) * sizeof *bordered);
    for (int64_t item = (int64_t)first; item < (int64_t)end; item++) {
        for (int pair = 0; pair < cpu_pairs(&task->in); pair++)
            place_channel(task, bordered + pair * words,
                          task->in.a[pair] + item * conv_volume(p->in));
        for (int64_t plane = item * filters; plane < (item + 1) * filters; plane++)
            run_filter(task, task->out + plane * conv_volume(p->out), bordered + 2 * words,
                       bordered, plane % p->filters);
    }
}

/* The side of the bordered channel along `axis`, or 0 if that is of no use. */
static int64_t bordered_side(const conv_params *p, int axis) {
    if (p->stride[axis] > MOST_SIDE || p->dilation[axis] > MOST_SIDE || p->pad[axis] < 0)
        return 0;
    int64_t side =
        (p->out[axis] - 1) * p->stride[axis] + (p->window[axis] - 1) * p->dilation[axis] + 1;
    return side > p->pad[axis] && side <= WORKSPACE_WORDS ? side : 0;
}

bool cpu_conv_depthwise(cpu_backend *cpu, uint64_t *out, const factors *in, const conv_params *p) {
    if (p->channels != p->groups || p->filters / p->groups > MOST_FILTERS ||
        conv_volume(p->window) > MOST_TAPS || !conv_is_planar(p))
        return false;
    depthwise_task task = {cpu,
                           NULL,
                           *in,
                           p,
                           bordered_side(p, 1),
                           bordered_side(p, 2),
                           .taps = conv_volume(p->window)};
    task.out = out;
    /* With strides of 1 the whole channel is one run, and what falls on the border is dropped. */
    bool one_run = p->stride[1] == 1 && p->stride[2] == 1;
    int64_t wanted = one_run ? (p->out[1] - 1) * task.width + p->out[2] : p->out[2];
    task.lines = one_run ? 1 : p->out[1];
    task.line = (int64_t)round_up((size_t)wanted, BLOCK_LANES);
    task.pitch = one_run ? task.width : task.line;
    if (!task.height || !task.width ||
        2 * bordered_words(&task) + task.lines * task.line > WORKSPACE_WORDS)
        return false;

    for (int64_t t = 0; t < task.taps; t++)
        task.offsets[t] =
            t / p->window[2] * p->dilation[1] * task.width + t % p->window[2] * p->dilation[2];
    pool_for((size_t)(p->images * p->channels),
             cpu_grain(GRAIN_WORDS, conv_volume(p->out) * (p->filters / p->groups) * 4),
             run_channels, &task);
    return true;
}
