/* Fashion-MNIST's unpacked IDX files, and the first weights. */
#include <endian.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/training/training.h"

enum { MOST_IMAGES = 1 << 20, BYTES_OF_RANK = 0x800 };

/* Leaves the file at its first item, and gives their number. */
static FILE *open_idx(size_t *count, const char *folder, const char *part, const char *kind,
                      size_t rank) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s-%s-idx%zu-ubyte", folder, part, kind, rank);
    FILE *file = fopen(path, "rb");
    uint32_t head[4] = {0, 0, htobe32(SIDE), htobe32(SIDE)};
    if (!file || fread(head, sizeof *head, 1 + rank, file) != 1 + rank)
        head[0] = 0;
    *count = be32toh(head[1]);
    if (be32toh(head[0]) == BYTES_OF_RANK + rank && *count >= BATCH && *count <= MOST_IMAGES &&
        be32toh(head[2]) == SIDE && be32toh(head[3]) == SIDE)
        return file;
    fprintf(stderr, "%s is missing, or is not a file of Fashion-MNIST\n", path);
    if (file)
        fclose(file);
    return NULL;
}

static bool read_items(half_set *out, FILE *images, FILE *labels, size_t count, int side) {
    *out = (half_set){count / BATCH, malloc(count * HALF), malloc(count)};
    if (!out->pixels || !out->labels || fread(out->labels, 1, count, labels) != count)
        return false;
    for (size_t i = 0; i < count; i++) {
        uint8_t image[SIDE][2][SIDE / 2];
        if (fread(image, sizeof image, 1, images) != 1 || out->labels[i] >= CLASSES)
            return false;
        for (size_t row = 0; row < SIDE; row++)
            memcpy(out->pixels + i * HALF + row * (SIDE / 2), image[row][side], SIDE / 2);
    }
    return true;
}

bool half_set_read(half_set *out, const char *folder, const char *part, int side) {
    *out = (half_set){0};
    size_t count = 0, labelled = 0;
    FILE *images = open_idx(&count, folder, part, "images", 3);
    if (!images)
        return false;
    FILE *labels = open_idx(&labelled, folder, part, "labels", 1);
    bool done = labels && labelled == count && read_items(out, images, labels, count, side);
    if (labels && !done)
        fprintf(stderr, "the %s images or labels in %s are damaged\n", part, folder);
    if (labels)
        fclose(labels);
    fclose(images);
    return done;
}

void half_set_free(half_set *self) {
    free(self->pixels);
    free(self->labels);
}

void half_set_batch(double *out, size_t stride, const half_set *self, size_t batch) {
    const uint8_t *pixels = self->pixels + batch * BATCH * HALF;
    for (size_t row = 0; row < BATCH; row++)
        for (size_t i = 0; i < HALF; i++)
            out[row * stride + i] = pixels[row * HALF + i] * (1.0 / 255);
}

/* Uniform from -bound to bound, by Park and Miller's generator. */
static double draw(uint64_t *state, double bound) {
    *state = *state * 48271 % INT32_MAX;
    return (2 * (double)*state / INT32_MAX - 1) * bound;
}

void network_start(network *out) {
    uint64_t state = 1;
    memset(out, 0, sizeof *out);
    for (size_t i = 0; i < PIXELS; i++)
        for (size_t j = 0; j < HIDDEN; j++)
            out->w1[i][j] = draw(&state, sqrt(6.0 / PIXELS));
    for (size_t i = 0; i < HIDDEN; i++)
        for (size_t j = 0; j < CLASSES; j++)
            out->w2[i][j] = draw(&state, sqrt(6.0 / HIDDEN));
}
