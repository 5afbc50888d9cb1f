/* Runs each step at once for two parties and the dealer, with no plan and no network, so that a
 * test can choose an opening's masks. */
#ifndef CASTOR_TESTS_UNIT_PROTOCOL_DIRECT_H
#define CASTOR_TESTS_UNIT_PROTOCOL_DIRECT_H

#include "base/region.h"
#include "kernels/backend.h"
#include "protocol/all.h"

enum { DIRECT_DEALER = 2, DIRECT_ROLES, DIRECT_TENSORS = 2048 };

/* Element i of an exhaustive opening is the byte i / 256 as a signed value, under mask i % 256. */
enum { EVERY_PAIR = 1 << 16 };

typedef struct {
    step_list list;
    region memory;
    backend *cpu;
    uint64_t *tensors[DIRECT_TENSORS][DIRECT_ROLES];
    tensor_id count;
    uint64_t streams;
} direct_run;

void direct_start(direct_run *out);
void direct_end(direct_run *self);

static inline int64_t value_of_pair(int64_t element) {
    return element / 256 - (element >= EVERY_PAIR / 2 ? 256 : 0);
}

/* Every value of one byte under every mask, times 2^shift. Below that, masks are random. */
masked_words direct_every_pair(direct_run *self, int shift);

/* Shares of zero, or of an XOR of zero. */
tensor_id direct_zeros(direct_run *self, int64_t count);

/* The sum of the parties' shares, and of the dealer's part if it has one. */
int64_t direct_sum(const direct_run *self, tensor_id shares, int64_t element);

bool direct_bit(const direct_run *self, const masked_bits *bits, int64_t limit, int64_t element);

#endif
