/* Stored weights, masked once for all jobs. For each upload the owner draws one seed per party.
 * Weight t has the mask sum(B_i), where B_i is stream t of seed i. Every party gets the weight less
 * its mask, and its own seed. The dealer gets all the seeds and nothing else.
 *
 * Between two parties, each role turns its words of a sided weight into its one side as it loads
 * them: see protocol/product.h. */
#ifndef CASTOR_RUNTIME_WEIGHTS_H
#define CASTOR_RUNTIME_WEIGHTS_H

#include "kernels/backend.h"

/* The owner's half: subtracts the mask from words [first, first + count) of weight `index`, which
 * `words` holds. `cpu` is a backend with host memory. */
void weight_mask(backend *cpu, uint64_t *words, size_t count, size_t index, size_t first,
                 const uint8_t (*seeds)[SEED_BYTES], int seed_count);

/* One role's weights on its device. Once loaded, any number of jobs may read it at once. */
typedef struct weight_set weight_set;

typedef struct {
    const int64_t *counts; /* words in each weight */
    size_t weight_count;
    bool has_values;                    /* a party has them, and the dealer has not */
    const uint8_t (*seeds)[SEED_BYTES]; /* a party's own, the dealer's all, or none if public */
    int seed_count;
    const uint8_t *sided; /* by weight, whether the role holds a side of it; NULL for none */
} weight_layout;

uint64_t weight_set_bytes(const weight_layout *layout);

/* Allocates, and expands the masks. */
castor_status weight_set_create(weight_set **out, backend *device, const weight_layout *layout);

/* Fills words [first, first + count) of a weight's masked values, and waits for the device. */
castor_status weight_set_write(weight_set *self, backend *device, size_t index, size_t first,
                               const uint64_t *host, size_t count);

/* Device pointers, or NULL if the set has no such weight of `count` words, in that form. */
const uint64_t *weight_set_values(const weight_set *self, size_t index, int64_t count);
const uint64_t *weight_set_mask(const weight_set *self, size_t index, int64_t count, bool side);

/* `device` is any instance on the set's device. Accepts a NULL set. */
void weight_set_free(weight_set *self, backend *device);

#endif
