#include "daemon/job/ports.h"

#include <sodium.h>

#include "base/shape.h"
#include "base/status.h"
#include "base/util.h"

size_t port_words(const plan_port *port) {
    return (size_t)castor_shape_count(&port->shape);
}

size_t largest_port_words(const plan_port *ports, size_t count) {
    size_t words = 1;
    for (size_t i = 0; i < count; i++)
        words = MAX(words, port_words(&ports[i]));
    return words;
}

uint64_t input_stream(const plan *running, size_t port, int64_t slice) {
    return (uint64_t)slice * running->input_count + port;
}

castor_status party_ports_begin(party_ports *self) {
    size_t words = largest_port_words(self->plan->outputs, self->plan->output_count);
    if (self->last_party && !self->device->host_memory)
        words = MAX(words, largest_port_words(self->plan->inputs, self->plan->input_count));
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
            device->ops->prg(device, share, bytes, self->seed, input_stream(self->plan, i, slice),
                             0);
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
