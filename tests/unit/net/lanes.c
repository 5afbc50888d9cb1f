#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "base/util.h"
#include "net/channel_poll.h"
#include "net/channel_state.h"
#include "relay.h"

enum { LANES = 3, SOME_FRAMES = 4 * LANES * FRAME_MAX_DATA + 5 };

static host *one, *other;

static void open_two(void) {
    one = host_open_with_lanes(0, NULL, LANES);
    other = host_open_with_lanes(1, NULL, LANES);
}

TestSuite(lanes, .init = open_two, .fini = hosts_close, .timeout = 90);

static link_ends with_lanes(link_ends ends, int expected) {
    int near = 0, far = 0;
    MUST(channel_open_lanes(&near, ends.near, 60));
    MUST(channel_open_lanes(&far, ends.far, 60));
    cr_assert(near == expected && far == expected, "%d and %d, not %d", near, far, expected);
    return ends;
}

static void expect_carried(channel *from, channel *to, size_t bytes) {
    uint8_t *data = pattern(bytes, (unsigned)bytes);
    MUST(channel_write(from, data, bytes, true));
    expect_bytes(to, data, bytes, 50001);
    free(data);
}

static void close_all(relay *network) {
    host_reset(one, CASTOR_OK);
    host_reset(other, CASTOR_OK);
    relay_close(network);
}

Test(lanes, two_ends_get_the_fewer_that_either_offers) {
    const int offers[][2] = {{1, 4}, {4, 1}, {2, 5}, {CASTOR_MAX_LANES, CASTOR_MAX_LANES}};
    for (size_t i = 0; i < COUNT_OF(offers); i++) {
        host *caller = host_open_with_lanes(0, NULL, offers[i][0]);
        host *daemon = host_open_with_lanes(1, NULL, offers[i][1]);
        link_ends ends = with_lanes(hosts_link(caller, daemon, 0), MIN(offers[i][0], offers[i][1]));
        expect_carried(ends.near, ends.far, 20 * (size_t)FRAME_MAX_DATA);
        expect_carried(ends.far, ends.near, 20 * (size_t)FRAME_MAX_DATA + 1);
    }
}

Test(lanes, all_carry_their_part_of_the_predicted_bytes) {
    relay network = {.lane = 2};
    link_ends ends = with_lanes(relay_link(&network, one, other), LANES);
    const size_t sizes[] = {SOME_FRAMES, 1, FRAME_MAX_DATA, 7, FRAME_MAX_DATA + 1, 0, SOME_FRAMES};
    uint8_t *zeros = calloc(1, SOME_FRAMES);
    uint64_t predicted = 0, carried = 0;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        MUST(channel_write(ends.near, zeros, sizes[i], true));
        expect_bytes(ends.far, zeros, sizes[i], SOME_FRAMES);
        predicted += transport_wire_bytes(sizes[i]);
    }
    for (int number = 0; number <= LANES; number++) {
        carried += network.lanes[number].data_bytes;
        if (number)
            cr_expect_gt(network.lanes[number].data_bytes, 6 * FRAME_MAX_DATA);
    }
    cr_expect_eq(carried, predicted);
    cr_expect_null(memmem(network.second, sizeof network.second, zeros, 6));
    close_all(&network);
    free(zeros);
}

Test(lanes, only_bulk_data_opens_them_whichever_end_sends_it) {
    for (int daemon_sends = 0; daemon_sends < 2; daemon_sends++) {
        relay network = {0};
        link_ends ends = relay_link(&network, one, other);
        channel *from = daemon_sends ? ends.far : ends.near;
        channel *to = daemon_sends ? ends.near : ends.far;
        for (int i = 0; i < 2 * BULK_FRAMES; i++)
            expect_carried(from, to, FRAME_MAX_DATA - 1);
        cr_expect_not(ends.near->link.has_opener);
        expect_carried(from, to, (size_t)BULK_FRAMES * FRAME_MAX_DATA);
        while (link_bulk_lanes_in_use(&from->link) < LANES)
            expect_carried(from, to, SOME_FRAMES);
        expect_carried(from, to, SOME_FRAMES);
        cr_expect_eq(network.connections, 1 + LANES);
        close_all(&network);
    }
}

Test(lanes, a_link_goes_on_with_those_that_it_could_open) {
    for (int refused = 1; refused <= LANES; refused++) {
        relay network = {TAMPER_REFUSE, .lane = refused};
        link_ends ends = relay_link(&network, one, other);
        do {
            expect_carried(ends.near, ends.far, 20 * (size_t)FRAME_MAX_DATA);
            expect_carried(ends.far, ends.near, SOME_FRAMES);
        } while (link_bulk_lanes_in_use(&ends.near->link) < refused - 1);
        expect_carried(ends.near, ends.far, SOME_FRAMES);
        cr_expect_eq(link_bulk_lanes_in_use(&ends.near->link), refused - 1);
        close_all(&network);
    }
}

/* The close also meets the lanes at every stage of their opening. */
Test(lanes, a_goodbye_comes_after_the_data_of_every_lane) {
    enum { MOST = 50 * FRAME_MAX_DATA };
    uint8_t *data = pattern(MOST, 1);
    for (size_t bytes = 15 * (size_t)FRAME_MAX_DATA; bytes < MOST;
         bytes += 3 * FRAME_MAX_DATA / 2) {
        link_ends ends = hosts_link(one, other, 0);
        if (bytes % 4 == 0 && bytes > MOST / 2)
            with_lanes(ends, LANES);
        MUST(channel_write(ends.near, data, bytes, false));
        channel_close(ends.near, CASTOR_OK);
        cr_expect_not(channel_ended(ends.far));
        expect_bytes(ends.far, data, bytes, 100000);
        MUST(channel_select(&(size_t){0}, &ends.far, 1, INFINITY));
        cr_expect(channel_ended(ends.far));
        channel_close(ends.far, CASTOR_OK);
        MUST(channel_group_check(one->group));
        MUST(channel_group_check(other->group));
    }
    free(data);
}

Test(lanes, a_refusal_ends_one_channel_and_not_its_group) {
    link_ends ends = with_lanes(hosts_link(one, other, 0), LANES);
    uint8_t *data = pattern(SOME_FRAMES, 1);
    MUST(channel_write(ends.far, data, SOME_FRAMES, true));
    channel_close(ends.far, FAIL(CASTOR_BUSY, "is busy"));
    EXPECT_FAILURE(channel_await(ends.near, channel_finished, ends.near, INFINITY), CASTOR_BUSY,
                   "party 1: is busy");
    MUST(channel_group_check(other->group));
    free(data);
}

/* What was read before the failure must be what was sent. */
static void expect_ended_by(relay *network, const char *words) {
    link_ends ends = with_lanes(relay_link(network, one, other), LANES);
    uint8_t *data = pattern(SOME_FRAMES, 1), got[4096];
    channel_write(ends.near, data, SOME_FRAMES, true);
    castor_status status;
    for (size_t at = 0; (status = channel_read(ends.far, got, sizeof got)) == CASTOR_OK;
         at += sizeof got)
        cr_assert(memcmp(got, data + at, sizeof got) == 0);
    EXPECT_FAILURE(status, CASTOR_NETWORK, words);
    cr_expect_eq(channel_await(ends.near, channel_finished, ends.near, 60), CASTOR_NETWORK);
    close_all(network);
    free(data);
}

Test(lanes, tampering_with_one_ends_the_job_at_both_ends) {
    const char *garbled = "changed, replayed or reordered";
    for (tampering action = TAMPER_REPLAY; action < TAMPER_CUT; action++)
        expect_ended_by(&(relay){action, .lane = 2}, garbled);
    expect_ended_by(&(relay){TAMPER_MOVE, .lane = 2}, garbled);
    expect_ended_by(&(relay){TAMPER_FLIP, .lane = 1, .offset = 5000}, garbled);
    /* The next lane that a frame names: another that exists, and one that does not. */
    expect_ended_by(&(relay){TAMPER_FLIP, .lane = 1, .offset = 3, .bits = 1 << 3}, garbled);
    expect_ended_by(&(relay){TAMPER_FLIP, .lane = 1, .offset = 3, .bits = 1 << 7}, garbled);
}

Test(lanes, the_loss_of_one_ends_the_job_at_both_ends) {
    expect_ended_by(&(relay){TAMPER_CUT, .lane = LANES}, "has gone");
}

/* If the daemon did not count its silence, only the sender would notice, and after its goodbye on
 * lane 0 it could not say so. */
Test(lanes, one_that_the_stream_goes_on_in_is_watched_though_nothing_has_come_on_it) {
    relay network = {TAMPER_MUTE, .lane = 1};
    link_ends ends = relay_link(&network, one, other);
    int lanes = 0;
    MUST(channel_open_lanes(&lanes, ends.near, 60));
    cr_assert_eq(lanes, LANES);
    expect_carried(ends.near, ends.far, FRAME_MAX_DATA);
    cr_assert_eq(ends.far->read_lane, 1);
    ends.far->link.lanes[1]->silent_seconds = SILENT_SECONDS;
    channel_set_timeout(ends.far, 10);
    EXPECT_FAILURE(channel_read(ends.far, &(char){0}, 1), CASTOR_NETWORK, "has been silent");
    close_all(&network);
}

/* Whether the daemon takes a connection as that lane, which it shows by a heartbeat. */
static bool is_taken(const key_pair *key, const lane_id *id) {
    char url[URL_BYTES];
    snprintf(url, sizeof url, "tcp://127.0.0.1:%u", other->entry.address.port);
    stream *socket = NULL;
    connection_terms terms;
    uint8_t header[FRAME_HEADER_BYTES];
    MUST(stream_create(&socket, NULL));
    MUST(stream_connect(socket, url, 60));
    MUST(handshake_call(&terms, &(dial_result){0}, socket, key, other->key.public_key,
                        link_make_offer(LANES), id));
    bool taken = stream_read(socket, header, sizeof header) == CASTOR_OK;
    stream_free(socket);
    return taken;
}

Test(lanes, one_needs_its_links_key_and_secret_and_a_free_place) {
    host *third = host_open(2, NULL);
    link_ends ends = hosts_link(one, other, 0), sibling = hosts_link(one, other, 0);
    cr_expect_arr_neq(ends.near->link.secret, sibling.near->link.secret, KEY_BYTES);
    lane_id id = {.number = 1};
    cr_expect_not(is_taken(&one->key, &id), "without the secret");
    memcpy(id.secret, ends.near->link.secret, KEY_BYTES);
    cr_expect_not(is_taken(&third->key, &id), "from another member");
    cr_expect(is_taken(&one->key, &id));
    cr_expect_not(is_taken(&one->key, &id), "twice");
    id.number = LANES + 1;
    cr_expect_not(is_taken(&one->key, &id), "past the number agreed");
    expect_carried(ends.far, ends.near, SOME_FRAMES);
    cr_expect_neq(sem_trywait(&other->arrived), 0, "none was served as a caller");
}
