/* One store by itself. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "disk.h"
#include "tests/support/rig.h"

SCRATCH_SUITE(store);

enum { WORDS = 5 };
static const uint8_t ALICE[OWNER_KEY_BYTES] = {1}, BOB[OWNER_KEY_BYTES] = {2};

#define ID(number) ((const uint8_t[UPLOAD_ID_BYTES]){number})

static store *open_as(int role) {
    store *opened = NULL;
    MUST(store_open(&opened, &(store_config){.directory = "0", .role = role, .parties = 2}));
    return opened;
}

/* Leaves upload `number` pending. Its masked words are all that number. */
static castor_status prepare(store_transaction *transaction, store *self, int role,
                             const char *name, uint8_t number, const uint8_t *owner) {
    upload_header upload = {{.id = {number},
                             .role = role,
                             .parties = 2,
                             .weight_count = 1,
                             .parameters = WORDS,
                             .graph_bytes = 5},
                            (int64_t[]){WORDS},
                            (uint8_t *)"graph",
                            NULL};
    memcpy(upload.manifest.name, name, strlen(name));
    memcpy(upload.manifest.owner, owner, OWNER_KEY_BYTES);
    TRY(store_begin_put(transaction, self, &upload));
    MUST(model_file_write(&transaction->cursor, (uint8_t[SEED_BYTES]){number}, SEED_BYTES));
    for (int i = 0; i < WORDS; i++)
        MUST(model_file_write(&transaction->cursor, &(uint64_t){number}, sizeof(uint64_t)));
    return store_prepare(self, transaction);
}

static castor_status put(store *self, const char *name, uint8_t number, const uint8_t *owner) {
    store_transaction transaction;
    castor_status status = prepare(&transaction, self, 0, name, number, owner);
    if (status == CASTOR_OK)
        status = store_commit(self, &transaction);
    store_end(self, &transaction);
    return status;
}

static castor_status load(uint64_t *number, const store_lease *lease) {
    backend *cpu = NULL;
    weight_set *weights = NULL;
    MUST(backend_open(&cpu, "cpu"));
    castor_status status = store_load(&weights, cpu, lease);
    *number = weights ? weight_set_values(weights, 0, WORDS)[WORDS - 1] : 0;
    weight_set_free(weights, cpu);
    backend_close(cpu);
    return status;
}

static castor_status fetch(uint64_t *number, store *self, const char *name) {
    store_lease lease;
    TRY(store_borrow(&lease, self, name, NULL));
    castor_status status = load(number, &lease);
    store_return(self, &lease);
    return status;
}

static void expect_upload(store *self, const char *name, uint64_t wanted) {
    uint64_t number = 0;
    MUST(fetch(&number, self, name));
    cr_assert_eq(number, wanted);
}

static upload_status status_of(store *self, uint8_t number) {
    uint8_t decided = 0;
    store_upload_statuses(&decided, self, ID(number), 1);
    return decided;
}

/* Puts `bytes` in place of model a, which must then be refused while model b works. */
static void expect_damage(const void *bytes, size_t size, const char *words) {
    uint64_t number = 0;
    MUST(file_write("0/a.model", bytes, size, 0600));
    store *self = open_as(0);
    FAILS(fetch(&number, self, "a"), CASTOR_IO, words);
    expect_upload(self, "b", 2);
    store_close(self);
}

static size_t put_two(uint8_t *first, size_t room) {
    store *self = open_as(0);
    MUST(put(self, "a", 1, ALICE));
    MUST(put(self, "b", 2, ALICE));
    store_close(self);
    int file = open("0/a.model", O_RDONLY);
    ssize_t size = read(file, first, room);
    cr_assert(size > 0 && (size_t)size < room && close(file) == 0);
    return (size_t)size;
}

Test(store, finds_any_changed_byte_and_any_cut) {
    uint8_t bytes[1024];
    size_t size = put_two(bytes, sizeof bytes);
    for (size_t place = 0; place < size; place++) {
        bytes[place] ^= 0x10;
        expect_damage(bytes, size, "model a is damaged");
        bytes[place] ^= 0x10;
        expect_damage(bytes, place, "model a is damaged");
    }
}

Test(store, keeps_a_file_of_a_later_version_and_says_so) {
    uint8_t bytes[1024];
    size_t size = put_two(bytes, sizeof bytes);
    bytes[12] = 3;
    expect_damage(bytes, size, "format version 3, and this castor reads 1 to 2");
    cr_expect_str_eq(disk_names('0'), "a.model b.model");
}

Test(store, refuses_a_renamed_file_until_it_is_put_again) {
    uint8_t bytes[1024];
    uint64_t number = 0;
    MUST(file_write("0/c.model", bytes, put_two(bytes, sizeof bytes), 0600));
    store *self = open_as(0);
    FAILS(fetch(&number, self, "c"), CASTOR_IO, "renamed");
    MUST(put(self, "c", 3, BOB));
    expect_upload(self, "c", 3);
    expect_upload(self, "a", 1);
    store_close(self);
}

Test(store, belongs_to_one_daemon_and_one_role) {
    store *self = open_as(0), *second = NULL;
    struct stat about;
    store_config other = {.directory = "0", .role = 1, .parties = 2};
    MUST(put(self, "a", 1, ALICE));
    cr_expect(stat("0", &about) == 0 && !(about.st_mode & (S_IRWXG | S_IRWXO)));
    FAILS(store_open(&second, &other), CASTOR_BUSY, "another daemon is using 0");
    store_close(self);
    FAILS(store_open(&second, &other), CASTOR_INVALID, "belongs to party 0");
}

Test(store, leaves_other_files_alone) {
    MUST(file_make_folder("0", 0700));
    MUST(file_write("0/notes.part", "", 0, 0600));
    store_close(open_as(0));
    cr_expect_str_eq(disk_names('0'), "notes.part");
}

Test(store, takes_no_name_that_is_a_path) {
    store *self = open_as(0);
    const char *names[] = {
        "",       "../a",
        "a/b",    ".a",
        "a b",    "a\n",
        "a.ONNX", "a1234567890123456789012345678901234567890123456789012345678901234"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        FAILS(put(self, names[i], 1, ALICE), CASTOR_INVALID, "a model's name is");
    cr_expect_str_eq(disk_names('0'), "");
    store_close(self);
}

Test(store, gives_a_name_to_the_first_owner_who_commits) {
    store *self = open_as(0);
    store_transaction late;
    MUST(prepare(&late, self, 0, "a", 1, BOB));
    MUST(put(self, "a", 2, ALICE));
    FAILS(store_commit(self, &late), CASTOR_DENIED, "another owner");
    store_end(self, &late);
    FAILS(put(self, "a", 3, BOB), CASTOR_DENIED, "another owner");
    FAILS(store_begin_removal(&late, self, "a", BOB), CASTOR_DENIED, "another owner");
    expect_upload(self, "a", 2);
    cr_expect_str_eq(disk_names('0'), "a.model");
    store_close(self);
}

Test(store, keeps_a_replaced_upload_for_its_lease) {
    store *self = open_as(0);
    store_lease lease;
    uint64_t number = 0;
    MUST(put(self, "a", 1, ALICE));
    MUST(store_borrow(&lease, self, "a", NULL));
    MUST(put(self, "a", 2, ALICE));
    MUST(load(&number, &lease));
    cr_expect_eq(number, 1);
    expect_upload(self, "a", 2);
    cr_expect(status_of(self, 1) == UPLOAD_IN_USE && status_of(self, 2) == UPLOAD_CURRENT);
    store_return(self, &lease);
    cr_expect_eq(status_of(self, 1), UPLOAD_DEAD);
    store_close(self);
}

Test(store, gives_no_decision_that_a_power_cut_could_undo) {
    store *self = open_as(0);
    store_transaction transaction;
    MUST(put(self, "a", 1, ALICE));
    MUST(prepare(&transaction, self, 0, "a", 2, ALICE));
    disk_stop_after("0", 1, EIO);
    FAILS(store_commit(self, &transaction), CASTOR_IO, "cannot sync");
    store_end(self, &transaction);
    cr_expect(status_of(self, 1) == UPLOAD_IN_USE && status_of(self, 2) == UPLOAD_IN_USE);
    disk_restart();
    cr_expect(status_of(self, 1) == UPLOAD_DEAD && status_of(self, 2) == UPLOAD_CURRENT);
    store_close(self);
}

Test(store, ignores_a_decision_that_a_removal_has_overtaken) {
    store *self = open_as(1);
    store_transaction transaction;
    uint8_t asked[UPLOAD_ID_BYTES];
    MUST(prepare(&transaction, self, 1, "a", 1, ALICE));
    cr_expect_eq(store_unresolved(asked, 1, self), 0);
    store_end(self, &transaction);
    cr_assert_eq(store_unresolved(asked, 1, self), 1);
    MUST(store_begin_removal(&transaction, self, "a", ALICE));
    store_end(self, &transaction);
    MUST(store_resolve(self, asked, UPLOAD_CURRENT));
    cr_assert_eq(store_unresolved(asked, 1, self), 1);
    MUST(store_resolve(self, asked, UPLOAD_DEAD));
    cr_expect_str_eq(disk_names('0'), "");
    store_close(self);
}
