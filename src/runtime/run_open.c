/* Runs protocol/opening.h: the only code that sends anything from one party to another. */
#include "base/status.h"
#include "base/util.h"
#include "plan/route.h"
#include "protocol/opening.h"
#include "runtime/runner.h"

static castor_status draw_all(job *self, stream_pass *pass) {
    for (int party = 0; party < self->config.parties; party++)
        stream_draw(self, pass, party, (size_t)party);
    return CASTOR_OK;
}

static castor_status draw_own(job *self, stream_pass *pass) {
    stream_draw(self, pass, MAX(self->config.role, 0), 0);
    return CASTOR_OK;
}

static castor_status draw_zeros(job *self, stream_pass *pass) {
    self->config.device->ops->zero(self->config.device, job_buffer(self, 0), pass->bytes);
    return CASTOR_OK;
}

static castor_status advance_message(job *self, stream_pass *pass) {
    (void)self;
    pass->args.sent += pass->bytes;
    return CASTOR_OK;
}

static castor_status learn_mask(job *self, const step *s) {
    stream_pass pass = {
        .kernel = ELEMENT_deal_mask, .args = job_element_args(self, s), .fetch = draw_all};
    pass.args.streams = (uint64_t)self->config.parties;
    return stream_run(self, &pass, s);
}

static castor_status write_message(job *self, const step *s, uint8_t *area) {
    stream_pass pass = {.kernel = ELEMENT_mask,
                        .args = job_element_args(self, s),
                        .fetch = draw_own,
                        .ship = advance_message};
    pass.args.sent = area;
    /* A simulation sends nothing. It keeps the masks that make rounding random, and zeroes those of
     * products, which leaves it one term of three to compute. */
    if (self->config.role == ROLE_SIMULATION && PARAMS(opening, s->params.words)->shared_mask)
        pass.fetch = draw_zeros;
    return stream_run(self, &pass, s);
}

/* The openings of one round, and their areas on the device and as the network sees them. */
typedef struct {
    const step *first, *end;
    uint8_t *device, *host;
} round_areas;

static castor_status exchange(job *self, const round_areas *round, int pass) {
    backend *device = self->config.device;
    int me = self->config.role, parties = self->config.parties;
    size_t sends = 0, receives = 0, area = 0, totals[MAX_PARTIES] = {0};
    for (const step *s = round->first; s < round->end; s++) {
        route way = route_of(s, parties);
        extent own = pass == 0 ? (extent){0, way.message_bytes} : route_slice(&way, me);
        if (pass < way.passes && !device->host_memory)
            device->ops->start_download(device, round->host + area + own.offset,
                                        round->device + area + own.offset, own.bytes);
        for (int peer = 0; peer < parties; peer++) {
            extent out = route_sent(&way, pass, me, peer), in = route_sent(&way, pass, peer, me);
            if (pass == 0)
                in.offset = way.message_bytes + (size_t)(peer - (peer > me)) * way.slot_bytes;
            if (out.bytes)
                self->sending[sends++] =
                    (segment){peer, round->host + area + out.offset, out.bytes};
            if (in.bytes)
                self->receiving[receives++] =
                    (segment){peer, round->host + area + in.offset, in.bytes};
            totals[peer] += out.bytes;
        }
        area += way.area_bytes;
    }
    TRY(job_sync(self)); /* the round's one wait, which also ends the last round's uploads */
    job_charge(self, PHASE_COMPUTE);
    TRY(self->config.network->exchange(self->config.network, self->sending, sends, self->receiving,
                                       receives));
    job_charge(self, PHASE_PEERS);

    for (const segment *in = self->receiving;
         !device->host_memory && in < self->receiving + receives; in++)
        device->ops->start_upload(device, round->device + ((uint8_t *)in->data - round->host),
                                  in->data, in->bytes);
    self->spent.rounds++;
    for (int peer = 0; peer < parties; peer++)
        self->spent.sent_bytes += transport_wire_bytes(totals[peer]);
    return CASTOR_OK;
}

static void sum_own_slices(job *self, const round_areas *round) {
    backend *device = self->config.device;
    uint8_t *area = round->device;
    for (const step *s = round->first; s < round->end; s++) {
        route way = route_of(s, self->config.parties);
        extent slice = route_slice(&way, self->config.role);
        element_args args = job_element_args(self, s);
        args.sent = area + slice.offset;
        args.records = area + way.message_bytes;
        args.streams = (uint64_t)self->config.parties - 1;
        args.stream_bytes = way.slot_bytes;
        if (way.passes == 2)
            device->ops->element(device, ELEMENT_pool, &args, slice.bytes / way.record_bytes);
        area += way.area_bytes;
    }
}

static void unpack(job *self, const round_areas *round) {
    backend *device = self->config.device;
    uint8_t *area = round->device;
    for (const step *s = round->first; s < round->end; s++) {
        route way = route_of(s, self->config.parties);
        element_args args = job_element_args(self, s);
        args.records = area;
        args.streams = way.passes == 2 ? 1 : (uint64_t)self->config.parties;
        args.stream_bytes = way.message_bytes;
        device->ops->element(device, ELEMENT_unpack, &args, way.rows);
        area += way.area_bytes;
    }
}

castor_status run_openings(job *self, size_t first, size_t end) {
    uint8_t *area = self->arena + self->layout.areas[first];
    round_areas round = {self->plan->steps + first, self->plan->steps + end, area,
                         self->config.device->host_memory ? area : self->staging};
    if (self->config.role == ROLE_DEALER) {
        for (const step *s = round.first; s < round.end; s++)
            TRY(learn_mask(self, s));
        return CASTOR_OK;
    }
    bool sliced = false;
    for (const step *s = round.first; s < round.end; s++) {
        route way = route_of(s, self->config.parties);
        TRY(write_message(self, s, area));
        area += way.area_bytes;
        sliced |= way.passes == 2;
    }
    if (self->config.role != ROLE_SIMULATION)
        TRY(exchange(self, &round, 0));
    if (sliced) {
        sum_own_slices(self, &round);
        TRY(exchange(self, &round, 1));
    }
    unpack(self, &round);
    return CASTOR_OK;
}
