/* One slice of the rows of a joint job, of which only some count. Matched by id, a row counts if
 * both providers have it, which no one may learn. By position, all but the last slice's padding do.
 *
 * By id, each row that does not count is replaced on shares with the slice's first that does. So
 * the model, and the range alarm, only ever meet rows that count, unless the slice has none. The
 * alarm's verdict on such a slice is dropped, again on shares.
 *
 * Totals and verdicts stay with the parties from run to run, in the ports from PORT_KEPT down. Each
 * starts as zero, and a run's output replaces it. */
#ifndef CASTOR_ARITH_PORTS_JOINED_H
#define CASTOR_ARITH_PORTS_JOINED_H

#include "arith/value.h"

enum {
    PORT_FIRST_HAS = -1, /* in: whether the first provider has each row; by position, all of them */
    PORT_SECOND_HAS = -2,
    PORT_COUNTED = -3, /* out: whether each row counts */
    PORT_UNSEEN = -4,  /* out, for no one */
    PORT_KEPT = -8
};

static inline bool port_is_kept(const plan_port *port) {
    return port->index <= PORT_KEPT && port->index != PORT_ALARM;
}

typedef struct {
    builder *builder;
    bool by_id, strict;
    int64_t rows, all_rows; /* of a slice, and of the job */
    value *counted;         /* for each row */
    value *faults;          /* for each level of the alarm, in the earlier runs */
} joined_rows;

joined_rows joined_begin(builder *b, bool by_id, bool strict, int64_t rows, int64_t all_rows);

/* The secret sum along axis 0 of the rows of x that count, over the whole job. Each `number` is a
 * total of its own. While a total is `adding`, the plan adds the slice to it, and the result must
 * not be used. Its range is proven, and so may be far beyond that of other values. */
value *joined_total(const joined_rows *self, value *x, int32_t number, bool adding);

/* The same for the number of rows that count. */
value *joined_count(const joined_rows *self, bool adding);

/* A total divided by the count, or 0 if that is. */
value *joined_mean(const joined_rows *self, value *total, value *count);

/* An output, zeroed if an earlier run has failed, and if it `has_rows` in those that do not count.
 */
value *joined_output(const joined_rows *self, value *x, bool has_rows);

/* In place of builder_finish. `sliced` says that the plan computes on rows. Only the `last` plan of
 * a job has the output PORT_ALARM, which then covers all runs so far. */
castor_status joined_finish(plan **out, const joined_rows *self, bool sliced, bool last);

#endif
