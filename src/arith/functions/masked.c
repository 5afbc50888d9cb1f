#include "arith/functions/masked.h"

#include "arith/arithmetic.h"
#include "arith/ports/alarm.h"
#include "arith/ring.h"
#include "plan/fixed.h"

value *v_keeping_masks(value *x, value *(*f)(value *x, void *context), void *context) {
    if (!x)
        return NULL;
    double mask = fixed_mask_value(x->builder->frac_bits);
    uint8_t kinds = x->known ? 0 : x->masked;
    if (!kinds)
        return f(x, context);
    value *hidden = v_less(x, number_like(x, mask / 2));
    value *rest = v_where(hidden, number_like(x, 0), bounded(x, x->bound, false));
    value *result = v_add(f(rest, context), v_scale(hidden, mask));
    if (!result)
        return NULL;
    description as = description_of(result);
    as.masked = kinds;
    return described(result, &as);
}

value *v_near_masks(value *x) {
    if (!x || x->known)
        return x;
    struct value copy = *x;
    copy.near_masks = true;
    return value_make(&copy);
}

value *v_doubted_if_masked(value *largest, value *scores) {
    if (!largest || !scores || scores->known || !scores->masked)
        return scores ? largest : NULL;
    double mask = fixed_mask_value(largest->builder->frac_bits);
    return doubted_below(largest, v_offset(largest, -mask), -mask / 2, false);
}
