#ifndef CASTOR_TESTS_FUZZ_LOWER_H
#define CASTOR_TESTS_FUZZ_LOWER_H

#include "fuzz.h"
#include "graph/model.h"

/* Unpacks a stored graph and lowers it as a party would, with 2 for each free size. Gives the
 * packed plan, which the dealer must accept, or NULL if the party refuses. The caller frees it. */
uint8_t *lower_stored(size_t *plan_size, const uint8_t *stored, size_t size);

#endif
