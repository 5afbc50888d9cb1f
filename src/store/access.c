/* An upload's limits, in a file that is replaced whole. docs/formats.md gives the layout. */
#include "store/access.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/status.h"
#include "store/store_entry.h"

enum { ACCESS_VERSION = 1, MAX_ALLOW_BYTES = 1 << 20 };

/* The list of users follows it, and is empty for every client. */
typedef struct {
    char magic[8];
    uint64_t version, quota;
    uint8_t checksum[32]; /* of the quota and the list, keyed by the upload's id */
} access_header;

typedef struct {
    char text[2 * UPLOAD_ID_BYTES + sizeof ".access-draft"];
} access_name;

static access_name name_of(const store_entry *entry, const char *suffix) {
    access_name name;
    char id[2 * UPLOAD_ID_BYTES + 1];
    sodium_bin2hex(id, sizeof id, entry->manifest.id, UPLOAD_ID_BYTES);
    (void)snprintf(name.text, sizeof name.text, "%s.access%s", id, suffix);
    return name;
}

void model_access_free(model_access *self) {
    free(self->allow);
    *self = (model_access){0};
}

bool model_access_allows(const model_access *self, const char *user) {
    for (const char *name = self->allow; name; name = strchr(name, ',')) {
        name += *name == ',';
        if (strcspn(name, ",") == strlen(user) && strncmp(name, user, strlen(user)) == 0)
            return true;
    }
    return !self->allow;
}

static access_header header_of(const store_entry *entry, uint64_t quota, const char *allow,
                               size_t bytes) {
    access_header header = {"castorAL", ACCESS_VERSION, quota, {0}};
    crypto_generichash_state state;
    crypto_generichash_init(&state, entry->manifest.id, UPLOAD_ID_BYTES, sizeof header.checksum);
    crypto_generichash_update(&state, (const uint8_t *)&quota, sizeof quota);
    crypto_generichash_update(&state, (const uint8_t *)allow, bytes);
    crypto_generichash_final(&state, header.checksum, sizeof header.checksum);
    return header;
}

static bool read_whole(model_access *out, const store_entry *entry, int file) {
    struct stat about;
    access_header found;
    if (fstat(file, &about) != 0 || about.st_size < (off_t)sizeof found ||
        about.st_size > MAX_ALLOW_BYTES || pread(file, &found, sizeof found, 0) != sizeof found)
        return false;
    size_t bytes = (size_t)about.st_size - sizeof found;
    char *allow = calloc(bytes + 1, 1);
    bool whole = allow && pread(file, allow, bytes, sizeof found) == (ssize_t)bytes;
    if (whole) {
        access_header expected = header_of(entry, found.quota, allow, bytes);
        whole = memcmp(&found, &expected, sizeof found) == 0;
    }
    if (whole)
        *out = (model_access){bytes ? allow : NULL, found.quota};
    if (!out->allow)
        free(allow);
    return whole;
}

static int open_access(store *self, const store_entry *entry) {
    if (self->directory >= 0)
        return openat(self->directory, name_of(entry, "").text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    pthread_mutex_lock(&self->lock);
    errno = ENOENT;
    int file = entry->access < 0 ? -1 : fcntl(entry->access, F_DUPFD_CLOEXEC, 0);
    pthread_mutex_unlock(&self->lock);
    return file;
}

/* Replica 0 deletes an upload's limits after its file, unaware of the other replicas' leases. */
static castor_status check_has_no_limits(const store *self, const store_lease *lease) {
    struct stat about;
    if (!self->config.reads_only || (fstat(lease->file, &about) == 0 && about.st_nlink > 0))
        return CASTOR_OK;
    return FAIL(CASTOR_IO, "model %s has just been replaced or removed", lease->manifest.name);
}

castor_status store_read_access(model_access *out, store *self, const store_lease *lease) {
    *out = (model_access){0};
    int file = open_access(self, lease->entry);
    if (file < 0 && errno == ENOENT)
        return check_has_no_limits(self, lease);
    if (file < 0)
        return store_failure("read");
    bool whole = read_whole(out, lease->entry, file);
    close(file);
    if (whole)
        return CASTOR_OK;
    return FAIL(CASTOR_IO, "the limits of model %s are damaged; set both --allow and --quota again",
                lease->manifest.name);
}

static castor_status fill(int file, const store_entry *entry, const model_access *access) {
    const char *allow = access->allow ? access->allow : "";
    size_t bytes = strlen(allow);
    access_header header = header_of(entry, access->quota, allow, bytes);
    errno = ENOSPC; /* for a short write */
    if (pwrite(file, &header, sizeof header, 0) != sizeof header ||
        pwrite(file, allow, bytes, sizeof header) != (ssize_t)bytes || fsync(file) != 0)
        return store_failure("write to");
    return CASTOR_OK;
}

static castor_status write_to_memory(store *self, store_entry *entry, const model_access *access) {
    int file = memfd_create("castor-access", MFD_CLOEXEC);
    castor_status status = file >= 0 ? fill(file, entry, access) : store_failure("write to");
    pthread_mutex_lock(&self->lock);
    int unused = status == CASTOR_OK ? entry->access : file;
    entry->access = status == CASTOR_OK ? file : entry->access;
    pthread_mutex_unlock(&self->lock);
    if (unused >= 0)
        close(unused);
    return status;
}

static castor_status write_to_disk(store *self, store_entry *entry, const model_access *access) {
    access_name draft = name_of(entry, "-draft");
    int file = openat(self->directory, draft.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file < 0)
        return store_failure("write to");
    castor_status status = fill(file, entry, access);
    close(file);
    if (status == CASTOR_OK &&
        renameat(self->directory, draft.text, self->directory, name_of(entry, "").text) != 0)
        status = store_failure("write to");
    return status == CASTOR_OK ? entries_sync(self) : status;
}

castor_status store_write_access(store *self, store_entry *entry, const model_access *access) {
    TRY(store_check_writable(self));
    if (self->directory < 0)
        return write_to_memory(self, entry, access);
    pthread_mutex_lock(&self->limiting);
    castor_status status = write_to_disk(self, entry, access);
    pthread_mutex_unlock(&self->limiting);
    return status;
}

static void remove_if_present(store *self, const char *name) {
    if (faccessat(self->directory, name, F_OK, 0) == 0)
        (void)unlinkat(self->directory, name, 0);
}

void entry_remove_limits(store *self, const store_entry *entry) {
    if (self->directory < 0 || self->config.reads_only)
        return;
    remove_if_present(self, name_of(entry, "").text);
    remove_if_present(self, name_of(entry, "-draft").text);
    const store_entry *other = NULL;
    LIST_FOREACH(other, &self->entries, link) {
        if (other != entry && strcmp(other->manifest.name, entry->manifest.name) == 0)
            return;
    }
    remove_if_present(self, usage_name_of(entry).text);
}
