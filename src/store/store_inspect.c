/* Checking that the files are what the catalogue says. Each entry is held as by a lease while its
 * file is read, outside the store's lock. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/status.h"
#include "store/store_entry.h"

static bool is_kept(const store_entry *entry) {
    return entry->state == ENTRY_COMMITTED || entry->state == ENTRY_PENDING;
}

static bool is_settled(store *self, const store_entry *entry) {
    const store_entry *other = NULL;
    LIST_FOREACH(other, &self->entries, link) {
        if (other->state == ENTRY_PENDING &&
            strcmp(other->manifest.name, entry->manifest.name) == 0)
            return false;
    }
    return entry->state == ENTRY_COMMITTED;
}

static bool is_unchanged(const struct stat *now, const struct stat *before) {
    return now->st_ino == before->st_ino && now->st_size == before->st_size &&
           now->st_ctim.tv_sec == before->st_ctim.tv_sec &&
           now->st_ctim.tv_nsec == before->st_ctim.tv_nsec;
}

static castor_status check_file(const store_entry *entry, int file) {
    manifest found;
    TRY(model_file_read_manifest(&found, file));
    if (memcmp(&found, &entry->manifest, sizeof found) != 0)
        return FAIL(CASTOR_IO, "another file has taken its place");
    return model_file_verify(file);
}

static castor_status verify(store_entry *entry, int file) {
    struct stat now;
    if (fstat(file, &now) != 0)
        return FAIL(CASTOR_IO, "%s", strerror(errno));
    if (!entry->verified || !is_unchanged(&now, &entry->verified_file)) {
        castor_status status = check_file(entry, file);
        if (status == CASTOR_NO_MEMORY)
            return status;
        (void)snprintf(entry->damage, sizeof entry->damage, "%s", status ? castor_error() : "");
        entry->verified_file = now;
        entry->verified = true;
    }
    return entry->damage[0] ? FAIL(CASTOR_IO, "%s", entry->damage) : CASTOR_OK;
}

/* Leaves *file at -1, and does not fail, if the upload has gone meanwhile. */
static castor_status open_upload(int *file, store *self, store_entry *entry) {
    store_entry *found = NULL;
    int opened = -1;
    if (entry->problem[0])
        return FAIL(CASTOR_IO, "%s", entry->problem);
    if (!self->config.reads_only)
        return is_kept(entry) ? entry_open(file, self, entry) : CASTOR_OK;
    TRY(reader_find(&found, &opened, self, entry->manifest.name, entry->manifest.id));
    *file = found ? opened : -1;
    return CASTOR_OK;
}

static castor_status inspect(store *self, store_entry *entry, store_inspector *visit,
                             void *context) {
    int file = -1;
    pthread_mutex_lock(&self->lock);
    castor_status status = open_upload(&file, self, entry);
    store_finding found = {entry->manifest, is_settled(self, entry), ""};
    pthread_mutex_unlock(&self->lock);
    if (status == CASTOR_OK && file < 0)
        return CASTOR_OK;
    /* A store with no directory keeps no secrets in its files. */
    if (file >= 0 && self->directory >= 0)
        status = verify(entry, file);
    if (file >= 0)
        close(file);
    if (status == CASTOR_NO_MEMORY)
        return status;
    if (status != CASTOR_OK)
        (void)snprintf(found.problem, sizeof found.problem, "%s", castor_error());
    return visit(context, &found);
}

/* A daemon holds its directory open, and would go on writing to one that has been moved away. */
castor_status store_check_directory(const store *self) {
    struct stat held, named;
    if (self->directory < 0 ||
        (fstat(self->directory, &held) == 0 && stat(self->config.directory, &named) == 0 &&
         held.st_dev == named.st_dev && held.st_ino == named.st_ino))
        return CASTOR_OK;
    return FAIL(CASTOR_IO, "its store is lost: the folder was deleted or replaced while it ran");
}

size_t store_model_count(store *self) {
    size_t count = 0;
    pthread_mutex_lock(&self->lock);
    const store_entry *entry = NULL;
    LIST_FOREACH(entry, &self->entries, link) {
        count += entry->state == ENTRY_COMMITTED;
    }
    pthread_mutex_unlock(&self->lock);
    return count;
}

static castor_status hold_all(store_entry ***out, size_t *count, store *self) {
    if (self->config.reads_only)
        TRY(reader_rescan(self));
    *out = (store_entry **)calloc(self->entry_count + 1, sizeof **out);
    if (!*out)
        return FAIL_NO_MEMORY();
    store_entry *entry = NULL;
    LIST_FOREACH(entry, &self->entries, link) {
        if (is_kept(entry)) {
            entry->leases++;
            (*out)[(*count)++] = entry;
        }
    }
    return CASTOR_OK;
}

castor_status store_inspect(store *self, store_inspector *visit, void *context) {
    store_entry **held = NULL;
    size_t count = 0;
    TRY(store_check_directory(self));
    pthread_mutex_lock(&self->inspecting);
    pthread_mutex_lock(&self->lock);
    castor_status status = hold_all(&held, &count, self);
    pthread_mutex_unlock(&self->lock);
    for (size_t i = 0; i < count; i++) {
        if (status == CASTOR_OK)
            status = inspect(self, held[i], visit, context);
        pthread_mutex_lock(&self->lock);
        held[i]->leases--;
        entry_free_if_unheld(self, held[i]);
        pthread_mutex_unlock(&self->lock);
    }
    pthread_mutex_unlock(&self->inspecting);
    free((void *)held);
    return status;
}
