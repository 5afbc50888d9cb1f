#include "client/job_calls.h"

#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "castor/joint.h"

static castor_status learn_model(known_model **known, client_call *self, const char *name,
                                 const Wire__Opened *opened) {
    if (opened->upload.len != UPLOAD_ID_BYTES)
        return message_reject(self->links[0]);
    if (*known && memcmp((*known)->upload, opened->upload.data, UPLOAD_ID_BYTES) == 0)
        return CASTOR_OK;
    cache_release((cache_entry *)*known);
    return known_model_add(known, &self->client->known, name, opened);
}

castor_status call_open_model(known_model **known, client_call *self, const char *name,
                              const uint8_t id[JOB_NAME_BYTES]) {
    Wire__Open open = WIRE__OPEN__INIT;
    open.name = (char *)name;
    open.job = message_bytes(id, JOB_NAME_BYTES);
    if (*known)
        open.known_upload = message_bytes((*known)->upload, UPLOAD_ID_BYTES);
    for (int party = 0; party < self->count; party++)
        TRY(call_ask(self, party, MESSAGE(OPEN, .open = &open)));
    self->slice_bytes = self->room_bytes = UINT64_MAX;
    for (int party = 0; party < self->count; party++) {
        Wire__Message *reply = NULL;
        TRY(call_reply(&reply, self, party, WIRE__MESSAGE__BODY_OPENED));
        self->slice_bytes = MIN(self->slice_bytes, reply->opened->slice_bytes);
        self->room_bytes = MIN(self->room_bytes, reply->opened->room_bytes);
        if (party == 0)
            TRY(learn_model(known, self, name, reply->opened));
    }
    return *known ? castor_model_runs_alone((*known)->model) : message_reject(self->links[0]);
}

/* A run takes more than its live tensors, so they get only half of what the weights leave. */
castor_status call_slice_bytes(uint64_t *out, const client_call *self, const castor_model *model) {
    uint64_t weights = 0;
    TRY(model_stored_bytes(&weights, model, self->count));
    *out = MIN(self->slice_bytes, (self->room_bytes - MIN(weights, self->room_bytes)) / 2);
    return CASTOR_OK;
}

castor_status call_request_run(client_call *self, Wire__Run run, const castor_shape *shapes,
                               size_t count) {
    uint8_t nonce[NONCE_BYTES];
    randombytes_buf(nonce, sizeof nonce);
    Wire__Shape *sent = region_alloc(&self->memory, count + 1, sizeof *sent);
    run.shapes = region_alloc(&self->memory, count + 1, sizeof *run.shapes);
    if (!sent || !run.shapes)
        return CASTOR_NO_MEMORY;
    for (size_t i = 0; i < count; i++) {
        wire__shape__init(&sent[i]);
        sent[i].n_dims = (size_t)shapes[i].rank;
        sent[i].dims = (int64_t *)shapes[i].dims;
        run.shapes[i] = &sent[i];
    }
    run.n_shapes = count;
    run.nonce = message_bytes(nonce, sizeof nonce);
    for (int party = 0; party < self->count; party++)
        TRY(message_send(self->links[party], MESSAGE(RUN, .run = &run)));
    return CASTOR_OK;
}

castor_status call_follow_slice(client_call *self, int64_t slice, int64_t slices) {
    channel *leader = self->links[0];
    for (bool computed = false; !computed;) {
        region memory = {0};
        Wire__Message *news = NULL;
        castor_status status = message_receive(&news, &memory, leader, SMALL_MESSAGE_BYTES);
        if (status == CASTOR_OK) {
            computed = news->body_case == WIRE__MESSAGE__BODY_SIGNAL &&
                       news->signal == WIRE__SIGNAL__COMPUTED;
            if (!computed && news->body_case != WIRE__MESSAGE__BODY_PROGRESS) {
                status = message_reject(leader);
            } else {
                double done = computed ? 1 : MIN(MAX(news->progress, 0), 1);
                client_progress(self->client, CASTOR_COMPUTING,
                                ((double)slice + done) / (double)slices);
            }
        }
        region_free(&memory);
        TRY(status);
    }
    return call_await(self, 1, self->count, WIRE__SIGNAL__COMPUTED);
}

castor_status inputs_check_arrays(const castor_array *inputs, size_t count) {
    if (count > 0 && !inputs)
        return FAIL(CASTOR_INVALID, "`inputs` is NULL");
    for (size_t i = 0; i < count; i++) {
        int64_t elements = castor_shape_count(&inputs[i].shape);
        if (elements < 0)
            return FAIL(CASTOR_INVALID, "input %zu has an impossible shape", i);
        if (elements > 0 && !inputs[i].values)
            return FAIL(CASTOR_INVALID, "input %zu has NULL for its values", i);
    }
    return CASTOR_OK;
}
