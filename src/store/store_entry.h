/* The inside of the store: its catalogue, and the file that stands behind each entry. */
#ifndef CASTOR_STORE_STORE_ENTRY_H
#define CASTOR_STORE_STORE_ENTRY_H

#include <pthread.h>
#include <sys/queue.h>

#include "store/store.h"

enum { PROBLEM_BYTES = 128 };

typedef enum {
    ENTRY_WRITING,   /* ID.part */
    ENTRY_PENDING,   /* ID.pending */
    ENTRY_COMMITTED, /* NAME.model */
    ENTRY_GONE       /* no file, but still held */
} entry_state;

struct store_entry {
    LIST_ENTRY(store_entry) link;
    manifest manifest;           /* with a problem, only what the file's name tells */
    char problem[PROBLEM_BYTES]; /* empty unless the manifest could not be read */
    entry_state state;
    int leases, transactions;
    bool asked; /* a decision is on its way, and no transaction has begun since */
    int memory; /* the file, in a store with no directory; otherwise -1 */
};

struct store {
    store_config config;
    int directory; /* or -1 */
    pthread_mutex_t lock;
    LIST_HEAD(, store_entry) entries;
    size_t entry_count;
    bool in_doubt; /* the last commit may not have reached the disk */
};

/* Opens and locks config.directory, and makes an entry for each of its files. */
castor_status entries_scan(store *self);

/* The callers of what follows hold the lock, except for entries_sync. */

store_entry *entry_add(store *self, const manifest *about, entry_state state);
void entry_free(store *self, store_entry *entry);

/* Opens the entry's file, for writing if that is its state. The caller closes *file. */
castor_status entry_open(int *file, store *self, store_entry *entry);

/* Renames the file for its new state, over any other of that name, or deletes it. */
castor_status entry_move(store *self, store_entry *entry, entry_state state);

/* Makes the moves so far durable. */
castor_status entries_sync(store *self);

#endif
