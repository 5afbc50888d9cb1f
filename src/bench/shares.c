/* The operations on shares, each with plain float64 code that shares nothing with the library. */
#include <math.h>

#include "base/shape.h"
#include "base/util.h"
#include "bench/workload.h"

enum { SOFTMAX_ROW = 128, CHANNELS = 64, WINDOW = 3, TAPS = WINDOW * WINDOW };

static void each_element(double *out, const workload *self, const castor_array *in, int64_t line) {
    (void)line;
    for (int64_t i = 0; i < self->output.dims[0]; i++)
        out[i] =
            self->function ? self->function(in[0].values[i]) : in[0].values[i] * in[1].values[i];
}

static castor_status time_function(bench *self, const char *type, double (*function)(double),
                                   double low, double high) {
    const castor_shape *shape = SHAPE(self->size);
    return workload_time(self, &(workload){type, .inputs = {*shape}, *shape, low, high,
                                           .reference = each_element, function});
}

castor_status bench_mul(bench *self) {
    const castor_shape *shape = SHAPE(self->size);
    return workload_time(self, &(workload){"Mul", .inputs = {*shape, *shape}, *shape, -1, 1,
                                           .reference = each_element});
}

static double relu(double x) {
    return MAX(x, 0);
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double reciprocal(double x) {
    return 1 / x;
}

castor_status bench_relu(bench *self) {
    return time_function(self, "Relu", relu, -8, 8);
}

castor_status bench_sigmoid(bench *self) {
    return time_function(self, "Sigmoid", sigmoid, -8, 8);
}

castor_status bench_exp(bench *self) {
    return time_function(self, "Exp", exp, -8, 0);
}

castor_status bench_reciprocal(bench *self) {
    return time_function(self, "Reciprocal", reciprocal, 0.5, 64);
}

static void softmax(double *out, const workload *self, const castor_array *in, int64_t line) {
    (void)self;
    double sum = 0;
    for (int i = 0; i < SOFTMAX_ROW; i++) {
        out[i] = exp(in[0].values[line * SOFTMAX_ROW + i]);
        sum += out[i];
    }
    for (int i = 0; i < SOFTMAX_ROW; i++)
        out[i] /= sum;
}

castor_status bench_softmax(bench *self) {
    const castor_shape *shape = SHAPE(self->size, SOFTMAX_ROW);
    return workload_time(
        self, &(workload){"Softmax", .inputs = {*shape}, *shape, -5, 5, .reference = softmax});
}

static void matmul(double *out, const workload *self, const castor_array *in, int64_t line) {
    const int64_t n = self->depth;
    for (int64_t k = 0; k < n; k++) {
        const double weight = in[0].values[line * n + k], *row = in[1].values + k * n;
        for (int64_t i = 0; i < n; i++)
            out[i] += weight * row[i];
    }
}

castor_status bench_matmul(bench *self) {
    const castor_shape *shape = SHAPE(self->size, self->size);
    return workload_time(self, &(workload){"MatMul", .inputs = {*shape, *shape}, *shape, -1, 1,
                                           self->size, .reference = matmul});
}

/* What the window that is centred on (y, x) reads at one tap. */
static double pixel(const castor_array *image, int64_t channel, int64_t y, int64_t x, int tap,
                    double outside) {
    const int64_t side = image->shape.dims[3];
    y += tap / WINDOW - 1;
    x += tap % WINDOW - 1;
    bool inside = y >= 0 && y < side && x >= 0 && x < side;
    return inside ? image->values[(channel * side + y) * side + x] : outside;
}

static void conv(double *out, const workload *self, const castor_array *in, int64_t line) {
    const int64_t side = self->output.dims[3];
    const double *weights = in[1].values + line / side * self->depth;
    for (int channel = 0; channel < CHANNELS; channel++)
        for (int tap = 0; tap < TAPS; tap++, weights++)
            for (int64_t x = 0, y = line % side; x < side; x++)
                out[x] += *weights * pixel(in, channel, y, x, tap, 0);
}

castor_status bench_conv(bench *self) {
    const castor_shape *image = SHAPE(1, CHANNELS, self->size, self->size);
    return workload_time(self, &(workload){"Conv",
                                           {{"pads", 4, {1, 1, 1, 1}}},
                                           {*image, *SHAPE(CHANNELS, CHANNELS, WINDOW, WINDOW)},
                                           *image,
                                           -1,
                                           1,
                                           CHANNELS * TAPS,
                                           .reference = conv});
}

static void maxpool(double *out, const workload *self, const castor_array *in, int64_t line) {
    const int64_t side = self->output.dims[3];
    for (int64_t x = 0; x < side; x++) {
        out[x] = -INFINITY;
        for (int tap = 0; tap < TAPS; tap++)
            out[x] = fmax(out[x], pixel(in, line / side, line % side * 2, x * 2, tap, -INFINITY));
    }
}

castor_status bench_maxpool(bench *self) {
    const int64_t half = (self->size + 1) / 2;
    return workload_time(self, &(workload){"MaxPool",
                                           {{"kernel_shape", 2, {WINDOW, WINDOW}},
                                            {"strides", 2, {2, 2}},
                                            {"pads", 4, {1, 1, 1, 1}}},
                                           {*SHAPE(1, CHANNELS, self->size, self->size)},
                                           *SHAPE(1, CHANNELS, half, half),
                                           -1,
                                           1,
                                           .reference = maxpool});
}
