/* Buffers of full frames are kept for any channel of the process, the most recently used first. A
 * channel lasts for one job, and fresh pages cost more than the copy into them. */
#include <stdlib.h>

#include "net/channel_state.h"

enum { MOST_SPARE = 2 * WINDOW_BYTES / FRAME_MAX_DATA };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards these two */
static queued_frame *spare[MOST_SPARE];
static size_t spare_count;

queued_frame *queued_frame_new(size_t bytes) {
    pthread_mutex_lock(&lock);
    queued_frame *frame = bytes == FRAME_MAX_DATA && spare_count ? spare[--spare_count] : NULL;
    pthread_mutex_unlock(&lock);
    return frame ? frame : malloc(sizeof *frame + bytes + FRAME_TAG_BYTES);
}

void queued_frame_recycle(queued_frame *frame) {
    pthread_mutex_lock(&lock);
    bool kept = frame->bytes == FRAME_MAX_DATA && spare_count < MOST_SPARE;
    if (kept)
        spare[spare_count++] = frame;
    pthread_mutex_unlock(&lock);
    if (!kept)
        free(frame);
}
