#include "base/process/fork.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/status.h"

static atomic_uint generation = 1, network_generation;

static void count_fork(void) {
    generation++;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, count_fork);
}

unsigned fork_generation(void) {
    return generation;
}

bool fork_inherited_network(void) {
    unsigned claimed = network_generation;
    return claimed && claimed != generation;
}

castor_status fork_claim_network(void) {
    if (fork_inherited_network())
        return FAIL(CASTOR_INVALID,
                    "this process is a fork of one that has opened a client, a session or a "
                    "cluster; start it with exec or posix_spawn, or fork first");
    network_generation = generation;
    return CASTOR_OK;
}
