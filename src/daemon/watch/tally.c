#include "daemon/watch/tally.h"

#include <inttypes.h>

/* In milliseconds, since a locale could give a printed double a comma. */
static const int bucket_ends[TIME_BUCKETS] = {5,    10,   25,    50,    100,   250,    500,
                                              1000, 2500, 10000, 30000, 60000, 300000, 1800000};

job_result_kind job_result_of(castor_status outcome) {
    switch (outcome) {
    case CASTOR_OK:
        return JOB_OK;
    case CASTOR_CANCELLED:
        return JOB_CANCELLED;
    case CASTOR_INVALID:
    case CASTOR_DENIED:
    case CASTOR_BUSY:
        return JOB_REFUSED;
    default:
        return JOB_FAILED;
    }
}

const char *job_result_name(job_result_kind kind) {
    static const char *const names[JOB_RESULTS] = {"ok", "failed", "cancelled", "refused"};
    return names[kind];
}

static void observe(time_histogram *self, double seconds) {
    for (int i = 0; i < TIME_BUCKETS; i++)
        self->within[i] += 1000 * seconds <= bucket_ends[i];
    self->count++;
    self->sum += seconds;
}

void tally_add(job_tally *self, const ended_job *job) {
    job_sums *sums = &self->sums;
    pthread_mutex_lock(&self->lock);
    sums->jobs[job_result_of(job->outcome)]++;
    sums->rows += job->rows;
    sums->rounds += job->rounds;
    sums->sent_bytes += job->sent_bytes;
    if (job->ran > 0) {
        observe(&sums->waited, job->waited);
        observe(&sums->ran, job->ran);
    }
    pthread_mutex_unlock(&self->lock);
}

void metric_heading(FILE *out, const char *name, const char *type, const char *help) {
    fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void metric_print(FILE *out, const char *name, const char *type, const char *help, uint64_t value) {
    metric_heading(out, name, type, help);
    fprintf(out, "%s %" PRIu64 "\n", name, value);
}

static void print_histogram(FILE *out, const char *name, const char *help,
                            const time_histogram *self) {
    uint64_t microseconds = (uint64_t)(1e6 * self->sum);
    metric_heading(out, name, "histogram", help);
    for (int i = 0; i < TIME_BUCKETS; i++)
        fprintf(out, "%s_bucket{le=\"%d.%03d\"} %" PRIu64 "\n", name, bucket_ends[i] / 1000,
                bucket_ends[i] % 1000, self->within[i]);
    fprintf(out, "%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, self->count);
    fprintf(out, "%s_sum %" PRIu64 ".%06" PRIu64 "\n", name, microseconds / 1000000,
            microseconds % 1000000);
    fprintf(out, "%s_count %" PRIu64 "\n", name, self->count);
}

void tally_print(FILE *out, job_tally *self) {
    pthread_mutex_lock(&self->lock);
    job_sums sums = self->sums;
    pthread_mutex_unlock(&self->lock);
    metric_heading(out, "castor_jobs_total", "counter", "Jobs that have ended, by result.");
    for (job_result_kind kind = 0; kind < JOB_RESULTS; kind++)
        fprintf(out, "castor_jobs_total{result=\"%s\"} %" PRIu64 "\n", job_result_name(kind),
                sums.jobs[kind]);
    print_histogram(out, "castor_job_wait_seconds", "From a job's arrival to its first turn.",
                    &sums.waited);
    print_histogram(out, "castor_job_run_seconds", "From a job's first turn to its end.",
                    &sums.ran);
    metric_print(out, "castor_rows_total", "counter", "Rows of the jobs that have ended.",
                 sums.rows);
    metric_print(out, "castor_rounds_total", "counter", "Rounds of the jobs that have ended.",
                 sums.rounds);
    metric_print(out, "castor_sent_bytes_total", "counter",
                 "Bytes that those jobs have sent to the parties.", sums.sent_bytes);
}
