/* The rows that each client has run of a model. A count is read, checked and written under a lock
 * on the file, which excludes the role's other replicas, and under `counting`, since a network file
 * system may not tell one process's descriptors apart. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/status.h"
#include "base/util.h"
#include "store/access.h"
#include "store/store_entry.h"

enum { USAGE_VERSION = 1, DAY_SECONDS = 86400, RECORDS_AT_ONCE = 64 };

/* A power of two in size, so that none lies across two sectors of a disk. */
typedef struct {
    uint8_t version;
    char user[47];
    int64_t day;
    uint64_t rows;
} usage_record;

typedef struct {
    const char *user;
    int64_t day;
    uint64_t added, returned, quota;
} usage_change;

int64_t usage_today(void) {
    return time(NULL) / DAY_SECONDS;
}

usage_name usage_name_of(const store_entry *entry) {
    usage_name name;
    (void)snprintf(name.text, sizeof name.text, "%s.usage", entry->manifest.name);
    return name;
}

/* A user who has no record gets a new one, at the end. */
static castor_status find_record(usage_record *out, off_t *place, int file, const char *user,
                                 const store_entry *entry) {
    usage_record some[RECORDS_AT_ONCE];
    *out = (usage_record){.version = USAGE_VERSION};
    (void)snprintf(out->user, sizeof out->user, "%s", user);
    *place = 0;
    for (ssize_t bytes; (bytes = pread(file, some, sizeof some, *place)) != 0;) {
        if (bytes < 0)
            return store_failure("read");
        for (const usage_record *each = some; bytes > 0; each++) {
            if (bytes < (ssize_t)sizeof *each || each->version != USAGE_VERSION)
                return FAIL(CASTOR_IO, "%s in its store is damaged; deleting it resets the counts",
                            usage_name_of(entry).text);
            if (memcmp(each->user, out->user, sizeof out->user) == 0) {
                *out = *each;
                return CASTOR_OK;
            }
            bytes -= (ssize_t)sizeof *each;
            *place += (off_t)sizeof *each;
        }
    }
    return CASTOR_OK;
}

/* A replica whose clock is behind counts on the later day, and so never resets a count. */
static castor_status apply(int file, const store_entry *entry, const usage_change *change) {
    usage_record record;
    off_t place = 0;
    TRY(find_record(&record, &place, file, change->user, entry));
    if (change->day > record.day || change->day < record.day - 1) {
        if (change->returned)
            return CASTOR_OK;
        record.day = change->day;
        record.rows = 0;
    }
    uint64_t left = change->quota - MIN(record.rows, change->quota);
    if (change->added > left)
        return FAIL(CASTOR_DENIED,
                    "the quota of model %s is %" PRIu64 " rows a day (UTC); user %s has %" PRIu64
                    " left, and the job needs %" PRIu64,
                    entry->manifest.name, change->quota, change->user, left, change->added);
    record.rows += change->added;
    if (change->day == record.day)
        record.rows -= MIN(change->returned, record.rows);
    errno = ENOSPC; /* for a short write */
    return pwrite(file, &record, sizeof record, place) == sizeof record ? CASTOR_OK
                                                                        : store_failure("write to");
}

static int open_usage(store *self, store_entry *entry) {
    if (self->directory >= 0)
        return openat(self->directory, usage_name_of(entry).text, O_RDWR | O_CREAT | O_CLOEXEC,
                      0600);
    if (entry->usage < 0)
        entry->usage = memfd_create("castor-usage", MFD_CLOEXEC);
    return fcntl(entry->usage, F_DUPFD_CLOEXEC, 0);
}

static castor_status change_locked(int *file, bool *first, store *self, store_entry *entry,
                                   const usage_change *change) {
    *file = open_usage(self, entry);
    if (*file < 0)
        return store_failure("write to");
    while (flock(*file, LOCK_EX) != 0)
        if (errno != EINTR)
            return store_failure("lock");
    *first = lseek(*file, 0, SEEK_END) == 0;
    castor_status status = apply(*file, entry, change);
    (void)flock(*file, LOCK_UN);
    return status;
}

static castor_status change_usage(store *self, store_entry *entry, const usage_change *change) {
    int file = -1;
    bool first = false;
    pthread_mutex_lock(&self->counting);
    castor_status status = change_locked(&file, &first, self, entry, change);
    pthread_mutex_unlock(&self->counting);
    if (status == CASTOR_OK && change->added && fdatasync(file) != 0)
        status = store_failure("sync");
    if (file >= 0)
        close(file);
    return status == CASTOR_OK && first ? entries_sync(self) : status;
}

castor_status store_count_rows(store *self, const store_lease *lease, const char *user, int64_t day,
                               uint64_t rows, uint64_t quota) {
    return change_usage(self, lease->entry, &(usage_change){user, day, rows, 0, quota});
}

castor_status store_return_rows(store *self, const store_lease *lease, const char *user,
                                int64_t day, uint64_t rows) {
    return change_usage(self, lease->entry, &(usage_change){user, day, 0, rows, 0});
}
