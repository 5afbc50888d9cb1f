/* A lane's start and end. */
#ifndef CASTOR_NET_LANE_LANE_H
#define CASTOR_NET_LANE_LANE_H

#include "net/lane/receive.h"
#include "net/lane/send.h"

/* The new lane takes over `socket`, even on failure. If it cannot start, it has ended. */
castor_status lane_create(lane **out, stream *socket, const connection_terms *terms,
                          latch_handle *faults);
castor_status lane_start(lane *self);

/* Adds a second to the peer's silence, unless it has shown life, and returns that. */
int lane_count_silence(lane *self);

/* Has the writer send an abort at once or, if `reason` is NULL, a goodbye after all the data. Only
 * the first call counts. */
void lane_begin_close(lane *self, const fault *reason);

/* Whether the reader has stopped; and whether it did so at a goodbye, with no frame left. */
bool lane_finished(lane *self);
bool lane_ended(lane *self);

/* Waits for the peer to acknowledge the close, but not past `deadline`, and stops the threads. */
void lane_stop(lane *self, double deadline);
void lane_free(lane *self);

#endif
