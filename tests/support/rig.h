/* A whole cluster inside the test's process: real daemons on loopback, each on a thread, with their
 * stores in the folders "0", "1", ... and the dealer's last. */
#ifndef CASTOR_TESTS_SUPPORT_RIG_H
#define CASTOR_TESTS_SUPPORT_RIG_H

#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "client/client.h"
#include "daemon/daemon.h"
#include "daemon/local.h"
#include "tests/support/folder.h"

#define MUST(call) cr_assert_eq((call), CASTOR_OK, "%s", castor_error())
#define FAILS(call, status, words)                                                        \
    do {                                                                                  \
        castor_status got = (call);                                                       \
        cr_assert(got == (status) && strstr(castor_error(), words), "status %d: %s", got, \
                  castor_error());                                                        \
    } while (0)

enum { RIG_CLIENTS = 4 };

typedef struct {
    castor_daemon_options options; /* for every daemon, from its next start */
    local_public_keys members;
    key_pair keys[MAX_PARTIES + 1], user;
    castor_daemon *daemons[MAX_PARTIES + 1];
    pthread_t threads[MAX_PARTIES + 1];
    local_ports ports;
    castor_client *client; /* an owner and a client, while the daemons run */
    struct {
        const char *name;
        key_pair key;
    } others[RIG_CLIENTS];
    int other_count;
} rig;

/* Makes the keys, which last across restarts. */
void rig_create(rig *out, int parties);
/* Before the start: a further user, who is only a client. */
void rig_add_client(rig *self, const char *name);
void rig_start(rig *self);
void rig_stop(rig *self);

/* Stops one daemon, and starts it again on the same port. */
void rig_restart(rig *self, int place);

/* Waits until `condition` holds. */
#define EVENTUALLY(condition)                                                \
    for (double deadline = clock_seconds() + 60; !(condition); usleep(1000)) \
    cr_assert_lt(clock_seconds(), deadline, "never: %s", #condition)

int rig_jobs_in_hand(rig *self, int place);

/* A daemon's load, once no job runs there. */
capacity_load rig_idle_load(rig *self, int place);

/* One more client. */
castor_client *rig_client(rig *self);
castor_client *rig_client_named(rig *self, const char *name);

/* Puts y = relu(x) * factor for rows of `width`, with the factors as secret weights. */
castor_status rig_put(rig *self, const char *name, int64_t width, double factor);

/* Puts a model for streams, whose output y is the sum of all its inputs x so far. */
castor_status rig_put_running_sum(rig *self, const char *name, int64_t width);

/* Rows of `width` that hold first, first + step, first + 2 step, ... */
castor_array rig_input(int64_t rows, int64_t width, double first, double step);

/* Runs such a model, and finds its factor. */
castor_status rig_factor(double *factor, rig *self, const char *name, int64_t width);

#endif
