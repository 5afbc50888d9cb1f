/* Files with one name a line. */
#include <stdlib.h>

#include "base/region.h"
#include "base/status.h"
#include "castor/io.h"
#include "io/text.h"

#include <string.h>

enum { LINE_BYTES = 4096, MOST_LINES = 1 << 22, FILE_BYTES = 256 << 20 };

typedef struct {
    castor_lines shown;
    region memory;
} line_list;

static castor_status split(line_list *self, const char *at, const char *end) {
    const char **lines = NULL;
    for (size_t count = 0; at < end; count++) {
        const char *start = at;
        while (at < end && *at != '\n' && *at != '\r')
            at++;
        size_t length = text_trim(&start, (size_t)(at - start));
        at += at + 1 < end && at[0] == '\r' && at[1] == '\n' ? 2 : at < end;
        if (length > LINE_BYTES || count == MOST_LINES)
            return FAIL(CASTOR_INVALID, "line %zu: expected at most %d lines of %d bytes",
                        count + 1, MOST_LINES, LINE_BYTES);
        char *line = region_alloc(&self->memory, length + 1, 1);
        self->shown.lines = lines = region_grow(&self->memory, lines, count, sizeof *lines);
        if (!line || !lines)
            return CASTOR_NO_MEMORY;
        lines[count] = memcpy(line, start, length);
        self->shown.count = length ? count + 1 : self->shown.count;
    }
    return CASTOR_OK;
}

castor_status castor_lines_read(castor_lines **out, const char *path) {
    REFUSE_NULL_OUT(out);
    REFUSE_NULL(path);
    file_bytes file;
    TRY(file_load(&file, path, FILE_BYTES));
    line_list *self = calloc(1, sizeof *self);
    castor_status status = self ? text_to_utf8(&file, &(const char *){NULL}) : FAIL_NO_MEMORY();
    const char *text = (const char *)file.data;
    if (status == CASTOR_OK)
        status = split(self, text + text_mark_length(file.data, file.size), text + file.size);
    file_unload(&file);
    if (status != CASTOR_OK) {
        castor_lines_free((castor_lines *)self);
        return FAIL(status, "%s: %s", path, castor_error());
    }
    *out = &self->shown;
    return CASTOR_OK;
}

void castor_lines_free(castor_lines *self) {
    if (self)
        region_free(&((line_list *)self)->memory);
    free(self);
}
