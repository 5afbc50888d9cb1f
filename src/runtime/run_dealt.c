/* The steps in which the dealer shares functions of its masks. All parties but one expand their
 * shares from their seeds, and the dealer sends that one the difference. They take turns,
 * unless the plan is small. */
#include "base/status.h"
#include "base/util.h"
#include "protocol/release.h"
#include "runtime/runner.h"

static int recipient(const job *self, const stream_pass *pass) {
    if (self->plan->small)
        return self->config.parties - 1;
    return (int)(pass->stream % (uint64_t)self->config.parties);
}

static castor_status draw_the_others(job *self, stream_pass *pass) {
    size_t buffer = 0;
    pass->args.lead = recipient(self, pass) == 0 ? ~(uint64_t)0 : 0;
    for (int party = 0; party < self->config.parties; party++)
        if (party != recipient(self, pass))
            stream_draw(self, pass, party, buffer++);
    return CASTOR_OK;
}

static void count_message(job *self, int party) {
    self->spent.sent_bytes += transport_wire_bytes(self->message_bytes[party]);
    self->message_bytes[party] = 0;
}

static castor_status send_difference(job *self, stream_pass *pass) {
    int party = recipient(self, pass);
    bool last = pass->last && !self->ahead && (!self->plan->small || pass->ends_run);
    TRY(staging_deal(self, party, pass->args.sent, pass->bytes, last));
    self->message_bytes[party] += pass->bytes;
    if (last)
        count_message(self, party);
    return CASTOR_OK;
}

castor_status job_end_messages(job *self) {
    for (int party = 0; party < self->config.parties; party++) {
        if (self->message_bytes[party] > 0)
            TRY(self->config.network->deal(self->config.network, party, "", 0, true));
        count_message(self, party);
    }
    return CASTOR_OK;
}

static castor_status fetch_shares(job *self, stream_pass *pass) {
    if (self->config.role == recipient(self, pass))
        return staging_take(self, job_buffer(self, 0), pass->bytes);
    stream_draw(self, pass, self->config.role, 0);
    return CASTOR_OK;
}

/* A lone party's shares are the dealer's values, and the dealer's part of any sum is zero. */
static castor_status deal_to_self(job *self, stream_pass *pass) {
    backend *device = self->config.device;
    element_args args = pass->args;
    args.streams = 0;
    args.sent = job_buffer(self, 0);
    if (pass->kernel == ELEMENT_release)
        args.in[RELEASE_VALUE] = NULL;
    if (pass->kernel == ELEMENT_reshare)
        device->ops->zero(device, args.sent, pass->bytes);
    else
        device->ops->element(device, dealers_half(pass->kernel), &args,
                             pass->bytes / args.record_bytes);
    return CASTOR_OK;
}

castor_status job_drop_dealt(job *self) {
    const plan *p = self->plan;
    for (const step *s = p->steps; s < p->steps + p->step_count; s++) {
        if (type_of(s)->family < FAMILY_OPEN)
            continue;
        stream_pass pass = {.stream = self->streams_used++};
        bool sent =
            type_of(s)->family == FAMILY_DEALT && recipient(self, &pass) == self->config.role;
        for (size_t left = sent ? step_stream_bytes(s) : 0; left > 0; left -= pass.bytes) {
            pass.bytes = MIN(left, self->layout.buffer_bytes);
            TRY(staging_take(self, job_buffer(self, 0), pass.bytes));
        }
    }
    return staging_flush(self);
}

static bool is_last_dealt(const plan *p, const step *s) {
    while (++s < p->steps + p->step_count)
        if (type_of(s)->family == FAMILY_DEALT && step_stream_bytes(s) > 0)
            return false;
    return true;
}

castor_status run_dealt(job *self, const step *s) {
    stream_pass pass = {
        .kernel = type_of(s)->kernel, .args = job_element_args(self, s), .fetch = fetch_shares};
    if (self->config.role == ROLE_SIMULATION)
        pass.fetch = deal_to_self;
    if (self->config.role == ROLE_DEALER) {
        pass.kernel = dealers_half(pass.kernel);
        pass.args.streams = (uint64_t)self->config.parties - 1;
        pass.args.sent = job_buffer(self, pass.args.streams);
        pass.fetch = draw_the_others;
        pass.ship = send_difference;
        pass.ends_run = is_last_dealt(self->plan, s);
    }
    return stream_run(self, &pass, s);
}
