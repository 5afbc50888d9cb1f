/* A call is a batch on its caller's stack. The caller works on it too, so it finishes even if every
 * worker is busy or none could be started. `lock` guards the queue and the changing fields of every
 * batch. Nobody spins, since several daemons often share the same few cores. Workers start on first
 * need, take no signals, and sleep until the process ends. A fork has none of them, so its callers
 * work alone and never touch the lock. */
#include "base/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/process/fork.h"
#include "base/util.h"

/* Several ranges for each thread even out threads that start late or lose their core. */
enum { RANGES_PER_THREAD = 8 };

typedef struct batch {
    pool_body *body;
    const void *context;
    size_t count, step;
    size_t next;   /* the first item that nobody has claimed */
    size_t joined; /* threads that have taken a slot */
    size_t active; /* those still working */
    pthread_cond_t done;
    TAILQ_ENTRY(batch) link;
} batch;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wanted = PTHREAD_COND_INITIALIZER;
static TAILQ_HEAD(, batch) queue = TAILQ_HEAD_INITIALIZER(queue); /* batches with items left */
static size_t threads;
static unsigned workers_generation;

static void count_threads(void) {
    const char *text = getenv("CASTOR_THREADS");
    char *end = NULL;
    long count = text ? strtol(text, &end, 10) : 0;
    if (count < 1 || count > POOL_MAX_THREADS || *end) {
        cpu_set_t allowed;
        count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                    : sysconf(_SC_NPROCESSORS_ONLN);
    }
    threads = (size_t)MAX(1, MIN(count, POOL_MAX_THREADS));
}

size_t pool_threads(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, count_threads);
    return threads;
}

/* Claims ranges until none is left. Called, and returns, with the lock held. */
static void work_on(batch *self) {
    size_t slot = self->joined++;
    self->active++;
    while (self->next < self->count) {
        size_t first = self->next, end = MIN(first + self->step, self->count);
        self->next = end;
        if (end == self->count)
            TAILQ_REMOVE(&queue, self, link);
        pthread_mutex_unlock(&lock);
        self->body(self->context, first, end, slot);
        pthread_mutex_lock(&lock);
    }
    if (--self->active == 0)
        pthread_cond_signal(&self->done);
}

static void *worker(void *unused) {
    pthread_mutex_lock(&lock);
    for (;;) {
        while (TAILQ_EMPTY(&queue))
            pthread_cond_wait(&wanted, &lock);
        work_on(TAILQ_FIRST(&queue));
    }
    return unused;
}

static void start_workers(void) {
    workers_generation = fork_generation();
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    for (size_t i = 1; i < threads && pthread_create(&thread, NULL, worker, NULL) == 0; i++) {
        pthread_setname_np(thread, "castor-pool");
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static bool have_workers(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_workers);
    return workers_generation == fork_generation();
}

void pool_for(size_t count, size_t grain, pool_body *body, const void *context) {
    grain = MAX(grain, 1);
    if (count / 2 < grain || pool_threads() == 1 || !have_workers()) {
        if (count)
            body(context, 0, count, 0);
        return;
    }
    batch self = {.body = body, .context = context, .count = count};
    self.step = MAX(grain, count / (threads * RANGES_PER_THREAD));
    pthread_cond_init(&self.done, NULL);
    pthread_mutex_lock(&lock);
    TAILQ_INSERT_TAIL(&queue, &self, link);
    for (size_t i = 1; i < MIN(threads, ceil_div(count, self.step)); i++)
        pthread_cond_signal(&wanted);
    work_on(&self);
    while (self.active)
        pthread_cond_wait(&self.done, &lock);
    pthread_mutex_unlock(&lock);
    pthread_cond_destroy(&self.done);
    /* NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): its last range unqueued it */
}
