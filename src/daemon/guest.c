/* While a guest joins, its listener's threads read only the cluster file and park callers in the
 * lobby. The listener and the lobby are gone when guest_join returns. */
#include "daemon/guest.h"

#include <math.h>
#include <sodium.h>
#include <stdlib.h>

#include "base/saved_error.h"
#include "cluster/message.h"
#include "net/listener.h"

static bool identify(void *context, cluster_member *out, const uint8_t public_key[KEY_BYTES]) {
    const guest *self = context;
    const cluster_member *found = cluster_find(self->cluster, public_key);
    if (found)
        *out = *found;
    return found != NULL;
}

static castor_status park(guest *self, region *memory, channel *caller) {
    Wire__Message *first = NULL;
    channel_set_patience(caller, REQUEST_SECONDS);
    TRY(message_receive(&first, memory, caller, SMALL_MESSAGE_BYTES));
    TRY(message_check_cluster(first, self->cluster));
    if (first->body_case != WIRE__MESSAGE__BODY_JOIN || !first->join->session ||
        channel_peer(caller)->role < 0)
        return FAIL(CASTOR_BUSY, "it is a program that computes on shares, not a daemon");
    if (first->join->meeting.len != MEETING_BYTES)
        return message_reject(caller);
    channel_set_patience(caller, INFINITY);
    return lobby_park(self->member.lobby, caller, first->join->meeting.data);
}

static void serve(void *context, channel *caller) {
    region memory = {0};
    castor_status status = park(context, &memory, caller);
    if (status != CASTOR_OK)
        channel_close(caller, status);
    region_free(&memory);
}

/* With no client to name the meeting, party 0 does. */
static castor_status meet(guest *self, double seconds) {
    uint8_t meeting[MEETING_BYTES];
    if (self->party == 0)
        randombytes_buf(meeting, sizeof meeting);
    else
        TRY(lobby_collect_leader(self->crew.links, meeting, self->member.lobby, self->crew.group,
                                 seconds));
    return crew_gather(&self->crew, meeting, true, seconds);
}

static castor_status listen_and_meet(guest *self, const char *listen, double seconds) {
    listener_config config = {.address = cluster_daemon(self->cluster, self->party)->address,
                              .key = &self->key,
                              .role = self->party,
                              .identify = identify,
                              .serve = serve,
                              .context = self};
    if (listen)
        TRY(address_parse(&config.address, listen));
    TRY(lobby_create(&self->member.lobby));
    listener *port = NULL;
    /* No one calls party 0. */
    castor_status status = self->party == 0 ? CASTOR_OK : listener_open(&port, &config);
    if (status == CASTOR_OK)
        status = meet(self, seconds);
    saved_error why = error_save();
    listener_close(port);
    lobby_free(self->member.lobby);
    self->member.lobby = NULL;
    error_restore(&why);
    return status;
}

static castor_status join(guest *self, const char *cluster_path, const char *key_path,
                          const char *listen, backend *device, double seconds) {
    TRY(cluster_load(&self->cluster, cluster_path));
    TRY(key_load(&self->key, key_path));
    const cluster_member *own = cluster_find(self->cluster, self->key.public_key);
    if (!own || own->role < 0)
        return FAIL(CASTOR_INVALID, "%s is not the key of a party in %s", key_path, cluster_path);
    self->parties = self->cluster->parties;
    self->party = own->role;
    self->member = (crew_member){.cluster = self->cluster, .key = &self->key, .role = own->role};
    self->crew.self = &self->member;
    TRY(channel_group_create(&self->crew.group, own->role));
    TRY(listen_and_meet(self, listen, seconds));
    TRY(crew_agree(&self->crew, SESSION_TERMS));
    return crew_start(&self->job, &self->crew, &(job_config){.device = device});
}

castor_status guest_join(guest **out, const char *cluster_path, const char *key_path,
                         const char *listen, backend *device, double seconds) {
    *out = calloc(1, sizeof **out);
    if (!*out)
        return FAIL_NO_MEMORY();
    castor_status status = join(*out, cluster_path, key_path, listen, device, seconds);
    if (status != CASTOR_OK) {
        guest_leave(*out, status);
        *out = NULL;
    }
    return status;
}

void guest_leave(guest *self, castor_status outcome) {
    if (!self)
        return;
    channel_group_close(self->crew.group, outcome);
    job_free(self->job);
    cluster_free(self->cluster);
    key_wipe(&self->key);
    free(self);
}
