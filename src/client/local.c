/* Starts and stops the processes of a local cluster. */
#include "daemon/local.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sodium.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/options.h"
#include "base/pool.h"
#include "base/process/fork.h"
#include "base/util.h"
#include "client/client.h"

enum { START_SECONDS = 120 }; /* opening a GPU can take many */

typedef struct {
    pid_t process; /* or 0 */
    int socket;
} local_daemon;

struct castor_local {
    local_public_keys members;
    local_ports ports;
    key_pair user;
    int lanes;
    local_daemon daemons[MAX_PARTIES + 1];
};

static const char *place_name(const castor_local *self, int place) {
    return role_name(place < self->members.parties ? place : ROLE_DEALER);
}

/* The parties compute at the same time, so they share the cores out. The dealer has half of one
 * party's products to do, and fills the gaps while they wait. */
static char **daemon_environment(region *memory, int parties) {
    size_t count = 0;
    while (environ[count])
        count++;
    char **entries = region_alloc(memory, count + 3, sizeof *entries);
    char threads[48];
    (void)snprintf(threads, sizeof threads, "CASTOR_THREADS=%zu",
                   MAX(pool_threads() / (size_t)parties, 1));
    char *kept = region_text(memory, threads);
    if (!entries || !kept)
        return NULL;
    memcpy((void *)entries, (void *)environ, count * sizeof *entries);
    entries[count++] = LOCAL_VARIABLE "=1";
    if (!getenv("CASTOR_THREADS"))
        entries[count] = kept;
    return entries;
}

/* Ctrl-C reaches the whole process group, but is for the starter to act on. */
static int spawn(pid_t *process, const char *program, char **arguments, char **environment,
                 int socket) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGINT);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &blocked);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&actions);
    int error = posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    if (!error)
        error = posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    if (!error)
        error = posix_spawn(process, program, &actions, &attributes, arguments, environment);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return error;
}

static castor_status launch(castor_local *self, int place, const char *program,
                            char **environment) {
    char index[] = {(char)('0' + place), 0};
    char *party[] = {"castor", "party", LOCAL_FLAG, index, NULL};
    char *dealer[] = {"castor", "dealer", LOCAL_FLAG, NULL};
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
        return FAIL(CASTOR_IO, "cannot start %s: %s", place_name(self, place), strerror(errno));
    pid_t process = 0;
    int error = spawn(&process, program, place < self->members.parties ? party : dealer,
                      environment, pair[1]);
    close(pair[1]);
    if (error) {
        close(pair[0]);
        return FAIL(CASTOR_IO, "cannot start %s as %s: %s", program, place_name(self, place),
                    strerror(error));
    }
    self->daemons[place] = (local_daemon){process, pair[0]};
    return CASTOR_OK;
}

static castor_status launch_all(castor_local *self, const char *program) {
    region memory = {0};
    char **environment = daemon_environment(&memory, self->members.parties);
    castor_status status = environment ? CASTOR_OK : CASTOR_NO_MEMORY;
    for (int place = 0; status == CASTOR_OK && place <= self->members.parties; place++)
        status = launch(self, place, program, environment);
    region_free(&memory);
    return status;
}

static castor_status ended_early(const castor_local *self, int place) {
    return FAIL(CASTOR_NETWORK, "%s ended as it was starting", place_name(self, place));
}

static castor_status hear(castor_local *self, int place) {
    struct pollfd link = {.fd = self->daemons[place].socket, .events = POLLIN};
    local_answer answer;
    if (TEMP_FAILURE_RETRY(poll(&link, 1, START_SECONDS * 1000)) <= 0)
        return FAIL(CASTOR_NETWORK, "%s did not start within %d s", place_name(self, place),
                    START_SECONDS);
    if (!local_receive(link.fd, &answer, sizeof answer))
        return ended_early(self, place);
    self->ports.of[place] = answer.port;
    if (answer.status != CASTOR_OK)
        return FAIL(answer.status, "%s: %.*s", place_name(self, place), ERROR_BYTES, answer.error);
    return CASTOR_OK;
}

static castor_status brief(castor_local *self, int place, const key_pair *key, const char *device) {
    local_setup setup = {
        .members = self->members, .lanes = self->lanes, .dealer = place == self->members.parties};
    if (strlen(device) >= sizeof setup.device)
        return FAIL(CASTOR_INVALID, "a device's name is cpu, cuda, cuda:N or auto");
    memcpy(setup.device, device, strlen(device));
    setup.key = *key;
    bool sent = local_send(self->daemons[place].socket, &setup, sizeof setup);
    key_wipe(&setup.key);
    return sent ? CASTOR_OK : ended_early(self, place);
}

static castor_status start(castor_local *self, key_pair *keys, const char *program,
                           const char *const *devices, size_t device_count) {
    int count = self->members.parties + 1;
    TRY(launch_all(self, program));
    TRY(key_generate(&self->user));
    memcpy(self->members.user, self->user.public_key, KEY_BYTES);
    for (int place = 0; place < count; place++) {
        TRY(key_generate(&keys[place]));
        memcpy(self->members.daemons[place], keys[place].public_key, KEY_BYTES);
    }
    for (int place = 0; place < count; place++) {
        size_t chosen = (size_t)place < device_count ? (size_t)place : 0;
        TRY(brief(self, place, &keys[place], device_count > 0 ? devices[chosen] : "auto"));
    }
    for (int place = 0; place < count; place++)
        TRY(hear(self, place));
    for (int place = 0; place < count; place++)
        if (!local_send(self->daemons[place].socket, &self->ports, sizeof self->ports))
            return ended_early(self, place);
    for (int place = 0; place < count; place++)
        TRY(hear(self, place));
    return CASTOR_OK;
}

static void stop(castor_local *self) {
    for (size_t place = 0; place < COUNT_OF(self->daemons); place++)
        if (self->daemons[place].process > 0)
            kill(self->daemons[place].process, SIGKILL);
    for (size_t place = 0; place < COUNT_OF(self->daemons); place++) {
        if (self->daemons[place].process > 0) {
            (void)TEMP_FAILURE_RETRY(waitpid(self->daemons[place].process, NULL, 0));
            close(self->daemons[place].socket);
        }
    }
    key_wipe(&self->user);
    free(self);
}

castor_status castor_local_start(castor_local **out, const char *program, int parties,
                                 const char *const *devices, size_t device_count) {
    return castor_local_start_with(out, program, parties, devices, device_count, NULL);
}

castor_status castor_local_start_with(castor_local **out, const char *program, int parties,
                                      const char *const *devices, size_t device_count,
                                      const castor_local_options *options) {
    REFUSE_NULL_OUT(out);
    REFUSE_NULL(program);
    if (device_count > 0)
        REFUSE_NULL(devices);
    for (size_t i = 0; i < device_count; i++)
        REFUSE_NULL(devices[i]);
    castor_local_options known;
    TRY(options_read(&known, sizeof known, options));
    TRY(channel_check_lanes(known.lanes));
    TRY(fork_claim_network());
    if (parties < MIN_PARTIES || parties > MAX_PARTIES)
        return FAIL(CASTOR_INVALID, "a cluster has %d to %d parties, not %d", MIN_PARTIES,
                    MAX_PARTIES, parties);
    if (device_count > 1 && device_count != (size_t)parties && device_count != (size_t)parties + 1)
        return FAIL(CASTOR_INVALID, "%zu devices are given for %d parties; give one, or one each",
                    device_count, parties);
    castor_local *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    self->members.parties = parties;
    self->lanes = (int)known.lanes;
    key_pair keys[MAX_PARTIES + 1];
    castor_status status = start(self, keys, program, devices, device_count);
    sodium_memzero(keys, sizeof keys);
    if (status == CASTOR_OK)
        *out = self;
    else
        stop(self);
    return status;
}

void castor_local_stop(castor_local *self) {
    if (self && !fork_inherited_network())
        stop(self);
}

castor_status castor_client_open_local(castor_client **out, const castor_local *cluster) {
    cluster_file *file = NULL;
    REFUSE_NULL_OUT(out);
    REFUSE_NULL(cluster);
    TRY(local_cluster_file(&file, &cluster->members));
    local_set_ports(file, &cluster->ports);
    TRY(client_create(out, file, &cluster->user));
    (*out)->local = true;
    return CASTOR_OK;
}
