/* The inside of a client's stream. stream.c has its calls, inputs.c makes each step's inputs, and
 * exchange.c talks to the parties. */
#ifndef CASTOR_CLIENT_STREAM_STREAM_H
#define CASTOR_CLIENT_STREAM_STREAM_H

#include "base/saved_error.h"
#include "castor/stream.h"
#include "client/client.h"
#include "client/ports.h"
#include "client/result.h"
#include "graph/stream/lower.h"

struct castor_stream {
    castor_client *client;
    char name[CASTOR_MAX_NAME + 1];
    castor_stream_options options;
    bool needs_decoder;

    /* From the first step on. */
    uint8_t id[JOB_NAME_BYTES];
    client_call call;
    known_model *known;
    bool decodes;
    decoder_ports decoder;
    decoder_limits limits; /* with the context that this stream has */
    stream_terms terms;
    plan_sequence *phases;
    slicing cut; /* one slice, of the present phase */
    client_ports ports;
    region memory;

    int64_t steps_done, tokens_seen;
    castor_result spent; /* the parties' totals after the last call, and the seconds */
    castor_status ended; /* what every later call gives, unless CASTOR_OK */
    saved_error why;
};

/* What one call was given. */
typedef struct {
    const castor_array *arrays;
    size_t count;
    region memory; /* for all that is made of them */
} step_inputs;

/* Once the model is known: makes the phases for the first step's inputs. */
castor_status stream_plan(castor_stream *self, step_inputs *given);

/* Refuses what the next steps cannot take. Otherwise `given` becomes a decoder's matrix of ids, or
 * any other model's array for each input. */
castor_status stream_accept(const castor_stream *self, step_inputs *given);

/* The arrays of the next step, for which a decoder takes the ids from column `first` on. */
castor_status stream_next_inputs(const castor_array **out, const castor_stream *self,
                                 step_inputs *accepted, int64_t first);

/* Connects, plans, accepts the inputs and waits until the parties are ready. Sends no share. Hang
 * up if it fails. */
castor_status stream_start(castor_stream *self, step_inputs *given);

/* Forgets what stream_start has made, apart from the connections. */
void stream_forget(castor_stream *self);

/* Runs the next step. *out has its outputs and the parties' totals, and is to be freed anyway. */
castor_status stream_exchange(job_result **out, castor_stream *self, const castor_array *inputs);

/* Ends the job, and likewise gives the reports of all roles. */
castor_status stream_end(job_result **out, castor_stream *self);

#endif
