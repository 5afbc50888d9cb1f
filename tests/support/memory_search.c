/* Memory is read through a pipe by bare system calls. So a mapping that goes away is an error and
 * no crash, the sanitizers allow it, and it works in a process that may not be traced. Nothing is
 * allocated, since that could overwrite a freed block. */
#include "tests/support/memory_search.h"

#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"

/* Larger mappings are the sanitizers' shadows. */
enum { PIECE_BYTES = 32 << 10, LARGEST_MAPPING = 128 << 20 };

static uint8_t piece[PIECE_BYTES];
static char maps[1 << 20];

static bool piece_holds(size_t size, const uint8_t *inverted, size_t bytes) {
    const uint8_t *end = piece + size;
    for (const uint8_t *at = piece; (at = memchr(at, (uint8_t) ~*inverted, end - at)); at++) {
        size_t same = 1;
        while (same < bytes && at + same < end && (at[same] ^ inverted[same]) == 0xff)
            same++;
        if (same == bytes)
            return true;
    }
    return false;
}

static bool range_holds(const int ends[2], uintptr_t first, uintptr_t end, const uint8_t *inverted,
                        size_t bytes) {
    for (uintptr_t at = first; at < end; at += PIECE_BYTES - bytes) {
        long size = syscall(SYS_write, ends[1], at, MIN(end - at, PIECE_BYTES));
        if (size > 0 && read(ends[0], piece, (size_t)size) == size &&
            piece_holds((size_t)size, inverted, bytes))
            return true;
    }
    return false;
}

static void read_maps(void) {
    int file = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    size_t size = 0;
    for (ssize_t part; (part = read(file, maps + size, sizeof maps - 1 - size)) != 0; size += part)
        if (part < 0)
            abort();
    maps[size] = '\0';
    close(file);
}

bool memory_holds(const void *inverted, size_t bytes) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        abort();
    read_maps();
    bool found = false;
    for (char *line = maps; *line && !found; line = strchr(line, '\n') + 1) {
        uintptr_t first = strtoull(line, &line, 16), end = strtoull(line + 1, &line, 16);
        if (strncmp(line, " rw", 3) == 0 && end - first <= LARGEST_MAPPING)
            found = range_holds(ends, first, end, inverted, bytes);
    }
    explicit_bzero(piece, sizeof piece);
    close(ends[0]);
    close(ends[1]);
    return found;
}
