/* Limits and counts, in a folder and in a store that has none. */
#include "store/access.h"

#include "tests/support/rig.h"

SCRATCH_SUITE(access);

static void put_empty_model(store_lease *out, store *into, const model_access *limits) {
    upload_header upload = {.manifest = {.id = {1}, .name = "m", .parties = 2}};
    store_transaction put;
    MUST(upload_header_allocate(&upload));
    MUST(store_begin_put(&put, into, &upload));
    MUST(store_write_access(into, put.entry, limits));
    MUST(store_prepare(into, &put));
    MUST(store_commit(into, &put));
    store_end(into, &put);
    upload_header_free(&upload);
    MUST(store_borrow(out, into, "m", NULL));
}

static void check_limits_and_counts(const char *directory) {
    enum { DAY = 20000 };
    store *kept = NULL;
    store_lease lease;
    model_access found;
    MUST(store_open(&kept, &(store_config){.directory = directory, .parties = 2}));
    put_empty_model(&lease, kept, &(model_access){"ann,bob", 10});
    MUST(store_read_access(&found, kept, &lease));
    cr_expect(model_access_allows(&found, "ann") && model_access_allows(&found, "bob"));
    cr_expect(!model_access_allows(&found, "an") && !model_access_allows(&found, "bobby"));
    cr_expect_eq(found.quota, 10);
    model_access_free(&found);

    MUST(store_count_rows(kept, &lease, "ann", DAY, 10, 10));
    MUST(store_count_rows(kept, &lease, "bob", DAY, 1, 10));
    FAILS(store_count_rows(kept, &lease, "ann", DAY, 1, 10), CASTOR_DENIED, "has 0 left");
    MUST(store_count_rows(kept, &lease, "ann", DAY + 1, 7, 10));
    /* Neither a job from before midnight nor a slow clock gives the new day's rows back. */
    MUST(store_return_rows(kept, &lease, "ann", DAY, 10));
    FAILS(store_count_rows(kept, &lease, "ann", DAY, 4, 10), CASTOR_DENIED, "has 3 left");
    FAILS(store_count_rows(kept, &lease, "ann", DAY + 1, UINT64_MAX, 10), CASTOR_DENIED, "3 left");
    store_return(kept, &lease);
    store_close(kept);
}

Test(access, holds_in_a_folder) {
    check_limits_and_counts("state");
}

Test(access, holds_in_memory) {
    check_limits_and_counts(NULL);
}
