/* Many allocations that end together. A zeroed struct is an empty region. */
#ifndef CASTOR_BASE_REGION_H
#define CASTOR_BASE_REGION_H

#include <stddef.h>

typedef struct region {
    struct region_block *blocks;
    size_t bytes; /* taken from the system so far */
    size_t limit; /* the most that `bytes` may reach; 0 for no limit */
} region;

/* Zeroed memory, aligned for any type. NULL, with the error message set, if there is none. */
void *region_alloc(region *self, size_t count, size_t size);
void *region_copy(region *self, const void *items, size_t count, size_t size);
char *region_text(region *self, const char *text);

/* Makes room for item number `count` of an array that has only ever grown through this call, one
 * item at a time from NULL. Returns the array, which may have moved. */
void *region_grow(region *self, void *items, size_t count, size_t size);

/* Wipes and frees everything, and leaves the region empty. */
void region_free(region *self);

/* Wipes and frees one allocation of more than REGION_BLOCK_BYTES early. It searches all blocks. */
enum { REGION_BLOCK_BYTES = 32 << 10 };
void region_release(region *self, void *large);

#endif
