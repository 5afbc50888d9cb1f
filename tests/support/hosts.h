/* A daemon's port and its callers, all in this process and on loopback. */
#ifndef CASTOR_TESTS_SUPPORT_HOSTS_H
#define CASTOR_TESTS_SUPPORT_HOSTS_H

#include <criterion/criterion.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>

#include "net/listener.h"

#define MUST(call) cr_assert_eq((call), CASTOR_OK, "%s: %s", #call, castor_error())
#define EXPECT_FAILURE(call, status, words)                                             \
    do {                                                                                \
        castor_status got = (call);                                                     \
        cr_expect(got == (status) && strstr(castor_error(), words),                     \
                  "wanted '%s', got status %d, '%s'", words, (int)got, castor_error()); \
    } while (0)

/* One role, with a group for all its channels. It admits any host of this process. */
typedef struct {
    key_pair key;
    net_peer entry;
    int lanes;
    listener *port;
    channel_group *group;
    channel *latest;
    sem_t arrived;
} host;

/* The first offers one lane. */
host *host_open(int role, const char *address);
host *host_open_with_lanes(int role, const char *address, int lanes);

/* Ends the group with `outcome`, and starts another. */
void host_reset(host *self, castor_status outcome);
void hosts_close(void);

/* The next caller, as a member of the host's group. */
channel *host_accept(host *self);

typedef struct {
    channel *near, *far; /* the caller's end, and the other */
} link_ends;

/* Calls `to` at `port`, or at its own if that is 0. */
link_ends hosts_link(host *from, host *to, uint16_t port);

/* Plain TCP on 127.0.0.1. */
int tcp_connect(uint16_t port);
int tcp_listen(uint16_t *port);

/* Bytes that depend on `seed` alone. The caller frees them. */
uint8_t *pattern(size_t bytes, unsigned seed);

/* Reads `piece` bytes at a time. */
void expect_bytes(channel *from, const uint8_t *expected, size_t bytes, size_t piece);

#endif
