#include "protocol/step.h"

#include "protocol/all.h"
#include "protocol/linear.h"
#include "protocol/product.h"

#define USING(params) (offsetof(step_params, words) + sizeof(params))
#define LINEAR(name) #name, FAMILY_LINEAR, 0, USING(name##_params), describe_##name
#define PRODUCT(name, params) #name, FAMILY_PRODUCT, 0, USING(params), describe_##name
#define DEALT(name) #name, FAMILY_DEALT, ELEMENT_##name, USING(name##_params), describe_##name

const step_type step_types[STEP_KINDS] = {
    [STEP_COMBINE] = {LINEAR(combine)},
    [STEP_JOIN] = {LINEAR(join)},
    [STEP_TAKE] = {LINEAR(take)},
    [STEP_SUM] = {LINEAR(sum)},
    [STEP_MULTIPLY] = {PRODUCT(multiply, walk)},
    [STEP_GEMM] = {PRODUCT(gemm, gemm_params)},
    [STEP_CONV] = {PRODUCT(conv, conv_params)},
    [STEP_OPEN] = {"open", FAMILY_OPEN, ELEMENT_mask, USING(opening_params), describe_open},
    [STEP_RESHARE] = {DEALT(reshare)},
    [STEP_DIGITS] = {DEALT(digits)},
    [STEP_MERGE] = {DEALT(merge)},
    [STEP_WINDOWS] = {DEALT(windows)},
    [STEP_PREFIX] = {DEALT(prefix)},
    [STEP_SELECT] = {DEALT(select)},
    [STEP_PIECEWISE] = {DEALT(piecewise)},
    [STEP_SLOPES] = {DEALT(slopes)},
    [STEP_FOURIER] = {DEALT(fourier)},
    [STEP_EXPONENTIAL] = {DEALT(exponential)},
    [STEP_ONE_HOT] = {DEALT(one_hot)},
    [STEP_RANGE] = {DEALT(range)},
    [STEP_FLAG] = {DEALT(flag)},
    [STEP_FOLD] = {DEALT(fold)},
    [STEP_RELEASE] = {DEALT(release)},
};

step_description step_describe(const step *s) {
    step_description out = {0};
    type_of(s)->describe(&out, s);
    return out;
}

size_t step_stream_bytes(const step *s) {
    if (type_of(s)->family < FAMILY_OPEN)
        return 0;
    step_description sizes = step_describe(s);
    return sizes.rows * sizes.record_bytes;
}

operand_rule strided(unsigned held, int64_t offset, const castor_shape *shape,
                     const int64_t *strides) {
    const operand_rule impossible = {held, INT64_MAX, true};
    int64_t low = offset, high = offset;
    if (castor_shape_count(shape) <= 0 || !in_range(offset, 0, CASTOR_MAX_ELEMENTS))
        return impossible;
    for (int i = 0; i < shape->rank; i++) {
        int64_t most = CASTOR_MAX_ELEMENTS / (shape->dims[i] > 1 ? shape->dims[i] - 1 : 1);
        if (!in_range(strides[i], -most, most))
            return impossible;
        *(strides[i] < 0 ? &low : &high) += strides[i] * (shape->dims[i] - 1);
    }
    return low < 0 ? impossible : (operand_rule){held, high + 1, true};
}

bool walk_shape(castor_shape *out, const walk *w) {
    if (!in_range(w->rank, 0, CASTOR_MAX_RANK))
        return false;
    *out = (castor_shape){.rank = (int)w->rank};
    memcpy(out->dims, w->dims, (size_t)w->rank * sizeof *w->dims);
    return strided(0, 0, out, w->out).words <= castor_shape_count(out);
}
