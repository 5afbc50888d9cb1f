/* While it joins, its listener's threads read only the cluster file and park callers in the
 * rendezvous. The listener and the rendezvous are gone when library_party_join returns. */
#include "daemon/library_party.h"

#include <math.h>
#include <sodium.h>
#include <stdlib.h>

#include "base/saved_error.h"
#include "cluster/message.h"
#include "net/listener.h"

static bool identify(void *context, cluster_member *out, const uint8_t public_key[KEY_BYTES]) {
    const library_party *self = context;
    const cluster_member *found = cluster_find(self->cluster, public_key);
    if (found)
        *out = *found;
    return found != NULL;
}

static castor_status park(library_party *self, region *memory, channel *caller) {
    Wire__Message *first = NULL;
    channel_set_timeout(caller, REQUEST_SECONDS);
    TRY(message_receive(&first, memory, caller, SMALL_MESSAGE_BYTES));
    TRY(message_check_cluster(first, self->cluster));
    if (first->body_case != WIRE__MESSAGE__BODY_JOIN || !first->join->session ||
        channel_peer(caller)->role < 0)
        return FAIL(CASTOR_BUSY, "it is a program that computes on shares, not a daemon");
    if (first->join->join_id.len != JOIN_ID_BYTES)
        return message_reject(caller);
    channel_set_timeout(caller, INFINITY);
    return rendezvous_add(self->identity.rendezvous, caller, first->join->join_id.data);
}

static void serve(void *context, channel *caller) {
    region memory = {0};
    castor_status status = park(context, &memory, caller);
    if (status != CASTOR_OK)
        channel_close(caller, status);
    region_free(&memory);
}

/* With no client to choose the join id, party 0 does. */
static castor_status meet(library_party *self, double seconds) {
    uint8_t join_id[JOIN_ID_BYTES];
    if (self->party == 0)
        randombytes_buf(join_id, sizeof join_id);
    else
        TRY(rendezvous_collect_leader(self->peers.links, join_id, self->identity.rendezvous,
                                      self->peers.group, seconds));
    TRY(peers_connect(&self->peers, join_id, true, seconds));
    /* The other parties could not open them later, when the listener has closed. */
    for (int party = 0, lanes = 0; party < self->parties; party++)
        if (party != self->party)
            TRY(channel_open_lanes(&lanes, self->peers.links[party], HANDSHAKE_SECONDS));
    return CASTOR_OK;
}

static castor_status listen_and_meet(library_party *self, const char *listen, double seconds) {
    listener_config config = {.address = cluster_daemon(self->cluster, self->party)->address,
                              .key = &self->key,
                              .role = self->party,
                              .identify = identify,
                              .serve = serve,
                              .context = self};
    if (listen)
        TRY(address_parse(&config.address, listen));
    TRY(rendezvous_create(&self->identity.rendezvous));
    listener *port = NULL;
    /* No one calls party 0. */
    castor_status status = self->party == 0 ? CASTOR_OK : listener_open(&port, &config);
    if (status == CASTOR_OK)
        status = meet(self, seconds);
    saved_error why = error_save();
    listener_close(port);
    rendezvous_free(self->identity.rendezvous);
    self->identity.rendezvous = NULL;
    error_restore(&why);
    return status;
}

static castor_status start_job(library_party *self, backend *device) {
    job_config config;
    uint8_t id[JOB_ID_BYTES];
    castor_status status = peers_agree(&config, id, &self->peers, SESSION_TERMS);
    config.device = device;
    if (status == CASTOR_OK)
        status = peers_start_job(&self->job, &config, &self->peers);
    sodium_memzero(&config, sizeof config);
    return status;
}

static castor_status join(library_party *self, const char *cluster_path, const char *key_path,
                          const char *listen, backend *device, double seconds) {
    TRY(cluster_load(&self->cluster, cluster_path));
    TRY(key_load(&self->key, key_path));
    const cluster_member *own = cluster_find(self->cluster, self->key.public_key);
    if (!own || own->role < 0)
        return FAIL(CASTOR_INVALID, "%s is not the key of a party in %s", key_path, cluster_path);
    self->parties = self->cluster->parties;
    self->party = own->role;
    self->identity =
        (role_identity){.cluster = self->cluster, .key = &self->key, .role = own->role};
    self->peers.self = &self->identity;
    TRY(channel_group_create(&self->peers.group, own->role));
    TRY(listen_and_meet(self, listen, seconds));
    return start_job(self, device);
}

castor_status library_party_join(library_party **out, const char *cluster_path,
                                 const char *key_path, const char *listen, backend *device,
                                 double seconds) {
    *out = calloc(1, sizeof **out);
    if (!*out)
        return FAIL_NO_MEMORY();
    castor_status status = join(*out, cluster_path, key_path, listen, device, seconds);
    if (status != CASTOR_OK) {
        library_party_leave(*out, status);
        *out = NULL;
    }
    return status;
}

castor_status library_party_order(library_party *self, unsigned slot, const plan *fresh) {
    channel *dealer = peers_link(&self->peers, ROLE_DEALER);
    Wire__Order order = WIRE__ORDER__INIT;
    order.slot = slot;
    if (fresh)
        TRY(plan_pack(&order.plan.data, &order.plan.len, fresh));
    if (fresh && self->party != 0)
        packed_plan_hash(self->slot_hashes[slot], order.plan);
    castor_status status =
        self->party == 0 ? message_send(dealer, MESSAGE(ORDER, .order = &order))
                         : channel_write(dealer, self->slot_hashes[slot], PLAN_HASH_BYTES, true);
    free(order.plan.data);
    return status;
}

void library_party_leave(library_party *self, castor_status outcome) {
    if (!self)
        return;
    channel_group_close(self->peers.group, outcome);
    job_free(self->job);
    cluster_free(self->cluster);
    key_wipe(&self->key);
    free(self);
}
