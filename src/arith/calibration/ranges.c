#include "arith/calibration/ranges.h"

#include <math.h>

#include "arith/known.h"
#include "arith/scale.h"
#include "base/util.h"
#include "plan/fixed.h"

void builder_calibrate(builder *self, const inner_sizes *sizes) {
    self->sizes = sizes;
}

int frac_for_size(double size) {
    return USABLE_BITS - SIZE_ROOM_BITS - ilogb(size);
}

double size_of(value *x) {
    return fmax(x->size > 0 ? fmin(x->size, x->bound) : x->bound, ldexp(1, -MOST_SIZE_BITS));
}

value *with_size(value *x, double size) {
    if (!x || x->size == size)
        return x;
    struct value copy = *x;
    copy.size = size;
    return value_make(&copy);
}

value *times_power_of_two(value *x, int exponent) {
    if (!x || exponent == 0)
        return x;
    if (x->known)
        return v_scale(x, ldexp(1, exponent));
    struct value copy = *x;
    copy.frac -= exponent;
    copy.bound = ldexp(x->bound, exponent);
    copy.size = ldexp(x->size, exponent);
    copy.free_frac = NULL;
    return value_make(&copy);
}

int rounded_frac(value *x) {
    int usual = x->builder->frac_bits;
    if (!is_calibrated(x) || x->known)
        return usual;
    return MIN(MAX(SIGNIFICANT_BITS - ilogb(size_of(x)), usual), finest_frac(x->bound));
}

bool is_huge(value *x) {
    return is_calibrated(x) && finest_frac(4 * x->bound) < x->builder->frac_bits;
}

value *clipped_if_huge(value *x) {
    while (is_huge(x)) {
        double reach = fmax(256, ldexp(4, -finest_frac(x->bound)));
        x = v_clip(x, -reach, reach);
    }
    return x;
}

range range_of_size(value *like, double size) {
    double limit = fixed_largest(frac_for_size(size_above(size)));
    return (range){like->near_attention_masks ? fmax(limit, like->builder->limit) : limit, size};
}

range range_of_sum(value *x, value *y, bool summed) {
    double size = fmax(size_of(x), size_of(y)), seen = node_size(x, SIZE_SUM);
    if (summed) {
        double sure = size_of(x) + size_of(y);
        size = seen > 0 ? fmin(sure, fmax(size, seen)) : sure;
    }
    range found = range_of_size(x->near_attention_masks ? x : y, size);
    found.limit = fmax(found.limit, fmax(x->bound, y->bound));
    found.size = x->size > 0 || y->size > 0 ? size : 0;
    return found;
}

/* `typical` is the size that the operands suggest, and `sure` one that they cannot exceed. Columns
 * of very different sizes can put a result far below the first. Only noise is further still. */
static double size_as_seen(double seen, double typical, double sure) {
    enum { FAR_BITS = 24, NOISE_ONLY_BITS = 36 };
    if (seen < ldexp(typical, -NOISE_ONLY_BITS))
        return sure;
    return fmin(sure, fmax(seen, ldexp(typical, -FAR_BITS)));
}

range range_of_product(value *x, value *y, double terms) {
    castor_dtype dtype = joint_dtype(x, y);
    range usual = {limit_of(x->builder, dtype), 0};
    if (!x->builder->sizes || !dtype_is_float(dtype) || both_known(x, y))
        return usual;
    bool by_number = (x->known && value_count(x) == 1) || (y->known && value_count(y) == 1);
    x = admitted(x, INFINITY);
    y = admitted(y, INFINITY);
    if (!x || !y || (x->size == 0 && y->size == 0 && x->bound * y->bound * terms < usual.limit))
        return usual;
    double typical = size_of(x) * size_of(y);
    return range_of_size(
        x->near_attention_masks ? x : y,
        by_number ? typical : size_as_seen(node_size(x, SIZE_PRODUCT), typical, typical * terms));
}

range range_of_quotient(value *x, value *y) {
    double least = node_size(x, SIZE_DIVISOR), typical = size_of(x) / size_of(y);
    return range_of_size(
        x, size_as_seen(node_size(x, SIZE_QUOTIENT), typical,
                        least > 0 ? size_of(x) / least : ldexp(typical, SIZE_ROOM_BITS)));
}

value *in_range_of(value *x, range of) {
    x = assumed_at(x, of.limit);
    return of.size > 0 && x && !x->known ? with_size(x, of.size) : x;
}

value *v_weight_of_size(value *weight, double size, int *frac) {
    if (!weight || weight->known || !dtype_is_float(weight->dtype))
        return weight;
    struct value copy = *weight;
    copy.size = size;
    copy.bound = fmin(size, fixed_largest(weight->frac));
    copy.free_frac = frac;
    return value_make(&copy);
}

value *v_of_size(value *x, double size) {
    enum { ATTENTION_MASK_BITS = 8, LEAST_EXACT_BITS = 14 };
    if (!is_calibrated(x) || x->known)
        return x;
    double sure = size_of(x);
    bool exact = x->input || is_stored(x);
    /* In the samples a mask is far larger than what stands for it here. */
    if (size == 0 || size > ldexp(sure, ATTENTION_MASK_BITS) ||
        (!exact && size < ldexp(sure, -NOISE_BITS)))
        return with_size(x, sure);
    x = with_size(x, size == size_above(sure) ? sure : size);
    /* From node to node the estimate of noise would only ever grow. */
    return x ? with_noise(x, fmin(x->noise, ldexp(size, x->frac - LEAST_EXACT_BITS))) : NULL;
}
