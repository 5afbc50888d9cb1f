/* What a model asks of a table: its columns' names and types, and where a value may be missing. */
#include <string.h>

#include "base/options.h"
#include "base/status.h"
#include "base/util.h"
#include "graph/ml/columns/columns.h"
#include "graph/model.h"
#include "graph/passes/passes.h"
#include "io/fit.h"
#include "io/table/names.h"
#include "io/table/table.h"

/* Clears the flags of the columns that something reads with no regard for a missing value. An
 * input whose width is open has one flag. */
static void clear_strict(bool *flags, size_t width, const graph *g, const graph_port *input) {
    for (size_t i = 0; i < g->output_count; i++)
        if (g->outputs[i].edge == input->edge)
            memset(flags, 0, MAX(width, 1));
    for (const graph_node *node = g->first; node; node = node->next)
        for (size_t i = 0; i < node->in_count; i++) {
            input_form form = {0};
            if (node->in[i] != input->edge || inputs_have(node->row->shape_only, i) ||
                (node_form(&form, node) && (form.takes_missing || form.kind == FORM_MISSING)))
                continue;
            bool some = form.columns && form_is_valid(&form) && input->port.shape.rank == 2 &&
                        (size_t)(form.first_column + form.columns) <= width;
            memset(flags + (some ? form.first_column : 0), 0,
                   some ? (size_t)form.columns : MAX(width, 1));
        }
}

/* The columns of a row, or 0 if that is left open. */
static size_t width_of(const graph_port *input) {
    const castor_shape *shape = &input->port.shape;
    if (input->columns)
        return input->column_count;
    return shape->rank < 0 ? 0 : fit_columns(shape);
}

static castor_status describe(table_target *out, region *memory, const graph *g,
                              const castor_input_part *part, bool alone, bool has_id) {
    if (part->input >= g->input_count)
        return FAIL(CASTOR_INVALID, "the model has no input %zu", part->input);
    const graph_port *input = &g->inputs[part->input];
    const castor_port *port = &input->port;
    size_t width = width_of(input), first = part->columns ? part->first_column : 0;
    if (width > (size_t)CASTOR_MAX_INPUT_ELEMENTS)
        width = 0;
    if (part->columns > (size_t)CASTOR_MAX_INPUT_ELEMENTS ||
        (width && part->columns && (first > width || part->columns > width - first)))
        return FAIL(CASTOR_INVALID, "input '%s' has only %zu columns", port->name, width);
    /* A list is one column, unless a table may hold it in a row. */
    if (!width && port->shape.rank == 1 && (!alone || has_id || port->dtype == CASTOR_TEXT))
        width = 1;
    size_t flag_count = width ? width : MAX(part->columns, 1);
    bool *flags = region_alloc(memory, flag_count, sizeof *flags);
    if (!flags)
        return CASTOR_NO_MEMORY;
    memset(flags, dtype_is_float(port->dtype), flag_count);
    clear_strict(flags, width, g, input);
    if (!width)
        memset(flags, flags[0], flag_count);
    bool own_name = !input->columns && width == 1;
    *out = (table_target){port->name,
                          port->dtype,
                          part->columns || port->shape.rank < 0 ? NULL : &port->shape,
                          part->columns ? part->columns : width,
                          own_name         ? &port->name
                          : input->columns ? input->columns + first
                                           : NULL,
                          .name_is_hint = own_name && alone && (!has_id || g->input_count == 1),
                          .optional = own_name && !input->edge->uses,
                          .takes_missing = width ? flags + first : flags};
    return CASTOR_OK;
}

static castor_status match(table_batch **out, region *memory, const castor_table *self,
                           const graph *g, const castor_table_options *options) {
    size_t count = options->parts ? options->part_count : g->input_count;
    table_target *targets = region_alloc(memory, count, sizeof *targets);
    if (!targets)
        return CASTOR_NO_MEMORY;
    TRY(graph_require_supported(g));
    for (size_t i = 0; i < count; i++)
        TRY(describe(&targets[i], memory, g,
                     options->parts ? &options->parts[i] : &(castor_input_part){.input = i},
                     count == 1, options->id));
    TRY(table_fill(out, self, targets, count, options->id));
    if (!(*out)->by_position)
        return CASTOR_OK;
    return batch_mention(*out,
                         "columns are taken by position, since the model has no names for them");
}

castor_status castor_table_match(castor_batch **out, const castor_table *self,
                                 const castor_model *model, const castor_table_options *options) {
    REFUSE_NULL_OUT(out);
    REFUSE_NULL(self);
    REFUSE_NULL(model);
    castor_table_options given;
    TRY(options_read(&given, sizeof given, options));
    region memory = {0};
    table_batch *batch = NULL;
    castor_status status = match(&batch, &memory, self, model->graph, &given);
    region_free(&memory);
    if (status == CASTOR_OK)
        *out = &batch->shown;
    else
        castor_batch_free((castor_batch *)batch);
    return status;
}

/* ---- The owner's names ---- */

static castor_status check_distinct(const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!names[i] || !*names[i])
            return FAIL(CASTOR_INVALID, "column %zu has no name", i + 1);
    region memory = {0};
    name_index index;
    castor_status status = name_index_begin(&index, &memory, names, count);
    for (size_t i = 0, rival = NO_COLUMN; status == CASTOR_OK && i < count; i++) {
        size_t first = name_index_find(&rival, &index, names[i]);
        if (rival != NO_COLUMN)
            status = FAIL(CASTOR_INVALID, "columns %zu and %zu are both named '%.60s'", first + 1,
                          rival + 1, names[i]);
    }
    name_index_end(&index);
    region_free(&memory);
    return status;
}

static size_t declared_width(const graph_port *input) {
    const castor_shape *shape = &input->port.shape;
    return shape->rank == 1 ? 1 : shape->rank < 0 ? 0 : fit_columns(shape);
}

castor_status castor_model_name_columns(castor_model *self, const char *const *names,
                                        size_t count) {
    REFUSE_NULL(self);
    REFUSE_NULL(names);
    graph *g = self->graph;
    size_t all = 0, narrow = 0, open = 0;
    for (size_t i = 0; i < g->input_count; i++) {
        size_t width = MIN(declared_width(&g->inputs[i]), (size_t)CASTOR_MAX_ELEMENTS);
        all += width;
        narrow += width == 1;
        open += width == 0;
    }
    size_t wide = all - narrow;
    if (open > 1)
        return FAIL(CASTOR_INVALID,
                    "several inputs leave their width open, so no column can be named");
    if (count == 0 || (open ? count <= wide : count != wide && count != all))
        return FAIL(CASTOR_INVALID, "there are %zu names, but the model takes %s%zu columns", count,
                    open ? "over " : "", open ? wide : all);
    TRY(check_distinct(names, count));
    for (size_t i = 0, first = 0; i < g->input_count; i++) {
        size_t width = declared_width(&g->inputs[i]);
        width = !width ? count - wide : width == 1 && (open || count != all) ? 0 : width;
        port_name_columns(g, &g->inputs[i], names + first, width);
        first += width;
    }
    return graph_status(g);
}

const char *castor_model_column(const castor_model *self, size_t input, size_t column) {
    const graph_port *port = input < self->graph->input_count ? &self->graph->inputs[input] : NULL;
    return port && column < port->column_count ? port->columns[column] : NULL;
}
