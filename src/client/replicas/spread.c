/* A part's thread owns its client, result and failure until it sets `done`. It touches the caller's
 * client only to cancel it. */
#include "client/replicas/spread.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/saved_error.h"
#include "base/util.h"
#include "client/replicas/choice.h"

enum { POLL_MICROSECONDS = 5000 };

typedef struct {
    spread *whole;
    castor_array *inputs; /* views of the batch */
    castor_client *client;
    pthread_t thread;
    bool started;
    atomic_bool done;
    castor_status status;
    saved_error why;
    castor_result *result;
} part;

struct spread {
    castor_client *client;
    const char *name;
    size_t input_count;
    castor_run_options options;
    uint8_t upload[UPLOAD_ID_BYTES];
    region memory;
    int count;
    part parts[MAX_REPLICAS]; /* of the first, only the inputs */
};

bool spread_is_possible(const spread_request *asked) {
    int others[MAX_REPLICAS];
    return asked->cut->slices > 1 &&
           client_other_replicas(others, asked->client, asked->replica) > 0;
}

/* A refused answer is CASTOR_INVALID. Ending the other parts for it would show their parties the
 * verdict of the range alarm. */
static bool ends_the_others(castor_status status) {
    return status != CASTOR_OK && status != CASTOR_INVALID;
}

static void *run_part(void *context) {
    part *self = context;
    spread *whole = self->whole;
    self->status = castor_client_run(&self->result, self->client, whole->name, self->inputs,
                                     whole->input_count, &whole->options);
    self->why = error_save();
    if (ends_the_others(self->status))
        castor_client_cancel(whole->client);
    self->done = true;
    return NULL;
}

static castor_status take_rows(part *self, const castor_array *inputs, int64_t first, int64_t end) {
    size_t count = self->whole->input_count;
    self->inputs = region_copy(&self->whole->memory, inputs, count, sizeof *inputs);
    if (!self->inputs)
        return CASTOR_NO_MEMORY;
    for (castor_array *each = self->inputs; each < self->inputs + count; each++) {
        int64_t row = castor_shape_count(&each->shape) / each->shape.dims[0];
        each->values = row ? each->values + first * row : each->values;
        each->shape.dims[0] = end - first;
    }
    return CASTOR_OK;
}

static castor_status start_part(part *self, int replica) {
    const castor_client *caller = self->whole->client;
    cluster_file *daemons = malloc(sizeof *daemons);
    if (!daemons)
        return FAIL_NO_MEMORY();
    *daemons = *caller->cluster;
    daemons->users = NULL;
    daemons->user_count = 0;
    TRY(client_create(&self->client, daemons, &caller->key));
    castor_client_keep_connections(self->client, false);
    client_prefer_replica(self->client, caller, replica);
    self->client->runs_a_part = true;
    self->started = pthread_create(&self->thread, NULL, run_part, self) == 0;
    return self->started ? CASTOR_OK : FAIL(CASTOR_NO_MEMORY, "cannot start a thread");
}

castor_status spread_begin(spread **out, const castor_array **inputs, castor_run_options *options,
                           const spread_request *asked) {
    const slicing *cut = asked->cut;
    spread *self = *out = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    int others[MAX_REPLICAS];
    int well = 1 + client_other_replicas(others, asked->client, asked->replica);
    options->slice_rows = cut->rows;
    self->client = asked->client;
    self->name = asked->name;
    self->input_count = asked->input_count;
    self->options = *options;
    self->options.size = sizeof self->options;
    self->count = (int)MIN(well, cut->slices);
    memcpy(self->upload, asked->known->upload, UPLOAD_ID_BYTES);
    for (int i = 0; i < self->count; i++) {
        int64_t first = cut->slices * i / self->count, end = cut->slices * (i + 1) / self->count;
        self->parts[i].whole = self;
        TRY(take_rows(&self->parts[i], *inputs, first * cut->rows,
                      MIN(end * cut->rows, cut->all_rows)));
    }
    *inputs = self->parts[0].inputs;
    for (int i = 1; i < self->count; i++)
        TRY(start_part(&self->parts[i], others[i - 1]));
    return CASTOR_OK;
}

static void await_parts(spread *self, bool give_up) {
    for (part *each = self->parts; each < self->parts + self->count; each++) {
        while (each->started && !each->done) {
            for (int i = 0; (give_up || client_is_cancelled(self->client)) && i < self->count; i++)
                castor_client_interrupt(self->parts[i].client);
            usleep(POLL_MICROSECONDS);
        }
        if (each->started)
            pthread_join(each->thread, NULL);
    }
}

/* A cancellation may be only the effect of another part's failure. */
static castor_status first_cause(const spread *self, castor_status outcome) {
    for (const part *each = self->parts + 1; each < self->parts + self->count; each++) {
        if (each->status != CASTOR_OK && (outcome == CASTOR_OK || outcome == CASTOR_CANCELLED)) {
            outcome = each->status;
            error_restore(&each->why);
        }
    }
    return outcome;
}

static castor_status join(bool *mixed, job_result *first, spread *self) {
    job_result *all[MAX_REPLICAS] = {first};
    for (int i = 0; i < self->count; i++) {
        all[i] = i ? (job_result *)self->parts[i].result : first;
        *mixed |= memcmp(all[i]->known->upload, self->upload, UPLOAD_ID_BYTES) != 0;
    }
    if (*mixed)
        return CASTOR_OK;
    for (int i = 1; i < self->count; i++)
        self->parts[i].result = NULL;
    return result_join(all, (size_t)self->count);
}

castor_status spread_end(bool *mixed, job_result *first, spread *self, castor_status outcome) {
    saved_error why = error_save();
    await_parts(self, ends_the_others(outcome));
    error_restore(&why);
    outcome = first_cause(self, outcome);
    if (outcome == CASTOR_OK)
        outcome = join(mixed, first, self);
    if (outcome == CASTOR_CANCELLED)
        self->client->interrupted = false;
    why = error_save();
    for (int i = 1; i < self->count; i++) {
        castor_result_free(self->parts[i].result);
        castor_client_close(self->parts[i].client);
    }
    region_free(&self->memory);
    free(self);
    error_restore(&why);
    return outcome;
}
