/* A variable is the storage behind some shares, with what is public about it. Variables that are
 * let go wait in a pool, so that a loop allocates on its first pass alone. */
#ifndef CASTOR_SESSION_VARIABLE_H
#define CASTOR_SESSION_VARIABLE_H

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

typedef struct variable {
    castor_session *session;
    castor_tensor *words; /* dense, and the only tensor on its storage */
    number_format format;
    uint64_t id;       /* the same at every party */
    uint64_t version;  /* raised by every write */
    size_t references; /* handles, the tape, modules, and the variable whose gradient this is */
    size_t handles;

    double *known; /* the values, as long as everyone has them */
    uint8_t known_digest[DIGEST_BYTES];

    bool marked;
    struct variable *gradient; /* made on first use */
    struct tape_node *origin;  /* what last wrote here, if that was recorded and a handle is left */

    size_t read_hint, leaf_hint; /* where it was last put in a call's lists */
    TAILQ_ENTRY(variable) link;  /* in the pool */
} variable;

/* Part of a variable, as it was at some version. Holds no reference. */
typedef struct {
    variable *variable;
    uint64_t version;
    castor_tensor layout; /* its storage is not kept up; use view_tensor */
} view;

typedef struct {
    TAILQ_HEAD(variable_list, variable) idle; /* the newest first */
    size_t idle_bytes, used_bytes, peak_bytes;
} variable_pool;

/* Uninitialised words with one reference. `ordinal` tells apart the variables of one call. */
castor_status variable_create(variable **out, castor_session *session, castor_device *device,
                              const castor_shape *shape, number_format format, unsigned ordinal);

/* The same, holding zeros. */
castor_status variable_create_zeros(variable **out, castor_session *session, castor_device *device,
                                    const castor_shape *shape, number_format format);

static inline variable *variable_retain(variable *self) {
    self->references++;
    return self;
}

/* Accepts NULL. */
void variable_release(variable *self);

static inline castor_device *variable_device(const variable *self) {
    return self->words->storage->device;
}

/* Sets every word, from dense host memory or to zero if that is NULL. */
castor_status variable_fill(variable *self, const uint64_t *host);

/* Notes that the words have changed. */
void variable_changed(variable *self);
void variable_forget_values(variable *self);

/* The variable that holds self's gradient. */
castor_status variable_gradient(variable **out, variable *self);

/* Moves all or none. NULL entries are skipped. */
castor_status variables_move(variable *const *variables, size_t count, castor_device *device);

void variable_pool_drain(variable_pool *self);

view view_whole(variable *whole);

/* The same part, as it is now. */
view view_now(const view *seen);
castor_tensor view_tensor(const view *seen);
bool view_equal(const view *a, const view *b);
void view_hash_layout(crypto_generichash_state *state, const view *seen);

#endif
