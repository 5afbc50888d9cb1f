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

/* The 256 masks of one value, of which only the first `count` exist. */
static masked_words only(masked_words all, int64_t x, int64_t mask, int64_t count) {
    masked_words some = {direct_zeros(&run, 0), direct_zeros(&run, 0), count, all.width};
    int64_t first = (x & 255) * 256 + mask;
    for (int role = 0; role < DIRECT_DEALER; role++)
        run.tensors[some.opened][role] = run.tensors[all.opened][role] + first;
    run.tensors[some.mask][DIRECT_DEALER] = run.tensors[all.mask][DIRECT_DEALER] + first;
    return some;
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

/* Few elements get the widest groups, to save a round. */
Test(exhaustive, a_comparison_of_few_elements_is_exact_at_every_width) {
    for (int wider = 0; wider <= 56; wider += 8) {
        masked_words all = direct_every_pair(&run, wider);
        for (int bits = wider + 1; bits <= wider + 7; bits++) {
            masked_words some = only(all, -1, 0, 256), more = only(all, 0, 0, 512);
            masked_bits below = add_comparison(&run.list, &some, 0, bits, limits + 1, 1);
            masked_bits reached = add_comparison(&run.list, &more, 0, bits, limits + 1, 1);
            for (int64_t i = 0; i < 512; i++)
                if (direct_bit(&run, &below, 0, i % 256) || !direct_bit(&run, &reached, 0, i))
                    cr_assert_fail("%d bits, element %d", bits, (int)i);
        }
    }
    cr_assert_eq(cheapest_tree((digits_params){512, .bits = 28, .limits = 1}).groups, 1);
}

Test(exhaustive, a_comparison_of_38_bits_costs_what_its_file_says) {
    digits_params tree = cheapest_tree((digits_params){1 << 20, .bits = 38, .limits = 1});
    int64_t sent =
        opened_planes(digit_count(&tree), tree.groups) + opened_planes(tree.groups, 1) + 1;
    cr_assert_eq(sent, 28);
    cr_assert_eq(tree_traffic(&tree) - 2 * sent, 142);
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

static step truncation(const masked_words *x, const masked_bits *bits, select_params params) {
    step s = {.kind = STEP_SELECT, .in = {x->opened, x->mask, bits->opened, bits->mask}};
    params.count = x->count;
    params.width = x->width;
    params.limits = bits->limits;
    memcpy(s.params.words, &params, sizeof params);
    add_step(&run.list, &s);
    return s;
}

/* The sum as a signed number of `ring` bits. */
static int64_t sum_in(int ring, tensor_id shares, int64_t i) {
    return (int64_t)((uint64_t)direct_sum(&run, shares, i) << (64 - ring)) >> (64 - ring);
}

Test(exhaustive, a_selection_is_the_same_in_every_ring_and_with_a_part_at_the_dealer) {
    masked_words given = direct_every_pair(&run, 0);
    masked_bits bits = add_comparison(&run.list, &given, 0, 7, limits, 4), none = {0};
    for (int with_bit = 0; with_bit < 2; with_bit++) {
        const masked_bits *bit = with_bit ? &bits : &none;
        select_params params = {.shift = 2, .from = with_bit - 1, .until = NO_LIMIT};
        tensor_id whole = truncation(&given, bit, params).out[0];
        for (params.ring = 8; params.ring <= 64; params.ring += 8) {
            params.form = params.ring % 16 ? SELECT_SPLIT : SELECT_SHARES;
            tensor_id y = truncation(&given, bit, params).out[0];
            FOR_EVERY_PAIR(-64, 63, sum_in((int)params.ring, y, i) == direct_sum(&run, whole, i));
        }
    }
}

Test(exhaustive, an_opening_that_continues_a_truncation_gives_a_factor_or_its_sides) {
    masked_words given = direct_every_pair(&run, 8);
    for (int sided = 0; sided < 2; sided++) {
        select_params params = {
            .shift = 7, .from = NO_LIMIT, NO_LIMIT, .form = SELECT_FACTOR + sided};
        step cut = truncation(&given, &(masked_bits){0}, params);
        step s = {.kind = STEP_OPEN, .in = {cut.out[0], cut.out[1], given.opened}};
        SET_PARAMS(&s, opening, EVERY_PAIR, 56, 8, 1 + sided, .continues = true, .shift = 7);
        add_step(&run.list, &s);
        uint64_t *const *c = run.tensors[s.out[OPENED]], *const *a = run.tensors[s.out[MASK]];
        FOR_EVERY_PAIR(-64, 63, c[0][i] + a[DIRECT_DEALER][i] == (uint64_t)(2 * x));
        FOR_EVERY_PAIR(-64, 63,
                       c[1][i] + (sided ? -a[DIRECT_DEALER][i] : a[0][i] + a[1][i]) ==
                           (uint64_t)(2 * x));
    }
}

Test(exhaustive, an_opening_without_its_low_bits_is_never_too_small) {
    masked_words given = direct_every_pair(&run, 0);
    select_params split = {.from = NO_LIMIT, NO_LIMIT, .form = SELECT_SPLIT};
    tensor_id parts = truncation(&given, &(masked_bits){0}, split).out[0];
    masked_words top = add_opening(&run.list, parts, (opening_params){EVERY_PAIR, 8, .dropped = 3});
    const uint64_t *c = run.tensors[top.opened][0], *a = run.tensors[top.mask][DIRECT_DEALER];
    FOR_EVERY_PAIR(-64, 63, in_range(8 * (int8_t)(c[i] + a[i]) - x, 0, 7 * DIRECT_ROLES));
}

Test(exhaustive, slopes_multiply_a_truncation_by_the_level_of_each_piece) {
    static const uint64_t rises[] = {1, 10, (uint64_t)-100, 1000};
    masked_words given = direct_every_pair(&run, 0);
    masked_bits bits = add_comparison(&run.list, &given, 0, 7, limits, 4);
    tensor_id cut = add_truncation(&run.list, &given, 2, 5, &(masked_bits){0}, -1, -1);
    tensor_id y = add_slopes(&run.list, &given, 2, 5, &bits, rises);
    FOR_EVERY_PAIR(-64, 63,
                   direct_sum(&run, y, i) ==
                       direct_sum(&run, cut, i) *
                           ((x >= -17) + 10 * (x >= 0) - 100 * (x >= 1) + 1000 * (x >= 40)));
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
    double expected = cos(angle) - sin(angle) / 2 + sin(2 * angle) / 4096;
    return fabs(ldexp((double)direct_sum(&run, shares, i), 3 - 64) - expected);
}

Test(exhaustive, a_fourier_series_is_as_exact_as_it_is_asked_to_be) {
    enum { ONE = 1 << COEFFICIENT_BITS };
    static const uint64_t coefficients[] = {ONE, (uint64_t)(-ONE / 2), 0, ONE / 4096};
    masked_words given = direct_every_pair(&run, 0);
    for (int noise_bits = 20; noise_bits <= 44; noise_bits += 8) {
        fourier_params params = {.turns = 3, .harmonics = 2, .whole_bits = 3};
        tensor_id y =
            add_fourier(&run.list, &given, params, coefficients, noise_bits, &(masked_bits){0});
        FOR_EVERY_PAIR(-128, 127,
                       fourier_error(y, i, 3 * M_PI * (double)x / 128) < ldexp(3, -noise_bits / 2));
    }
}

Test(exhaustive, a_fourier_series_takes_the_sign_of_a_compared_bit) {
    static const uint64_t cosine[] = {1 << COEFFICIENT_BITS, 0};
    masked_words given = direct_every_pair(&run, 0);
    masked_bits positive = add_comparison(&run.list, &given, 0, 7, limits + 1, 1);
    fourier_params params = {.turns = 1, .harmonics = 1, .whole_bits = 3};
    tensor_id y = add_fourier(&run.list, &given, params, cosine, 40, &positive);
    FOR_EVERY_PAIR(-127, 127,
                   fabs(ldexp((double)direct_sum(&run, y, i), 3 - 64) -
                        (x < 0 ? -1 : 1) * cos(M_PI * (double)x / 128)) < 2e-6);
}

Test(exhaustive, a_magnitude_is_right_to_a_quarter_of_each_power_and_its_bits_never_rise) {
    for (int wider = 0; wider <= 48; wider += 16) {
        masked_words given = direct_every_pair(&run, wider);
        int count = 3 + wider / 2;
        masked_bits bits = add_magnitude(&run.list, &given, 0, count, 0);
        for (int n = 0; n < count; n++) {
            double limit = ldexp(1, 2 * n - wider);
            FOR_EVERY_PAIR(0, 63,
                           direct_bit(&run, &bits, n, i)
                               ? (double)x > 0.75 * limit &&
                                     (!n || direct_bit(&run, &bits, n - 1, i))
                               : (double)x < limit);
        }
    }
}

Test(exhaustive, falling_powers_of_four_are_dealt_in_fewer_bytes) {
    enum { COUNT = 12 };
    uint64_t rising[COUNT], table[COUNT + 1] = {0, 1 << 2 * (COUNT - 1)};
    for (int n = 0; n < COUNT; n++)
        rising[n] = (uint64_t)n;
    for (int n = 2; n <= COUNT; n++)
        table[n] = (uint64_t)-3 << 2 * (COUNT - n);
    masked_words given = direct_every_pair(&run, 0);
    masked_bits bits = add_comparison(&run.list, &given, 0, 7, rising, COUNT);
    step s = add_piecewise(&run.list, &bits, table, 1);
    cr_assert_eq(step_stream_bytes(&s), (size_t)7 * COUNT * EVERY_PAIR);
    FOR_EVERY_PAIR(0, COUNT - 1, direct_sum(&run, s.out[0], i) == 1 << 2 * (COUNT - 1 - x));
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

Test(exhaustive, with_no_alarm_a_value_is_rounded_exactly_from_its_low_bits) {
    masked_words given = direct_every_pair(&run, 0);
    for (int shift = 1; shift <= 6; shift++) {
        select_params params = {
            .from = NO_LIMIT, NO_LIMIT, .form = shift % 2 ? SELECT_SPLIT : SELECT_SHARES};
        tensor_id secret = truncation(&given, &(masked_bits){0}, params).out[0];
        tensor_id y = add_release_of_low_bits(&run.list, secret, 24, &given, shift);
        int64_t half = (1 << shift) / 2, unit = (int64_t)1 << (40 + shift);
        FOR_EVERY_PAIR(-64, 63, direct_sum(&run, y, i) == ((x + half) >> shift) * unit);
    }
}
