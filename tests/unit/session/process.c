/* The library in a program's process: forks, signals and limits. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "party.h"

SCRATCH_SUITE(process);

/* Enough words for the pool to share a copy out. */
#define LARGE SHAPED(1 << 20)

typedef struct {
    castor_session *session;
    castor_share *share;
    castor_client *client;
    castor_daemon *daemon;
    castor_device *device;
    castor_tensor *tensor;
} objects;

static const castor_daemon_options dealer = {sizeof dealer, CASTOR_SERVE_DEALER, "cluster.ini",
                                             "dealer.key",  "other-state",       .device = "cpu"};

static bool blames_the_fork(castor_status status) {
    return status == CASTOR_INVALID && strstr(castor_error(), "fork");
}

static bool copies_a_tensor(castor_device *device, castor_tensor **kept) {
    castor_tensor *copy = NULL;
    bool done = castor_tensor_empty(kept, LARGE, device) == CASTOR_OK &&
                castor_tensor_fill_(*kept, 7) == CASTOR_OK &&
                castor_tensor_to(&copy, *kept, device) == CASTOR_OK;
    castor_tensor_free(copy);
    return done;
}

/* Criterion cannot report from a fork, so this gives the number of the first check that fails. */
static int first_failure_in_the_child(objects old) {
    objects new = {0};
    castor_array values;
    castor_listing *listing = NULL;
    castor_health *health = NULL;
    castor_local *local = NULL;
    int step = 1;
#define CHECK(condition) \
    step++;              \
    if (!(condition))    \
    return step - 1
    CHECK(blames_the_fork(castor_share_status(castor_relu(old.share))));
    CHECK(blames_the_fork(castor_share_status(floats(old.session, SHAPED(1), NUMBERS(1)))));
    CHECK(blames_the_fork(castor_open(&values, old.share, 0)));
    CHECK(blames_the_fork(castor_session_barrier(old.session)));
    CHECK(blames_the_fork(castor_client_list(&listing, old.client)));
    CHECK(blames_the_fork(castor_client_status(&health, old.client)));
    CHECK(blames_the_fork(castor_client_remove(old.client, "m")));
    CHECK(blames_the_fork(castor_daemon_serve(old.daemon)));
    CHECK(blames_the_fork(castor_tensor_fill_(old.tensor, 0)));
    CHECK(blames_the_fork(castor_session_open(&new.session, "cluster.ini", "party0.key", NULL)));
    CHECK(blames_the_fork(castor_client_open(&new.client, "cluster.ini", "admin.key")));
    CHECK(blames_the_fork(castor_daemon_open(&new.daemon, &dealer)));
    CHECK(blames_the_fork(castor_local_start(&local, "/bin/false", 2, NULL, 0)));
    CHECK(castor_device_open(&new.device, "cpu") == CASTOR_OK);
    CHECK(copies_a_tensor(new.device, &new.tensor));
    castor_share_free(old.share);
    CHECK(blames_the_fork(castor_session_close(old.session)));
    castor_client_cancel(old.client);
    castor_client_close(old.client);
    castor_daemon_close(old.daemon);
    castor_tensor_free(old.tensor);
    castor_device_close(old.device);
    return 0;
}

static int exit_status_of(pid_t child) {
    int how = -1;
    cr_expect_eq(waitpid(child, &how, 0), child);
    return WIFEXITED(how) ? WEXITSTATUS(how) : -WTERMSIG(how);
}

static void fork_with(objects held) {
    OK(castor_client_open(&held.client, "cluster.ini", "admin.key"));
    OK(castor_daemon_open(&held.daemon, &dealer));
    OK(castor_device_open(&held.device, "cpu"));
    cr_expect(copies_a_tensor(held.device, &held.tensor));
    pid_t child = fork();
    if (child == 0) {
        alarm(30);
        _exit(first_failure_in_the_child(held));
    }
    int status = exit_status_of(child);
    cr_expect_eq(status, 0, "the child ended with %d", status);
    OK(castor_tensor_fill_(held.tensor, 1));
    castor_tensor_free(held.tensor);
    castor_device_close(held.device);
    castor_daemon_close(held.daemon);
    castor_client_close(held.client);
}

PARTY_TEST(process, a_fork_gets_errors_and_its_parent_goes_on, .parties = 2) {
    castor_share *x = castor_relu(floats(s, SHAPED(2), NUMBERS(-1, 2)));
    if (castor_session_party(s) == 0)
        fork_with((objects){.session = s, .share = x});
    HOLDS(castor_mul(x, x), 0, 4);
}

static void square(castor_session *s) {
    castor_share *x = floats(s, SHAPED(1), NUMBERS(3));
    HOLDS(castor_mul(x, x), 9);
}

Test(process, signals_and_the_descriptor_limit_stay_as_they_were) {
    struct rlimit files;
    cr_assert_eq(getrlimit(RLIMIT_NOFILE, &files), 0);
    rlim_t chosen = files.rlim_cur = MIN(files.rlim_max - 1, 500);
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &files), 0);
    struct sigaction before[NSIG] = {0}, after;
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &before[number]);

    run_parties(square, (party_setup){0});

    cr_expect(getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur == chosen);
    for (int number = 1; number < NSIG; number++)
        if (sigaction(number, NULL, &after) == 0)
            cr_expect(after.sa_handler == before[number].sa_handler, "signal %d", number);
}
