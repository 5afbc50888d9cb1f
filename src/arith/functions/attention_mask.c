#include "arith/functions/attention_mask.h"

#include "arith/arithmetic.h"
#include "arith/ports/alarm.h"
#include "arith/ring.h"
#include "plan/fixed.h"

value *v_keeping_attention_masks(value *x, value *(*f)(value *x, void *context), void *context) {
    if (!x)
        return NULL;
    double mask = fixed_attention_mask(x->builder->frac_bits);
    uint8_t kinds = x->known ? 0 : x->attention_masks;
    if (!kinds)
        return f(x, context);
    value *hidden = v_less(x, number_like(x, mask / 2));
    value *rest = v_where(hidden, number_like(x, 0), bounded(x, x->bound, false));
    value *result = v_add(f(rest, context), v_scale(hidden, mask));
    if (!result)
        return NULL;
    description as = description_of(result);
    as.attention_masks = kinds;
    return described(result, &as);
}

value *v_near_attention_masks(value *x) {
    if (!x || x->known)
        return x;
    struct value copy = *x;
    copy.near_attention_masks = true;
    return value_make(&copy);
}

value *v_doubted_if_attention_mask(value *largest, value *scores) {
    if (!largest || !scores || scores->known || !scores->attention_masks)
        return scores ? largest : NULL;
    double mask = fixed_attention_mask(largest->builder->frac_bits);
    return doubted_below(largest, v_offset(largest, -mask), -mask / 2, false);
}
