#include "arith/functions/scalar.h"

#include "arith/scale.h"
#include "base/util.h"

value *v_shares(value *x) {
    return x && !x->known ? ring_shared(x) : x;
}

value *v_as_fine_as(value *x, value *like) {
    return x && like && !x->known ? v_at_scale(x, MIN(x->frac, finest_frac(like->bound))) : x;
}

value *v_inexact(value *x) {
    return marked_rounded(x, x && !x->known);
}
