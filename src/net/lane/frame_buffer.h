/* Data frames in memory, and queues of them. */
#ifndef CASTOR_NET_LANE_FRAME_BUFFER_H
#define CASTOR_NET_LANE_FRAME_BUFFER_H

#include <sys/queue.h>

#include "net/connection/frame.h"

typedef struct frame_buffer {
    STAILQ_ENTRY(frame_buffer) entry;
    frame_header header;
    size_t capacity;
    size_t plain_from; /* where the body stops being encrypted, if that is before its end */
    uint8_t wire[];    /* the header, the body and the tag */
} frame_buffer;

typedef STAILQ_HEAD(frame_queue, frame_buffer) frame_queue;

static inline uint8_t *frame_body(frame_buffer *self) {
    return self->wire + FRAME_HEADER_BYTES;
}

/* An empty frame with room for so much data, or NULL if memory is short. */
frame_buffer *frame_buffer_new(size_t capacity);

/* Wipes what is not encrypted. Accepts NULL. */
void frame_buffer_free(frame_buffer *self);

/* NULL if the queue is empty. */
frame_buffer *frame_queue_pop(frame_queue *self);
void frame_queue_clear(frame_queue *self);

#endif
