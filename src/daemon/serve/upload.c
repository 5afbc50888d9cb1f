/* A daemon's side of putting and removing models. store.h says why the steps are in this order. */
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "daemon/serve/limits.h"
#include "graph/model.h"

enum {
    OWNER_SECONDS = 300, /* an owner falls silent while another daemon's disk catches up */
    INQUIRY_LIMIT = 256,
};

/* Each daemon derives the id, so the same id cannot stand for another name or owner elsewhere. */
static void name_upload(manifest *about, const uint8_t nonce[NONCE_BYTES]) {
    crypto_generichash_state state;
    crypto_generichash_init(&state, nonce, NONCE_BYTES, UPLOAD_ID_BYTES);
    crypto_generichash_update(&state, about->owner, sizeof about->owner);
    crypto_generichash_update(&state, (const uint8_t *)about->name, sizeof about->name);
    crypto_generichash_final(&state, about->id, UPLOAD_ID_BYTES);
}

static castor_status check_graph(const upload_header *upload) {
    castor_model *model = NULL;
    TRY(model_unpack(&model, upload->graph, upload->manifest.graph_bytes));
    bool same = model->weight_count == upload->manifest.weight_count &&
                model->public_weights == upload->manifest.public_weights;
    for (size_t i = 0; same && i < model->weight_count; i++)
        same = model_weight_words(model, i) == upload->counts[i] &&
               model->weights[i]->sided == upload->sided[i];
    castor_model_free(model);
    return same ? CASTOR_OK : FAIL(CASTOR_INVALID, "the weights are not those of the graph");
}

static castor_status receive_header(upload_header *out, request *self) {
    const Wire__Put *put = self->first->put;
    bool dealer = self->daemon->role == ROLE_DEALER;
    TRY(model_name_check(put->name));
    if (put->nonce.len != NONCE_BYTES || (dealer && put->graph_bytes > 0))
        return message_reject(self->caller);
    manifest *about = &out->manifest;
    *about = (manifest){.stored_at = time(NULL),
                        .role = self->daemon->role,
                        .parties = self->daemon->cluster->parties,
                        .public_weights = put->public_weights != 0,
                        .weight_count = put->weight_count,
                        .parameters = put->parameters,
                        .graph_bytes = put->graph_bytes};
    memcpy(about->name, put->name, strlen(put->name));
    memcpy(about->owner, channel_peer(self->caller)->public_key, sizeof about->owner);
    TRY(upload_header_allocate(out));
    TRY(channel_read(self->caller, out->counts, about->weight_count * sizeof *out->counts));
    TRY(channel_read(self->caller, out->sided, about->weight_count));
    TRY(channel_read(self->caller, out->graph, about->graph_bytes));
    uint8_t bound[NONCE_BYTES];
    upload_header_bind(bound, out, put->nonce.data, sizeof bound);
    name_upload(about, dealer ? put->nonce.data : bound);
    return dealer ? CASTOR_OK : check_graph(out);
}

static castor_status secrets_to_disk(store_transaction *transaction, channel *owner,
                                     const upload_header *upload) {
    enum { PIECE_BYTES = PIECE_WORDS * sizeof(uint64_t) };
    uint64_t left = upload_header_secret_bytes(upload);
    size_t room = MIN(left, PIECE_BYTES);
    void *piece = malloc(room + 1);
    castor_status status = piece ? CASTOR_OK : FAIL_NO_MEMORY();
    while (status == CASTOR_OK && left > 0) {
        size_t bytes = MIN(left, room);
        left -= bytes;
        status = channel_read(owner, piece, bytes);
        if (status == CASTOR_OK)
            status = model_file_write(&transaction->cursor, piece, bytes);
    }
    if (piece)
        sodium_memzero(piece, room);
    free(piece);
    return status;
}

typedef struct {
    channel *owner;
    const upload_header *upload;
} weight_source;

static castor_status read_from_owner(void *owner, void *data, size_t bytes) {
    return channel_read(owner, data, bytes);
}

static castor_status load_from_owner(weight_set **out, backend *device, void *context) {
    const weight_source *source = context;
    return weights_stream(out, device, source->upload, read_from_owner, source->owner);
}

static castor_status secrets_to_device(request *self, const upload_header *upload) {
    reservation held = {0};
    const weight_set *weights = NULL;
    castor_status status = capacity_enter(&held, self->daemon->capacity, upload);
    if (status == CASTOR_OK)
        status = capacity_weights(&weights, &held, load_from_owner,
                                  &(weight_source){self->caller, upload});
    capacity_leave(self->daemon->capacity, &held);
    return status;
}

/* Waits for the owner's word. Party 0 then decides, and the others ask it what it decided. */
static castor_status conclude(request *self, store_transaction *transaction) {
    castor_daemon *daemon = self->daemon;
    TRY(signal_expect(self->caller, WIRE__SIGNAL__COMMIT));
    if (daemon->role == 0)
        TRY(store_commit(daemon->store, transaction));
    store_end(daemon->store, transaction);
    /* The change stands even if this fails, and the housekeeping will try again. */
    (void)daemon_resolve_uploads(daemon);
    return signal_send(self->caller, WIRE__SIGNAL__DONE);
}

/* With no `entry`, only checks that they can be set. */
static castor_status take_limits(request *self, store_entry *entry) {
    const Wire__Put *put = self->first->put;
    if (self->daemon->role == ROLE_DEALER)
        return put->access ? message_reject(self->caller) : CASTOR_OK;
    model_access fresh;
    castor_status status = limits_after(&fresh, self, put->name, put->access);
    if (status == CASTOR_OK && entry && (fresh.allow || fresh.quota))
        status = store_write_access(self->daemon->store, entry, &fresh);
    model_access_free(&fresh);
    return status;
}

static castor_status take_upload(request *self, store_transaction *transaction,
                                 upload_header *upload) {
    castor_daemon *daemon = self->daemon;
    channel_set_timeout(self->caller, OWNER_SECONDS);
    TRY(receive_header(upload, self));
    TRY(take_limits(self, NULL));
    TRY(store_begin_put(transaction, daemon->store, upload));
    TRY(signal_send(self->caller, WIRE__SIGNAL__ACCEPTED));
    TRY(daemon->ephemeral ? secrets_to_device(self, upload)
                          : secrets_to_disk(transaction, self->caller, upload));
    /* Again, since the model's limits may have changed during a long upload. */
    TRY(take_limits(self, transaction->entry));
    TRY(store_prepare(daemon->store, transaction));
    TRY(signal_send(self->caller, WIRE__SIGNAL__STORED));
    return conclude(self, transaction);
}

castor_status serve_put(request *self) {
    store_transaction transaction = {0};
    upload_header upload = {0};
    castor_status status = take_upload(self, &transaction, &upload);
    store_end(self->daemon->store, &transaction);
    upload_header_free(&upload);
    request_log(self, "put", self->first->put->name, status);
    return status;
}

static castor_status take_removal(request *self, store_transaction *transaction) {
    channel_set_timeout(self->caller, OWNER_SECONDS);
    uint8_t owner[KEY_BYTES];
    TRY(limits_find_remover(owner, self, self->first->remove));
    TRY(store_begin_removal(transaction, self->daemon->store, self->first->remove, owner));
    TRY(signal_send(self->caller, WIRE__SIGNAL__ACCEPTED));
    return conclude(self, transaction);
}

castor_status serve_removal(request *self) {
    store_transaction transaction = {0};
    castor_status status = take_removal(self, &transaction);
    store_end(self->daemon->store, &transaction);
    request_log(self, "remove", self->first->remove, status);
    return status;
}

castor_status serve_inquiry(request *self) {
    ProtobufCBinaryData ids = self->first->inquiry;
    size_t count = ids.len / UPLOAD_ID_BYTES;
    uint8_t statuses[INQUIRY_LIMIT];
    if (count > INQUIRY_LIMIT || ids.len % UPLOAD_ID_BYTES != 0)
        return message_reject(self->caller);
    store_upload_statuses(statuses, self->daemon->store, ids.data, count);
    return message_send(self->caller,
                        MESSAGE(STATUSES, .statuses = message_bytes(statuses, count)));
}

/* Sets *promoted if an upload became current, which may have left the one before it pending. */
static castor_status inquire(bool *promoted, castor_daemon *self, channel_group *group,
                             region *memory, const uint8_t *ids, size_t count) {
    channel *leader = NULL;
    Wire__Message *reply = NULL;
    TRY(channel_dial(&leader, NULL, group, &self->key, cluster_daemon(self->cluster, 0), 1));
    channel_set_timeout(leader, REQUEST_SECONDS);
    TRY(message_send_first(leader,
                           MESSAGE(INQUIRY, .inquiry = message_bytes(ids, count * UPLOAD_ID_BYTES)),
                           self->cluster));
    TRY(message_expect(&reply, memory, leader, WIRE__MESSAGE__BODY_STATUSES, SMALL_MESSAGE_BYTES));
    if (reply->statuses.len != count)
        return message_reject(leader);
    for (size_t i = 0; i < count; i++) {
        uint8_t decided = reply->statuses.data[i];
        if (decided > UPLOAD_DEAD)
            return message_reject(leader);
        TRY(store_resolve(self->store, ids + i * UPLOAD_ID_BYTES, decided));
        *promoted |= decided == UPLOAD_CURRENT;
    }
    return CASTOR_OK;
}

static castor_status resolve_once(bool *promoted, castor_daemon *self) {
    uint8_t ids[INQUIRY_LIMIT * UPLOAD_ID_BYTES];
    size_t count = store_unresolved(ids, INQUIRY_LIMIT, self->store);
    *promoted = false;
    if (count == 0)
        return CASTOR_OK;
    channel_group *group = NULL;
    region memory = {0};
    TRY(channel_group_create(&group, self->role));
    castor_status status = inquire(promoted, self, group, &memory, ids, count);
    channel_group_close(group, status);
    region_free(&memory);
    return status;
}

castor_status daemon_resolve_uploads(castor_daemon *self) {
    bool promoted = false;
    pthread_mutex_lock(&self->resolving);
    castor_status status = resolve_once(&promoted, self);
    if (status == CASTOR_OK && promoted)
        status = resolve_once(&promoted, self);
    pthread_mutex_unlock(&self->resolving);
    return status;
}
