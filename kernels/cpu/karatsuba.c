/* 3 by 3 convolutions with 36 products for each 3 by 3 tile of the output, in place of 81.
 *
 * Winograd's usual forms divide by 2, which the ring cannot do. Karatsuba's needs only sums. Along
 * one axis, with pixels d0..d4 and weights g0..g2:
 *
 *     m0 = (d0 - d1 - d2) g0    m1 = d1 (g0 + g1)    m2 = d2 (g0 + g2)    y0 = m0 + m1 + m2
 *     m3 = (d2 - d1 - d3) g1    m4 = d3 (g1 + g2)                         y1 = m3 + m1 + m4
 *     m5 = (d4 - d2 - d3) g2                                              y2 = m5 + m2 + m4
 *
 * Summed over channels, each of the 36 products is a matrix product of tiles by filters. A tile
 * that the edge cuts to one or two outputs needs only the first three or five terms, and has no
 * row in the other matrices. */
#include "kernels/cpu/conv.h"

enum {
    LEAST_CHANNELS = 16,
    LEAST_FILTERS = 16,
    LEAST_POSITIONS = 49,
    MOST_TILES = 64,
    STEP_FILTERS = 32,
    STEP_CHANNELS = 64,
    /* The odd lines keep the 36 matrices out of each other's sets in the cache. */
    WEIGHT_WORDS = STEP_CHANNELS * STEP_FILTERS + BLOCK_LANES,
    SUM_WORDS = (MOST_TILES + 1) * STEP_FILTERS + BLOCK_LANES,
    PIXEL_WORDS = WORKSPACE_WORDS / TILE_PRODUCTS - WEIGHT_WORDS - SUM_WORDS - 2 * BLOCK_LANES,
};

typedef struct {
    cpu_backend *cpu;
    uint64_t *out;
    factors in;
    const conv_params *p;
    int64_t channels, filters;   /* of a group */
    int64_t down, across, tiles; /* the tiles of an image, and of all images */
    int64_t task_tiles, tile_blocks, filter_steps, filter_blocks;
    int64_t pixel_row; /* words from one tile's terms to the next's */
} karatsuba_task;

typedef struct {
    int64_t image, y, x;
    uint8_t rows[TILE_PRODUCTS]; /* in each matrix; a spare one where it has none */
} tile;

/* One task's tiles, and its part of the workspace. */
typedef struct {
    int64_t group, count;
    tile tiles[MOST_TILES];
    int64_t rows[TILE_PRODUCTS]; /* of each matrix */
    uint64_t *weights, *sums, *pixels;
    int64_t pixel_words; /* from one matrix of pixels to the next */
} tile_block;

static int terms_needed(int64_t outputs) {
    return outputs >= TILE_SIDE ? TILE_TERMS : 2 * (int)outputs + 1;
}

static void add_tile(tile_block *block, const karatsuba_task *task, int64_t number) {
    tile *added = &block->tiles[block->count++];
    added->image = number / task->across / task->down;
    added->y = number / task->across % task->down * TILE_SIDE;
    added->x = number % task->across * TILE_SIDE;
    int down = terms_needed(task->p->out[1] - added->y);
    int across = terms_needed(task->p->out[2] - added->x);
    for (int i = 0; i < TILE_PRODUCTS; i++) {
        bool needed = i / TILE_TERMS < down && i % TILE_TERMS < across;
        added->rows[i] = (uint8_t)(needed ? block->rows[i]++ : task->task_tiles);
    }
}

/* The `side` by `side` places from (y, x) on, in `count` planes of the given sizes. */
static cpu_square square_at(int64_t y, int64_t x, int side, const int64_t sizes[CONV_AXES],
                            int64_t count) {
    cpu_square square = {.count = count, .stride = conv_volume(sizes)};
    for (int64_t i = 0, row = y; row < y + side; row++)
        for (int64_t column = x; column < x + side; column++) {
            bool inside = row >= 0 && row < sizes[1] && column >= 0 && column < sizes[2];
            square.offsets[i++] = inside ? row * sizes[2] + column : -1;
        }
    return square;
}

static void spread_tile(const karatsuba_task *task, const tile_block *block, const tile *at) {
    const conv_params *p = task->p;
    cpu_square square =
        square_at(at->y - p->pad[1], at->x - p->pad[2], TILE_INPUT, p->in, task->channels);
    int64_t plane = at->image * p->channels + block->group * task->channels;
    for (int pair = 0; pair < cpu_pairs(&task->in); pair++) {
        uint64_t *rows[TILE_PRODUCTS];
        for (int i = 0; i < TILE_PRODUCTS; i++)
            rows[i] = block->pixels + i * block->pixel_words + at->rows[i] * task->pixel_row +
                      pair * task->channels;
        task->cpu->loops->spread_pixels(rows, task->in.a[pair] + plane * square.stride, &square);
    }
}

static void join_tile(const karatsuba_task *task, const tile_block *block, const tile *at,
                      int64_t filter, int64_t filters) {
    cpu_square square = square_at(at->y, at->x, TILE_SIDE, task->p->out, filters);
    uint64_t *rows[TILE_PRODUCTS];
    for (int64_t i = 0; i < TILE_PRODUCTS; i++)
        rows[i] = block->sums + i * SUM_WORDS + at->rows[i] * (int64_t)STEP_FILTERS;
    int64_t plane = at->image * task->p->filters + filter;
    task->cpu->loops->join_products(task->out + plane * square.stride, rows, &square);
}

/* Asks for one filter's next windows, so that main memory works while the products are made. */
static void prefetch_windows(const uint64_t *windows, int64_t words) {
    for (int64_t i = 0; i < words; i += BLOCK_LANES)
        __builtin_prefetch(windows + i, 0, 2);
}

static void sum_products(const karatsuba_task *task, const tile_block *block, int64_t filter,
                         int64_t filters) {
    const cpu_loops *loops = task->cpu->loops;
    const int64_t taps = conv_volume(task->p->window);
    cpu_block product = {
        .columns = filters, .stride = STEP_FILTERS, .a_strides = {task->pixel_row, 1}};
    for (int pair = 0; pair < cpu_pairs(&task->in); pair++)
        for (int64_t c = 0; c < task->channels; c += product.depth) {
            product.depth = MIN(STEP_CHANNELS, task->channels - c);
            const uint64_t *windows = task->in.b[pair] + (filter * task->channels + c) * taps;
            int64_t next = MIN(STEP_CHANNELS, task->channels - c - product.depth);
            loops->spread_weights(block->weights, WEIGHT_WORDS, STEP_FILTERS, windows,
                                  product.depth, filters, task->channels * taps);
            for (int64_t i = 0; i < TILE_PRODUCTS; i++) {
                if (i < filters)
                    prefetch_windows(windows + (i * task->channels + product.depth) * taps,
                                     next * taps);
                product.out = block->sums + i * SUM_WORDS;
                product.a = block->pixels + i * block->pixel_words + pair * task->channels + c;
                product.b = block->weights + i * WEIGHT_WORDS;
                product.rows = block->rows[i];
                loops->block(&product);
            }
            product.add = true;
        }
}

/* The last step borrows from the one before it, if it would be less than a vector. */
static int64_t step_start(const karatsuba_task *task, int64_t step) {
    int64_t start = step * STEP_FILTERS;
    return step == task->filter_steps ? task->filters : MIN(start, task->filters - BLOCK_LANES);
}

static void run_task(const karatsuba_task *task, int64_t item, uint64_t *workspace) {
    int64_t part = item % task->filter_blocks, tiles = item / task->filter_blocks;
    tile_block block = {.group = tiles / task->tile_blocks};
    block.weights = workspace;
    block.sums = block.weights + (size_t)TILE_PRODUCTS * WEIGHT_WORDS;
    block.pixels = block.sums + (size_t)TILE_PRODUCTS * SUM_WORDS;
    block.pixel_words = (task->task_tiles + 1) * task->pixel_row | BLOCK_LANES;
    int64_t first = tiles % task->tile_blocks * task->task_tiles;
    for (int64_t i = first; i < MIN(first + task->task_tiles, task->tiles); i++) {
        add_tile(&block, task, i);
        spread_tile(task, &block, &block.tiles[i - first]);
    }
    for (int64_t step = part; step < task->filter_steps; step += task->filter_blocks) {
        int64_t filter = block.group * task->filters + step_start(task, step);
        int64_t filters = step_start(task, step + 1) - step_start(task, step);
        sum_products(task, &block, filter, filters);
        for (int64_t i = 0; i < block.count; i++)
            join_tile(task, &block, &block.tiles[i], filter, filters);
    }
}

static void run_tasks(const void *context, size_t first, size_t end, size_t slot) {
    const karatsuba_task *task = context;
    for (size_t item = first; item < end; item++)
        run_task(task, (int64_t)item, cpu_workspace(task->cpu, slot, WORKSPACE_WORDS));
}

static bool suits(const conv_params *p) {
    for (int axis = 1; axis < CONV_AXES; axis++)
        if (p->window[axis] != TILE_SIDE || p->stride[axis] != 1 || p->dilation[axis] != 1 ||
            p->out[axis] < TILE_SIDE)
            return false;
    return conv_is_planar(p) && p->channels / p->groups >= LEAST_CHANNELS &&
           p->filters / p->groups >= LEAST_FILTERS &&
           p->images * conv_volume(p->out) >= LEAST_POSITIONS;
}

bool cpu_conv_karatsuba(cpu_backend *cpu, uint64_t *out, const factors *in, const conv_params *p) {
    if (!suits(p))
        return false;
    karatsuba_task task = {
        cpu, NULL, *in, p, p->channels / p->groups, .filters = p->filters / p->groups};
    task.out = out;
    task.pixel_row = (int64_t)round_up((size_t)(cpu_pairs(in) * task.channels), BLOCK_LANES);
    int64_t most_tiles = MIN(MOST_TILES, PIXEL_WORDS / task.pixel_row - 1);
    if (most_tiles * TILE_SIDE * TILE_SIDE < LEAST_POSITIONS)
        return false;
    task.down = cpu_parts(p->out[1], TILE_SIDE);
    task.across = cpu_parts(p->out[2], TILE_SIDE);
    task.tiles = p->images * task.down * task.across;
    task.task_tiles = cpu_part_size(task.tiles, most_tiles, 1);
    task.tile_blocks = cpu_parts(task.tiles, task.task_tiles);

    /* Each block of filters spreads the pixels again, so they are cut only to feed the threads. */
    int64_t blocks = p->groups * task.tile_blocks;
    task.filter_steps = cpu_parts(task.filters, STEP_FILTERS);
    task.filter_blocks = MIN(task.filter_steps, cpu_parts((int64_t)pool_threads(), blocks));
    int64_t cost =
        task.task_tiles * TILE_PRODUCTS * task.pixel_row * task.filters / task.filter_blocks;
    pool_for((size_t)(blocks * task.filter_blocks), cpu_grain(GRAIN_MULTIPLY_ADDS, cost), run_tasks,
             &task);
    return true;
}
