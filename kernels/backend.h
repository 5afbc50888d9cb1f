/* The one interface between protocol code and a device. Every backend gives the same bits.
 *
 * An instance is one queue of work, and is used by one thread at a time.
 * Memory belongs to the device: any instance on that device may use it once the instance that
 * wrote it has synchronised. Only `alloc` and `alloc_host` allocate.
 *
 * Operations run in order, perhaps after the call has returned. Those that return nothing keep
 * their first failure for the next that returns a status. Pointers are to device memory unless
 * named `host`. Sizes may be zero. Arithmetic is modulo 2^64. */
#ifndef CASTOR_KERNELS_BACKEND_H
#define CASTOR_KERNELS_BACKEND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "castor/array.h"
#include "castor/status.h"
#include "protocol/element/args.h"
#include "protocol/geometry.h"

enum { SEED_BYTES = 32, PRG_BLOCK_BYTES = 64, FALLBACK_TEXT_BYTES = 200 };

/* A bilinear map of one or two pairs, summed: a[0] * b[0] + a[1] * b[1]. a[1] is NULL if there is
 * one pair. Both pairs have the same layout, and `out` overlaps nothing. */
typedef struct {
    const uint64_t *a[2], *b[2];
} factors;

typedef struct backend backend;

/* A point in an instance's work. They count from 1, and 0 is before any work. */
typedef uint64_t work_mark;

typedef struct {
    void (*close)(backend *self);
    /* Clears what past operations have left in the instance's workspaces, seeds included. */
    void (*wipe)(backend *self);

    /* Uninitialised and aligned to 64 bytes. Releasing wipes, and accepts NULL. */
    castor_status (*alloc)(backend *self, void **out, size_t bytes);
    void (*release)(backend *self, void *memory, size_t bytes);
    /* The same for host memory that the device copies to and from at full speed. */
    castor_status (*alloc_host)(backend *self, void **host, size_t bytes);
    void (*release_host)(backend *self, void *host, size_t bytes);

    /* `host` may be any host memory, and may be reused as soon as the call returns. */
    void (*upload)(backend *self, void *out, const void *host, size_t bytes);
    castor_status (*download)(backend *self, void *host, const void *in, size_t bytes);
    castor_status (*sync)(backend *self);
    void (*zero)(backend *self, void *out, size_t bytes);

    /* Copies that keep their place among the operations, and that nobody waits for. `host` is from
     * `alloc_host`, and must be left alone until a `sync`, or until a later mark is awaited. */
    void (*start_upload)(backend *self, void *out, const void *host, size_t bytes);
    void (*start_download)(backend *self, void *host, const void *in, size_t bytes);
    /* Follows all operations so far. `reached` says whether `await` would return at once. */
    work_mark (*mark)(backend *self);
    bool (*reached)(backend *self, work_mark mark);
    castor_status (*await)(backend *self, work_mark mark);

    /* Bytes [offset, offset + bytes) of the original ChaCha20's key stream, whose 64-bit nonce is
     * `stream` in little-endian order. `offset`, `bytes` and `out` are multiples of 8. */
    void (*prg)(backend *self, void *out, size_t bytes, const uint8_t host_seed[SEED_BYTES],
                uint64_t stream, uint64_t offset);

    void (*combine)(backend *self, uint64_t *out, const uint64_t *a, const uint64_t *b,
                    const combine_params *params);
    void (*multiply)(backend *self, uint64_t *out, const factors *in, const walk *walk);
    void (*gemm)(backend *self, uint64_t *out, const factors *in, const gemm_params *params);
    void (*conv)(backend *self, uint64_t *out, const factors *in, const conv_params *params);
    /* out[outer][inner] = the sum along the middle axis. */
    void (*sum)(backend *self, uint64_t *out, const uint64_t *in, const axis_params *params);
    /* out[o][j][i] = in[o][indices[j]][i] for j < count, or zero if indices[j] >= length. */
    void (*take)(backend *self, uint64_t *out, const uint64_t *in, const uint64_t *indices,
                 int64_t count, const axis_params *params);

    /* Runs a kernel of src/protocol on rows [0, rows), for every lane. */
    void (*element)(backend *self, element_kernel kernel, const element_args *args, size_t rows);
} backend_ops;

/* Hears of each product that cannot take the device's fastest way. The text names only its shape,
 * and `first` says that no listener in this process has had it. It must not use the device. */
typedef struct {
    void (*hear)(void *context, const char *text, bool first);
    void *context;
} fallback_listener;

struct backend {
    const backend_ops *ops;
    char name[16];         /* "cpu" or "cuda:1" */
    char description[112]; /* the processor, and which kernels run on it */
    bool host_memory;      /* host code may touch device memory, and all work is done on return */
    size_t chunk_bytes;    /* how much of a stream is best handled by one operation */
    uint64_t memory_bytes; /* all that a device without `host_memory` has */
    uint64_t workspace_bytes;    /* what its instances take of that, all together */
    fallback_listener fallbacks; /* the user's to set */
};

/* Opens "cpu", "cuda", "cuda:N" or "auto". The CPU's kernels can be forced with "cpu:portable",
 * "cpu:avx2" or "cpu:avx512". A malformed name is CASTOR_INVALID, and a device that is missing or
 * computes wrongly is CASTOR_DEVICE. */
castor_status backend_open(backend **out, const char *name);

/* Comes before an instance is kept for another job. Fails if the instance has failed. */
castor_status backend_wipe(backend *self);

/* Accepts NULL. */
void backend_close(backend *self);

/* For the backends themselves. False if nobody listens. */
bool backend_report_fallback(backend *self, bool first, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
