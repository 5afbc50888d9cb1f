/* What a party's job and the dealer's have in common: their resources, profile and log line. */
#ifndef CASTOR_DAEMON_DUTY_H
#define CASTOR_DAEMON_DUTY_H

#include "daemon/daemon.h"

/* Start it with duty_begin, and do not move it. */
typedef struct {
    request *request;
    castor_daemon *daemon;
    crew crew;
    store_lease lease; /* zeroed in a session */
    ticket ticket;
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
} duty;

void duty_begin(duty *out, request *served);

/* Says which model the job is for. A name that passes is safe in the log. */
castor_status duty_name(duty *self, const char *name);

/* Borrows that model's upload `id`, or its current one if that is NULL. */
castor_status duty_borrow(duty *self, const uint8_t *id);

/* Waits for room to run `next` on the borrowed model. */
castor_status duty_admit(duty *self, const plan *next);

/* What all roles must agree on: the borrowed upload, the dealer's plan, and `asked`, a hash of what
 * only the parties know. */
void duty_terms(uint8_t terms[TERMS_BYTES], const duty *self, const uint8_t asked[TERMS_BYTES],
                ProtobufCBinaryData packed_plan);

/* Agrees on the job, loads the weights if a model is borrowed, and makes the job. */
castor_status duty_start(duty *self, const uint8_t terms[TERMS_BYTES]);

castor_status duty_run(duty *self);

/* Sends what the job has cost so far. */
castor_status duty_report(duty *self, channel *to);

/* Ends the request, logs the job and frees all of it. */
void duty_end(duty *self, castor_status outcome);

#endif
