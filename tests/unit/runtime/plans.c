#include <criterion/criterion.h>
#include <math.h>

#include "arith/value.h"
#include "base/util.h"
#include "plan/cost.h"
#include "plan/plan.h"
#include "runtime/simulation.h"
#include "tests/unit/runtime/sample.h"

TestSuite(plans, .timeout = 300);

Test(plans, a_run_costs_what_was_predicted_and_allocates_nothing) {
    static const int parties[] = {2, 3, 8};
    plan *p = sample_plan(SAMPLE_ROWS);
    uint64_t between_two = 0;
    for (size_t i = 0; i < COUNT_OF(parties); i++) {
        plan_cost total, nodes[3];
        cr_assert_eq(plan_predict(&total, nodes, COUNT_OF(nodes), p, parties[i]), CASTOR_OK);
        local_setup setup = sample_setup(parties[i], 1, 2, 0.5);
        local_result run = local_run(p, &setup);
        cr_assert_eq(run.spent[0].rounds, total.rounds);
        cr_assert_eq(run.spent[parties[i]].sent_bytes, total.dealer_bytes);
        cr_assert_eq(nodes[0].rounds + nodes[1].rounds + nodes[2].rounds, total.rounds);
        between_two = between_two ? between_two : total.party_bytes[0];
        for (int party = 0; party < parties[i]; party++) {
            cr_assert_eq(run.spent[party].sent_bytes, total.party_bytes[party]);
            cr_assert_leq(total.party_bytes[party], 2 * between_two);
        }
        cr_assert_eq(run.late_allocations, 0);
        cr_assert_float_eq(run.outputs[0][0], 0.125, 1e-4);
        cr_assert_float_eq(run.outputs[0][1], 0.7310585786, 1e-4);
        local_result_free(&run);
    }
    plan_free(p);
}

Test(plans, the_same_formula_gives_the_same_plan_and_it_survives_the_wire) {
    plan *p = sample_plan(SAMPLE_ROWS), *twin = sample_plan(SAMPLE_ROWS), *copy = NULL;
    uint8_t hashes[2][PLAN_HASH_BYTES], *bytes = NULL;
    size_t size = 0;
    cr_assert_eq(plan_hash(hashes[0], p), CASTOR_OK);
    cr_assert_eq(plan_hash(hashes[1], twin), CASTOR_OK);
    cr_assert_arr_eq(hashes[0], hashes[1], PLAN_HASH_BYTES);
    twin->inputs[0].frac++;
    cr_assert_eq(plan_hash(hashes[1], twin), CASTOR_OK);
    cr_assert_arr_neq(hashes[0], hashes[1], PLAN_HASH_BYTES);

    cr_assert_eq(plan_pack(&bytes, &size, p), CASTOR_OK);
    cr_assert_eq(plan_unpack(&copy, bytes, size), CASTOR_OK, "%s", castor_error());
    cr_assert_eq(copy->step_count, p->step_count);
    for (size_t i = 0; i < p->step_count; i++)
        cr_assert_arr_eq(&copy->steps[i].params, &p->steps[i].params, sizeof(step_params));
    plan_free(copy);
    cr_assert_eq(plan_unpack(&copy, bytes, size / 2), CASTOR_INVALID);
    free(bytes);
    plan_free(p);
    plan_free(twin);
}

/* Otherwise a party would wait for values that the dealer sends to another. */
Test(plans, the_dealer_and_the_parties_agree_on_which_plans_are_small) {
    int small = 0, large = 0;
    for (int64_t count = 8; count <= 2048; count += 8) {
        builder *b = NULL;
        plan *p = NULL, *dealers = NULL;
        uint8_t *bytes = NULL;
        size_t size = 0;
        cr_assert_eq(builder_create(&b, 16, 0), CASTOR_OK);
        v_release(v_sigmoid(v_input(b, 0, CASTOR_FLOAT32, SHAPE(count))), 0, 14);
        cr_assert_eq(builder_finish(&p, b), CASTOR_OK);
        cr_assert_eq(plan_pack(&bytes, &size, p), CASTOR_OK);
        cr_assert_eq(plan_unpack(&dealers, bytes, size), CASTOR_OK);
        cr_assert_eq(dealers->small, p->small, "%d elements", (int)count);
        ++*(p->small ? &small : &large);
        free(bytes);
        plan_free(dealers);
        plan_free(p);
        builder_free(b);
    }
    cr_assert(small > 0 && large > 0);
}

Test(plans, a_step_that_would_leave_its_tensors_is_refused) {
    plan *p = sample_plan(SAMPLE_ROWS);
    for (size_t i = 0; i < p->step_count; i++) {
        step *s = &p->steps[i];
        int64_t *count = &p->tensors[s->out[0] ? s->out[0] : s->out[1]].count;
        if (*count == 0)
            continue;
        --*count;
        cr_assert_not(step_is_sound(p, s), "%s", type_of(s)->name);
        ++*count;
        tensor_id read = s->in[0];
        s->in[0] = s->out[0];
        cr_assert_eq(plan_check(p), CASTOR_INVALID);
        s->in[0] = read;
    }
    cr_assert_eq(plan_check(p), CASTOR_OK);
    plan_free(p);
}

static void keep_least(void *context, int32_t node, double bits) {
    (void)node;
    *(double *)context = fmin(*(double *)context, bits);
}

Test(plans, a_simulation_finds_the_headroom_of_a_product) {
    builder *b = NULL;
    backend *cpu = NULL;
    plan *p = NULL;
    cr_assert_eq(builder_create(&b, 16, 0), CASTOR_OK);
    value *x = v_input(b, 0, CASTOR_FLOAT32, SHAPE(1));
    v_output(v_relu(v_mul(x, v_neg(x))), 0);
    cr_assert_eq(builder_finish_to_simulate(&p, b), CASTOR_OK);
    cr_assert_eq(backend_open(&cpu, "cpu"), CASTOR_OK);
    static const double inputs[] = {1024, 2500};
    for (size_t i = 0; i < COUNT_OF(inputs); i++) {
        double least = INFINITY;
        castor_array input = {CASTOR_FLOAT32, *SHAPE(1), &(double){inputs[i]}};
        simulation with = {NULL, &input, keep_least, .context = &least};
        cr_assert_eq(plan_simulate(p, cpu, &with), CASTOR_OK);
        cr_assert_float_eq(least, 22 - 2 * log2(inputs[i]), 1e-6);
    }
    backend_close(cpu);
    plan_free(p);
    builder_free(b);
}
