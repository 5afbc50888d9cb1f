#include "kernels/cuda/product/method.h"

#include <inttypes.h>
#include <stdlib.h>

#include "kernels/cuda/workspace.h"

/* Clients choose shapes, so past this many the oldest is forgotten. */
enum { KEPT_METHODS = 1024 };

typedef struct {
    product_method *methods[KEPT_METHODS];
    size_t found;
} method_list;

static method_list lists[MOST_DEVICES];

static blas_shape diagonal_shape(const product_tile *tile, int diagonal) {
    return (blas_shape){.batches = tile->batches * tile->slices,
                        .rows = tile->rows,
                        .cols = tile->cols,
                        .depth = (diagonal + 1) * tile->depth,
                        .line_bytes = LIMBS * tile->depth};
}

static int kind_of_tile(const product_tile *tile, const product_tile *most) {
    return (tile->batches < most->batches) | (tile->rows < most->rows) << 1 |
           (tile->cols < most->cols) << 2;
}

bool cuda_multiply_panels(cuda_instance *self, const tile_memory *memory,
                          const product_method *method, const product_tile *tile) {
    const blas_algorithm *algorithms = method->algorithms[kind_of_tile(tile, &method->most)];
    for (int d = 0; d < LIMBS; d++) {
        blas_shape shape = diagonal_shape(tile, d);
        if (!cuda_enter(self) ||
            !cuda_blas_multiply(self->blas, memory->diagonals + d * diagonal_count(tile),
                                memory->left, memory->right + shape.line_bytes - shape.depth,
                                &shape, &algorithms[d], self->stream))
            return false;
    }
    return true;
}

/* The test has the addresses and the algorithms of the real tiles, and none of their secrets. */
static method_kind try_tile(cuda_instance *self, product_method *method, const product_tile *tile) {
    blas_algorithm *algorithms = method->algorithms[kind_of_tile(tile, &method->most)];
    for (int d = 0; d < LIMBS; d++) {
        blas_shape shape = diagonal_shape(tile, d);
        if (!cuda_enter(self) || !cuda_blas_choose(&algorithms[d], self->blas, &shape))
            return METHOD_REFUSED;
    }
    tile_memory memory = tile_memory_at(self->workspace->products.memory, &method->most);
    cuda_fill_tile(&self->base, &memory, tile);
    if (!cuda_multiply_panels(self, &memory, method, tile))
        return METHOD_REFUSED;
    uint64_t *scratch = (uint64_t *)(self->workspace->products.memory + self->tile_bytes);
    return cuda_tile_is_right(&self->base, scratch, &memory, tile) ? METHOD_TILES : METHOD_WRONG;
}

static int64_t last_piece(int64_t size, int64_t piece) {
    return (size - 1) % piece + 1;
}

static method_kind try_tiles(cuda_instance *self, product_method *method) {
    const product_tile *most = &method->most;
    method_kind found = METHOD_TILES;
    for (int kind = 0; kind < TILE_KINDS && found == METHOD_TILES; kind++) {
        product_tile tile = *most;
        tile.batches = kind & 1 ? last_piece(method->batches, most->batches) : most->batches;
        tile.rows = kind & 2 ? padded(last_piece(method->rows, most->rows)) : most->rows;
        tile.cols = kind & 4 ? padded(last_piece(method->cols, most->cols)) : most->cols;
        if (kind_of_tile(&tile, most) == kind)
            found = try_tile(self, method, &tile);
    }
    return found;
}

/* A library that is wrong on a shape gets no second try at it. A failed instance decides nothing.
 */
static product_method *search(cuda_instance *self, product_method *method, const product *in,
                              int first_attempt) {
    method->reported = false;
    method->kind = METHOD_REFUSED;
    for (int attempt = first_attempt; attempt < CUT_ATTEMPTS && method->kind == METHOD_REFUSED;
         attempt++)
        if (cuda_cut_tile(&method->most, self, in, attempt)) {
            method->attempt = attempt;
            method->kind = try_tiles(self, method);
        }
    if (self->failure == cudaSuccess)
        return method;
    method->batches = 0;
    return NULL;
}

product_method *cuda_find_method(cuda_instance *self, const product *in) {
    const product_shape *shape = &in->shape;
    method_list *list = &lists[self->device];
    for (size_t i = 0; i < KEPT_METHODS && list->methods[i]; i++) {
        product_method *each = list->methods[i];
        if (each->batches == shape->batches && each->rows == shape->rows &&
            each->cols == shape->cols && each->depth == full_depth(in))
            return each;
    }
    product_method **place = &list->methods[list->found % KEPT_METHODS];
    if (!*place)
        *place = malloc(sizeof **place);
    if (!*place)
        return NULL;
    list->found++;
    **place = (product_method){shape->batches, shape->rows, shape->cols, .depth = full_depth(in)};
    return search(self, *place, in, 0);
}

product_method *cuda_replace_method(cuda_instance *self, product_method *method,
                                    const product *in) {
    return self->failure == cudaSuccess ? search(self, method, in, method->attempt + 1) : NULL;
}

void cuda_report_method(cuda_instance *self, product_method *method, const product *in) {
    if (method->kind == METHOD_TILES && method->attempt == 0)
        return;
    const char *remedy = method->kind != METHOD_TILES ? "on the plain kernel"
                         : method->attempt == 1       ? "unbatched"
                                                      : "in narrower tiles";
    method->reported |= backend_report_fallback(
        &self->base, !method->reported,
        "%s %s products of %" PRId64 " x [%" PRId64 ", %" PRId64 "] by [%" PRId64 ", %" PRId64
        "], so they run %s",
        cuda_blas_name(), method->kind == METHOD_WRONG ? "is wrong on" : "refuses", method->batches,
        method->rows, in->shape.k, in->shape.k, method->cols, remedy);
}

unsigned cuda_forget_methods(cuda_instance *self) {
    method_list *list = &lists[self->device];
    unsigned kinds = 0;
    for (size_t i = 0; i < KEPT_METHODS && list->methods[i]; i++) {
        kinds |= 1U << list->methods[i]->kind;
        free(list->methods[i]);
        list->methods[i] = NULL;
    }
    list->found = 0;
    return kinds;
}
