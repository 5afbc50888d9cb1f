/* A plan as a daemon keeps it from job to job. Jobs on any thread may share it. */
#ifndef CASTOR_DAEMON_JOB_JOB_PLAN_H
#define CASTOR_DAEMON_JOB_JOB_PLAN_H

#include "daemon/daemon.h"
#include "graph/joint/stages.h"
#include "plan/sequence.h"

typedef struct {
    cache_entry entry;                    /* cache_release frees all of it */
    plan *plan;                           /* NULL for a stream */
    plan_sequence *phases;                /* and NULL for any other job */
    uint64_t device_bytes;                /* that a run takes at this daemon */
    uint64_t rows;                        /* a party's: what one run counts as */
    uint8_t packed_hash[PLAN_HASH_BYTES]; /* of what the dealer is told */
    uint8_t hash[PLAN_HASH_BYTES];        /* a party's alone; it covers the ports too */
    ProtobufCBinaryData packed;           /* party 0's alone, for the dealer */
} job_plan;

/* What a client has asked for, as far as the plan depends on it. */
typedef struct {
    const castor_shape *shapes;
    size_t shape_count;
    const Wire__Stream *stream; /* NULL unless the job is one */
    const joint_stages *stages; /* likewise for a joint job, whose users have all been checked */
    int stage;
} plan_terms;

/* A party's plan. Release *out even on failure. */
castor_status job_plan_lower(job_plan **out, castor_daemon *daemon, const cache_key *key,
                             const store_lease *lease, const plan_terms *terms);

/* Fails unless it is the plan for which a client encodes and decodes. */
castor_status job_plan_expect(const job_plan *self, const uint8_t hash[PLAN_HASH_BYTES]);

/* The dealer's, which must hash to key->digest. Release *out even on failure. */
castor_status job_plan_unpack(job_plan **out, castor_daemon *daemon, const cache_key *key,
                              ProtobufCBinaryData packed, bool stream);

#endif
