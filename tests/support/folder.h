/* Each test of a suite works in an empty folder of its own. */
#ifndef CASTOR_TESTS_SUPPORT_FOLDER_H
#define CASTOR_TESTS_SUPPORT_FOLDER_H

#include <criterion/criterion.h>

void scratch_enter(void);
void scratch_leave(void);
#define SCRATCH_SUITE(name) \
    TestSuite(name, .init = scratch_enter, .fini = scratch_leave, .timeout = 300)

/* Removes a folder and all that it holds, if it exists. */
void folder_remove(const char *path);

#endif
