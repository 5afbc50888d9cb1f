/* Reading an ONNX model as its owner's options say. */
#include <stdio.h>

#include "base/file.h"
#include "base/options.h"
#include "base/status.h"
#include "base/util.h"
#include "graph/model.h"
#include "graph/onnx/import.h"
#include "graph/stream/kept.h"
#include "plan/fixed.h"

static castor_status check_options(const castor_model_options *options) {
    if (options->output_bits < CASTOR_WHOLE_OUTPUTS || options->output_bits > MAX_OUTPUT_BITS)
        return FAIL(CASTOR_INVALID, "the outputs can keep at most %d fractional bits, and not %d",
                    MAX_OUTPUT_BITS, options->output_bits);
    for (size_t i = 0; i < options->public_name_count; i++)
        if (!options->public_names || !options->public_names[i])
            return FAIL(CASTOR_INVALID, "public name %zu is NULL", i);
    return CASTOR_OK;
}

/* An empty graph that holds the options. */
static castor_status start_graph(graph **out, castor_model_options *read,
                                 const castor_model_options *given) {
    TRY(options_read(read, sizeof *read, given));
    castor_model_options options = *read;
    TRY(check_options(&options));
    TRY(graph_create(out, options.frac_bits ? options.frac_bits : DEFAULT_FRAC_BITS));
    graph *g = *out;
    g->strict = options.strict;
    if (options.output_bits)
        g->output_bits = MAX(options.output_bits, 0);
    const char **names = graph_alloc(g, options.public_name_count, sizeof *names);
    for (size_t i = 0; names && i < options.public_name_count; i++)
        names[g->public_name_count++] = graph_text(g, options.public_names[i]);
    g->public_names = names;
    return CASTOR_OK;
}

/* Takes `g`. */
static castor_status finish(castor_model **out, graph *g, const castor_model_options *options,
                            const char *name) {
    if (graph_status(g) == CASTOR_OK)
        g->status = graph_keep(g, options->kept, options->kept_count);
    castor_status status = model_from_graph(out, g, options->flags);
    return status == CASTOR_OK ? status : FAIL(status, "%s: %s", name, castor_error());
}

castor_status castor_model_load_with(castor_model **out, const char *path,
                                     const castor_model_options *options) {
    *out = NULL;
    graph *g = NULL;
    castor_model_options read;
    TRY(start_graph(&g, &read, options));
    file_bytes file;
    castor_status status = file_load(&file, path, ONNX_MAX_BYTES);
    if (status != CASTOR_OK) {
        graph_free(g);
        return status;
    }
    if (graph_status(g) == CASTOR_OK)
        g->status = import_onnx(g, file.data, file.size, path);
    file_unload(&file);
    return finish(out, g, &read, path);
}

castor_status castor_model_parse_with(castor_model **out, const void *bytes, size_t size,
                                      const castor_model_options *options) {
    *out = NULL;
    graph *g = NULL;
    castor_model_options read;
    TRY(start_graph(&g, &read, options));
    if (graph_status(g) == CASTOR_OK)
        g->status = import_onnx(g, bytes, size, NULL);
    return finish(out, g, &read, "the model");
}

castor_status castor_model_load(castor_model **out, const char *path, int frac_bits,
                                unsigned flags) {
    castor_model_options options = {.size = sizeof options, .frac_bits = frac_bits, .flags = flags};
    return castor_model_load_with(out, path, &options);
}

castor_status castor_model_parse(castor_model **out, const void *bytes, size_t size, int frac_bits,
                                 unsigned flags) {
    castor_model_options options = {.size = sizeof options, .frac_bits = frac_bits, .flags = flags};
    return castor_model_parse_with(out, bytes, size, &options);
}
