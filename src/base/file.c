#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/status.h"
#include "base/util.h"

castor_status file_fail(const char *verb, const char *path) {
    int cause = errno;
    error_set("cannot %s %s: %s", verb, path, strerror(cause));
    bool bad_path = cause == ENOENT || cause == ENOTDIR || cause == EISDIR || cause == EACCES ||
                    cause == EPERM || cause == EROFS || cause == EEXIST || cause == ELOOP ||
                    cause == ENAMETOOLONG;
    return bad_path ? CASTOR_INVALID : CASTOR_IO;
}

static castor_status too_large(const char *path, size_t limit) {
    return FAIL(CASTOR_INVALID, "%s is larger than the limit of %zu bytes", path, limit);
}

/* Not realloc, which could leave a copy of a secret behind. */
static unsigned char *enlarge(file_bytes *self, size_t capacity) {
    unsigned char *larger = malloc(capacity);
    if (!larger)
        return NULL;
    file_bytes old = *self;
    if (old.size)
        memcpy(larger, old.data, old.size);
    self->data = larger;
    file_unload(&old);
    return larger;
}

static castor_status read_to_end(file_bytes *self, int descriptor, const char *path, size_t limit) {
    unsigned char *buffer = NULL;
    for (size_t capacity = 0; self->size <= limit;) {
        if (self->size == capacity) {
            capacity = MAX(2 * capacity, 4096);
            buffer = enlarge(self, capacity);
            if (!buffer)
                return FAIL_NO_MEMORY();
        }
        ssize_t count = read(descriptor, buffer + self->size, capacity - self->size);
        if (count == 0)
            return CASTOR_OK;
        if (count < 0 && errno != EINTR)
            return file_fail("read", path);
        self->size += (size_t)MAX(count, 0);
    }
    return too_large(path, limit);
}

static castor_status load_open(file_bytes *self, int descriptor, const char *path, size_t limit) {
    struct stat about;
    if (fstat(descriptor, &about) != 0)
        return file_fail("read", path);
    if (!S_ISREG(about.st_mode) || about.st_size == 0)
        return read_to_end(self, descriptor, path, limit);
    if ((uint64_t)about.st_size > limit)
        return too_large(path, limit);
    void *data = mmap(NULL, (size_t)about.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return file_fail("read", path);
    *self = (file_bytes){data, (size_t)about.st_size, true};
    return CASTOR_OK;
}

castor_status file_load(file_bytes *out, const char *path, size_t limit) {
    *out = (file_bytes){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return file_fail("read", path);
    castor_status status = load_open(out, descriptor, path, limit);
    close(descriptor);
    if (status != CASTOR_OK)
        file_unload(out);
    return status;
}

void file_unload(file_bytes *self) {
    void *data = (void *)self->data;
    if (self->mapped) {
        munmap(data, self->size);
    } else if (data) {
        sodium_memzero(data, self->size);
        free(data);
    }
    *self = (file_bytes){0};
}

static castor_status open_hidden(int *out, file_draft *self, mode_t mode) {
    const char *slash = strrchr(self->path, '/');
    int folder = slash ? (int)(slash + 1 - self->path) : 0;
    char *hidden = NULL;
    if (asprintf(&hidden, "%.*s.castor-%08" PRIx32, folder, self->path, randombytes_random()) < 0)
        return FAIL_NO_MEMORY();
    *out = open(hidden, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (*out < 0) {
        castor_status status = file_fail("write", self->path);
        free(hidden);
        return status;
    }
    self->hidden = hidden;
    return CASTOR_OK;
}

static castor_status open_draft(file_draft *self, const char *path, mode_t mode) {
    struct stat about;
    bool exists = stat(path, &about) == 0;
    bool direct = exists && !S_ISREG(about.st_mode);
    /* A symbolic link stays, and the file that it names is replaced. */
    self->path = exists && !direct ? realpath(path, NULL) : strdup(path);
    if (!self->path)
        return file_fail("write", path);
    int descriptor = -1;
    if (direct)
        descriptor = open(path, O_WRONLY | O_CLOEXEC);
    else
        TRY(open_hidden(&descriptor, self, exists ? mode & about.st_mode : mode));
    if (descriptor < 0)
        return file_fail("write", path);
    self->buffer = malloc(BUFSIZ);
    self->stream = self->buffer ? fdopen(descriptor, "w") : NULL;
    if (!self->stream) {
        close(descriptor);
        return FAIL_NO_MEMORY();
    }
    setvbuf(self->stream, self->buffer, _IOFBF, BUFSIZ);
    return CASTOR_OK;
}

castor_status file_draft_open(file_draft *out, const char *path, mode_t mode) {
    *out = (file_draft){0};
    castor_status status = open_draft(out, path, mode);
    if (status != CASTOR_OK)
        file_draft_discard(out);
    return status;
}

castor_status file_draft_finish(file_draft *self) {
    FILE *stream = self->stream;
    if (!stream)
        return CASTOR_OK;
    self->stream = NULL;
    bool written =
        fflush(stream) == 0 && !ferror(stream) && (!self->hidden || fsync(fileno(stream)) == 0);
    castor_status status = written ? CASTOR_OK : file_fail("write", self->path);
    if (fclose(stream) != 0 && written)
        return file_fail("write", self->path);
    return status;
}

castor_status file_draft_commit(file_draft *self) {
    TRY(file_draft_finish(self));
    if (self->hidden && rename(self->hidden, self->path) != 0)
        return file_fail("write", self->path);
    free(self->hidden);
    self->hidden = NULL;
    return CASTOR_OK;
}

void file_draft_discard(file_draft *self) {
    if (self->stream)
        fclose(self->stream);
    if (self->hidden)
        unlink(self->hidden);
    if (self->buffer)
        sodium_memzero(self->buffer, BUFSIZ);
    free(self->buffer);
    free(self->hidden);
    free(self->path);
    *self = (file_draft){0};
}

static bool write_all(int descriptor, const char *data, size_t size) {
    while (size) {
        ssize_t count = write(descriptor, data, size);
        if (count < 0)
            return false;
        data += count;
        size -= (size_t)count;
    }
    return fsync(descriptor) == 0;
}

castor_status file_create(const char *path, const void *data, size_t size, mode_t mode) {
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (descriptor < 0 && errno == EEXIST)
        return FAIL(CASTOR_INVALID, "%s already exists, and will not be overwritten", path);
    if (descriptor < 0)
        return file_fail("write", path);
    castor_status status = write_all(descriptor, data, size) ? CASTOR_OK : file_fail("write", path);
    close(descriptor);
    if (status != CASTOR_OK)
        unlink(path);
    return status;
}

static castor_status make_one_folder(const char *path, mode_t mode) {
    if (mkdir(path, mode) == 0)
        return CASTOR_OK;
    int cause = errno;
    struct stat about;
    if (stat(path, &about) == 0 && S_ISDIR(about.st_mode))
        return CASTOR_OK;
    errno = cause == EEXIST ? ENOTDIR : cause;
    return file_fail("make the folder", path);
}

castor_status file_make_folder(const char *path, mode_t mode) {
    char *parent = strdup(path);
    if (!parent)
        return FAIL_NO_MEMORY();
    castor_status status = CASTOR_OK;
    for (size_t i = 1; i < strlen(path) && status == CASTOR_OK; i++) {
        if (path[i] != '/')
            continue;
        parent[i] = '\0';
        status = make_one_folder(parent, mode);
        parent[i] = '/';
    }
    free(parent);
    return status == CASTOR_OK ? make_one_folder(path, mode) : status;
}
