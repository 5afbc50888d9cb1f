/* What a party's job and the dealer's have in common: their resources, profile and log line. */
#ifndef CASTOR_DAEMON_JOB_SERVED_JOB_H
#define CASTOR_DAEMON_JOB_SERVED_JOB_H

#include "daemon/daemon.h"

/* Start it with served_job_begin, and do not move it. */
typedef struct {
    request *request;
    castor_daemon *daemon;
    peer_set peers;
    store_lease lease; /* zeroed in a session */
    reservation reservation;
    const weight_set *weights;
    job *job;

    char model[CASTOR_MAX_NAME + 1], user[MEMBER_NAME_BYTES]; /* for the log; may be empty */
    double arrived, started;
    channel *watcher; /* gets progress, unless NULL */
    double last_progress;

    bool profile;
    double cipher_seconds; /* at the last span's end */
    size_t next_step;
    Wire__Span **spans; /* in the request's memory */
    size_t span_count;
} served_job;

void served_job_begin(served_job *out, request *served);

/* Says which model the job is for. A name that passes is safe in the log. */
castor_status served_job_name(served_job *self, const char *name);

/* Borrows that model's upload `id`, or its current one if that is NULL. */
castor_status served_job_borrow(served_job *self, const uint8_t *id);

/* Waits for room to run `next` on the borrowed model. */
castor_status served_job_admit(served_job *self, const plan *next);

/* What all roles must agree on: the borrowed upload, the dealer's plan, and `asked`, a hash of what
 * only the parties know. */
void served_job_terms(uint8_t terms[TERMS_BYTES], const served_job *self,
                      const uint8_t asked[TERMS_BYTES], ProtobufCBinaryData packed_plan);

/* Agrees on the job, loads the weights if a model is borrowed, and makes the job. */
castor_status served_job_start(served_job *self, const uint8_t terms[TERMS_BYTES]);

castor_status served_job_run(served_job *self);

/* Sends what the job has cost so far. */
castor_status served_job_report(served_job *self, channel *to);

/* Ends the request, logs the job and frees all of it. */
void served_job_end(served_job *self, castor_status outcome);

#endif
