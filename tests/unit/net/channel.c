#include <math.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/util.h"
#include "net/channel_poll.h"
#include "net/channel_state.h"
#include "relay.h"

static host *one, *other;

static void open_two(void) {
    one = host_open(0, NULL);
    other = host_open(1, NULL);
}

TestSuite(channel, .init = open_two, .fini = hosts_close, .timeout = 90);

typedef struct {
    channel *to;
    const uint8_t *data;
    size_t bytes, piece;
    atomic_size_t written;
    castor_status status;
    pthread_t thread;
} writer;

static void *write_all(void *context) {
    writer *self = context;
    while (self->written < self->bytes && self->status == CASTOR_OK) {
        size_t at = self->written, piece = MIN(self->piece, self->bytes - at);
        self->status = channel_write(self->to, self->data + at, piece, at + piece == self->bytes);
        self->written += piece;
    }
    return NULL;
}

Test(channel, carries_messages_both_ways) {
    link_ends ends = hosts_link(one, other, 0);
    cr_expect(channel_peer(ends.near)->role == 1 && channel_peer(ends.far)->role == 0);
    const size_t sizes[] = {0, 1, FRAME_MAX_DATA - 4, FRAME_MAX_DATA, 3 * FRAME_MAX_DATA + 5};
    for (unsigned i = 0; i < 2 * COUNT_OF(sizes); i++) {
        size_t bytes = sizes[i / 2], got_bytes = 0;
        uint8_t *sent = pattern(bytes, i), *got = NULL;
        MUST(channel_send(i % 2 ? ends.near : ends.far, sent, bytes));
        MUST(channel_receive(&got, &got_bytes, i % 2 ? ends.far : ends.near, bytes));
        cr_expect(got_bytes == bytes && memcmp(got, sent, bytes) == 0);
        free(sent);
        free(got);
    }
}

Test(channel, bytes_may_be_cut_anywhere) {
    enum { BYTES = WINDOW_BYTES + 3 * FRAME_MAX_DATA + 17 };
    const size_t pieces[] = {1009, FRAME_MAX_DATA, FRAME_MAX_DATA + 1, BYTES};
    link_ends ends = hosts_link(one, other, 0);
    uint8_t *data = pattern(BYTES, 1);
    for (size_t i = 0; i < COUNT_OF(pieces) * COUNT_OF(pieces); i++) {
        writer job = {.to = ends.near, .data = data, .bytes = BYTES, .piece = pieces[i / 4]};
        pthread_create(&job.thread, NULL, write_all, &job);
        expect_bytes(ends.far, data, BYTES, pieces[i % 4]);
        pthread_join(job.thread, NULL);
        MUST(job.status);
    }
    free(data);
}

Test(channel, the_wire_has_no_plain_text_and_the_predicted_size) {
    relay network = {0};
    link_ends ends = relay_link(&network, one, other);
    enum { BYTES = 5 * FRAME_MAX_DATA + 1 };
    uint8_t *zeros = calloc(1, BYTES);
    writer job = {.to = ends.near, .data = zeros, .bytes = BYTES, .piece = 999};
    write_all(&job);
    expect_bytes(ends.far, zeros, BYTES, BYTES);
    cr_expect_eq(network.lanes[0].data_bytes, transport_wire_bytes(BYTES));
    cr_expect_null(memmem(network.second, sizeof network.second, zeros, 6));
    host_reset(one, CASTOR_OK);
    relay_close(&network);
    free(zeros);
}

Test(channel, a_sender_waits_for_its_reader_and_an_abort_overtakes_the_data) {
    link_ends ends = hosts_link(one, other, 0);
    uint8_t *data = calloc(2, WINDOW_BYTES);
    writer job = {.to = ends.near, .data = data, .bytes = 2 * (size_t)WINDOW_BYTES, .piece = 4096};
    pthread_create(&job.thread, NULL, write_all, &job);
    while (job.written < WINDOW_BYTES - FRAME_MAX_DATA)
        usleep(1000);
    usleep(200000);
    cr_expect_leq(job.written, WINDOW_BYTES + FRAME_MAX_DATA);
    channel_group_fail(one->group, CASTOR_CANCELLED, "cancelled by the client");
    pthread_join(job.thread, NULL);
    cr_expect_eq(job.status, CASTOR_CANCELLED);
    EXPECT_FAILURE(channel_group_await(other->group, channel_finished, ends.far, INFINITY),
                   CASTOR_CANCELLED, "cancelled by the client");
    free(data);
}

Test(channel, a_goodbye_comes_after_all_the_data) {
    enum { BYTES = WINDOW_BYTES / 2 + 1 };
    link_ends ends = hosts_link(one, other, 0);
    uint8_t *data = pattern(BYTES, 1);
    MUST(channel_write(ends.near, data, BYTES, false));
    channel_close(ends.near, CASTOR_OK);
    cr_expect_not(channel_ended(ends.far));
    expect_bytes(ends.far, data, BYTES, 100000);
    size_t index = 1;
    MUST(channel_select(&index, &ends.far, 1, INFINITY));
    cr_expect(index == 0 && channel_ended(ends.far));
    EXPECT_FAILURE(channel_read(ends.far, data, 1), CASTOR_NETWORK, "party 0 ended");
    free(data);
}

Test(channel, a_refusal_reaches_the_caller) {
    link_ends ends = hosts_link(one, other, 0);
    channel_close(ends.far, FAIL(CASTOR_BUSY, "is busy"));
    cr_expect_str_eq(castor_error(), "is busy");
    EXPECT_FAILURE(channel_read(ends.near, &(char){0}, 1), CASTOR_BUSY, "party 1: is busy");
}

Test(channel, refuses_a_message_over_the_limit) {
    link_ends ends = hosts_link(one, other, 0);
    MUST(channel_write(ends.near, "\xff\xff\xff\xff", 4, true));
    uint8_t *message = NULL;
    EXPECT_FAILURE(channel_receive(&message, &(size_t){0}, ends.far, 100), CASTOR_NETWORK,
                   "over the limit of 100");
}

Test(channel, timeout_and_select_run_out) {
    link_ends ends = hosts_link(one, other, 0);
    size_t index = 0;
    MUST(channel_select(&index, (channel *[]){NULL, ends.far}, 2, 0.01));
    cr_expect_eq(index, 2);
    channel_set_timeout(ends.far, 0.01);
    EXPECT_FAILURE(channel_read(ends.far, &index, 1), CASTOR_NETWORK, "party 0 took too long");
}

/* Sends three frames. What was read before the failure must be what was sent. */
static void expect_ended_by(relay *network, const char *words) {
    enum { BYTES = 100 };
    link_ends ends = relay_link(network, one, other);
    uint8_t *data = pattern(4 * (size_t)BYTES, 1), got[BYTES];
    for (int i = 0; i < 3; i++)
        channel_write(ends.near, data + i * BYTES, BYTES, true);
    channel *victim = network->action == TAMPER_REFLECT ? ends.near : ends.far;
    channel_set_timeout(victim, 10);
    castor_status status;
    for (int i = 0; (status = channel_read(victim, got, BYTES)) == CASTOR_OK; i++)
        cr_assert(victim == ends.far && i < 3 && memcmp(got, data + i * BYTES, BYTES) == 0);
    EXPECT_FAILURE(status, CASTOR_NETWORK, words);
    channel *sender = victim == ends.far ? ends.near : ends.far;
    cr_expect_eq(channel_await(sender, channel_finished, sender, 10), CASTOR_NETWORK);
    host_reset(one, CASTOR_OK);
    host_reset(other, CASTOR_OK);
    relay_close(network);
    free(data);
}

Test(channel, a_tampered_frame_ends_the_job_at_both_ends) {
    const char *garbled = "changed, replayed or reordered";
    const size_t offsets[] = {0, 3, 4, 103, 104, 119}; /* length, kind, data, tag */
    for (size_t i = 0; i < COUNT_OF(offsets); i++)
        expect_ended_by(&(relay){.action = TAMPER_FLIP, .offset = offsets[i]}, garbled);
    for (tampering action = TAMPER_REPLAY; action < TAMPER_CUT; action++)
        expect_ended_by(&(relay){.action = action}, garbled);
    expect_ended_by(&(relay){.action = TAMPER_CUT}, "party 0 has gone");
}

Test(channel, a_death_is_seen_behind_unread_data) {
    relay network = {0};
    link_ends ends = relay_link(&network, one, other);
    uint8_t *data = pattern(FRAME_MAX_DATA, 1);
    for (int i = 0; i < 2000; i++)
        MUST(channel_write(ends.near, data, i % 100 ? 8 : FRAME_MAX_DATA, true));
    expect_bytes(ends.far, data, FRAME_MAX_DATA, FRAME_MAX_DATA);
    shutdown(network.lanes[0].caller, SHUT_RDWR);
    EXPECT_FAILURE(channel_group_await(other->group, channel_finished, ends.far, 5), CASTOR_NETWORK,
                   "party 0 has gone");
    relay_close(&network);
    free(data);
}

Test(channel, a_fault_keeps_its_culprit_as_it_spreads) {
    host *dealer = host_open(ROLE_DEALER, NULL), *client = host_open(ROLE_USER, NULL);
    link_ends job = hosts_link(client, one, 0);
    relay network = {.action = TAMPER_CUT};
    link_ends dealing = relay_link(&network, dealer, one);
    for (int i = 0; i < 2; i++)
        channel_write(dealing.near, "x", 1, true);
    EXPECT_FAILURE(channel_read(job.near, &(char){0}, 1), CASTOR_NETWORK, "dealer has gone");
    relay_close(&network);
}
