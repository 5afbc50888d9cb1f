/* The machinery of compare.h: one operation, run by two backends on copies of the same buffers. */
#ifndef CASTOR_TESTS_SUPPORT_BACKEND_PAIR_H
#define CASTOR_TESTS_SUPPORT_BACKEND_PAIR_H

#include "kernels/backend.h"

enum { CASE_BUFFERS = 8 };

typedef enum {
    FILL_RANDOM,
    FILL_EXTREME,    /* words at the edges of limbs and of the ring */
    FILL_WORST_LIMB, /* every signed byte limb is -128, so 32-bit sums of them grow fastest */
} word_fill;

typedef struct {
    backend *subject, *reference;
    uint64_t random; /* the generator's state */
    int cases;
} backend_pair;

typedef struct {
    const char *name;
    void (*run)(backend *device, uint64_t *const buffers[CASE_BUFFERS], const void *params);
    const void *params;
    size_t words[CASE_BUFFERS];
    word_fill fill;
    uint64_t below[CASE_BUFFERS]; /* if not zero, most words of that buffer are less than this */
} kernel_case;

backend_pair pair_open(const char *name);
void pair_close(backend_pair *self);

/* Asserts that every buffer ends the same on both backends, and that the guards are whole. */
void pair_compare(backend_pair *self, const kernel_case *what);

/* Seeded, from `low` to `high` inclusive. */
int64_t pair_between(backend_pair *self, int64_t low, int64_t high);
uint64_t pair_word(backend_pair *self, word_fill fill);

#endif
