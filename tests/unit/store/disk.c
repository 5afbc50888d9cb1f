/* A synced file is marked by its owner's execute bit, which the next write clears. A folder's sync
 * copies its names, as hard links, to a twin such as "0.synced". One lock orders all operations. */
#include "disk.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/folder.h"

enum { UNSYNCED = S_IRUSR | S_IWUSR, SYNCED = UNSYNCED | S_IXUSR };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    const char *folders;
    int left, error;
    disk_stop reached;
} stop;

typedef struct {
    char text[512];
} path;

static path path_in(char folder, const char *rest) {
    path out;
    snprintf(out.text, sizeof out.text, "%c%s", folder, rest);
    return out;
}

static glob_t files_of(char folder) {
    glob_t found = {0};
    glob(path_in(folder, "/*").text, 0, NULL, &found);
    return found;
}

/* The folder that a descriptor is, or lies in. */
static char folder_of(int file) {
    path link, target = {0}, here = {0};
    snprintf(link.text, sizeof link.text, "/proc/self/fd/%d", file);
    if (readlink(link.text, target.text, sizeof target - 1) < 0 || !getcwd(here.text, sizeof here))
        abort();
    return target.text[strlen(here.text) + 1];
}

/* Takes the lock, unless the operation is to fail. */
static bool begin(int file, disk_stop kind) {
    pthread_mutex_lock(&lock);
    if (!stop.folders || !strchr(stop.folders, folder_of(file)) || stop.left-- > 0)
        return true;
    stop.reached = stop.reached ? stop.reached : kind;
    errno = stop.error;
    pthread_mutex_unlock(&lock);
    return false;
}

static long end(long result) {
    pthread_mutex_unlock(&lock);
    return result;
}

ssize_t __real_pwrite(int file, const void *data, size_t bytes, off_t offset);
int __real_fallocate(int file, int mode, off_t offset, off_t bytes);
int __real_renameat(int from_folder, const char *from, int to_folder, const char *to);
int __real_unlinkat(int folder, const char *name, int flags);

ssize_t __wrap_pwrite(int file, const void *data, size_t bytes, off_t offset) {
    if (!begin(file, STOPPED_AT_WRITE))
        return -1;
    fchmod(file, UNSYNCED);
    return end(__real_pwrite(file, data, bytes, offset));
}

int __wrap_fallocate(int file, int mode, off_t offset, off_t bytes) {
    return begin(file, STOPPED_AT_WRITE) ? end(__real_fallocate(file, mode, offset, bytes)) : -1;
}

int __wrap_renameat(int from_folder, const char *from, int to_folder, const char *to) {
    return begin(from_folder, STOPPED_ELSEWHERE)
               ? end(__real_renameat(from_folder, from, to_folder, to))
               : -1;
}

int __wrap_unlinkat(int folder, const char *name, int flags) {
    return begin(folder, STOPPED_ELSEWHERE) ? end(__real_unlinkat(folder, name, flags)) : -1;
}

static int sync_names(char folder) {
    path twin = path_in(folder, ".synced");
    folder_remove(twin.text);
    int result = mkdir(twin.text, S_IRWXU);
    glob_t files = files_of(folder);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        snprintf(twin.text, sizeof twin.text, "%c.synced%s", folder, files.gl_pathv[i] + 1);
        result |= link(files.gl_pathv[i], twin.text);
    }
    globfree(&files);
    return result;
}

int __wrap_fsync(int file) {
    struct stat about;
    if (fstat(file, &about) != 0 || !begin(file, STOPPED_ELSEWHERE))
        return -1;
    return end(S_ISDIR(about.st_mode) ? sync_names(folder_of(file)) : fchmod(file, SYNCED));
}

void disk_stop_after(const char *folders, int count, int error) {
    pthread_mutex_lock(&lock);
    stop.folders = folders;
    stop.left = count;
    stop.error = error;
    stop.reached = NEVER_STOPPED;
    pthread_mutex_unlock(&lock);
}

disk_stop disk_restart(void) {
    pthread_mutex_lock(&lock);
    stop.folders = NULL;
    return end(stop.reached);
}

void disk_cut_power(char folder, disk_loss loss) {
    if (loss == LOSE_ALL) {
        folder_remove(path_in(folder, "").text);
        cr_assert_eq(rename(path_in(folder, ".synced").text, path_in(folder, "").text), 0);
    }
    glob_t files = files_of(folder);
    for (size_t i = 0; loss != LOSE_NOTHING && i < files.gl_pathc; i++)
        if (access(files.gl_pathv[i], X_OK) != 0)
            cr_assert_eq(truncate(files.gl_pathv[i], 0), 0);
    globfree(&files);
}

const char *disk_names(char folder) {
    static path names;
    size_t length = 0;
    names.text[0] = 0;
    pthread_mutex_lock(&lock);
    glob_t files = files_of(folder);
    pthread_mutex_unlock(&lock);
    for (size_t i = 0; i < files.gl_pathc && length < sizeof names.text; i++)
        length += (size_t)snprintf(names.text + length, sizeof names.text - length, "%s%s",
                                   i ? " " : "", files.gl_pathv[i] + 2);
    globfree(&files);
    return names.text;
}
