#include "client/ports.h"

#include <sodium.h>

#include "base/shape.h"
#include "base/status.h"
#include "base/util.h"
#include "daemon/job/ports.h"
#include "plan/fixed.h"

/* Small enough to stay in the cache from encoding to encryption. */
enum { PORT_PIECE_WORDS = 1 << 15 };

static plan_port piece_of(const plan_port *port, size_t words) {
    plan_port piece = *port;
    piece.shape = *SHAPE((int64_t)words);
    return piece;
}

castor_status client_ports_begin(client_ports *self, region *memory) {
    const plan *running = self->cut->plan;
    size_t most = MAX(largest_port_words(running->inputs, running->input_count),
                      largest_port_words(running->outputs, running->output_count));
    self->words = region_alloc(memory, MIN(most, PORT_PIECE_WORDS), sizeof(uint64_t));
    self->share = region_alloc(memory, MIN(most, PORT_PIECE_WORDS), sizeof(uint64_t));
    if (!self->words || !self->share)
        return CASTOR_NO_MEMORY;
    return backend_open(&self->cpu, "cpu");
}

castor_status client_ports_send_seeds(client_ports *self) {
    randombytes_buf(self->seeds, sizeof self->seeds);
    for (int party = 0; party < self->parties - 1; party++)
        TRY(channel_write(self->links[party], self->seeds[party], SEED_BYTES, true));
    return CASTOR_OK;
}

castor_status client_ports_share(client_ports *self, uint64_t *words, size_t count, uint64_t stream,
                                 size_t place) {
    int last = self->parties - 1;
    weight_mask(self->cpu, words, count, stream, place, (const uint8_t(*)[SEED_BYTES])self->seeds,
                last);
    /* A generator that has failed would leave the values bare. */
    TRY(self->cpu->ops->sync(self->cpu));
    return channel_write(self->links[last], words, count * sizeof *words, false);
}

/* Sends the last party its share of `total` elements, from `start` in the whole batch, which go to
 * `place` in the port. */
static castor_status send_values(client_ports *self, const plan_port *port, uint64_t stream,
                                 size_t place, const castor_array *input, size_t start,
                                 size_t total) {
    for (size_t first = 0; first < total; first += PORT_PIECE_WORDS) {
        size_t count = MIN(total - first, PORT_PIECE_WORDS);
        TRY(fixed_encode_form(self->words, input, port, start + first, count));
        TRY(client_ports_share(self, self->words, count, stream, place + first));
    }
    return CASTOR_OK;
}

/* A short last slice is filled up with copies of its first row, which are known to be in range. */
static castor_status send_port(client_ports *self, const castor_array *inputs, size_t index,
                               int64_t slice) {
    const plan_port *port = &self->cut->plan->inputs[index];
    uint64_t stream = input_stream(self->cut->plan, index, slice);
    size_t first = 0, all = port_words(port), row = all / (size_t)self->cut->rows;
    plan_port part = slicing_part(&first, self->cut, port, slice);
    const castor_array *input = &inputs[port->index];
    TRY(send_values(self, port, stream, 0, input, first, port_words(&part)));
    for (size_t place = port_words(&part); place < all; place += row)
        TRY(send_values(self, port, stream, place, input, first, row));
    return CASTOR_OK;
}

castor_status client_ports_send(client_ports *self, const castor_array *inputs, int64_t slice) {
    if (slice == 0 && self->cut->plan->input_count > 0)
        TRY(client_ports_send_seeds(self));
    for (int party = 0; slice == 0 && party < self->parties - 1; party++)
        TRY(channel_flush(self->links[party]));
    for (size_t i = 0; i < self->cut->plan->input_count; i++)
        TRY(send_port(self, inputs, i, slice));
    return channel_write(self->links[self->parties - 1], NULL, 0, true);
}

castor_status client_ports_collect(uint64_t *words, client_ports *self, size_t count) {
    for (size_t first = 0; first < count; first += PORT_PIECE_WORDS) {
        size_t now = MIN(count - first, PORT_PIECE_WORDS);
        TRY(channel_read(self->links[0], words + first, now * sizeof *words));
        for (int party = 1; party < self->parties; party++) {
            TRY(channel_read(self->links[party], self->share, now * sizeof *words));
            for (size_t i = 0; i < now; i++)
                words[first + i] += self->share[i];
        }
    }
    return CASTOR_OK;
}

static castor_status receive_port(castor_array *output, client_ports *self, const plan_port *port,
                                  int64_t slice) {
    size_t start = 0, all = port_words(port);
    plan_port part = slicing_part(&start, self->cut, port, slice);
    size_t real = port_words(&part);
    for (size_t first = 0; first < all; first += PORT_PIECE_WORDS) {
        TRY(client_ports_collect(self->words, self, MIN(all - first, PORT_PIECE_WORDS)));
        if (first < real) {
            plan_port piece = piece_of(port, MIN(real - first, PORT_PIECE_WORDS));
            fixed_decode_output(output->values + start + first, self->words, &piece);
        }
    }
    return CASTOR_OK;
}

castor_status client_ports_receive(castor_array *outputs, client_ports *self, int64_t slice) {
    const plan *running = self->cut->plan;
    for (size_t i = 0; i < plan_value_count(running); i++)
        TRY(receive_port(&outputs[running->outputs[i].index], self, &running->outputs[i], slice));
    if (plan_value_count(running) < running->output_count) {
        TRY(client_ports_collect(self->words, self, ALARM_LEVELS));
        alarm_note(&self->alarm, self->words);
    }
    return CASTOR_OK;
}

void client_ports_end(client_ports *self) {
    backend_close(self->cpu);
    sodium_memzero(self, sizeof *self);
}
