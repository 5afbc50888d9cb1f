/* Storage: aliasing, the tape's view of changes, training in place, and moving between devices. */
#include <math.h>

#include "tests/cuda_double/double.h"
#include "tests/unit/session/party.h"

SCRATCH_SUITE(in_place);

PARTY_TEST(in_place, views_see_writes_and_operands_may_overlap, .devices = {"cpu", "cuda:0"}) {
    castor_share *x = floats(s, SHAPED(2, 2), NUMBERS(1, -2, 3, 4));
    castor_share *flat = castor_view(x, SHAPED(-1)), *flipped = castor_transpose(x, 0, 1);
    const void *address = castor_share_address(x);
    OK(castor_mul_(x, x));
    HOLDS(flipped, 1, 9, 4, 16);
    OK(castor_sub_(x, flipped));
    HOLDS(flat, 0, -5, 5, 0);
    OK(castor_set_(castor_slice(flat, 0, 1, 4, 1), castor_slice(flat, 0, 0, 3, 1)));
    HOLDS(x, 0, 0, -5, 5);
    OK(castor_fill_(castor_select(x, 0, 0), -0.3));
    OK(castor_abs_(castor_select(x, 1, 0)));
    OK(castor_add_scalar_(x, 1));
    HOLDS(x, 1.3, 0.7, 6, 6);
    OK(castor_set_(x, castor_public(s, CASTOR_INT64, SHAPED(2), NUMBERS(-40000, 8))));
    HOLDS(x, -40000, 8, -40000, 8);
    OK(castor_set_(x, castor_rescale(floats(s, SHAPED(1), NUMBERS(2.5)), 24)));
    castor_share_free(flipped);
    HOLDS(flat, 2.5, 2.5, 2.5, 2.5);
    cr_expect(castor_share_address(x) == address && castor_share_frac_bits(x) == 16);

    castor_share *known = castor_public(s, CASTOR_FLOAT64, SHAPED(2), NUMBERS(1, 2));
    OK(castor_mul_(known, castor_select(x, 0, 0)));
    cr_expect(!castor_share_is_public(known));
    HOLDS(known, 2.5, 5);
}

PARTY_TEST(in_place, a_refused_write_changes_nothing, .parties = 2) {
    castor_share *n = integers(s, SHAPED(2), NUMBERS(1, 2));
    REFUSED(castor_mul_scalar_(n, 0.5), CASTOR_INVALID, "float64 cannot be written into int64");
    REFUSED(castor_add_(n, castor_expand(n, SHAPED(3, 2))), CASTOR_INVALID, "[3, 2] cannot be");
    REFUSED(castor_neg_(castor_expand(n, SHAPED(3, 2))), CASTOR_INVALID, "expanded");
    REFUSED(castor_fill_(n, 1e12), CASTOR_INVALID, "limit");
    REFUSED(castor_fill_(n, NAN), CASTOR_INVALID, "nan");
    HOLDS(n, 1, 2);
}

static castor_share *marked(castor_session *s, const castor_shape *shape, const double *values) {
    castor_share *x = floats(s, shape, values);
    const void *address = castor_share_address(x);
    OK(castor_requires_grad_(x, true));
    cr_expect(castor_requires_grad(x) && castor_share_address(x) == address);
    return x;
}

PARTY_TEST(in_place, changing_what_backward_needs_is_an_error, .parties = 2) {
    castor_share *w = marked(s, SHAPED(2), NUMBERS(1, 2)), *x = floats(s, SHAPED(2), NUMBERS(3, 4));
    castor_share *loss = castor_matmul(w, x);
    OK(castor_fill_(castor_select(x, 0, 1), 5));
    REFUSED(castor_backward(loss), CASTOR_INVALID, "changed in place");
    castor_share *squashed = castor_sigmoid(w);
    OK(castor_add_scalar_(squashed, 1));
    REFUSED(castor_backward(castor_sum(squashed, 0)), CASTOR_INVALID, "changed in place");
    REFUSED(castor_add_(w, x), CASTOR_INVALID, "marked share");
    HOLDS(castor_grad(w), 0, 0);

    /* The gradient of w reads x alone, and that of a sum reads nothing. */
    loss = castor_matmul(castor_add(w, w), x);
    cr_expect(castor_set_grad_enabled(s, false));
    OK(castor_neg_(w));
    cr_expect(!castor_requires_grad(castor_mul(w, w)));
    castor_set_grad_enabled(s, true);
    OK(castor_backward(loss));
    HOLDS(castor_grad(w), 6, 10);
    REFUSED(castor_backward(loss), CASTOR_INVALID, "earlier backward pass");
}

PARTY_TEST(in_place, gradients_add_up_and_stop_where_told, .parties = 2) {
    castor_share *w = marked(s, SHAPED(2), NUMBERS(1, 2)), *gradient = castor_grad(w);
    OK(castor_backward(castor_matmul(w, castor_detach(w))));
    HOLDS(gradient, 1, 2);
    OK(castor_backward(castor_select(w, 0, 1)));
    HOLDS(gradient, 1, 3);
    HOLDS(castor_grad(castor_select(w, 0, 1)), 3);
    REFUSED(castor_backward(w), CASTOR_INVALID, "one element");
    REFUSED(castor_backward(castor_sum(castor_detach(w), 0)), CASTOR_INVALID, "not computed from");
    REFUSED(castor_requires_grad_(castor_lt(w, w), true), CASTOR_INVALID, "only a float");
    REFUSED(castor_requires_grad_(castor_neg(w), true), CASTOR_INVALID, "castor_detach");
    NO_SHARE(castor_grad(castor_neg(w)), "not marked");
}

PARTY_TEST(in_place, a_long_tape_is_freed_without_recursion, .parties = 2) {
    castor_share *w = marked(s, SHAPED(1), NUMBERS(1)), *total = castor_clone(w);
    for (int i = 0; i < 2000; i++)
        OK(castor_add_(total, w));
    OK(castor_backward(total));
    HOLDS(castor_grad(w), 2001);
}

/* Minimises sum(w * w * x), whose gradient is 2 w x. */
typedef struct {
    castor_module *module;
    castor_sgd *sgd;
    castor_share *w, *x;
    double plain[2], velocity[2];
} descent;

static const double CURVATURE[] = {0.5, 2}, RATE = 0.05, MOMENTUM = 0.9, DECAY = 0.01;

static descent start_descent(castor_session *s) {
    descent self = {.plain = {3, -1}, .x = floats(s, SHAPED(2), CURVATURE)};
    OK(castor_module_create(&self.module, s));
    self.w = castor_parameter(self.module, floats(s, SHAPED(2), self.plain));
    OK(castor_sgd_create(&self.sgd, self.module, RATE, MOMENTUM));
    OK(castor_sgd_set_weight_decay(self.sgd, DECAY));
    return self;
}

static void descend(descent *self, castor_session *s, double rate) {
    castor_scope scope = castor_scope_begin(s);
    OK(castor_sgd_set_learning_rate(self->sgd, rate));
    OK(castor_module_zero_grad(self->module));
    OK(castor_input_(self->x, 1, CURVATURE));
    OK(castor_backward(castor_matmul(castor_mul(self->w, self->w), self->x)));
    OK(castor_sgd_step(self->sgd));
    castor_scope_end(s, scope);
    for (int i = 0; i < 2; i++) {
        self->velocity[i] =
            MOMENTUM * self->velocity[i] + (2 * CURVATURE[i] + DECAY) * self->plain[i];
        self->plain[i] -= rate * self->velocity[i];
    }
}

PARTY_TEST(in_place, sgd_keeps_addresses_and_allocates_once, .devices = {"cuda:0", "cuda:1"}) {
    descent d = start_descent(s);
    castor_share *last = castor_select(d.w, 0, 1);
    const void *address = castor_share_address(d.w);
    descend(&d, s, RATE);
    OK(castor_session_barrier(s));
    castor_session_cost first = *castor_session_spent(s);
    double_counts before = double_counts_now();
    for (int step = 0; step < 8; step++)
        descend(&d, s, RATE);
    double_counts after = double_counts_now();
    OK(castor_session_barrier(s));
    cr_expect_gt(first.allocations, 0);
    cr_expect_eq(after.allocations + after.pinned_allocations,
                 before.allocations + before.pinned_allocations);
    cr_expect_eq(castor_session_spent(s)->allocations, first.allocations);
    cr_expect_eq(castor_session_spent(s)->plans, first.plans);
    descend(&d, s, RATE / 8);
    cr_expect_eq(castor_share_address(d.w), address);
    HOLDS(d.w, d.plain[0], d.plain[1]);
    HOLDS(last, d.plain[1]);
    NO_SHARE(castor_parameter(d.module, last), "same storage");
    REFUSED(castor_sgd_set_learning_rate(d.sgd, NAN), CASTOR_INVALID, "learning rate");
}

PARTY_TEST(in_place, a_model_moves_in_mid_training, .parties = 2) {
    descent d = start_descent(s);
    castor_share *last = castor_select(d.w, 0, 1), *gradient = castor_grad(d.w);
    const char *route[][2] = {{"cuda:0", "cpu"}, {"cuda:1", "cuda:0"}, {"cpu", "cuda:0"}};
    descend(&d, s, RATE);
    for (size_t stop = 0; stop < COUNT_OF(route); stop++) {
        const char *name = route[stop][castor_session_party(s)];
        castor_device *device = NULL;
        OK(castor_device_open(&device, name));
        OK(castor_module_to_(d.module, device));
        if (!castor_device_equal(castor_share_device(d.x), device))
            NO_SHARE(castor_add(d.w, d.x), "castor_share_to_");
        OK(castor_share_to_(d.x, device));
        OK(castor_session_set_device(s, device));
        castor_device_close(device);
        cr_expect_str_eq(castor_device_name(castor_share_device(last)), name);
        cr_expect_str_eq(castor_device_name(castor_share_device(gradient)), name);
        double slopes[] = {2 * CURVATURE[0] * d.plain[0], 2 * CURVATURE[1] * d.plain[1]};
        descend(&d, s, RATE);
        HOLDS(gradient, slopes[0], slopes[1]);
        HOLDS(last, d.plain[1]);
    }
    castor_module_free(d.module);
    HOLDS(d.w, d.plain[0], d.plain[1]);
}

PARTY_TEST(in_place, empty_makes_no_copy_and_holds_no_old_secret, .devices = {"cuda:0", "cuda:1"}) {
    castor_share *secret = floats(s, SHAPED(2), NUMBERS(5, 6));
    const void *address = castor_share_address(secret);
    castor_share_free(secret);
    uint64_t copies = double_counts_now().copies;
    castor_share *fresh = castor_empty(s, CASTOR_FLOAT64, SHAPED(2));
    cr_expect_eq(double_counts_now().copies, copies);
    cr_expect_eq(castor_share_address(fresh), address);
    OK(castor_session_barrier(s));
    HOLDS(fresh, 0, 0);
}

PARTY_TEST(in_place, more_plans_than_the_dealer_has_slots, .parties = 2) {
    castor_share *x = floats(s, SHAPED(1), NUMBERS(1)), *total = castor_clone(x);
    for (int i = 0; i < 600; i++)
        OK(castor_add_(total, castor_mul_scalar(castor_mul(x, x), i % 300 + 0.5)));
    HOLDS(total, 1 + 300 * 300);
}
