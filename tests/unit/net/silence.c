/* Telling a dead peer from a slow one. All the waits overlap, in one test. */
#include <sys/socket.h>
#include <unistd.h>

#include "base/util.h"
#include "net/channel_state.h"
#include "relay.h"

TestSuite(silence, .fini = hosts_close, .timeout = 90);

static void expect_no_answer(host *caller) {
    net_peer mute = caller->entry;
    int listening = tcp_listen(&mute.address.port);
    channel *link = NULL;
    EXPECT_FAILURE(channel_dial(&link, NULL, caller->group, &caller->key, &mute, 1), CASTOR_NETWORK,
                   "no answer within");
    close(listening);
}

Test(silence, a_frozen_peer_is_dead_but_a_busy_peer_or_a_slow_link_is_not) {
    host *one = host_open(0, NULL), *other = host_open(1, NULL);
    host *watcher = host_open(2, NULL), *frozen = host_open(3, NULL);
    relay cut = {0}, slow = {.action = TAMPER_TRICKLE};
    link_ends dead = relay_link(&cut, watcher, frozen), busy = hosts_link(one, other, 0);
    link_ends far_away = relay_link(&slow, one, other);
    host *wide = host_open_with_lanes(5, NULL, 2), *narrowed = host_open_with_lanes(6, NULL, 2);
    relay one_lane = {.lane = 2};
    link_ends partly = relay_link(&one_lane, wide, narrowed);
    MUST(channel_open_lanes(&(int){0}, partly.near, 60));
    int idle_caller = tcp_connect(one->entry.address.port);
    uint8_t *data = pattern(WINDOW_BYTES, 1);
    MUST(channel_write(busy.near, data, WINDOW_BYTES, true));
    MUST(channel_write(far_away.near, data, 2 * (size_t)FRAME_MAX_DATA, true));
    double start = clock_seconds();
    cut.frozen = one_lane.frozen = true;

    expect_no_answer(host_open(4, NULL));
    EXPECT_FAILURE(channel_read(dead.near, &(char){0}, 1), CASTOR_NETWORK, "party 3 is frozen");
    cr_expect_lt(clock_seconds() - start, 30);
    EXPECT_FAILURE(channel_read(partly.near, &(char){0}, 1), CASTOR_NETWORK, "is frozen");
    char reply[PREAMBLE_BYTES + 2];
    cr_expect_eq(recv(idle_caller, reply, sizeof reply, MSG_WAITALL), PREAMBLE_BYTES + 1);
    cr_expect_eq(reply[PREAMBLE_BYTES], REPLY_BUSY, "it has been hung up on");

    expect_bytes(far_away.far, data, 2 * (size_t)FRAME_MAX_DATA, FRAME_MAX_DATA);
    cr_expect_gt(clock_seconds() - start, SILENT_SECONDS + 2);
    expect_bytes(busy.far, data, WINDOW_BYTES, WINDOW_BYTES);
    MUST(channel_group_check(one->group));
    host_reset(one, CASTOR_OK);
    relay_close(&slow);
    relay_close(&cut);
    relay_close(&one_lane);
    close(idle_caller);
    free(data);
}
