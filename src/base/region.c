#include "base/region.h"

#include <sodium.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"

struct region_block {
    struct region_block *next;
    size_t used, capacity;
    alignas(max_align_t) unsigned char data[];
};

static struct region_block *add_block(region *self, size_t bytes) {
    size_t capacity = MAX(bytes, REGION_BLOCK_BYTES);
    if (self->limit && self->bytes + capacity > self->limit) {
        error_set("it needs more than the limit of %zu MB of memory", self->limit / 1000000);
        return NULL;
    }
    struct region_block *block = calloc(1, sizeof *block + capacity);
    if (!block) {
        error_set("out of memory");
        return NULL;
    }
    block->capacity = capacity;
    self->bytes += capacity;
    /* A block that is full at once goes behind the one that small requests are filling. */
    struct region_block **place =
        self->blocks && bytes >= REGION_BLOCK_BYTES ? &self->blocks->next : &self->blocks;
    block->next = *place;
    *place = block;
    return block;
}

void *region_alloc(region *self, size_t count, size_t size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 4) {
        error_set("out of memory");
        return NULL;
    }
    bytes = round_up(bytes, alignof(max_align_t));
    struct region_block *block = self->blocks;
    if (!block || block->capacity - block->used < bytes)
        block = add_block(self, bytes);
    if (!block)
        return NULL;
    block->used += bytes;
    return block->data + block->used - bytes;
}

void *region_copy(region *self, const void *items, size_t count, size_t size) {
    void *copy = region_alloc(self, count, size);
    if (copy && count)
        memcpy(copy, items, count * size);
    return copy;
}

char *region_text(region *self, const char *text) {
    return region_copy(self, text, strlen(text) + 1, 1);
}

void *region_grow(region *self, void *items, size_t count, size_t size) {
    if (count & (count - 1))
        return items;
    void *larger = region_alloc(self, MAX(1, 2 * count), size);
    if (larger && count)
        memcpy(larger, items, count * size);
    return larger;
}

static void drop_block(region *self, struct region_block **place) {
    struct region_block *block = *place;
    *place = block->next;
    self->bytes -= block->capacity;
    sodium_memzero(block->data, block->used);
    free(block);
}

void region_release(region *self, void *large) {
    struct region_block **place = &self->blocks;
    while (*place && (*place)->data != large)
        place = &(*place)->next;
    if (*place && (*place)->capacity > REGION_BLOCK_BYTES)
        drop_block(self, place);
}

void region_free(region *self) {
    while (self->blocks)
        drop_block(self, &self->blocks);
    self->bytes = 0;
}
