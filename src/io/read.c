/* One file as one array. */
#include <stdio.h>

#include "base/status.h"
#include "io/fit.h"
#include "io/table/table.h"

static castor_status read_file(castor_array *out, char *note, const char *path,
                               const table_target *target) {
    *out = (castor_array){0};
    castor_table *table = NULL;
    table_batch *batch = NULL;
    TRY(castor_table_read(&table, path));
    castor_status status = table_fill(&batch, table, target, 1, NULL);
    castor_table_free(table);
    TRY(status);
    *out = batch->arrays[0];
    batch->arrays[0] = (castor_array){0};
    if (note)
        snprintf(note, CASTOR_NOTE_BYTES, "%s", batch->shown.note);
    castor_batch_free(&batch->shown);
    return CASTOR_OK;
}

castor_status castor_array_read(castor_array *out, const char *path) {
    return read_file(out, NULL, path, &(table_target){.label = ""});
}

castor_status castor_input_read(castor_array *out, char note[CASTOR_NOTE_BYTES], const char *path,
                                castor_dtype dtype, const castor_shape *declared) {
    *out = (castor_array){0};
    if (note)
        *note = '\0';
    if (!castor_dtype_name(dtype))
        return FAIL(CASTOR_INVALID, "%s: an input must be numbers or text", path);
    if (declared && declared->rank > CASTOR_MAX_RANK)
        return FAIL(CASTOR_INVALID, "%s: an input has at most %d axes", path, CASTOR_MAX_RANK);
    declared = declared && declared->rank >= 0 ? declared : NULL;
    return read_file(
        out, note, path,
        &(table_target){"", dtype, declared, .columns = declared ? fit_columns(declared) : 0});
}
