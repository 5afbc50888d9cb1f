/* Streams: jobs of many steps, whose state stays with the parties. Generating text is one.
 *
 * The state is the outputs that the owner keeps (castor_model_options), and those named `present.*`
 * that have an input `past_key_values.*`. Each is that input's value at the next step. The rules of
 * castor/client.h hold here too. */
#ifndef CASTOR_STREAM_H
#define CASTOR_STREAM_H

#include "castor/client.h"

/* The most tokens that a decoder takes in one stream, its prompt included. */
#define CASTOR_MAX_CONTEXT 8192

/* The longest that the parties wait for a stream's next step. */
#define CASTOR_STREAM_IDLE_SECONDS 300

/* Whether this input, or this output, is state. False past the end. */
CASTOR_API bool castor_model_keeps_input(const castor_model *self, size_t index);
CASTOR_API bool castor_model_keeps_output(const castor_model *self, size_t index);

/* A decoder is a model with a key/value cache. This gives its input of token ids, or fails with the
 * reason why it is none. castor_model_calibrate and castor_model_check take a prompt alone as all
 * of a decoder's inputs. */
CASTOR_API castor_status castor_model_prompt_input(const castor_port **out,
                                                   const castor_model *self);

/* ---- Streams ---- */

/* It has connections of its own, so its client may make other calls between two steps. Its calls
 * count as the client's: one thread at a time, and castor_client_cancel ends one. */
typedef struct castor_stream castor_stream;

/* Set `size` to the struct's size. A field left zero takes its default. */
typedef struct castor_stream_options {
    size_t size;
    bool profile; /* as in castor_run_options; castor_stream_finish gives the spans */
    bool strict;  /* likewise */
    /* The most tokens that a decoder will be given, its prompt included. The parties set memory
     * aside for them. By default 256 more than the prompt, or as many as the model takes. */
    int64_t max_context;
    double idle_seconds; /* less than CASTOR_STREAM_IDLE_SECONDS, to have the state wiped sooner */
} castor_stream_options;

/* Calls no daemon: the first step does, and fixes the upload and the shapes. `client` must outlive
 * *out. `options` may be NULL. */
CASTOR_API castor_status castor_stream_open(castor_stream **out, castor_client *client,
                                            const char *name, const castor_stream_options *options);

/* Runs one step on the inputs that are not state, in the model's order. The state starts as zeros,
 * unless the first step gives all of the model's inputs. In *out, which the caller frees, kept
 * outputs are empty, and the costs are this step's, but for the dealer's.
 *
 * A decoder takes just token ids, [prompts, length] or [length]: the prompt first, and then those
 * that follow it. Its logits are those of the last position, [prompts, 1, vocabulary].
 *
 * Inputs that are refused leave the stream as it was. Once the range alarm has been raised, it is
 * raised at every later step. After any other failure the state is gone, and every step fails. */
CASTOR_API castor_status castor_stream_step(castor_result **out, castor_stream *self,
                                            const castor_array *inputs, size_t input_count);

/* Has the parties wipe the state. *out, which the caller frees, has the costs of all the steps and
 * no outputs. Fails if no step has been run. The stream is still to be closed. */
CASTOR_API castor_status castor_stream_finish(castor_result **out, castor_stream *self);

/* Finishes it if need be, and frees it. Accepts NULL. */
CASTOR_API void castor_stream_close(castor_stream *self);

/* ---- Generation: a decoder's stream, whose next token the client draws from the logits ---- */

typedef struct castor_generation castor_generation;

/* Set `size` to the struct's size. A field left zero takes its default. */
typedef struct castor_generation_options {
    size_t size;
    int64_t max_tokens; /* new ones for each prompt; required */
    /* A prompt's last new token is the first of these that it draws, which it then repeats until
     * every prompt has stopped. */
    const int64_t *stop_ids;
    size_t stop_id_count;
    double temperature; /* 0 takes the best token, and then the next four fields do nothing */
    int64_t top_k;      /* draw from only this many of the best */
    double top_p;       /* and from the fewest of those that have this much of their probability */
    bool seeded;        /* without it, the draws are the system's */
    uint64_t seed;
    bool profile, strict; /* as in castor_stream_options */
    double idle_seconds;  /* likewise */
} castor_generation_options;

/* One new token for each prompt. */
typedef struct castor_tokens {
    size_t count;
    const int64_t *ids;
    const castor_result *step; /* which gave their logits; the first includes the prompt */
} castor_tokens;

/* As castor_stream_open. `prompt` has token ids, [prompts, length] or [length], and is copied. */
CASTOR_API castor_status castor_generation_open(castor_generation **out, castor_client *client,
                                                const char *name, const castor_array *prompt,
                                                const castor_generation_options *options);

/* *out lasts until the next call, and is NULL once there are no more. */
CASTOR_API castor_status castor_generation_next(const castor_tokens **out, castor_generation *self);

/* As castor_stream_finish and castor_stream_close. Both may come before the last token. */
CASTOR_API castor_status castor_generation_finish(castor_result **out, castor_generation *self);
CASTOR_API void castor_generation_close(castor_generation *self);

#endif
