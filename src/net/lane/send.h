/* Sending on a lane. */
#ifndef CASTOR_NET_LANE_SEND_H
#define CASTOR_NET_LANE_SEND_H

#include "net/lane/state.h"

/* A data frame is one lane_begin, some appends and a lane_send, which frees it. It
 * must not begin unless the lane is writable. They return CASTOR_NETWORK if the lane has ended,
 * and the reader then reports why. Any other failure is our own. */
bool lane_writable(lane *self);
castor_status lane_begin(frame_buffer **out, lane *self, int next_lane);
castor_status lane_append(lane *self, frame_buffer *frame, const void *data, size_t bytes);
castor_status lane_send(lane *self, frame_buffer *frame);
void *lane_run_writer(void *context);

#endif
