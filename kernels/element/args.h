/* The fused element kernels of the protocols: their names and what they are given.
 *
 * Work comes in rows of ROW_LANES words. For arithmetic a row is that many elements. For bit
 * planes a word carries one bit of 64 elements, so a row covers PLANE_ELEMENTS of them: bit j of
 * lane l is element j * ROW_LANES + l. Tensors are padded to whole rows.
 *
 * Randomness and corrections come as one record of fixed size for each row, so a stream can be cut
 * at any row and devices that cut it differently still agree. */
#ifndef CASTOR_KERNELS_ELEMENT_ARGS_H
#define CASTOR_KERNELS_ELEMENT_ARGS_H

#include <stddef.h>
#include <stdint.h>

enum { ROW_LANES = 8, ROW_BYTES = 64, PLANE_ELEMENTS = 512 };

/* A name that starts with `deal` is the dealer's half of the one before it. */
/* clang-format off */
#define ELEMENT_KERNELS(X)             \
    X(mask) X(deal_mask)               \
    X(pool)                            \
    X(unpack)                          \
    X(settle) X(deal_settle)           \
    X(digits) X(deal_digits)           \
    X(merge) X(deal_merge)             \
    X(select) X(deal_select)           \
    X(stairs) X(deal_stairs)           \
    X(waves) X(deal_waves)             \
    X(exponential) X(deal_exponential) \
    X(one_hot) X(deal_one_hot)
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

/* All public. Each body says which of these it reads. */
typedef struct {
    int64_t count; /* elements */
    int64_t width; /* bits of an opened value, a multiple of 8; 0 for bit planes */
    int64_t shift; /* low bits of an opened value that are dropped */
    int64_t bits;
    int64_t terms;
    int64_t first, second;
    int64_t offset;
} element_params;

typedef struct {
    element_params p;
    uint64_t *out[2];
    const uint64_t *in[4];
    uint64_t first_row;     /* added to the row number for tensors, and not for records */
    uint64_t lead;          /* all ones for the party that adds public values, else zero */
    uint64_t record_bytes;  /* a multiple of 8 */
    const uint8_t *records; /* `streams` arrays of records, `stream_bytes` apart */
    uint64_t streams, stream_bytes;
    uint8_t *sent; /* records that this role sends */
} element_args;

#endif
