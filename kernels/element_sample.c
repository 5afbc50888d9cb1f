#include "kernels/element_sample.h"

#include "protocol/all.h"

/* The step that a kernel belongs to. Those of an opening come first in the list. */
static step_kind kind_of(element_kernel kernel) {
    step_kind kind = STEP_KINDS - 1;
    while (kind > STEP_OPEN && step_types[kind].kernel > kernel)
        kind--;
    return kind;
}

static step sample_step(step_kind kind, int variant) {
    static const struct {
        int64_t count, width, shift, bits, limits, from, until, digit, groups;
    } cases[SAMPLE_VARIANTS] = {{1100, 64, 24, 38, 2, 0, 1, 3, 4},
                                {515, 48, 26, 1, 1, NO_LIMIT, NO_LIMIT, 2, 1},
                                {700, 64, 0, 63, 3, NO_LIMIT, 2, 4, 3},
                                {9, 56, 43, 11, 1, 0, NO_LIMIT, 2, 1}};
    int64_t count = cases[variant].count, width = cases[variant].width, odd = variant % 2;
    int64_t shift = cases[variant].shift, bits = cases[variant].bits;
    int64_t limits = cases[variant].limits;
    step s = {.kind = kind};
    switch (kind) {
    case STEP_OPEN:
        SET_PARAMS(&s, opening, .count = count, .width = variant == 2 ? 0 : width,
                   .dropped = 8 * odd, .shared_mask = variant == 3 ? SIDED_MASK : 0,
                   .continues = variant == 3, .shift = shift);
        break;
    case STEP_DIGITS:
        SET_PARAMS(&s, digits, count, shift, bits, limits, cases[variant].digit,
                   cases[variant].groups);
        break;
    case STEP_MERGE:
        SET_PARAMS(&s, merge, count, limits, variant == 3 ? FAN_IN : 2 + bits / 5,
                   cases[variant].groups);
        break;
    case STEP_WINDOWS:
        SET_PARAMS(&s, windows, count, 2 + limits, shift, 5 * odd);
        break;
    case STEP_PREFIX:
        SET_PARAMS(&s, prefix, count, 3 + 4 * variant, 2 + variant, odd);
        break;
    case STEP_SELECT:
        SET_PARAMS(&s, select, count, width, shift, -5 * odd, variant == 1 ? 0 : limits,
                   cases[variant].from, cases[variant].until, odd * 40,
                   (variant + 2) % SELECT_FORMS);
        break;
    case STEP_SLOPES:
        SET_PARAMS(&s, slopes, count, width, shift, -5 * odd, limits, .ring = odd * 40);
        break;
    case STEP_PIECEWISE:
        SET_PARAMS(&s, piecewise, count, limits, 2 - odd, odd * width, variant % 3);
        break;
    case STEP_FOURIER:
        SET_PARAMS(&s, fourier, count, width, 1525201, limits, 2 * variant,
                   {harmonic_size(6, 21) | harmonic_size(5, 17) << 8 | harmonic_size(3, 6) << 16},
                   odd);
        break;
    case STEP_EXPONENTIAL:
        SET_PARAMS(&s, exponential, count, 40, 3 - odd, 4 << odd, -3, 39 - 15 * odd, 16, 56 * odd);
        break;
    case STEP_ONE_HOT:
        SET_PARAMS(&s, one_hot, 21, 3 + variant, shift, odd * width);
        break;
    case STEP_RANGE:
        SET_PARAMS(&s, range, count, 2 * variant, width, width - 3 - 7 * odd,
                   variant == 2 ? 0 : width - 2);
        break;
    case STEP_FLAG:
        SET_PARAMS(&s, flag, count, 2 * variant, limits, {variant / 2, 5, odd, variant == 0});
        break;
    case STEP_FOLD:
        SET_PARAMS(&s, fold, 1 + 2 * variant);
        break;
    case STEP_RELEASE:
        SET_PARAMS(&s, release, count, width, shift, !odd, variant / 2, variant == 3);
        break;
    default:
        SET_PARAMS(&s, reshare, count, odd * width);
    }
    return s;
}

size_t element_sample(element_args *args, element_kernel kernel, int variant) {
    step s = sample_step(kind_of(kernel), variant);
    step_description sizes = step_describe(&s);
    size_t skipped = (size_t)variant % 2 * (sizes.rows / 2);
    *args = (element_args){
        .first_row = skipped,
        .lead = variant < 2 ? ~(uint64_t)0 : 0,
        .record_bytes = sizes.record_bytes,
        .streams = (uint64_t)variant % SAMPLE_STREAMS + 1,
        .stream_bytes = SAMPLE_BYTES,
    };
    memcpy(args->params, s.params.words, sizeof args->params);
    return sizes.rows - skipped;
}
