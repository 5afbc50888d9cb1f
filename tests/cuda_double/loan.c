/* Watches pinned memory while a copy is queued on it. Whole pages of a download's target fault, and
 * the rest of it is poisoned. Any change to either kind shows in a sum when the copy runs. */
#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/util.h"
#include "tests/cuda_double/internal.h"

struct loan {
    LIST_ENTRY(loan) link;
    uint8_t *start;
    size_t bytes;
    bool written;
    bool hidden; /* a download's target, unless an earlier upload has yet to read some of it */
    uint64_t sum;
};

static LIST_HEAD(, loan) loans;

static uint64_t sum_of(const loan *self) {
    uint64_t sum = 0;
    for (size_t at = 0; at < self->bytes; at += sizeof sum) {
        uint64_t word = 0;
        memcpy(&word, self->start + at, MIN(sizeof word, self->bytes - at));
        sum = (sum << 7 | sum >> 57) * 3 + word;
    }
    return sum;
}

static void protect_whole_pages(const loan *self, int access) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), skipped = -(uintptr_t)self->start % page;
    if (self->bytes >= skipped + page)
        REQUIRE(mprotect(self->start + skipped, (self->bytes - skipped) / page * page, access) == 0,
                "mprotect must work");
}

loan *double_lend(const void *host, size_t bytes, bool written) {
    loan *self = double_new(sizeof *self);
    *self = (loan){.start = (uint8_t *)host, .bytes = bytes, .written = written, .hidden = written};
    for (const loan *each = LIST_FIRST(&loans); each; each = LIST_NEXT(each, link))
        if (each->start < self->start + bytes && self->start < each->start + each->bytes) {
            REQUIRE(!each->written,
                    "pinned memory must not be lent before a download has filled it");
            self->hidden = false;
        }
    LIST_INSERT_HEAD(&loans, self, link);
    if (self->hidden)
        memset(self->start, DOUBLE_POISON, bytes);
    self->sum = sum_of(self);
    if (self->hidden) {
        protect_whole_pages(self, PROT_NONE);
        ASAN_POISON_MEMORY_REGION(self->start, bytes);
    }
    return self;
}

void double_claim(loan *self) {
    if (self->hidden) {
        ASAN_UNPOISON_MEMORY_REGION(self->start, self->bytes);
        protect_whole_pages(self, PROT_READ | PROT_WRITE);
    }
    REQUIRE(sum_of(self) == self->sum,
            "pinned memory must not change before its copy has finished");
    LIST_REMOVE(self, link);
    free(self);
}
