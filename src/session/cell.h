/* A cell is the storage behind some shares, with what is public about it. Cells that are let go
 * wait in a pool, so that a loop allocates on its first pass alone. */
#ifndef CASTOR_SESSION_CELL_H
#define CASTOR_SESSION_CELL_H

#include <sodium.h>
#include <sys/queue.h>

#include "castor/session.h"
#include "tensor/tensor.h"

enum { DIGEST_BYTES = 32 };

/* The finest scale of a share, and that of gradients and velocities. */
enum { FINE_FRAC_BITS = 24 };

/* What is public of a share's numbers. */
typedef struct {
    castor_dtype dtype; /* CASTOR_FLOAT64, CASTOR_INT64 or CASTOR_BOOL */
    int frac;
} number_format;

typedef struct cell {
    castor_session *session;
    castor_tensor *words; /* dense, and the only tensor on its storage */
    number_format format;
    uint64_t id;       /* the same at every party */
    uint64_t version;  /* raised by every write */
    size_t references; /* handles, the tape, modules, and the cell whose gradient this is */
    size_t handles;

    double *known; /* the values, as long as everyone has them */
    uint8_t known_digest[DIGEST_BYTES];

    bool marked;
    struct cell *gradient; /* made on first use */
    struct record *origin; /* what last wrote here, if that was recorded and a handle is left */

    size_t read_hint, leaf_hint; /* where it was last put in a call's lists */
    TAILQ_ENTRY(cell) link;      /* in the pool */
} cell;

/* Part of a cell, as it was at some version. Holds no reference. */
typedef struct {
    cell *cell;
    uint64_t version;
    castor_tensor layout; /* its storage is not kept up; use view_tensor */
} view;

typedef struct {
    TAILQ_HEAD(cell_list, cell) spares; /* the newest first */
    size_t spare_bytes, used_bytes, peak_bytes;
} cell_pool;

/* Uninitialised words with one reference. `ordinal` tells apart the cells of one call. */
castor_status cell_create(cell **out, castor_session *session, castor_device *device,
                          const castor_shape *shape, number_format format, unsigned ordinal);

/* The same, holding zeros. */
castor_status cell_create_zeros(cell **out, castor_session *session, castor_device *device,
                                const castor_shape *shape, number_format format);

static inline cell *cell_retain(cell *self) {
    self->references++;
    return self;
}

/* Accepts NULL. */
void cell_release(cell *self);

static inline castor_device *cell_device(const cell *self) {
    return self->words->storage->device;
}

/* Sets every word, from dense host memory or to zero if that is NULL. */
castor_status cell_fill(cell *self, const uint64_t *host);

/* Notes that the words have changed. */
void cell_touch(cell *self);
void cell_forget_values(cell *self);

/* The cell that holds self's gradient. */
castor_status cell_gradient(cell **out, cell *self);

/* Moves all or none. NULL entries are skipped. */
castor_status cells_move(cell *const *cells, size_t count, castor_device *device);

void cell_pool_drain(cell_pool *self);

view view_whole(cell *whole);

/* The same part, as it is now. */
view view_now(const view *seen);
castor_tensor view_tensor(const view *seen);
bool view_equal(const view *a, const view *b);
void view_hash_layout(crypto_generichash_state *state, const view *seen);

#endif
