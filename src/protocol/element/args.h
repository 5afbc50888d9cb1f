/* The kernels of the protocols: their names and what they are given.
 *
 * Work comes in rows of ROW_LANES words. For arithmetic a row is that many elements. For bit
 * planes a word carries one bit of 64 elements, so a row covers PLANE_ELEMENTS of them: bit j of
 * lane l is element j * ROW_LANES + l. Tensors are padded to whole rows.
 *
 * Randomness and corrections come as one record of fixed size for each row, so a stream can be cut
 * at any row and devices that cut it differently still agree. */
#ifndef CASTOR_PROTOCOL_ELEMENT_ARGS_H
#define CASTOR_PROTOCOL_ELEMENT_ARGS_H

#include <stddef.h>
#include <stdint.h>

enum { ROW_LANES = 8, ROW_BYTES = 64, PLANE_ELEMENTS = 512 };
enum { STEP_OUTPUTS = 2, STEP_INPUTS = 8, ELEMENT_PARAM_WORDS = 10 };
enum { LARGEST_RECORD = 16 << 10 }; /* in bytes */

/* A name that starts with `deal` is the dealer's half of the one before it. */
/* clang-format off */
#define ELEMENT_KERNELS(X)             \
    X(mask) X(deal_mask)               \
    X(pool)                            \
    X(unpack)                          \
    X(reshare) X(deal_reshare)         \
    X(digits) X(deal_digits)           \
    X(merge) X(deal_merge)             \
    X(windows) X(deal_windows)         \
    X(prefix) X(deal_prefix)           \
    X(select) X(deal_select)           \
    X(piecewise) X(deal_piecewise)     \
    X(slopes) X(deal_slopes)           \
    X(fourier) X(deal_fourier)         \
    X(exponential) X(deal_exponential) \
    X(one_hot) X(deal_one_hot)         \
    X(range) X(deal_range)             \
    X(flag) X(deal_flag)               \
    X(fold) X(deal_fold)               \
    X(release) X(deal_release)
/* clang-format on */

typedef enum {
#define X(name) ELEMENT_##name,
    ELEMENT_KERNELS(X)
#undef X
        ELEMENT_KERNEL_COUNT
} element_kernel;

static inline element_kernel dealers_half(element_kernel kernel) {
    return (element_kernel)(kernel + 1);
}

/* A protocol declares its public parameters as `typedef struct AS_WORDS { int64_t ...; } X_params`.
 * Steps and kernels carry them as plain words, which PARAMS(X, words) reads by name. */
#define AS_WORDS __attribute__((may_alias))
#define PARAMS(name, words) ((const name##_params *)(words))

typedef struct {
    int64_t params[ELEMENT_PARAM_WORDS];
    uint64_t *out[STEP_OUTPUTS];     /* NULL where the role does not hold the tensor */
    const uint64_t *in[STEP_INPUTS]; /* likewise */
    uint64_t first_row;              /* added to the row number for tensors, and not for records */
    /* All ones for the party that adds public values, and for the dealer as it deals to that one.
     */
    uint64_t lead;
    uint64_t record_bytes;  /* a multiple of 8 */
    const uint8_t *records; /* `streams` arrays of records, `stream_bytes` apart */
    uint64_t streams, stream_bytes;
    uint8_t *sent; /* records that this role sends */
} element_args;

/* For the sizes that both kernels and host code go by. */
#ifdef __CUDACC__
#define LAYOUT static inline __host__ __device__
#else
#define LAYOUT static inline
#endif

LAYOUT size_t word_rows(int64_t count) {
    return ((size_t)count + ROW_LANES - 1) / ROW_LANES;
}

LAYOUT size_t plane_rows(int64_t count) {
    return ((size_t)count + PLANE_ELEMENTS - 1) / PLANE_ELEMENTS;
}

/* The words in `planes` bit planes of `count` elements. */
LAYOUT int64_t plane_words(int64_t count, int64_t planes) {
    return (int64_t)plane_rows(count) * ROW_LANES * planes;
}

#endif
