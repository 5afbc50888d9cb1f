/* Streams of records pass through buffers small enough to stay in the cache. */
#include "base/status.h"
#include "base/util.h"
#include "runtime/runner.h"

element_args job_element_args(const job *self, const step *s) {
    element_args args = {
        .lead = adds_public_values(self) ? ~(uint64_t)0 : 0,
        .record_bytes = step_describe(s).record_bytes,
        .records = job_buffer(self, 0),
        .streams = 1,
        .stream_bytes = self->layout.buffer_bytes,
    };
    memcpy(args.params, s->params.words, sizeof args.params);
    for (size_t i = 0; i < COUNT_OF(args.out); i++)
        args.out[i] = self->tensors[s->out[i]];
    for (size_t i = 0; i < COUNT_OF(args.in); i++)
        args.in[i] = self->tensors[s->in[i]];
    return args;
}

void stream_draw(job *self, const stream_pass *pass, int party, size_t buffer) {
    backend *device = self->config.device;
    device->ops->prg(device, job_buffer(self, buffer), pass->bytes, self->config.seeds[party],
                     pass->stream, pass->offset);
    job_charge(self, PHASE_PRG);
}

castor_status stream_run(job *self, stream_pass *pass, const step *s) {
    backend *device = self->config.device;
    size_t rows = step_describe(s).rows, record = pass->args.record_bytes;
    size_t most = self->layout.buffer_bytes / record;
    pass->stream = self->streams_used++;
    for (size_t row = 0; row < rows; row += most) {
        size_t count = MIN(most, rows - row);
        pass->args.first_row = row;
        pass->offset = row * record;
        pass->bytes = count * record;
        pass->last = row + count == rows;
        TRY(pass->fetch(self, pass));
        device->ops->element(device, pass->kernel, &pass->args, count);
        job_charge(self, PHASE_COMPUTE);
        if (pass->ship)
            TRY(pass->ship(self, pass));
    }
    return CASTOR_OK;
}
