#include <netinet/in.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/util.h"
#include "net/lane/lane.h"
#include "tests/support/hosts.h"

static host *client, *server;

static void open_two(void) {
    client = host_open(ROLE_USER, NULL);
    server = host_open(1, NULL);
}

TestSuite(listener, .init = open_two, .fini = hosts_close, .timeout = 90);

static void expect_working(host *to) {
    link_ends ends = hosts_link(client, to, 0);
    char got = 0;
    MUST(channel_write(ends.near, "x", 1, true));
    MUST(channel_read(ends.far, &got, 1));
    cr_expect_eq(got, 'x');
}

static void expect_dial(const net_peer *entry, dial_result expected, const char *words) {
    channel *link = NULL;
    dial_result result = DIAL_CONNECTED;
    EXPECT_FAILURE(channel_dial(&link, &result, client->group, &client->key, entry, 1),
                   CASTOR_NETWORK, words);
    cr_expect(result == expected && !link);
    host_reset(client, CASTOR_OK);
}

Test(listener, answers_at_a_host_name) {
    expect_working(host_open(0, "LocalHost:0"));
}

Test(listener, answers_on_ipv6) {
    int probe = socket(AF_INET6, SOCK_STREAM, 0);
    struct sockaddr_in6 own = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    bool usable = probe >= 0 && bind(probe, (struct sockaddr *)&own, sizeof own) == 0;
    close(probe);
    if (!usable)
        cr_skip_test("this host has no IPv6 loopback");
    expect_working(host_open(0, "[::1]:0"));
}

Test(listener, says_why_it_cannot_listen) {
    listener *second = NULL;
    listener_config config = {.address = server->entry.address};
    EXPECT_FAILURE(listener_open(&second, &config), CASTOR_NETWORK, "Address in use");
    MUST(address_parse(&config.address, "192.0.2.1:7700"));
    EXPECT_FAILURE(listener_open(&second, &config), CASTOR_NETWORK, "use --listen");
}

Test(listener, a_caller_learns_of_a_wrong_key_or_a_closed_port) {
    net_peer entry = server->entry;
    memcpy(entry.public_key, client->key.public_key, KEY_BYTES);
    expect_dial(&entry, DIAL_WRONG_KEY, "has the wrong key");
    close(tcp_listen(&entry.address.port));
    expect_dial(&entry, DIAL_UNREACHABLE, "party 1 at 127.0.0.1:");
}

typedef struct {
    int listening;
    const char *reply;
} impostor;

static void *impersonate(void *context) {
    const impostor *self = context;
    int caller = accept(self->listening, NULL, NULL);
    send(caller, self->reply, 9, 0);
    for (char ignored[64]; recv(caller, ignored, sizeof ignored, 0) > 0;)
        continue;
    close(caller);
    return NULL;
}

static void expect_impostor(const char *reply, dial_result expected, const char *words) {
    net_peer entry = server->entry;
    impostor other = {tcp_listen(&entry.address.port), reply};
    pthread_t thread;
    pthread_create(&thread, NULL, impersonate, &other);
    expect_dial(&entry, expected, words);
    pthread_join(thread, NULL);
    close(other.listening);
}

Test(listener, a_caller_learns_of_another_version_or_another_program) {
    expect_impostor("castor\x63\0\0", DIAL_OTHER_VERSION, "its protocol is 99");
    expect_impostor("castor\1\0\0", DIAL_OTHER_VERSION, "is 1 and ours is 3; upgrade it");
    expect_impostor("SSH-2.0-x", DIAL_UNREACHABLE, "is not castor");
}

Test(listener, tells_another_version_its_own) {
    int caller = tcp_connect(server->entry.address.port);
    char greeting[8 + NOISE_FIRST_BYTES] = "castor\1", reply[9];
    send(caller, greeting, sizeof greeting, 0);
    cr_assert_eq(recv(caller, reply, sizeof reply, MSG_WAITALL), sizeof reply);
    cr_expect(reply[6] == PROTOCOL_VERSION && reply[8] == 0);
    close(caller);
}

Test(listener, a_stranger_is_denied_and_never_served) {
    key_pair stranger;
    MUST(key_generate(&stranger));
    channel *link = NULL;
    castor_status status = channel_dial(&link, NULL, client->group, &stranger, &server->entry, 1);
    EXPECT_FAILURE(status == CASTOR_OK ? channel_read(link, &(char){0}, 1) : status, CASTOR_DENIED,
                   "not in its cluster file");
    cr_expect_neq(sem_trywait(&server->arrived), 0);
}

static bool is_hung_up(int caller, int milliseconds) {
    return poll(&(struct pollfd){.fd = caller, .events = POLLRDHUP}, 1, milliseconds) == 1;
}

/* A port that opens before restore_limit has so much room in each stage of the handshake. */
static struct rlimit limit_room(size_t room) {
    struct rlimit files;
    cr_assert_eq(getrlimit(RLIMIT_NOFILE, &files), 0);
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){8 * room, files.rlim_max}), 0);
    return files;
}

static void restore_limit(struct rlimit files) {
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &files), 0);
}

static host *open_with_room(size_t room) {
    struct rlimit files = limit_room(room);
    host *opened = host_open(2, NULL);
    restore_limit(files);
    return opened;
}

/* Stops before the last message of the handshake. */
static int begin_handshake(const host *daemon) {
    uint8_t first[PREAMBLE_BYTES + NOISE_FIRST_BYTES] = "castor\3";
    uint8_t reply[PREAMBLE_BYTES + 1 + NOISE_SECOND_BYTES + OFFER_BYTES];
    noise state;
    noise_start(&state, &client->key, &client->key, daemon->key.public_key, first, PREAMBLE_BYTES);
    cr_assert(noise_write(first + PREAMBLE_BYTES, &state, NULL, 0));
    int caller = tcp_connect(daemon->entry.address.port);
    send(caller, first, sizeof first, 0);
    cr_assert_eq(recv(caller, reply, sizeof reply, MSG_WAITALL), sizeof reply);
    return caller;
}

Test(listener, a_caller_that_must_make_room_is_told_that_the_queue_is_full) {
    enum { ROOM = 8, CROWD = ROOM + 4 };
    host *daemon = open_with_room(ROOM);
    int crowd[CROWD];
    for (int i = 0; i < CROWD; i++)
        crowd[i] = begin_handshake(daemon);
    uint8_t said[FRAME_HEADER_BYTES + 1];
    cr_expect_eq(recv(crowd[0], said, sizeof said, MSG_WAITALL), FRAME_HEADER_BYTES);
    cr_expect_arr_eq(said, "\0\0\0\4", FRAME_HEADER_BYTES);
    for (int i = 0; i < CROWD; i++)
        close(crowd[i]);
}

enum { BURST = 200 };

typedef struct {
    const net_peer *daemon;
    pthread_barrier_t start;
    atomic_int served, told_full;
} burst;

static bool admit_anyone(void *context, net_peer *out, const uint8_t public_key[KEY_BYTES]) {
    (void)context, (void)public_key;
    *out = client->entry;
    return true;
}

static void greet(void *context, channel *caller) {
    (void)context;
    channel_close(caller, channel_write(caller, "x", 1, true));
}

static void *call_in_burst(void *context) {
    burst *self = context;
    channel_group *group = NULL;
    channel *link = NULL;
    castor_status status = channel_group_create(&group, ROLE_USER);
    pthread_barrier_wait(&self->start);
    if (status == CASTOR_OK)
        status = channel_dial(&link, NULL, group, &client->key, self->daemon, 1);
    if (status == CASTOR_OK)
        status = channel_read(link, &(char){0}, 1);
    self->served += status == CASTOR_OK;
    if (status == CASTOR_BUSY && strstr(castor_error(), "queue is full"))
        self->told_full++;
    else if (status != CASTOR_OK)
        cr_log_error("%s", castor_error());
    channel_group_close(group, status);
    return NULL;
}

/* Gives how many were served, with `room` in each stage of the handshake. */
static int run_burst(size_t room) {
    struct rlimit files = limit_room(room);
    net_peer entry = server->entry;
    listener *port = NULL;
    MUST(listener_open(&port, &(listener_config){address_loopback(0), &server->key, 1, admit_anyone,
                                                 greet, NULL, 1}));
    restore_limit(files);
    entry.address = address_loopback(listener_port(port));
    burst all = {.daemon = &entry};
    pthread_t threads[BURST];
    pthread_barrier_init(&all.start, NULL, BURST);
    for (int i = 0; i < BURST; i++)
        pthread_create(&threads[i], NULL, call_in_burst, &all);
    for (int i = 0; i < BURST; i++)
        pthread_join(threads[i], NULL);
    listener_close(port);
    cr_expect_eq(all.served + all.told_full, BURST);
    return all.served;
}

Test(listener, a_burst_of_callers_is_served_or_told_that_the_queue_is_full) {
    cr_expect_eq(run_burst(BURST), BURST);
    cr_expect_gt(run_burst(4), 0);
}

Test(listener, idle_slow_and_garbled_callers_starve_no_one) {
    enum { CROWD = 400 };
    server = open_with_room(128);
    int crowd[CROWD];
    link_ends earlier = hosts_link(client, server, 0);
    uint8_t *noise_bytes = pattern(200, 1);
    for (int i = 0; i < CROWD; i++) {
        crowd[i] = tcp_connect(server->entry.address.port);
        if (i % 4 > 1)
            send(crowd[i], "castor\3\0", 8, MSG_NOSIGNAL);
        if (i % 2)
            send(crowd[i], noise_bytes, i % 8 > 4 ? 200 : 5, MSG_NOSIGNAL);
        if (i % 50 == 49)
            expect_working(server);
    }
    cr_expect(is_hung_up(crowd[0], 1000 * HANDSHAKE_SECONDS / 2), "the oldest has made room");
    MUST(channel_write(earlier.near, "x", 1, true));
    MUST(channel_read(earlier.far, noise_bytes, 1));
    for (int i = 0; i < CROWD; i++)
        close(crowd[i]);
    free(noise_bytes);
}
