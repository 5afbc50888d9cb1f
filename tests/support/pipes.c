#include "tests/support/pipes.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { ROLES = MAX_PARTIES + 1 };

typedef struct {
    uint8_t *data;
    size_t written, read, capacity;
} queue;

typedef struct {
    transport transport;
    pipes *all;
    int role;
} pipe_end;

/* One lock guards all the queues. A writer never waits. */
struct pipes {
    pthread_mutex_t lock;
    pthread_cond_t written;
    queue queues[ROLES][MAX_PARTIES];
    pipe_end ends[ROLES];
};

static void put(pipe_end *from, int to, const void *data, size_t bytes) {
    queue *q = &from->all->queues[from->role + 1][to];
    pthread_mutex_lock(&from->all->lock);
    if (q->written + bytes > q->capacity) {
        q->capacity = 2 * (q->written + bytes);
        uint8_t *larger = realloc(q->data, q->capacity);
        if (!larger)
            abort();
        q->data = larger;
    }
    memcpy(q->data + q->written, data, bytes);
    q->written += bytes;
    pthread_cond_broadcast(&from->all->written);
    pthread_mutex_unlock(&from->all->lock);
}

static void get(pipe_end *to, int from, void *data, size_t bytes) {
    queue *q = &to->all->queues[from + 1][to->role];
    pthread_mutex_lock(&to->all->lock);
    while (q->written - q->read < bytes)
        pthread_cond_wait(&to->all->written, &to->all->lock);
    memcpy(data, q->data + q->read, bytes);
    q->read += bytes;
    pthread_mutex_unlock(&to->all->lock);
}

static castor_status exchange(transport *self, const segment *out, size_t out_count,
                              const segment *in, size_t in_count) {
    for (size_t i = 0; i < out_count; i++)
        put((pipe_end *)self, out[i].party, out[i].data, out[i].bytes);
    for (size_t i = 0; i < in_count; i++)
        get((pipe_end *)self, in[i].party, in[i].data, in[i].bytes);
    return CASTOR_OK;
}

static castor_status deal(transport *self, int party, const void *data, size_t bytes, bool last) {
    (void)last;
    put((pipe_end *)self, party, data, bytes);
    return CASTOR_OK;
}

static castor_status take(transport *self, void *data, size_t bytes) {
    get((pipe_end *)self, ROLE_DEALER, data, bytes);
    return CASTOR_OK;
}

pipes *pipes_create(void) {
    pipes *self = calloc(1, sizeof *self);
    if (!self)
        abort();
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->written, NULL);
    for (int i = 0; i < ROLES; i++)
        self->ends[i] = (pipe_end){{.exchange = exchange, .deal = deal, .take = take}, self, i - 1};
    return self;
}

void pipes_free(pipes *self) {
    for (int from = 0; from < ROLES; from++)
        for (int to = 0; to < MAX_PARTIES; to++)
            free(self->queues[from][to].data);
    free(self);
}

transport *pipes_end(pipes *self, int role) {
    return &self->ends[role + 1].transport;
}

const uint8_t *pipes_sent(const pipes *self, int from, int to, size_t *bytes) {
    *bytes = self->queues[from + 1][to].written;
    return self->queues[from + 1][to].data;
}
