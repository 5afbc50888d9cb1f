/* The transport of a job, over its channels. It needs no freeing, and control messages may use the
 * same channels between its calls. */
#ifndef CASTOR_CLUSTER_MESH_H
#define CASTOR_CLUSTER_MESH_H

#include "net/channel.h"

typedef struct {
    transport transport; /* what a job is given */
    channel *parties[MAX_PARTIES], *dealer;
} mesh;

/* `parties` has `count` entries, with NULL for ourselves. The dealer's `dealer` is NULL. All are in
 * one group, and outlive the mesh. */
void mesh_init(mesh *out, channel *const *parties, int count, channel *dealer);

/* The time so far spent encrypting and decrypting inside the calls on its channels. What bulk lanes
 * do on their own threads is not counted. */
double mesh_cipher_seconds(const mesh *self);

#endif
