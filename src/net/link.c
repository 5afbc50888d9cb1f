#include "net/link.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "base/pool.h"
#include "base/util.h"

/* Past this many, the caller's copies and not the lanes' threads would set the pace. */
enum { MOST_DEFAULT_LANES = 4 };

/* Guards the list, and keeps a link in it from being freed. Taken before a link's own lock. */
static pthread_mutex_t accepted_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, net_link) accepted_links;

#define FOR_EACH_LANE(each, self)                                \
    for (int number = 0; number <= (self)->bulk_lanes; number++) \
        for (lane * (each) = (self)->lanes[number]; (each); (each) = NULL)

static int default_lanes;

/* A busy lane keeps two threads at work. */
static void choose_default_lanes(void) {
    const char *text = getenv("CASTOR_LANES");
    char *end = NULL;
    long lanes = text ? strtol(text, &end, 10) : 0;
    if (lanes < 1 || lanes > CASTOR_MAX_LANES || *end)
        lanes = (long)MIN(pool_threads() / 2, MOST_DEFAULT_LANES);
    default_lanes = (int)MAX(lanes, 1);
}

link_offer link_make_offer(int lanes) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_default_lanes);
    return (link_offer){(uint8_t)(lanes ? lanes : default_lanes), cipher_fastest()};
}

/* With `lock` held. The lane is listed before it can tell the peer to use it. */
static castor_status add_lane(net_link *self, stream *socket, const connection_terms *terms) {
    lane *added = NULL;
    TRY(lane_create(&added, socket, terms, &self->faults));
    self->lanes[terms->lane.number] = added;
    return lane_start(added);
}

static bool takes_lanes(const net_link *self) {
    return self->bulk_lanes && !self->dialled;
}

castor_status link_open(net_link *out, stream *socket, const connection_terms *terms,
                        const net_peer *peer, const link_route *route, fault_latch *latch) {
    *out = (net_link){.peer = *peer,
                      .faults = {.lock = PTHREAD_MUTEX_INITIALIZER,
                                 .latch = latch,
                                 .peer = role_name(peer->role)},
                      .bulk_lanes = terms->agreed.lanes > 1 ? terms->agreed.lanes : 0,
                      .dialled = terms->dialled,
                      .agreed = terms->agreed,
                      .lock = PTHREAD_MUTEX_INITIALIZER};
    memcpy(out->secret, terms->lane.secret, KEY_BYTES);
    if (out->bulk_lanes && out->dialled)
        out->route = *route;
    pthread_mutex_lock(&out->lock);
    castor_status status = add_lane(out, socket, terms);
    pthread_mutex_unlock(&out->lock);
    if (takes_lanes(out)) {
        pthread_mutex_lock(&accepted_lock);
        LIST_INSERT_HEAD(&accepted_links, out, accepted);
        pthread_mutex_unlock(&accepted_lock);
    }
    if (status != CASTOR_OK) {
        link_stop(out, 0);
        link_free(out);
    }
    return status;
}

/* Sets *socket to NULL if it has taken that over. */
static castor_status add_bulk_lane(net_link *self, stream **socket, const connection_terms *terms) {
    castor_status status = CASTOR_OK;
    int number = terms->lane.number;
    pthread_mutex_lock(&self->lock);
    if (self->faults.closing || number > self->bulk_lanes || self->lanes[number]) {
        status = FAIL(CASTOR_DENIED, "the link has no place for lane %d", number);
    } else {
        status = add_lane(self, *socket, terms);
        *socket = NULL;
    }
    pthread_mutex_unlock(&self->lock);
    return status;
}

castor_status link_accept_lane(stream **socket, const connection_terms *terms) {
    pthread_mutex_lock(&accepted_lock);
    net_link *found = LIST_FIRST(&accepted_links);
    while (found && (sodium_memcmp(found->secret, terms->lane.secret, KEY_BYTES) != 0 ||
                     memcmp(found->peer.public_key, terms->keys.remote, KEY_BYTES) != 0))
        found = LIST_NEXT(found, accepted);
    castor_status status = found ? add_bulk_lane(found, socket, terms)
                                 : FAIL(CASTOR_DENIED, "this key has no such link");
    pthread_mutex_unlock(&accepted_lock);
    return status;
}

/* False if the link is closing. */
static bool set_dialling(net_link *self, stream *socket) {
    pthread_mutex_lock(&self->lock);
    self->dialling = socket;
    bool open = !self->faults.closing;
    pthread_mutex_unlock(&self->lock);
    return open;
}

static bool dial_lane(net_link *self, int number) {
    stream *socket = NULL;
    lane_id id = {.number = (uint8_t)number};
    memcpy(id.secret, self->secret, KEY_BYTES);
    connection_terms terms;
    dial_result result = DIAL_UNREACHABLE;
    bool opened = stream_create(&socket, NULL) == CASTOR_OK && set_dialling(self, socket) &&
                  stream_connect(socket, self->route.url, HANDSHAKE_SECONDS) == CASTOR_OK &&
                  handshake_call(&terms, &result, socket, &self->route.own, self->peer.public_key,
                                 self->agreed, &id) == CASTOR_OK;
    set_dialling(self, NULL);
    opened = opened && add_bulk_lane(self, &socket, &terms) == CASTOR_OK;
    stream_free(socket);
    sodium_memzero(&id, sizeof id);
    sodium_memzero(&terms, sizeof terms);
    return opened;
}

static void *run_opener(void *context) {
    net_link *self = context;
    for (int number = 1; number <= self->bulk_lanes && dial_lane(self, number); number++)
        continue;
    key_wipe(&self->route.own);
    return NULL;
}

void link_open_lanes(net_link *self) {
    pthread_mutex_lock(&self->lock);
    if (self->bulk_lanes && self->dialled && !self->has_opener && !self->faults.closing)
        self->has_opener = pthread_create(&self->opener, NULL, run_opener, self) == 0;
    pthread_mutex_unlock(&self->lock);
}

static bool is_in_use(net_link *self, int number) {
    lane *found = self->lanes[number];
    return found && found->in_use;
}

int link_next_lane(net_link *self, int number) {
    for (int tried = 0; tried < self->bulk_lanes; tried++) {
        number = number % self->bulk_lanes + 1;
        if (is_in_use(self, number))
            return number;
    }
    return 0;
}

int link_bulk_lanes_in_use(net_link *self) {
    int count = 0;
    for (int number = 1; number <= self->bulk_lanes; number++)
        count += is_in_use(self, number);
    return count;
}

int link_count_silence(net_link *self) {
    int longest = 0;
    FOR_EACH_LANE(each, self) {
        int seconds = each->in_use && !lane_finished(each) ? lane_count_silence(each) : 0;
        longest = MAX(longest, seconds);
    }
    return longest;
}

void link_begin_close(net_link *self, const fault *reason) {
    pthread_mutex_lock(&self->lock);
    self->faults.closing = true;
    if (self->dialling)
        stream_close(self->dialling);
    FOR_EACH_LANE(each, self) {
        lane_begin_close(each, reason);
    }
    pthread_mutex_unlock(&self->lock);
}

bool link_finished(net_link *self) {
    FOR_EACH_LANE(each, self) {
        if (each->in_use && !lane_finished(each))
            return false;
    }
    return true;
}

void link_cut(net_link *self) {
    FOR_EACH_LANE(each, self) {
        stream_close(each->socket);
    }
}

void link_stop(net_link *self, double deadline) {
    if (takes_lanes(self)) {
        pthread_mutex_lock(&accepted_lock);
        LIST_REMOVE(self, accepted);
        pthread_mutex_unlock(&accepted_lock);
    }
    if (self->has_opener)
        pthread_join(self->opener, NULL);
    FOR_EACH_LANE(each, self) {
        lane_stop(each, deadline);
    }
}

void link_free(net_link *self) {
    FOR_EACH_LANE(each, self) {
        lane_free(each);
    }
    key_wipe(&self->route.own);
    sodium_memzero(self->secret, sizeof self->secret);
}
