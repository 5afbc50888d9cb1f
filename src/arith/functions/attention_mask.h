/* Scores in which a large constant stands for minus infinity. Other values pass through. */
#ifndef CASTOR_ARITH_FUNCTIONS_ATTENTION_MASK_H
#define CASTOR_ARITH_FUNCTIONS_ATTENTION_MASK_H

#include "arith/value.h"

/* f(x), for an f that multiplies by a positive number of any size. Masks in x stay as they are. */
value *v_keeping_attention_masks(value *x, value *(*f)(value *x, void *context), void *context);

/* Says that x may be as large as a mask, which the range alarm then does not doubt. */
value *v_near_attention_masks(value *x);

/* `largest`, a maximum of `scores`, with a doubt if it is only the stand-in for a mask. */
value *v_doubted_if_attention_mask(value *largest, value *scores);

#endif
