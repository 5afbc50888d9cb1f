/* A job at a party or the dealer: a plan, the room to run it, its seeds, a profile and a log line.
 * It borrows the connections that it runs over, which may outlast it. The calls below are in the
 * order of its life, except that the dealer agrees first. */
#ifndef CASTOR_DAEMON_JOB_SERVED_JOB_H
#define CASTOR_DAEMON_JOB_SERVED_JOB_H

#include "daemon/job/job_plan.h"
#include "runtime/state.h"
#include "store/access.h"

enum { MAX_FALLBACKS = 16 };

/* How long a live client may keep a job waiting. It may itself be waiting for a slower party. */
enum { CLIENT_SECONDS = 300 };

/* Start it with served_job_begin, and do not move it. */
typedef struct {
    request *request;
    castor_daemon *daemon;
    peer_set *peers;
    ticket *ticket;
    store_lease lease;    /* zeroed in a session */
    model_access limits;  /* a party's */
    upload_header header; /* of the lease; zeroed until the job reserves memory */
    job_plan *plan;       /* NULL in a session */
    reservation reservation;
    const weight_set *weights;
    job_config config; /* holds the seeds until the job has them */
    job *job;
    stream_state *state; /* NULL unless the job is a stream */
    uint64_t runs_done;
    job_totals spent; /* on the plans that have been unloaded */
    bool withdrawn;   /* it named an old upload, and does not count as a job */

    uint8_t id[JOB_ID_BYTES];                                 /* once agreed */
    char model[CASTOR_MAX_NAME + 1], user[MEMBER_NAME_BYTES]; /* for the log; may be empty */
    double arrived, started;
    uint64_t rows;      /* that its user has been counted for */
    int64_t counted_on; /* the day on which a quota last took rows, or 0 */
    channel *watcher;   /* gets progress, unless NULL */
    double last_progress;

    bool profile;
    double cipher_seconds; /* at the last span's end */
    size_t next_step;
    Wire__Span **spans; /* in the request's memory */
    size_t span_count;
    char *fallbacks[MAX_FALLBACKS]; /* likewise */
    size_t fallback_count;
} served_job;

void served_job_begin(served_job *out, request *served);

/* Says which model the job is for, and the id that its client gave it, if any. A name that passes
 * is safe in the log. */
castor_status served_job_name(served_job *self, const char *name, ProtobufCBinaryData id);

/* Borrows that model's upload `id`, or its current one if that is NULL. A party refuses a user
 * whom the model does not allow. */
castor_status served_job_borrow(served_job *self, const uint8_t *id);

/* A party's: counts rows that the job's user is about to run, and refuses them past its quota. */
castor_status served_job_count_rows(served_job *self, uint64_t rows);

/* Takes back rows of the last count for which this party has sent no output. Leaves castor_error()
 * as it was. */
void served_job_return_rows(served_job *self, uint64_t rows);

/* What a slice's tensors may comfortably take at this daemon. */
uint64_t served_job_slice_bytes(const served_job *self);

/* The most that a job and its model may take at this daemon. */
uint64_t served_job_room_bytes(const served_job *self);

/* Party 0's: calls the dealer unless the links are kept, and books the borrowed upload. The dealer
 * hears of a job that waits, so that it keeps the upload and finishes it in a drain. */
castor_status served_job_book(served_job *self, const uint8_t asked[TERMS_BYTES], uint64_t runs);

/* Makes the links unless they are kept. Party 0 has called the dealer and passed GATE_ADMISSION,
 * and the others wait for its word. */
castor_status served_job_connect(served_job *self, const uint8_t join_id[JOIN_ID_BYTES]);

/* Takes the plan that an earlier job has left, if there is one. */
bool served_job_find_plan(served_job *self, const cache_key *key);

/* A party's: makes the plan, once few enough others are being made. */
castor_status served_job_lower(served_job *self, const cache_key *key, const plan_terms *terms);

/* Waits for the memory to run the plan on the borrowed model. */
castor_status served_job_reserve(served_job *self);

/* All roles must have the same borrowed upload, hash of the packed plan, number of runs, and
 * `asked`, a hash of what only the parties know. */
castor_status served_job_agree(served_job *self, const uint8_t asked[TERMS_BYTES],
                               const uint8_t packed_hash[PLAN_HASH_BYTES], uint64_t runs);

/* A party's: those two, once it has the plan. The others have had party 0's ADMIT. */
castor_status served_job_admit(served_job *self, const uint8_t asked[TERMS_BYTES], uint64_t runs);

/* Lets the next job in, loads the weights, shares out the seeds and loads the plan. A session has
 * no weights, and no plan yet. */
castor_status served_job_start(served_job *self);

/* Every role calls this before each run, a party once it has that run's inputs. It returns when the
 * job has a place. From then until served_job_give_place, wait for no user. */
castor_status served_job_take_turn(served_job *self);

/* Runs the plan once, with masks of its own. The arena lasts from one run to the next. */
castor_status served_job_run(served_job *self);

/* Before the run's outputs are sent. The job keeps its memory. */
void served_job_give_place(served_job *self);

/* Writes what the job has cost so far. */
castor_status served_job_report(served_job *self, channel *to, bool flush);

/* Sends the same without the profile. */
castor_status served_job_report_totals(served_job *self, channel *to);

/* Frees the plan, the seeds and the memory, so that the job can be admitted with another plan. */
void served_job_unload(served_job *self);

/* Logs the job, frees all of it and returns `outcome`. A failure also closes the connections. */
castor_status served_job_end(served_job *self, castor_status outcome);

/* With every plan that it has had. */
job_totals served_job_spent(const served_job *self);

/* record.c: writes the job's line in the log, and adds it to the metrics. */
void served_job_record(const served_job *self, castor_status outcome);

/* Waits at one of the scheduler's gates. */
castor_status served_job_pass(served_job *self, gate wanted);

/* Party 0 waits here until every other party has come here too. */
castor_status served_job_gather(served_job *self);

/* Party 0's. */
castor_status served_job_tell_parties(served_job *self, Wire__Signal signal, bool flush);

/* dealer_session.c: obeys the parties' orders until party 0 leaves. */
castor_status deal_for_session(served_job *served);

#endif
