/* A narrowed plan sends less than the whole one, and gives the same answer. */
#include <criterion/criterion.h>
#include <math.h>

#include "arith/indexing/arrange.h"
#include "base/util.h"
#include "plan/fixed.h"
#include "tests/support/local_job.h"

TestSuite(narrow, .timeout = 300);

enum { COUNT = 12000 }; /* enough for the forms that large tensors take */

static value *pooled(value *x) {
    value *rows = v_reshape(v_relu(x), SHAPE(COUNT / 4, 4));
    return v_relu(v_offset(v_max_along(rows, 1), -1e6));
}

static value *gated(value *x) {
    return v_mul(v_gelu(v_scale(x, 0x1p-19)), v_scale(v_relu(x), 0x1p-12));
}

static value *rescaled_factors(value *x) {
    value *small = v_reshape(v_scale(x, 0x1p-20), SHAPE(COUNT / 8, 8));
    value *squares = v_mul(small, small);
    return v_matmul(squares, v_slice(v_mul(squares, small), 0, 0, 8, 1));
}

static local_result run_of(value_unary *formula, castor_status (*finish)(plan **, builder *),
                           int parties, int64_t *count) {
    static double inputs[COUNT];
    uint64_t state = 1;
    for (int i = 0; i < COUNT; i++)
        inputs[i] = rint(seeded_between(&state, -4.19e6, 4.19e6));
    builder *b = NULL;
    plan *p = NULL;
    cr_assert_eq(builder_create(&b, DEFAULT_FRAC_BITS, 0), CASTOR_OK);
    v_output(formula(v_input(b, 0, CASTOR_FLOAT32, SHAPE(COUNT))), 0);
    cr_assert_eq(finish(&p, b), CASTOR_OK, "%s", castor_error());
    *count = castor_shape_count(&p->outputs[0].shape);
    local_result run = local_run(p, &(local_setup){parties, 1, 1, .inputs = {inputs}});
    plan_free(p);
    builder_free(b);
    return run;
}

static size_t traffic(const local_result *run) {
    size_t total = 0, bytes = 0;
    for (int from = ROLE_DEALER; from < 2; from++)
        for (int to = 0; to < 2; to++, total += bytes)
            pipes_sent(run->network, from, to, &bytes);
    return total;
}

Test(narrow, outputs_stay_as_they_are_over_the_whole_range) {
    static value_unary *const formulas[] = {pooled, gated, rescaled_factors};
    for (size_t i = 0; i < COUNT_OF(formulas); i++)
        for (int parties = 2; parties <= 3; parties++) {
            int64_t count = 0;
            local_result whole = run_of(formulas[i], builder_finish_to_simulate, parties, &count);
            local_result narrow = run_of(formulas[i], builder_finish, parties, &count);
            cr_assert_lt(traffic(&narrow), traffic(&whole), "formula %zu", i);
            /* Other masks round the other way, and a factor of up to 1024 magnifies that. */
            for (int64_t at = 0; at < count; at++)
                if (!(fabs(narrow.outputs[0][at] - whole.outputs[0][at]) <= (i ? 0.1 : 0)))
                    cr_assert_fail("formula %zu, element %d", i, (int)at);
            local_result_free(&whole);
            local_result_free(&narrow);
        }
}
