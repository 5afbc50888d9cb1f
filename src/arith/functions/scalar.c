#include "arith/functions/scalar.h"

#include <math.h>

#include "arith/arithmetic.h"
#include "arith/scale.h"
#include "base/util.h"
#include "plan/fixed.h"

value *v_shares(value *x) {
    return x && !x->known ? ring_shared(x) : x;
}

value *v_as_fine_as(value *x, value *like) {
    return x && like && !x->known ? v_at_scale(x, MIN(x->frac, finest_frac(like->bound))) : x;
}

value *v_inexact(value *x) {
    return marked_rounded(x, x && !x->known);
}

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
