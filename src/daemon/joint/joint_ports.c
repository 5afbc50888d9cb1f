#include "daemon/joint/joint_ports.h"

#include <sodium.h>
#include <string.h>

#include "arith/ports/joined.h"
#include "base/status.h"
#include "base/util.h"

struct carried_port {
    int32_t index;
    size_t count;
    uint64_t *words;
};

castor_status joint_ports_begin_stage(joint_ports *self, job *running, const plan *loaded,
                                      backend *device) {
    region_free(&self->memory);
    self->job = running;
    self->plan = loaded;
    self->device = device;
    if (!self->cpu)
        TRY(backend_open(&self->cpu, "cpu"));
    for (int user = 0; user < CASTOR_MAX_JOINT_USERS; user++) {
        self->users[user] = (port_user){.link = self->links[user]};
        self->pieces_of[user] = 0;
    }
    TRY(roster_pieces(&self->pieces, &self->piece_count, &self->memory, self->roster, loaded));
    for (size_t i = 0; i < self->piece_count; i++)
        self->pieces_of[self->pieces[i].user]++;
    size_t input_words = largest_port_words(loaded->inputs, loaded->input_count);
    size_t output_words = largest_port_words(loaded->outputs, loaded->output_count);
    self->port = region_alloc(&self->memory, MAX(input_words, output_words), sizeof(uint64_t));
    self->piece = region_alloc(&self->memory, input_words, sizeof(uint64_t));
    return self->port && self->piece ? CASTOR_OK : CASTOR_NO_MEMORY;
}

/* The words of a kept port, which start as zeros. */
static castor_status find_kept(uint64_t **out, joint_ports *self, const plan_port *port) {
    for (size_t i = 0; i < self->kept_count; i++) {
        *out = self->kept[i].words;
        if (self->kept[i].index == port->index)
            return self->kept[i].count == port_words(port)
                       ? CASTOR_OK
                       : FAIL(CASTOR_INVALID, "the job's stages do not fit together");
    }
    carried_port *grown =
        region_grow(&self->kept_memory, self->kept, self->kept_count, sizeof *grown);
    *out = region_alloc(&self->kept_memory, port_words(port) + 1, sizeof **out);
    if (!grown || !*out)
        return CASTOR_NO_MEMORY;
    grown[self->kept_count++] = (carried_port){port->index, port_words(port), *out};
    self->kept = grown;
    return CASTOR_OK;
}

static castor_status receive_piece(joint_ports *self, const port_piece *piece, uint64_t stream) {
    port_user *from = &self->users[piece->user];
    size_t bytes = piece->lines * piece->length * sizeof(uint64_t);
    if (self->party == self->parties - 1) {
        TRY(channel_read(from->link, self->piece, bytes));
    } else {
        if (!from->has_seed)
            TRY(channel_read(from->link, from->seed, SEED_BYTES));
        from->has_seed = true;
        self->cpu->ops->prg(self->cpu, self->piece, bytes, from->seed, stream, 0);
        TRY(self->cpu->ops->sync(self->cpu));
    }
    size_t width = port_words(&self->plan->inputs[piece->port]) / piece->lines;
    for (size_t line = 0; line < piece->lines; line++)
        memcpy(self->port + line * width + piece->offset, self->piece + line * piece->length,
               piece->length * sizeof(uint64_t));
    return CASTOR_OK;
}

/* By position it is public which rows count, so no user can leave one out of a total. */
static void mark_real_rows(joint_ports *self, int64_t rows, int64_t slice) {
    for (int64_t row = 0; row < rows; row++)
        self->port[row] = self->party == 0 && slice * rows + row < self->roster->all_rows;
}

castor_status joint_ports_receive(joint_ports *self, int64_t slice) {
    size_t next = 0, taken[CASTOR_MAX_JOINT_USERS] = {0};
    for (size_t i = 0; i < self->plan->input_count; i++) {
        const plan_port *port = &self->plan->inputs[i];
        uint64_t *words = self->port;
        if (port_is_kept(port))
            TRY(find_kept(&words, self, port));
        else if (port->index == PORT_FIRST_HAS && !self->roster->by_id)
            mark_real_rows(self, port->shape.dims[0], slice);
        for (; next < self->piece_count && self->pieces[next].port == i; next++) {
            int user = self->pieces[next].user;
            uint64_t stream = piece_stream(taken[user]++, self->pieces_of[user], slice);
            TRY(receive_piece(self, &self->pieces[next], stream));
        }
        self->device->ops->upload(self->device, job_input(self->job, i), words,
                                  port_words(port) * sizeof *words);
    }
    return CASTOR_OK;
}

castor_status joint_ports_send(joint_ports *self, bool last_run) {
    for (size_t i = 0; i < self->plan->output_count; i++) {
        const plan_port *port = &self->plan->outputs[i];
        size_t bytes = port_words(port) * sizeof(uint64_t);
        if (port_is_kept(port)) {
            uint64_t *words = NULL;
            TRY(find_kept(&words, self, port));
            TRY(self->device->ops->download(self->device, words, job_output(self->job, i), bytes));
        }
        user_set recipients = roster_recipients(self->roster, self->plan, port);
        if (!recipients || (port->index == PORT_ALARM && !last_run))
            continue;
        TRY(job_export(self->job, self->port, i));
        for (int user = 0; user < CASTOR_MAX_JOINT_USERS; user++)
            if (users_have(recipients, user))
                TRY(channel_write(self->links[user], self->port, bytes, true));
    }
    return CASTOR_OK;
}

void joint_ports_end(joint_ports *self) {
    backend_close(self->cpu);
    region_free(&self->memory);
    region_free(&self->kept_memory);
    sodium_memzero(self, sizeof *self);
}
