#include "daemon/cache.h"

#include <string.h>

void cache_release(cache_entry *entry) {
    if (entry && --entry->references == 0)
        entry->destroy(entry);
}

/* The caller gets the cache's reference. */
static cache_entry *take_out(cache_entry **place) {
    cache_entry *entry = *place;
    if (entry)
        *place = entry->older;
    return entry;
}

void cache_add(cache *self, cache_entry *entry) {
    cache_entry **place = &self->newest;
    while (*place && memcmp(&(*place)->key, &entry->key, sizeof entry->key) != 0)
        place = &(*place)->older;
    cache_entry *former = take_out(place);
    entry->older = self->newest;
    self->newest = entry;
    if (former != entry) {
        entry->references++;
        cache_release(former);
    }
}

cache_entry *cache_find(cache *self, const cache_key *key) {
    cache_entry *entry = self->newest;
    while (entry && memcmp(&entry->key, key, sizeof *key) != 0)
        entry = entry->older;
    if (entry) {
        cache_add(self, entry);
        entry->references++;
    }
    return entry;
}

uint64_t cache_trim(cache *self, size_t count, uint64_t bytes) {
    uint64_t kept = 0;
    for (cache_entry **place = &self->newest, *entry; (entry = *place);) {
        if (entry->pins > 0) {
            place = &entry->older;
        } else if (count > 0 && entry->bytes <= bytes - kept) {
            count--;
            kept += entry->bytes;
            place = &entry->older;
        } else {
            cache_release(take_out(place));
        }
    }
    return kept;
}

void cache_forget_upload(cache *self, const uint8_t upload[UPLOAD_ID_BYTES]) {
    for (cache_entry **place = &self->newest; *place;) {
        if (memcmp((*place)->key.upload, upload, UPLOAD_ID_BYTES) == 0)
            cache_release(take_out(place));
        else
            place = &(*place)->older;
    }
}
