/* The range alarm lasts from call to call, and only the recipient of an opening hears it. */
#include "tests/unit/session/party.h"

SCRATCH_SUITE(alarm);

static castor_share *squared(castor_session *s, double number) {
    castor_share *x = floats(s, SHAPED(2), NUMBERS(1, number));
    return castor_mul(x, x);
}

PARTY_TEST(alarm, an_overflow_many_calls_ago_fails_the_recipient_alone, .parties = 3,
           .devices = {"cuda:0", "cpu", "cuda:1"}) {
    castor_share *x = castor_tanh(squared(s, 0x1.8p15 + 0x1.8p6));
    for (int i = 0; i < 4; i++)
        x = castor_relu(castor_mul(x, x));
    castor_array got;
    castor_status status = castor_open(&got, x, 1);
    if (castor_session_party(s) == 1)
        REFUSED(status, CASTOR_INVALID, "left its range");
    else
        OK(status);
    cr_expect_null(got.values);
    cr_expect_eq(castor_session_doubtful(s), castor_session_party(s) == 1);

    OK(castor_session_reset_alarm(s));
    HOLDS(squared(s, 100), 1, 10000);
    cr_expect_not(castor_session_doubtful(s));
}

PARTY_TEST(alarm, a_sum_that_nothing_opened_is_tested_when_it_is_compared, 0) {
    castor_share *x = floats(s, SHAPED(1), NUMBERS(3.5e6));
    castor_share *sum = castor_add(x, x);
    HOLDS(sum, 7e6);
    castor_array got;
    REFUSED(castor_open(&got, castor_relu(sum), CASTOR_EVERYONE), CASTOR_INVALID, "left its range");
}

PARTY_TEST(alarm, a_small_divisor_is_a_doubt_and_the_values_still_come, 0) {
    castor_share *one = floats(s, SHAPED(1), NUMBERS(1));
    HOLDS(castor_div(one, one), 1);
    cr_expect_not(castor_session_doubtful(s));
    HOLDS(castor_div(one, floats(s, SHAPED(1), NUMBERS(0x1p-15))), 0x1p15);
    cr_expect(castor_session_doubtful(s));
}
