/* Where secrets enter and leave a plan. */
#include "arith/ports.h"

#include <math.h>

#include "arith/known.h"
#include "arith/scale.h"
#include "arith/view.h"
#include "base/shape.h"
#include "base/util.h"
#include "plan/fixed.h"

static void add_port(builder *b, plan_port **ports, size_t *count, const plan_port *port) {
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
    return (plan_port){
        0, index, frac, dtype, *shape, fmax(ends.lowest, -limit), fmin(ends.highest, limit)};
}

static value *port_value(builder *b, const plan_port *port) {
    struct value like = {b, port->dtype, .frac = port->frac,
                         .bound = fmax(-port->lowest, port->highest),
                         .nonnegative = port->lowest >= 0};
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

value *v_input(builder *b, int32_t index, castor_dtype dtype, const castor_shape *shape) {
    value *x = v_share(b, index, dtype, shape, dtype_is_float(dtype) ? b->wide_bits : 0);
    if (!x || x->known)
        return x;
    struct value input = *x;
    input.input = b->draft->input_count;
    return value_make(&input);
}

value *input_at_scale(value *x, int frac) {
    plan *draft = x->builder->draft;
    plan_port port = draft->inputs[x->input - 1];
    struct value view = *x;
    port.frac += frac - x->frac;
    view.frac = frac;
    for (view.input = 1; view.input <= draft->input_count; view.input++) {
        const plan_port *other = &draft->inputs[view.input - 1];
        if (other->index == port.index && other->frac == port.frac)
            break;
    }
    view.tensor = view.input <= draft->input_count ? draft->inputs[view.input - 1].tensor
                                                   : add_input(x->builder, &port);
    return value_make(&view);
}

void input_narrow(value *x, double lowest, double highest) {
    value *distinct = x && x->input ? v_distinct(x) : NULL;
    if (!distinct)
        return;
    plan_port *port = &x->builder->draft->inputs[x->input - 1];
    if (value_count(distinct) == castor_shape_count(&port->shape) && port->frac == x->frac) {
        port->lowest = fmax(port->lowest, lowest);
        port->highest = fmin(port->highest, highest);
    }
}

value *v_weight(builder *b, int64_t index, castor_dtype dtype, const castor_shape *shape, int frac,
                bool open) {
    int64_t count = castor_shape_count(shape);
    if (count <= 0)
        return known_zeros(b, dtype, shape);
    plan_port port = typed_port(b, 0, dtype, shape, frac);
    port.tensor = builder_tensor(b, &(plan_tensor){HELD_OPENED, FROM_WEIGHT, count, index, NULL});
    value *values = port_value(b, &port);
    if (!values || open)
        return values;
    struct value weight = *values;
    weight.mask =
        builder_tensor(b, &(plan_tensor){HELD_MASK, FROM_WEIGHT_MASK, count, index, NULL});
    return value_make(&weight);
}

static plan_port port_of(value *x, int32_t index) {
    return (plan_port){x->tensor, index, x->frac, x->dtype, x->shape, -x->bound, x->bound};
}

/* The shares of an output: dense, and the parties' alone. */
static value *leaving(value *x) {
    if (value_count(x) == 0) {
        plan_tensor empty = {HELD_SHARE, FROM_INPUT, .count = 0};
        return value_in(x, builder_tensor(x->builder, &empty), &x->shape);
    }
    x = admitted(x, 0x1p53);
    if (x && x->masked)
        return builder_refuse(x->builder,
                              "it holds a mask's minus infinity, or a constant that stands for it");
    if (x && x->known)
        x = ring_constant(x, MIN(MAX(x->frac, 0), finest_frac(x->bound)));
    return v_dense(ring_reshared(x));
}

void v_output(value *x, int32_t index) {
    x = x ? leaving(x) : NULL;
    if (!x)
        return;
    plan_port port = port_of(x, index);
    add_port(x->builder, &x->builder->draft->outputs, &x->builder->draft->output_count, &port);
}

void v_probe(value *x, int32_t index) {
    if (!x || x->known || is_stored(x) || !is_dense(x))
        return;
    plan_port port = port_of(x, index);
    add_port(x->builder, &x->builder->draft->probes, &x->builder->draft->probe_count, &port);
}
