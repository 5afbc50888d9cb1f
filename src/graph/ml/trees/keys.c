#include "graph/ml/trees/keys.h"

#include "graph/ml/columns/columns.h"
#include "graph/ml/ml.h"

typedef struct {
    graph *g;
    graph_node *node;
    forest_keys *keys;
    table_column *columns; /* of the group in hand, or NULL if it is all of the node's input */
    size_t count;
} chooser;

static feature_key traced_key(const table_column *column, bool trees_take_missing) {
    bool real = dtype_is_float(column_source_type(column));
    if (!column_has_forms(column))
        return (feature_key){real && !column_is_bit(column) ? KEY_NUMBER : KEY_INTEGER,
                             .column = column};
    /* The trees themselves round an integer to float32. */
    bool single = column_order_form(column) == FORM_ORDER || (!real && !column->last);
    bool handled = trees_take_missing || column_has_step(column, COLUMN_FILL);
    return (feature_key){single ? KEY_FLOAT : KEY_DOUBLE, column, .takes_missing = real && handled};
}

static feature_key untraced_key(const graph *g, const graph_edge *x, bool trees_take_missing) {
    for (const graph_port *input = g->inputs; input < g->inputs + g->input_count; input++)
        if (input->edge == x)
            return (feature_key){input->port.dtype == CASTOR_FLOAT64 ? KEY_DOUBLE : KEY_FLOAT,
                                 .takes_missing =
                                     trees_take_missing && dtype_is_float(input->port.dtype)};
    return (feature_key){.kind = KEY_NUMBER};
}

static void add_part(const chooser *self, part_kind kind, input_form form) {
    static const char *const names[PART_KINDS] = {PART_NAMES};
    forest_keys *keys = self->keys;
    graph_edge *x = self->node->in[0];
    if (self->columns)
        x = columns_read(self->g, self->node, self->columns, self->count, form,
                         kind == PART_NUMBERS ? CASTOR_FLOAT64 : CASTOR_INT64);
    else if (form.kind != FORM_NUMBER)
        x = columns_in_form(self->g, self->node, x, NULL, 0, form);
    keys->parts[keys->part_count] = x;
    keys->part_names[keys->part_count] = names[kind];
    keys->part_columns[keys->part_count++] = (int64_t)self->count;
}

/* Numbers the keys of all the features of one kind, and adds their parts. */
static void add_group(chooser *self, key_kind kind, bool takes_missing) {
    forest_keys *keys = self->keys;
    feature_key *end = keys->features + keys->feature_count;
    self->count = 0;
    for (feature_key *each = keys->features; each < end; each++) {
        if (each->kind != kind || each->takes_missing != takes_missing)
            continue;
        if (self->columns)
            self->columns[self->count] = *each->column;
        each->high = each->low = (int32_t)(keys->key_count + (int64_t)self->count++);
    }
    if (self->count == 0)
        return;
    for (feature_key *each = keys->features; takes_missing && each < end; each++)
        each->low += each->kind == kind && each->takes_missing ? (int32_t)self->count : 0;
    keys->key_count += (int64_t)self->count * (1 + takes_missing);
    keys->wide |= kind == KEY_DOUBLE || kind == KEY_NUMBER;
    form_kind form = kind == KEY_FLOAT    ? FORM_ORDER
                     : kind == KEY_DOUBLE ? FORM_ORDER64
                                          : FORM_NUMBER;
    add_part(self, kind == KEY_NUMBER ? PART_NUMBERS : PART_INTEGERS,
             (input_form){form, .part = kind == KEY_DOUBLE, .takes_missing = takes_missing});
    if (kind == KEY_DOUBLE)
        add_part(self, PART_LOW_HALVES, (input_form){form, .takes_missing = takes_missing});
    if (takes_missing)
        add_part(self, PART_MISSING, (input_form){.kind = FORM_MISSING});
}

castor_status keys_choose(forest_keys *out, graph *g, graph_node *node, const forest *f) {
    const table_view *view = table_of(g, node->in[0]);
    view = view && view->shape.rank == 2 ? view : NULL;
    size_t count = view ? view->count : (size_t)f->features;
    if ((size_t)f->features > count)
        return FAIL(CASTOR_INVALID, "a node tests a feature that does not exist");
    *out = (forest_keys){graph_alloc(g, count, sizeof(feature_key)), (int64_t)count,
                         .finest_scale = ml_finest_scale(g->frac_bits)};
    chooser self = {g, node, out, view ? graph_alloc(g, count, sizeof(table_column)) : NULL, 0};
    TRY(graph_status(g));
    for (size_t i = 0; i < count; i++) {
        feature_key *key = &out->features[i];
        *key = view ? traced_key(&view->columns[i], f->takes_missing)
                    : untraced_key(g, node->in[0], f->takes_missing);
        key->single = view ? view->dtype != CASTOR_FLOAT64 : key->kind != KEY_DOUBLE;
    }
    for (key_kind kind = 0; kind < KEY_KINDS; kind++) {
        add_group(&self, kind, true);
        add_group(&self, kind, false);
    }
    return graph_status(g);
}
