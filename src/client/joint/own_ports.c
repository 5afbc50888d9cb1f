#include "client/joint/own_ports.h"

#include <sodium.h>
#include <string.h>

#include "arith/ports/joined.h"
#include "base/status.h"
#include "base/util.h"
#include "daemon/job/ports.h"
#include "plan/fixed.h"

static const graph *own_graph(const own_ports *self) {
    return self->result->shown.model->graph;
}

static castor_status find_pieces(own_ports *self, const plan *stage) {
    size_t all = 0;
    self->plan = stage;
    self->piece_count = 0;
    TRY(roster_pieces(&self->pieces, &all, &self->memory, self->roster, stage));
    for (size_t i = 0; i < all; i++)
        if (self->pieces[i].user == self->user)
            self->pieces[self->piece_count++] = self->pieces[i];
    return CASTOR_OK;
}

static bool marks_rows(const own_ports *self, const port_piece *piece) {
    return piece->part == own_graph(self)->input_count;
}

/* The port that takes just this piece from the user's own input. */
static plan_port port_of(const own_ports *self, const port_piece *piece) {
    plan_port port = self->plan->inputs[piece->port];
    if (piece->ranged) {
        port.form.first_column = piece->first_column;
        port.form.columns = (int64_t)piece->length;
    }
    return port;
}

castor_status own_ports_check(own_ports *self, const plan *stage) {
    TRY(find_pieces(self, stage));
    for (const port_piece *piece = self->pieces; piece < self->pieces + self->piece_count;
         piece++) {
        if (marks_rows(self, piece))
            continue;
        plan_port port = port_of(self, piece);
        const castor_array *input = &self->inputs[piece->part];
        if (fixed_encode_form(NULL, input, &port, 0, fixed_form_count(input, &port)) != CASTOR_OK)
            return FAIL(CASTOR_INVALID, "input '%s': %s",
                        own_graph(self)->inputs[piece->part].port.name, castor_error());
    }
    return CASTOR_OK;
}

castor_status own_ports_place_rows(own_ports *self, const uint32_t *places) {
    size_t all = (size_t)self->roster->all_rows;
    self->places = places;
    self->row_at = region_alloc(&self->memory, all, sizeof *self->row_at);
    if (!self->row_at)
        return CASTOR_NO_MEMORY;
    memset(self->row_at, -1, all * sizeof *self->row_at);
    for (int32_t row = 0; row < self->roster->rows[self->user]; row++)
        self->row_at[places[row]] = row;
    return CASTOR_OK;
}

/* ---- Outputs ---- */

static bool is_ours(const own_ports *self, const plan_port *output) {
    return users_have(roster_recipients(self->roster, self->plan, output), self->user);
}

static size_t own_output(const own_ports *self, const plan_port *port) {
    const user_set *recipients = self->roster->model->graph->policy->recipients;
    size_t earlier = 0;
    for (int32_t i = 0; i < port->index; i++)
        earlier += users_have(recipients[i], self->user);
    return earlier;
}

static castor_status make_output(own_ports *self, const plan_port *port) {
    size_t index = own_output(self, port);
    castor_shape shape = port->shape;
    self->result->has_rows[index] = self->stages->has_rows[port->index];
    if (self->result->has_rows[index])
        shape.dims[0] = shape.dims[0] / self->slice_rows * self->roster->all_rows;
    return castor_array_zeros(&self->result->outputs[index],
                              own_graph(self)->outputs[index].port.dtype, &shape);
}

castor_status own_ports_begin_stage(own_ports *self, const plan *stage) {
    size_t most = largest_port_words(stage->inputs, stage->input_count);
    TRY(find_pieces(self, stage));
    for (const plan_port *port = stage->outputs; port < stage->outputs + stage->output_count;
         port++) {
        if (port->index >= 0 && is_ours(self, port))
            TRY(make_output(self, port));
        if (port->index == PORT_COUNTED && is_ours(self, port) &&
            !(self->counted = region_alloc(&self->memory, (size_t)self->roster->all_rows, 1)))
            return CASTOR_NO_MEMORY;
    }
    most = MAX(most, largest_port_words(stage->outputs, stage->output_count));
    self->words = region_alloc(&self->memory, most, sizeof *self->words);
    client_ports_end(&self->shares);
    self->shares = (client_ports){self->links, self->parties, .cut = &self->whole};
    self->whole.plan = (plan *)stage;
    return self->words ? client_ports_begin(&self->shares, &self->memory) : CASTOR_NO_MEMORY;
}

/* The last slice may have more rows than there are places left. */
static size_t real_rows(const own_ports *self, int64_t slice) {
    return (size_t)MIN(self->slice_rows, self->roster->all_rows - slice * self->slice_rows);
}

static void take_output(own_ports *self, plan_port port, int64_t slice) {
    size_t index = own_output(self, &port), all = port_words(&port);
    if (self->result->has_rows[index])
        port.shape = *SHAPE((int64_t)(all / (size_t)self->slice_rows * real_rows(self, slice)));
    if (all > 0)
        fixed_decode_output(self->result->outputs[index].values + (size_t)slice * all, self->words,
                            &port);
}

castor_status own_ports_receive(own_ports *self, int64_t slice, bool last_run) {
    for (size_t i = 0; i < self->plan->output_count; i++) {
        const plan_port *port = &self->plan->outputs[i];
        if (!is_ours(self, port) || (port->index == PORT_ALARM && !last_run))
            continue;
        TRY(client_ports_collect(self->words, &self->shares, port_words(port)));
        if (port->index == PORT_ALARM)
            alarm_note(&self->alarm, self->words);
        else if (port->index >= 0)
            take_output(self, *port, slice);
        for (size_t row = 0; port->index == PORT_COUNTED && row < real_rows(self, slice); row++)
            self->counted[(size_t)(slice * self->slice_rows) + row] = self->words[row];
    }
    return CASTOR_OK;
}

static castor_status keep_places(castor_array *output, const int64_t *places, size_t count,
                                 int64_t all_rows) {
    size_t width = (size_t)(castor_shape_count(&output->shape) / all_rows);
    castor_shape shape = output->shape;
    castor_array kept;
    shape.dims[0] = shape.dims[0] / all_rows * (int64_t)count;
    TRY(castor_array_zeros(&kept, output->dtype, &shape));
    for (size_t row = 0; width > 0 && row < count; row++)
        memcpy(kept.values + row * width, output->values + (size_t)places[row] * width,
               width * sizeof(double));
    castor_array_free(output);
    *output = kept;
    return CASTOR_OK;
}

castor_status own_ports_select_rows(own_ports *self) {
    job_result *result = self->result;
    if (!self->counted)
        return CASTOR_OK;
    int64_t candidates = self->places ? self->roster->rows[self->user] : self->roster->all_rows;
    int64_t *rows = region_alloc(&result->memory, (size_t)candidates, sizeof *rows);
    int64_t *places = region_alloc(&self->memory, (size_t)candidates, sizeof *places);
    if (!rows || !places)
        return CASTOR_NO_MEMORY;
    size_t count = 0;
    for (int64_t row = 0; row < candidates; row++) {
        rows[count] = row;
        places[count] = self->places ? self->places[row] : row;
        count += self->counted[places[count]];
    }
    result->rows = self->places ? rows : NULL;
    result->row_count = self->places ? count : 0;
    for (size_t i = 0; i < result->shown.output_count; i++)
        if (result->has_rows[i])
            TRY(keep_places(&result->outputs[i], places, count, self->roster->all_rows));
    return CASTOR_OK;
}

/* ---- Inputs ---- */

/* The user's row for a row of a slice, or -1 for filler. By position, a short last slice is filled
 * up with copies of its first row, which are known to be in range. */
static int64_t source_row(const own_ports *self, int64_t slice, size_t row) {
    bool real = row < real_rows(self, slice);
    size_t place = (size_t)(slice * self->slice_rows) + (real ? row : 0);
    return !self->row_at ? (int64_t)place : real ? self->row_at[place] : -1;
}

static castor_status encode_piece(own_ports *self, const port_piece *piece, int64_t slice) {
    plan_port port = port_of(self, piece);
    size_t count = piece->lines * piece->length;
    if (!self->slice_rows)
        return fixed_encode_form(self->words, &self->inputs[piece->part], &port, 0, count);
    size_t width = count / (size_t)self->slice_rows;
    for (size_t row = 0; row < (size_t)self->slice_rows; row++) {
        int64_t source = source_row(self, slice, row);
        uint64_t *words = self->words + row * width;
        /* Filler is encoded as a row is, so that the time does not tell which slices have more. */
        if (marks_rows(self, piece))
            *words = 1;
        else
            TRY(fixed_encode_form(words, &self->inputs[piece->part], &port,
                                  (size_t)MAX(source, 0) * width, width));
        for (size_t i = 0; i < width; i++)
            words[i] *= source >= 0;
    }
    return CASTOR_OK;
}

castor_status own_ports_send(own_ports *self, int64_t slice) {
    if (slice == 0 && self->piece_count > 0)
        TRY(client_ports_send_seeds(&self->shares));
    for (size_t i = 0; i < self->piece_count; i++) {
        const port_piece *piece = &self->pieces[i];
        TRY(encode_piece(self, piece, slice));
        TRY(client_ports_share(&self->shares, self->words, piece->lines * piece->length,
                               piece_stream(i, self->piece_count, slice), 0));
    }
    return channel_flush(self->links[self->parties - 1]);
}

void own_ports_end(own_ports *self) {
    client_ports_end(&self->shares);
    region_free(&self->memory);
}
