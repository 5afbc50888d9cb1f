/* The calls that read what is public of the stored models. */
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "client/replicas/choice.h"
#include "graph/model.h"
#include "store/model_file.h"

typedef struct {
    client_call call;
    const Wire__Message *question;
    Wire__Message__BodyCase kind;
    region *memory; /* for the reply */
    Wire__Message *reply;
} query;

static castor_status ask_leader(void *context) {
    query *self = context;
    TRY(call_dial(&self->call, self->call.client, 1));
    TRY(call_ask(&self->call, 0, self->question));
    return message_expect(&self->reply, self->memory, self->call.links[0], self->kind,
                          LARGE_MESSAGE_BYTES);
}

static castor_status ask_any_replica(query *self, castor_client *client) {
    return call_hang_up(&self->call, call_any_replica(&self->call, client, ask_leader, self));
}

size_t castor_client_party_count(const castor_client *self) {
    return self ? (size_t)self->cluster->parties : 0;
}

castor_status client_describe(castor_model **out, char upload[UPLOAD_TEXT_BYTES],
                              castor_client *self, const char *name) {
    TRY(client_begin_call(self));
    TRY(model_name_check(name));
    region memory = {0};
    query asked = {.question = MESSAGE(DESCRIBE, .describe = (char *)name),
                   .kind = WIRE__MESSAGE__BODY_OPENED,
                   .memory = &memory};
    castor_status status = ask_any_replica(&asked, self);
    if (status == CASTOR_OK) {
        const Wire__Opened *opened = asked.reply->opened;
        sodium_bin2hex(upload, UPLOAD_TEXT_BYTES, opened->upload.data,
                       MIN(opened->upload.len, UPLOAD_ID_BYTES));
        status = model_unpack(out, opened->graph.data, opened->graph.len);
    }
    region_free(&memory);
    return status;
}

castor_status castor_client_describe(castor_model **out, castor_client *self, const char *name) {
    REFUSE_NULL_OUT(out);
    char upload[UPLOAD_TEXT_BYTES];
    return client_describe(out, upload, self, name);
}

typedef struct {
    castor_listing shown;
    region memory;
} listing;

static int by_name(const void *a, const void *b) {
    return strcmp((*(Wire__Listed *const *)a)->name, (*(Wire__Listed *const *)b)->name);
}

static const castor_stored_model *show_model(region *memory, const Wire__Listed *listed) {
    size_t text_bytes = 2 * listed->upload.len + 1;
    castor_stored_model *model = region_alloc(memory, 1, sizeof *model);
    char *upload = region_alloc(memory, text_bytes, 1);
    if (!model || !upload)
        return NULL;
    if (listed->upload.len > 0)
        sodium_bin2hex(upload, text_bytes, listed->upload.data, listed->upload.len);
    *model = (castor_stored_model){.name = listed->name,
                                   .owner = listed->owner,
                                   .upload = upload,
                                   .problem = listed->problem[0] ? listed->problem : NULL,
                                   .parameters = listed->parameters,
                                   .stored_at = listed->stored_at,
                                   .public_weights = listed->public_weights};
    if (listed->access) {
        model->allow = listed->access->allow[0] ? listed->access->allow : NULL;
        model->quota = (uint64_t)listed->access->quota;
    }
    return model;
}

static castor_status list(listing *out, castor_client *client) {
    query asked = {.question = MESSAGE(SIGNAL, .signal = WIRE__SIGNAL__LIST),
                   .kind = WIRE__MESSAGE__BODY_LISTING,
                   .memory = &out->memory};
    TRY(ask_any_replica(&asked, client));
    const Wire__Message *reply = asked.reply;
    size_t count = reply->listing->n_models;
    const castor_stored_model **models = region_alloc(&out->memory, count + 1, sizeof *models);
    if (!models)
        return CASTOR_NO_MEMORY;
    if (count > 0)
        qsort((void *)reply->listing->models, count, sizeof(Wire__Listed *), by_name);
    for (size_t i = 0; i < count; i++) {
        models[i] = show_model(&out->memory, reply->listing->models[i]);
        if (!models[i])
            return CASTOR_NO_MEMORY;
    }
    out->shown = (castor_listing){.count = count, .models = models};
    return CASTOR_OK;
}

castor_status castor_client_list(castor_listing **out, castor_client *self) {
    REFUSE_NULL_OUT(out);
    TRY(client_begin_call(self));
    listing *made = calloc(1, sizeof *made);
    if (!made)
        return FAIL_NO_MEMORY();
    castor_status status = list(made, self);
    if (status == CASTOR_OK)
        *out = &made->shown;
    else
        castor_listing_free(&made->shown);
    return status;
}

void castor_listing_free(castor_listing *self) {
    if (self)
        region_free(&((listing *)self)->memory);
    free(self);
}
