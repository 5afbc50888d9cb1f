/* What a client remembers from its last jobs: the models' graphs, and its plans for them. All of it
 * is public. Party 0 says when a graph is no longer that of the model's name. */
#ifndef CASTOR_CLIENT_KNOWN_H
#define CASTOR_CLIENT_KNOWN_H

#include "client/slicing.h"
#include "cluster/message.h"
#include "daemon/cache.h"

/* Each *out below is a new reference, which cache_release gives up. */

typedef struct {
    cache_entry entry;
    uint8_t upload[UPLOAD_ID_BYTES];
    castor_model *model;
} known_model;

/* NULL if there is none. */
known_model *known_model_find(cache *known, const char *name);

/* From party 0's answer, which has a graph. */
castor_status known_model_add(known_model **out, cache *known, const char *name,
                              const Wire__Opened *opened);

typedef struct {
    cache_entry entry;
    slicing cut;
    uint8_t hash[PLAN_HASH_BYTES];
} known_plan;

/* As slicing_choose, unless the choice is remembered. Release *out even on failure. */
castor_status known_plan_obtain(known_plan **out, cache *known, const known_model *model,
                                const castor_array *inputs, size_t count,
                                const slice_limits *limits);

#endif
