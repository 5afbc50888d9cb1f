/* Programs run as every party of a session, each on a thread, beside a real dealer on loopback.
 * Only the test's own thread may end it, so the checks here record a failure and go on. */
#ifndef CASTOR_TESTS_SESSION_PARTY_H
#define CASTOR_TESTS_SESSION_PARTY_H

#include <string.h>

#include "base/util.h"
#include "castor/castor.h"
#include "tests/support/folder.h"

#define OK(call) cr_expect_eq((call), CASTOR_OK, "%s", castor_error())
#define REFUSED(call, status, words) expect_failure(call, status, words, #call)
void expect_failure(castor_status got, castor_status status, const char *words, const char *what);
#define NO_SHARE(call, words) REFUSED(castor_share_status(call), CASTOR_INVALID, words)

#define NUMBERS(...) ((const double[]){__VA_ARGS__})
#define SHAPED CASTOR_SHAPE

/* Opens x, and compares it with these values. */
#define HOLDS(x, ...) expect_values(x, NUMBERS(__VA_ARGS__), COUNT_OF(NUMBERS(__VA_ARGS__)), #x)
void expect_values(const castor_share *x, const double *expected, size_t count, const char *what);

/* Secrets of party 0, and of the last party. */
castor_share *floats(castor_session *s, const castor_shape *shape, const double *values);
castor_share *integers(castor_session *s, const castor_shape *shape, const double *values);

typedef void party_program(castor_session *s);

typedef struct {
    int parties;            /* by default 2 */
    const char *devices[3]; /* of parties 0 and 1, and of the others and the dealer; or "cpu" */
    int frac_bits[CASTOR_MAX_PARTIES];
    const char *failure; /* what opening or closing must fail with, if it must */
} party_setup;

void run_parties(party_program *program, party_setup setup);

/* A test whose body is a party's program, with the session `s`. */
#define PARTY_TEST(suite, name, ...)                                       \
    static void suite##_##name##_program(castor_session *s);               \
    Test(suite, name) {                                                    \
        run_parties(suite##_##name##_program, (party_setup){__VA_ARGS__}); \
    }                                                                      \
    static void suite##_##name##_program(castor_session *s)

#endif
