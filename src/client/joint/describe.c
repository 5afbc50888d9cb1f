/* Setting a model's policy, and reading that of a stored one. */
#include <stdlib.h>
#include <strings.h>

#include "base/status.h"
#include "client/joint/joint_run.h"
#include "graph/check/json.h"
#include "graph/joint/show.h"
#include "store/model_file.h"

castor_status castor_model_set_policy(castor_model *self, const castor_client *owner,
                                      const char *const *from, size_t from_count,
                                      const char *const *to, size_t to_count) {
    REFUSE_NULL(self);
    REFUSE_NULL(owner);
    joint_policy *policy = NULL;
    TRY(policy_parse(&policy, self->graph, owner->cluster, from, from_count, to, to_count));
    self->graph->policy = policy;
    return CASTOR_OK;
}

castor_status castor_client_show(char **json, castor_client *self, const char *name) {
    REFUSE_NULL_OUT(json);
    castor_model *model = NULL;
    char upload[UPLOAD_TEXT_BYTES];
    TRY(client_describe(&model, upload, self, name));
    castor_status status = json_finish(json, model_show(model, name, upload));
    castor_model_free(model);
    return status;
}

typedef struct {
    castor_joint_part shown;
    castor_model *whole, *own;
    char upload[UPLOAD_TEXT_BYTES];
} joint_part;

castor_status upload_check(const char *name, const char *upload, const char *agreed) {
    if (!agreed || strcasecmp(agreed, upload) == 0)
        return CASTOR_OK;
    return FAIL(CASTOR_INVALID,
                "model %s is upload %s, and not the one that was agreed; it may have been "
                "replaced, so read its policy again with 'castor model show'",
                name, upload);
}

static castor_status describe_part(joint_part *self, castor_client *client, const char *name,
                                   const char *agreed) {
    int user = NO_USER;
    TRY(client_describe(&self->whole, self->upload, client, name));
    TRY(upload_check(name, self->upload, agreed));
    graph *g = self->whole->graph;
    TRY(policy_find_user(&user, g->policy, NULL, client->key.public_key));
    TRY(policy_part(&self->own, self->whole, user));
    castor_input_part *parts = graph_alloc(g, self->own->graph->input_count + 1, sizeof *parts);
    TRY(graph_status(g));
    self->shown = (castor_joint_part){self->upload, self->whole, parts, .own = self->own};
    for (size_t i = 0; i < g->policy->source_count; i++) {
        const policy_source *source = &g->policy->sources[i];
        if (source->user == user)
            parts[self->shown.input_count++] = (castor_input_part){
                source->input, (size_t)source->first, (size_t)(source->end - source->first)};
    }
    return CASTOR_OK;
}

castor_status castor_client_describe_part(castor_joint_part **out, castor_client *self,
                                          const char *name, const char *upload) {
    REFUSE_NULL_OUT(out);
    joint_part *made = calloc(1, sizeof *made);
    if (!made)
        return FAIL_NO_MEMORY();
    castor_status status = describe_part(made, self, name, upload);
    if (status == CASTOR_OK)
        *out = &made->shown;
    else
        castor_joint_part_free(&made->shown);
    return status;
}

void castor_joint_part_free(castor_joint_part *self) {
    joint_part *whole = (joint_part *)self;
    if (!whole)
        return;
    castor_model_free(whole->whole);
    castor_model_free(whole->own);
    free(whole);
}
