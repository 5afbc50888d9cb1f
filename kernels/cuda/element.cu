/* The element kernels: one thread runs a body for one lane of one row. */
#include "kernels/cuda/launch.cuh"

#include "protocol/all.h"

typedef void element_body(const element_args *k, size_t row, size_t lane);

/* __grid_constant__ lets a body take the address of `args` without a copy for each thread. */
template <element_body body>
static __global__ void run(int64_t items, const __grid_constant__ element_args args) {
    int64_t item = thread_item();
    if (item < items)
        body(&args, (size_t)item / ROW_LANES, (size_t)item % ROW_LANES);
}

template <element_kernel kernel, element_body body>
static void start(backend *self, const element_args *args, size_t rows) {
    if constexpr (kernel == ELEMENT_digits || kernel == ELEMENT_deal_digits)
        cuda_digits(self, kernel, args, rows);
    else
        launch(self, run<body>, rows * ROW_LANES, *args);
}

void cuda_element(backend *self, element_kernel kernel, const element_args *args, size_t rows) {
#define X(name) start<ELEMENT_##name, element_##name>,
    static void (*const starters[])(backend *, const element_args *, size_t) = {ELEMENT_KERNELS(X)};
#undef X
    starters[kernel](self, args, rows);
}
