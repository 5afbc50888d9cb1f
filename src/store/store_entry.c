#include "store/store_entry.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/status.h"
#include "base/util.h"
#include "cluster/cluster.h"

static const char *const suffixes[] = {
    [ENTRY_WRITING] = ".part", [ENTRY_PENDING] = ".pending", [ENTRY_COMMITTED] = ".model"};

typedef struct {
    char text[sizeof((manifest *)NULL)->name + 16];
} file_name;

static file_name name_for(const manifest *about, entry_state state) {
    file_name name;
    char id[2 * UPLOAD_ID_BYTES + 1];
    sodium_bin2hex(id, sizeof id, about->id, UPLOAD_ID_BYTES);
    (void)snprintf(name.text, sizeof name.text, "%s%s", state == ENTRY_COMMITTED ? about->name : id,
                   suffixes[state]);
    return name;
}

castor_status store_failure(const char *verb) {
    int cause = errno;
    error_set("cannot %s the model store: %s", verb, strerror(cause));
    errno = cause;
    return CASTOR_IO;
}

store_entry *entry_add(store *self, const manifest *about, entry_state state) {
    store_entry *entry = malloc(sizeof *entry);
    if (!entry)
        return NULL;
    *entry =
        (store_entry){.manifest = *about, .state = state, .memory = -1, .access = -1, .usage = -1};
    LIST_INSERT_HEAD(&self->entries, entry, link);
    self->entry_count++;
    return entry;
}

void entry_free(store *self, store_entry *entry) {
    LIST_REMOVE(entry, link);
    self->entry_count--;
    const int files[] = {entry->memory, entry->access, entry->usage};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (files[i] >= 0)
            close(files[i]);
    free(entry);
}

void entry_free_if_unheld(store *self, store_entry *entry) {
    if (entry->state != ENTRY_GONE || entry->leases > 0 || entry->transactions > 0)
        return;
    if (self->config.forget)
        self->config.forget(self->config.context, entry->manifest.id);
    entry_remove_limits(self, entry);
    entry_free(self, entry);
}

store_entry *entry_find(store *self, const uint8_t id[UPLOAD_ID_BYTES]) {
    store_entry *entry = NULL;
    LIST_FOREACH(entry, &self->entries, link) {
        if (memcmp(entry->manifest.id, id, UPLOAD_ID_BYTES) == 0)
            return entry;
    }
    return NULL;
}

castor_status entry_open(int *file, store *self, store_entry *entry) {
    bool writing = entry->state == ENTRY_WRITING;
    if (self->directory >= 0) {
        int flags = O_CLOEXEC | O_NONBLOCK | (writing ? O_WRONLY | O_CREAT | O_TRUNC : O_RDONLY);
        *file = openat(self->directory, name_for(&entry->manifest, entry->state).text, flags, 0600);
    } else {
        if (writing)
            entry->memory = memfd_create("castor-model", MFD_CLOEXEC);
        *file = fcntl(entry->memory, F_DUPFD_CLOEXEC, 0);
    }
    return *file >= 0 ? CASTOR_OK : store_failure(writing ? "write to" : "read");
}

castor_status entry_move(store *self, store_entry *entry, entry_state state) {
    if (self->directory >= 0) {
        file_name from = name_for(&entry->manifest, entry->state);
        if (state == ENTRY_GONE) {
            if (unlinkat(self->directory, from.text, 0) != 0 && errno != ENOENT)
                return store_failure("delete from");
        } else if (renameat(self->directory, from.text, self->directory,
                            name_for(&entry->manifest, state).text) != 0) {
            return store_failure("write to");
        }
    }
    entry->state = state;
    return CASTOR_OK;
}

castor_status entries_sync(store *self) {
    return self->directory < 0 || fsync(self->directory) == 0 ? CASTOR_OK : store_failure("sync");
}

/* False for a file that is none of ours, which is then left alone. */
static bool parse_name(manifest *about, entry_state *state, const char *name) {
    const char *suffix = strrchr(name, '.');
    if (!suffix || suffix - name > CASTOR_MAX_NAME)
        return false;
    size_t length = (size_t)(suffix - name);
    *about = (manifest){0};
    if (strcmp(suffix, suffixes[ENTRY_COMMITTED]) == 0) {
        *state = ENTRY_COMMITTED;
        memcpy(about->name, name, length);
        return model_name_check(about->name) == CASTOR_OK;
    }
    *state = strcmp(suffix, suffixes[ENTRY_PENDING]) == 0 ? ENTRY_PENDING : ENTRY_WRITING;
    return sodium_hex2bin(about->id, UPLOAD_ID_BYTES, name, length, NULL, NULL, NULL) == 0 &&
           strcmp(name, name_for(about, *state).text) == 0;
}

castor_status entry_read_manifest(manifest *out, const store *self, const store_entry *entry,
                                  int file) {
    file_name name = name_for(&entry->manifest, entry->state);
    TRY(model_file_read_manifest(out, file));
    if (strcmp(name_for(out, entry->state).text, name.text) != 0)
        return FAIL(CASTOR_IO, "the file has been renamed");
    /* Another role's seeds would give wrong answers and no error. */
    if (out->role != self->config.role || out->parties != self->config.parties)
        return FAIL(CASTOR_INVALID, "%s belongs to %s of a cluster with %d parties", name.text,
                    role_name(out->role), out->parties);
    return CASTOR_OK;
}

static castor_status scan_file(store *self, const manifest *named, entry_state state) {
    store_entry *entry = entry_add(self, named, state);
    if (!entry)
        return FAIL_NO_MEMORY();
    if (state == ENTRY_WRITING)
        return CASTOR_OK;
    manifest about;
    int file = -1;
    castor_status status = entry_open(&file, self, entry);
    if (status == CASTOR_OK) {
        status = entry_read_manifest(&about, self, entry, file);
        close(file);
    }
    if (status == CASTOR_INVALID)
        return FAIL(status, "%s/%s", self->config.directory, castor_error());
    if (status == CASTOR_OK)
        entry->manifest = about;
    else
        (void)snprintf(entry->problem, sizeof entry->problem, "%s", castor_error());
    return CASTOR_OK;
}

castor_status entries_walk(store *self, file_visitor *visit) {
    struct dirent **names = NULL;
    int count = scandirat(self->directory, ".", &names, NULL, NULL);
    if (count < 0)
        return file_fail("read", self->config.directory);
    castor_status status = CASTOR_OK;
    for (int i = 0; i < count; i++) {
        manifest named;
        entry_state state = ENTRY_GONE;
        if (status == CASTOR_OK && parse_name(&named, &state, names[i]->d_name))
            status = visit(self, &named, state);
        free(names[i]);
    }
    free((void *)names);
    return status;
}

castor_status entries_scan(store *self) {
    const char *path = self->config.directory;
    TRY(file_make_folder(path, 0700));
    self->directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (self->directory < 0)
        return file_fail("open", path);
    if (self->config.reads_only) {
        TRY(entries_walk(self, scan_file));
        return reader_rescan(self);
    }
    if (flock(self->directory, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK ? FAIL(CASTOR_BUSY, "another daemon is using %s", path)
                                    : file_fail("lock", path);
    TRY(entries_walk(self, scan_file));
    /* A crash may have come between a commit's rename and its sync. */
    return entries_sync(self);
}
