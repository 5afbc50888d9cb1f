/* Receiving from a lane. */
#ifndef CASTOR_NET_LANE_RECEIVE_H
#define CASTOR_NET_LANE_RECEIVE_H

#include "net/lane/state.h"

/* A readable lane gives a frame, or NULL if it has ended. */
bool lane_readable(lane *self);
frame_buffer *lane_take(lane *self);

/* Checks a frame that was taken, and gives its first `bytes`. The rest is then in its body. */
bool lane_decrypt(uint8_t *data, size_t bytes, lane *self, frame_buffer *frame);

/* Frees a frame that was taken, and its part of the window. */
void lane_release(lane *self, frame_buffer *frame);

/* Reads the socket of lane 0 until that is readable, if the reader is not doing so. It may also
 * return without data, so the caller must then wait as usual. */
void lane_fetch(lane *self);
void lane_resume_reader(lane *self);

/* Fails the latch, blaming the peer for a frame that it cannot have meant. */
castor_status lane_fail_garbled(lane *self);
void *lane_run_reader(void *context);

#endif
