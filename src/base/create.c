#include "base/create.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/status.h"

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
