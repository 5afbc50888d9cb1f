/* Angles, in radians. The rules of value.h hold here too. */
#ifndef CASTOR_ARITH_FUNCTIONS_INVERSE_TRIGONOMETRIC_H
#define CASTOR_ARITH_FUNCTIONS_INVERSE_TRIGONOMETRIC_H

#include "arith/value.h"

value *v_atan(value *x);

/* A secret that is beyond 1 or -1 by more than rounding fails the job. */
value *v_acos(value *x);
value *v_asin(value *x);

#endif
