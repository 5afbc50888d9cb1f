/* The short list of numbers that people write and training does not produce. A scalar on it is
 * public. Numbers are compared as float32, and their sign plays no part. */
#ifndef CASTOR_GRAPH_PASSES_SECRECY_ROUND_H
#define CASTOR_GRAPH_PASSES_SECRECY_ROUND_H

#include <stdbool.h>

/* A sentinel, a whole number up to 10, a power of two or of ten, or one of a few usual factors. */
bool number_is_round(double number);

/* What stands for infinity or for no number: NaN, 2^63 and up, and from 10^7 up the powers of two
 * and the numbers of one digit, such as 5e8. */
bool number_is_sentinel(double number);

#endif
