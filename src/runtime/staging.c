#include "runtime/staging.h"

#include "base/status.h"
#include "runtime/runner.h"

static staged_piece *piece_at(staging_ring *ring, size_t number) {
    return &ring->pieces[number % STAGED_PIECES];
}

static castor_status deal(job *self, int party, const void *host, size_t bytes, bool last) {
    job_charge(self, PHASE_COMPUTE);
    TRY(self->config.network->deal(self->config.network, party, host, bytes, last));
    job_charge(self, PHASE_DEALER);
    return CASTOR_OK;
}

static bool oldest_is_copied(job *self) {
    backend *device = self->config.device;
    return device->ops->reached(device, piece_at(&self->ring, self->ring.removed)->copied);
}

/* If it must wait, it waits for half of the ring, which leaves the device the other half to do. */
static castor_status remove_oldest(job *self) {
    backend *device = self->config.device;
    staging_ring *ring = &self->ring;
    size_t awaited = oldest_is_copied(self) ? ring->removed : (ring->removed + ring->added) / 2;
    TRY(device->ops->await(device, piece_at(ring, awaited)->copied));
    const staged_piece *piece = piece_at(ring, ring->removed++);
    if (self->config.role != ROLE_DEALER)
        return CASTOR_OK;
    return deal(self, piece->party, ring->memory + piece->offset, piece->bytes, piece->last);
}

/* After the newest piece, or else at the start. */
static bool find_room(size_t *offset, staging_ring *ring, size_t bytes) {
    *offset = 0;
    if (ring->added == ring->removed)
        return true;
    if (ring->added - ring->removed == STAGED_PIECES)
        return false;
    const staged_piece *newest = piece_at(ring, ring->added - 1);
    size_t start = piece_at(ring, ring->removed)->offset, end = newest->offset + newest->bytes;
    bool wrapped = end <= start;
    if (!wrapped && end + bytes > ring->bytes)
        return bytes <= start;
    *offset = end;
    return !wrapped || end + bytes <= start;
}

static castor_status make_room(size_t *offset, job *self, size_t bytes) {
    while (!find_room(offset, &self->ring, bytes))
        TRY(remove_oldest(self));
    return CASTOR_OK;
}

static void add(job *self, staged_piece piece) {
    piece.copied = self->config.device->ops->mark(self->config.device);
    *piece_at(&self->ring, self->ring.added++) = piece;
}

castor_status staging_take(job *self, void *out, size_t bytes) {
    backend *device = self->config.device;
    staged_piece piece = {.bytes = bytes};
    if (!device->host_memory)
        TRY(make_room(&piece.offset, self, bytes));
    void *host = device->host_memory ? out : self->ring.memory + piece.offset;
    TRY(self->config.network->take(self->config.network, host, bytes));
    job_charge(self, PHASE_DEALER);
    if (!device->host_memory) {
        device->ops->start_upload(device, out, host, bytes);
        add(self, piece);
    }
    return CASTOR_OK;
}

/* Sending only one piece for each that is added keeps the device ahead of the network. */
castor_status staging_deal(job *self, int party, const void *in, size_t bytes, bool last) {
    backend *device = self->config.device;
    if (device->host_memory) {
        TRY(job_sync(self));
        return deal(self, party, in, bytes, last);
    }
    staged_piece piece = {.bytes = bytes, .party = party, .last = last};
    TRY(make_room(&piece.offset, self, bytes));
    device->ops->start_download(device, self->ring.memory + piece.offset, in, bytes);
    add(self, piece);
    job_charge(self, PHASE_COMPUTE);
    return oldest_is_copied(self) ? remove_oldest(self) : CASTOR_OK;
}

castor_status staging_flush(job *self) {
    if (self->config.role != ROLE_DEALER)
        TRY(job_sync(self));
    while (self->ring.removed < self->ring.added)
        TRY(remove_oldest(self));
    return CASTOR_OK;
}
