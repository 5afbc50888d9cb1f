/* One role's links to the others. Each party calls the later parties and the dealer. The links
 * serve any number of jobs, one after another, and each job has its own id and fresh seeds. */
#ifndef CASTOR_DAEMON_PEERS_H
#define CASTOR_DAEMON_PEERS_H

#include "cluster/cluster.h"
#include "cluster/mesh.h"
#include "cluster/message.h"
#include "daemon/rendezvous.h"
#include "runtime/job.h"

enum { JOB_ID_BYTES = 32, TERMS_BYTES = 32, PLAN_SLOTS = 256 };

/* A session agrees on each plan as it comes, and so on nothing at its start. */
#define SESSION_TERMS ((const uint8_t[TERMS_BYTES]){0})

/* A daemon's `--jobs` and `--memory`. A program that uses the library has neither, and gives 0. */
typedef struct {
    uint64_t places, budget;
} role_limits;

/* What a role brings to each of its jobs. */
typedef struct {
    const cluster_file *cluster;
    const key_pair *key;
    int role;
    int lanes; /* as for channel_group_set_lanes */
    role_limits limits;
    rendezvous *rendezvous;
} role_identity;

/* Start it as {.self = ..., .group = ...}, both borrowed, and do not move it. The group owns the
 * channels, so closing the group is all that ends it. */
typedef struct {
    const role_identity *self;
    channel_group *group;
    channel *links[MAX_PARTIES + 1]; /* as cluster_file.daemons; NULL for ourselves */
    mesh mesh;
    bool connected;
    role_limits least; /* of all the roles, once connected */
    /* Covers the cluster, a nonce from every role, and the terms of every job so far. */
    uint8_t history[JOB_ID_BYTES];
} peer_set;

/* Party 0's: makes its link to the dealer alone, ahead of peers_connect. */
castor_status peers_call_dealer(peer_set *self, const uint8_t join_id[JOIN_ID_BYTES]);

/* Another party's: waits for party 0's call, for as long as the group lives. */
castor_status peers_await_leader(peer_set *self, const uint8_t join_id[JOIN_ID_BYTES]);

/* Makes the links that are still NULL, and waits up to `seconds` for those that others make. The
 * parties of a `session` may start in any order, so there calls are retried for as long. */
castor_status peers_connect(peer_set *self, const uint8_t join_id[JOIN_ID_BYTES], bool session,
                            double seconds);

/* Whether another role has said goodbye. */
bool peers_ended(const peer_set *self);

/* Derives the next job's id from `terms`, and returns once every party has shown that it derived
 * the same. Puts a party's pair seeds in `config`, which the caller wipes even after a failure. */
castor_status peers_agree(job_config *config, uint8_t id[JOB_ID_BYTES], peer_set *self,
                          const uint8_t terms[TERMS_BYTES]);

/* After peers_agree: shares out the dealer's seeds, which also tell that it agrees, and makes the
 * job. The caller has set `device`, and may set `observe`, `context` and `profile`. */
castor_status peers_start_job(job **out, job_config *config, peer_set *self);

/* By which a party tells the dealer what it expects to be dealt. */
void packed_plan_hash(uint8_t hash[PLAN_HASH_BYTES], ProtobufCBinaryData packed);

/* The link to a party or to ROLE_DEALER. */
channel *peers_link(const peer_set *self, int role);

#endif
