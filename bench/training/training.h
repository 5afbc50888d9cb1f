/* The task that `make train-demo` does on shares and again in float64. */
#ifndef CASTOR_BENCH_TRAINING_H
#define CASTOR_BENCH_TRAINING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    SIDE = 28,
    PIXELS = SIDE * SIDE,
    HALF = PIXELS / 2,
    HIDDEN = 128,
    CLASSES = 10,
    BATCH = 100
};

#define LEARNING_RATE 0.02
#define MOMENTUM 0.9

/* The left or the right half of each image, with the labels. Only whole batches count. */
typedef struct {
    size_t batches;
    uint8_t *pixels, *labels;
} half_set;

/* `part` is "train" or "t10k". Prints why, if it fails. */
bool half_set_read(half_set *out, const char *folder, const char *part, int side);
void half_set_free(half_set *self);

/* Writes a batch's pixels, from 0 to 1, into rows that are `stride` apart. */
void half_set_batch(double *out, size_t stride, const half_set *self, size_t batch);

/* Its inputs are the left half of an image and then the right. */
typedef struct {
    double w1[PIXELS][HIDDEN], b1[HIDDEN], w2[HIDDEN][CLASSES], b2[CLASSES];
} network;

/* The same on every run, and the same as in run_crypten_training.py. */
void network_start(network *out);

/* Trains for one epoch in float64, and gives the share of test images that it gets right. */
bool plain_accuracy(double *out, const char *folder);

#endif
