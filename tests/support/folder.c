#include "tests/support/folder.h"

#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#include "base/status.h"

static char folder[] = "/tmp/castor-test-XXXXXX";

void scratch_enter(void) {
    cr_assert(mkdtemp(folder) && chdir(folder) == 0);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place) {
    (void)about, (void)kind, (void)place;
    return remove(path);
}

castor_status file_write(const char *path, const void *data, size_t size, mode_t mode) {
    file_draft draft;
    TRY(file_draft_open(&draft, path, mode));
    fwrite(data, 1, size, draft.stream);
    castor_status status = file_draft_commit(&draft);
    file_draft_discard(&draft);
    return status;
}

void folder_remove(const char *path) {
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

void scratch_leave(void) {
    folder_remove(folder);
}
