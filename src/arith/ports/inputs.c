/* Where secrets enter a plan. */
#include "arith/ports/ports.h"

#include <math.h>

#include "arith/calibration/ranges.h"
#include "arith/known.h"
#include "arith/scale.h"
#include "arith/view.h"
#include "base/shape.h"
#include "base/util.h"
#include "plan/fixed.h"

void add_port(builder *b, plan_port **ports, size_t *count, const plan_port *port) {
    plan_port *grown = region_grow(&b->draft->memory, *ports, *count, sizeof *grown);
    if (!builder_allocated(b, grown))
        return;
    grown[(*count)++] = *port;
    *ports = grown;
}

/* The values of a type that castor takes. */
static plan_port typed_port(builder *b, int32_t index, castor_dtype dtype,
                            const castor_shape *shape, int frac) {
    double limit = fmin(limit_of(b, dtype), fixed_largest(frac));
    dtype_range ends = dtype_ends(dtype);
    return (plan_port){0,
                       index,
                       frac,
                       dtype,
                       *shape,
                       fmax(ends.lowest, -limit),
                       .highest = fmin(ends.highest, limit)};
}

static value *port_value(builder *b, const plan_port *port) {
    struct value like = {b,
                         port->dtype,
                         .frac = port->frac,
                         .bound = fmax(-port->lowest, port->highest),
                         .nonnegative = port->lowest >= 0,
                         .noise = dtype_is_float(port->dtype) ? 0.5 : 0};
    return value_in(&like, port->tensor, &port->shape);
}

static tensor_id add_input(builder *b, plan_port *port) {
    port->tensor = builder_tensor(
        b, &(plan_tensor){HELD_SHARE, FROM_INPUT, .count = castor_shape_count(&port->shape)});
    add_port(b, &b->draft->inputs, &b->draft->input_count, port);
    return port->tensor;
}

value *v_share(builder *b, int32_t index, castor_dtype dtype, const castor_shape *shape, int frac) {
    if (castor_shape_count(shape) <= 0)
        return known_zeros(b, dtype, shape);
    plan_port port = typed_port(b, index, dtype, shape, frac);
    add_input(b, &port);
    return port_value(b, &port);
}

/* One more than the number of the port that is like this one, which is added if there is none. */
static size_t input_like(builder *b, plan_port *port) {
    for (size_t i = 0; i < b->draft->input_count; i++) {
        const plan_port *other = &b->draft->inputs[i];
        if (other->index == port->index && other->frac == port->frac &&
            form_equal(&other->form, &port->form)) {
            port->tensor = other->tensor;
            return i + 1;
        }
    }
    add_input(b, port);
    return b->draft->input_count;
}

static value *input_in_form(builder *b, int32_t index, castor_dtype dtype,
                            const castor_shape *shape, const input_form *form, double size) {
    if (castor_shape_count(shape) <= 0)
        return known_zeros(b, dtype, shape);
    plan_port port = typed_port(b, index, dtype, shape, dtype_is_float(dtype) ? b->wide_bits : 0);
    port.form = *form;
    size = dtype_is_float(dtype) ? size : 0;
    if (size > 0) {
        port.frac = frac_for_size(size);
        port.highest = fixed_largest(port.frac);
        port.lowest = -port.highest;
    } else if (form->kind != FORM_NUMBER) {
        port.highest = form_bound(form);
        bool counts =
            form->kind == FORM_MISSING || form->kind == FORM_DIGEST || form->kind == FORM_NUMERAL;
        port.lowest = counts ? 0 : -port.highest;
    }
    size_t number = input_like(b, &port);
    value *x = builder_status(b) == CASTOR_OK ? port_value(b, &port) : NULL;
    if (!x)
        return NULL;
    struct value input = *x;
    input.input = number;
    input.size = size;
    return value_make(&input);
}

value *v_input_of_size(builder *b, int32_t index, castor_dtype dtype, const castor_shape *shape,
                       double size) {
    return input_in_form(b, index, dtype, shape, &(input_form){0}, size);
}

value *v_in_form(value *x, const input_form *form, double size) {
    if (!x)
        return NULL;
    castor_dtype dtype = form_dtype(form, x->dtype);
    builder *b = x->builder;
    if (!x->known && !x->input)
        return builder_refuse(b, "only an input comes in several forms");
    int32_t index = x->known ? 0 : b->draft->inputs[x->input - 1].index;
    x = form->columns ? v_slice(x, -1, form->first_column, form->columns, 1) : x;
    if (!x || !x->known)
        return x ? input_in_form(b, index, dtype, &x->shape, form, size) : NULL;
    const double *in = v_data(x);
    double *out = NULL;
    value *result = in ? known_new(&out, b, dtype, &x->shape) : NULL;
    for (int64_t i = 0, count = result ? value_count(result) : 0; i < count; i++)
        out[i] = form_value(form, in[i]);
    return result;
}

value *v_input(builder *b, int32_t index, castor_dtype dtype, const castor_shape *shape) {
    return v_input_of_size(b, index, dtype, shape, 0);
}

value *input_at_scale(value *x, int frac) {
    plan_port port = x->builder->draft->inputs[x->input - 1];
    struct value view = *x;
    port.frac += frac - x->frac;
    view.frac = frac;
    view.input = input_like(x->builder, &port);
    view.tensor = port.tensor;
    return value_make(&view);
}

value *input_at_finer_scale(value *x, int frac) {
    const plan_port *port = x->input ? &x->builder->draft->inputs[x->input - 1] : NULL;
    if (!port || !dtype_is_float(port->dtype))
        return NULL;
    double limit = fixed_largest(port->frac + frac - x->frac);
    x = v_within(input_at_scale(x, frac), fixed_largest(frac));
    if (x) {
        plan_port *finer = &x->builder->draft->inputs[x->input - 1];
        finer->lowest = fmax(finer->lowest, -limit);
        finer->highest = fmin(finer->highest, limit);
    }
    return x;
}

bool input_narrow(value *x, double lowest, double highest) {
    value *distinct = x && x->input ? v_distinct(x) : NULL;
    if (!distinct)
        return false;
    plan_port *port = &x->builder->draft->inputs[x->input - 1];
    if (value_count(distinct) != castor_shape_count(&port->shape) || port->frac != x->frac)
        return false;
    port->lowest = fmax(port->lowest, lowest);
    port->highest = fmin(port->highest, highest);
    return true;
}

static value *open_weight(builder *b, int64_t index, castor_dtype dtype, const castor_shape *shape,
                          int frac) {
    int64_t count = castor_shape_count(shape);
    if (count <= 0)
        return known_zeros(b, dtype, shape);
    plan_port port = typed_port(b, 0, dtype, shape, frac);
    port.tensor = builder_tensor(b, &(plan_tensor){HELD_OPENED, FROM_WEIGHT, count, index, NULL});
    return port_value(b, &port);
}

static value *with_mask(value *values, int64_t index, holding held) {
    if (!values || values->known)
        return values;
    struct value weight = *values;
    weight.mask = builder_tensor(
        values->builder, &(plan_tensor){held, FROM_WEIGHT_MASK, value_count(values), index, NULL});
    return value_make(&weight);
}

value *v_weight(builder *b, int64_t index, castor_dtype dtype, const castor_shape *shape, int frac,
                bool open) {
    value *values = open_weight(b, index, dtype, shape, frac);
    return open ? values : with_mask(values, index, HELD_MASK);
}

value *v_sided_weight(builder *b, int64_t index, castor_dtype dtype, const castor_shape *shape,
                      int frac) {
    return with_mask(open_weight(b, index, dtype, shape, frac), index, HELD_SIDE_MASK);
}
