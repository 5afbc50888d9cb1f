/* One thread accepts on each of the host's addresses, each connection has a thread, and a reaper
 * joins those that are done and evicts slow handshakes. `lock` guards `closing`, the list of
 * connections, and each one's stage. A connection's socket belongs to its thread, but others may
 * end its reading until that thread has moved it past the handshake. No thread is started or
 * joined under the lock: in a burst, callers would wait for it until they took us for frozen.
 *
 * Each stage of the handshake has room for only so many. A newcomer is never turned away: it evicts
 * the oldest connection from the busiest address, which is told that we are busy. So a flood mostly
 * displaces itself, and one that cannot even write the first message never displaces a caller that
 * has. */
#include "net/listener.h"

#include <arpa/inet.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/util.h"
#include "base/wait.h"
#include "net/group.h"

enum { MOST_PER_STAGE = 1024, MOST_PER_USER = 256, MOST_PER_DAEMON = 4096, SOURCES = 4096 };

typedef enum { AWAITING_FIRST, AWAITING_THIRD, EVICTED, SERVED, ENDING, DONE } connection_stage;

typedef struct connection {
    struct connection *next; /* which came earlier */
    listener *owner;
    pthread_t thread; /* which sets this itself */
    bool has_thread;
    stream *socket;
    connection_stage stage;
    double deadline;
    net_address address;
    size_t source;                 /* a hash of its address, below SOURCES */
    uint8_t public_key[KEY_BYTES]; /* once it is served */
} connection;

typedef struct {
    listener *owner;
    nng_stream_listener *socket;
    nng_aio *accepting;
    pthread_t thread;
    bool started;
} endpoint;

struct listener {
    listener_config config;
    link_offer offer;
    size_t room; /* in each stage */
    uint8_t source_key[crypto_shorthash_KEYBYTES];
    endpoint endpoints[MAX_URLS];
    pthread_t reaper;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    connection *connections;
    bool closing;
};

static void evict(connection *self) {
    if (self->owner->closing)
        stream_close(self->socket);
    else
        stream_close_reading(self->socket);
    self->stage = EVICTED;
}

static void make_room(listener *self, connection_stage stage) {
    uint16_t from[SOURCES] = {0}, most = 0;
    size_t count = 0;
    connection *oldest = NULL;
    for (connection *each = self->connections; each; each = each->next) {
        if (each->stage != stage)
            continue;
        count++;
        if (++from[each->source] >= most) {
            most = from[each->source];
            oldest = each;
        }
    }
    if (oldest && count >= self->room)
        evict(oldest);
}

/* False if it has been evicted, which only its end undoes. */
static bool set_stage(connection *self, connection_stage stage) {
    listener *owner = self->owner;
    pthread_mutex_lock(&owner->lock);
    bool evicted = self->stage == EVICTED;
    if (stage == AWAITING_THIRD && !evicted)
        make_room(owner, AWAITING_THIRD);
    if (stage >= ENDING || !evicted)
        self->stage = stage;
    if (stage == DONE)
        pthread_cond_signal(&owner->changed);
    pthread_mutex_unlock(&owner->lock);
    return !evicted;
}

static castor_status shake_hands(connection_terms *out, connection *self) {
    const listener *owner = self->owner;
    noise state;
    castor_status status = handshake_answer(&state, self->socket, owner->config.key, owner->offer);
    bool answered = status == CASTOR_OK;
    if (answered) {
        set_stage(self, AWAITING_THIRD);
        status = handshake_confirm(out, &state, self->socket, owner->offer);
    }
    sodium_memzero(&state, sizeof state);
    if (status != CASTOR_OK && !set_stage(self, ENDING))
        handshake_say_busy(self->socket, answered);
    return status;
}

static castor_status admit(net_peer *out, connection *self, const uint8_t key[KEY_BYTES]) {
    listener *owner = self->owner;
    if (!owner->config.identify(owner->config.context, out, key))
        return FAIL(CASTOR_DENIED, "access denied: this key is not in its cluster file");
    if (out->role == ROLE_USER)
        out->address = self->address;
    int held = 0, most = out->role == ROLE_USER ? MOST_PER_USER : MOST_PER_DAEMON;
    pthread_mutex_lock(&owner->lock);
    for (connection *each = owner->connections; each; each = each->next)
        held += each->stage == SERVED && memcmp(each->public_key, key, KEY_BYTES) == 0;
    bool evicted = self->stage == EVICTED;
    if (held < most && !evicted) {
        self->stage = SERVED;
        memcpy(self->public_key, key, KEY_BYTES);
    }
    pthread_mutex_unlock(&owner->lock);
    if (held >= most)
        return FAIL(CASTOR_BUSY,
                    "its queue is full, with %d connections from this key; try again later", most);
    return evicted ? FAIL(CASTOR_BUSY, BUSY_WITH_CALLERS) : CASTOR_OK;
}

/* One abort, with none of a channel's threads or buffers. */
static void refuse(connection *self, const connection_terms *terms, castor_status status) {
    int role = self->owner->config.role;
    notice refusal = {FRAME_ABORT, .fault = {.status = status}};
    snprintf(refusal.fault.message, ERROR_BYTES, "%s: %s", role_name(role), castor_error());
    cipher sealer;
    if (cipher_create(&sealer, (cipher_kind)terms->agreed.cipher, terms->keys.send_key, true) !=
        CASTOR_OK)
        return;
    uint8_t frame[FRAME_OVERHEAD + NOTICE_MAX_BYTES];
    stream_write(self->socket, frame, notice_seal(frame, &sealer, &refusal));
    cipher_free(&sealer);
    stream_drain(self->socket);
}

/* NULL for a caller that is refused, and for a lane that has joined its link. A refused lane is
 * just closed, since the link carries on without it. */
static channel *open_channel(connection *self, const connection_terms *terms) {
    if (terms->lane.number > 0) {
        if (set_stage(self, ENDING))
            (void)link_accept_lane(&self->socket, terms);
        return NULL;
    }
    net_peer caller;
    castor_status status = admit(&caller, self, terms->keys.remote);
    if (status != CASTOR_OK) {
        refuse(self, terms, status);
        return NULL;
    }
    channel *opened = NULL;
    (void)group_of_caller(&opened, self->owner->config.role, self->socket, terms, &caller);
    self->socket = NULL;
    return opened;
}

static void end_connection(connection *self) {
    set_stage(self, ENDING);
    stream_free(self->socket);
    set_stage(self, DONE);
}

static void *run_connection(void *context) {
    connection *self = context;
    self->thread = pthread_self();
    self->has_thread = true;
    const listener_config *config = &self->owner->config;
    connection_terms terms;
    channel *caller = shake_hands(&terms, self) == CASTOR_OK ? open_channel(self, &terms) : NULL;
    sodium_memzero(&terms, sizeof terms);
    if (caller)
        config->serve(config->context, caller);
    end_connection(self);
    return NULL;
}

static const uint8_t mapped_ipv4[12] = {[10] = 0xff, [11] = 0xff};

static net_address find_address(nng_stream *accepted) {
    net_address found = {"", 0};
    nng_sockaddr given;
    if (nng_stream_get_addr(accepted, NNG_OPT_REMADDR, &given) != 0)
        return found;
    const uint8_t *ipv6 = given.s_in6.sa_addr;
    if (given.s_family == NNG_AF_INET)
        inet_ntop(AF_INET, &given.s_in.sa_addr, found.host, sizeof found.host);
    else if (memcmp(ipv6, mapped_ipv4, sizeof mapped_ipv4) == 0)
        inet_ntop(AF_INET, ipv6 + sizeof mapped_ipv4, found.host, sizeof found.host);
    else
        inet_ntop(AF_INET6, ipv6, found.host, sizeof found.host);
    found.port = ntohs(given.s_family == NNG_AF_INET ? given.s_in.sa_port : given.s_in6.sa_port);
    return found;
}

/* An IPv6 host has a whole /64 of addresses, which therefore count as one. The hash has a key, so
 * that no one can choose an address that counts as another's. */
static size_t find_source(const listener *self, nng_stream *accepted) {
    nng_sockaddr address;
    if (nng_stream_get_addr(accepted, NNG_OPT_REMADDR, &address) != 0)
        return 0;
    const uint8_t *source = (const uint8_t *)&address.s_in.sa_addr;
    size_t bytes = sizeof address.s_in.sa_addr;
    if (address.s_family != NNG_AF_INET) {
        source = address.s_in6.sa_addr;
        bytes = memcmp(source, mapped_ipv4, sizeof mapped_ipv4) ? 8 : sizeof address.s_in6.sa_addr;
    }
    uint64_t hash = 0;
    crypto_shorthash((uint8_t *)&hash, source, bytes, self->source_key);
    return hash % SOURCES;
}

static void add_connection(listener *self, nng_stream *accepted) {
    connection *added = malloc(sizeof *added);
    if (!added) {
        nng_stream_free(accepted);
        return;
    }
    *added = (connection){.owner = self,
                          .deadline = clock_seconds() + HANDSHAKE_SECONDS,
                          .address = find_address(accepted),
                          .source = find_source(self, accepted)};
    bool listed = stream_create(&added->socket, accepted) == CASTOR_OK;
    pthread_mutex_lock(&self->lock);
    listed = listed && !self->closing;
    if (listed) {
        make_room(self, AWAITING_FIRST);
        added->next = self->connections;
        self->connections = added;
    }
    pthread_mutex_unlock(&self->lock);
    pthread_t thread;
    if (!listed) {
        stream_free(added->socket);
        free(added);
    } else if (pthread_create(&thread, NULL, run_connection, added) != 0) {
        end_connection(added);
    }
}

static bool start_accepting(endpoint *self) {
    pthread_mutex_lock(&self->owner->lock);
    bool open = !self->owner->closing;
    if (open)
        nng_stream_listener_accept(self->socket, self->accepting);
    pthread_mutex_unlock(&self->owner->lock);
    return open;
}

static void *run_endpoint(void *context) {
    endpoint *self = context;
    while (start_accepting(self)) {
        nng_aio_wait(self->accepting);
        int problem = nng_aio_result(self->accepting);
        if (!problem)
            add_connection(self->owner, nng_aio_get_output(self->accepting, 0));
        else if (problem != NNG_ECLOSED)
            usleep(20000); /* for descriptors or memory to come free */
    }
    return NULL;
}

/* Returns those that are done, which it has taken off the list. */
static connection *sweep(listener *self) {
    double now = clock_seconds();
    connection *done = NULL;
    for (connection **link = &self->connections, *each; (each = *link);) {
        if (each->stage < EVICTED && (self->closing || now > each->deadline))
            evict(each);
        if (each->stage != DONE) {
            link = &each->next;
            continue;
        }
        *link = each->next;
        each->next = done;
        done = each;
    }
    return done;
}

static void reap(connection *done) {
    for (connection *next; done; done = next) {
        next = done->next;
        if (done->has_thread)
            pthread_join(done->thread, NULL);
        free(done);
    }
}

static void *run_reaper(void *context) {
    listener *self = context;
    pthread_mutex_lock(&self->lock);
    while (!self->closing || self->connections) {
        connection *done = sweep(self);
        if (!done) {
            wait_until(&self->changed, &self->lock, clock_seconds() + 1);
            continue;
        }
        pthread_mutex_unlock(&self->lock);
        reap(done);
        pthread_mutex_lock(&self->lock);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static int open_endpoint(endpoint *self, const char *url) {
    int problem = nng_stream_listener_alloc(&self->socket, url), port = 0;
    problem = problem ? problem : nng_stream_listener_listen(self->socket);
    problem = problem ? problem
                      : nng_stream_listener_get_int(self->socket, NNG_OPT_TCP_BOUND_PORT, &port);
    problem = problem ? problem : nng_aio_alloc(&self->accepting, NULL, NULL);
    if (problem)
        return problem;
    self->owner->config.address.port = (uint16_t)port;
    self->started = pthread_create(&self->thread, NULL, run_endpoint, self) == 0;
    return self->started ? 0 : NNG_ENOMEM;
}

/* A name may have addresses that are not this host's, or of a family that it lacks. */
static castor_status open_endpoints(listener *self) {
    char urls[MAX_URLS][URL_BYTES];
    size_t count = 0, opened = 0;
    TRY(address_resolve(urls, &count, &self->config.address));
    bool any_port = !self->config.address.port;
    int problem = 0;
    for (size_t i = 0; i < count && problem != NNG_EADDRINUSE && !(any_port && opened); i++) {
        self->endpoints[i].owner = self;
        problem = open_endpoint(&self->endpoints[i], urls[i]);
        opened += !problem;
    }
    if (problem == NNG_EADDRINVAL && !opened)
        return FAIL(CASTOR_NETWORK, "it is not an address of this host (behind NAT, use --listen)");
    if (problem == NNG_EADDRINUSE || !opened)
        return FAIL(CASTOR_NETWORK, "%s", nng_strerror(problem));
    return CASTOR_OK;
}

/* Callers that have proved nothing get at most a quarter of the process's descriptors. */
static size_t room_per_stage(void) {
    struct rlimit files = {0};
    (void)getrlimit(RLIMIT_NOFILE, &files);
    return MAX(MIN(files.rlim_cur / 8, MOST_PER_STAGE), 1);
}

castor_status listener_open(listener **out, const listener_config *config) {
    *out = NULL;
    listener *self = malloc(sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    *self = (listener){.config = *config,
                       .offer = link_make_offer(config->lanes),
                       .room = room_per_stage(),
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .changed = PTHREAD_COND_INITIALIZER};
    crypto_shorthash_keygen(self->source_key);
    if (pthread_create(&self->reaper, NULL, run_reaper, self) != 0) {
        free(self);
        return FAIL(CASTOR_NO_MEMORY, "cannot start a thread");
    }
    castor_status status = open_endpoints(self);
    if (status != CASTOR_OK) {
        char address[ADDRESS_TEXT_BYTES];
        listener_close(self);
        return FAIL(status, "cannot listen on %s: %s", address_format(address, &config->address),
                    castor_error());
    }
    *out = self;
    return CASTOR_OK;
}

uint16_t listener_port(const listener *self) {
    return self->config.address.port;
}

static void close_endpoint(endpoint *self) {
    if (!self->socket)
        return;
    nng_stream_listener_close(self->socket);
    if (self->started)
        pthread_join(self->thread, NULL);
    nng_stream_listener_free(self->socket);
    nng_aio_free(self->accepting);
}

void listener_close(listener *self) {
    if (!self)
        return;
    pthread_mutex_lock(&self->lock);
    self->closing = true;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
    for (size_t i = 0; i < MAX_URLS; i++)
        close_endpoint(&self->endpoints[i]);
    pthread_join(self->reaper, NULL);
    free(self);
}
