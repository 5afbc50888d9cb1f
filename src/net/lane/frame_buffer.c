/* Free buffers of full frames are kept for any channel of the process, the most recently used
 * first, since fresh pages cost more than the copy into them. */
#include "net/lane/frame_buffer.h"

#include <sodium.h>
#include <stdlib.h>

enum { MOST_KEPT = (16 << 20) / FRAME_MAX_DATA };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards these two */
static frame_buffer *kept[MOST_KEPT];
static size_t kept_count;

frame_buffer *frame_buffer_new(size_t capacity) {
    pthread_mutex_lock(&lock);
    frame_buffer *self = capacity == FRAME_MAX_DATA && kept_count ? kept[--kept_count] : NULL;
    pthread_mutex_unlock(&lock);
    if (!self)
        self = malloc(sizeof *self + FRAME_OVERHEAD + capacity);
    if (self)
        *self = (frame_buffer){.capacity = capacity, .plain_from = capacity};
    return self;
}

void frame_buffer_free(frame_buffer *self) {
    if (!self)
        return;
    if (self->plain_from < self->header.bytes)
        sodium_memzero(frame_body(self) + self->plain_from, self->header.bytes - self->plain_from);
    pthread_mutex_lock(&lock);
    bool keep = self->capacity == FRAME_MAX_DATA && kept_count < MOST_KEPT;
    if (keep)
        kept[kept_count++] = self;
    pthread_mutex_unlock(&lock);
    if (!keep)
        free(self);
}

frame_buffer *frame_queue_pop(frame_queue *self) {
    frame_buffer *first = STAILQ_FIRST(self);
    if (first)
        STAILQ_REMOVE_HEAD(self, entry);
    return first;
}

void frame_queue_clear(frame_queue *self) {
    while (!STAILQ_EMPTY(self))
        frame_buffer_free(frame_queue_pop(self));
}
