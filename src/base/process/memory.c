#include "base/process/memory.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"

/* The number at `place` in the file's first line, or `otherwise`. */
static uint64_t read_number(const char *path, int place, uint64_t otherwise) {
    char line[128] = "", *start = line, *end = line;
    FILE *file = fopen(path, "re");
    if (!file)
        return otherwise;
    (void)!fgets(line, sizeof line, file);
    fclose(file);
    uint64_t number = 0;
    for (int i = 0; i <= place; i++) {
        start = end;
        number = strtoull(start, &end, 10);
    }
    return end > start ? number : otherwise;
}

uint64_t memory_resident(void) {
    return read_number("/proc/self/statm", 1, 0) * (uint64_t)sysconf(_SC_PAGESIZE);
}

/* A group is bound by all above it. In a container only the top of the path may exist. */
static uint64_t least_above(const char *root, const char *hierarchy, char *group,
                            const char *setting) {
    uint64_t least = UINT64_MAX;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        char path[PATH_MAX];
        *end = '\0';
        (void)snprintf(path, sizeof path, "%s%s%s/%s", root, hierarchy, group, setting);
        uint64_t limit = read_number(path, 0, UINT64_MAX);
        least = MIN(least, limit);
    }
    return least;
}

/* A line is ID:CONTROLLERS:GROUP, and names no controllers for version 2. */
static uint64_t limit_of_line(char *line, const char *root) {
    line[strcspn(line, "\n")] = '\0';
    (void)strsep(&line, ":");
    const char *controllers = strsep(&line, ":");
    if (line && !*controllers)
        return least_above(root, "", line, "memory.max");
    if (line && strcmp(controllers, "memory") == 0)
        return least_above(root, "/memory", line, "memory.limit_in_bytes");
    return UINT64_MAX;
}

uint64_t memory_group_limit(const char *groups, const char *root) {
    uint64_t least = UINT64_MAX;
    FILE *file = fopen(groups, "re");
    if (!file)
        return least;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        uint64_t limit = limit_of_line(line, root);
        least = MIN(least, limit);
    }
    fclose(file);
    return least;
}

uint64_t memory_allowed(void) {
    uint64_t host = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t group = memory_group_limit("/proc/self/cgroup", "/sys/fs/cgroup");
    return MIN(host, group);
}
