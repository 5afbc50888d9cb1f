/* The portable loops against naive code, and the vector ones against the portable. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "kernels/backend.h"
#include "tests/support/compare.h"

/* An odd number, and more than most test machines have, so that work is always cut unevenly. */
static void use_three_threads(void) {
    setenv("CASTOR_THREADS", "3", 1);
}

static void require(const char *name) {
    backend *cpu = NULL;
    if (backend_open(&cpu, name) == CASTOR_DEVICE)
        cr_skip_test("%s", castor_error());
    backend_close(cpu);
}

#define COMPARE(set, what)           \
    Test(set, what) {                \
        require("cpu:" #set);        \
        compare_##what("cpu:" #set); \
    }

#define COMPARE_ALL(set)                                       \
    TestSuite(set, .init = use_three_threads, .timeout = 120); \
    COMPARE(set, memory)                                       \
    COMPARE(set, prg)                                          \
    COMPARE(set, walks)                                        \
    COMPARE(set, axes)                                         \
    COMPARE(set, gemm)                                         \
    COMPARE(set, conv)                                         \
    COMPARE(set, elements)

COMPARE_ALL(portable)
COMPARE_ALL(avx2)
COMPARE_ALL(avx512)
