/* Who gives each input of a model, and who gets each output. It is part of the public graph, so all
 * parties and users hold the same one. */
#ifndef CASTOR_GRAPH_JOINT_POLICY_H
#define CASTOR_GRAPH_JOINT_POLICY_H

#include "castor/joint.h"
#include "cluster/cluster.h"
#include "graph/model.h"

enum { MAX_POLICY_SOURCES = 1 << 14, NO_USER = -1 };

/* Both must be the caller's, so that neither a new key under an old name nor an old key under a new
 * name passes. */
typedef struct {
    char name[MEMBER_NAME_BYTES];
    uint8_t key[KEY_BYTES];
} policy_user;

/* Columns [first, end) of an input, or all of it if `end` is 0. */
typedef struct {
    size_t input;
    int64_t first, end;
    int user;
} policy_source;

typedef uint32_t user_set;

static inline bool users_have(user_set set, int user) {
    return set >> user & 1;
}

/* It lives in its graph's memory. A user's number is its place in the order of the names. */
typedef struct joint_policy {
    policy_user users[CASTOR_MAX_JOINT_USERS];
    int user_count;
    policy_source *sources; /* by input, and then by column */
    size_t source_count;
    user_set *recipients; /* by output */
    user_set all_providers, all_recipients;
} joint_policy;

/* ---- Making one: create it, add to it, and finish it ---- */

castor_status policy_create(joint_policy **out, graph *g);
castor_status policy_add_source(joint_policy *self, graph *g, const policy_user *user,
                                policy_source source);
castor_status policy_add_recipient(joint_policy *self, const policy_user *user, size_t output);

/* Numbers the users, and refuses columns with no provider or with two. */
castor_status policy_finish(joint_policy *self, const graph *g);

/* From the texts of castor_model_set_policy. */
castor_status policy_parse(joint_policy **out, graph *g, const cluster_file *cluster,
                           const char *const *from, size_t from_count, const char *const *to,
                           size_t to_count);

/* ---- In the public graph ---- */

struct PublicGraph;

/* Adds the users to the ports of a packed graph. `self` may be NULL. */
castor_status policy_pack(struct PublicGraph *message, region *memory, const joint_policy *self);

/* *out is NULL if the graph has no policy. */
castor_status policy_unpack(const joint_policy **out, graph *g, const struct PublicGraph *message);

/* ---- Asking ---- */

/* The number of the user with this key. `name` may be NULL where it is not known. Fails with
 * CASTOR_DENIED, or with CASTOR_INVALID if `self` is NULL. */
castor_status policy_find_user(int *user, const joint_policy *self, const char *name,
                               const uint8_t key[KEY_BYTES]);

typedef struct {
    char text[CASTOR_MAX_JOINT_USERS * (MEMBER_NAME_BYTES + 2)];
} users_text;

/* Such as "ann, bob". */
users_text policy_names(const policy_user *all, user_set users);

/* Refuses to match the rows of more than two providers by id. */
castor_status policy_check_matching(const joint_policy *self);

/* The number of the `which`-th provider, from 0. */
int policy_provider(const joint_policy *self, int which);

/* The sources of one input. */
const policy_source *policy_sources(size_t *count, const joint_policy *self, size_t input);

/* The provider that learns how many ids are common: one that could count them in its outputs, or
 * else one that gets any output, or else the first. `has_rows` is by output. */
int policy_counting_provider(const joint_policy *self, const graph *g, const bool *has_rows);

/* The `own` model of a castor_joint_part. The caller frees *out. */
castor_status policy_part(castor_model **out, const castor_model *whole, int user);

#endif
