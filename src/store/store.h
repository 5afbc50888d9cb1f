/* One daemon's models. Any thread may use it.
 *
 * An upload counts once party 0 has committed it, which its owner asks for only when every daemon
 * has it pending on disk. Party 0 thus holds the one true catalogue. The others find uploads by id,
 * pending or not, and later settle what is pending by party 0's verdict. A removal first makes the
 * model pending at the others, so whatever is killed when, nothing is lost or left behind. */
#ifndef CASTOR_STORE_STORE_H
#define CASTOR_STORE_STORE_H

#include "store/model_file.h"

enum { MAX_MODELS = 4096 };

typedef struct store store;
typedef struct store_entry store_entry;

typedef struct {
    const char *directory; /* NULL keeps outlines in memory, and no weights */
    int role, parties;
    /* Optional. Told of an upload that is gone and that no lease holds. */
    void (*forget)(void *context, const uint8_t id[UPLOAD_ID_BYTES]);
    void *context;
} store_config;

/* Locks the directory, and clears away what a crash has left. */
castor_status store_open(store **out, const store_config *config);

/* Accepts NULL. */
void store_close(store *self);

/* ---- Reading ---- */

/* Keeps an upload readable, even after it has been replaced or removed. */
typedef struct {
    store_entry *entry;
    int file;
    outline outline;
} store_lease;

/* Finds the model's current upload if `id` is NULL. */
castor_status store_borrow(store_lease *out, store *self, const char *name, const uint8_t *id);

castor_status store_load(weight_set **out, backend *device, const store_lease *lease);

/* Accepts a zeroed lease. */
void store_return(store *self, store_lease *lease);

/* Calls `visit` with each committed model, under the store's lock. Of a model with a `problem`,
 * only the name is known. */
typedef void store_visitor(void *context, const manifest *model, const char *problem);
void store_each(store *self, store_visitor *visit, void *context);

/* ---- Changing ---- */

/* A put or a removal in progress. Its upload is not settled until it ends. */
typedef struct {
    store_entry *entry;
    bool removal;
    record_cursor cursor; /* a put's secrets go here, through record_write */
} store_change;

/* On failure there is nothing to end. */
castor_status store_begin_put(store_change *out, store *self, const outline *upload);
castor_status store_begin_removal(store_change *out, store *self, const char *name,
                                  const uint8_t owner[OWNER_KEY_BYTES]);

/* Makes a put pending, and durable. */
castor_status store_prepare(store *self, store_change *change);

/* Party 0's alone: decides the change. */
castor_status store_commit(store *self, store_change *change);

/* Accepts a zeroed change. */
void store_end(store *self, store_change *change);

/* ---- Settling ---- */

/* These numbers go on the wire. */
typedef enum { VERDICT_IN_USE = 0, VERDICT_CURRENT = 1, VERDICT_DEAD = 2 } verdict;

/* Party 0's verdicts on `count` uploads, all at one moment. */
void store_judge(uint8_t *verdicts, store *self, const uint8_t *ids, size_t count);

/* Gives up to `limit` uploads that await a verdict. Only one thread at a time may go from here to
 * store_settle. */
size_t store_undecided(uint8_t *ids, size_t limit, store *self);

castor_status store_settle(store *self, const uint8_t id[UPLOAD_ID_BYTES], verdict decided);

#endif
