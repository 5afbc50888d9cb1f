/* Writes a model of a well-known shape with random weights, and an input for it, so that
 * scripts/gpu-check needs no download. The tiny ones are for trying that script.
 *     make-model NAME FOLDER */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/shape.h"
#include "base/util.h"
#include "scripts/models/writer.h"

enum { STAGES = 4, EXPANSION = 4 };

typedef struct {
    int64_t side, width, classes, blocks[STAGES];
} resnet_shape;

typedef struct {
    int64_t tokens, vocabulary, width, heads, layers;
} bert_shape;

static tensor apply(writer *w, const char *type, tensor x) {
    return writer_node(w, type, x, NULL, NULL);
}

static tensor add(writer *w, tensor x, tensor y) {
    return writer_node(w, "Add", x, y, NULL);
}

static tensor bias(writer *w, int64_t width) {
    return writer_weight(w, SHAPE(width), 0, 0.05);
}

static tensor dense(writer *w, tensor x, int64_t in, int64_t out) {
    tensor weight = writer_weight(w, SHAPE(in, out), 0, 1 / sqrt((double)in));
    return add(w, writer_node(w, "MatMul", x, weight, NULL), bias(w, out));
}

static void set_window(writer *w, int64_t side, int64_t stride) {
    writer_ints(w, "kernel_shape", SHAPE(side, side));
    writer_ints(w, "strides", SHAPE(stride, stride));
    writer_ints(w, "pads", SHAPE(side / 2, side / 2, side / 2, side / 2));
}

/* With its batch norm folded in, as exporters leave it. */
static tensor conv(writer *w, tensor x, int64_t in, int64_t out, int64_t side, int64_t stride) {
    double deviation = 1 / sqrt((double)(in * side * side));
    tensor filters = writer_weight(w, SHAPE(out, in, side, side), 0, deviation);
    tensor y = writer_node(w, "Conv", x, filters, bias(w, out));
    set_window(w, side, stride);
    return y;
}

static tensor bottleneck(writer *w, tensor x, int64_t in, int64_t width, int64_t stride) {
    tensor y = apply(w, "Relu", conv(w, x, in, width, 1, 1));
    y = apply(w, "Relu", conv(w, y, width, width, 3, stride));
    y = conv(w, y, width, EXPANSION * width, 1, 1);
    if (in != EXPANSION * width)
        x = conv(w, x, in, EXPANSION * width, 1, stride);
    return apply(w, "Relu", add(w, y, x));
}

static void write_resnet(const resnet_shape *shape, const char *folder) {
    writer w;
    int64_t channels = shape->width;
    tensor x = writer_start(&w, SHAPE(1, 3, shape->side, shape->side), 0);
    x = apply(&w, "MaxPool", apply(&w, "Relu", conv(&w, x, 3, channels, 7, 2)));
    set_window(&w, 3, 2);
    for (int stage = 0; stage < STAGES; stage++)
        for (int64_t block = 0; block < shape->blocks[stage]; block++) {
            x = bottleneck(&w, x, channels, shape->width << stage, stage && !block ? 2 : 1);
            channels = EXPANSION * shape->width << stage;
        }
    x = apply(&w, "Flatten", apply(&w, "GlobalAveragePool", x));
    writer_finish(&w, dense(&w, x, channels, shape->classes), SHAPE(1, shape->classes), folder);
}

static tensor layer_norm(writer *w, tensor x, int64_t width) {
    tensor gain = writer_weight(w, SHAPE(width), 1, 0.05);
    return writer_node(w, "LayerNormalization", x, gain, bias(w, width));
}

static tensor reshape(writer *w, tensor x, const castor_shape *sizes) {
    return writer_node(w, "Reshape", x, writer_sizes(w, sizes), NULL);
}

static tensor transpose(writer *w, tensor x, const castor_shape *order) {
    tensor y = apply(w, "Transpose", x);
    writer_ints(w, "perm", order);
    return y;
}

static tensor project(writer *w, tensor x, const bert_shape *s, const castor_shape *order) {
    x = dense(w, x, s->width, s->width);
    return transpose(w, reshape(w, x, SHAPE(1, s->tokens, s->heads, s->width / s->heads)), order);
}

static tensor attention(writer *w, tensor x, const bert_shape *s) {
    tensor queries = project(w, x, s, SHAPE(0, 2, 1, 3));
    tensor keys = project(w, x, s, SHAPE(0, 2, 3, 1));
    tensor values = project(w, x, s, SHAPE(0, 2, 1, 3));
    tensor scores = writer_node(w, "MatMul", queries, keys, NULL);
    float scale = sqrtf((float)s->heads / (float)s->width);
    scores = apply(w, "Softmax", writer_node(w, "Mul", scores, writer_scalar(w, scale), NULL));
    tensor mixed = transpose(w, writer_node(w, "MatMul", scores, values, NULL), SHAPE(0, 2, 1, 3));
    return dense(w, reshape(w, mixed, SHAPE(1, s->tokens, s->width)), s->width, s->width);
}

static void write_bert(const bert_shape *s, const char *folder) {
    writer w;
    tensor x = writer_start(&w, SHAPE(1, s->tokens), s->vocabulary);
    x = writer_node(&w, "Gather", writer_weight(&w, SHAPE(s->vocabulary, s->width), 0, 0.5), x,
                    NULL);
    x = layer_norm(&w, add(&w, x, writer_weight(&w, SHAPE(s->tokens, s->width), 0, 0.5)), s->width);
    for (int64_t layer = 0; layer < s->layers; layer++) {
        x = layer_norm(&w, add(&w, attention(&w, x, s), x), s->width);
        tensor y = apply(&w, "Gelu", dense(&w, x, s->width, EXPANSION * s->width));
        x = layer_norm(&w, add(&w, dense(&w, y, EXPANSION * s->width, s->width), x), s->width);
    }
    x = writer_node(&w, "Gather", x, writer_sizes(&w, SHAPE(0)), NULL);
    writer_int(&w, "axis", 1);
    x = dense(&w, apply(&w, "Flatten", x), s->width, s->width);
    writer_finish(&w, apply(&w, "Tanh", x), SHAPE(1, s->width), folder);
}

static const struct {
    const char *name;
    resnet_shape resnet;
    bert_shape bert;
} models[] = {
    {"resnet50", .resnet = {224, 64, 1000, {3, 4, 6, 3}}},
    {"bert_base", .bert = {128, 30522, 768, 12, 12}},
    {"resnet_tiny", .resnet = {16, 4, 10, {2, 1, 0, 0}}},
    {"bert_tiny", .bert = {8, 50, 32, 2, 1}},
};

int main(int argc, char **argv) {
    for (size_t i = 0; i < COUNT_OF(models) && argc == 3; i++) {
        if (strcmp(argv[1], models[i].name) != 0)
            continue;
        if (models[i].resnet.side)
            write_resnet(&models[i].resnet, argv[2]);
        else
            write_bert(&models[i].bert, argv[2]);
        return 0;
    }
    (void)fputs("usage: make-model resnet50|bert_base|resnet_tiny|bert_tiny FOLDER\n", stderr);
    return 2;
}
