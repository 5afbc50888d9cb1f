/* What is kept of a job once it has ended. The dealer is told no user, address or rows. */
#include <inttypes.h>
#include <string.h>

#include "base/util.h"
#include "daemon/job/served_job.h"

static const char *or_dash(const char *text) {
    return text[0] ? text : "-";
}

static void log_job(const served_job *self, const ended_job *ended) {
    char id[2 * JOB_NAME_BYTES + 1], upload[2 * UPLOAD_ID_BYTES + 1] = "";
    char address[ADDRESS_TEXT_BYTES] = "", rows[24] = "";
    const net_address *from = &self->request->address;
    sodium_bin2hex(id, sizeof id, self->ticket->summary.id, JOB_NAME_BYTES);
    if (self->lease.entry)
        sodium_bin2hex(upload, sizeof upload, self->lease.manifest.id, UPLOAD_ID_BYTES);
    if (self->user[0] && from->host[0])
        address_format(address, from);
    if (self->user[0])
        (void)snprintf(rows, sizeof rows, "%" PRIu64, ended->rows);
    bool plain = ended->outcome == CASTOR_OK || strcmp(castor_error(), CLIENT_CANCELLED) == 0;
    daemon_log(self->daemon,
               "job %s model=%s user=%s address=%s upload=%s rows=%s waited=%.3fs ran=%.3fs "
               "rounds=%" PRIu64 " sent=%" PRIu64 " %s%s%s",
               id, or_dash(self->model), or_dash(self->user), or_dash(address), or_dash(upload),
               or_dash(rows), ended->waited, ended->ran, ended->rounds, ended->sent_bytes,
               job_result_name(job_result_of(ended->outcome)), plain ? "" : ": ",
               plain ? "" : castor_error());
}

void served_job_record(const served_job *self, castor_status outcome) {
    job_totals spent = served_job_spent(self);
    double now = clock_seconds(), started = self->started > 0 ? self->started : now;
    ended_job ended = {.outcome = outcome,
                       .waited = started - self->arrived,
                       .ran = now - started,
                       .rows = self->rows,
                       .rounds = spent.rounds,
                       .sent_bytes = spent.sent_bytes};
    tally_add(&self->daemon->tally, &ended);
    log_job(self, &ended);
}
