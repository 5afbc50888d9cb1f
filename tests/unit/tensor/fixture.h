/* Tensors whose words say where they came from. "cuda" here is the test double. */
#ifndef CASTOR_TESTS_UNIT_TENSOR_FIXTURE_H
#define CASTOR_TESTS_UNIT_TENSOR_FIXTURE_H

#include <criterion/criterion.h>

#include "base/shape.h"
#include "tensor/tensor.h"

#define OK(call) cr_assert_eq((call), CASTOR_OK, "%s", castor_error())
#define HOLDS(tensor, ...)                                  \
    assert_holds((tensor), (const uint64_t[]){__VA_ARGS__}, \
                 sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))

/* Defines a test that runs once with each kind of `device`. */
#define ON_EACH_DEVICE(suite, name)                    \
    static void suite##_##name(castor_device *device); \
    Test(suite, name##_on_cpu, .timeout = 60) {        \
        with_device("cpu", suite##_##name);            \
    }                                                  \
    Test(suite, name##_on_cuda, .timeout = 60) {       \
        with_device("cuda:1", suite##_##name);         \
    }                                                  \
    static void suite##_##name(castor_device *device)

void with_device(const char *name, void (*body)(castor_device *device));

/* Holds first, first + 1, ... in row-major order. */
castor_tensor *counting(uint64_t first, const castor_shape *shape, castor_device *device);

/* The call was invalid, and its message has `words` in it. */
void assert_refused(castor_status status, const char *words);

void assert_holds(const castor_tensor *tensor, const uint64_t *words, size_t count);

#endif
