/* The store of a replica that only reads. Replica 0 may rename or delete a file at any moment, but
 * never changes one, so all that is known of an upload is read from the descriptor that is lent. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/status.h"
#include "store/store_entry.h"

/* One file is renamed from pending to current, and back when it is replaced. */
enum { SEARCHES = 2 };

/* False if there is no such file. Otherwise *out is its entry, or NULL after a failure. */
static bool follow(store_entry **out, int *file, store *self, const manifest *named,
                   entry_state state) {
    store_entry sought = {.manifest = *named, .state = state};
    manifest about;
    *out = NULL;
    if (entry_open(file, self, &sought) != CASTOR_OK)
        return errno != ENOENT;
    if (entry_read_manifest(&about, self, &sought, *file) == CASTOR_OK) {
        *out = entry_find(self, about.id);
        *out = *out ? *out : entry_add(self, &about, state);
        if (*out) {
            (*out)->state = state;
            return true;
        }
        (void)FAIL_NO_MEMORY();
    }
    close(*file);
    return true;
}

castor_status reader_find(store_entry **out, int *file, store *self, const char *name,
                          const uint8_t *id) {
    manifest named = {0};
    castor_status status = CASTOR_OK;
    (void)snprintf(named.name, sizeof named.name, "%s", name);
    if (id)
        memcpy(named.id, id, UPLOAD_ID_BYTES);
    for (int look = 0; look < (id ? 2 * SEARCHES : 1); look++) {
        if (!follow(out, file, self, &named, look % 2 ? ENTRY_PENDING : ENTRY_COMMITTED))
            continue;
        if (!*out)
            status = CASTOR_IO;
        else if (strcmp((*out)->manifest.name, name) == 0 &&
                 (!id || memcmp((*out)->manifest.id, id, UPLOAD_ID_BYTES) == 0))
            return CASTOR_OK;
        else
            close(*file);
    }
    *out = NULL;
    return status;
}

static castor_status follow_file(store *self, const manifest *named, entry_state state) {
    store_entry *entry = NULL;
    int file = -1;
    if (state == ENTRY_WRITING || !follow(&entry, &file, self, named, state))
        return CASTOR_OK;
    if (entry) {
        close(file);
        return CASTOR_OK;
    }
    entry = entry_add(self, named, state);
    if (!entry)
        return FAIL_NO_MEMORY();
    (void)snprintf(entry->problem, sizeof entry->problem, "%s", castor_error());
    return CASTOR_OK;
}

castor_status reader_rescan(store *self) {
    store_entry *entry = NULL;
    LIST_FOREACH(entry, &self->entries, link) {
        entry->state = ENTRY_GONE;
    }
    castor_status status = entries_walk(self, follow_file);
    for (store_entry *next = LIST_FIRST(&self->entries); (entry = next);) {
        next = LIST_NEXT(entry, link);
        entry_free_if_unheld(self, entry);
    }
    return status;
}
