/* What a daemon's jobs have added up to since it started. Any thread may use it. It names no user
 * and no model, and a daemon never learns the range alarm's verdict. */
#ifndef CASTOR_DAEMON_WATCH_TALLY_H
#define CASTOR_DAEMON_WATCH_TALLY_H

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>

#include "castor/status.h"

typedef enum { JOB_OK, JOB_FAILED, JOB_CANCELLED, JOB_REFUSED, JOB_RESULTS } job_result_kind;

job_result_kind job_result_of(castor_status outcome);
const char *job_result_name(job_result_kind kind);

enum { TIME_BUCKETS = 14 };

typedef struct {
    uint64_t within[TIME_BUCKETS], count;
    double sum;
} time_histogram;

typedef struct {
    uint64_t jobs[JOB_RESULTS], rows, rounds, sent_bytes;
    time_histogram waited, ran;
} job_sums;

/* Start it with its lock. */
typedef struct {
    pthread_mutex_t lock;
    job_sums sums;
} job_tally;

typedef struct {
    castor_status outcome;
    double waited, ran; /* both are left out if it never ran */
    uint64_t rows, rounds, sent_bytes;
} ended_job;

void tally_add(job_tally *self, const ended_job *job);

/* These write Prometheus' text format. */
void tally_print(FILE *out, job_tally *self);
void metric_heading(FILE *out, const char *name, const char *type, const char *help);
void metric_print(FILE *out, const char *name, const char *type, const char *help, uint64_t value);

#endif
