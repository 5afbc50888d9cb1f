/* Defines element_NAME(args, row, lane) for each name in ELEMENT_KERNELS. A backend calls it for
 * every row, with `lane` going from 0 to ROW_LANES in steps of VEC_LANES, in any order. */
#ifndef CASTOR_KERNELS_ELEMENT_BODIES_H
#define CASTOR_KERNELS_ELEMENT_BODIES_H

#include "kernels/element/compare.h"
#include "kernels/element/open.h"
#include "kernels/element/select.h"
#include "kernels/element/smooth.h"

#endif
