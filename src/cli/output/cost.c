#include "cli/output/cost.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cli/output/report.h"
#include "cli/output/table.h"

static const char *const phase_keys[CASTOR_PHASES] = {"compute", "prg", "encryption",
                                                      "waiting_for_peers", "waiting_for_dealer"};
#define PHASE_HEADINGS ">total|>compute|>PRG|>encryption|>wait: peers|>wait: dealer"

typedef double phases[CASTOR_PHASES];

void cost_summarise(const castor_result *result, double setup_seconds) {
    uint64_t most = 0;
    bool alike = true;
    for (int i = 0; i < result->parties; i++) {
        most = MAX(most, result->party_bytes[i]);
        alike &= strcmp(result->devices[i], result->devices[0]) == 0;
    }
    note("%d parties on %s: %s after %s of set-up, %" PRIu64 " round%s, %s from a party, %s from "
         "the dealer",
         result->parties, alike ? result->devices[0] : "mixed devices",
         seconds_text(result->seconds).text, seconds_text(setup_seconds).text, result->rounds,
         result->rounds == 1 ? "" : "s", bytes_text(most).text,
         bytes_text(result->dealer_bytes).text);
}

json_t *cost_stats(const castor_result *result, double setup_seconds) {
    json_t *sent = json_array(), *devices = json_array();
    for (int i = 0; i < result->parties; i++) {
        json_array_append_new(sent, json_integer((json_int_t)result->party_bytes[i]));
        json_array_append_new(devices, text_json(result->devices[i]));
    }
    json_t *parts = json_array();
    for (size_t i = 0; i < result->part_count; i++)
        json_array_append_new(parts, json_pack("{s:i, s:s}", "replica", result->parts[i]->replica,
                                               "job", result->parts[i]->job));
    json_t *stats = json_pack(
        "{s:f, s:f, s:I, s:o, s:I, s:o, s:o, s:I, s:I, s:b, s:i, s:s, s:o}", "seconds",
        result->seconds, "setup_seconds", setup_seconds, "rounds", (json_int_t)result->rounds,
        "party_bytes", sent, "dealer_bytes", (json_int_t)result->dealer_bytes, "devices", devices,
        "dealer_device", text_json(result->dealer_device), "peak_device_bytes",
        (json_int_t)result->peak_device_bytes, "slices", (json_int_t)result->slices, "doubtful",
        result->doubtful, "replica", result->replica, "job", result->parts[0]->job, "parts", parts);
    if (result->match_bytes) {
        json_object_set_new(stats, "match_seconds", json_real(result->match_seconds));
        json_object_set_new(stats, "match_bytes", json_integer((json_int_t)result->match_bytes));
    }
    return stats;
}

static double total(const phases seconds) {
    double sum = 0;
    for (int phase = 0; phase < CASTOR_PHASES; phase++)
        sum += seconds[phase];
    return sum;
}

static void add_phases(table *rows, const phases seconds) {
    table_cell(rows, "%.2f", 1e3 * total(seconds));
    for (int phase = 0; phase < CASTOR_PHASES; phase++)
        table_cell(rows, "%.2f", 1e3 * seconds[phase]);
}

/* The dealer comes after the parties. */
static int role_place(const castor_result *result, int role) {
    return role >= 0 && role < result->parties ? role : result->parties;
}

static short_text role_text(const castor_result *result, int place) {
    short_text out = {"dealer"};
    if (place < result->parties)
        snprintf(out.text, sizeof out.text, "party %d", place);
    return out;
}

void cost_print_profile(const castor_result *result, const castor_model *model) {
    /* The last row is for steps of no node, such as sharing the inputs. */
    size_t other = castor_model_node_count(model);
    phases *nodes = must(calloc(other + 1, sizeof *nodes));
    phases roles[CASTOR_MAX_PARTIES + 1] = {{0}};
    for (size_t i = 0; i < result->span_count; i++) {
        const castor_span *span = result->spans[i];
        int place = role_place(result, span->role);
        for (int phase = 0; phase < CASTOR_PHASES; phase++) {
            roles[place][phase] += span->seconds[phase];
            if (place < result->parties)
                nodes[MIN((size_t)span->node, other)][phase] +=
                    span->seconds[phase] / result->parties;
        }
    }

    fflush(stdout);
    fputs("\nMilliseconds in each node, as the mean of the parties:\n", stderr);
    table *rows = table_new("node|operator|" PHASE_HEADINGS);
    for (size_t i = 0; i <= other; i++) {
        if (total(nodes[i]) == 0)
            continue;
        table_cell(rows, "%s", i < other ? castor_model_node_name(model, i) : "(other)");
        table_cell(rows, "%s", i < other ? castor_model_node_type(model, i) : "");
        add_phases(rows, nodes[i]);
    }
    table_print(rows, stderr);
    free(nodes);

    fputs("\nMilliseconds in each role:\n", stderr);
    rows = table_new("role|" PHASE_HEADINGS);
    for (int place = 0; place <= result->parties; place++) {
        table_cell(rows, "%s", role_text(result, place).text);
        add_phases(rows, roles[place]);
    }
    table_print(rows, stderr);
    for (size_t i = 0; i < result->fallback_count; i++) {
        char *line = make_printable(format_text("%s", result->fallbacks[i]));
        fprintf(stderr, "%s%s\n", i ? "" : "\n", line);
        free(line);
    }
    fputc('\n', stderr);
}

static json_t *span_event(const castor_span *span, int process, const castor_model *model) {
    const char *type = castor_model_node_type(model, (size_t)span->node);
    json_t *details = json_pack("{s:o, s:o}", "operator", text_json(type), "node",
                                text_json(castor_model_node_name(model, (size_t)span->node)));
    for (int phase = 0; phase < CASTOR_PHASES; phase++)
        json_object_set_new(details, phase_keys[phase], json_real(span->seconds[phase]));
    /* Whole microseconds, both rounded the same way, so that neighbours never overlap. */
    json_int_t start = (json_int_t)(1e6 * span->start);
    json_int_t end = (json_int_t)(1e6 * (span->start + total(span->seconds)));
    char *name = format_text("%s%s%s", type ? type : "", type ? ": " : "", span->name);
    json_t *event =
        json_pack("{s:o, s:s, s:i, s:i, s:I, s:I, s:o}", "name", text_json(name), "ph", "X", "pid",
                  process, "tid", process, "ts", start, "dur", end - start, "args", details);
    free(name);
    return event;
}

json_t *cost_trace(const castor_result *result, const castor_model *model) {
    json_t *events = json_array();
    for (int place = 0; place <= result->parties; place++)
        json_array_append_new(events, json_pack("{s:s, s:s, s:i, s:{s:s}}", "name", "process_name",
                                                "ph", "M", "pid", place + 1, "args", "name",
                                                role_text(result, place).text));
    for (size_t i = 0; i < result->span_count; i++) {
        const castor_span *span = result->spans[i];
        json_array_append_new(events, span_event(span, role_place(result, span->role) + 1, model));
    }
    return json_pack("{s:o, s:s}", "traceEvents", events, "displayTimeUnit", "ms");
}
