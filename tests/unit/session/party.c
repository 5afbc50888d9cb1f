#include "tests/unit/session/party.h"

#include <arpa/inet.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

void expect_failure(castor_status got, castor_status status, const char *words, const char *what) {
    cr_expect(got == status && strstr(castor_error(), words), "%s gave status %d: %s", what, got,
              castor_error());
}

void expect_values(const castor_share *x, const double *expected, size_t count, const char *what) {
    castor_array got;
    cr_expect_eq(castor_open(&got, x, CASTOR_EVERYONE), CASTOR_OK, "%s: %s", what, castor_error());
    bool fits = got.values && castor_shape_count(&got.shape) == (int64_t)count;
    cr_expect(fits, "%s does not have %zu values", what, count);
    for (size_t i = 0; fits && i < count; i++) {
        double margin = got.dtype == CASTOR_FLOAT64 ? 3e-4 * (1 + fabs(expected[i])) : 0;
        fits = fabs(got.values[i] - expected[i]) <= margin;
        cr_expect(fits, "%s: [%zu] is %.7g, not %.7g", what, i, got.values[i], expected[i]);
    }
    castor_array_free(&got);
}

castor_share *floats(castor_session *s, const castor_shape *shape, const double *values) {
    return castor_input(s, 0, CASTOR_FLOAT64, shape, castor_session_party(s) == 0 ? values : NULL);
}

castor_share *integers(castor_session *s, const castor_shape *shape, const double *values) {
    int last = castor_session_parties(s) - 1;
    return castor_input(s, last, CASTOR_INT64, shape,
                        castor_session_party(s) == last ? values : NULL);
}

typedef struct {
    party_program *program;
    const party_setup *setup;
    int party;
    pthread_t thread;
} player;

static const char *device_of(const party_setup *setup, int role) {
    const char *name = setup->devices[MIN(role, 2)];
    return name ? name : "cpu";
}

static void *play(void *context) {
    const player *self = context;
    char key[32];
    snprintf(key, sizeof key, "party%d.key", self->party);
    castor_session_options options = {sizeof options,
                                      .frac_bits = self->setup->frac_bits[self->party]};
    OK(castor_device_open(&options.device, device_of(self->setup, self->party)));
    castor_session *s = NULL;
    castor_status status = castor_session_open(&s, "cluster.ini", key, &options);
    castor_device_close(options.device);
    if (status == CASTOR_OK) {
        self->program(s);
        status = castor_session_close(s);
    }
    if (self->setup->failure)
        cr_expect(status != CASTOR_OK && strstr(castor_error(), self->setup->failure), "%d: %s",
                  status, castor_error());
    else
        OK(status);
    return NULL;
}

static void *deal(void *dealer) {
    OK(castor_daemon_serve(dealer));
    return NULL;
}

/* The sockets stay bound, so that the system gives their ports to no other test. */
static void write_cluster(int *sockets, int parties) {
    char texts[CASTOR_MAX_PARTIES + 1][32];
    const char *addresses[CASTOR_MAX_PARTIES + 1];
    for (int role = 0; role <= parties; role++) {
        struct sockaddr_in at = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
        sockets[role] = socket(AF_INET, SOCK_STREAM, 0);
        setsockopt(sockets[role], SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
        cr_assert_eq(bind(sockets[role], (struct sockaddr *)&at, sizeof at), 0);
        cr_assert_eq(getsockname(sockets[role], (struct sockaddr *)&at, &(socklen_t){sizeof at}),
                     0);
        snprintf(texts[role], sizeof texts[role], "127.0.0.1:%d", ntohs(at.sin_port));
        addresses[role] = texts[role];
    }
    cr_assert_eq(castor_cluster_init(".", addresses, (size_t)parties, texts[parties]), CASTOR_OK);
}

void run_parties(party_program *program, party_setup setup) {
    int parties = setup.parties ? setup.parties : 2;
    int sockets[CASTOR_MAX_PARTIES + 1];
    write_cluster(sockets, parties);
    castor_daemon *dealer = NULL;
    castor_daemon_options options = {sizeof options, CASTOR_SERVE_DEALER,
                                     "cluster.ini",  "dealer.key",
                                     "state",        .device = device_of(&setup, 2)};
    cr_assert_eq(castor_daemon_open(&dealer, &options), CASTOR_OK, "%s", castor_error());
    pthread_t dealing;
    cr_assert_eq(pthread_create(&dealing, NULL, deal, dealer), 0);
    player players[CASTOR_MAX_PARTIES];
    for (int party = 0; party < parties; party++) {
        players[party] = (player){program, &setup, .party = party};
        cr_assert_eq(pthread_create(&players[party].thread, NULL, play, &players[party]), 0);
    }
    for (int party = 0; party < parties; party++)
        pthread_join(players[party].thread, NULL);
    castor_daemon_drain(dealer);
    pthread_join(dealing, NULL);
    castor_daemon_close(dealer);
    for (int role = 0; role <= parties; role++)
        close(sockets[role]);
}
