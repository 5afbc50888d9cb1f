/* Who may run a stored model, and the rows that each has run today. The limits of an upload are in
 * ID.access, which replica 0 writes before the upload is pending. The counts of a name are in
 * NAME.usage, which every replica writes under a lock on the file. */
#ifndef CASTOR_STORE_ACCESS_H
#define CASTOR_STORE_ACCESS_H

#include "store/store.h"

typedef struct {
    char *allow;    /* users' names with commas between, or NULL for every client */
    uint64_t quota; /* rows for each client in a day, or 0 for no limit */
} model_access;

/* Leaves it zeroed. */
void model_access_free(model_access *self);

bool model_access_allows(const model_access *self, const char *user);

/* *out is zeroed if the upload has no limits, and after a failure. */
castor_status store_read_access(model_access *out, store *self, const store_lease *lease);

/* Durably. `entry` is that of a lease or of a put that is not yet prepared. */
castor_status store_write_access(store *self, store_entry *entry, const model_access *access);

/* Days since 1970, in UTC. */
int64_t usage_today(void);

/* Adds `rows` to the count of `user` on `day`, durably, unless that would pass `quota`: then it
 * fails with CASTOR_DENIED. */
castor_status store_count_rows(store *self, const store_lease *lease, const char *user, int64_t day,
                               uint64_t rows, uint64_t quota);

/* Takes back rows that were counted and never run. */
castor_status store_return_rows(store *self, const store_lease *lease, const char *user,
                                int64_t day, uint64_t rows);

#endif
