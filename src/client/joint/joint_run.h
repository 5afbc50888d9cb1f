/* One user's side of a joint job, for the files that take it through its steps. */
#ifndef CASTOR_CLIENT_JOINT_JOINT_RUN_H
#define CASTOR_CLIENT_JOINT_JOINT_RUN_H

#include "client/client.h"
#include "client/joint/own_ports.h"

typedef struct {
    client_call call;
    const char *name;
    const castor_array *inputs;
    size_t input_count;
    castor_joint_options joint;
    castor_run_options options;
    uint8_t id[JOB_NAME_BYTES];

    /* Once it has met the others. All but the result is in the call's memory. */
    job_result *result;
    int user;
    key_pair fresh;
    const Wire__Roster *message;
    uint8_t hash[ROSTER_HASH_BYTES];
    roster roster;
    joint_stages stages;

    plan *plans[MAX_STAGES];
    own_ports ports;
} joint_run;

/* Refuses an upload that is not the `agreed` one, unless that is NULL. */
castor_status upload_check(const char *name, const char *upload, const char *agreed);

/* Calls the parties, and returns once each has seen all the users show it the same roster. */
castor_status joint_run_meet(joint_run *self, castor_client *client);

/* A provider's: finds the places of its ids, with the other provider. */
castor_status joint_run_match(joint_run *self);

#endif
