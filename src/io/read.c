#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/status.h"
#include "castor/io.h"
#include "io/fit.h"
#include "io/npy.h"
#include "io/table/sheet.h"
#include "io/tensor_proto.h"

/* With no type, an array keeps its own. */
typedef struct {
    const castor_dtype *dtype;
    const castor_shape *shape;
} wanted;

static bool has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot + 1, extension) == 0;
}

/* A pipe, such as /dev/stdin, has no extension. */
static bool names_a_table(const char *path) {
    return has_extension(path, "csv") || has_extension(path, "tsv") || has_extension(path, "txt") ||
           !strchr(basename(path), '.');
}

static castor_status read_table(castor_array *out, char *note, const file_bytes *file,
                                const wanted *as) {
    size_t columns = as->shape ? fit_columns(as->shape) : 0;
    delimited text;
    sheet table;
    TRY(delimited_open(&text, file->data, file->size, columns));
    TRY(sheet_decode(&table, &text, as->dtype ? *as->dtype : CASTOR_FLOAT64, columns));
    *out = table.matrix;
    if (note)
        sheet_describe(note, &table);
    return as->shape ? fit_table_shape(&out->shape, as->shape) : CASTOR_OK;
}

static castor_status decode(castor_array *out, char *note, const file_bytes *file, const char *path,
                            const wanted *as) {
    if (file->size == 0)
        return FAIL(CASTOR_INVALID, "the file is empty");
    if (npy_has_magic(file->data, file->size) || has_extension(path, "npy"))
        TRY(npy_decode(out, file->data, file->size));
    else if (has_extension(path, "pb"))
        TRY(tensor_proto_decode(out, file->data, file->size));
    else if (names_a_table(path))
        return read_table(out, note, file, as);
    else
        return FAIL(CASTOR_INVALID, "expected a .npy, .csv, .tsv or .pb file");
    if (as->shape)
        TRY(fit_shape(&out->shape, as->shape));
    return as->dtype ? fit_type(out, *as->dtype) : CASTOR_OK;
}

static castor_status read_file(castor_array *out, char *note, const char *path, const wanted *as) {
    *out = (castor_array){0};
    file_bytes file;
    TRY(file_load(&file, path, CASTOR_MAX_INPUT_BYTES));
    castor_status status = decode(out, note, &file, path, as);
    file_unload(&file);
    if (status == CASTOR_OK)
        return CASTOR_OK;
    castor_array_free(out);
    return FAIL(status, "%s: %s", path, castor_error());
}

castor_status castor_array_read(castor_array *out, const char *path) {
    return read_file(out, NULL, path, &(wanted){0});
}

castor_status castor_input_read(castor_array *out, char note[CASTOR_NOTE_BYTES], const char *path,
                                castor_dtype dtype, const castor_shape *declared) {
    *out = (castor_array){0};
    if (note)
        *note = '\0';
    if (!castor_dtype_name(dtype) || dtype == CASTOR_TEXT)
        return FAIL(CASTOR_INVALID, "%s: an input must have a numeric type", path);
    if (declared && declared->rank > CASTOR_MAX_RANK)
        return FAIL(CASTOR_INVALID, "%s: an input has at most %d axes", path, CASTOR_MAX_RANK);
    return read_file(out, note, path,
                     &(wanted){&dtype, declared && declared->rank >= 0 ? declared : NULL});
}
