/* train-demo FOLDER, run as each of two parties. Party 0 has the left half of every image and the
 * labels, and party 1 the right half. They train a network for one epoch and test it, and the one
 * number that they open is how many test images it gets right. */
#include <castor/castor.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "bench/training/training.h"

enum { W1, B1, W2, B2, PARAMETERS };

typedef struct {
    castor_session *session;
    castor_module *module;
    castor_sgd *sgd;
    castor_share *parameters[PARAMETERS];
    bool speaks;
} trainer;

/* The session ends with the process, and the other party is told. */
static void must(castor_status status) {
    if (status == CASTOR_OK)
        return;
    fprintf(stderr, "%s\n", castor_error());
    exit(1);
}

static castor_share *parameter(trainer *self, const castor_shape *shape, const double *values) {
    return castor_parameter(self->module,
                            castor_input(self->session, 0, CASTOR_FLOAT64, shape, values));
}

static void make_model(trainer *self) {
    static network first;
    network_start(&first);
    must(castor_module_create(&self->module, self->session));
    self->parameters[W1] = parameter(self, CASTOR_SHAPE(PIXELS, HIDDEN), first.w1[0]);
    self->parameters[B1] = parameter(self, CASTOR_SHAPE(HIDDEN), first.b1);
    self->parameters[W2] = parameter(self, CASTOR_SHAPE(HIDDEN, CLASSES), first.w2[0]);
    self->parameters[B2] = parameter(self, CASTOR_SHAPE(CLASSES), first.b2);
    must(castor_sgd_create(&self->sgd, self->module, LEARNING_RATE, MOMENTUM));
}

static castor_share *scores_of(const trainer *self, const half_set *own, size_t batch) {
    static double pixels[BATCH * HALF];
    half_set_batch(pixels, HALF, own, batch);
    castor_share *halves[2], *const *p = self->parameters;
    for (int owner = 0; owner < 2; owner++)
        halves[owner] =
            castor_input(self->session, owner, CASTOR_FLOAT64, CASTOR_SHAPE(BATCH, HALF), pixels);
    castor_share *hidden = castor_add(castor_matmul(castor_concat(halves, 2, 1), p[W1]), p[B1]);
    return castor_add(castor_matmul(castor_relu(hidden), p[W2]), p[B2]);
}

static castor_share *labels_of(const trainer *self, const half_set *own, size_t batch) {
    double labels[BATCH];
    for (size_t row = 0; row < BATCH; row++)
        labels[row] = own->labels[batch * BATCH + row];
    return castor_input(self->session, 0, CASTOR_INT64, CASTOR_SHAPE(BATCH), labels);
}

static void take_step(const trainer *self, const half_set *own, size_t batch) {
    castor_scope scope = castor_scope_begin(self->session);
    castor_share *scores = scores_of(self, own, batch);
    must(castor_module_zero_grad(self->module));
    must(castor_backward(castor_cross_entropy(scores, labels_of(self, own, batch))));
    must(castor_sgd_step(self->sgd));
    castor_scope_end(self->session, scope);
}

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* Returns whether it stayed in place: no parameter moved, and only the first step allocated. */
static bool train(const trainer *self, const half_set *own) {
    const void *addresses[PARAMETERS];
    for (int i = 0; i < PARAMETERS; i++)
        addresses[i] = castor_share_address(self->parameters[i]);
    unsigned long long moves = 0, allocations = 0;
    double began = seconds_now();
    for (size_t batch = 0; batch < own->batches; batch++) {
        uint64_t before = castor_session_spent(self->session)->allocations;
        take_step(self, own, batch);
        allocations += batch ? castor_session_spent(self->session)->allocations - before : 0;
        for (int i = 0; i < PARAMETERS; i++)
            moves += castor_share_address(self->parameters[i]) != addresses[i];
        if (self->speaks && (batch + 1) % 100 == 0)
            fprintf(stderr, "step %zu of %zu\n", batch + 1, own->batches);
    }
    must(castor_session_barrier(self->session));
    const castor_session_cost *cost = castor_session_spent(self->session);
    if (self->speaks)
        printf("epoch: %.2f s on %s, %llu rounds, %.0f MB from each party\n"
               "changes of a parameter's address: %llu\n"
               "device allocations after the first step: %llu\n",
               seconds_now() - began, castor_device_name(castor_share_device(self->parameters[W1])),
               (unsigned long long)cost->rounds, (double)cost->sent_bytes / 1e6, moves,
               allocations);
    return moves == 0 && allocations == 0;
}

static double test(const trainer *self, const half_set *own) {
    castor_set_grad_enabled(self->session, false);
    castor_share *right = castor_empty(self->session, CASTOR_INT64, CASTOR_SHAPE(1));
    for (size_t batch = 0; batch < own->batches; batch++) {
        castor_scope scope = castor_scope_begin(self->session);
        castor_share *answers = castor_argmax(scores_of(self, own, batch), 1);
        must(castor_add_(right, castor_sum(castor_eq(answers, labels_of(self, own, batch)), 0)));
        castor_scope_end(self->session, scope);
    }
    castor_array count;
    must(castor_open(&count, right, CASTOR_EVERYONE));
    double accuracy = count.values[0] / (double)(own->batches * BATCH);
    castor_array_free(&count);
    return accuracy;
}

static bool is_as_good_as_float64(double accuracy, const char *folder) {
    printf("test accuracy: %.1f%%\n", 100 * accuracy);
    fflush(stdout);
    double plain = 0;
    if (!plain_accuracy(&plain, folder))
        return false;
    printf("the same training in float64: %.1f%%\n", 100 * plain);
    return accuracy >= 0.8 && fabs(accuracy - plain) <= 0.01 + 1e-9;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: scripts/run_parties.py %s FOLDER\n", argv[0]);
        return 2;
    }
    trainer self = {0};
    must(castor_session_open(&self.session, NULL, NULL, NULL));
    int party = castor_session_party(self.session);
    self.speaks = party == 0;
    half_set training = {0}, testing = {0};
    bool well = half_set_read(&training, argv[1], "train", party > 0) &&
                half_set_read(&testing, argv[1], "t10k", party > 0);
    double accuracy = NAN;
    if (well) {
        make_model(&self);
        well = train(&self, &training);
        accuracy = test(&self, &testing);
    }
    half_set_free(&training);
    half_set_free(&testing);
    must(castor_session_close(self.session));
    if (self.speaks && !isnan(accuracy))
        well &= is_as_good_as_float64(accuracy, argv[1]);
    return well ? 0 : 1;
}
