/* One daemon's models. Any thread may use it.
 *
 * An upload counts once party 0 has committed it, which its owner asks for only when every daemon
 * has it pending on disk. Party 0 thus holds the one true catalogue. The others find uploads by id,
 * pending or not, and later resolve what is pending by party 0's decision. A removal first makes
 * the model pending at the others, so whatever is killed when, nothing is lost or left behind.
 *
 * All that is replica 0's doing. The role's other replicas only read its directory. */
#ifndef CASTOR_STORE_STORE_H
#define CASTOR_STORE_STORE_H

#include "store/model_file.h"

enum { MAX_MODELS = 4096, PROBLEM_BYTES = 128 };

typedef struct store store;
typedef struct store_entry store_entry;

typedef struct {
    const char *directory; /* NULL keeps headers in memory, and no weights */
    int role, parties;
    bool reads_only; /* what another daemon, which may be running, keeps in the directory */
    /* Optional. Told of an upload that is gone and that no lease holds. */
    void (*forget)(void *context, const uint8_t id[UPLOAD_ID_BYTES]);
    void *context;
} store_config;

/* Unless it only reads, locks the directory and clears away what a crash has left. */
castor_status store_open(store **out, const store_config *config);

/* Accepts NULL. */
void store_close(store *self);

/* ---- Reading ---- */

/* Keeps an upload readable, even after it has been replaced or removed. */
typedef struct {
    store_entry *entry;
    int file;
    manifest manifest;
} store_lease;

/* Finds the model's current upload if `id` is NULL. */
castor_status store_borrow(store_lease *out, store *self, const char *name, const uint8_t *id);

/* Whether the model has a current upload, with a manifest that could be read. */
bool store_has_model(store *self, const char *name);

/* A lease holds no header, since a graph may be large. Free *out with upload_header_free. */
castor_status store_read_header(upload_header *out, const store_lease *lease);

castor_status store_load(weight_set **out, backend *device, const store_lease *lease);

/* Accepts a zeroed lease. */
void store_return(store *self, store_lease *lease);

/* Calls `visit` with each committed model, under the store's lock. Of a model with a `problem`,
 * only the name is known. */
typedef void store_visitor(void *context, const manifest *model, const char *problem);
void store_each(store *self, store_visitor *visit, void *context);

/* Call it now and then. A store that only reads finds each upload anew when it lends it, but only
 * here and in store_each does it notice those that are gone. */
void store_refresh(store *self);

/* The committed models, as a store that only reads last found them. */
size_t store_model_count(store *self);

/* Fails if the directory has been deleted or replaced. */
castor_status store_check_directory(const store *self);

typedef struct {
    manifest manifest;           /* with a problem, perhaps only what the file's name tells */
    bool settled;                /* it is committed, and no upload of its name is pending */
    char problem[PROBLEM_BYTES]; /* empty if the file is whole */
} store_finding;

/* Calls `visit`, with no lock held that a job needs, for each upload that is committed or pending.
 * Reads the whole of each file that has changed, or failed to load, since it last did. */
typedef castor_status store_inspector(void *context, const store_finding *found);
castor_status store_inspect(store *self, store_inspector *visit, void *context);

/* ---- Transactions ---- */

/* A put or a removal in progress. Its upload is not resolved until it ends. */
typedef struct {
    store_entry *entry;
    bool removal;
    model_file_cursor cursor; /* a put's secrets go here, through model_file_write */
} store_transaction;

/* On failure there is nothing to end. */
castor_status store_begin_put(store_transaction *out, store *self, const upload_header *upload);
castor_status store_begin_removal(store_transaction *out, store *self, const char *name,
                                  const uint8_t owner[OWNER_KEY_BYTES]);

/* Makes a put pending, and durable. */
castor_status store_prepare(store *self, store_transaction *transaction);

/* Party 0's alone: decides the transaction. */
castor_status store_commit(store *self, store_transaction *transaction);

/* Accepts a zeroed transaction. */
void store_end(store *self, store_transaction *transaction);

/* ---- Resolving pending uploads ---- */

/* These numbers go on the wire. */
typedef enum { UPLOAD_IN_USE = 0, UPLOAD_CURRENT = 1, UPLOAD_DEAD = 2 } upload_status;

/* Party 0's status of `count` uploads, all at one moment. */
void store_upload_statuses(uint8_t *statuses, store *self, const uint8_t *ids, size_t count);

/* Gives up to `limit` uploads that await a decision. Only one thread at a time may go from here to
 * store_resolve. */
size_t store_unresolved(uint8_t *ids, size_t limit, store *self);

castor_status store_resolve(store *self, const uint8_t id[UPLOAD_ID_BYTES], upload_status decided);

#endif
