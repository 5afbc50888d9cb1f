/* Makes a plan send no more than its results need. Each change leaves the bits that are read as
 * they were, and depends on nothing but the plan.
 *
 * - The low bits of a sum or a product depend only on the low bits of its operands. So whatever
 *   ends in a narrow opening is dealt, and opened for products, in a ring as narrow.
 * - A truncation that only reaches plain openings leaves the dealer its part, unshared.
 * - The opening of a factor that a truncation has just made continues that truncation's. */
#ifndef CASTOR_PLAN_NARROW_H
#define CASTOR_PLAN_NARROW_H

#include "plan/plan.h"

/* For a scheduled plan. Its outputs and caches stay as they are. Other tensors may then be right
 * only in their low bits, or with the dealer's part, so it can no longer be simulated. */
castor_status plan_narrow(plan *self);

#endif
