/* Between plain values and shares.
 *
 * An input starts as its owner's words beside the others' zeros, which tells nobody anything. No
 * party's words ever leave it but under a fresh mask: the dealer's in a plan, and in castor_open a
 * sharing of zero that the dealer does not know. */
#include "session/values.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "plan/fixed.h"
#include "session/call.h"
#include "session/operation.h"

number_format format_of(castor_dtype dtype, int frac) {
    return (number_format){formula_kind(dtype), dtype_is_float(dtype) ? frac : 0};
}

static castor_status reserve_host(castor_session *session, size_t words) {
    if (session->host && words <= session->host_words)
        return CASTOR_OK;
    free(session->host);
    session->host = malloc(MAX(words, 1) * sizeof *session->host);
    session->host_words = words;
    return session->host ? CASTOR_OK : FAIL_NO_MEMORY();
}

static plan_port port_of(const variable *whole, const castor_shape *shape) {
    castor_dtype dtype = whole->format.dtype;
    double limit = dtype == CASTOR_BOOL    ? 1
                   : dtype == CASTOR_INT64 ? INTEGER_LIMIT
                                           : fixed_limit(whole->session->frac_bits);
    return (plan_port){.frac = whole->format.frac,
                       .dtype = dtype,
                       .shape = *shape,
                       .lowest = dtype == CASTOR_BOOL ? 0 : -limit,
                       .highest = limit};
}

/* Checks the values, and writes them if this party `holds` them, or else zeros. */
static castor_status encode(variable *into, const double *values, bool holds) {
    castor_session *session = into->session;
    plan_port port = port_of(into, &into->words->shape);
    size_t count = (size_t)castor_shape_count(&port.shape);
    if (!values && count > 0)
        return FAIL(CASTOR_INVALID, "the values are NULL");
    TRY(reserve_host(session, count));
    castor_status status = fixed_encode_input(session->host, values, &port);
    if (status == CASTOR_OK)
        status = variable_fill(into, holds ? session->host : NULL);
    sodium_memzero(session->host, count * sizeof *session->host);
    return status;
}

static castor_status remember(variable *self, const double *values) {
    size_t bytes = (size_t)castor_shape_count(&self->words->shape) * sizeof *values;
    TRY(encode(self, values, self->session->member->party == 0));
    self->known = malloc(MAX(bytes, 1));
    if (!self->known)
        return FAIL_NO_MEMORY();
    if (bytes > 0)
        memcpy(self->known, values, bytes);
    crypto_generichash(self->known_digest, DIGEST_BYTES, (const uint8_t *)self->known, bytes, NULL,
                       0);
    return CASTOR_OK;
}

castor_status variable_create_known(variable **out, castor_session *session, castor_device *device,
                                    const castor_shape *shape, number_format format,
                                    const double *values) {
    TRY(variable_create(out, session, device, shape, format, 0));
    castor_status status = remember(*out, values);
    if (status != CASTOR_OK) {
        variable_release(*out);
        *out = NULL;
    }
    return status;
}

static castor_status choose_format(number_format *out, const call *c, castor_dtype dtype,
                                   const castor_shape *shape) {
    TRY(c->status);
    if (!castor_dtype_name(dtype) || dtype == CASTOR_TEXT)
        return FAIL(CASTOR_INVALID, "shares hold floats, integers or booleans");
    if (!shape)
        return FAIL(CASTOR_INVALID, "the shape is NULL");
    *out = format_of(dtype, c->session->frac_bits);
    return tensor_check_shape(shape);
}

/* The end of a call that made `fresh` with no plan. Takes over the variable. */
static castor_share *finish(call *c, variable *fresh, castor_status status) {
    castor_share *out = NULL;
    if (status == CASTOR_OK) {
        view whole = view_whole(fresh);
        (void)call_read(c, &whole);
        status = c->status == CASTOR_OK ? share_create(&out, &whole) : c->status;
    }
    if (status == CASTOR_OK)
        call_note(c);
    variable_release(fresh);
    (void)call_end(c, status);
    return out;
}

castor_share *castor_public(castor_session *session, castor_dtype dtype, const castor_shape *shape,
                            const double *values) {
    if (!session)
        return NULL;
    call c;
    call_begin(&c, session, "public");
    variable *fresh = NULL;
    number_format format;
    castor_status status = choose_format(&format, &c, dtype, shape);
    if (status == CASTOR_OK)
        status =
            variable_create_known(&fresh, session, session->home->device, shape, format, values);
    return finish(&c, fresh, status);
}

castor_share *castor_scalar(castor_session *session, double number) {
    return castor_public(session, CASTOR_FLOAT64, SCALAR_SHAPE, &number);
}

castor_share *castor_empty(castor_session *session, castor_dtype dtype, const castor_shape *shape) {
    if (!session)
        return NULL;
    call c;
    call_begin(&c, session, "empty");
    variable *fresh = NULL;
    number_format format;
    castor_status status = choose_format(&format, &c, dtype, shape);
    if (status == CASTOR_OK)
        status = variable_create_zeros(&fresh, session, session->home->device, shape, format);
    return finish(&c, fresh, status);
}

static castor_status check_party(const castor_session *session, int party) {
    if (party >= 0 && party < session->member->parties)
        return CASTOR_OK;
    return FAIL(CASTOR_INVALID, "there is no party %d among %d", party, session->member->parties);
}

/* Only the owner can find its values bad, so the parties agree on how it went. */
static castor_status take_input(variable **out, castor_session *session, int owner,
                                castor_device *device, const castor_shape *shape,
                                number_format format, const double *values) {
    TRY(check_party(session, owner));
    castor_status status = variable_create(out, session, device, shape, format, 0);
    if (status == CASTOR_OK)
        status = owner == session->member->party ? encode(*out, values, true)
                                                 : variable_fill(*out, NULL);
    char doing[sizeof(shape_text) + 64];
    (void)snprintf(doing, sizeof doing, "input of %s %s with %d bits from party %d",
                   castor_dtype_name(format.dtype), shape_format(shape).text, format.frac, owner);
    return session_agree(session, doing, status);
}

castor_share *castor_input(castor_session *session, int owner, castor_dtype dtype,
                           const castor_shape *shape, const double *values) {
    if (!session)
        return NULL;
    call c;
    call_begin(&c, session, "input");
    variable *fresh = NULL;
    number_format format;
    castor_status status = choose_format(&format, &c, dtype, shape);
    if (status == CASTOR_OK)
        status = take_input(&fresh, session, owner, session->home->device, shape, format, values);
    return finish(&c, fresh, status);
}

castor_status castor_input_(castor_share *self, int owner, const double *values) {
    if (!self)
        return share_missing();
    const variable *whole = self->view.variable;
    call c;
    call_begin(&c, whole->session, "input_");
    variable *fresh = NULL;
    castor_status status = take_input(&fresh, whole->session, owner, variable_device(whole),
                                      &self->view.layout.shape, whole->format, values);
    castor_share *given = finish(&c, fresh, status);
    status = castor_set_(self, given);
    castor_share_free(given);
    return status;
}

static void output_operand(call *c, void *context) {
    (void)context;
    value *x = call_value(c, 0);
    v_release(x, 0, x ? x->frac : 0);
}

static void copy_known(call *c, void *context) {
    castor_array *out = context;
    const double *values = v_data(call_value(c, 0));
    if (values && out->values)
        memcpy(out->values, values, (size_t)castor_shape_count(&out->shape) * sizeof *values);
}

/* The alarm's words follow the values, if the plan has them. */
static castor_status add_up_shares(castor_array *out, alarm_state *alarm, call *c, int recipient) {
    castor_session *session = c->session;
    bool has_alarm = call_output(c, PORT_ALARM);
    size_t values = (size_t)castor_shape_count(&out->shape);
    size_t count = values + (has_alarm ? ALARM_LEVELS : 0);
    uint64_t *sum = session->host, *others = sum + count;
    TRY(job_export(session->member->job, sum, 0));
    if (has_alarm)
        TRY(job_export(session->member->job, sum + values, 1));
    TRY(session_exchange(session, others, sum, count * sizeof *sum, recipient));
    if (!out->values)
        return CASTOR_OK;
    for (int peer = 0; peer < session->member->parties; peer++)
        for (size_t i = 0; peer != session->member->party && i < count; i++)
            sum[i] += others[(size_t)peer * count + i];
    fixed_decode_output(out->values, sum, call_output(c, 0));
    if (has_alarm)
        alarm_note(alarm, sum + values);
    session->doubtful = alarm->doubtful;
    return CASTOR_OK;
}

static castor_status open_secret(castor_array *out, call *c, int recipient) {
    castor_session *session = c->session;
    size_t words = (size_t)castor_shape_count(&out->shape) + ALARM_LEVELS;
    words *= out->values ? 1 + (size_t)session->member->parties : 1;
    TRY(call_plan(c, output_operand, NULL));
    c->status = reserve_host(session, words);
    TRY(call_run(c, NULL, 0, true));
    alarm_state alarm = {0};
    castor_status status = session_commit(session, add_up_shares(out, &alarm, c, recipient));
    sodium_memzero(session->host, words * sizeof *session->host);
    if (status == CASTOR_OK && alarm.failed)
        return FAIL(CASTOR_INVALID, "a value of this session has left its range; scale the values "
                                    "down or use fewer fractional bits");
    return status;
}

static castor_status reveal(castor_array *out, call *c, const view *seen, int recipient) {
    if (recipient != CASTOR_EVERYONE)
        TRY(check_party(c->session, recipient));
    *out = (castor_array){seen->variable->format.dtype, seen->layout.shape, NULL};
    if (recipient == CASTOR_EVERYONE || recipient == c->session->member->party)
        TRY(castor_array_zeros(out, seen->variable->format.dtype, &seen->layout.shape));
    call_key_number(c, recipient);
    (void)call_read(c, seen);
    if (!seen->variable->known)
        return open_secret(out, c, recipient);
    TRY(call_evaluate(c, copy_known, out));
    call_note(c);
    return session_agree(c->session, "open of public values", CASTOR_OK);
}

castor_status castor_open(castor_array *out, const castor_share *x, int recipient) {
    REFUSE_NULL(out);
    *out = (castor_array){0};
    if (!x)
        return share_missing();
    call c;
    call_begin(&c, session_of(x), "open");
    view seen = view_now(&x->view);
    castor_status status = reveal(out, &c, &seen, recipient);
    if (status != CASTOR_OK) {
        castor_array_free(out);
        *out = (castor_array){0};
    }
    return call_end(&c, status);
}

bool castor_session_doubtful(const castor_session *self) {
    return self && self->doubtful;
}

castor_status castor_session_reset_alarm(castor_session *self) {
    if (!self)
        return FAIL(CASTOR_INVALID, "the session is NULL");
    call c;
    call_begin(&c, self, "session_reset_alarm");
    if (c.status == CASTOR_OK) {
        call_note(&c);
        sodium_memzero(self->digests, sizeof self->digests);
        self->doubtful = false;
    }
    return call_end(&c, c.status);
}
