/* Parties that differ, leave or give bad input get an error that says so. */
#include <math.h>

#include "tests/unit/session/party.h"

SCRATCH_SUITE(mistakes);

static bool is_last(castor_session *s) {
    return castor_session_party(s) == castor_session_parties(s) - 1;
}

static void expect_no_answer(const castor_share *x, const char *words) {
    castor_array got;
    REFUSED(castor_open(&got, x, CASTOR_EVERYONE), CASTOR_INVALID, words);
    cr_expect_null(got.values);
}

#define DIFFER .failure = "calls differ"

PARTY_TEST(mistakes, other_calls, .parties = 3, DIFFER) {
    castor_share *x = floats(s, SHAPED(2), NUMBERS(1, 2));
    NO_SHARE(is_last(s) ? castor_exp(x) : castor_relu(x),
             "party 0 is at relu of [2] with 16 bits, and party 2 at exp");
    NO_SHARE(castor_add(x, x), "calls differ");
}

PARTY_TEST(mistakes, other_shapes, DIFFER) {
    NO_SHARE(floats(s, is_last(s) ? SHAPED(2, 1) : SHAPED(2), NUMBERS(1, 2)), "[2, 1]");
}

PARTY_TEST(mistakes, other_owners, DIFFER) {
    NO_SHARE(castor_input(s, is_last(s), CASTOR_BOOL, SHAPED(1), NUMBERS(1)), "from party 1");
}

PARTY_TEST(mistakes, other_scales, DIFFER) {
    expect_no_answer(castor_rescale(floats(s, SHAPED(1), NUMBERS(1)), is_last(s) ? 20 : 18),
                     "20 bits");
}

PARTY_TEST(mistakes, other_session_scales, .frac_bits = {16, 18}, .failure = "frac_bits 18") {
    cr_expect_null(s, "the session opened");
}

PARTY_TEST(mistakes, other_operands, DIFFER) {
    castor_share *x = floats(s, SHAPED(1), NUMBERS(1)), *y = floats(s, SHAPED(1), NUMBERS(2));
    expect_no_answer(is_last(s) ? castor_sub(x, y) : castor_sub(y, x), "after other calls");
}

PARTY_TEST(mistakes, other_views, DIFFER) {
    expect_no_answer(castor_select(floats(s, SHAPED(2), NUMBERS(1, 2)), 0, is_last(s)), "differ");
}

PARTY_TEST(mistakes, other_public_values, DIFFER) {
    expect_no_answer(castor_scalar(s, is_last(s)), "differ");
}

PARTY_TEST(mistakes, other_recipients, DIFFER) {
    castor_array got;
    REFUSED(castor_open(&got, floats(s, SHAPED(1), NUMBERS(1)), is_last(s)), CASTOR_INVALID,
            "differ");
}

PARTY_TEST(mistakes, one_forgets_to_zero_the_gradients, DIFFER) {
    castor_module *module = NULL;
    OK(castor_module_create(&module, s));
    castor_share *w = castor_parameter(module, floats(s, SHAPED(1), NUMBERS(1)));
    OK(castor_backward(w));
    if (is_last(s))
        OK(castor_module_zero_grad(module));
    expect_no_answer(castor_grad(w), "differ");
}

PARTY_TEST(mistakes, one_closes_early, DIFFER) {
    castor_share *x = floats(s, SHAPED(1), NUMBERS(1));
    if (!is_last(s))
        expect_no_answer(castor_mul(x, x), "party 1 at session_close");
}

PARTY_TEST(mistakes, a_bad_input_fails_everywhere_and_the_session_goes_on, .parties = 3) {
    const char *others = "party 0 could not";
    bool owner = castor_session_party(s) == 0;
    castor_share *x = floats(s, SHAPED(2), NUMBERS(1, 2));
    NO_SHARE(floats(s, SHAPED(2), NUMBERS(1, NAN)), owner ? "[1] is NaN" : others);
    NO_SHARE(floats(s, SHAPED(1), NULL), owner ? "NULL" : others);
    NO_SHARE(castor_input(s, 0, CASTOR_INT64, SHAPED(1), NUMBERS(0.5)), owner ? "whole" : others);
    REFUSED(castor_input_(x, 0, NUMBERS(7, 5e6)), CASTOR_INVALID, owner ? "out of range" : others);
    HOLDS(castor_mul(x, x), 1, 4);
}

PARTY_TEST(mistakes, bad_arguments_are_named, .parties = 2) {
    castor_share *x = floats(s, SHAPED(2, 3), NUMBERS(1, 2, 3, 4, 5, 6));
    castor_share *far = castor_public(s, CASTOR_INT64, SHAPED(1, 1), NUMBERS(3));
    castor_share *images = castor_view(x, SHAPED(1, 2, 3));
    NO_SHARE(castor_relu(castor_add(castor_matmul(x, x), x)),
             "castor_matmul: matrices of shapes [2, 3] and [2, 3]");
    NO_SHARE(castor_add(x, castor_transpose(x, 0, 1)), "[3, 2]");
    NO_SHARE(castor_sum(x, 2), "no axis 2");
    NO_SHARE(castor_softmax(x, -3), "no axis -3");
    NO_SHARE(castor_select(x, 0, 2), "position 2");
    NO_SHARE(castor_slice(x, 0, 0, 1, 0), "slice");
    NO_SHARE(castor_view(x, SHAPED(4)), "[4]");
    NO_SHARE(castor_gather(x, 1, far), "index 3");
    NO_SHARE(castor_gather(x, 1, x), "must hold integers");
    NO_SHARE(castor_where(x, x, x), "must be bool");
    NO_SHARE(castor_cross_entropy(x, far), "the target");
    NO_SHARE(castor_conv(x, x, NULL), "spatial axes");
    NO_SHARE(castor_conv(images, castor_view(x, SHAPED(2, 3, 1)), NULL), "do not suit");
    NO_SHARE(castor_max_pool(images, &(castor_window){.size = {1}, .reserved = {1}}), "reserved");
    NO_SHARE(castor_max_pool(images, NULL), "below 1");
    NO_SHARE(castor_avg_pool(images, &(castor_window){.size = {4}}), "does not fit");
    HOLDS(castor_sum(x, 1), 6, 15);
}

PARTY_TEST(mistakes, bad_sizes_and_settings_are_named, .parties = 2) {
    castor_share *x = floats(s, SHAPED(2, 3), NUMBERS(1, 2, 3, 4, 5, 6));
    NO_SHARE(castor_concat(NULL, 0, 0), "no operands");
    NO_SHARE(castor_clamp(x, 1, 0), "nothing lies between");
    NO_SHARE(castor_rescale(x, 40), "12 to 24");
    NO_SHARE(castor_rescale(x, 0), "12 to 24");
    NO_SHARE(castor_var(x, 0, 2), "correction");
    NO_SHARE(castor_log(castor_scalar(s, -1)), "NaN");
    NO_SHARE(castor_input(s, 2, CASTOR_FLOAT64, SHAPED(1), NUMBERS(1)), "no party 2");
    NO_SHARE(castor_empty(s, CASTOR_TEXT, SHAPED(1)), "floats, integers or booleans");
    NO_SHARE(castor_empty(s, CASTOR_BOOL, SHAPED(1 << 20, 1 << 20)), "2^32");
    NO_SHARE(castor_empty(s, CASTOR_BOOL, NULL), "NULL");
    HOLDS(castor_sum(x, 1), 6, 15);
}

Test(mistakes, opening_says_what_is_wrong) {
    const char *nobody[] = {"127.0.0.1:1", "127.0.0.1:2"};
    OK(castor_cluster_init(".", nobody, 2, "127.0.0.1:3"));
    castor_session *s = NULL;
    REFUSED(castor_session_open(&s, "cluster.ini", "admin.key", NULL), CASTOR_INVALID,
            "not the key of a party");
    castor_session_options options = {sizeof options, .frac_bits = 30};
    REFUSED(castor_session_open(&s, "cluster.ini", "party0.key", &options), CASTOR_INVALID,
            "12 to 22");
    cr_expect_null(s);
}
