#include "scripts/models/writer.h"

#include <math.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/shape.h"
#include "castor/io.h"

enum { IR_VERSION = 9, OPSET = 20, ATTRIBUTE_INT = 2, ATTRIBUTE_INTS = 7 };

void must_succeed(castor_status status) {
    if (status == CASTOR_OK)
        return;
    (void)fprintf(stderr, "make-model: %s\n", castor_error());
    exit(1);
}

static void *must_have(void *memory) {
    must_succeed(memory ? CASTOR_OK : CASTOR_NO_MEMORY);
    return memory;
}

static void *keep(writer *self, const void *item, size_t bytes) {
    return must_have(region_copy(&self->memory, item, 1, bytes));
}

/* Adds a copy of `item` to a repeated field of `message`. */
#define APPEND(self, message, field, item)                                                  \
    do {                                                                                    \
        (message)->field = must_have(region_grow(&(self)->memory, (void *)(message)->field, \
                                                 (message)->n_##field, sizeof(void *)));    \
        (message)->field[(message)->n_##field++] = keep(self, &(item), sizeof(item));       \
    } while (0)

static char *numbered(writer *self, const char *stem, size_t number) {
    char name[64];
    (void)snprintf(name, sizeof name, "%s%zu", stem, number);
    return must_have(region_text(&self->memory, name));
}

/* From -1 to 1, and the same on every run. */
static float *draw(writer *self, size_t count) {
    float *numbers = must_have(region_alloc(&self->memory, count, sizeof *numbers));
    uint64_t seed[randombytes_SEEDBYTES / 8] = {self->draws++};
    randombytes_buf_deterministic(numbers, count * sizeof *numbers, (const uint8_t *)seed);
    for (size_t i = 0; i < count; i++) {
        const uint8_t *bytes = (const uint8_t *)&numbers[i];
        numbers[i] = (float)(bytes[0] | bytes[1] << 8 | bytes[2] << 16) * 0x1p-23F - 1;
    }
    return numbers;
}

static ValueInfoProto declare(writer *self, tensor name, castor_dtype dtype,
                              const castor_shape *sizes) {
    ShapeProto shape = SHAPE_PROTO__INIT;
    for (int axis = 0; axis < sizes->rank; axis++) {
        DimensionProto size = DIMENSION_PROTO__INIT;
        size.has_dim_value = true;
        size.dim_value = sizes->dims[axis];
        APPEND(self, &shape, dim, size);
    }
    TensorTypeProto array = TENSOR_TYPE_PROTO__INIT;
    array.has_elem_type = true;
    array.elem_type = (int32_t)dtype;
    array.shape = keep(self, &shape, sizeof shape);
    TypeProto type = TYPE_PROTO__INIT;
    type.tensor_type = keep(self, &array, sizeof array);
    ValueInfoProto value = VALUE_INFO_PROTO__INIT;
    value.name = name;
    value.type = keep(self, &type, sizeof type);
    return value;
}

tensor writer_start(writer *self, const castor_shape *shape, int64_t tokens) {
    *self = (writer){.graph = GRAPH_PROTO__INIT};
    castor_dtype dtype = tokens ? CASTOR_INT64 : CASTOR_FLOAT32;
    size_t count = (size_t)castor_shape_count(shape);
    must_succeed(castor_array_zeros(&self->input, dtype, shape));
    const float *numbers = draw(self, count);
    for (size_t i = 0; i < count; i++)
        self->input.values[i] =
            tokens ? floor((numbers[i] + 1.0) / 2 * (double)tokens) : numbers[i];
    ValueInfoProto input = declare(self, "input", dtype, shape);
    APPEND(self, &self->graph, input, input);
    return input.name;
}

static tensor add_initializer(writer *self, castor_dtype dtype, const castor_shape *shape,
                              void *data, size_t bytes) {
    TensorProto array = TENSOR_PROTO__INIT;
    array.name = numbered(self, "weight", self->graph.n_initializer);
    array.n_dims = (size_t)shape->rank;
    array.dims = keep(self, shape->dims, sizeof shape->dims);
    array.has_data_type = array.has_raw_data = true;
    array.data_type = (int32_t)dtype;
    array.raw_data = (ProtobufCBinaryData){bytes, data};
    APPEND(self, &self->graph, initializer, array);
    return array.name;
}

tensor writer_weight(writer *self, const castor_shape *shape, double mean, double deviation) {
    size_t count = (size_t)castor_shape_count(shape);
    float *numbers = draw(self, count);
    for (size_t i = 0; i < count; i++)
        numbers[i] = (float)(mean + sqrt(3) * deviation * numbers[i]);
    return add_initializer(self, CASTOR_FLOAT32, shape, numbers, count * sizeof *numbers);
}

tensor writer_scalar(writer *self, float value) {
    return writer_weight(self, SCALAR_SHAPE, value, 0);
}

tensor writer_sizes(writer *self, const castor_shape *sizes) {
    return add_initializer(self, CASTOR_INT64, SHAPE(sizes->rank),
                           keep(self, sizes->dims, sizeof sizes->dims),
                           (size_t)sizes->rank * sizeof *sizes->dims);
}

tensor writer_node(writer *self, const char *type, tensor first, tensor second, tensor third) {
    tensor inputs[] = {first, second, third};
    NodeProto node = NODE_PROTO__INIT;
    node.op_type = (char *)type;
    node.name = numbered(self, type, self->graph.n_node);
    node.n_input = third ? 3 : second ? 2 : 1;
    node.input = keep(self, (const void *)inputs, sizeof inputs);
    node.n_output = 1;
    node.output = keep(self, (const void *)&node.name, sizeof node.name);
    APPEND(self, &self->graph, node, node);
    return node.name;
}

static AttributeProto *add_attribute(writer *self, const char *name, int32_t type) {
    NodeProto *node = self->graph.node[self->graph.n_node - 1];
    AttributeProto attribute = ATTRIBUTE_PROTO__INIT;
    attribute.name = (char *)name;
    attribute.has_type = true;
    attribute.type = type;
    APPEND(self, node, attribute, attribute);
    return node->attribute[node->n_attribute - 1];
}

void writer_int(writer *self, const char *name, int64_t value) {
    AttributeProto *attribute = add_attribute(self, name, ATTRIBUTE_INT);
    attribute->has_i = true;
    attribute->i = value;
}

void writer_ints(writer *self, const char *name, const castor_shape *values) {
    AttributeProto *attribute = add_attribute(self, name, ATTRIBUTE_INTS);
    attribute->n_ints = (size_t)values->rank;
    attribute->ints = keep(self, values->dims, sizeof values->dims);
}

static char *path_in(writer *self, const char *folder, const char *name) {
    size_t bytes = (size_t)snprintf(NULL, 0, "%s/%s", folder, name) + 1;
    char *path = must_have(region_alloc(&self->memory, bytes, 1));
    (void)snprintf(path, bytes, "%s/%s", folder, name);
    return path;
}

void writer_finish(writer *self, tensor output, const castor_shape *shape, const char *folder) {
    castor_files *files = NULL;
    must_succeed(castor_files_create(&files));
    must_succeed(castor_files_add_array(files, path_in(self, folder, "input.npy"), &self->input));
    must_succeed(castor_files_commit(files));
    castor_files_free(files);

    ValueInfoProto result = declare(self, output, CASTOR_FLOAT32, shape);
    APPEND(self, &self->graph, output, result);
    OpsetProto opset = OPSET_PROTO__INIT;
    opset.has_version = true;
    opset.version = OPSET;
    ModelProto model = MODEL_PROTO__INIT;
    model.has_ir_version = true;
    model.ir_version = IR_VERSION;
    model.graph = &self->graph;
    APPEND(self, &model, opset_import, opset);
    uint8_t *bytes = must_have(malloc(model_proto__get_packed_size(&model)));
    must_succeed(file_create(path_in(self, folder, "model.onnx"), bytes,
                             model_proto__pack(&model, bytes), 0644));
    free(bytes);
    castor_array_free(&self->input);
    region_free(&self->memory);
}
