/* The dealer's stream between a device and the network.
 *
 * A device without host memory has a ring of pinned memory. Each piece lies there until its copy
 * has finished, and the role goes on meanwhile: the dealer queues later steps while earlier pieces
 * are encrypted and sent, and a party decrypts the next piece while the device takes the last. */
#ifndef CASTOR_RUNTIME_STAGING_H
#define CASTOR_RUNTIME_STAGING_H

#include "runtime/job.h"

enum { STAGED_PIECES = 64, STAGED_BUFFERS = 4 };

typedef struct {
    size_t offset, bytes;
    work_mark copied;
    int party; /* the dealer's piece goes to this one */
    bool last; /* of its message */
} staged_piece;

/* Its memory has room for STAGED_BUFFERS of the largest piece. It is empty between runs. */
typedef struct {
    uint8_t *memory;
    size_t bytes;
    staged_piece pieces[STAGED_PIECES];
    size_t added, removed;
} staging_ring;

/* A party puts the dealer's next bytes on its device. */
castor_status staging_take(job *self, void *out, size_t bytes);

/* The dealer sends bytes of its device's, now or later, and in order. It may overwrite them with
 * its next operation. Nothing is sent unless all work before it has succeeded. */
castor_status staging_deal(job *self, int party, const void *in, size_t bytes, bool last);

/* Sends all that is held back, and empties the ring. */
castor_status staging_flush(job *self);

#endif
