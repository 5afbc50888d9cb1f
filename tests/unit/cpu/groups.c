#include <string.h>

#include "base/process/memory.h"
#include "tests/support/folder.h"

SCRATCH_SUITE(control_groups);

static void write_text(const char *path, const char *text) {
    cr_assert_eq(file_write(path, text, strlen(text), 0600), CASTOR_OK);
}

Test(control_groups, the_least_limit_above_a_group_holds) {
    cr_assert_eq(file_make_folder("root/slice/unit", 0700), CASTOR_OK);
    write_text("groups", "0::/slice/unit\n");
    write_text("root/slice/unit/memory.max", "max\n");
    cr_assert_eq(memory_group_limit("groups", "root"), UINT64_MAX);
    write_text("root/slice/memory.max", "8000000000\n");
    cr_assert_eq(memory_group_limit("groups", "root"), 8000000000);
    write_text("root/slice/unit/memory.max", "5000\n");
    cr_assert_eq(memory_group_limit("groups", "root"), 5000);
}

Test(control_groups, a_container_of_version_1_sees_only_the_top_of_its_path) {
    cr_assert_eq(file_make_folder("root/memory", 0700), CASTOR_OK);
    write_text("groups", "5:cpu,cpuacct:/pods/one\n4:memory:/pods/one\n0::/\n");
    write_text("root/memory/memory.limit_in_bytes", "4096\n");
    cr_assert_eq(memory_group_limit("groups", "root"), 4096);
    cr_assert_eq(memory_group_limit("absent", "root"), UINT64_MAX);
}
