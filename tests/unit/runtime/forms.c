#include <criterion/criterion.h>
#include <float.h>
#include <math.h>
#include <string.h>

#include "base/shape.h"
#include "base/util.h"
#include "castor/status.h"
#include "plan/fixed.h"

Test(forms, orders_follow_the_numbers) {
    static const float rising[] = {-INFINITY, -FLT_MAX, -1,   -1e-35f, -FLT_TRUE_MIN, 0,
                                   1e-45f,    1e-35f,   1e9f, FLT_MAX, INFINITY};
    for (size_t i = 1; i < COUNT_OF(rising); i++) {
        cr_assert_lt(float_order(rising[i - 1]), float_order(rising[i]));
        cr_assert_lt(double_order(rising[i - 1]), double_order(nextafter(rising[i - 1], DBL_MAX)));
        cr_assert_lt(double_order(nextafter(rising[i], -DBL_MAX)), double_order(rising[i]));
    }
    cr_assert_eq(float_order(-0.0f), 0);
    cr_assert_eq(double_order(-0.0), 0);
}

Test(forms, digits_add_up_to_the_number) {
    static const double numbers[] = {0, 0.375, -31004.25, 1.7e9, -1.7e18, 0x1p64 - 2048};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        double sum = 0;
        for (int part = 0; part < DIGITS; part++) {
            input_form form = {FORM_DIGIT, .part = part};
            double digit = form_value(&form, numbers[i]);
            cr_assert_leq(fabs(digit), form_bound(&form));
            sum += ldexp(digit, LEAST_DIGIT_EXPONENT + part * DIGIT_BITS);
        }
        cr_assert_eq(sum, numbers[i]);
    }
    cr_assert(isnan(form_value(&(input_form){.kind = FORM_DIGIT}, 0x1p64)));
}

Test(forms, a_digest_ignores_padding_and_nothing_else) {
    double word[] = {'O', 's', 'l', 'o', 0, 0}, other[] = {'o', 's', 'l', 'o'};
    cr_assert_eq(code_points_digest(word, 4), code_points_digest(word, 6));
    double wide[] = {0xe9, 0x20ac, 0x1f600};
    cr_assert_eq(code_points_digest(wide, 3), text_digest("\u00e9\u20ac\U0001f600", 9, false));
    for (int part = 0; part < DIGEST_PARTS; part++) {
        input_form form = {FORM_DIGEST, .part = part};
        cr_assert_neq(form_value(&form, code_points_digest(word, 4)),
                      form_value(&form, code_points_digest(other, 4)));
    }
}

Test(forms, a_port_takes_and_checks_only_its_own_columns) {
    double values[] = {1e30, 1, 2, NAN, 3, NAN};
    castor_array input = {CASTOR_FLOAT32, *SHAPE(2, 3), values};
    plan_port port = {.dtype = CASTOR_FLOAT32, .lowest = -9, .highest = 9};
    port.form = (input_form){.first_column = 1, .columns = 2};
    uint64_t words[4];
    cr_assert_eq(fixed_form_count(&input, &port), 4);
    cr_assert_eq(fixed_encode_form(words, &input, &port, 0, 4), CASTOR_INVALID);
    cr_assert(strstr(castor_error(), "[1, 2] is NaN"));
    port.form.takes_missing = true;
    cr_assert_eq(fixed_encode_form(words, &input, &port, 1, 3), CASTOR_OK);
    cr_assert_arr_eq(words, ((uint64_t[]){2, 3, 0}), 3 * sizeof *words);
}
