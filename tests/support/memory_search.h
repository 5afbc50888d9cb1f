/* Looking for what a process has left in its own memory, freed blocks and stacks included. */
#ifndef CASTOR_TESTS_SUPPORT_MEMORY_SEARCH_H
#define CASTOR_TESTS_SUPPORT_MEMORY_SEARCH_H

#include <stdbool.h>
#include <stddef.h>

/* Whether any writable mapping holds the bytes of which `inverted` is the complement. The caller
 * keeps only that, so as not to find its own copy. */
bool memory_holds(const void *inverted, size_t bytes);

#endif
