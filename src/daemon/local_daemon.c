/* One daemon of a local cluster. A thread that is never joined waits for the starter to go. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/daemon.h"
#include "daemon/local.h"

castor_status local_cluster_file(cluster_file **out, const local_public_keys *keys) {
    cluster_member members[MAX_PARTIES + 2] = {0};
    int parties = keys->parties;
    for (int place = 0; place <= parties; place++) {
        members[place].role = place < parties ? place : ROLE_DEALER;
        /* A cluster file must have distinct ports. */
        members[place].address = address_loopback((uint16_t)(place + 1));
        memcpy(members[place].public_key, keys->daemons[place], KEY_BYTES);
    }
    members[parties + 1] =
        (cluster_member){.role = ROLE_USER, .name = "local", .rights = RIGHT_OWNER | RIGHT_CLIENT};
    memcpy(members[parties + 1].public_key, keys->user, KEY_BYTES);
    char *text = NULL;
    TRY(cluster_format(&text, members, (size_t)parties + 2));
    castor_status status = cluster_parse(out, text, "the local cluster");
    free(text);
    if (status == CASTOR_OK)
        local_set_ports(*out, &(local_ports){0});
    return status;
}

void local_set_ports(cluster_file *cluster, const local_ports *ports) {
    for (int place = 0; place <= cluster->parties; place++)
        cluster->daemons[place].address.port = ports->of[place];
}

bool local_send(int socket, const void *message, size_t bytes) {
    return TEMP_FAILURE_RETRY(send(socket, message, bytes, MSG_NOSIGNAL)) == (ssize_t)bytes;
}

bool local_receive(int socket, void *message, size_t bytes) {
    return TEMP_FAILURE_RETRY(recv(socket, message, bytes, MSG_TRUNC)) == (ssize_t)bytes;
}

bool castor_local_requested(int argc, char **argv) {
    return argc >= 3 && strcmp(argv[2], LOCAL_FLAG) == 0 &&
           (strcmp(argv[1], "party") == 0 || strcmp(argv[1], "dealer") == 0) &&
           getenv(LOCAL_VARIABLE);
}

/* A job may be in the middle of a long kernel, and nothing here is worth saving. The socket closes
 * with the starter, unless a fork of the starter still holds it. */
static void *die_with_starter(void *unused) {
    enum { LOOK_MILLISECONDS = 250 };
    pid_t parent = getppid();
    struct pollfd link = {.fd = STDIN_FILENO, .events = POLLIN};
    while (poll(&link, 1, LOOK_MILLISECONDS) <= 0 && getppid() == parent)
        continue;
    kill(getpid(), SIGKILL);
    return unused;
}

static castor_status start_daemon(castor_daemon **out, local_setup *setup) {
    cluster_file *cluster = NULL;
    castor_daemon_options options = {.kind =
                                         setup->dealer ? CASTOR_SERVE_DEALER : CASTOR_SERVE_PARTY,
                                     .device = setup->device,
                                     .lanes = setup->lanes};
    TRY(local_cluster_file(&cluster, &setup->members));
    TRY(daemon_create(out, cluster, &setup->key, &options));
    return daemon_listen(*out);
}

static castor_status answer(castor_status status, const castor_daemon *daemon) {
    local_answer message = {.status = status,
                            .port = status == CASTOR_OK ? daemon->address.port : 0};
    if (status != CASTOR_OK)
        (void)snprintf(message.error, sizeof message.error, "%s", castor_error());
    return local_send(STDIN_FILENO, &message, sizeof message) ? CASTOR_OK : CASTOR_IO;
}

static castor_status serve(castor_daemon **daemon) {
    local_setup setup;
    local_ports ports;
    pthread_t watcher;
    if (!local_receive(STDIN_FILENO, &setup, sizeof setup))
        return FAIL(CASTOR_INVALID, "only castor_local_start can start a local daemon");
    castor_status status = start_daemon(daemon, &setup);
    sodium_memzero(&setup, sizeof setup);
    TRY(answer(status, *daemon));
    TRY(status);
    if (!local_receive(STDIN_FILENO, &ports, sizeof ports))
        return FAIL(CASTOR_CANCELLED, "the local cluster did not start");
    /* No one who knows a key calls before the next answer. */
    local_set_ports((*daemon)->cluster, &ports);
    if (pthread_create(&watcher, NULL, die_with_starter, NULL) != 0)
        status = FAIL(CASTOR_NO_MEMORY, "cannot start a thread");
    TRY(answer(status, *daemon));
    TRY(status);
    return castor_daemon_serve(*daemon);
}

castor_status castor_local_serve(void) {
    castor_daemon *daemon = NULL;
    /* Started as /proc/self/exe, it would be listed as "exe". */
    (void)prctl(PR_SET_NAME, "castor");
    castor_status status = serve(&daemon);
    castor_daemon_close(daemon);
    return status;
}
