#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/status.h"
#include "castor/io.h"
#include "io/npy.h"

struct castor_files {
    file_draft *drafts;
    size_t count;
};

castor_status castor_files_create(castor_files **out) {
    *out = calloc(1, sizeof **out);
    return *out ? CASTOR_OK : FAIL_NO_MEMORY();
}

static castor_status make_parent(const char *path) {
    const char *slash = strrchr(path, '/');
    if (!slash || slash == path)
        return CASTOR_OK;
    char *parent = strndup(path, (size_t)(slash - path));
    castor_status status = parent ? file_make_folder(parent, 0777) : FAIL_NO_MEMORY();
    free(parent);
    return status;
}

/* One of these. */
typedef struct {
    const castor_array *array;
    const char *text;
    const castor_lines *texts;
} contents;

static castor_status add(castor_files *self, const char *path, contents what) {
    file_draft *drafts = reallocarray(self->drafts, self->count + 1, sizeof *drafts);
    if (!drafts)
        return FAIL_NO_MEMORY();
    self->drafts = drafts;
    file_draft *draft = &drafts[self->count];
    TRY(make_parent(path));
    TRY(file_draft_open(draft, path, 0666));
    if (what.text)
        fputs(what.text, draft->stream);
    if (what.texts)
        npy_write_texts(draft->stream, what.texts->lines, what.texts->count);
    castor_status status = what.array ? npy_write(draft->stream, what.array) : CASTOR_OK;
    if (status == CASTOR_OK)
        status = file_draft_finish(draft);
    if (status == CASTOR_OK)
        self->count++;
    else
        file_draft_discard(draft);
    return status;
}

castor_status castor_files_add_array(castor_files *self, const char *path,
                                     const castor_array *array) {
    return add(self, path, (contents){.array = array});
}

castor_status castor_files_add_text(castor_files *self, const char *path, const char *text) {
    return add(self, path, (contents){.text = text});
}

castor_status castor_files_add_texts(castor_files *self, const char *path, const char *const *texts,
                                     size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!texts || !texts[i])
            return FAIL(CASTOR_INVALID, "text %zu is NULL", i);
    return add(self, path, (contents){.texts = &(castor_lines){texts, count}});
}

castor_status castor_files_commit(castor_files *self) {
    for (size_t i = 0; i < self->count; i++)
        TRY(file_draft_commit(&self->drafts[i]));
    return CASTOR_OK;
}

void castor_files_free(castor_files *self) {
    if (!self)
        return;
    for (size_t i = 0; i < self->count; i++)
        file_draft_discard(&self->drafts[i]);
    free(self->drafts);
    free(self);
}
