/* Sending and receiving, on the callers' threads. The stream is cut into frames in the same places
 * however many lanes there are. Each full frame names the lane of the next, so the sender alone
 * chooses lanes, and the receiver follows it. */
#include "net/channel.h"

#include <endian.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "net/channel_poll.h"
#include "net/channel_state.h"

static fault_latch *latch_of(const channel *self) {
    return self->link.faults.latch;
}

static lane *sending_lane(channel *self) {
    return self->link.lanes[self->write_lane];
}

static lane *receiving_lane(channel *self) {
    return self->link.lanes[self->read_lane];
}

const net_peer *channel_peer(const channel *self) {
    return &self->link.peer;
}

void channel_set_timeout(channel *self, double seconds) {
    self->timeout = seconds;
}

double channel_cipher_seconds(const channel *self) {
    const lane *first = self->link.lanes[0];
    return first->data_sealer.seconds + first->data_opener.seconds;
}

bool channel_finished(void *context) {
    return link_finished(&((channel *)context)->link);
}

void channel_name_user(channel *self) {
    (void)snprintf(self->user, sizeof self->user, "user %s", self->link.peer.name);
    self->link.faults.peer = self->user;
}

void channel_resume_reader(channel *self) {
    lane_resume_reader(self->link.lanes[0]);
}

castor_status channel_await(channel *self, bool (*ready)(void *context), void *context,
                            double seconds) {
    return latch_await(latch_of(self), ready, context, seconds);
}

static castor_status blame(channel *self, const char *what) {
    return latch_fail(latch_of(self), CASTOR_NETWORK, "%s %s", self->link.faults.peer, what);
}

static castor_status left_early(channel *self) {
    return blame(self, "ended the conversation early");
}

static castor_status await(channel *self, bool (*ready)(void *context)) {
    if (ready(self))
        return latch_check(latch_of(self));
    channel_resume_reader(self);
    TRY(channel_await(self, ready, self, self->timeout));
    return ready(self) ? CASTOR_OK : blame(self, "took too long to answer");
}

static bool has_all_lanes(void *context) {
    net_link *lanes = context;
    return link_bulk_lanes_in_use(lanes) == lanes->bulk_lanes;
}

castor_status channel_open_lanes(int *lanes, channel *self, double seconds) {
    link_open_lanes(&self->link);
    TRY(channel_await(self, has_all_lanes, &self->link, seconds));
    int in_use = link_bulk_lanes_in_use(&self->link);
    *lanes = MAX(in_use, 1);
    return CASTOR_OK;
}

/* The lane of the frame after this one. */
static int pass_frame(channel *self, const frame_header *header) {
    if (header->bytes < FRAME_MAX_DATA)
        return 0;
    if (++self->full_frames == BULK_FRAMES)
        link_open_lanes(&self->link);
    return header->next_lane;
}

bool channel_writable(channel *self) {
    return self->filling || lane_writable(sending_lane(self));
}

static bool is_writable(void *context) {
    return channel_writable(context);
}

static bool has_finished(void *context) {
    return lane_finished(context);
}

static castor_status check_sent(channel *self, lane *used, castor_status status) {
    if (status == CASTOR_OK)
        return CASTOR_OK;
    if (status != CASTOR_NETWORK)
        return latch_fail_self(latch_of(self), status);
    channel_resume_reader(self);
    /* The reader assigns the blame, since an abort that names someone else may still be unread. */
    TRY(channel_await(self, has_finished, used, INFINITY));
    return left_early(self);
}

castor_status channel_flush(channel *self) {
    frame_buffer *frame = self->filling;
    if (!frame)
        return CASTOR_OK;
    lane *used = sending_lane(self);
    self->filling = NULL;
    self->write_lane = pass_frame(self, &frame->header);
    if (self->write_lane)
        self->last_bulk_lane = self->write_lane;
    return check_sent(self, used, lane_send(used, frame));
}

castor_status channel_write_some(size_t *done, channel *self, const void *data, size_t bytes) {
    lane *used = sending_lane(self);
    if (!self->filling) {
        TRY(await(self, is_writable));
        int next = link_next_lane(&self->link, self->last_bulk_lane);
        TRY(check_sent(self, used, lane_begin(&self->filling, used, next)));
    }
    *done = MIN(bytes, FRAME_MAX_DATA - self->filling->header.bytes);
    TRY(check_sent(self, used, lane_append(used, self->filling, data, *done)));
    return self->filling->header.bytes == FRAME_MAX_DATA ? channel_flush(self) : CASTOR_OK;
}

castor_status channel_write(channel *self, const void *data, size_t bytes, bool flush) {
    TRY(latch_check(latch_of(self)));
    for (size_t at = 0, done = 0; at < bytes; at += done)
        TRY(channel_write_some(&done, self, (const uint8_t *)data + at, bytes - at));
    return flush ? channel_flush(self) : CASTOR_OK;
}

castor_status channel_send(channel *self, const void *message, size_t bytes) {
    if (bytes > UINT32_MAX)
        return FAIL(CASTOR_INVALID, "a message of %zu bytes is over the limit of 4 GiB", bytes);
    uint32_t length = htole32((uint32_t)bytes);
    TRY(channel_write(self, &length, sizeof length, false));
    return channel_write(self, message, bytes, true);
}

bool channel_readable(channel *self) {
    return self->current || lane_readable(receiving_lane(self));
}

static bool is_readable(void *context) {
    return channel_readable(context);
}

bool channel_ended(channel *self) {
    return !self->current && lane_ended(receiving_lane(self));
}

void channel_fetch(channel *self) {
    if (!self->current && self->read_lane == 0 && isinf(self->timeout))
        lane_fetch(receiving_lane(self));
}

static castor_status open_frame(size_t *done, channel *self, void *data, size_t bytes) {
    TRY(await(self, is_readable));
    lane *used = receiving_lane(self);
    frame_buffer *frame = lane_take(used);
    if (!frame)
        return left_early(self);
    int next = frame->header.next_lane;
    self->position = *done = MIN(bytes, frame->header.bytes);
    if (next > self->link.bulk_lanes || !self->link.lanes[next] ||
        !lane_decrypt(data, *done, used, frame)) {
        lane_release(used, frame);
        return lane_fail_garbled(used);
    }
    self->link.lanes[next]->in_use = true; /* even if its first heartbeat has been lost */
    self->current = frame;
    return CASTOR_OK;
}

castor_status channel_read_some(size_t *done, channel *self, void *data, size_t bytes) {
    if (self->current) {
        *done = MIN(bytes, self->current->header.bytes - self->position);
        memcpy(data, frame_body(self->current) + self->position, *done);
        self->position += *done;
    } else {
        TRY(open_frame(done, self, data, bytes));
    }
    frame_buffer *frame = self->current;
    if (self->position == frame->header.bytes) {
        lane *used = receiving_lane(self);
        self->current = NULL;
        self->read_lane = pass_frame(self, &frame->header);
        lane_release(used, frame);
    }
    return CASTOR_OK;
}

castor_status channel_read(channel *self, void *data, size_t bytes) {
    TRY(latch_check(latch_of(self)));
    for (size_t at = 0, done = 0; at < bytes; at += done) {
        channel_fetch(self);
        TRY(channel_read_some(&done, self, (uint8_t *)data + at, bytes - at));
    }
    return CASTOR_OK;
}

castor_status channel_receive(uint8_t **message, size_t *bytes, channel *self, size_t limit) {
    *message = NULL;
    uint32_t length = 0;
    TRY(channel_read(self, &length, sizeof length));
    *bytes = le32toh(length);
    if (*bytes > limit)
        return latch_fail(latch_of(self), CASTOR_NETWORK,
                          "%s sent a message of %zu bytes, over the limit of %zu",
                          self->link.faults.peer, *bytes, limit);
    uint8_t *data = malloc(MAX(*bytes, 1));
    if (!data)
        return FAIL_NO_MEMORY();
    castor_status status = channel_read(self, data, *bytes);
    if (status == CASTOR_OK)
        *message = data;
    else
        free(data);
    return status;
}

typedef struct {
    channel *const *channels;
    size_t count, ready;
} selection;

static bool find_readable(void *context) {
    selection *self = context;
    for (self->ready = 0; self->ready < self->count; self->ready++)
        if (self->channels[self->ready] && channel_readable(self->channels[self->ready]))
            return true;
    for (size_t i = 0; i < self->count; i++)
        if (self->channels[i])
            channel_resume_reader(self->channels[i]);
    return false;
}

castor_status channel_select(size_t *index, channel *const *channels, size_t count,
                             double seconds) {
    selection among = {channels, count, count};
    for (size_t i = 0; i < count; i++) {
        if (channels[i]) {
            TRY(channel_await(channels[i], find_readable, &among, seconds));
            break;
        }
    }
    *index = among.ready;
    return CASTOR_OK;
}
