#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/util.h"
#include "net/connection/handshake.h"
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
    int door;
    const char *reply;
} impostor;

static void *impersonate(void *context) {
    const impostor *self = context;
    int caller = accept(self->door, NULL, NULL);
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
    close(other.door);
}

Test(listener, a_caller_learns_of_another_version_or_another_program) {
    expect_impostor("castor\x63\0\0", DIAL_OTHER_VERSION, "its protocol is 99");
    expect_impostor("SSH-2.0-x", DIAL_UNREACHABLE, "is not castor");
}

Test(listener, tells_another_version_its_own) {
    int caller = tcp_connect(server->entry.address.port);
    char greeting[8 + NOISE_FIRST_BYTES] = "castor\x63", reply[9];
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

Test(listener, idle_slow_and_garbled_callers_starve_no_one) {
    enum { CROWD = 400 };
    int crowd[CROWD];
    link_ends earlier = hosts_link(client, server, 0);
    uint8_t *noise_bytes = pattern(200, 1);
    for (int i = 0; i < CROWD; i++) {
        crowd[i] = tcp_connect(server->entry.address.port);
        if (i % 4 > 1)
            send(crowd[i], "castor\1\0", 8, MSG_NOSIGNAL);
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
