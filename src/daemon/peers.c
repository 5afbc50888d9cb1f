#include "daemon/peers.h"

#include <endian.h>
#include <math.h>
#include <sodium.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"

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

/* Calls the daemons at places [first, end). */
static castor_status call_roles(peer_set *self, int first, int end,
                                const uint8_t join_id[JOIN_ID_BYTES], bool session,
                                double seconds) {
    const cluster_file *cluster = self->self->cluster;
    double deadline = clock_seconds() + seconds;
    Wire__Join join = WIRE__JOIN__INIT;
    join.join_id = message_bytes(join_id, JOIN_ID_BYTES);
    join.session = session;
    channel_group_set_lanes(self->group, self->self->lanes);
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

castor_status peers_call_dealer(peer_set *self, const uint8_t join_id[JOIN_ID_BYTES]) {
    int dealer = place_of(self, ROLE_DEALER);
    return call_roles(self, dealer, dealer + 1, join_id, false, 0);
}

castor_status peers_await_leader(peer_set *self, const uint8_t join_id[JOIN_ID_BYTES]) {
    return rendezvous_collect(self->links, self->self->rendezvous, self->group, 1, join_id,
                              INFINITY);
}

static uint64_t least_given(uint64_t a, uint64_t b) {
    return a && b ? MIN(a, b) : a | b;
}

static castor_status read_greeting(uint8_t nonce[NONCE_BYTES], role_limits *least, channel *from) {
    role_limits given;
    TRY(channel_read(from, nonce, NONCE_BYTES));
    TRY(channel_read(from, &given, sizeof given));
    least->places = least_given(least->places, le64toh(given.places));
    least->budget = least_given(least->budget, le64toh(given.budget));
    return CASTOR_OK;
}

/* Only roles whose links all lead to the same threads end up with the same history. */
static castor_status swap_greetings(peer_set *self) {
    const cluster_file *cluster = self->self->cluster;
    uint8_t nonces[MAX_PARTIES + 1][NONCE_BYTES] = {0};
    uint8_t *own = nonces[place_of(self, self->self->role)];
    self->least = self->self->limits;
    role_limits limits = {htole64(self->least.places), htole64(self->least.budget)};
    randombytes_buf(own, NONCE_BYTES);
    for (int place = 0; place <= cluster->parties; place++) {
        if (self->links[place]) {
            TRY(channel_write(self->links[place], own, NONCE_BYTES, false));
            TRY(channel_write(self->links[place], &limits, sizeof limits, true));
        }
    }
    for (int place = 0; place <= cluster->parties; place++)
        if (self->links[place])
            TRY(read_greeting(nonces[place], &self->least, self->links[place]));
    crypto_generichash(self->history, JOB_ID_BYTES, (const uint8_t *)nonces, sizeof nonces,
                       cluster->digest, sizeof cluster->digest);
    return CASTOR_OK;
}

castor_status peers_connect(peer_set *self, const uint8_t join_id[JOIN_ID_BYTES], bool session,
                            double seconds) {
    int parties = self->self->cluster->parties;
    int first = place_of(self, self->self->role) + 1, end = parties + !self->links[parties];
    TRY(call_roles(self, first, end, join_id, session, seconds));
    TRY(rendezvous_collect(self->links, self->self->rendezvous, self->group,
                           place_of(self, self->self->role), join_id, seconds));
    mesh_init(&self->mesh, self->links, parties, self->links[parties]);
    TRY(swap_greetings(self));
    self->connected = true;
    return CASTOR_OK;
}

bool peers_ended(const peer_set *self) {
    for (int place = 0; place <= self->self->cluster->parties; place++)
        if (self->links[place] && channel_ended(self->links[place]))
            return true;
    return false;
}

static castor_status send_fresh_seed(uint8_t seed[SEED_BYTES], channel *to) {
    randombytes_buf(seed, SEED_BYTES);
    return channel_write(to, seed, SEED_BYTES, true);
}

/* Each party of a pair draws half of their seed, so the dealer never sees it. A half goes with the
 * id, and hides nothing unless the ids turn out equal. */
static castor_status send_id(job_config *config, peer_set *self, const uint8_t id[JOB_ID_BYTES]) {
    TRY(channel_write(peers_link(self, ROLE_DEALER), id, JOB_ID_BYTES, true));
    for (int party = 0; party < config->parties; party++) {
        if (party != config->role) {
            TRY(channel_write(self->links[party], id, JOB_ID_BYTES, false));
            TRY(send_fresh_seed(config->pair_seeds[party], self->links[party]));
        }
    }
    return CASTOR_OK;
}

static castor_status add_half_seed(uint8_t seed[SEED_BYTES], channel *from) {
    uint8_t half[SEED_BYTES];
    castor_status status = channel_read(from, half, sizeof half);
    for (size_t i = 0; status == CASTOR_OK && i < sizeof half; i++)
        seed[i] ^= half[i];
    sodium_memzero(half, sizeof half);
    return status;
}

castor_status peers_agree(job_config *config, uint8_t id[JOB_ID_BYTES], peer_set *self,
                          const uint8_t terms[TERMS_BYTES]) {
    const cluster_file *cluster = self->self->cluster;
    int own = place_of(self, self->self->role);
    bool deals = own == cluster->parties;
    uint8_t ids[MAX_PARTIES + 1][JOB_ID_BYTES];
    *config = (job_config){
        .network = &self->mesh.transport, .parties = cluster->parties, .role = self->self->role};
    crypto_generichash(ids[own], JOB_ID_BYTES, terms, TERMS_BYTES, self->history, JOB_ID_BYTES);
    if (!deals)
        TRY(send_id(config, self, ids[own]));
    for (int party = 0; party < cluster->parties; party++) {
        if (party != own)
            TRY(channel_read(self->links[party], ids[party], JOB_ID_BYTES));
        if (party != own && !deals)
            TRY(add_half_seed(config->pair_seeds[party], self->links[party]));
    }
    for (int place = 1; place < cluster->parties + deals; place++)
        if (memcmp(ids[place], ids[0], JOB_ID_BYTES) != 0)
            return channel_group_fail(self->group, CASTOR_NETWORK,
                                      "%s disagrees with party 0 about the job; are they the same "
                                      "version of castor?",
                                      role_name(cluster->daemons[place].role));
    memcpy(self->history, ids[own], JOB_ID_BYTES);
    memcpy(id, ids[own], JOB_ID_BYTES);
    return CASTOR_OK;
}

castor_status peers_start_job(job **out, job_config *config, peer_set *self) {
    if (config->role != ROLE_DEALER)
        TRY(channel_read(peers_link(self, ROLE_DEALER), config->seeds[config->role], SEED_BYTES));
    for (int party = 0; config->role == ROLE_DEALER && party < config->parties; party++)
        TRY(send_fresh_seed(config->seeds[party], self->links[party]));
    return job_create(out, config);
}

void packed_plan_hash(uint8_t hash[PLAN_HASH_BYTES], ProtobufCBinaryData packed) {
    crypto_generichash(hash, PLAN_HASH_BYTES, packed.data, packed.len, NULL, 0);
}
