#include "client/ports.h"

#include <sodium.h>

#include "base/shape.h"
#include "base/status.h"
#include "base/util.h"
#include "plan/fixed.h"

/* Small enough to stay in the cache from encoding to encryption. */
enum { PORT_PIECE_WORDS = 1 << 15 };

static size_t port_words(const plan_port *port) {
    return (size_t)castor_shape_count(&port->shape);
}

static size_t largest(const plan_port *ports, size_t count) {
    size_t words = 1;
    for (size_t i = 0; i < count; i++)
        words = MAX(words, port_words(&ports[i]));
    return words;
}

/* Each port of each slice has its own stream of a seed. */
static uint64_t stream_of(const plan *running, size_t port, int64_t slice) {
    return (uint64_t)slice * running->input_count + port;
}

static plan_port piece_of(const plan_port *port, size_t words) {
    plan_port piece = *port;
    piece.shape = *SHAPE((int64_t)words);
    return piece;
}

/* ---- The client's half ---- */

castor_status client_ports_begin(client_ports *self, region *memory) {
    const plan *running = self->cut->plan;
    size_t most = MAX(largest(running->inputs, running->input_count),
                      largest(running->outputs, running->output_count));
    self->words = region_alloc(memory, MIN(most, PORT_PIECE_WORDS), sizeof(uint64_t));
    self->share = region_alloc(memory, MIN(most, PORT_PIECE_WORDS), sizeof(uint64_t));
    if (!self->words || !self->share)
        return CASTOR_NO_MEMORY;
    TRY(backend_open(&self->cpu, "cpu"));
    randombytes_buf(self->seeds, sizeof self->seeds);
    return CASTOR_OK;
}

/* Sends the last party its share of `total` values, which start at `place` in the port. */
static castor_status send_values(client_ports *self, const plan_port *port, uint64_t stream,
                                 size_t place, const double *values, size_t total) {
    int last = self->parties - 1;
    for (size_t first = 0; first < total; first += PORT_PIECE_WORDS) {
        size_t count = MIN(total - first, PORT_PIECE_WORDS);
        plan_port piece = piece_of(port, count);
        TRY(fixed_encode_input(self->words, values + first, &piece));
        weight_mask(self->cpu, self->words, count, stream, place + first,
                    (const uint8_t(*)[SEED_BYTES])self->seeds, last);
        /* A generator that has failed would leave the values bare. */
        TRY(self->cpu->ops->sync(self->cpu));
        TRY(channel_write(self->links[last], self->words, count * sizeof(uint64_t), false));
    }
    return CASTOR_OK;
}

/* A short last slice is filled up with copies of its first row, which are known to be in range. */
static castor_status send_port(client_ports *self, const castor_array *inputs, size_t index,
                               int64_t slice) {
    const plan_port *port = &self->cut->plan->inputs[index];
    uint64_t stream = stream_of(self->cut->plan, index, slice);
    size_t first = 0, all = port_words(port), row = all / (size_t)self->cut->rows;
    plan_port part = slicing_part(&first, self->cut, port, slice);
    const double *values = inputs[port->index].values + first;
    TRY(send_values(self, port, stream, 0, values, port_words(&part)));
    for (size_t place = port_words(&part); place < all; place += row)
        TRY(send_values(self, port, stream, place, values, row));
    return CASTOR_OK;
}

castor_status client_ports_send(client_ports *self, const castor_array *inputs, int64_t slice) {
    for (int party = 0; slice == 0 && party < self->parties - 1; party++)
        TRY(channel_write(self->links[party], self->seeds[party], SEED_BYTES, true));
    for (size_t i = 0; i < self->cut->plan->input_count; i++)
        TRY(send_port(self, inputs, i, slice));
    return channel_write(self->links[self->parties - 1], NULL, 0, true);
}

static castor_status sum_piece(client_ports *self, size_t count) {
    TRY(channel_read(self->links[0], self->words, count * sizeof(uint64_t)));
    for (int party = 1; party < self->parties; party++) {
        TRY(channel_read(self->links[party], self->share, count * sizeof(uint64_t)));
        for (size_t i = 0; i < count; i++)
            self->words[i] += self->share[i];
    }
    return CASTOR_OK;
}

static castor_status receive_port(castor_array *output, client_ports *self, const plan_port *port,
                                  int64_t slice) {
    size_t start = 0, all = port_words(port);
    plan_port part = slicing_part(&start, self->cut, port, slice);
    size_t real = port_words(&part);
    for (size_t first = 0; first < all; first += PORT_PIECE_WORDS) {
        TRY(sum_piece(self, MIN(all - first, PORT_PIECE_WORDS)));
        if (first < real) {
            plan_port piece = piece_of(port, MIN(real - first, PORT_PIECE_WORDS));
            fixed_decode_output(output->values + start + first, self->words, &piece);
        }
    }
    return CASTOR_OK;
}

castor_status client_ports_receive(castor_array *outputs, client_ports *self, int64_t slice) {
    for (size_t i = 0; i < self->cut->plan->output_count; i++) {
        const plan_port *port = &self->cut->plan->outputs[i];
        TRY(receive_port(&outputs[port->index], self, port, slice));
    }
    return CASTOR_OK;
}

void client_ports_end(client_ports *self) {
    backend_close(self->cpu);
    sodium_memzero(self, sizeof *self);
}

/* ---- A party's half ---- */

castor_status party_ports_begin(party_ports *self) {
    size_t words = largest(self->plan->outputs, self->plan->output_count);
    if (self->last_party && !self->device->host_memory)
        words = MAX(words, largest(self->plan->inputs, self->plan->input_count));
    self->host_bytes = words * sizeof(uint64_t);
    return self->device->ops->alloc_host(self->device, (void **)&self->host, self->host_bytes);
}

castor_status party_ports_receive(party_ports *self, int64_t slice) {
    backend *device = self->device;
    if (slice == 0 && !self->last_party)
        TRY(channel_read(self->client, self->seed, SEED_BYTES));
    for (size_t i = 0; i < self->plan->input_count; i++) {
        uint64_t *share = job_input(self->job, i);
        size_t bytes = port_words(&self->plan->inputs[i]) * sizeof(uint64_t);
        if (!self->last_party) {
            device->ops->prg(device, share, bytes, self->seed, stream_of(self->plan, i, slice), 0);
        } else if (device->host_memory) {
            TRY(channel_read(self->client, share, bytes));
        } else {
            TRY(channel_read(self->client, self->host, bytes));
            device->ops->upload(device, share, self->host, bytes);
        }
    }
    return CASTOR_OK;
}

castor_status party_ports_send(party_ports *self) {
    for (size_t i = 0; i < self->plan->output_count; i++) {
        TRY(job_export(self->job, self->host, i));
        TRY(channel_write(self->client, self->host,
                          port_words(&self->plan->outputs[i]) * sizeof(uint64_t), false));
    }
    return channel_write(self->client, NULL, 0, true);
}

void party_ports_end(party_ports *self) {
    if (self->host)
        self->device->ops->release_host(self->device, self->host, self->host_bytes);
    sodium_memzero(self, sizeof *self);
}
