/* Telling from the daemons' inventories whose store is damaged, lost or out of date. */
#ifndef CASTOR_CLIENT_STATUS_STORES_H
#define CASTOR_CLIENT_STATUS_STORES_H

#include "base/status.h"
#include "cluster/message.h"
#include "store/model_file.h"

/* Start it as zeros and the role. */
typedef struct {
    int role;
    Wire__Inventory *inventory; /* NULL leaves the daemon out */

    char problem[ERROR_BYTES];       /* empty, or a sentence that names the daemon */
    uint8_t upload[UPLOAD_ID_BYTES]; /* that it is about, if known */
    bool repeated;                   /* the last comparison too found a problem with that upload */
    bool had_problem;
} store_verdict;

/* An upload that is settled anywhere must be whole everywhere, and the fewer daemons are blamed.
 * Inventories from different moments of a change may differ with nothing wrong. Sorts them. */
void stores_compare(store_verdict *daemons, size_t count);

#endif
