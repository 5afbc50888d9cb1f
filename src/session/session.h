/* The inside of a session. Each call is a small plan (call.h), run at once on variables
 * (variable.h). */
#ifndef CASTOR_SESSION_SESSION_H
#define CASTOR_SESSION_SESSION_H

#include <sodium.h>
#include <sys/queue.h>

#include "base/shape.h"
#include "base/status.h"
#include "castor/grad.h"
#include "daemon/library_party.h"
#include "protocol/alarm_state.h"
#include "session/plans.h"
#include "session/variable.h"

/* A device that the session has used, with the instance that its job computes on there. */
typedef struct device_queue {
    castor_device *device;
    backend *queue;
    SLIST_ENTRY(device_queue) link;
} device_queue;

LIST_HEAD(share_list, castor_share);

struct castor_session {
    library_party *member;
    int frac_bits;
    bool recording;
    SLIST_HEAD(, device_queue) queues;
    device_queue *home;    /* where new shares are made */
    device_queue *current; /* where the job is */

    /* Every call that succeeded, hashed. Only what all parties must have alike goes in. */
    crypto_generichash_state transcript;
    uint64_t calls;

    struct share_list scoped, kept; /* the newest first */
    uint64_t shares_made;
    LIST_HEAD(, castor_module) modules;
    variable_pool pool;
    plan_cache plans;
    uint64_t digests[ALARM_WORDS]; /* our shares of the range alarm's */
    bool doubtful;

    uint64_t *host; /* for words on their way in or out, and wiped after each use */
    size_t host_words;
    castor_session_cost own;   /* what the job does not count */
    castor_session_cost total; /* for castor_session_spent */
};

struct castor_share {
    view view;
    uint64_t serial;
    LIST_ENTRY(castor_share) link;
};

static inline castor_session *session_of(const castor_share *x) {
    return x->view.variable->session;
}

/* Fails if the session has ended. */
castor_status session_check(castor_session *self);

/* Passes on `status`. If that is a failure, it ends the session for everyone. */
castor_status session_commit(castor_session *self, castor_status status);

/* The session's instance of `device`, which is opened on first use. */
castor_status session_queue(device_queue **out, castor_session *self, castor_device *device);

/* ---- transcript.c: keeping the parties in step ---- */

void transcript_add(castor_session *self, const void *data, size_t bytes);
void transcript_add_view(castor_session *self, const view *seen);

/* One round among the parties, outside any plan. Each sends `sent` to `recipient` or to
 * CASTOR_EVERYONE, and a recipient gets party i's bytes at received + i * bytes. */
castor_status session_exchange(castor_session *self, void *received, const void *sent, size_t bytes,
                               int recipient);

/* Ends the session unless all parties have the same transcript and the same `doing`, which
 * describes this call. If some party's `readiness` is a failure, all fail and the session goes on.
 * Nothing else may be sent first: with different plans, one mask could cover two values. */
castor_status session_agree(castor_session *self, const char *doing, castor_status readiness);

/* ---- share.c: handles, and failures that travel as NULL ---- */

/* A handle for `seen`, in the current scope. */
castor_status share_create(castor_share **out, const view *seen);

/* The end of a public function: names it in the message of a failure, and remembers the status. */
castor_status share_report(const char *name, castor_status status);

/* The status of a call that was given NULL. Keeps the message of the failure that made the NULL. */
castor_status share_missing(void);

#endif
