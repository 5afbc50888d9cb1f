/* Matching the names that a model wants to those in a header. */
#ifndef CASTOR_IO_TABLE_NAMES_H
#define CASTOR_IO_TABLE_NAMES_H

#include <locale.h>
#include <stdint.h>

#include "base/region.h"
#include "castor/status.h"

#define NO_COLUMN SIZE_MAX

/* A name matches as it is spelt; failing that as exporters mend it, with '_' for all but letters
 * and digits; and failing that in any letter case. */
typedef enum { AS_SPELT, AS_MENDED, IN_ANY_CASE, SPELLINGS } spelling;

typedef struct {
    uint64_t keys[SPELLINGS];
    size_t place;
} name_entry;

typedef struct {
    const char *const *names;
    name_entry *entries;
    size_t count;
    locale_t letters;
} name_index;

/* Borrows `names`, of which any may be NULL. End *out even on failure. */
castor_status name_index_begin(name_index *out, region *memory, const char *const *names,
                               size_t count);
void name_index_end(name_index *self);

/* The place of the one name that matches best, or NO_COLUMN. If another matches as well, *rival
 * gets its place, and else NO_COLUMN. */
size_t name_index_find(size_t *rival, const name_index *self, const char *name);

#endif
