#include "tests/unit/runtime/sample.h"

#include <criterion/criterion.h>

#include "arith/indexing/arrange.h"
#include "arith/ring.h"
#include "plan/fixed.h"
#include "plan/plan.h"
#include "protocol/truncation.h"

plan *sample_plan(int64_t rows) {
    builder *b = NULL;
    cr_assert_eq(builder_create(&b, DEFAULT_FRAC_BITS, 0), CASTOR_OK);
    value *x = v_input(b, 0, CASTOR_FLOAT32, SHAPE(rows, SAMPLE_COLUMNS));
    value *index = v_input(b, 1, CASTOR_INT64, SHAPE(rows));
    value *w = v_weight(b, 0, CASTOR_FLOAT32, SHAPE(SAMPLE_COLUMNS, SAMPLE_COLUMNS),
                        WEIGHT_FRAC_BITS, false);
    conv_params pointwise = {
        .groups = 1, .out = {1, 1, 1}, .stride = {1, 1, 1}, .dilation = {1, 1, 1}};
    value *hidden = v_squeeze(v_conv(v_unsqueeze(v_relu(x), 2), v_unsqueeze(w, 2), &pointwise), 2);
    builder_label(b, 1);
    value *scores = v_softmax(v_gelu(v_matmul(hidden, ring_sided(w))), 1);
    builder_label(b, 2);
    value *chosen = v_sum(v_mul(scores, v_one_hot(index, SAMPLE_COLUMNS)), 1);
    v_release(v_append(chosen, v_take(v_sigmoid(x), 1, (int64_t[]){3}, 1), 1), 0, 14);
    v_release(v_sqrt(v_sum(scores, 1)), 1, 14);
    /* Enough divisors for their octaves to be found by windows. */
    static const int64_t firsts[600] = {0};
    value *divisors = v_take(v_offset(v_slice(x, 1, 0, 1, 1), -1), 0, firsts, 600);
    v_release(v_sum(v_div(v_scalar(b, CASTOR_FLOAT32, 1), divisors), 0), 2, 14);
    plan *p = NULL;
    cr_assert_eq(builder_finish(&p, b), CASTOR_OK, "%s", castor_error());
    builder_free(b);

    bool present[STEP_KINDS] = {0};
    bool forms[SELECT_FORMS] = {0};
    for (const step *s = p->steps; s < p->steps + p->step_count; s++) {
        present[s->kind] = true;
        if (s->kind == STEP_SELECT)
            forms[PARAMS(select, s->params.words)->form] = true;
    }
    for (int form = 0; form < SELECT_FORMS; form++)
        cr_assert(forms[form], "the sample has no truncation of form %d", form);
    for (int kind = 0; kind < STEP_KINDS; kind++)
        cr_assert(present[kind], "the sample has no %s", step_types[kind].name);
    return p;
}

local_setup sample_setup(int parties, double x, double index, double w) {
    static double inputs[SAMPLE_ROWS * SAMPLE_COLUMNS], indices[SAMPLE_ROWS];
    static double weights[SAMPLE_COLUMNS * SAMPLE_COLUMNS];
    static const castor_array weight = {
        CASTOR_FLOAT32, {2, {SAMPLE_COLUMNS, SAMPLE_COLUMNS}}, weights};
    for (int i = 0; i < SAMPLE_ROWS * SAMPLE_COLUMNS; i++) {
        inputs[i] = x;
        indices[i % SAMPLE_ROWS] = index;
        weights[i % SAMPLE_COLUMNS * (SAMPLE_COLUMNS + 1)] = w;
    }
    return (local_setup){parties,
                         1,
                         1,
                         .inputs = {inputs, indices},
                         .weights = &weight,
                         .weight_count = 1,
                         .weight_frac = WEIGHT_FRAC_BITS};
}
