#include "tests/support/backend_pair.h"

#include <criterion/criterion.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "tests/support/naive.h"

enum { GUARD_WORDS = 64 };

static const uint64_t guard = 0xa5c3a5c3a5c3a5c3, worst_limbs = 0x7f7f7f7f7f7f7f80;

backend_pair pair_open(const char *name) {
    backend_pair self = {.random = 1};
    cr_assert_eq(backend_open(&self.subject, name), CASTOR_OK, "%s", castor_error());
    cr_assert_eq(backend_open(&self.reference, "cpu:portable"), CASTOR_OK, "%s", castor_error());
    if (strcmp(name, "cpu:portable") == 0)
        naive_take_over(self.reference);
    return self;
}

void pair_close(backend_pair *self) {
    backend_close(self->subject);
    backend_close(self->reference);
}

/* SplitMix64. */
static uint64_t next(backend_pair *self) {
    uint64_t z = self->random += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

int64_t pair_between(backend_pair *self, int64_t low, int64_t high) {
    return low + (int64_t)(next(self) % (uint64_t)(high - low + 1));
}

uint64_t pair_word(backend_pair *self, word_fill fill) {
    static const uint64_t extremes[] = {
        0,          1,           UINT64_MAX, INT64_MAX,          (uint64_t)INT64_MIN,
        UINT32_MAX, 0x100000000, 0x80000000, 0x8080808080808080, 0x7f7f7f7f7f7f7f7f,
    };
    if (fill == FILL_WORST_LIMB)
        return worst_limbs;
    return fill == FILL_EXTREME ? extremes[next(self) % COUNT_OF(extremes)] : next(self);
}

static size_t guarded_bytes(size_t words) {
    return (words + 2 * (size_t)GUARD_WORDS) * sizeof(uint64_t);
}

static uint64_t *make_buffer(backend_pair *self, const kernel_case *what, int buffer) {
    size_t words = what->words[buffer];
    uint64_t *host = malloc(guarded_bytes(words));
    cr_assert_not_null(host);
    for (size_t i = 0; i < GUARD_WORDS; i++)
        host[i] = host[GUARD_WORDS + words + i] = guard;
    for (size_t i = 0; i < words; i++) {
        bool bounded = what->below[buffer] && next(self) % 8;
        host[GUARD_WORDS + i] =
            bounded ? next(self) % what->below[buffer] : pair_word(self, what->fill);
    }
    return host;
}

/* Replaces each of `hosts` by what the operation leaves in it. */
static void run_on(backend *device, uint64_t *const hosts[CASE_BUFFERS], const kernel_case *what) {
    void *memory[CASE_BUFFERS];
    uint64_t *buffers[CASE_BUFFERS];
    for (int i = 0; i < CASE_BUFFERS; i++) {
        size_t bytes = guarded_bytes(what->words[i]);
        if (device->ops->alloc(device, &memory[i], bytes) != CASTOR_OK || (uintptr_t)memory[i] % 64)
            cr_assert_fail("%s: no aligned memory: %s", what->name, castor_error());
        device->ops->upload(device, memory[i], hosts[i], bytes);
        buffers[i] = (uint64_t *)memory[i] + GUARD_WORDS;
    }
    what->run(device, buffers, what->params);
    for (int i = 0; i < CASE_BUFFERS; i++) {
        size_t bytes = guarded_bytes(what->words[i]);
        cr_assert_eq(device->ops->download(device, hosts[i], memory[i], bytes), CASTOR_OK, "%s: %s",
                     what->name, castor_error());
        device->ops->release(device, memory[i], bytes);
    }
}

static void check_buffer(const backend_pair *self, const kernel_case *what, int buffer,
                         const uint64_t *found, const uint64_t *expected) {
    int64_t words = (int64_t)what->words[buffer];
    for (int64_t i = -GUARD_WORDS; i < words + GUARD_WORDS; i++) {
        uint64_t wanted = i < 0 || i >= words ? guard : expected[GUARD_WORDS + i];
        if (found[GUARD_WORDS + i] != wanted)
            cr_assert_fail("%s, case %d on %s: word %" PRId64 " of %" PRId64 " in buffer %d is "
                           "%016" PRIx64 ", not %016" PRIx64,
                           what->name, self->cases, self->subject->description, i, words, buffer,
                           found[GUARD_WORDS + i], wanted);
    }
}

void pair_compare(backend_pair *self, const kernel_case *what) {
    uint64_t *found[CASE_BUFFERS], *expected[CASE_BUFFERS];
    for (int i = 0; i < CASE_BUFFERS; i++) {
        uint64_t state = self->random;
        found[i] = make_buffer(self, what, i);
        self->random = state;
        expected[i] = make_buffer(self, what, i);
    }
    run_on(self->subject, found, what);
    run_on(self->reference, expected, what);
    for (int i = 0; i < CASE_BUFFERS; i++) {
        check_buffer(self, what, i, found[i], expected[i]);
        free(found[i]);
        free(expected[i]);
    }
    self->cases++;
}
