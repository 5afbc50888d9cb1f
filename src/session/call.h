/* One call of the library: it lists what it reads, finds or builds its plan, and runs that at once.
 * The plan is looked up by a key, which must cover all that its formula depends on. */
#ifndef CASTOR_SESSION_CALL_H
#define CASTOR_SESSION_CALL_H

#include "arith/value.h"
#include "session/session.h"

typedef struct {
    view view;
    value *value; /* while the plan is built */
} call_input;

typedef struct {
    crypto_generichash_state key;
    castor_session *session;
    const char *name;
    region memory;
    castor_status status; /* the first failure of the functions that return none */
    call_input *inputs;
    size_t input_count;

    builder *builder;
    cached_plan *cached;
    castor_device *device; /* where the operands are */
} call;

/* `name` is the public function's, less "castor_". */
void call_begin(call *out, castor_session *session, const char *name);

/* Passes on `status`, as share_report does. */
castor_status call_end(call *self, castor_status status);

void call_key(call *self, const void *data, size_t bytes);
void call_key_number(call *self, int64_t number);

/* Zeroed memory until the call ends. NULL, with the failure recorded, if there is none. */
void *call_alloc(call *self, size_t count, size_t size);

/* Lists an operand, and returns its number. One that is listed twice is opened once. */
size_t call_read(call *self, const view *seen);

/* For a formula: the operand with that number. */
value *call_value(call *self, size_t input);

/* Gives v_output the indices of the views that call_run will write. */
typedef void call_formula(call *self, void *context);

/* Runs `formula` with a builder, which lasts until the call ends. */
castor_status call_evaluate(call *self, call_formula *formula, void *context);

/* Finds or builds the plan. Fails if that reads an operand that has changed since it was saved. */
castor_status call_plan(call *self, call_formula *formula, void *context);

/* The plan's output with that index, or NULL. */
const plan_port *call_output(const call *self, int32_t index);

/* Runs the plan and then, unless it is NULL, writes output i into writes[i]. Operands and writes
 * may overlap. A call that `sends` something of its own next agrees with the others in any case. */
castor_status call_run(call *self, const view *writes, size_t write_count, bool sends);

/* For a call with no plan: enters its key and its operands in the transcript. */
void call_note(call *self);

#endif
