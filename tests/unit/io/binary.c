#include <math.h>
#include <string.h>

#include "base/file.h"
#include "base/util.h"
#include "io/elements.h"
#include "io/npy.h"
#include "io/tensor_proto.h"
#include "scratch.h"

SCRATCH_SUITE(binary);

static castor_status decode(castor_array *out, const char *header, const void *data, size_t size) {
    unsigned char bytes[400] = "\x93NUMPY\x01";
    bytes[8] = (unsigned char)strlen(header);
    memcpy(stpcpy((char *)bytes + 10, header), data, size);
    return npy_decode(out, bytes, 10 + strlen(header) + size);
}

Test(binary, npy_headers_are_read_as_python_reads_them) {
    castor_array got;
    decode(&got, "{ \"shape\" : (2L, 2L,), 'fortran_order':True,'descr':'>i2'}",
           "\0\1\0\2\1\0\xff\xff", 8);
    expect_array(&got, SHAPE(2, 2), (double[]){1, 256, 2, -1}, "a loose header");
}

Test(binary, bad_npy_files_are_refused_before_any_allocation) {
    static const char *const cases[][3] = {
        {"'<f4'", "(3,)", "is cut off: float32 [3] takes 12 bytes, but 8 follow"},
        {"'<f4'", "(1,)", "more than one array"},
        {"'<f8'", "(200000000,)", "is cut off"},
        {"'|u1'", "(65536, 65536)", "over the limit"},
        {"'|u1'", "(99999999999999999999999, 99999999999999999999999)", "over the limit"},
        {"'|u1'", "(1,1,1,1,1,1,1,1,1,1,8)", "more axes"},
        {"'<f4'", "(-2,)", "damaged"},
        {"'<f4'", "(1 2)", "damaged"},
        {"'<c8'", "(1,)", "complex"},
        {"'|O'", "(1,)", "Python objects"},
        {"'<f3'", "(1,)", "'<f3'"},
        {"''", "(1,)", "another type"},
        {"[('a', '<f8')]", "(1,)", "records"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char header[200];
        snprintf(header, sizeof header, "{'descr': %s, 'fortran_order': False, 'shape': %s, }",
                 cases[i][0], cases[i][1]);
        castor_array got;
        expect_refusal(decode(&got, header, "12345678", 8), cases[i][2], header);
        cr_expect_null(got.values);
    }
}

static void write_array(const char *path, const castor_array *array) {
    castor_files *files = NULL;
    cr_assert(castor_files_create(&files) == CASTOR_OK &&
              castor_files_add_array(files, path, array) == CASTOR_OK &&
              castor_files_commit(files) == CASTOR_OK);
    castor_files_free(files);
}

Test(binary, every_type_survives_a_file_and_no_part_of_one_passes) {
    double values[] = {1, 0, 0, 1, 1, 1};
    for (castor_dtype dtype = CASTOR_FLOAT32; castor_dtype_name(dtype); dtype++) {
        if (dtype == CASTOR_TEXT)
            continue;
        write_array("a.npy", &(castor_array){dtype, *SHAPE(3, 2), values});
        castor_array got;
        castor_array_read(&got, "a.npy");
        cr_expect_eq(got.dtype, dtype);
        expect_array(&got, SHAPE(3, 2), values, castor_dtype_name(dtype));
        file_bytes file;
        cr_assert_eq(file_load(&file, "a.npy", 1000), CASTOR_OK);
        for (size_t size = 0; size < file.size; size++)
            cr_expect_eq(npy_decode(&got, file.data, size), CASTOR_INVALID);
        file_unload(&file);
    }
}

Test(binary, text_is_as_wide_as_its_longest_string) {
    write_array("a.npy", &(castor_array){CASTOR_TEXT, *SHAPE(2, 4),
                                         (double[]){'n', 'o', 0, 0, 233, 0, 0, 0}});
    file_bytes file;
    cr_assert_eq(file_load(&file, "a.npy", 1000), CASTOR_OK);
    const char header[] = "{'descr': '<U2', 'fortran_order': False, 'shape': (2,), }";
    cr_assert_eq(file.size, 128 + 16);
    cr_expect_arr_eq(file.data + 10, header, strlen(header));
    cr_expect_arr_eq(file.data + 128, ((uint32_t[]){'n', 'o', 233, 0}), 16);
    file_unload(&file);
}

Test(binary, every_half_survives_and_midpoints_round_to_even) {
    for (uint16_t bits = 0; bits < 0x7c00; bits++) {
        double pair[2];
        elements_decode(pair, (uint16_t[]){bits, bits + 1}, 2, CASTOR_FLOAT16);
        uint16_t again[2];
        elements_encode(again, (double[]){-pair[0], (pair[0] + pair[1]) / 2}, 2, CASTOR_FLOAT16);
        if (again[0] != (bits | 0x8000) || again[1] != bits + bits % 2)
            cr_assert_fail("%04x became %04x and %04x", bits, again[0], again[1]);
    }
}

Test(binary, arrays_are_fitted_to_an_input_or_refused) {
    double values[] = {1, 2, 300, 0.1};
    write_array("a.npy", &(castor_array){CASTOR_FLOAT64, *SHAPE(4, 1), values});
    castor_array got;
    castor_input_read(&got, NULL, "a.npy", CASTOR_FLOAT32, SHAPE(-1, 4, 1));
    expect_array(&got, SHAPE(1, 4, 1), (double[]){1, 2, 300, 0.1f}, "one sample");
    expect_refusal(castor_input_read(&got, NULL, "a.npy", CASTOR_FLOAT32, SHAPE(-1, 4)),
                   "expected shape [?, 4], found [4, 1], which looks transposed", "a column");
    expect_refusal(castor_input_read(&got, NULL, "a.npy", CASTOR_INT64, NULL),
                   "expected int64, found float64 with a value at [3, 0]", "a fraction");
    expect_refusal(castor_input_read(&got, NULL, "a.npy", CASTOR_UINT8, NULL), "at [2, 0]", "300");
}

static castor_status decode_tensor(castor_array *out, TensorProto *tensor, int type,
                                   int64_t count) {
    tensor->has_data_type = true;
    tensor->data_type = type;
    tensor->n_dims = 1;
    tensor->dims = &count;
    unsigned char bytes[100];
    size_t size = tensor_proto__pack(tensor, bytes);
    tensor->dims = NULL;
    return tensor_proto_decode(out, bytes, size);
}

Test(binary, onnx_tensors_are_the_same_raw_or_listed) {
    static const struct {
        int type;
        int32_t listed[2];
        size_t unit_bytes, units;
        double values[2];
    } cases[] = {
        {CASTOR_INT8, {-3, 7}, 1, 2, {-3, 7}},
        {CASTOR_FLOAT16, {0x3e00, 0x8001}, 2, 2, {1.5, -0x1p-24}},
        {16, {0x3fc0, 0xc000}, 2, 2, {1.5, -2}},
        {17, {0x7e, 0x81}, 1, 2, {448, -0x1p-9}},
        {18, {0x7f, 0x81}, 1, 2, {240, -0x1p-10}},
        {19, {0x7b, 0xfc}, 1, 2, {57344, -INFINITY}},
        {20, {0x7f, 0x01}, 1, 2, {57344, 0x1p-17}},
        {21, {0x9f}, 1, 1, {15, 9}},
        {22, {0x7e}, 1, 1, {-2, 7}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        TensorProto listed = TENSOR_PROTO__INIT, raw = TENSOR_PROTO__INIT;
        listed.n_int32_data = cases[i].units;
        listed.int32_data = (int32_t *)cases[i].listed;
        uint8_t bytes[4];
        for (size_t unit = 0; unit < cases[i].units; unit++)
            memcpy(bytes + unit * cases[i].unit_bytes, &cases[i].listed[unit], cases[i].unit_bytes);
        raw.has_raw_data = true;
        raw.raw_data = (ProtobufCBinaryData){cases[i].units * cases[i].unit_bytes, bytes};

        castor_array got;
        decode_tensor(&got, &listed, cases[i].type, 2);
        expect_array(&got, SHAPE(2), cases[i].values, "listed");
        decode_tensor(&got, &raw, cases[i].type, 2);
        expect_array(&got, SHAPE(2), cases[i].values, "raw");
        expect_refusal(decode_tensor(&got, &raw, cases[i].type, 1 << 28), "but it holds", "raw");
        expect_refusal(decode_tensor(&got, &listed, cases[i].type, 3), "but it holds", "listed");
        expect_refusal(decode_tensor(&got, &listed, 14, 2), "type 14", "complex");
    }
}
