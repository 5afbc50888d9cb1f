/* `castor party` and `castor dealer`. */
#include <ctype.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "castor/daemon.h"
#include "cli/options.h"
#include "cli/output/report.h"

enum { MOST_JOBS = 64, LONGEST_QUEUE = 1024 };

static const option option_state = {
    .name = "state", .value = "DIR", .help = "where models are stored; made if it is missing"};
static const option option_device = {.name = "device",
                                     .value = "DEV",
                                     .help = "cpu, cuda, cuda:N or auto (the default)",
                                     .choices = "auto cpu cuda"};
static const option option_listen = {.name = "listen",
                                     .value = "HOST:PORT",
                                     .help = "listen here, not at the cluster file's address"};
static const option option_memory = {.name = "memory",
                                     .value = "SIZE",
                                     .help = "for models and jobs, as in 8G (default 3/4 of all)"};
static const option option_jobs = {
    .name = "jobs", .value = "N", .help = "how many jobs run at once (default 4)"};
static const option option_queue = {
    .name = "queue", .value = "N", .help = "how many more may wait at party 0 (default 64)"};
static const option option_own_replica = {
    .name = "replica", .value = "K", .help = "serve at the K-th of its addresses (default 0)"};

static const option option_metrics = {
    .name = "metrics", .value = "HOST:PORT", .help = "serve /metrics, /healthz and /readyz here"};

static castor_daemon *serving;

static void on_signal(int number) {
    if (number == SIGHUP)
        castor_daemon_reload(serving);
    else
        castor_daemon_drain(serving);
}

static void log_line(void *context, const char *line) {
    (void)context;
    char stamp[32] = "";
    struct tm parts;
    /* systemd's journal adds the time itself. */
    if (!getenv("JOURNAL_STREAM") && gmtime_r(&(time_t){time(NULL)}, &parts))
        strftime(stamp, sizeof stamp, "%Y-%m-%dT%H:%M:%SZ ", &parts);
    fprintf(stderr, "%s%s\n", stamp, line);
}

/* K, M, G and T are powers of 1000, as in all that castor prints; Ki and so on are of 1024. */
static int read_memory(uint64_t *out, const char *text) {
    if (!text)
        return 0;
    static const char prefixes[] = "KMGT";
    char *unit = NULL;
    double bytes = strtod(text, &unit);
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    if (prefix) {
        bool binary = *++unit == 'i';
        unit += binary;
        for (const char *each = prefixes; each <= prefix; each++)
            bytes *= binary ? 1024 : 1000;
    }
    if ((*unit && strcasecmp(unit, "B") != 0) || !(bytes >= 1e6 && bytes < 1e18))
        return refuse("--memory takes a size of 1M or more, such as 500M or 8G, not '%s'", text);
    *out = (uint64_t)bytes;
    return 0;
}

static int read_options(castor_daemon_options *out, const call *self) {
    out->device = call_text(self, &option_device);
    out->listen = call_text(self, &option_listen);
    out->metrics = call_text(self, &option_metrics);
    out->log = report_is_quiet() ? NULL : log_line;
    STEP(call_require(&out->cluster_file, self, &option_cluster));
    STEP(call_require(&out->key_file, self, &option_key));
    STEP(call_require(&out->state_directory, self, &option_state));
    STEP(call_number(&out->jobs, self, &option_jobs, 1, MOST_JOBS));
    STEP(call_number(&out->queue, self, &option_queue, 1, LONGEST_QUEUE));
    int lanes = 0;
    STEP(call_number(&lanes, self, &option_lanes, 1, CASTOR_MAX_LANES));
    out->lanes = lanes;
    int replica = 0;
    STEP(call_number(&replica, self, &option_own_replica, 0, CASTOR_MAX_REPLICAS - 1));
    out->replica = replica;
    return read_memory(&out->memory_bytes, call_text(self, &option_memory));
}

static int serve(const call *self, castor_daemon_kind kind) {
    castor_daemon_options options = {.size = sizeof options, .kind = kind};
    STEP(read_options(&options, self));
    signal(SIGPIPE, SIG_IGN); /* a reader of the log may go away */

    /* The signals wait whenever there is no daemon to take them. */
    static const int numbers[] = {SIGHUP, SIGINT, SIGTERM, 0};
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    for (const int *each = numbers; *each; each++)
        sigaddset(&action.sa_mask, *each);
    pthread_sigmask(SIG_BLOCK, &action.sa_mask, NULL);
    STEP(checked(castor_daemon_open(&serving, &options)));
    for (const int *each = numbers; *each; each++)
        sigaction(*each, &action, NULL);
    pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, NULL);

    int status = checked(castor_daemon_serve(serving));
    for (const int *each = numbers; *each; each++)
        signal(*each, SIG_IGN);
    castor_daemon_close(serving);
    return status;
}

static int serve_party(const call *self) {
    return serve(self, CASTOR_SERVE_PARTY);
}

static int serve_dealer(const call *self) {
    return serve(self, CASTOR_SERVE_DEALER);
}

static const char details[] =
    "The daemon finds its own entry in the cluster file by its key, and logs to\n"
    "standard error. SIGHUP reloads the users. SIGTERM lets the jobs in hand finish,\n"
    "then exits with status 0.";

const command party_command = {
    .name = "party",
    .summary = "Serve as a party, which computes on shares",
    .details = details,
    .example = "castor party --cluster cluster.ini --key party0.key --state state0",
    .options = {&option_cluster, &option_key, &option_state, &option_device, &option_listen,
                &option_memory, &option_jobs, &option_queue, &option_lanes, &option_own_replica,
                &option_metrics},
    .run = serve_party,
};

const command dealer_command = {
    .name = "dealer",
    .summary = "Serve as the dealer, which hands out correlated randomness",
    .details = details,
    .example = "castor dealer --cluster cluster.ini --key dealer.key --state dealer-state",
    .options = {&option_cluster, &option_key, &option_state, &option_device, &option_listen,
                &option_memory, &option_jobs, &option_lanes, &option_own_replica, &option_metrics},
    .run = serve_dealer,
};
