#include "daemon/peers.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "cluster/message.h"

static const double FIRST_RETRY_SECONDS = 0.01, LONGEST_RETRY_SECONDS = 0.5;

static int place_of(const peer_set *self, int role) {
    return role == ROLE_DEALER ? self->self->cluster->parties : role;
}

channel *peers_link(const peer_set *self, int role) {
    return self->links[place_of(self, role)];
}

static bool never(void *context) {
    (void)context;
    return false;
}

/* A failed call fails its group, so each try has a group of its own. */
static castor_status dial_until(peer_set *self, int place, double deadline) {
    const role_identity *own = self->self;
    double pause = FIRST_RETRY_SECONDS;
    for (;;) {
        channel_group *attempt = NULL;
        channel *link = NULL;
        dial_result result = DIAL_UNREACHABLE;
        TRY(channel_group_create(&attempt, own->role));
        castor_status status =
            channel_dial(&link, &result, attempt, own->key, &own->cluster->daemons[place], 1);
        if (status == CASTOR_OK) {
            channel_group_adopt(self->group, link);
            self->links[place] = link;
        }
        channel_group_close(attempt, status);
        if (status == CASTOR_OK || result != DIAL_UNREACHABLE || clock_seconds() > deadline)
            return status;
        TRY(channel_group_await(self->group, never, NULL, pause));
        pause = MIN(2 * pause, LONGEST_RETRY_SECONDS);
    }
}

static castor_status call_later_roles(peer_set *self, const uint8_t join_id[JOIN_ID_BYTES],
                                      bool session, double seconds) {
    const cluster_file *cluster = self->self->cluster;
    int first = place_of(self, self->self->role) + 1, end = cluster->parties + 1;
    double deadline = clock_seconds() + seconds;
    Wire__Join join = WIRE__JOIN__INIT;
    join.join_id = message_bytes(join_id, JOIN_ID_BYTES);
    join.session = session;
    if (!session && first < end)
        TRY(channel_dial(self->links + first, NULL, self->group, self->self->key,
                         cluster->daemons + first, (size_t)(end - first)));
    for (int place = first; place < end; place++) {
        if (session)
            TRY(dial_until(self, place, deadline));
        TRY(message_send_first(self->links[place], MESSAGE(JOIN, .join = &join), cluster));
    }
    return CASTOR_OK;
}

castor_status peers_connect(peer_set *self, const uint8_t join_id[JOIN_ID_BYTES], bool session,
                            double seconds) {
    int parties = self->self->cluster->parties;
    TRY(call_later_roles(self, join_id, session, seconds));
    TRY(rendezvous_collect(self->links, self->self->rendezvous, self->group,
                           place_of(self, self->self->role), join_id, seconds));
    mesh_init(&self->mesh, self->links, parties, self->links[parties]);
    return CASTOR_OK;
}

/* Sends our own row of `rows` to every other role, and fills in theirs. */
static castor_status swap_rows(peer_set *self, uint8_t rows[][JOB_ID_BYTES]) {
    int own = place_of(self, self->self->role), roles = self->self->cluster->parties + 1;
    for (int place = 0; place < roles; place++)
        if (place != own)
            TRY(channel_write(self->links[place], rows[own], JOB_ID_BYTES, true));
    for (int place = 0; place < roles; place++)
        if (place != own)
            TRY(channel_read(self->links[place], rows[place], JOB_ID_BYTES));
    return CASTOR_OK;
}

castor_status peers_agree(peer_set *self, const uint8_t terms[TERMS_BYTES]) {
    const cluster_file *cluster = self->self->cluster;
    int own = place_of(self, self->self->role);
    struct {
        uint8_t cluster[CLUSTER_DIGEST_BYTES], terms[TERMS_BYTES];
        uint8_t nonces[MAX_PARTIES + 1][JOB_ID_BYTES];
    } covered = {0};
    memcpy(covered.cluster, cluster->digest, sizeof covered.cluster);
    memcpy(covered.terms, terms, sizeof covered.terms);
    randombytes_buf(covered.nonces[own], JOB_ID_BYTES);
    TRY(swap_rows(self, covered.nonces));

    uint8_t ids[MAX_PARTIES + 1][JOB_ID_BYTES];
    crypto_generichash(ids[own], JOB_ID_BYTES, (const uint8_t *)&covered, sizeof covered, NULL, 0);
    TRY(swap_rows(self, ids));
    for (int place = 1; place <= cluster->parties; place++) {
        int role = cluster->daemons[place].role;
        if (memcmp(ids[place], ids[0], JOB_ID_BYTES) != 0)
            return channel_group_fail(self->group, CASTOR_NETWORK,
                                      "%s disagrees with party 0 about the job; are they the same "
                                      "version of castor?",
                                      role_name(role));
    }
    memcpy(self->id, ids[own], JOB_ID_BYTES);
    return CASTOR_OK;
}

static castor_status send_fresh_seed(uint8_t seed[SEED_BYTES], channel *to) {
    randombytes_buf(seed, SEED_BYTES);
    return channel_write(to, seed, SEED_BYTES, true);
}

/* Each party of a pair draws half of their seed, so the dealer never sees it. It also means that no
 * party goes on until all have loaded their weights. */
static castor_status share_pair_seeds(job_config *config, peer_set *self) {
    uint8_t half[SEED_BYTES];
    castor_status status = CASTOR_OK;
    for (int party = 0; party < config->parties; party++)
        if (party != config->role)
            TRY(send_fresh_seed(config->pair_seeds[party], self->links[party]));
    for (int party = 0; status == CASTOR_OK && party < config->parties; party++) {
        if (party == config->role)
            continue;
        status = channel_read(self->links[party], half, sizeof half);
        for (size_t i = 0; status == CASTOR_OK && i < sizeof half; i++)
            config->pair_seeds[party][i] ^= half[i];
    }
    sodium_memzero(half, sizeof half);
    return status;
}

static castor_status share_seeds(job_config *config, peer_set *self) {
    if (config->role == ROLE_DEALER) {
        for (int party = 0; party < config->parties; party++)
            TRY(send_fresh_seed(config->seeds[party], self->links[party]));
        return CASTOR_OK;
    }
    TRY(share_pair_seeds(config, self));
    return channel_read(peers_link(self, ROLE_DEALER), config->seeds[config->role], SEED_BYTES);
}

castor_status peers_start_job(job **out, peer_set *self, const job_config *config) {
    job_config full = {.device = config->device,
                       .network = &self->mesh.transport,
                       .parties = self->self->cluster->parties,
                       .role = self->self->role,
                       .observe = config->observe,
                       .context = config->context,
                       .profile = config->profile};
    castor_status status = share_seeds(&full, self);
    if (status == CASTOR_OK)
        status = job_create(out, &full);
    sodium_memzero(&full, sizeof full);
    return status;
}

castor_status peers_order(peer_set *self, unsigned slot, const plan *fresh) {
    if (self->self->role != 0)
        return CASTOR_OK;
    Wire__Order order = WIRE__ORDER__INIT;
    order.slot = slot;
    order.runs = 1;
    if (fresh)
        TRY(plan_pack(&order.plan.data, &order.plan.len, fresh));
    castor_status status =
        message_send(peers_link(self, ROLE_DEALER), MESSAGE(ORDER, .order = &order));
    free(order.plan.data);
    return status;
}
