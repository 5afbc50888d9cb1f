#include "kernels/element/layout.h"

size_t element_rows(element_kernel kernel, const element_params *p) {
    switch (kernel) {
    case ELEMENT_digits:
    case ELEMENT_deal_digits:
        return plane_rows(p->count);
    case ELEMENT_one_hot:
    case ELEMENT_deal_one_hot:
        return word_rows(p->count << p->bits);
    case ELEMENT_merge:
    case ELEMENT_deal_merge:
        return plane_rows(p->count) * (size_t)p->terms;
    default:
        return word_rows(p->count);
    }
}

static size_t digit_planes(int64_t bits) {
    int64_t width = digit_bits(bits);
    size_t tables = (size_t)(bits / width) * (((size_t)1 << width) - 1);
    return tables + (((size_t)1 << bits % width) - 1) + 1;
}

static size_t merge_planes(int64_t nodes) {
    size_t planes = 0;
    for (int64_t group = 0; group < group_count(nodes); group++) {
        size_t uppers = (size_t)group_size(nodes, group) - 1, subsets = 0;
        for (size_t above = 1; above <= uppers; above++) {
            subsets = ((size_t)1 << above) - 1;
            planes += subsets;
        }
        planes += subsets - uppers;
        planes += group ? subsets : 0;
    }
    return planes;
}

size_t element_record_bytes(element_kernel kernel, const element_params *p) {
    switch (kernel) {
    case ELEMENT_mask:
    case ELEMENT_deal_mask:
    case ELEMENT_pool:
    case ELEMENT_unpack:
        return ROW_LANES * opened_bytes(p);
    case ELEMENT_digits:
    case ELEMENT_deal_digits:
        return ROW_BYTES * digit_planes(p->bits);
    case ELEMENT_merge:
    case ELEMENT_deal_merge:
        return ROW_BYTES * merge_planes(p->first);
    case ELEMENT_select:
    case ELEMENT_deal_select:
        return ROW_LANES * (p->terms ? 24 + 2 * wrap_bytes(p) : 8 + wrap_bytes(p));
    case ELEMENT_waves:
    case ELEMENT_deal_waves:
        return (size_t)p->terms * 2 * WAVE_BYTES * ROW_LANES;
    case ELEMENT_stairs:
    case ELEMENT_deal_stairs:
    case ELEMENT_exponential:
    case ELEMENT_deal_exponential:
        return (size_t)p->terms * ROW_BYTES;
    default:
        return ROW_BYTES;
    }
}
