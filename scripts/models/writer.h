/* Writes ONNX models of random weights, for a program that exits on any failure. A tensor is known
 * by its name, which lasts as long as the writer. */
#ifndef CASTOR_SCRIPTS_MODELS_WRITER_H
#define CASTOR_SCRIPTS_MODELS_WRITER_H

#include "base/region.h"
#include "castor/array.h"
#include "proto/onnx.pb-c.h"

typedef struct {
    region memory;
    GraphProto graph;
    castor_array input;
    uint64_t draws;
} writer;

typedef char *tensor;

/* Exits with castor's error unless `status` is CASTOR_OK. */
void must_succeed(castor_status status);

/* Starts the model. Its one input has numbers from -1 to 1, or whole ones below `tokens`. */
tensor writer_start(writer *self, const castor_shape *shape, int64_t tokens);

/* Uniform numbers with this mean and standard deviation. */
tensor writer_weight(writer *self, const castor_shape *shape, double mean, double deviation);
tensor writer_scalar(writer *self, float value);
tensor writer_sizes(writer *self, const castor_shape *sizes);

/* The inputs end at the first NULL. */
tensor writer_node(writer *self, const char *type, tensor first, tensor second, tensor third);

/* These give the last node an attribute. */
void writer_int(writer *self, const char *name, int64_t value);
void writer_ints(writer *self, const char *name, const castor_shape *values);

/* Writes model.onnx and input.npy, and frees the writer. */
void writer_finish(writer *self, tensor output, const castor_shape *shape, const char *folder);

#endif
