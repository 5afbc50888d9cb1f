/* Asking for devices gives answers, never an abort, and storage moves with its views. */
#include <stdlib.h>

#include "base/util.h"
#include "tests/cuda_double/double.h"
#include "tests/unit/tensor/fixture.h"

TestSuite(device, .timeout = 60);

Test(device, names_give_a_kind_and_an_index) {
    const struct {
        const char *asked, *name;
        castor_device_kind kind;
        int index;
    } cases[] = {{"cpu", "cpu", CASTOR_CPU, 0},
                 {"cuda", "cuda:0", CASTOR_CUDA, 0},
                 {"cuda:1", "cuda:1", CASTOR_CUDA, 1},
                 {"auto", "cuda:0", CASTOR_CUDA, 0}};
    cr_assert_eq(castor_cuda_device_count(), DOUBLE_DEVICES);
    cr_assert(castor_cuda_is_available());
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        castor_device *device = NULL;
        OK(castor_device_open(&device, cases[i].asked));
        cr_assert_str_eq(castor_device_name(device), cases[i].name);
        cr_assert_eq(castor_device_kind_of(device), cases[i].kind);
        cr_assert_eq(castor_device_index(device), cases[i].index);
        castor_device_close(device);
    }
}

Test(device, a_bad_name_differs_from_a_missing_device) {
    const char *bad[] = {
        "", "gpu", "CPU", "cpu:", "cuda:", "cuda:-1", "cuda:1x", "cuda:99999999999"};
    castor_device *device = NULL;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_refused(castor_device_open(&device, bad[i]), "unknown device");
    assert_refused(castor_device_open(&device, NULL), "no device");
    cr_assert_eq(castor_device_open(&device, "cuda:2"), CASTOR_DEVICE);
    cr_assert_null(device);
}

static void falls_back_to_the_cpu(const char *fault, int shown) {
    setenv("CUDA_DOUBLE_FAULT", fault, 1);
    castor_device *device = NULL;
    cr_assert_eq(castor_cuda_device_count(), shown);
    cr_assert_not(castor_cuda_is_available());
    cr_assert_str_not_empty(castor_error());
    cr_assert_eq(castor_device_open(&device, "cuda"), CASTOR_DEVICE);
    OK(castor_cuda_if_available(&device));
    cr_assert_eq(castor_device_kind_of(device), CASTOR_CPU);
    castor_device_close(device);
}

Test(device, no_driver_is_an_answer) {
    falls_back_to_the_cpu("no-driver", 0);
}

Test(device, a_gpu_that_computes_wrongly_is_passed_over) {
    falls_back_to_the_cpu("wrong-kernel", DOUBLE_DEVICES);
}

Test(device, a_tensor_keeps_its_device_open) {
    castor_device *device = NULL;
    OK(castor_device_open(&device, "cuda"));
    castor_tensor *x = counting(5, SHAPE(2), device);
    castor_device_close(device);
    HOLDS(x, 5, 6);
    castor_tensor_free(x);
    cr_assert_eq(double_counts_now().held_bytes, 0);
}

Test(device, empty_and_set_copy_nothing_across_the_bus) {
    castor_device *gpu = NULL;
    OK(castor_device_open(&gpu, "cuda"));
    castor_tensor *source = counting(1, SHAPE(4), gpu), *x = NULL;
    double_counts before = double_counts_now();
    OK(castor_tensor_empty(&x, SHAPE(4), gpu));
    OK(castor_tensor_set_(x, source));
    double_counts after = double_counts_now();
    cr_assert_eq(after.allocations, before.allocations + 1);
    cr_assert_eq(after.bytes_to_device, before.bytes_to_device);
    cr_assert_eq(after.bytes_to_host, before.bytes_to_host);
    HOLDS(x, 1, 2, 3, 4);
    castor_tensor_free(x);
    castor_tensor_free(source);
    castor_device_close(gpu);
}

ON_EACH_DEVICE(move, views_follow_their_storage) {
    const char *route[] = {"cuda:0", "cuda:1", "cpu", "cpu"};
    castor_tensor *x = counting(0, SHAPE(2, 3), device), *column = NULL, *copy = NULL;
    OK(castor_tensor_slice(&column, x, 1, 1, 2, 1));
    for (uint64_t i = 0; i < COUNT_OF(route); i++) {
        castor_device *next = NULL;
        OK(castor_device_open(&next, route[i]));
        OK(castor_tensor_fill_(column, 10 + i));
        OK(castor_tensor_to(&copy, column, next));
        OK(castor_tensor_to_(column, next));
        castor_device_close(next);
        cr_assert_str_eq(castor_device_name(castor_tensor_device(x)), route[i]);
        HOLDS(x, 0, 10 + i, 2, 3, 10 + i, 5);
        OK(castor_tensor_fill_(column, 0));
        HOLDS(copy, 10 + i, 10 + i);
        castor_tensor_free(copy);
    }
    castor_tensor_free(x);
    castor_tensor_free(column);
}

Test(device, a_move_with_no_room_changes_nothing) {
    castor_device *cpu = NULL, *gpu = NULL;
    OK(castor_device_open(&cpu, "cpu"));
    OK(castor_device_open(&gpu, "cuda"));
    castor_tensor *x = counting(1, SHAPE(2), cpu), *huge = NULL, *copy = NULL;
    OK(castor_tensor_expand(&huge, x, SHAPE(CASTOR_MAX_ELEMENTS / 2, 2)));
    cr_assert_eq(castor_tensor_to(&copy, huge, gpu), CASTOR_NO_MEMORY);
    cr_assert_null(copy);
    HOLDS(x, 1, 2);
    OK(castor_tensor_to(&copy, x, gpu));
    assert_refused(castor_tensor_set_(x, copy), "on cpu from one on cuda:0");
    castor_tensor_free(copy);
    castor_tensor_free(huge);
    castor_tensor_free(x);
    castor_device_close(cpu);
    castor_device_close(gpu);
}
