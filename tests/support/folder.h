/* Each test of a suite works in an empty folder of its own. */
#ifndef CASTOR_TESTS_SUPPORT_FOLDER_H
#define CASTOR_TESTS_SUPPORT_FOLDER_H

#include <criterion/criterion.h>

#include "base/file.h"

void scratch_enter(void);
void scratch_leave(void);
#define SCRATCH_SUITE(name) \
    TestSuite(name, .init = scratch_enter, .fini = scratch_leave, .timeout = 300)

/* Replaces `path` with these bytes in one step. */
castor_status file_write(const char *path, const void *data, size_t size, mode_t mode);

/* Removes a folder and all that it holds, if it exists. */
void folder_remove(const char *path);

#endif
