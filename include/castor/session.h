/* A joint computation. Each party runs the same program, and the cluster's dealer daemon serves it.
 *
 * Every party must make the same calls in the same order, with the same public arguments. They
 * compare their calls before each one that communicates, and if those differ, or a party has left,
 * the session ends: that call and all later ones fail. Any other failure changes nothing.
 *
 * A session owns its shares, modules and optimisers. One thread at a time may use them. */
#ifndef CASTOR_SESSION_H
#define CASTOR_SESSION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "castor/device.h"

typedef struct castor_session castor_session;

/* Set `size` to the struct's size. A field left zero takes its default. */
typedef struct castor_session_options {
    size_t size;
    castor_device *device; /* by default a GPU if one works */
    const char *listen;    /* HOST:PORT; by default the address in the cluster file */
    int frac_bits;         /* of floats, from 12 to 22; by default 16 */
    double join_seconds;   /* how long to wait for the others; by default 60 */
} castor_session_options;

/* Joins as the party whose key this is, and waits for the others and the dealer. No party daemon
 * may be listening at the same address. A NULL file is the one that CASTOR_CLUSTER or CASTOR_KEY
 * names, and `options` may be NULL. Turns off core dumps for the whole process. */
CASTOR_API castor_status castor_session_open(castor_session **out, const char *cluster_file,
                                             const char *key_file,
                                             const castor_session_options *options);

/* Waits for the others to close too, and fails if their calls differed or the session had ended.
 * Either way it wipes and frees everything that the session owns. Accepts NULL. */
CASTOR_API castor_status castor_session_close(castor_session *self);

/* This party's index, and how many there are. */
CASTOR_API int castor_session_party(const castor_session *self);
CASTOR_API int castor_session_parties(const castor_session *self);

/* Waits for the others and compares calls now. */
CASTOR_API castor_status castor_session_barrier(castor_session *self);

/* The range alarm covers all that a session has computed, and only the recipient of a castor_open
 * hears it. After a value has left its range, castor_open fails there. This says whether the last
 * one that this party received followed a value near the end of its range, or a divisor, variance
 * or logarithm's argument that was too small to be exact. */
CASTOR_API bool castor_session_doubtful(const castor_session *self);

/* Forgets what raised the alarm, once the shares that it spoilt are no longer used. */
CASTOR_API castor_status castor_session_reset_alarm(castor_session *self);

/* Where new shares are made from now on. Parties may choose differently. */
CASTOR_API castor_status castor_session_set_device(castor_session *self, castor_device *device);

/* Frees shares in bulk: castor_scope_end frees every share made since the matching
 * castor_scope_begin, except those given to castor_keep or castor_parameter. Scopes nest. */
typedef uint64_t castor_scope;
CASTOR_API castor_scope castor_scope_begin(castor_session *self);
CASTOR_API void castor_scope_end(castor_session *self, castor_scope scope);

/* This party's totals so far. May gain fields at its end. */
typedef struct castor_session_cost {
    uint64_t rounds;
    uint64_t sent_bytes;  /* to other parties, as on the wire */
    uint64_t plans;       /* how many were built; a repeated call uses its plan again */
    uint64_t allocations; /* of device memory; a repeated loop uses the same again */
} castor_session_cost;

/* Valid until the next call on the session. */
CASTOR_API const castor_session_cost *castor_session_spent(castor_session *self);

#endif
