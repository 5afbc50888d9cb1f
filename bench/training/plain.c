/* The same training in float64, written out by hand so that it owes nothing to the library. */
#include <math.h>
#include <string.h>

#include "bench/training/training.h"

static void add_times(double *restrict sum, const double *restrict row, double factor,
                      size_t count) {
    for (size_t i = 0; factor != 0 && i < count; i++)
        sum[i] += factor * row[i];
}

/* Returns the class with the highest score. */
static size_t forward(double *hidden, double *scores, const network *net, const double *image) {
    memcpy(hidden, net->b1, sizeof net->b1);
    memcpy(scores, net->b2, sizeof net->b2);
    for (size_t i = 0; i < PIXELS; i++)
        add_times(hidden, net->w1[i], image[i], HIDDEN);
    for (size_t i = 0; i < HIDDEN; i++) {
        hidden[i] = fmax(hidden[i], 0);
        add_times(scores, net->w2[i], hidden[i], CLASSES);
    }
    size_t best = 0;
    for (size_t i = 1; i < CLASSES; i++)
        best = scores[i] > scores[best] ? i : best;
    return best;
}

static void add_gradient(network *sum, const network *net, const double *image, size_t label) {
    double hidden[HIDDEN], scores[CLASSES], slopes[HIDDEN] = {0}, total = 0;
    double top = scores[forward(hidden, scores, net, image)];
    for (size_t i = 0; i < CLASSES; i++)
        total += scores[i] = exp(scores[i] - top);
    for (size_t i = 0; i < CLASSES; i++)
        scores[i] = (scores[i] / total - (i == label)) / BATCH;
    add_times(sum->b2, scores, 1, CLASSES);
    for (size_t i = 0; i < HIDDEN; i++) {
        add_times(sum->w2[i], scores, hidden[i], CLASSES);
        for (size_t j = 0; hidden[i] > 0 && j < CLASSES; j++)
            slopes[i] += net->w2[i][j] * scores[j];
    }
    add_times(sum->b1, slopes, 1, HIDDEN);
    for (size_t i = 0; i < PIXELS; i++)
        add_times(sum->w1[i], slopes, image[i], HIDDEN);
}

static double images[BATCH][PIXELS];

static void join_halves(const half_set halves[2], size_t batch) {
    half_set_batch(&images[0][0], PIXELS, &halves[0], batch);
    half_set_batch(&images[0][HALF], PIXELS, &halves[1], batch);
}

static double train_and_test(const half_set train[2], const half_set test[2]) {
    static union {
        network net;
        double all[sizeof(network) / sizeof(double)];
    } weights, velocity;
    network_start(&weights.net);
    for (size_t batch = 0; batch < train->batches; batch++) {
        join_halves(train, batch);
        for (size_t row = 0; row < BATCH; row++)
            add_gradient(&velocity.net, &weights.net, images[row],
                         train->labels[batch * BATCH + row]);
        for (size_t i = 0; i < sizeof weights / sizeof(double); i++) {
            weights.all[i] -= LEARNING_RATE * velocity.all[i];
            velocity.all[i] *= MOMENTUM;
        }
    }
    double right = 0, hidden[HIDDEN], scores[CLASSES];
    for (size_t batch = 0; batch < test->batches; batch++) {
        join_halves(test, batch);
        for (size_t row = 0; row < BATCH; row++)
            right += forward(hidden, scores, &weights.net, images[row]) ==
                     test->labels[batch * BATCH + row];
    }
    return right / (double)(test->batches * BATCH);
}

bool plain_accuracy(double *out, const char *folder) {
    half_set train[2] = {0}, test[2] = {0};
    bool read = true;
    for (int side = 0; side < 2; side++)
        read = read && half_set_read(&train[side], folder, "train", side) &&
               half_set_read(&test[side], folder, "t10k", side);
    if (read)
        *out = train_and_test(train, test);
    for (int side = 0; side < 2; side++) {
        half_set_free(&train[side]);
        half_set_free(&test[side]);
    }
    return read;
}
