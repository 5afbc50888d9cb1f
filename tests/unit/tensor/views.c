/* Views share storage, and set_ writes through any of them without moving it. */
#include "base/util.h"
#include "tests/support/backend_pair.h"
#include "tests/unit/tensor/fixture.h"

static void free_all(castor_tensor *const *tensors) {
    while (*tensors)
        castor_tensor_free(*tensors++);
}
#define FREE(...) free_all((castor_tensor *[]){__VA_ARGS__, NULL})

ON_EACH_DEVICE(views, read_the_right_words) {
    castor_tensor *x = counting(0, SHAPE(2, 3), device), *flat, *turned, *odd, *wide, *none;
    OK(castor_tensor_view(&flat, x, SHAPE(-1)));
    OK(castor_tensor_transpose(&turned, x, 0, -1));
    OK(castor_tensor_slice(&odd, flat, 0, 1, 6, 2));
    OK(castor_tensor_expand(&wide, odd, SHAPE(2, 3)));
    OK(castor_tensor_slice(&none, x, 1, 3, 3, 1));
    castor_tensor_free(x);
    HOLDS(turned, 0, 3, 1, 4, 2, 5);
    HOLDS(wide, 1, 3, 5, 1, 3, 5);
    OK(castor_tensor_fill_(none, 9));
    HOLDS(flat, 0, 1, 2, 3, 4, 5);
    cr_assert(castor_tensor_is_contiguous(flat) && !castor_tensor_is_contiguous(turned));
    cr_assert_eq(device_allocations(device), device->queue->host_memory ? 1 : 2);
    FREE(flat, turned, odd, wide, none);
}

ON_EACH_DEVICE(views, bad_calls_are_refused_and_change_nothing) {
    castor_tensor *x = counting(0, SHAPE(2, 3), device), *turned, *row, *wide, *out = NULL;
    uint64_t words[6] = {0};
    OK(castor_tensor_transpose(&turned, x, 0, 1));
    OK(castor_tensor_slice(&row, x, 0, 0, 1, INT64_MAX));
    OK(castor_tensor_expand(&wide, row, SHAPE(2, 3)));
    assert_refused(castor_tensor_empty(&out, SHAPE(2, -1), device), "negative size");
    assert_refused(castor_tensor_empty(&out, SHAPE(INT64_MAX, INT64_MAX), device), "2^32 elements");
    assert_refused(castor_tensor_from_values(&out, words, 5, SHAPE(2, 3), device),
                   "6 words, not 5");
    assert_refused(castor_tensor_read(words, 5, x), "6 words, not 5");
    assert_refused(castor_tensor_view(&out, x, SHAPE(4, -1)), "cannot be viewed");
    assert_refused(castor_tensor_view(&out, x, SHAPE(-1, -1)), "cannot be viewed");
    assert_refused(castor_tensor_view(&out, turned, SHAPE(6)), "contiguous");
    assert_refused(castor_tensor_transpose(&out, x, 0, 2), "no axis 2");
    assert_refused(castor_tensor_permute(&out, x, (int[]){1, -1}, 2), "twice");
    assert_refused(castor_tensor_slice(&out, x, 1, 0, 4, 1), "does not fit");
    assert_refused(castor_tensor_slice(&out, x, 1, 0, 3, 0), "does not fit");
    assert_refused(castor_tensor_expand(&out, x, SHAPE(3)), "does not broadcast");
    assert_refused(castor_tensor_set_(x, turned), "shape [2, 3] from one of shape [3, 2]");
    assert_refused(castor_tensor_set_(wide, x), "cannot be written");
    assert_refused(castor_tensor_fill_(wide, 7), "cannot be written");
    cr_assert_null(out);
    HOLDS(x, 0, 1, 2, 3, 4, 5);
    FREE(x, turned, row, wide);
}

ON_EACH_DEVICE(set, keeps_the_address_and_allocates_nothing) {
    castor_tensor *x = counting(0, SHAPE(2, 2), device), *y = counting(10, SHAPE(2, 2), device);
    castor_tensor *turned, *last;
    OK(castor_tensor_transpose(&turned, x, 0, 1));
    OK(castor_tensor_slice(&last, x, 0, 1, 2, 1));
    const void *address = castor_tensor_address(x);
    OK(castor_tensor_set_(x, turned));
    uint64_t allocations = device_allocations(device);
    for (int i = 0; i < 100; i++) {
        OK(castor_tensor_set_(x, y));
        HOLDS(last, 12, 13);
        OK(castor_tensor_set_(x, x));
        OK(castor_tensor_set_(x, turned));
        HOLDS(last, 11, 13);
    }
    cr_assert_eq(castor_tensor_address(x), address);
    cr_assert_eq(device_allocations(device), allocations);
    FREE(x, y, turned, last);
}

enum { SIDE = 24, OVERLAP_CASES = 200 };

/* A random `rows` by `columns` view of a square: sliced along both axes, and perhaps transposed. */
static castor_tensor *random_window(backend_pair *random, const castor_tensor *square, int64_t rows,
                                    int64_t columns) {
    castor_tensor *view = NULL, *wider = NULL;
    OK(castor_tensor_transpose(&view, square, 0, (int)pair_between(random, 0, 1)));
    for (int axis = 0; axis < 2; axis++) {
        int64_t count = axis ? columns : rows, step = pair_between(random, 1, SIDE / count);
        int64_t span = (count - 1) * step + 1, start = pair_between(random, 0, SIDE - span);
        wider = view;
        OK(castor_tensor_slice(&view, wider, axis, start, start + span, step));
        castor_tensor_free(wider);
    }
    return view;
}

/* Each word starts as its own position, so reading a view lists the positions that it names. */
ON_EACH_DEVICE(set, any_overlap_reads_before_it_writes) {
    backend_pair random = {.random = 7};
    uint64_t to[SIDE * SIDE], from[SIDE * SIDE], expected[SIDE * SIDE];
    for (int run = 0; run < OVERLAP_CASES; run++) {
        int64_t rows = pair_between(&random, 1, SIDE), columns = pair_between(&random, 1, SIDE);
        size_t count = (size_t)(rows * columns);
        castor_tensor *x = counting(0, SHAPE(SIDE, SIDE), device);
        castor_tensor *target = random_window(&random, x, rows, columns);
        castor_tensor *source = random_window(&random, x, rows, columns);
        OK(castor_tensor_read(expected, COUNT_OF(expected), x));
        OK(castor_tensor_read(to, count, target));
        OK(castor_tensor_read(from, count, source));
        for (size_t i = 0; i < count; i++)
            expected[to[i]] = from[i];
        OK(castor_tensor_set_(target, source));
        assert_holds(x, expected, COUNT_OF(expected));
        FREE(x, target, source);
    }
}
