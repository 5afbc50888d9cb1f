/* A plan as a daemon keeps it from job to job. Jobs on any thread may share it. */
#ifndef CASTOR_DAEMON_JOB_JOB_PLAN_H
#define CASTOR_DAEMON_JOB_JOB_PLAN_H

#include "daemon/daemon.h"

typedef struct {
    cache_entry entry; /* cache_release frees all of it */
    plan *plan;
    uint64_t device_bytes;                /* that a run takes at this daemon */
    uint64_t rows;                        /* a party's: what one run counts as */
    uint8_t packed_hash[PLAN_HASH_BYTES]; /* of what the dealer is told */
    uint8_t hash[PLAN_HASH_BYTES];        /* a party's alone; it covers the ports too */
    ProtobufCBinaryData packed;           /* party 0's alone, for the dealer */
} job_plan;

/* A party's plan for inputs of these shapes. Release *out even on failure. */
castor_status job_plan_lower(job_plan **out, castor_daemon *daemon, const cache_key *key,
                             const store_lease *lease, const castor_shape *shapes, size_t count);

/* The dealer's, which must hash to key->digest. Release *out even on failure. */
castor_status job_plan_unpack(job_plan **out, castor_daemon *daemon, const cache_key *key,
                              ProtobufCBinaryData packed);

#endif
