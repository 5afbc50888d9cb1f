/* One role's connections to the others, for one job: connecting, agreeing on the job's id, and
 * sharing out the seeds. Each party calls the later parties and the dealer. */
#ifndef CASTOR_DAEMON_PEERS_H
#define CASTOR_DAEMON_PEERS_H

#include "cluster/cluster.h"
#include "cluster/mesh.h"
#include "daemon/rendezvous.h"
#include "runtime/job.h"

enum { JOB_ID_BYTES = 32, TERMS_BYTES = 32, PLAN_SLOTS = 256 };

/* A session agrees on each plan as it comes, and so on nothing at its start. */
#define SESSION_TERMS ((const uint8_t[TERMS_BYTES]){0})

/* What a role brings to each of its jobs. */
typedef struct {
    const cluster_file *cluster;
    const key_pair *key;
    int role;
    rendezvous *rendezvous;
} role_identity;

/* Start it as {.self = ..., .group = ...}, both borrowed, and do not move it. The group owns the
 * channels, so closing the group is all that ends it. */
typedef struct {
    const role_identity *self;
    channel_group *group;
    channel *links[MAX_PARTIES + 1]; /* as cluster_file.daemons; NULL for ourselves */
    mesh mesh;
    uint8_t id[JOB_ID_BYTES]; /* once agreed */
} peer_set;

/* Makes the links that are still NULL, and waits up to `seconds` for those that others make. The
 * parties of a `session` may start in any order, so there calls are retried for as long. */
castor_status peers_connect(peer_set *self, const uint8_t join_id[JOIN_ID_BYTES], bool session,
                            double seconds);

/* Derives the job's id from the cluster, `terms` and a nonce from every role, and returns once
 * every role has shown that it derived the same. */
castor_status peers_agree(peer_set *self, const uint8_t terms[TERMS_BYTES]);

/* After peers_agree: shares out fresh seeds and makes the job. Of `config` it reads `device`,
 * `observe`, `context` and `profile`. */
castor_status peers_start_job(job **out, peer_set *self, const job_config *config);

/* Party 0 has the dealer run the plan in `slot` once, after putting `fresh` there unless it is
 * NULL. Does not wait for the dealer. At any other party it does nothing. */
castor_status peers_order(peer_set *self, unsigned slot, const plan *fresh);

/* The link to a party or to ROLE_DEALER. */
channel *peers_link(const peer_set *self, int role);

#endif
