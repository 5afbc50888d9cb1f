/* Joining and leaving, and the devices that a session uses. */
#include "session/session.h"

#include <stdlib.h>
#include <string.h>

#include "base/options.h"
#include "base/process/dumps.h"
#include "base/process/fork.h"
#include "base/saved_error.h"
#include "base/util.h"
#include "plan/fixed.h"

enum { DEFAULT_JOIN_SECONDS = 60 };

castor_status session_check(castor_session *self) {
    TRY(fork_claim_network());
    return channel_group_check(self->member->peers.group);
}

castor_status session_commit(castor_session *self, castor_status status) {
    if (status == CASTOR_OK || fork_inherited_network())
        return status;
    saved_error why = error_save();
    int party = self->member->party;
    return channel_group_fail(self->member->peers.group, status, "%s: %s", role_name(party),
                              why.text);
}

castor_status session_queue(device_queue **out, castor_session *self, castor_device *device) {
    TRY(fork_claim_network());
    SLIST_FOREACH(*out, &self->queues, link) {
        if (castor_device_equal((*out)->device, device))
            return CASTOR_OK;
    }
    backend *queue = NULL;
    TRY(device_open_backend(&queue, device));
    *out = malloc(sizeof **out);
    if (!*out) {
        backend_close(queue);
        return FAIL_NO_MEMORY();
    }
    **out = (device_queue){.device = device_retain(device), .queue = queue};
    SLIST_INSERT_HEAD(&self->queues, *out, link);
    return CASTOR_OK;
}

castor_status castor_session_set_device(castor_session *self, castor_device *device) {
    if (!self || !device)
        return FAIL(CASTOR_INVALID, "the session or the device is NULL");
    device_queue *found = NULL;
    TRY(session_queue(&found, self, device));
    self->home = found;
    return CASTOR_OK;
}

static castor_status choose_device(castor_session *self, castor_device *given) {
    castor_device *best = NULL;
    if (!given)
        TRY(castor_cuda_if_available(&best));
    castor_status status = castor_session_set_device(self, given ? given : best);
    castor_device_close(best);
    self->current = self->home;
    return status;
}

static castor_status join(castor_session *self, const char *cluster_file, const char *key_file,
                          const castor_session_options *options) {
    self->frac_bits = options->frac_bits ? options->frac_bits : DEFAULT_FRAC_BITS;
    if (self->frac_bits < MIN_FRAC_BITS || self->frac_bits > MAX_FRAC_BITS)
        return FAIL(CASTOR_INVALID, "frac_bits is %d, and must be from %d to %d", self->frac_bits,
                    MIN_FRAC_BITS, MAX_FRAC_BITS);
    if (!(options->join_seconds >= 0))
        return FAIL(CASTOR_INVALID, "join_seconds must not be negative");
    if (!cluster_file || !key_file)
        return FAIL(CASTOR_INVALID, "a session needs a cluster file and a key: name them in the "
                                    "call, or in CASTOR_CLUSTER and CASTOR_KEY");
    TRY(forbid_core_dumps());
    TRY(choose_device(self, options->device));
    TRY(library_party_join(
        &self->member, cluster_file, key_file, options->listen, self->home->queue,
        options->join_seconds > 0 ? options->join_seconds : DEFAULT_JOIN_SECONDS));
    crypto_generichash_init(&self->transcript, NULL, 0, DIGEST_BYTES);
    char doing[64];
    (void)snprintf(doing, sizeof doing, "session_open with frac_bits %d", self->frac_bits);
    return session_agree(self, doing, CASTOR_OK);
}

static castor_status destroy(castor_session *self, castor_status outcome) {
    saved_error why = error_save();
    library_party_leave(self->member, outcome);
    while (!LIST_EMPTY(&self->modules))
        castor_module_free(LIST_FIRST(&self->modules));
    castor_scope_end(self, 0);
    while (!LIST_EMPTY(&self->kept))
        castor_share_free(LIST_FIRST(&self->kept));
    variable_pool_drain(&self->pool);
    plan_cache_clear(&self->plans);
    for (device_queue *each = SLIST_FIRST(&self->queues), *next = NULL; each; each = next) {
        next = SLIST_NEXT(each, link);
        backend_close(each->queue);
        castor_device_close(each->device);
        free(each);
    }
    free(self->host);
    sodium_memzero(self->digests, sizeof self->digests);
    free(self);
    error_restore(&why);
    return outcome;
}

castor_status castor_session_open(castor_session **out, const char *cluster_file,
                                  const char *key_file, const castor_session_options *options) {
    castor_session_options known;
    REFUSE_NULL_OUT(out);
    TRY(fork_claim_network());
    TRY(options_read(&known, sizeof known, options));
    castor_session *self = aligned_alloc(_Alignof(castor_session), sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    *self = (castor_session){.recording = true};
    TAILQ_INIT(&self->pool.idle);
    castor_status status = join(self, cluster_file ? cluster_file : getenv("CASTOR_CLUSTER"),
                                key_file ? key_file : getenv("CASTOR_KEY"), &known);
    if (status != CASTOR_OK)
        return destroy(self, status);
    *out = self;
    return CASTOR_OK;
}

castor_status castor_session_close(castor_session *self) {
    if (!self)
        return CASTOR_OK;
    TRY(fork_claim_network());
    /* A program that closes after a failure can still print why. */
    saved_error earlier = error_save();
    castor_status status = destroy(self, session_agree(self, "session_close", CASTOR_OK));
    if (status == CASTOR_OK)
        error_restore(&earlier);
    return status;
}

castor_status castor_session_barrier(castor_session *self) {
    return self ? session_agree(self, "session_barrier", CASTOR_OK) : share_missing();
}

int castor_session_party(const castor_session *self) {
    return self->member->party;
}

int castor_session_parties(const castor_session *self) {
    return self->member->parties;
}

const castor_session_cost *castor_session_spent(castor_session *self) {
    job_totals by_job = job_spent(self->member->job);
    self->total = self->own;
    self->total.rounds += by_job.rounds;
    self->total.sent_bytes += by_job.sent_bytes;
    return &self->total;
}
