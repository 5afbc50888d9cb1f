/* Tiling, at sizes that the double could not compute. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "kernels/cuda/product/product.h"

TestSuite(cuda_tile, .timeout = 300);

static const cuda_instance h100 = {.multiprocessors = 132, .tile_bytes = 512 << 20};
static const cuda_instance tiny = {.multiprocessors = 1, .tile_bytes = 1 << 20};

static int64_t any_size(unsigned *seed) {
    int bits = rand_r(seed) % 25;
    return 1 + rand_r(seed) % (1 << bits);
}

Test(cuda_tile, every_tile_fits_and_cannot_overflow) {
    unsigned seed = 1;
    const uint64_t word = 0;
    for (int i = 0; i < 20000; i++) {
        const cuda_instance *device = i % 2 ? &h100 : &tiny;
        product form = {.in.a[1] = i % 3 ? &word : NULL};
        int64_t *sizes[] = {&form.shape.batches, &form.shape.rows, &form.shape.cols, &form.shape.k};
        for (size_t axis = 0; axis < COUNT_OF(sizes); axis++)
            *sizes[axis] = any_size(&seed);
        product_tile tile;
        if (!cuda_cut_tile(&tile, device, &form, i % 5 ? 0 : rand_r(&seed) % CUT_ATTEMPTS))
            continue;
        bool fits = tile_bytes(&tile) <= device->tile_bytes && tile.batches >= 1 &&
                    tile.batches * tile.slices <= UINT16_MAX;
        bool aligned = (tile.rows | tile.cols | tile.depth) % PANEL_UNIT == 0;
        if (!fits || !aligned || LIMBS * tile.depth * 128 * 128 > INT32_MAX)
            cr_assert_fail("%ld of %ld x %ld x %ld", *sizes[0], *sizes[1], *sizes[2], *sizes[3]);
    }
}

Test(cuda_tile, a_large_square_takes_two_tiles) {
    product form = {.shape = {.batches = 1, .rows = 4096, .cols = 4096, .k = 4096}};
    product_tile tile;
    cr_assert(cuda_cut_tile(&tile, &h100, &form, 0));
    cr_expect_eq(tile.rows * tile.cols * 2, 4096L * 4096);
    cr_expect_eq(tile.depth, 4096);
}

Test(cuda_tile, a_small_deep_product_is_sliced) {
    product form = {.shape = {.batches = 1, .rows = 512, .cols = 49, .k = 4608}};
    product_tile tile;
    cr_assert(cuda_cut_tile(&tile, &h100, &form, 0));
    cr_expect_eq(tile.slices, 16);
    cr_expect_eq(tile.slices * tile.depth, 4608);
}

/* Some releases of cuBLASLt refuse int8 products that are batched, or have more rows than this. */
Test(cuda_tile, some_cut_of_a_tall_batch_is_unbatched_and_within_65536_rows) {
    cuda_instance device = h100;
    device.least_blas_work = 132 << 17;
    product form = {.shape = {.batches = 3, .rows = 1000000, .cols = 16, .k = 32}};
    product_tile tile;
    int attempt = 0;
    while (attempt < CUT_ATTEMPTS && !(cuda_cut_tile(&tile, &device, &form, attempt) &&
                                       tile.batches * tile.slices == 1 && tile.rows <= 65536))
        attempt++;
    cr_assert_lt(attempt, CUT_ATTEMPTS);
    cr_expect_gt(tile.rows, 65536 / 2);
}
