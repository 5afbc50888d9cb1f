/* Between real numbers and ring words, for owners and clients. */
#ifndef CASTOR_PLAN_FIXED_H
#define CASTOR_PLAN_FIXED_H

#include "plan/plan.h"

enum {
    DEFAULT_FRAC_BITS = 16,
    MIN_FRAC_BITS = 12,
    MAX_FRAC_BITS = 22,
    WEIGHT_FRAC_BITS = 24,
    USABLE_BITS = 62, /* a word must stay below 2^62 to be rescaled */
};

/* Integers, secret or stored, stay within this magnitude. */
#define INTEGER_LIMIT 0x1p32

/* A float weight at or below this is an attention mask's stand-in for minus infinity. So is a
 * public constant at or below the second, if that is out of range. */
#define ATTENTION_MASK_THRESHOLD (-1e9)
#define PUBLIC_ATTENTION_MASK_THRESHOLD (-1e7)

/* The largest magnitude that can be rescaled from `frac` fractional bits. */
double fixed_largest(int frac);

/* Floats stay within this magnitude: just under 2^22 with 16 fractional bits. */
double fixed_limit(int frac_bits);

/* What a mask constant becomes: -2^18 with 16 fractional bits. */
double fixed_attention_mask(int frac_bits);

/* The least magnitude at which an output is exact enough despite an absolute `error`: a power of
 * two, or 0 if the error is harmless at any size. */
double fixed_least_exact(double error, int frac_bits);

/* Rounds to nearest. The scaled value must fit in 63 bits. */
uint64_t fixed_encode(double value, int frac);

/* Encodes a weight. Mask constants are replaced; anything else out of range is refused by its
 * position. `frac` is the weight's own scale and `frac_bits` the model's. Floats must be within
 * `limit`. */
castor_status fixed_encode_weight(uint64_t *words, const castor_array *weight, int frac,
                                  int frac_bits, double limit);

/* The largest finite magnitude in a weight of floats, once those of its mask constants that are
 * beyond `limit` are replaced. */
double fixed_largest_weight(const castor_array *weight, int frac_bits, double limit);

/* Encodes the values of an input port, or refuses the first that is NaN, out of range or not a
 * whole number where it must be, by its position. `words` may be NULL, to check only. */
castor_status fixed_encode_input(uint64_t *words, const double *values, const plan_port *port);

/* The same for a port in any form, and for `count` of its elements from `first` on. The port and
 * `input` may have any number of rows, and a position in a message is one in `input`. */
castor_status fixed_encode_form(uint64_t *words, const castor_array *input, const plan_port *port,
                                size_t first, size_t count);

/* How many elements the port takes from all of `input`. */
size_t fixed_form_count(const castor_array *input, const plan_port *port);

/* Decodes the sum of the parties' shares of an output port. */
void fixed_decode_output(double *values, const uint64_t *words, const plan_port *port);

#endif
