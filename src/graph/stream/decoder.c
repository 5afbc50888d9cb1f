#include "graph/stream/decoder.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "castor/stream.h"
#include "graph/op.h"
#include "plan/fixed.h"
#include "plan/sequence.h"

static castor_status find_inputs(decoder_ports *out, const graph *g) {
    for (size_t i = 0; i < g->input_count; i++) {
        const castor_port *port = &g->inputs[i].port;
        if (kept_output_of(g, i) != NO_PORT)
            continue;
        size_t *role = strcasestr(port->name, "mask")       ? &out->mask
                       : strcasestr(port->name, "position") ? &out->positions
                                                            : &out->ids;
        bool whole = !dtype_is_float(port->dtype) && port->dtype != CASTOR_TEXT;
        bool matrix = port->shape.rank == 2 || (role == &out->positions && port->shape.rank == 1);
        if (*role != NO_PORT || !matrix || !(whole || role == &out->mask))
            return FAIL(CASTOR_INVALID,
                        "the model has a cache, but its input '%s' is not the token ids, the "
                        "attention mask or the positions of a decoder",
                        port->name);
        *role = i;
    }
    return out->ids != NO_PORT ? CASTOR_OK
                               : FAIL(CASTOR_INVALID, "the model has no input of token ids");
}

castor_status decoder_find(decoder_ports *out, const graph *g) {
    *out = (decoder_ports){NO_PORT, NO_PORT, NO_PORT, NO_PORT};
    if (graph_first_cache(g) == NO_PORT)
        return FAIL(CASTOR_INVALID,
                    "the model has no key/value cache; export it with 'optimum-cli export onnx "
                    "--task text-generation-with-past', or name its cache with --keep");
    TRY(find_inputs(out, g));
    for (size_t i = 0; i < g->output_count; i++) {
        const castor_port *port = &g->outputs[i].port;
        if (kept_input_of(g, i) == NO_PORT && dtype_is_float(port->dtype) &&
            (out->logits == NO_PORT || strcmp(port->name, "logits") == 0))
            out->logits = i;
    }
    return out->logits != NO_PORT ? CASTOR_OK
                                  : FAIL(CASTOR_INVALID, "the model has no output of logits");
}

castor_status castor_model_prompt_input(const castor_port **out, const castor_model *self) {
    decoder_ports ports;
    REFUSE_NULL_OUT(out);
    REFUSE_NULL(self);
    TRY(decoder_find(&ports, self->graph));
    *out = &self->graph->inputs[ports.ids].port;
    return CASTOR_OK;
}

castor_status decoder_shapes(castor_shape *out, const graph *g, const decoder_ports *ports,
                             const decoder_step *at) {
    out[ports->ids] = *SHAPE(at->prompts, at->tokens);
    if (ports->mask != NO_PORT)
        out[ports->mask] = *SHAPE(at->prompts, at->past + at->tokens);
    if (ports->positions != NO_PORT)
        out[ports->positions] =
            g->inputs[ports->positions].port.shape.rank == 1 ? *SHAPE(at->tokens) : out[ports->ids];
    for (size_t i = 0; i < g->input_count; i++) {
        size_t output = kept_output_of(g, i);
        if (output == NO_PORT)
            continue;
        TRY(kept_default_shape(&out[i], g, i, out));
        int axis = kept_growing_axis(g, output);
        if (axis > 0 && g->inputs[i].port.shape.dims[0] == CASTOR_FREE)
            out[i].dims[0] = at->prompts;
        if (axis != NOT_GROWING)
            out[i].dims[axis] = at->past;
    }
    return CASTOR_OK;
}

static double input_element(const decoder_ports *ports, size_t input, const decoder_step *at,
                            const double *ids, int64_t column) {
    if (input == ports->ids)
        return ids[column];
    if (input == ports->positions)
        return (double)(at->seen + column);
    return column >= at->past - at->seen;
}

castor_status decoder_inputs(castor_array **out, region *memory, const graph *g,
                             const decoder_step *at, const castor_array *prompt, int64_t first) {
    decoder_ports ports;
    TRY(decoder_find(&ports, g));
    castor_shape *shapes = region_alloc(memory, g->input_count, sizeof *shapes);
    *out = region_alloc(memory, g->input_count, sizeof **out);
    if (!shapes || !*out)
        return CASTOR_NO_MEMORY;
    TRY(decoder_shapes(shapes, g, &ports, at));
    for (size_t i = 0; i < g->input_count; i++) {
        size_t output = kept_output_of(g, i);
        bool cache = output != NO_PORT && kept_growing_axis(g, output) != NOT_GROWING;
        int64_t count = cache ? 0 : castor_shape_count(&shapes[i]);
        if (count < 0)
            return FAIL(CASTOR_INVALID, "input '%s' is too large", g->inputs[i].port.name);
        double *values = region_alloc(memory, (size_t)count + 1, sizeof *values);
        if (!values)
            return CASTOR_NO_MEMORY;
        (*out)[i] = (castor_array){g->inputs[i].port.dtype, shapes[i], values};
        for (int64_t place = 0; output == NO_PORT && place < count; place++) {
            int64_t width = shapes[i].dims[shapes[i].rank - 1];
            const double *ids = prompt->values + place / width * prompt->shape.dims[1] + first;
            values[place] = input_element(&ports, i, at, ids, place % width);
        }
    }
    return CASTOR_OK;
}

castor_status prompt_as_matrix(castor_array *out, const castor_array *given) {
    const castor_shape *shape = &given->shape;
    if (shape->rank < 1 || shape->rank > 2 || castor_shape_count(shape) < 0)
        return FAIL(CASTOR_INVALID, "a prompt must have the shape [length] or [prompts, length]");
    if (castor_shape_count(shape) == 0 || !given->values)
        return FAIL(CASTOR_INVALID, "the prompt is empty");
    *out = *given;
    out->shape = *SHAPE(shape->rank == 2 ? shape->dims[0] : 1, shape->dims[shape->rank - 1]);
    return CASTOR_OK;
}

/* How many positions the tables have that are read at a position plus a public number. */
static int64_t shifted_table_length(const graph *g, const graph_edge *positions) {
    int64_t least = CASTOR_MAX_CONTEXT;
    for (const graph_node *node = g->first; node; node = node->next) {
        const graph_node *sum = node_is(node, "Gather") ? node->in[1]->producer : NULL;
        if (!sum || !node_is(sum, "Add") || sum->in[0] != positions ||
            node_int(node, "axis", 0) != 0)
            continue;
        const graph_edge *table = node->in[0], *shift = sum->in[1];
        if (table->kind == EDGE_CONSTANT && table->constant.shape.rank > 0 &&
            shift->secrecy == SECRECY_PUBLIC && castor_shape_count(&shift->constant.shape) == 1)
            least = (int64_t)fmax(1, fmin((double)least, (double)table->constant.shape.dims[0] -
                                                             shift->constant.values[0]));
    }
    return least;
}

/* Whether the model has this input, and takes more than its shape. */
static bool reads_values_of(const graph *g, size_t input) {
    for (const graph_node *node = g->first; node && input != NO_PORT; node = node->next)
        for (size_t i = 0; i < node->in_count; i++)
            if (node->in[i] == g->inputs[input].edge &&
                !(node->row && inputs_have(node->row->shape_only, i)))
                return true;
    return false;
}

decoder_limits decoder_limits_of(const graph *g, const decoder_ports *ports, const plan *p) {
    decoder_limits limits = {.vocabulary = (int64_t)INTEGER_LIMIT};
    limits.pads = reads_values_of(g, ports->mask) && reads_values_of(g, ports->positions) &&
                  g->inputs[ports->positions].port.shape.rank == 2;
    limits.one_at_a_time = g->inputs[ports->ids].port.shape.dims[1] == 1;
    /* Without padding, each length takes a plan of its own. */
    limits.context = limits.pads ? CASTOR_MAX_CONTEXT : MAX_PHASES;
    if (ports->positions != NO_PORT)
        limits.context =
            MIN(limits.context, shifted_table_length(g, g->inputs[ports->positions].edge));
    for (size_t i = 0; p && i < p->input_count; i++) {
        const plan_port *port = &p->inputs[i];
        if (port->index >= 0 && (size_t)port->index == ports->positions)
            limits.context = MIN(limits.context, (int64_t)port->highest + 1);
        if (port->index >= 0 && (size_t)port->index == ports->ids)
            limits.vocabulary = MIN(limits.vocabulary, (int64_t)port->highest + 1);
    }
    return limits;
}

castor_status decoder_check_length(const decoder_limits *limits, int64_t length, int64_t context) {
    int64_t longest = MIN(limits->context, context);
    if (length > longest)
        return FAIL(CASTOR_INVALID,
                    "the prompt is too long: it has %" PRId64
                    " tokens, and the longest context is %" PRId64,
                    length, longest);
    if (context > longest)
        return FAIL(CASTOR_INVALID,
                    "the prompt's %" PRId64 " tokens and the new ones are too long together: the "
                    "longest context is %" PRId64 ", which allows %" PRId64 " new tokens",
                    length, longest, longest - length + 1);
    return CASTOR_OK;
}

castor_status decoder_check_prompt(const decoder_limits *limits, const castor_array *prompt) {
    int64_t length = prompt->shape.dims[1];
    TRY(decoder_check_length(limits, length, length));
    for (int64_t i = 0; i < prompt->shape.dims[0] * length; i++) {
        double id = prompt->values[i];
        if (!(id >= 0 && id < (double)limits->vocabulary) || id != floor(id))
            return FAIL(CASTOR_INVALID,
                        "the token id at [%" PRId64 ", %" PRId64 "] is outside the vocabulary, "
                        "whose ids are the whole numbers from 0 to %" PRId64,
                        i / length, i % length, limits->vocabulary - 1);
    }
    return CASTOR_OK;
}
