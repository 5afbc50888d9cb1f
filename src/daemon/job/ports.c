#include "daemon/job/ports.h"

#include <string.h>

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

castor_status party_ports_begin(party_ports *self, region *memory) {
    self->providers = region_alloc(memory, self->plan->input_count + 1, sizeof(port_user *));
    self->recipients = region_alloc(memory, self->plan->output_count + 1, sizeof(port_user *));
    if (!self->providers || !self->recipients)
        return CASTOR_NO_MEMORY;
    size_t words = largest_port_words(self->plan->outputs, self->plan->output_count);
    if (self->last_party && !self->device->host_memory)
        words = MAX(words, largest_port_words(self->plan->inputs, self->plan->input_count));
    self->host_bytes = words * sizeof(uint64_t);
    return self->device->ops->alloc_host(self->device, (void **)&self->host, self->host_bytes);
}

void party_ports_attach(party_ports *self, port_user *user) {
    for (size_t i = 0; i < self->plan->input_count; i++)
        if (!self->providers[i])
            self->providers[i] = user;
    for (size_t i = 0; i < self->plan->output_count; i++)
        if (!self->recipients[i])
            self->recipients[i] = user;
}

castor_status party_ports_receive(party_ports *self, int64_t slice) {
    backend *device = self->device;
    for (size_t i = 0; i < self->plan->input_count; i++) {
        port_user *from = self->providers[i];
        uint64_t *share = job_input(self->job, i);
        size_t bytes = port_words(&self->plan->inputs[i]) * sizeof(uint64_t);
        if (!self->last_party) {
            if (!from->has_seed)
                TRY(channel_read(from->link, from->seed, SEED_BYTES));
            from->has_seed = true;
            device->ops->prg(device, share, bytes, from->seed, input_stream(self->plan, i, slice),
                             0);
        } else if (device->host_memory) {
            TRY(channel_read(from->link, share, bytes));
        } else {
            TRY(channel_read(from->link, self->host, bytes));
            device->ops->upload(device, share, self->host, bytes);
        }
    }
    return CASTOR_OK;
}

/* No quota has counted these rows. */
static void withhold_padding(party_ports *self, const plan_port *port) {
    if (self->padding == 0 || port->index == PORT_ALARM)
        return;
    size_t all = port_words(port), real = all / self->rows * (self->rows - self->padding);
    memset(self->host + real, 0, (all - real) * sizeof *self->host);
}

castor_status party_ports_send(party_ports *self) {
    for (size_t i = 0; i < self->plan->output_count; i++) {
        TRY(job_export(self->job, self->host, i));
        withhold_padding(self, &self->plan->outputs[i]);
        TRY(channel_write(self->recipients[i]->link, self->host,
                          port_words(&self->plan->outputs[i]) * sizeof(uint64_t), false));
    }
    return CASTOR_OK;
}

void party_ports_end(party_ports *self) {
    if (self->host)
        self->device->ops->release_host(self->device, self->host, self->host_bytes);
    self->host = NULL;
}
