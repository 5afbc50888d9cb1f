/* Chooses the kernel for a product, and takes those for the tensor cores tile by tile. */
#include "kernels/cuda/product/product.h"

#include "kernels/cuda/product/method.h"
#include "kernels/cuda/workspace.h"

/* Every row and column of the batches and depth that `layer` covers. */
static bool multiply_layer(cuda_instance *self, uint64_t *out, const product *in,
                           const product_method *method, const product_tile *layer) {
    const product_tile *most = &method->most;
    cuda_area *area = &self->workspace->products;
    tile_memory memory = tile_memory_at(area->memory, most);
    area->written = MAX(area->written, tile_bytes(most));
    product_tile tile = *layer;
    for (tile.first_col = 0; tile.first_col < in->shape.cols; tile.first_col += most->cols) {
        tile.cols = MIN(most->cols, padded(in->shape.cols - tile.first_col));
        cuda_pack_right(&self->base, memory.right, in, &tile);
        for (tile.first_row = 0; tile.first_row < in->shape.rows; tile.first_row += most->rows) {
            tile.rows = MIN(most->rows, padded(in->shape.rows - tile.first_row));
            if (tile.first_col == 0 || in->shape.rows > most->rows)
                cuda_pack_left(&self->base, memory.left, in, &tile);
            if (!cuda_multiply_panels(self, &memory, method, &tile))
                return false;
            cuda_join_diagonals(&self->base, out, memory.diagonals, &in->shape, &tile);
        }
    }
    return true;
}

static bool multiply_tiles(cuda_instance *self, uint64_t *out, const product *in,
                           const product_method *method) {
    const product_tile *most = &method->most;
    product_tile layer = *most;
    for (; layer.first_batch < in->shape.batches; layer.first_batch += most->batches) {
        layer.batches = MIN(most->batches, in->shape.batches - layer.first_batch);
        for (layer.first_depth = 0; layer.first_depth < full_depth(in);
             layer.first_depth += most->slices * most->depth)
            if (!multiply_layer(self, out, in, method, &layer))
                return false;
    }
    return true;
}

static bool multiply_on_tensor_cores(cuda_instance *self, uint64_t *out, const product *in) {
    if (!self->blas) {
        cuda_report_no_blas(self);
        return false;
    }
    cuda_area_take(self, &self->workspace->products, self->stream);
    product_method *method = cuda_find_method(self, in);
    while (method && method->kind == METHOD_TILES && !multiply_tiles(self, out, in, method))
        method = cuda_replace_method(self, method, in);
    bool done = method && method->kind == METHOD_TILES;
    if (method)
        cuda_report_method(self, method, in);
    cuda_area_give(self, &self->workspace->products, self->stream);
    return done;
}

static bool suits_tensor_cores(const cuda_instance *self, const product_shape *shape) {
    int64_t results = shape->batches * shape->rows * shape->cols;
    return MIN(shape->rows, shape->cols) >= LEAST_LINES && shape->k >= PANEL_UNIT &&
           results >= self->least_blas_work / shape->k;
}

static void multiply(backend *self, uint64_t *out, const product *in) {
    cuda_instance *gpu = cuda_instance_of(self);
    const product_shape *shape = &in->shape;
    int64_t results = shape->batches * shape->rows * shape->cols;
    if (results == 0 || shape->k == 0)
        cuda_zero(self, out, results * sizeof *out);
    else if (!in->conv && shape->rows < LEAST_LINES && shape->rows <= shape->cols)
        cuda_thin_product(self, out, in);
    else if (cuda_enter(gpu) &&
             !(suits_tensor_cores(gpu, shape) && multiply_on_tensor_cores(gpu, out, in)))
        cuda_plain_product(self, out, in);
}

void cuda_gemm(backend *self, uint64_t *out, const factors *in, const gemm_params *params) {
    const int64_t *a = params->a, *b = params->b;
    product form = {
        .shape = {.batches = params->batch[0] * params->batch[1],
                  .rows = params->m,
                  .cols = params->n,
                  .k = params->k,
                  .batch_stride = params->m * params->n,
                  .row_stride = params->n,
                  .run = params->n},
        .in = {.a = {in->a[0], in->a[1]}, .b = {in->b[0], in->a[1] ? in->b[1] : NULL}},
        .left = {params->batch[1], .outer = a[0], .inner = a[1], .line = a[2], .term = a[3]},
        .right = {params->batch[1], .outer = b[0], .inner = b[1], .line = b[3], .term = b[2]},
    };
    multiply(self, out, &form);
}

/* Each group is a batch, whose rows are its filters. */
void cuda_conv(backend *self, uint64_t *out, const factors *in, const conv_params *params) {
    int64_t filters = params->filters / params->groups, k = params->channels / params->groups;
    int64_t positions = 1;
    for (int axis = 0; axis < CONV_AXES; axis++) {
        positions *= params->out[axis];
        k *= params->window[axis];
    }
    product form = {
        .shape = {.batches = params->groups,
                  .rows = filters,
                  .cols = params->images * positions,
                  .k = k,
                  .batch_stride = filters * positions,
                  .row_stride = positions,
                  .run = positions,
                  .run_stride = params->filters * positions},
        .in = {.a = {in->b[0], in->a[1] ? in->b[1] : NULL}, .b = {in->a[0], in->a[1]}},
        .left = {.inner_batches = 1, .outer = filters * k, .line = k, .term = 1},
        .conv = params,
    };
    multiply(self, out, &form);
}
