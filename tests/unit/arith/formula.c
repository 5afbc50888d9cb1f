#include "tests/unit/arith/formula.h"

#include "arith/ring.h"

static region memory;
static uint64_t seed = 1;

void operands_free(void) {
    region_free(&memory);
}

static operand zeros(castor_dtype dtype, const castor_shape *shape) {
    double *values = region_alloc(&memory, (size_t)castor_shape_count(shape), sizeof *values);
    return (operand){{dtype, *shape, values}, AS_INPUT};
}

static double rounded(double x, int frac) {
    return ldexp(rint(ldexp(x, frac)), -frac);
}

operand listed(castor_dtype dtype, const double *values, size_t count) {
    operand x = zeros(dtype, SHAPE((int64_t)count));
    memcpy(x.array.values, values, count * sizeof *values);
    return x;
}

operand uniform(const castor_shape *shape, double low, double high, int frac) {
    operand x = zeros(frac ? CASTOR_FLOAT64 : CASTOR_INT64, shape);
    for (int64_t i = 0; i < castor_shape_count(shape); i++)
        x.array.values[i] = rounded(seeded_between(&seed, low, high), frac);
    return x;
}

operand evenly(int64_t count, double low, double high) {
    operand x = zeros(CASTOR_FLOAT64, SHAPE(count));
    for (int64_t i = 0; i < count; i++)
        x.array.values[i] = low + (high - low) * (double)i / (double)(count - 1);
    return x;
}

operand geometric(int64_t count, double low, double high) {
    operand x = evenly(count, 0, log2(high / low));
    for (int64_t i = 0; i < count; i++)
        x.array.values[i] = low * exp2(x.array.values[i]);
    return x;
}

operand taken_as(operand x, operand_kind kind) {
    x.kind = kind;
    return x;
}

static value *enter(builder *b, local_setup *setup, castor_array *weights, const operand *x,
                    int index) {
    const castor_array *a = &x->array;
    setup->inputs[index] = a->values;
    if (x->kind == AS_KNOWN)
        return v_known(b, a->dtype, &a->shape, a->values);
    if (x->kind == AS_COARSE)
        return v_share(b, index, a->dtype, &a->shape, b->frac_bits);
    if (x->kind == AS_WEIGHT || x->kind == AS_OPEN_WEIGHT) {
        setup->public_weights = x->kind == AS_OPEN_WEIGHT;
        weights[setup->weight_count] = *a;
        return v_weight(b, (int64_t)setup->weight_count++, a->dtype, &a->shape, setup->weight_frac,
                        setup->public_weights);
    }
    if (x->kind == AS_SIDED_WEIGHT) {
        weights[setup->weight_count] = *a;
        setup->sided[setup->weight_count] = 1;
        return v_sided_weight(b, (int64_t)setup->weight_count++, a->dtype, &a->shape,
                              setup->weight_frac);
    }
    value *input = v_input(b, index, a->dtype, &a->shape);
    if (x->kind == AS_INPUT)
        return input;
    value *one = v_input(b, LOCAL_PORTS - 1, CASTOR_BOOL, SCALAR_SHAPE);
    return ring_multiply(input, one, input->bound);
}

static value *apply(const formula *f, value *const *in) {
    return f->unary    ? f->unary(in[0])
           : f->binary ? f->binary(in[0], in[1])
                       : f->ternary(in[0], in[1], in[2]);
}

uint64_t formula_check(const formula *f) {
    static const double one = 1;
    builder *b = NULL;
    cr_assert_eq(builder_create(&b, f->frac_bits ? f->frac_bits : DEFAULT_FRAC_BITS, 0), CASTOR_OK);
    castor_array weights[3];
    local_setup setup = {MAX(f->parties, 2),
                         seed++,
                         .masks = f->masks,
                         .weights = weights,
                         .weight_frac = WEIGHT_FRAC_BITS,
                         .inputs[LOCAL_PORTS - 1] = &one};
    value *secret[3] = {0}, *known[3] = {0};
    for (int i = 0; i < 3 && f->in[i].array.values; i++) {
        const castor_array *a = &f->in[i].array;
        secret[i] = enter(b, &setup, weights, &f->in[i], i);
        known[i] = v_known(b, a->dtype, &a->shape, a->values);
    }
    value *result = apply(f, secret), *reference = apply(f, known);
    const double *expected = f->expected ? f->expected : v_data(reference);
    v_output(result, 0);
    plan *p = NULL;
    cr_assert_eq(builder_finish(&p, b), CASTOR_OK, "%s: %s", f->name, castor_error());
    cr_assert(shape_equal(&result->shape, &reference->shape), "%s", f->name);
    cr_assert_eq(dtype_is_float(result->dtype), dtype_is_float(reference->dtype), "%s", f->name);

    local_result ran = local_run(p, &setup);
    for (int64_t i = 0; i < castor_shape_count(&result->shape); i++)
        if (!(fabs(ran.outputs[0][i] - expected[i]) <=
              f->absolute + f->relative * fabs(expected[i])))
            cr_assert_fail("%s, kinds %d %d, %d parties, %d bits: element %ld is %.12g, not %.12g",
                           f->name, f->in[0].kind, f->in[1].kind, setup.parties, b->frac_bits,
                           (long)i, ran.outputs[0][i], expected[i]);
    uint64_t rounds = ran.spent[0].rounds;
    local_result_free(&ran);
    plan_free(p);
    builder_free(b);
    return rounds;
}
