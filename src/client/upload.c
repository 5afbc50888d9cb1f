/* An owner's side of putting and removing models. store.h says why the steps are in this order. */
#include <stdlib.h>
#include <string.h>

#include "base/options.h"
#include "base/status.h"
#include "base/util.h"
#include "client/client.h"
#include "graph/check/runnable.h"
#include "graph/model.h"
#include "store/model_file.h"

typedef struct {
    client_call call;
    const castor_model *model;
    Wire__Access access;
    int parties;
    upload_header header; /* with no more of its manifest than the sizes and the name */
    uint8_t nonce[NONCE_BYTES];
    uint8_t seeds[MAX_PARTIES][SEED_BYTES];
    backend *cpu;
    uint64_t *piece; /* in the call's memory, which is wiped */
} upload;

/* Party 0's answer is the decision. What the others do after it cannot undo the change. */
static castor_status commit(client_call *self) {
    TRY(signal_send(self->links[0], WIRE__SIGNAL__COMMIT));
    castor_status status = call_await(self, 0, 1, WIRE__SIGNAL__DONE);
    if (status != CASTOR_OK)
        return FAIL(status,
                    "%s; the change has reached every daemon or none, as a listing will show",
                    castor_error());
    for (int place = 1; place < self->count; place++)
        (void)signal_send(self->links[place], WIRE__SIGNAL__COMMIT);
    (void)call_await(self, 1, self->count, WIRE__SIGNAL__DONE);
    return CASTOR_OK;
}

static castor_status make_header(upload *self) {
    const castor_model *model = self->model;
    manifest *about = &self->header.manifest;
    size_t graph_bytes = 0;
    TRY(model_pack(&self->header.graph, &graph_bytes, model));
    self->header.counts = calloc(model->weight_count + 1, sizeof *self->header.counts);
    self->header.sided = calloc(model->weight_count + 1, 1);
    if (!self->header.counts || !self->header.sided)
        return FAIL_NO_MEMORY();
    about->parties = self->parties;
    about->graph_bytes = graph_bytes;
    about->public_weights = model->public_weights;
    about->weight_count = (uint32_t)MIN(model->weight_count, UINT32_MAX);
    for (size_t i = 0; i < model->weight_count; i++) {
        self->header.counts[i] = model_weight_words(model, i);
        self->header.sided[i] = model->weights[i]->sided;
        about->parameters += (uint64_t)self->header.counts[i];
    }
    return upload_header_check(&self->header);
}

/* The dealer gets the sizes and forms of the weights, and not the graph, so its nonce comes bound
 * to that. */
static castor_status offer(upload *self, int place) {
    const manifest *about = &self->header.manifest;
    channel *link = self->call.links[place];
    Wire__Put put = WIRE__PUT__INIT;
    put.name = self->header.manifest.name;
    uint8_t bound[NONCE_BYTES];
    if (place == self->parties)
        upload_header_bind(bound, &self->header, self->nonce, sizeof bound);
    put.nonce = message_bytes(place < self->parties ? self->nonce : bound, NONCE_BYTES);
    put.public_weights = about->public_weights;
    put.weight_count = about->weight_count;
    put.parameters = about->parameters;
    put.graph_bytes = place < self->parties ? about->graph_bytes : 0;
    put.access = place < self->parties ? &self->access : NULL;
    TRY(call_ask(&self->call, place, MESSAGE(PUT, .put = &put)));
    TRY(channel_write(link, self->header.counts, put.weight_count * sizeof(int64_t), true));
    TRY(channel_write(link, self->header.sided, put.weight_count, true));
    return channel_write(link, self->header.graph, put.graph_bytes, true);
}

static castor_status send_seeds(upload *self) {
    size_t all = (size_t)self->parties * SEED_BYTES;
    randombytes_buf(self->seeds, all);
    for (int party = 0; party < self->parties; party++)
        TRY(channel_write(self->call.links[party], self->seeds[party], SEED_BYTES, true));
    return channel_write(self->call.links[self->parties], self->seeds, all, true);
}

static castor_status send_piece(upload *self, size_t index, size_t first, size_t count) {
    TRY(model_encode_weight(self->piece, self->model, index, first, count));
    if (!self->model->public_weights)
        weight_mask(self->cpu, self->piece, count, index, first,
                    (const uint8_t(*)[SEED_BYTES])self->seeds, self->parties);
    /* A generator that has failed would leave the weights bare. */
    TRY(self->cpu->ops->sync(self->cpu));
    for (int party = 0; party < self->parties; party++)
        TRY(channel_write(self->call.links[party], self->piece, count * sizeof(uint64_t), true));
    return CASTOR_OK;
}

static castor_status send_weights(upload *self) {
    uint64_t sent = 0, parameters = self->header.manifest.parameters;
    self->piece = region_alloc(&self->call.memory, MIN(parameters, PIECE_WORDS) + 1, 8);
    if (!self->piece)
        return CASTOR_NO_MEMORY;
    TRY(backend_open(&self->cpu, "cpu"));
    for (size_t index = 0; index < self->model->weight_count; index++) {
        size_t total = (size_t)self->header.counts[index];
        for (size_t first = 0; first < total; first += PIECE_WORDS) {
            size_t count = MIN(total - first, PIECE_WORDS);
            TRY(send_piece(self, index, first, count));
            sent += count;
            client_progress(self->call.client, CASTOR_UPLOADING, (double)sent / (double)parameters);
        }
    }
    return CASTOR_OK;
}

static castor_status put(upload *self, castor_client *client) {
    client_call *call = &self->call;
    TRY(call_dial_replica(call, client, 0, self->parties + 1));
    randombytes_buf(self->nonce, sizeof self->nonce);
    /* Party 0 must know of the upload before anyone can ask it for a decision. */
    TRY(offer(self, 0));
    TRY(call_await(call, 0, 1, WIRE__SIGNAL__ACCEPTED));
    for (int place = 1; place < call->count; place++)
        TRY(offer(self, place));
    TRY(call_await(call, 1, call->count, WIRE__SIGNAL__ACCEPTED));
    if (!self->model->public_weights)
        TRY(send_seeds(self));
    TRY(send_weights(self));
    TRY(call_await(call, 0, call->count, WIRE__SIGNAL__STORED));
    return commit(call);
}

static castor_status read_access(Wire__Access *out, const castor_access *given) {
    castor_access known;
    TRY(options_read(&known, sizeof known, given));
    if (known.quota < CASTOR_NO_QUOTA)
        return FAIL(CASTOR_INVALID, "a quota cannot be negative");
    if (known.allow && !known.allow[0])
        return FAIL(CASTOR_INVALID, "the list of clients to allow is empty");
    if (known.allow && strlen(known.allow) > (size_t)MAX_USERS * MEMBER_NAME_BYTES)
        return FAIL(CASTOR_INVALID, "a model can allow at most %d clients by name", MAX_USERS);
    wire__access__init(out);
    out->allow = known.allow ? (char *)known.allow : out->allow;
    out->quota = known.quota;
    return CASTOR_OK;
}

castor_status castor_client_put(castor_client *self, const char *name, const castor_model *model) {
    return castor_client_put_with(self, name, model, NULL);
}

castor_status castor_client_put_with(castor_client *self, const char *name,
                                     const castor_model *model, const castor_access *access) {
    TRY(client_begin_call(self));
    REFUSE_NULL(model);
    TRY(model_name_check(name));
    TRY(model_require_runnable(model));
    upload work = {.model = model, .parties = self->cluster->parties};
    TRY(read_access(&work.access, access));
    (void)snprintf(work.header.manifest.name, sizeof work.header.manifest.name, "%s", name);
    castor_status status = make_header(&work);
    if (status == CASTOR_OK)
        status = call_hang_up(&work.call, put(&work, self));
    sodium_memzero(work.seeds, sizeof work.seeds);
    backend_close(work.cpu);
    upload_header_free(&work.header);
    return status;
}

static castor_status commit_everywhere(client_call *call) {
    for (int party = 0; party < call->count; party++)
        TRY(signal_send(call->links[party], WIRE__SIGNAL__COMMIT));
    return call_await(call, 0, call->count, WIRE__SIGNAL__DONE);
}

static castor_status set_limits(client_call *call, castor_client *client, Wire__Limit *limit) {
    TRY(call_dial_replica(call, client, 0, client->cluster->parties));
    for (int party = 0; party < call->count; party++) {
        TRY(call_ask(call, party, MESSAGE(LIMIT, .limit = limit)));
        TRY(call_await(call, party, party + 1, WIRE__SIGNAL__ACCEPTED));
    }
    castor_status status = commit_everywhere(call);
    if (status != CASTOR_OK)
        error_set("%s; some parties may have the new limits, so set them again", castor_error());
    return status;
}

castor_status castor_client_set_access(castor_client *self, const char *name,
                                       const castor_access *access) {
    client_call call;
    Wire__Access change;
    TRY(client_begin_call(self));
    TRY(model_name_check(name));
    REFUSE_NULL(access);
    TRY(read_access(&change, access));
    Wire__Limit limit = WIRE__LIMIT__INIT;
    limit.name = (char *)name;
    limit.access = &change;
    return call_hang_up(&call, set_limits(&call, self, &limit));
}

static castor_status remove_model(client_call *call, castor_client *client, const char *name) {
    const Wire__Message *message = MESSAGE(REMOVE, .remove = (char *)name);
    TRY(call_dial_replica(call, client, 0, client->cluster->parties + 1));
    TRY(call_ask(call, 0, message));
    TRY(call_await(call, 0, 1, WIRE__SIGNAL__ACCEPTED));
    for (int place = 1; place < call->count; place++)
        TRY(call_ask(call, place, message));
    TRY(call_await(call, 1, call->count, WIRE__SIGNAL__ACCEPTED));
    return commit(call);
}

castor_status castor_client_remove(castor_client *self, const char *name) {
    client_call call;
    TRY(client_begin_call(self));
    TRY(model_name_check(name));
    return call_hang_up(&call, remove_model(&call, self, name));
}
