/* From floats to whole numbers, between types, and from positions to one-hot vectors. */
#include <inttypes.h>
#include <math.h>

#include "arith/arithmetic.h"
#include "arith/calibration/ranges.h"
#include "arith/indexing/arrange.h"
#include "arith/known.h"
#include "arith/opening.h"
#include "arith/ports/ports.h"
#include "arith/scale.h"
#include "arith/view.h"
#include "base/shape.h"
#include "base/util.h"
#include "plan/fixed.h"

static value *typed(value *x, castor_dtype dtype) {
    if (!x)
        return NULL;
    description as = description_of(x);
    as.dtype = dtype;
    return described(x, &as);
}

/* In floats 30 / 10 is 3, but times a rounded tenth it may be just under. So such a value is first
 * moved by more than that rounding, in the direction `towards`, which has x's magnitude. */
static value *nudged(value *x, value *towards) {
    return v_add(x, v_scale(towards, 0x1p-21));
}

static value *exact_floor(value *x) {
    x = x ? fitted(x, finest_frac(x->bound + 2)) : NULL;
    if (!x || x->frac <= 0)
        return x;
    /* A rescale gives the floor or one more, and what it leaves over tells which. */
    opening o = open_value(x, 2);
    value *near = v_unflat(select_all(&o, 0, 0), o.view);
    value *rest = marked_assumed(
        ring_combine(x, 1, near, -1, &(description){x->dtype, x->frac, 1, false, 0}), false);
    description as = {x->dtype, 0, floor(x->bound) + 1, x->nonnegative, 0};
    return ring_combine(near, 1, v_less(rest, number_like(rest, 0)), -1, &as);
}

value *v_floor(value *x) {
    if (!x || x->known)
        return x ? known_map(x, x->dtype, floor) : NULL;
    return exact_floor(x->rounded && x->frac > 0 ? nudged(x, v_abs(x)) : x);
}

static value *truncated(value *x) {
    if (x->nonnegative || x->frac <= 0)
        return v_floor(x);
    x = x->rounded ? nudged(x, x) : x;
    x = x ? fitted(x, finest_frac(x->bound + 2)) : NULL;
    if (!x)
        return NULL;
    description as = {x->dtype, x->frac, 1, true, 0};
    uint64_t almost_one = ((uint64_t)1 << x->frac) - 1;
    value *lift = ring_times(v_less(x, number_like(x, 0)), almost_one, &as);
    as = (description){x->dtype, x->frac, x->bound + 1, false, 0};
    return exact_floor(ring_combine(x, 1, lift, 1, &as));
}

static double is_set(double x) {
    return x != 0;
}

static double as_float32(double x) {
    return (float)x;
}

static value *cast_known(value *x, castor_dtype dtype) {
    if (dtype == CASTOR_BOOL)
        return known_map(x, dtype, is_set);
    if (dtype == CASTOR_FLOAT32)
        return known_map(x, dtype, as_float32);
    return dtype_is_float(x->dtype) && !dtype_is_float(dtype) ? known_map(x, dtype, trunc)
                                                              : typed(x, dtype);
}

value *v_cast(value *x, castor_dtype dtype) {
    if (!x)
        return NULL;
    if (x->known)
        return dtype_is_float(x->dtype) ? cast_known(x, dtype)
                                        : measured(cast_known(x, dtype), SIZE_SUM);
    if (dtype == CASTOR_BOOL) {
        if (x->dtype == CASTOR_BOOL || (x->frac <= 0 && x->nonnegative && x->bound <= 1))
            return bounded(typed(x, dtype), 1, true);
        return v_not(v_equal(x, number_like(x, 0)));
    }
    if (!dtype_is_float(dtype))
        return typed(dtype_is_float(x->dtype) ? truncated(x) : x, dtype);
    if (is_calibrated(x) || (dtype_is_float(x->dtype) && !x->input && !x->assumed))
        return typed(x, dtype);
    double limit = x->builder->limit;
    if (x->builder->sizes && x->bound > limit) {
        range of = range_of_size(x, fmax(node_size(x, SIZE_SUM), 1));
        limit = fmax(limit, of.limit);
        x = with_size(x, node_size(x, SIZE_SUM));
        if (!x)
            return NULL;
    }
    if (input_narrow(x, -limit, limit) && !x->assumed)
        return v_within(typed(x, dtype), limit);
    return x->bound > limit ? v_assume(typed(x, dtype), limit) : typed(x, dtype);
}

value *v_in_type(value *x, bool may_wrap) {
    if (!x || x->dtype == CASTOR_BOOL || isinf(dtype_ends(x->dtype).lowest))
        return x;
    dtype_range ends = dtype_ends(x->dtype);
    if (!x->known) {
        /* A bound does not tell -128 from 128, which only arithmetic can make. */
        double most = may_wrap ? ends.highest : fmax(ends.highest, -ends.lowest);
        bool fits = x->bound <= most && (x->nonnegative || ends.lowest < 0);
        double highest = fmin(ends.highest, INTEGER_LIMIT);
        if (fits)
            return x;
        if (!x->assumed && input_narrow(x, ends.lowest, highest))
            return bounded(x, fmax(-ends.lowest, highest), ends.lowest >= 0);
        return v_unless_outside(x, ends.lowest, highest);
    }
    const double *in = v_data(x);
    if (!in || dtype_holds(x->dtype, in, value_count(x)))
        return in ? x : NULL;
    double period = ends.highest - ends.lowest + 1, *out = NULL;
    value *result = known_new(&out, x->builder, x->dtype, &x->shape);
    for (int64_t i = 0; result && i < value_count(x); i++) {
        /* From 2^53, float64 has lost the low bits. */
        if (!may_wrap || isinf(period) || !(fabs(in[i]) < 0x1p53))
            return builder_refuse(x->builder, "its result does not fit in %s",
                                  castor_dtype_name(x->dtype));
        out[i] = in[i] - period * floor((in[i] - ends.lowest) / period);
    }
    return result;
}

static value *known_one_hot(value *position, int64_t length, const castor_shape *shape) {
    const double *at = v_data(position);
    double *out = NULL;
    value *result = known_new(&out, position->builder, CASTOR_INT64, shape);
    for (int64_t i = 0; result && i < value_count(position); i++) {
        if (!(at[i] >= (double)-length && at[i] < (double)length))
            return builder_refuse(position->builder,
                                  "an index is out of range for a length of %" PRId64, length);
        out[i * length + (int64_t)at[i] + (at[i] <= -1 ? length : 0)] = 1;
    }
    return result;
}

value *v_one_hot(value *position, int64_t length) {
    enum { MOST_BITS = 30 };
    if (!position)
        return NULL;
    builder *b = position->builder;
    int bits = MAX(ceil_log2((uint64_t)MAX(length, 1)), 3), rank = position->shape.rank;
    if (length < 1 || bits > MOST_BITS || rank == CASTOR_MAX_RANK ||
        value_count(position) > CASTOR_MAX_ELEMENTS >> bits)
        return builder_refuse(b, "%" PRId64 " indices cannot be looked up in a length of %" PRId64,
                              value_count(position), length);
    castor_shape shape = position->shape;
    shape.dims[shape.rank++] = length;
    if (position->known)
        return known_one_hot(position, length, &shape);

    bool checked = input_narrow(position, (double)-length, (double)length - 1);
    position = v_at_scale(v_cast(position, CASTOR_INT64), 0);
    if (position && !checked && position->bound > (double)length)
        position = v_unless_outside(position, (double)-length, (double)length - 1);
    position = v_within(position, (double)length);
    if (position && !position->nonnegative && length != (int64_t)1 << bits) {
        value *wrap = v_scale(v_cast(v_less(position, number_like(position, 0)), CASTOR_INT64),
                              (double)length);
        position = v_within(v_add(position, wrap), (double)length);
    }
    opening o = open_value(v_dense(position), ldexp(1, bits));
    shape.dims[rank] = (int64_t)1 << bits;
    return v_slice(v_reshape(spread_one_hot(&o, bits), &shape), rank, 0, length, 1);
}
