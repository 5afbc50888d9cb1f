/* How the products of one shape are done. A release of cuBLASLt may refuse a shape or get it wrong,
 * so each is tried on public data when the process first meets it, and the answer is kept.
 *
 * The caller has its turn in the workspace's area for products, which also guards what is kept. */
#ifndef CASTOR_KERNELS_CUDA_PRODUCT_METHOD_H
#define CASTOR_KERNELS_CUDA_PRODUCT_METHOD_H

#include "kernels/cuda/product/blas.h"
#include "kernels/cuda/product/product.h"

/* The last tile along the batches, the rows and the columns may each be smaller than the rest. */
enum { TILE_KINDS = 8 };

typedef enum { METHOD_TILES, METHOD_REFUSED, METHOD_WRONG } method_kind;

typedef struct {
    int64_t batches, rows, cols, depth;
    method_kind kind; /* the last two say why the plain kernel does it */
    int attempt;      /* as for cuda_cut_tile */
    bool reported;
    product_tile most;
    blas_algorithm algorithms[TILE_KINDS][LIMBS];
} product_method;

/* NULL if the instance has failed, or the host has no memory. */
product_method *cuda_find_method(cuda_instance *self, const product *in);

/* Goes on to the next method, after cuBLASLt has refused one that it had accepted. */
product_method *cuda_replace_method(cuda_instance *self, product_method *method, const product *in);

/* Tells the instance's listener, if the method is not the fastest. */
void cuda_report_method(cuda_instance *self, product_method *method, const product *in);

/* Queues the eight int8 products of a tile whose panels are packed. False if one is refused. */
bool cuda_multiply_panels(cuda_instance *self, const tile_memory *memory,
                          const product_method *method, const product_tile *tile);

/* Forgets the device's methods, and gives the set of their kinds, as bits. */
unsigned cuda_forget_methods(cuda_instance *self);

#endif
