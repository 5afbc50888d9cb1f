/* Joint jobs: several users each give some of a model's inputs, and chosen ones get its outputs.
 * The rules of castor/client.h hold here too. */
#ifndef CASTOR_JOINT_H
#define CASTOR_JOINT_H

#include "castor/client.h"
#include "castor/table.h"

#define CASTOR_MAX_PROVIDERS 8
#define CASTOR_MAX_JOINT_USERS 16       /* providers and recipients together */
#define CASTOR_MAX_JOINT_ROWS (1 << 23) /* of each provider */
#define CASTOR_MAX_WAIT_SECONDS 86400

/* Says who gives each input and who gets each output, before castor_client_put. Each text of `from`
 * is "INPUT[,INPUT...]=USER", where X[0:15] stands for those columns of a table, and each of `to`
 * is "OUTPUT[,OUTPUT...]=USER[,USER...]". Every input or column needs exactly one provider. Nobody
 * gets an output that is left out. The users' keys come from the cluster file of `owner`. */
CASTOR_API castor_status castor_model_set_policy(castor_model *self, const castor_client *owner,
                                                 const char *const *from, size_t from_count,
                                                 const char *const *to, size_t to_count);

/* Fails with CASTOR_INVALID, naming the users, if the model runs only in a joint job. */
CASTOR_API castor_status castor_model_runs_alone(const castor_model *self);

/* Describes any stored model as a JSON object, which the caller frees: its upload, its ports and
 * its policy, if it has one. docs/joint-jobs.md has the keys. */
CASTOR_API castor_status castor_client_show(char **json, castor_client *self, const char *name);

/* What one user gives and gets of a model that has a policy. Later versions may add fields. */
typedef struct castor_joint_part {
    const char *upload;        /* the id of the upload that this describes */
    const castor_model *whole; /* as castor_client_describe gives it */
    /* The inputs and ranges of columns that the user gives, as castor_table_match takes them. */
    const castor_input_part *inputs;
    size_t input_count;
    /* A model with no nodes. It has an input for each of those, and the outputs that the user gets.
     */
    const castor_model *own;
} castor_joint_part;

/* Unless `upload` is NULL, any other upload of the model is refused. */
CASTOR_API castor_status castor_client_describe_part(castor_joint_part **out, castor_client *self,
                                                     const char *name, const char *upload);

/* Accepts NULL. */
CASTOR_API void castor_joint_part_free(castor_joint_part *self);

/* Set `size` to the struct's size. A field left zero takes its default. */
typedef struct castor_joint_options {
    size_t size;
    const char *label; /* under which the users meet; made as a model's name is */
    /* One text for each of this user's rows, which are compared byte for byte. None may be empty or
     * repeated. NULL matches the rows by position, and suits a user who gives no input. */
    const char *const *ids;
    size_t id_count;
    const char *upload;  /* unless NULL, any other upload of the model is refused */
    double wait_seconds; /* for the other users; by default 600 */
} castor_joint_options;

/* Waits for the model's other users, and runs it with them. The inputs, and the result's model and
 * outputs, are those of the `own` model of this user's part. An output with rows has only those
 * that all providers have, in this user's order. If they were matched by id and it gave no input,
 * their order is random. `options` may be NULL, and cannot ask for a profile or for `time_shares`.
 */
CASTOR_API castor_status castor_client_run_joint(castor_result **out, castor_client *self,
                                                 const char *name, const castor_array *inputs,
                                                 size_t input_count,
                                                 const castor_joint_options *joint,
                                                 const castor_run_options *options);

/* Which of its own rows, counted from 0 and rising, this user's outputs have. NULL unless the user
 * gave ids and gets an output that has rows. The list belongs to the result. */
CASTOR_API const int64_t *castor_result_rows(const castor_result *self, size_t *count);

/* Whether an output of a joint job has those rows, and is no total over them. */
CASTOR_API bool castor_result_has_rows(const castor_result *self, size_t output);

#endif
