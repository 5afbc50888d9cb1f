/* Plans and graphs that were costly to make, the most recently used first. A cache has no lock of
 * its own, but any thread may release an entry. */
#ifndef CASTOR_DAEMON_CACHE_H
#define CASTOR_DAEMON_CACHE_H

#include <stdatomic.h>

#include "store/model_file.h"

typedef struct {
    uint8_t upload[UPLOAD_ID_BYTES];
    uint8_t digest[crypto_generichash_BYTES]; /* of whatever else the entry depends on */
} cache_key;

/* The first field of what is kept, which never changes once it is shared. Start it with `key`,
 * `bytes`, `destroy` and one reference. */
typedef struct cache_entry {
    cache_key key;
    uint64_t bytes;
    void (*destroy)(struct cache_entry *self);
    atomic_int references;
    int pins; /* while there are any, cache_trim neither counts nor drops it */
    struct cache_entry *older;
} cache_entry;

/* A zeroed struct is an empty cache. */
typedef struct {
    cache_entry *newest;
} cache;

/* A new reference, or NULL. */
cache_entry *cache_find(cache *self, const cache_key *key);

/* The cache takes a reference of its own, and drops any other entry with this key. */
void cache_add(cache *self, cache_entry *entry);

/* Keeps the most recently used entries that fit, and returns their bytes. */
uint64_t cache_trim(cache *self, size_t count, uint64_t bytes);

void cache_forget_upload(cache *self, const uint8_t upload[UPLOAD_ID_BYTES]);

/* Accepts NULL. */
void cache_release(cache_entry *entry);

#endif
