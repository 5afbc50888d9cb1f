#include <glob.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "scratch.h"
#include "tests/support/memory_search.h"

SCRATCH_SUITE(files);

static void expect_contents(const char *path, const char *text) {
    file_bytes file;
    cr_assert_eq(file_load(&file, path, 100), CASTOR_OK, "%s", castor_error());
    cr_expect(file.size == strlen(text) && memcmp(file.data, text, file.size) == 0);
    file_unload(&file);
}

static void expect_no_drafts(void) {
    glob_t found;
    cr_expect_eq(glob(".castor-*", 0, NULL, &found), GLOB_NOMATCH);
    globfree(&found);
}

Test(files, a_failure_leaves_the_old_files_and_no_new_ones) {
    scratch_file("old", "before", 6);
    castor_files *files = NULL;
    cr_assert_eq(castor_files_create(&files), CASTOR_OK);
    cr_expect_eq(castor_files_add_text(files, "old", "after"), CASTOR_OK);
    cr_expect_eq(castor_files_add_text(files, "new", "after"), CASTOR_OK);
    expect_refusal(castor_files_add_text(files, "old/inner", "after"), "Not a directory", "a path");
    castor_files_free(files);
    expect_contents("old", "before");
    cr_expect(access("new", F_OK) != 0);
    expect_no_drafts();
}

Test(files, replacing_keeps_a_link_and_a_private_mode) {
    cr_assert(chmod(scratch_file("target", "before", 6), 0600) == 0);
    cr_assert(symlink("target", "link") == 0);
    cr_assert_eq(file_write("link", "after", 5, 0666), CASTOR_OK);
    expect_contents("target", "after");
    struct stat about;
    cr_expect(stat("target", &about) == 0 && (about.st_mode & 0777) == 0600);
    expect_no_drafts();
}

Test(files, a_pipe_is_written_and_read_in_place) {
    int ends[2];
    cr_assert(pipe(ends) == 0);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", ends[1]);
    cr_assert_eq(file_write(path, "piped", 5, 0666), CASTOR_OK);
    close(ends[1]);
    snprintf(path, sizeof path, "/proc/self/fd/%d", ends[0]);
    expect_contents(path, "piped");
}

Test(files, loading_stops_at_the_limit) {
    file_bytes file;
    expect_refusal(file_load(&file, scratch_file("six", "123456", 6), 5), "limit of 5", "a file");
    expect_refusal(file_load(&file, "/dev/zero", 100000), "limit of", "an endless stream");
    expect_refusal(file_load(&file, ".", 5), "Is a directory", "a folder");
    expect_refusal(file_load(&file, "none", 5), "No such file", "a missing file");
}

Test(files, a_written_array_leaves_no_copy_in_memory) {
    /* The search is for more than the vector registers hold, which the loader may save on a stack.
     */
    enum { COUNT = 400, WANTED = 300 };
    static const volatile uint64_t inverted = ~(uint64_t)0x40c81cd6e631f8a1;
    castor_array array;
    cr_assert_eq(castor_array_zeros(&array, CASTOR_FLOAT64, SHAPE(COUNT)), CASTOR_OK);
    uint64_t wanted[WANTED];
    for (int i = 0; i < WANTED; i++)
        wanted[i] = inverted;
    for (int i = 0; i < COUNT; i++)
        memcpy(&array.values[i], &(uint64_t){~inverted}, sizeof(uint64_t));
    castor_files *files = NULL;
    cr_assert_eq(castor_files_create(&files), CASTOR_OK);
    cr_assert_eq(castor_files_add_array(files, "y.npy", &array), CASTOR_OK);
    cr_assert_eq(castor_files_commit(files), CASTOR_OK);
    castor_files_free(files);
    cr_expect(memory_holds(wanted, sizeof wanted));
    castor_array_free(&array);
    cr_expect(!memory_holds(wanted, sizeof wanted));
}
