/* The protocols that have kernels: element_NAME(args, row, lane) for each name in ELEMENT_KERNELS.
 * A backend calls it for every row, with `lane` going from 0 to ROW_LANES in steps of VEC_LANES, in
 * any order. Kernels are valid C11 and C++, and the rest of each file is C alone. */
#ifndef CASTOR_PROTOCOL_ALL_H
#define CASTOR_PROTOCOL_ALL_H

#include "protocol/comparison.h"
#include "protocol/exponential.h"
#include "protocol/fourier.h"
#include "protocol/magnitude.h"
#include "protocol/one_hot.h"
#include "protocol/opening.h"
#include "protocol/piecewise.h"
#include "protocol/range_alarm.h"
#include "protocol/release.h"
#include "protocol/resharing.h"
#include "protocol/slopes.h"
#include "protocol/truncation.h"

#endif
