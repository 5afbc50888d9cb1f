#include "base/pool.h"

#include <criterion/criterion.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { THREADS = 5, CALLERS = 4, MOST_ITEMS = 300 };

typedef struct {
    size_t count, grain;
    atomic_int visits[MOST_ITEMS], users[THREADS], faults;
} tally;

static void visit(const void *context, size_t first, size_t end, size_t slot) {
    tally *t = (tally *)context;
    if (slot >= THREADS || t->users[slot]++ || (end - first < t->grain && end != t->count)) {
        t->faults++;
        return;
    }
    sched_yield();
    for (size_t i = first; i < end; i++)
        t->visits[i]++;
    t->users[slot]--;
}

static void *call_with_every_count(void *context) {
    int *faults = context;
    for (size_t count = 0; count <= MOST_ITEMS; count++) {
        tally t = {.count = count, .grain = count % 7};
        pool_for(count, t.grain, visit, &t);
        *faults += t.faults;
        for (size_t i = 0; i < MOST_ITEMS; i++)
            *faults += t.visits[i] != (i < count);
    }
    return NULL;
}

TestSuite(pool, .timeout = 120);

Test(pool, concurrent_callers_get_each_item_once_and_share_no_slot) {
    setenv("CASTOR_THREADS", "5", 1);
    cr_assert_eq(pool_threads(), THREADS);
    pthread_t callers[CALLERS];
    int faults[CALLERS] = {0};
    for (int i = 0; i < CALLERS; i++)
        cr_assert_eq(pthread_create(&callers[i], NULL, call_with_every_count, &faults[i]), 0);
    for (int i = 0; i < CALLERS; i++) {
        pthread_join(callers[i], NULL);
        cr_assert_eq(faults[i], 0);
    }
}

static void meet(const void *context, size_t first, size_t end, size_t slot) {
    (void)slot;
    cr_assert_eq(end, first + 1);
    pthread_barrier_wait((pthread_barrier_t *)context);
}

Test(pool, every_thread_joins_in) {
    setenv("CASTOR_THREADS", "5", 1);
    pthread_barrier_t all;
    pthread_barrier_init(&all, NULL, THREADS);
    pool_for(THREADS, 1, meet, &all);
}

Test(pool, a_malformed_thread_count_is_ignored) {
    setenv("CASTOR_THREADS", "200x", 1);
    cpu_set_t mask;
    cr_assert_eq(sched_getaffinity(0, sizeof mask, &mask), 0);
    cr_assert_eq(pool_threads(), (size_t)CPU_COUNT(&mask));
}
