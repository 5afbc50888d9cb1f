#include "kernels/element/sample.h"

#include "kernels/element/layout.h"

static element_params sample_params(element_kernel kernel, int variant) {
    static const element_params general[SAMPLE_VARIANTS] = {
        {.count = 1100, .width = 64, .shift = 24, .bits = 38, .terms = 2, .second = 1},
        {.count = 515,
         .width = 48,
         .shift = 26,
         .bits = 1,
         .first = -1,
         .second = -1,
         .offset = -5},
        {.count = 700, .width = 64, .bits = 63, .terms = 3, .first = -1, .second = 2},
        {.count = 9, .width = 56, .shift = 43, .bits = 11, .terms = 1, .second = -1},
    };
    element_params p = general[variant];
    switch (kernel) {
    case ELEMENT_mask:
    case ELEMENT_deal_mask:
    case ELEMENT_pool:
    case ELEMENT_unpack:
        p.width = variant == 2 ? 0 : p.width;
        return p;
    case ELEMENT_select:
    case ELEMENT_deal_select:
        return p;
    case ELEMENT_merge:
    case ELEMENT_deal_merge:
        p.first = digit_count(p.bits) + 1;
        break;
    case ELEMENT_waves:
    case ELEMENT_deal_waves:
        p.first = 1525201;
        break;
    case ELEMENT_exponential:
    case ELEMENT_deal_exponential:
        return (element_params){.count = p.count,
                                .width = 64,
                                .shift = 43 - variant % 2,
                                .bits = 40,
                                .terms = 4 << variant % 2,
                                .first = 39 - 15 * (variant % 2),
                                .second = 16,
                                .offset = -3};
    case ELEMENT_one_hot:
    case ELEMENT_deal_one_hot:
        return (element_params){.count = 21, .width = 8, .bits = 3 + variant};
    default:
        break;
    }
    p.terms += p.terms == 0;
    return p;
}

size_t element_sample(element_args *args, element_kernel kernel, int variant) {
    element_params p = sample_params(kernel, variant);
    size_t rows = element_rows(kernel, &p), skipped = (size_t)variant % 2 * (rows / 2);
    *args = (element_args){
        .p = p,
        .first_row = skipped,
        .lead = variant < 2 ? ~(uint64_t)0 : 0,
        .record_bytes = element_record_bytes(kernel, &p),
        .streams = (uint64_t)variant % SAMPLE_STREAMS + 1,
        .stream_bytes = SAMPLE_BYTES,
    };
    return rows - skipped;
}
