/* One thread accepts on each of the host's addresses, each visitor has a thread, and a janitor
 * joins those that are done and hangs up on slow handshakes. `lock` guards `closing`, the list of
 * visitors, and each one's stage. A visitor's socket belongs to its thread, but others may close it
 * until that thread has moved it past the handshake.
 *
 * Each stage of the handshake has room for only so many. A newcomer is never turned away: it pushes
 * out the oldest visitor from the busiest address. So a flood mostly displaces itself, and one that
 * cannot even write the first message never displaces a caller that has. */
#include "net/listener.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "base/wait.h"
#include "net/channel_state.h"
#include "net/connection/handshake.h"

enum { MAX_PER_STAGE = 128, MAX_PER_KEY = 256, SOURCE_BYTES = 16 };

typedef enum { GREETING, PROVING, EVICTED, SERVED, LEAVING, GONE } visit_stage;

typedef struct visitor {
    struct visitor *next; /* which came earlier */
    listener *host;
    pthread_t thread;
    stream *socket;
    visit_stage stage;
    double deadline;
    uint8_t source[SOURCE_BYTES];
    uint8_t public_key[KEY_BYTES]; /* once it is served */
} visitor;

typedef struct {
    listener *host;
    nng_stream_listener *socket;
    nng_aio *accepting;
    pthread_t thread;
    bool started;
} door;

struct listener {
    listener_config config;
    door doors[MAX_URLS];
    pthread_t janitor;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    visitor *visitors;
    bool closing;
};

static void evict(visitor *self) {
    stream_close(self->socket);
    self->stage = EVICTED;
}

static void make_room(listener *self, visit_stage stage) {
    visitor *crowd[MAX_PER_STAGE];
    size_t count = 0;
    for (visitor *each = self->visitors; each && count < MAX_PER_STAGE; each = each->next)
        if (each->stage == stage)
            crowd[count++] = each;
    if (count < MAX_PER_STAGE)
        return;
    size_t victim = 0, most = 0;
    for (size_t i = 0; i < count; i++) {
        size_t neighbours = 0;
        for (size_t j = 0; j < i; j++)
            neighbours += memcmp(crowd[i]->source, crowd[j]->source, SOURCE_BYTES) == 0;
        if (neighbours >= most) {
            most = neighbours;
            victim = i;
        }
    }
    evict(crowd[victim]);
}

static void set_stage(visitor *self, visit_stage stage) {
    listener *host = self->host;
    pthread_mutex_lock(&host->lock);
    if (stage == PROVING)
        make_room(host, PROVING);
    self->stage = stage;
    if (stage == GONE)
        pthread_cond_signal(&host->changed);
    pthread_mutex_unlock(&host->lock);
}

static castor_status shake_hands(noise_session *out, visitor *self) {
    noise state;
    castor_status status = handshake_answer(&state, self->socket, self->host->config.key);
    if (status == CASTOR_OK) {
        set_stage(self, PROVING);
        status = handshake_confirm(out, &state, self->socket);
    }
    sodium_memzero(&state, sizeof state);
    return status;
}

static castor_status admit(net_peer *out, visitor *self, const uint8_t key[KEY_BYTES]) {
    listener *host = self->host;
    if (!host->config.identify(host->config.context, out, key))
        return FAIL(CASTOR_DENIED, "access denied: this key is not in its cluster file");
    size_t held = 0;
    pthread_mutex_lock(&host->lock);
    for (visitor *each = host->visitors; each; each = each->next)
        held += each->stage == SERVED && memcmp(each->public_key, key, KEY_BYTES) == 0;
    if (held < MAX_PER_KEY) {
        self->stage = SERVED;
        memcpy(self->public_key, key, KEY_BYTES);
    }
    pthread_mutex_unlock(&host->lock);
    if (held >= MAX_PER_KEY)
        return FAIL(CASTOR_BUSY, "busy: this key has %d connections open already", MAX_PER_KEY);
    return CASTOR_OK;
}

/* One abort, with none of a channel's threads or buffers. */
static void refuse(visitor *self, const noise_session *session, castor_status status) {
    int role = self->host->config.role;
    notice refusal = {FRAME_ABORT, .fault = {.status = status}};
    snprintf(refusal.fault.message, ERROR_BYTES, "%s: %s", role_name(role), castor_error());
    cipher sealer;
    if (cipher_create(&sealer, session->send_key, true) != CASTOR_OK)
        return;
    uint8_t frame[FRAME_OVERHEAD + NOTICE_MAX_BYTES];
    stream_write(self->socket, frame, notice_seal(frame, &sealer, &refusal));
    cipher_free(&sealer);
    stream_drain(self->socket);
}

static channel *open_channel(visitor *self, const noise_session *session, const net_peer *caller) {
    channel_group *group = NULL;
    channel *opened = NULL;
    if (group_create_solitary(&group, self->host->config.role) != CASTOR_OK)
        return NULL;
    if (channel_open(&opened, group, self->socket, session, caller) != CASTOR_OK)
        channel_group_close(group, CASTOR_OK);
    self->socket = NULL;
    return opened;
}

static channel *receive(visitor *self) {
    noise_session session;
    if (shake_hands(&session, self) != CASTOR_OK)
        return NULL;
    net_peer caller;
    channel *opened = NULL;
    castor_status status = admit(&caller, self, session.remote);
    if (status == CASTOR_OK)
        opened = open_channel(self, &session, &caller);
    else
        refuse(self, &session, status);
    sodium_memzero(&session, sizeof session);
    return opened;
}

static void *run_visitor(void *context) {
    visitor *self = context;
    const listener_config *config = &self->host->config;
    channel *caller = receive(self);
    if (caller)
        config->serve(config->context, caller);
    set_stage(self, LEAVING);
    stream_free(self->socket);
    set_stage(self, GONE);
    return NULL;
}

/* An IPv6 host has a whole /64 of addresses, which therefore count as one. */
static void find_source(uint8_t source[SOURCE_BYTES], nng_stream *accepted) {
    static const uint8_t mapped_ipv4[12] = {[10] = 0xff, [11] = 0xff};
    nng_sockaddr address;
    if (nng_stream_get_addr(accepted, NNG_OPT_REMADDR, &address) != 0)
        return;
    const uint8_t *ipv6 = address.s_in6.sa_addr;
    if (address.s_family == NNG_AF_INET)
        memcpy(source, &address.s_in.sa_addr, sizeof address.s_in.sa_addr);
    else
        memcpy(source, ipv6, memcmp(ipv6, mapped_ipv4, sizeof mapped_ipv4) ? 8 : SOURCE_BYTES);
}

static void welcome(listener *self, nng_stream *accepted) {
    visitor *guest = malloc(sizeof *guest);
    if (!guest) {
        nng_stream_free(accepted);
        return;
    }
    *guest = (visitor){.host = self, .deadline = clock_seconds() + HANDSHAKE_SECONDS};
    find_source(guest->source, accepted);
    bool started = stream_create(&guest->socket, accepted) == CASTOR_OK;
    pthread_mutex_lock(&self->lock);
    started =
        started && !self->closing && pthread_create(&guest->thread, NULL, run_visitor, guest) == 0;
    if (started) {
        make_room(self, GREETING);
        guest->next = self->visitors;
        self->visitors = guest;
    }
    pthread_mutex_unlock(&self->lock);
    if (!started) {
        stream_free(guest->socket);
        free(guest);
    }
}

static bool start_accepting(door *self) {
    pthread_mutex_lock(&self->host->lock);
    bool open = !self->host->closing;
    if (open)
        nng_stream_listener_accept(self->socket, self->accepting);
    pthread_mutex_unlock(&self->host->lock);
    return open;
}

static void *run_door(void *context) {
    door *self = context;
    while (start_accepting(self)) {
        nng_aio_wait(self->accepting);
        int problem = nng_aio_result(self->accepting);
        if (!problem)
            welcome(self->host, nng_aio_get_output(self->accepting, 0));
        else if (problem != NNG_ECLOSED)
            usleep(20000); /* for descriptors or memory to come free */
    }
    return NULL;
}

static void sweep(listener *self) {
    double now = clock_seconds();
    for (visitor **link = &self->visitors, *each; (each = *link);) {
        if (each->stage < EVICTED && (self->closing || now > each->deadline))
            evict(each);
        if (each->stage != GONE) {
            link = &each->next;
            continue;
        }
        *link = each->next;
        pthread_join(each->thread, NULL);
        free(each);
    }
}

static void *run_janitor(void *context) {
    listener *self = context;
    pthread_mutex_lock(&self->lock);
    for (sweep(self); !self->closing || self->visitors; sweep(self))
        wait_until(&self->changed, &self->lock, clock_seconds() + 1);
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static int open_door(door *self, const char *url) {
    int problem = nng_stream_listener_alloc(&self->socket, url), port = 0;
    problem = problem ? problem : nng_stream_listener_listen(self->socket);
    problem = problem ? problem
                      : nng_stream_listener_get_int(self->socket, NNG_OPT_TCP_BOUND_PORT, &port);
    problem = problem ? problem : nng_aio_alloc(&self->accepting, NULL, NULL);
    if (problem)
        return problem;
    self->host->config.address.port = (uint16_t)port;
    self->started = pthread_create(&self->thread, NULL, run_door, self) == 0;
    return self->started ? 0 : NNG_ENOMEM;
}

/* A name may have addresses that are not this host's, or of a family that it lacks. */
static castor_status open_doors(listener *self) {
    char urls[MAX_URLS][URL_BYTES];
    size_t count = 0, opened = 0;
    TRY(address_resolve(urls, &count, &self->config.address));
    bool any_port = !self->config.address.port;
    int problem = 0;
    for (size_t i = 0; i < count && problem != NNG_EADDRINUSE && !(any_port && opened); i++) {
        self->doors[i].host = self;
        problem = open_door(&self->doors[i], urls[i]);
        opened += !problem;
    }
    if (problem == NNG_EADDRINVAL && !opened)
        return FAIL(CASTOR_NETWORK, "it is not an address of this host (behind NAT, use --listen)");
    if (problem == NNG_EADDRINUSE || !opened)
        return FAIL(CASTOR_NETWORK, "%s", nng_strerror(problem));
    return CASTOR_OK;
}

castor_status listener_open(listener **out, const listener_config *config) {
    *out = NULL;
    listener *self = malloc(sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    *self = (listener){
        .config = *config, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    if (pthread_create(&self->janitor, NULL, run_janitor, self) != 0) {
        free(self);
        return FAIL(CASTOR_NO_MEMORY, "cannot start a thread");
    }
    castor_status status = open_doors(self);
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

static void close_door(door *self) {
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
        close_door(&self->doors[i]);
    pthread_join(self->janitor, NULL);
    free(self);
}
