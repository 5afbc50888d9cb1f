/* `castor generate`. */
#include <errno.h>
#include <float.h>
#include <inttypes.h>

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "castor/stream.h"
#include "cli/output/cost.h"
#include "cli/output/report.h"
#include "cli/output/results.h"
#include "cli/remote.h"
#include "cli/run_files.h"
#include "cli/target.h"

static const option option_max_tokens = {
    .name = "max-tokens", .value = "N", .help = "the most new tokens for each prompt (required)"};
static const option option_stop = {.name = "stop",
                                   .value = "ID",
                                   .help = "end after this token; may be repeated",
                                   .repeats = true};
static const option option_temperature = {
    .name = "temperature", .value = "T", .help = "draw tokens, instead of taking the best"};
static const option option_top_k = {
    .name = "top-k", .value = "K", .help = "draw from only the K best tokens"};
static const option option_top_p = {
    .name = "top-p", .value = "P", .help = "draw from the fewest that have probability P"};
static const option option_seed = {
    .name = "seed", .value = "S", .help = "make the draws repeatable"};
static const option option_output = {
    .name = "output", .letter = 'o', .value = "DIR", .help = "write the ids as DIR/tokens.npy"};

typedef struct {
    const call *call;
    double began;
    result_format format;
    run_files files;
    castor_generation_options options;
    int64_t *stop_ids;
    target target;
    inputs prompt;
    castor_generation *generation;
    json_t *tokens; /* a list for each prompt */
    json_t *costs;  /* the lists that --stats gains */
    castor_result *totals;
} generator;

static int read_whole(uint64_t *out, const option *which, const char *text, uint64_t most) {
    char *end = NULL;
    errno = 0;
    *out = strtoull(text, &end, 10);
    if (errno || *end || end == text || strchr(text, '-') || *out > most)
        return refuse("--%s takes a whole number from 0 to %" PRIu64 ", not '%s'", which->name,
                      most, text);
    return 0;
}

/* Leaves *out as it is unless the option was given. */
static int read_real(double *out, const call *given, const option *which, double least, double most,
                     const char *range) {
    const char *text = call_text(given, which);
    char *end = NULL;
    if (!text)
        return 0;
    *out = strtod(text, &end);
    if (*end || end == text || !(*out >= least && *out <= most))
        return refuse("--%s takes a number %s, not '%s'", which->name, range, text);
    return 0;
}

static int read_sampling(castor_generation_options *out, const call *given) {
    int top_k = 0;
    STEP(read_real(&out->temperature, given, &option_temperature, 0, DBL_MAX, "of 0 or more"));
    STEP(read_real(&out->top_p, given, &option_top_p, DBL_MIN, 1, "above 0 and up to 1"));
    STEP(call_number(&top_k, given, &option_top_k, 1, INT_MAX));
    out->top_k = top_k;
    out->seeded = call_has(given, &option_seed);
    if (out->seeded)
        STEP(read_whole(&out->seed, &option_seed, call_text(given, &option_seed), UINT64_MAX));
    if (!call_has(given, &option_temperature) && (top_k || out->top_p > 0))
        note("with no --temperature the best token is taken, so --%s does nothing",
             top_k ? "top-k" : "top-p");
    return 0;
}

static int read_options(generator *self) {
    const call *given = self->call;
    const char *text = NULL;
    int max_tokens = 0;
    STEP(call_require(&text, given, &option_max_tokens));
    STEP(call_number(&max_tokens, given, &option_max_tokens, 1, INT_MAX));
    STEP(result_format_read(&self->format, given));
    self->files = run_files_named(given, &option_output);
    self->stop_ids = must(calloc((size_t)given->given_count + 1, sizeof *self->stop_ids));
    self->options = (castor_generation_options){.size = sizeof self->options,
                                                .max_tokens = max_tokens,
                                                .stop_ids = self->stop_ids,
                                                .profile = self->files.trace ||
                                                           call_has(given, &option_profile),
                                                .strict = call_has(given, &option_strict)};
    for (int i = 0; i < given->given_count; i++) {
        uint64_t id = 0;
        if (given->given[i].option != &option_stop)
            continue;
        STEP(read_whole(&id, &option_stop, given->given[i].value, INT32_MAX));
        self->stop_ids[self->options.stop_id_count++] = (int64_t)id;
    }
    return read_sampling(&self->options, given);
}

static void append_to(json_t *lists, const char *key, json_t *value) {
    json_array_append_new(json_object_get(lists, key), value);
}

static void record(generator *self, const castor_tokens *drawn) {
    for (size_t i = 0; i < drawn->count; i++) {
        if (i == json_array_size(self->tokens))
            json_array_append_new(self->tokens, json_array());
        json_array_append_new(json_array_get(self->tokens, i), json_integer(drawn->ids[i]));
    }
    uint64_t most = 0;
    for (int party = 0; party < drawn->step->parties; party++)
        most = MAX(most, drawn->step->party_bytes[party]);
    append_to(self->costs, "token_seconds", json_real(drawn->step->seconds));
    append_to(self->costs, "token_rounds", json_integer((json_int_t)drawn->step->rounds));
    append_to(self->costs, "token_party_bytes", json_integer((json_int_t)most));
}

static int print_line(const generator *self, const castor_tokens *drawn) {
    const char *between = self->format == FORMAT_CSV ? "," : " ";
    progress_clear();
    for (size_t i = 0; i < drawn->count; i++)
        printf("%s%" PRId64, i ? between : "", drawn->ids[i]);
    putchar('\n');
    return fflush(stdout) == 0 ? 0 : give_up("cannot write the tokens: %s", strerror(errno));
}

static int draw_all(generator *self) {
    for (;;) {
        const castor_tokens *drawn = NULL;
        STEP(checked(castor_generation_next(&drawn, self->generation)));
        if (!drawn)
            return 0;
        /* The tokens show the progress from here on. */
        castor_client_on_progress(self->target.client, NULL, NULL);
        record(self, drawn);
        if (self->format != FORMAT_JSON)
            STEP(print_line(self, drawn));
    }
}

static int write_files(const generator *self, const castor_model *model, double setup_seconds) {
    size_t rows = json_array_size(self->tokens);
    size_t length = json_array_size(json_array_get(self->tokens, 0));
    castor_array ids;
    STEP(checked(castor_array_zeros(&ids, CASTOR_INT64,
                                    &(castor_shape){2, {(int64_t)rows, (int64_t)length}})));
    for (size_t i = 0; i < rows * length; i++)
        ids.values[i] =
            json_number_value(json_array_get(json_array_get(self->tokens, i / length), i % length));
    run_files files = self->files;
    files.tokens = &ids;
    files.more_stats = self->costs;
    int status = run_files_write(&files, self->totals, model, setup_seconds);
    castor_array_free(&ids);
    return status;
}

static int deliver(const generator *self, double setup_seconds) {
    const castor_model *model = self->target.local ? self->target.model : self->totals->model;
    STEP(write_files(self, model, setup_seconds));
    if (self->format == FORMAT_JSON)
        print_json(json_pack("{s:O}", "tokens", self->tokens));
    if (call_has(self->call, &option_profile))
        cost_print_profile(self->totals, model);
    cost_summarise(self->totals, setup_seconds);
    if (self->totals->doubtful)
        target_warn_of_doubt(&self->target);
    return 0;
}

static int perform(generator *self) {
    STEP(read_options(self));
    STEP(run_files_check_tokens(&self->files));
    STEP(target_open(&self->target, self->call));
    STEP(inputs_read_prompt(&self->prompt, self->target.model, self->call->operands[1]));
    STEP(target_calibrate(&self->target, &self->prompt));
    STEP(target_check_inputs(&self->target, &self->prompt));
    STEP(target_start(&self->target));
    double prepared = seconds_now();
    STEP(checked(castor_generation_open(&self->generation, self->target.client, self->target.name,
                                        self->prompt.arrays, &self->options)));
    STEP(draw_all(self));
    STEP(checked(castor_generation_finish(&self->totals, self->generation)));
    return deliver(self, prepared - self->began + self->totals->setup_seconds);
}

static int run_generate(const call *given) {
    generator self = {.call = given,
                      .began = seconds_now(),
                      .tokens = must(json_array()),
                      .costs = must(json_pack("{s:[], s:[], s:[]}", "token_seconds", "token_rounds",
                                              "token_party_bytes"))};
    int status = perform(&self);
    castor_result_free(self.totals);
    castor_generation_close(self.generation);
    target_close(&self.target);
    inputs_free(&self.prompt);
    json_decref(self.tokens);
    json_decref(self.costs);
    free(self.stop_ids);
    return status;
}

const command generate_command = {
    .name = "generate",
    .operands = "MODEL PROMPT",
    .least = 2,
    .most = 2,
    .summary = "Continue a prompt privately with a language model",
    .details = "MODEL is as for 'run', and is a decoder with a key/value cache. PROMPT is a file\n"
               "of token ids, with a row for each prompt. Each line printed has the next id of\n"
               "every prompt. The cache stays with the parties.",
    .example = "castor generate model.onnx prompt.npy --max-tokens 64 --stop 2\n"
               "castor generate chat prompt.csv --max-tokens 64 --temperature 0.7 --top-p 0.9",
    .options = {&option_max_tokens, &option_stop, &option_temperature, &option_top_k, &option_top_p,
                &option_seed, &option_output, &option_format, TARGET_OPTIONS, &option_stats,
                &option_profile, &option_trace},
    .run = run_generate,
};
