/* Each protocol on an opening of one byte, for every value under every mask. */
#include <criterion/criterion.h>
#include <math.h>

#include "tests/unit/protocol/direct.h"

static direct_run run;

static void start(void) {
    direct_start(&run);
}

static void end(void) {
    direct_end(&run);
}

TestSuite(exhaustive, .init = start, .fini = end, .timeout = 300);

/* Criterion's own assertions are too slow for so many cases. */
#define FOR_EVERY_PAIR(lowest, highest, holds)                         \
    for (int64_t i = 0, x = 0; i < EVERY_PAIR; x = value_of_pair(++i)) \
        if (x >= (lowest) && x <= (highest) && !(holds))               \
    cr_assert_fail("value %d, mask %d: not %s", (int)x, (int)(i % 256), #holds)

static const uint64_t limits[] = {(uint64_t)-17, 0, 1, 40};

static bool is_floor_or_next(int64_t got, int64_t x, int shift) {
    return got == x >> shift || (got == (x >> shift) + 1 && x % (1 << shift) != 0);
}

Test(exhaustive, an_opening_and_its_mask_add_up_to_the_value) {
    masked_words given = direct_every_pair(&run, 0);
    tensor_id shares = add_truncation(&run.list, &given, 0, 0, &(masked_bits){0}, -1, -1);
    masked_words again = add_opening(&run.list, shares, (opening_params){EVERY_PAIR, .width = 8});
    const uint64_t *c = run.tensors[again.opened][1], *a = run.tensors[again.mask][DIRECT_DEALER];
    FOR_EVERY_PAIR(-64, 63, (uint8_t)(c[i] + a[i]) == (uint8_t)x);
}

Test(exhaustive, resharing_adds_the_dealers_part) {
    masked_words given = direct_every_pair(&run, 0);
    tensor_id split = direct_zeros(&run, EVERY_PAIR);
    run.tensors[split][0] = run.tensors[given.opened][0];
    run.tensors[split][DIRECT_DEALER] = run.tensors[given.mask][DIRECT_DEALER];
    for (int width = 0; width <= 8; width += 8) {
        tensor_id shares = add_resharing(&run.list, split, EVERY_PAIR, width);
        FOR_EVERY_PAIR(-128, 127, (uint8_t)direct_sum(&run, shares, i) == (uint8_t)x);
    }
}

/* The wider ones have trees of two levels, with digits of 3 and of 4 bits. */
Test(exhaustive, a_comparison_is_exact) {
    for (int wider = 0; wider < 64; wider += wider ? 24 : 32) {
        masked_words given = direct_every_pair(&run, wider);
        uint64_t scaled[4];
        for (int n = 0; n < 4; n++)
            scaled[n] = limits[n] << wider;
        masked_bits bits = add_comparison(&run.list, &given, 0, 7 + wider, scaled, 4);
        for (int n = 0; n < 4; n++)
            FOR_EVERY_PAIR(-88, 110, direct_bit(&run, &bits, n, i) == (x >= (int64_t)limits[n]));
    }
}

Test(exhaustive, a_comparison_of_38_bits_costs_what_its_file_says) {
    cr_assert_eq(opened_planes(digit_count(38)) + opened_planes(4) + 1, 28);
    cr_assert_eq(digit_planes(38) + merge_planes(digit_count(38)) + merge_planes(4), 142);
}

Test(exhaustive, a_coarse_comparison_errs_only_just_below_its_limit) {
    masked_words given = direct_every_pair(&run, 0);
    masked_bits bits = add_comparison(&run.list, &given, 2, 5, limits + 2, 1);
    FOR_EVERY_PAIR(-120, 0, !direct_bit(&run, &bits, 0, i));
    FOR_EVERY_PAIR(4, 124, direct_bit(&run, &bits, 0, i));
}

Test(exhaustive, a_truncation_is_the_floor_or_one_more) {
    masked_words given = direct_every_pair(&run, 0);
    for (int shift = 0; shift <= 6; shift++) {
        tensor_id y = add_truncation(&run.list, &given, shift, 5, &(masked_bits){0}, -1, -1);
        FOR_EVERY_PAIR(-64, 63, is_floor_or_next(direct_sum(&run, y, i) - 5, x, shift));
    }
}

Test(exhaustive, a_selection_is_zero_outside_its_limits) {
    masked_words given = direct_every_pair(&run, 0);
    masked_bits bits = add_comparison(&run.list, &given, 0, 7, limits, 4);
    tensor_id inside = add_truncation(&run.list, &given, 2, 0, &bits, 0, 3);
    FOR_EVERY_PAIR(-64, 63,
                   is_floor_or_next(direct_sum(&run, inside, i), x >= -17 && x < 40 ? x : 0, 2));
    tensor_id below = add_truncation(&run.list, &given, 0, 0, &bits, NO_LIMIT, 1);
    FOR_EVERY_PAIR(-64, 63, direct_sum(&run, below, i) == (x < 0 ? x : 0));
}

Test(exhaustive, a_piecewise_function_rises_at_each_limit) {
    static const uint64_t table[] = {7, 1, 10, 100, 1000, 0, 0, 1, (uint64_t)-1, 0};
    masked_words given = direct_every_pair(&run, 0);
    masked_bits bits = add_comparison(&run.list, &given, 0, 7, limits, 4);
    step both = add_piecewise(&run.list, &bits, table, 2);
    FOR_EVERY_PAIR(-88, 110,
                   direct_sum(&run, both.out[0], i) ==
                       7 + (x >= -17) + 10 * (x >= 0) + 100 * (x >= 1) + 1000 * (x >= 40));
    FOR_EVERY_PAIR(-88, 110, direct_sum(&run, both.out[1], i) == (x == 0));
}

static double fourier_error(tensor_id shares, int64_t i, double angle) {
    int64_t word = (int64_t)((uint64_t)direct_sum(&run, shares, i) << (64 - FOURIER_WIDTH));
    double expected = cos(angle) - sin(angle) / 2 + sin(2 * angle) / 4;
    return fabs(ldexp((double)word, FOURIER_WIDTH - 64 - FOURIER_FRAC) - expected);
}

Test(exhaustive, a_fourier_series_is_right_to_its_last_bits) {
    enum { ONE = 1 << (FOURIER_BITS + 6) };
    static const uint64_t coefficients[] = {ONE, (uint64_t)(-ONE / 2), 0, ONE / 4};
    masked_words given = direct_every_pair(&run, 0);
    tensor_id y = add_fourier(&run.list, &given, 3, coefficients, 2);
    FOR_EVERY_PAIR(-128, 127, fourier_error(y, i, 3 * M_PI * (double)x / 128) < 2e-6);
}

Test(exhaustive, an_exponential_is_right_within_its_blocks) {
    masked_words given = direct_every_pair(&run, 0);
    exponential_params table = {
        .frac = 4, .block_bits = 1, .blocks = 4, .lowest = -2, .entry_frac = 30, .factor_frac = 24};
    tensor_id y = add_exponential(&run.list, &given, table);
    FOR_EVERY_PAIR(
        -64, 32, fabs(ldexp((double)direct_sum(&run, y, i), -54) / exp((double)x / 16) - 1) < 1e-6);
}

Test(exhaustive, a_one_hot_vector_is_one_at_the_index_alone) {
    masked_words given = direct_every_pair(&run, 0);
    tensor_id y = add_one_hot(&run.list, &given, 4, 0, 0);
    for (int64_t place = 0; place < 16; place++)
        FOR_EVERY_PAIR(-128, 127, direct_sum(&run, y, 16 * i + place) == (place == (x & 15)));
}

Test(exhaustive, a_one_hot_vector_skips_low_zeros_and_is_right_in_a_narrow_ring) {
    masked_words given = direct_every_pair(&run, 0);
    tensor_id y = add_one_hot(&run.list, &given, 3, 4, 24);
    for (int64_t place = 0; place < 8; place++)
        FOR_EVERY_PAIR(-128, 127,
                       x % 16 || (direct_sum(&run, y, 8 * i + place) & 0xffffff) ==
                                     (place == (x >> 4 & 7)));
}

Test(exhaustive, a_compared_bit_becomes_shares_in_a_ring_of_one_byte) {
    masked_words given = direct_every_pair(&run, 0);
    masked_bits bits = add_comparison(&run.list, &given, 0, 7, limits + 1, 1);
    tensor_id y = add_bit_shares(&run.list, &bits, 8);
    FOR_EVERY_PAIR(-127, 127, (uint8_t)direct_sum(&run, y, i) == (x >= 0));
}

/* The 256 masks of one value, of which only the first `count` exist. */
static masked_words only(masked_words all, int64_t x, int64_t mask, int64_t count) {
    masked_words some = {direct_zeros(&run, 0), direct_zeros(&run, 0), count, all.width};
    int64_t first = (x & 255) * 256 + mask;
    for (int role = 0; role < DIRECT_DEALER; role++)
        run.tensors[some.opened][role] = run.tensors[all.opened][role] + first;
    run.tensors[some.mask][DIRECT_DEALER] = run.tensors[all.mask][DIRECT_DEALER] + first;
    return some;
}

static bool is_raised(alarm_digests digests, alarm_level level) {
    uint64_t *const *shares = run.tensors[add_fold(&run.list, digests).shares];
    return shares[0][level * ROW_LANES] != shares[1][level * ROW_LANES];
}

Test(exhaustive, the_alarm_is_silent_in_range_and_raised_well_past_it) {
    masked_words given = direct_every_pair(&run, 0);
    for (int64_t x = -128; x < 128; x++) {
        masked_words masks = only(given, x, 0, 256);
        alarm_digests digests = add_range_test(&run.list, (alarm_digests){0}, &masks, 3, 6);
        cr_assert_eq(is_raised(digests, ALARM_DOUBT), x < -8 || x > 8, "%d", (int)x);
        cr_assert_eq(is_raised(digests, ALARM_FAILURE), x < -64 || x > 64, "%d", (int)x);
    }
}

Test(exhaustive, no_mask_hides_a_value_past_the_margins_or_a_wrong_truncation) {
    masked_words given = direct_every_pair(&run, 0);
    tensor_id cut = add_truncation(&run.list, &given, 0, 0, &(masked_bits){0}, -1, -1);
    tensor_id tensors = run.count;
    for (int64_t i = 0; i < EVERY_PAIR; i++, run.count = tensors) {
        int64_t x = value_of_pair(i);
        masked_words one = only(given, x, i % 256, 1);
        alarm_digests digests = add_range_test(&run.list, (alarm_digests){0}, &one, 3, 6);
        bool must_fail = labs(x) >= 96 || direct_sum(&run, cut, i) != x;
        if ((labs(x) >= 24 && !is_raised(digests, ALARM_DOUBT)) ||
            (must_fail && !is_raised(digests, ALARM_FAILURE)))
            cr_assert_fail("value %d, mask %d", (int)x, (int)(i % 256));
    }
}

Test(exhaustive, the_same_failure_twice_does_not_cancel_and_padding_is_not_tested) {
    masked_words given = direct_every_pair(&run, 0);
    masked_words bad = only(given, 100, 0, 1), before_bad = only(given, 8, 253, 3);
    alarm_digests digests = add_range_test(&run.list, (alarm_digests){0}, &before_bad, 2, 3);
    cr_assert_not(is_raised(digests, ALARM_FAILURE));
    for (int times = 0; times < 4; times++) {
        digests = add_range_test(&run.list, digests, &bad, 3, 6);
        cr_assert(is_raised(digests, ALARM_FAILURE) && is_raised(digests, ALARM_DOUBT));
    }
}

Test(exhaustive, a_flag_raises_its_own_level_for_its_own_values) {
    masked_words given = direct_every_pair(&run, 0);
    for (int64_t x = -20; x < 44; x++) {
        masked_words masks = only(given, x, 0, 256);
        masked_bits bits = add_comparison(&run.list, &masks, 0, 7, limits, 4);
        alarm_digests digests = add_flag(&run.list, (alarm_digests){0}, &bits,
                                         (flag_rule){ALARM_DOUBT, 14, .inverted = true});
        cr_assert_eq(is_raised(digests, ALARM_DOUBT), x < 40 && x != 0, "%d", (int)x);
        cr_assert_not(is_raised(digests, ALARM_FAILURE));
    }
}

Test(exhaustive, a_released_value_is_rounded_exactly_or_is_zero_after_a_failure) {
    masked_words given = direct_every_pair(&run, 0);
    /* With no alarm, a quiet one, a doubt and a failure. */
    static const int64_t tested[] = {0, 0, 30, 100};
    for (int i_case = 0; i_case < 4; i_case++) {
        masked_words one = only(given, tested[i_case], 0, 1);
        alarm_result alarm = {0};
        if (i_case > 0) {
            alarm = add_alarm_result(&run.list,
                                     add_range_test(&run.list, (alarm_digests){0}, &one, 3, 6));
            cr_assert_eq(direct_sum(&run, alarm.shares, 0), i_case < 3);
            cr_assert_eq(direct_sum(&run, alarm.shares, ROW_LANES), i_case < 2);
        }
        for (int shift = 0; shift <= 6; shift++) {
            alarm_level level = shift % 2 ? ALARM_DOUBT : ALARM_FAILURE;
            tensor_id y = add_release(&run.list, &given, shift, &alarm, level);
            int64_t half = (1 << shift) / 2,
                    unit = i_case < (level == ALARM_DOUBT ? 2 : 3) ? (int64_t)1 << (56 + shift) : 0;
            FOR_EVERY_PAIR(-64, 64, direct_sum(&run, y, i) == ((x + half) >> shift) * unit);
        }
    }
}
