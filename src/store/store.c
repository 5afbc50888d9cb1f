/* One lock guards the entries and every rename, so the catalogue and the directory always agree.
 * Weights are written, synced and read outside it, through descriptors that a transaction or a
 * lease owns. An entry is freed when it is gone and neither holds it. */
#include "store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/saved_error.h"
#include "base/util.h"
#include "store/store_entry.h"

enum { RESCAN_SECONDS = 3 };

static bool leads(const store *self) {
    return self->config.role == 0;
}

static store_entry *find_name(store *self, const char *name) {
    store_entry *entry = NULL;
    LIST_FOREACH(entry, &self->entries, link) {
        if (entry->state == ENTRY_COMMITTED && strcmp(entry->manifest.name, name) == 0)
            return entry;
    }
    return NULL;
}

static castor_status discard(store *self, store_entry *entry) {
    TRY(entry_move(self, entry, ENTRY_GONE));
    entry_free_if_unheld(self, entry);
    return CASTOR_OK;
}

/* An upload that no transaction holds can never be finished, nor at party 0 committed. */
static bool is_abandoned(const store *self, const store_entry *entry) {
    return entry->transactions == 0 &&
           (entry->state == ENTRY_WRITING || (entry->state == ENTRY_PENDING && leads(self)));
}

static castor_status recover(store *self) {
    TRY(entries_scan(self));
    for (store_entry *entry = LIST_FIRST(&self->entries), *next; entry; entry = next) {
        next = LIST_NEXT(entry, link);
        if (!self->config.reads_only && is_abandoned(self, entry))
            TRY(discard(self, entry));
    }
    return CASTOR_OK;
}

castor_status store_open(store **out, const store_config *config) {
    store *self = malloc(sizeof *self);
    *out = NULL;
    if (!self)
        return FAIL_NO_MEMORY();
    *self = (store){.config = *config,
                    .directory = -1,
                    .lock = PTHREAD_MUTEX_INITIALIZER,
                    .inspecting = PTHREAD_MUTEX_INITIALIZER,
                    .limiting = PTHREAD_MUTEX_INITIALIZER,
                    .counting = PTHREAD_MUTEX_INITIALIZER};
    castor_status status = config->directory ? recover(self) : CASTOR_OK;
    if (status == CASTOR_OK)
        *out = self;
    else
        store_close(self);
    return status;
}

void store_close(store *self) {
    if (!self)
        return;
    for (store_entry *entry = LIST_FIRST(&self->entries), *next; entry; entry = next) {
        next = LIST_NEXT(entry, link);
        entry_free(self, entry);
    }
    if (self->directory >= 0)
        close(self->directory);
    pthread_mutex_destroy(&self->lock);
    pthread_mutex_destroy(&self->inspecting);
    pthread_mutex_destroy(&self->limiting);
    pthread_mutex_destroy(&self->counting);
    free(self);
}

static castor_status no_such_model(const char *name) {
    return FAIL(CASTOR_INVALID, "there is no model named %s", name);
}

static castor_status damaged(const char *name, const char *problem) {
    return FAIL(CASTOR_IO, "the file of model %s is damaged (%s); put the model again", name,
                problem);
}

static castor_status lost(const char *name) {
    return FAIL(CASTOR_IO, "it has lost its part of model %s; put the model again", name);
}

static void lend(store_lease *out, store_entry *entry) {
    entry->leases++;
    out->manifest = entry->manifest;
    out->entry = entry;
}

static castor_status borrow_as_reader(store_lease *out, store *self, const char *name,
                                      const uint8_t *id) {
    store_entry *entry = NULL;
    if (reader_find(&entry, &out->file, self, name, id) != CASTOR_OK)
        return damaged(name, castor_error());
    if (!entry)
        return id ? lost(name) : no_such_model(name);
    lend(out, entry);
    return CASTOR_OK;
}

static castor_status borrow(store_lease *out, store *self, const char *name, const uint8_t *id) {
    if (self->config.reads_only)
        return borrow_as_reader(out, self, name, id);
    store_entry *named = find_name(self, name), *entry = id ? entry_find(self, id) : named;
    if (!entry && named && named->problem[0])
        entry = named;
    if (entry && entry->problem[0])
        return damaged(name, entry->problem);
    if (!entry && !id)
        return no_such_model(name);
    if (!entry || entry->state == ENTRY_WRITING || entry->state == ENTRY_GONE ||
        strcmp(entry->manifest.name, name) != 0)
        return lost(name);
    if (entry_open(&out->file, self, entry) != CASTOR_OK)
        return FAIL(CASTOR_IO, "model %s: %s", name, castor_error());
    lend(out, entry);
    return CASTOR_OK;
}

castor_status store_borrow(store_lease *out, store *self, const char *name, const uint8_t *id) {
    *out = (store_lease){0};
    TRY(model_name_check(name));
    pthread_mutex_lock(&self->lock);
    castor_status status = borrow(out, self, name, id);
    pthread_mutex_unlock(&self->lock);
    return status;
}

bool store_has_model(store *self, const char *name) {
    pthread_mutex_lock(&self->lock);
    const store_entry *entry = find_name(self, name);
    bool has = entry && !entry->problem[0];
    pthread_mutex_unlock(&self->lock);
    return has;
}

static castor_status blame_file(const store_lease *lease, castor_status status) {
    if (status != CASTOR_IO)
        return status;
    lease->entry->verified = false;
    return damaged(lease->manifest.name, castor_error());
}

castor_status store_read_header(upload_header *out, const store_lease *lease) {
    castor_status status = model_file_read_header(out, lease->file);
    if (status == CASTOR_OK && memcmp(&out->manifest, &lease->manifest, sizeof(manifest)) != 0) {
        upload_header_free(out);
        status = FAIL(CASTOR_IO, "another file has taken its place");
    }
    return blame_file(lease, status);
}

castor_status store_load(weight_set **out, backend *device, const store_lease *lease) {
    upload_header header;
    *out = NULL;
    TRY(store_read_header(&header, lease));
    castor_status status = model_file_read_weights(out, device, lease->file, &header);
    upload_header_free(&header);
    return blame_file(lease, status);
}

void store_return(store *self, store_lease *lease) {
    if (!lease->entry)
        return;
    close(lease->file);
    pthread_mutex_lock(&self->lock);
    lease->entry->leases--;
    entry_free_if_unheld(self, lease->entry);
    pthread_mutex_unlock(&self->lock);
    lease->entry = NULL;
}

void store_refresh(store *self) {
    if (!self->config.reads_only)
        return;
    pthread_mutex_lock(&self->lock);
    if (clock_seconds() >= self->rescanned_at + RESCAN_SECONDS) {
        (void)reader_rescan(self);
        self->rescanned_at = clock_seconds();
    }
    pthread_mutex_unlock(&self->lock);
}

void store_each(store *self, store_visitor *visit, void *context) {
    pthread_mutex_lock(&self->lock);
    if (self->config.reads_only)
        (void)reader_rescan(self);
    store_entry *entry = NULL;
    LIST_FOREACH(entry, &self->entries, link) {
        if (entry->state == ENTRY_COMMITTED)
            visit(context, &entry->manifest, entry->problem[0] ? entry->problem : NULL);
    }
    pthread_mutex_unlock(&self->lock);
}

/* A damaged file's owner is unknown, so any owner may clear it away. */
static castor_status check_owner(const store_entry *entry, const uint8_t owner[OWNER_KEY_BYTES]) {
    if (entry && !entry->problem[0] && memcmp(entry->manifest.owner, owner, OWNER_KEY_BYTES) != 0)
        return FAIL(CASTOR_DENIED, "model %s belongs to another owner", entry->manifest.name);
    return CASTOR_OK;
}

castor_status store_check_writable(const store *self) {
    if (self->config.reads_only)
        return FAIL(CASTOR_INVALID, "only replica 0 changes the models");
    return CASTOR_OK;
}

static castor_status begin_put(store_transaction *out, store *self, const manifest *about) {
    store_entry *holder = find_name(self, about->name);
    if (leads(self))
        TRY(check_owner(holder, about->owner));
    if (entry_find(self, about->id))
        return FAIL(CASTOR_INVALID, "an upload's id may not be used twice");
    if (self->entry_count >= (holder ? 2 * MAX_MODELS : MAX_MODELS))
        return FAIL(CASTOR_BUSY, "the store is at its limit of %d models", MAX_MODELS);
    out->entry = entry_add(self, about, ENTRY_WRITING);
    if (!out->entry)
        return FAIL_NO_MEMORY();
    out->entry->transactions++;
    return entry_open(&out->cursor.file, self, out->entry);
}

castor_status store_begin_put(store_transaction *out, store *self, const upload_header *upload) {
    *out = (store_transaction){.cursor.file = -1};
    TRY(store_check_writable(self));
    TRY(upload_header_check(upload));
    pthread_mutex_lock(&self->lock);
    castor_status status = begin_put(out, self, &upload->manifest);
    pthread_mutex_unlock(&self->lock);
    /* Finds a full disk before any weight is sent, on the file systems that can tell. */
    if (status == CASTOR_OK && self->directory >= 0 &&
        fallocate(out->cursor.file, 0, 0, (off_t)model_file_bytes(upload)) != 0 &&
        errno != EOPNOTSUPP)
        status = FAIL(CASTOR_IO, "the model store cannot take %.1f MB more: %s",
                      (double)model_file_bytes(upload) / 1e6, strerror(errno));
    if (status == CASTOR_OK)
        status = model_file_begin(&out->cursor, out->cursor.file, upload);
    if (status != CASTOR_OK)
        store_end(self, out);
    return status;
}

static castor_status begin_removal(store_transaction *out, store *self, const char *name,
                                   const uint8_t owner[OWNER_KEY_BYTES]) {
    store_entry *entry = find_name(self, name);
    if (leads(self) && !entry)
        return no_such_model(name);
    if (leads(self))
        TRY(check_owner(entry, owner));
    /* A decision that is on its way may predate this removal. */
    store_entry *other = NULL;
    LIST_FOREACH(other, &self->entries, link) {
        if (strcmp(other->manifest.name, name) == 0)
            other->asked = false;
    }
    if (!entry || check_owner(entry, owner) != CASTOR_OK)
        return CASTOR_OK;
    if (!leads(self) && entry->problem[0])
        return discard(self, entry);
    if (!leads(self))
        TRY(entry_move(self, entry, ENTRY_PENDING));
    entry->transactions++;
    out->entry = entry;
    return CASTOR_OK;
}

castor_status store_begin_removal(store_transaction *out, store *self, const char *name,
                                  const uint8_t owner[OWNER_KEY_BYTES]) {
    *out = (store_transaction){.removal = true, .cursor.file = -1};
    TRY(store_check_writable(self));
    TRY(model_name_check(name));
    pthread_mutex_lock(&self->lock);
    castor_status status = begin_removal(out, self, name, owner);
    pthread_mutex_unlock(&self->lock);
    if (status == CASTOR_OK)
        status = entries_sync(self);
    if (status != CASTOR_OK)
        store_end(self, out);
    return status;
}

castor_status store_prepare(store *self, store_transaction *transaction) {
    TRY(model_file_seal(&transaction->cursor));
    if (self->directory >= 0 && fsync(transaction->cursor.file) != 0)
        return FAIL(CASTOR_IO, "cannot sync the model store: %s", strerror(errno));
    pthread_mutex_lock(&self->lock);
    castor_status status = entry_move(self, transaction->entry, ENTRY_PENDING);
    pthread_mutex_unlock(&self->lock);
    return status == CASTOR_OK ? entries_sync(self) : status;
}

/* One rename puts `entry` in place of the model's present upload, `holder`, which may be NULL. */
static castor_status replace(store *self, store_entry *holder, store_entry *entry) {
    TRY(entry_move(self, entry, ENTRY_COMMITTED));
    if (holder) {
        holder->state = ENTRY_GONE;
        entry_free_if_unheld(self, holder);
    }
    return CASTOR_OK;
}

static castor_status commit(store *self, const store_transaction *transaction) {
    store_entry *entry = transaction->entry, *holder = find_name(self, entry->manifest.name);
    if (!transaction->removal) {
        TRY(check_owner(holder, entry->manifest.owner));
        TRY(replace(self, holder, entry));
    } else if (holder == entry) {
        TRY(discard(self, entry));
    }
    /* Under the lock, so that no decision rests on what a power cut could undo. */
    castor_status status = entries_sync(self);
    self->in_doubt = status != CASTOR_OK;
    return status;
}

castor_status store_commit(store *self, store_transaction *transaction) {
    pthread_mutex_lock(&self->lock);
    castor_status status = commit(self, transaction);
    pthread_mutex_unlock(&self->lock);
    return status;
}

void store_end(store *self, store_transaction *transaction) {
    store_entry *entry = transaction->entry;
    if (!entry)
        return;
    saved_error why = error_save();
    if (transaction->cursor.file >= 0)
        close(transaction->cursor.file);
    pthread_mutex_lock(&self->lock);
    entry->transactions--;
    /* A file that cannot be deleted now is deleted at the next start. */
    if (is_abandoned(self, entry) && entry_move(self, entry, ENTRY_GONE) != CASTOR_OK)
        entry->state = ENTRY_GONE;
    entry_free_if_unheld(self, entry);
    pthread_mutex_unlock(&self->lock);
    sodium_memzero(transaction, sizeof *transaction);
    error_restore(&why);
}

static upload_status status_of(const store_entry *entry) {
    if (!entry)
        return UPLOAD_DEAD;
    return entry->state == ENTRY_COMMITTED && entry->transactions == 0 ? UPLOAD_CURRENT
                                                                       : UPLOAD_IN_USE;
}

void store_upload_statuses(uint8_t *statuses, store *self, const uint8_t *ids, size_t count) {
    if (self->config.reads_only) {
        memset(statuses, UPLOAD_IN_USE, count);
        return;
    }
    pthread_mutex_lock(&self->lock);
    self->in_doubt = self->in_doubt && entries_sync(self) != CASTOR_OK;
    for (size_t i = 0; i < count; i++)
        statuses[i] =
            (uint8_t)(self->in_doubt ? UPLOAD_IN_USE
                                     : status_of(entry_find(self, ids + i * UPLOAD_ID_BYTES)));
    pthread_mutex_unlock(&self->lock);
}

size_t store_unresolved(uint8_t *ids, size_t limit, store *self) {
    size_t count = 0;
    if (self->config.reads_only)
        return 0;
    pthread_mutex_lock(&self->lock);
    store_entry *entry = NULL;
    LIST_FOREACH(entry, &self->entries, link) {
        entry->asked = count < limit && entry->state == ENTRY_PENDING && entry->transactions == 0;
        if (entry->asked)
            memcpy(ids + UPLOAD_ID_BYTES * count++, entry->manifest.id, UPLOAD_ID_BYTES);
    }
    pthread_mutex_unlock(&self->lock);
    return count;
}

static castor_status resolve(store *self, store_entry *entry, upload_status decided) {
    if (!entry || !entry->asked || decided == UPLOAD_IN_USE)
        return CASTOR_OK;
    entry->asked = false;
    if (decided == UPLOAD_DEAD)
        return discard(self, entry);
    if (entry->problem[0])
        return CASTOR_OK;
    /* Queued jobs may still want the upload that this one replaces, so it gets its own decision. */
    store_entry *holder = find_name(self, entry->manifest.name);
    if (holder && !holder->problem[0] && entry_move(self, holder, ENTRY_PENDING) == CASTOR_OK)
        holder = NULL;
    TRY(replace(self, holder, entry));
    return entries_sync(self);
}

castor_status store_resolve(store *self, const uint8_t id[UPLOAD_ID_BYTES], upload_status decided) {
    pthread_mutex_lock(&self->lock);
    castor_status status = resolve(self, entry_find(self, id), decided);
    pthread_mutex_unlock(&self->lock);
    return status;
}
