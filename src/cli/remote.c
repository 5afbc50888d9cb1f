#include "cli/remote.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>

#include "cli/options.h"
#include "cli/output/report.h"

enum { BAR_WIDTH = 24 };

/* The handler may run on any thread. It counts itself in `handlers` while it uses the client. */
static _Atomic(castor_client *) watched;
static atomic_int handlers, caught;

static void on_signal(int number) {
    caught = number;
    handlers++;
    castor_client *client = watched;
    if (client)
        castor_client_interrupt(client);
    handlers--;
}

static void show_progress(void *context, castor_stage stage, double done) {
    (void)context;
    static const char *const doing[] = {[CASTOR_UPLOADING] = "uploading",
                                        [CASTOR_WAITING] = "waiting for the cluster",
                                        [CASTOR_COMPUTING] = "computing",
                                        [CASTOR_MEETING] = "waiting for the job's other users",
                                        [CASTOR_MATCHING] = "matching ids"};
    if (stage == CASTOR_WAITING || stage == CASTOR_MEETING) {
        progress("%s", doing[stage]);
        return;
    }
    char bar[BAR_WIDTH + 1] = {0};
    for (int i = 0; i < BAR_WIDTH; i++)
        bar[i] = i + 1 <= done * BAR_WIDTH ? '#' : '.';
    progress("%s [%s] %3.0f%%", doing[stage], bar, 100 * done);
}

/* A second signal ends the program at once. */
void remote_catch_signals(bool catching) {
    struct sigaction action = {.sa_handler = catching ? on_signal : SIG_DFL,
                               .sa_flags = SA_RESTART | SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

static void watch(castor_client *client) {
    castor_client_on_progress(client, show_progress, NULL);
    /* The parties would see how long we take over the outputs, and so whether we accept them. */
    castor_client_keep_connections(client, false);
    watched = client;
    remote_catch_signals(true);
}

int remote_open(castor_client **out, const call *self) {
    const char *cluster = NULL, *key = NULL;
    *out = NULL;
    STEP(call_require(&cluster, self, &option_cluster));
    STEP(call_require(&key, self, &option_key));
    int replica = CASTOR_ANY_REPLICA;
    STEP(call_number(&replica, self, &option_replica, 0, CASTOR_MAX_REPLICAS - 1));
    STEP(checked(castor_client_open(out, cluster, key)));
    int status = checked(castor_client_use_replica(*out, replica));
    if (status == 0) {
        watch(*out);
    } else {
        castor_client_close(*out);
        *out = NULL;
    }
    return status;
}

int remote_open_local(castor_client **out, const castor_local *cluster) {
    STEP(checked(castor_client_open_local(out, cluster)));
    watch(*out);
    return 0;
}

void remote_close(castor_client *client) {
    watched = NULL;
    while (handlers)
        sched_yield();
    castor_client_close(client);
}

int remote_do(const call *self, int (*action)(castor_client *client, const call *self)) {
    castor_client *client = NULL;
    STEP(remote_open(&client, self));
    int status = action(client, self);
    remote_close(client);
    return status;
}

bool remote_interrupted(void) {
    return caught != 0;
}

void remote_pass_on_signal(void) {
    if (caught)
        raise(caught);
}
