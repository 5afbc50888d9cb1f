/* Signed fixed point with 30 fractional bits, for the public and dealt factors of functions. It is
 * integer arithmetic: were two parties to differ in one bit of a public factor, their shares would
 * add up to noise. A number is the low 32 bits of its word. */
#ifndef CASTOR_PROTOCOL_ELEMENT_Q30_H
#define CASTOR_PROTOCOL_ELEMENT_Q30_H

#include "protocol/element/vec.h"

#define Q30_ONE ((uint64_t)1 << 30)

ELEMENT vec shift_rounded(vec v, int64_t bits) {
    return shift_signed(v + ((uint64_t)1 << (bits - 1)), bits);
}

/* From twice as many fractional bits. */
ELEMENT vec q30_rounded(vec product) {
    return (product + Q30_ONE / 2) >> 30;
}

ELEMENT vec q30_times(vec a, vec b) {
    return q30_rounded(times_32(a, b));
}

/* 1/n! + x * rest, one step of Horner's rule on a Taylor series. */
ELEMENT vec taylor(uint64_t factorial, vec x, vec rest) {
    return Q30_ONE / factorial + q30_times(x, rest);
}

#endif
