/* The operations of kernels/backend.h as its comments define them, one word at a time, sharing no
 * code with any backend. The key stream is libsodium's. */
#ifndef CASTOR_TESTS_SUPPORT_NAIVE_H
#define CASTOR_TESTS_SUPPORT_NAIVE_H

#include "kernels/backend.h"

/* Replaces the arithmetic of an open CPU backend. */
void naive_take_over(backend *cpu);

#endif
