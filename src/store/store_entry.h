/* The inside of the store: its catalogue, and the file that stands behind each entry. */
#ifndef CASTOR_STORE_STORE_ENTRY_H
#define CASTOR_STORE_STORE_ENTRY_H

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>
#include <sys/stat.h>

#include "store/store.h"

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
    bool asked;        /* a decision is on its way, and no transaction has begun since */
    int memory;        /* the file, in a store with no directory; otherwise -1 */
    int access, usage; /* likewise, once it has them; `counting` guards the second */

    /* What store_inspect last found, under `inspecting`. Whoever meets damage clears `verified`. */
    atomic_bool verified;
    struct stat verified_file;
    char damage[PROBLEM_BYTES];
};

struct store {
    store_config config;
    int directory;                      /* or -1 */
    pthread_mutex_t lock, inspecting;   /* the second is taken first */
    pthread_mutex_t limiting, counting; /* for writing those of access.h; taken alone */
    double rescanned_at;
    LIST_HEAD(, store_entry) entries;
    size_t entry_count;
    bool in_doubt; /* the last commit may not have reached the disk */
};

/* Opens config.directory, locks it unless the store only reads, and makes an entry for each of its
 * files. */
castor_status entries_scan(store *self);

/* Says so with the cause in errno, which it keeps. */
castor_status store_failure(const char *verb);

castor_status store_check_writable(const store *self);

typedef struct {
    char text[sizeof((manifest *)NULL)->name + sizeof ".usage"];
} usage_name;
usage_name usage_name_of(const store_entry *entry);

/* The callers of what follows hold the lock, except for entries_sync. */

store_entry *entry_add(store *self, const manifest *about, entry_state state);
void entry_free(store *self, store_entry *entry);
void entry_free_if_unheld(store *self, store_entry *entry);
store_entry *entry_find(store *self, const uint8_t id[UPLOAD_ID_BYTES]);

/* Calls `visit` with what the name of each of the store's files tells. */
typedef castor_status file_visitor(store *self, const manifest *named, entry_state state);
castor_status entries_walk(store *self, file_visitor *visit);

/* Reads it from the entry's open `file`. Another role's is CASTOR_INVALID, and damage CASTOR_IO. */
castor_status entry_read_manifest(manifest *out, const store *self, const store_entry *entry,
                                  int file);

/* Opens the entry's file, for writing if that is its state. The caller closes *file. A failure
 * leaves its cause in errno. */
castor_status entry_open(int *file, store *self, store_entry *entry);

/* Renames the file for its new state, over any other of that name, or deletes it. */
castor_status entry_move(store *self, store_entry *entry, entry_state state);

/* Deletes the limits of an upload that is gone, and with a name's last upload its counts. */
void entry_remove_limits(store *self, const store_entry *entry);

/* Makes the moves so far durable. */
castor_status entries_sync(store *self);

/* store_reader.c: opens the model's upload `id`, or its current one. With no such file, *out is
 * NULL and there is no failure. */
castor_status reader_find(store_entry **out, int *file, store *self, const char *name,
                          const uint8_t *id);

/* Makes the entries those of the directory. */
castor_status reader_rescan(store *self);

#endif
