/* The machinery of compare.h: one operation, run by two backends on copies of the same buffers. */
#ifndef CASTOR_TESTS_SUPPORT_TRIAL_H
#define CASTOR_TESTS_SUPPORT_TRIAL_H

#include "kernels/backend.h"

enum { TRIAL_BUFFERS = 8 };

typedef enum {
    FILL_RANDOM,
    FILL_EXTREME,    /* words at the edges of limbs and of the ring */
    FILL_WORST_LIMB, /* every signed byte limb is -128, so 32-bit sums of them grow fastest */
} trial_fill;

typedef struct {
    backend *subject, *reference;
    uint64_t random; /* the generator's state */
    int trials;
} trial_pair;

typedef struct {
    const char *name;
    void (*run)(backend *device, uint64_t *const buffers[TRIAL_BUFFERS], const void *params);
    const void *params;
    size_t words[TRIAL_BUFFERS];
    trial_fill fill;
    uint64_t below[TRIAL_BUFFERS]; /* if not zero, most words of that buffer are less than this */
} trial;

trial_pair trial_open(const char *name);
void trial_close(trial_pair *self);

/* Asserts that every buffer ends the same on both backends, and that the guards are whole. */
void trial_run(trial_pair *self, const trial *what);

/* Seeded, from `low` to `high` inclusive. */
int64_t trial_between(trial_pair *self, int64_t low, int64_t high);
uint64_t trial_word(trial_pair *self, trial_fill fill);

#endif
