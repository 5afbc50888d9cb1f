#include <string.h>

#include "base/util.h"
#include "scratch.h"

SCRATCH_SUITE(sheet);

static char note[CASTOR_NOTE_BYTES];

static castor_status read_text(castor_array *out, const char *text, const castor_shape *declared) {
    return castor_input_read(out, note, scratch_file("in.CSV", text, strlen(text)), CASTOR_FLOAT64,
                             declared);
}

static void expect_sheet(const char *text, const castor_shape *declared, const castor_shape *shape,
                         const double *values) {
    castor_array got;
    read_text(&got, text, declared);
    expect_array(&got, shape, values, text);
}

static void expect_bad_sheet(const char *text, const castor_shape *declared, const char *words) {
    castor_array got;
    expect_refusal(read_text(&got, text, declared), words, text);
    cr_expect_null(got.values);
    castor_array_free(&got);
}

Test(sheet, every_export_gives_the_same_numbers) {
    static const char *const exports[] = {
        "1.5,-2,3\n4,0.25,1200\n",
        "1.5,-2,3\n4,0.25,1200",
        "a,b,c\r\n1.5,-2,3\r\n4,0.25,1200\r\n",
        "a,b,c\r1.5,-2,3\r4,0.25,1200\r",
        "\357\273\2771.5,-2,3\n4,0.25,1200\n",
        "\"a, or \"\"A\"\"\",\"b\nc\",\"d;e\"\n\"1.5\",\"-2\",\"3\"\n\"4\",\"0.25\",\"1200\"\n",
        "mass, kg;b;c\n1,5;-2;3\n4;0,25;1200\n",
        "1,5;-2;3\n4;0,25;1.200,00\n",
        "1,5;-2;3\n4;0,25;1\302\240200\n",
        "\"1,5\",-2,3\n4,\"0,25\",1200\n",
        "1.5,-2,3\n4,0.25,\"1,200.00\"\n",
        "sep=;\r\n1.5;-2;3\r\n4;0.25;1200\r\n",
        "a\tb\tc\n1.5\t-2\t3\n4\t.25\t1.2E+03\n",
        "a|b|c\n1.5|-2|3\n4|0.25|1200\n",
        " 1.5 , \342\210\2222, +3.\n4, 2.5e-1, 1200\n",
        "Patients; spring 2024\n\na,b,c\n1.5,-2,3\n4,0.25,1200\n",
        "A 5\" disk,,\nby us,,\n,,\na,b,c\n1.5,-2,3\n,,\n\n4,0.25,1200\n,,\n",
        "North, south, east\n\na,b,c\n1.5,-2,3\n4,0.25,1200\n",
        "2024\na,b,c\n1.5,-2,3\n4,0.25,1200\n",
        "Report\n1.5,-2,3\n4,0.25,1200\n",
        "# made by a program, run 7\n# a,b,c\n1.5,-2,3\n4,0.25,1200\n",
        ",a,b,c\n0,1.5,-2,3\n1,4,0.25,1200\n",
        ",a,b,c\nAnn,1.5,-2,3\nBob,4,0.25,1200\n",
        ",0,1,2\n7,1.5,-2,3\n3,4,0.25,1200\n",
        ",Unnamed: 0,a,b,c\n0,7,1.5,-2,3\n1,3,4,0.25,1200\n",
        ",,a,b,c,,\n,,1.5,-2,3,,\n,,4,0.25,1200,,\n",
        "1.5,-2,3,\n4,0.25,1200,\n",
        "1x1,1x2,1x3\n1.5,-2,3\n4,0.25,1200\n",
        "Gr\366\337e,,c\n1.5,-2,3\n4,0.25,1200\n",
        "1.500000e+00 -2.000000e+00 3.000000e+00\n4.000000e+00 2.500000e-01 1.200000e+03\n",
        "# made by a program, run 7\n# a b c\n  1.50  -2.00     3\n  4.00   0.25  1200 \n",
    };
    const double values[] = {1.5, -2, 3, 4, 0.25, 1200};
    for (size_t i = 0; i < COUNT_OF(exports); i++) {
        expect_sheet(exports[i], SHAPE(-1, 3), SHAPE(2, 3), values);
        expect_sheet(exports[i], NULL, SHAPE(2, 3), values);
    }
}

Test(sheet, what_is_broken_or_in_doubt_is_refused_by_row_and_column) {
    static const char *const cases[][2] = {
        {"1,2,3\n4,,6\n", "in.CSV: row 2, column 2: the cell is empty"},
        {"1,2,\n4,5,6\n", "row 1, column 3: the cell is empty"},
        {"1,2,\n", "row 1, column 3: the cell is empty"},
        {",2,3\n4,5,6\n", "row 1, column 1: the cell is empty"},
        {"a,b,c\r\n\r\n1,2,3\r\n4,5,\r\n", "row 4, column 3: the cell is empty"},
        {"1,two,3\n4,5,6\n", "row 1, column 2: expected a number, found 'two'"},
        {"one,two,3\n4,5,6\n", "row 1, column 1: expected a number"},
        {"NA,NA,NA\n4,5,6\n", "row 1, column 1: expected a number"},
        {"nan,nan,nan\n4,5,6\n", "row 1, column 1: expected a number"},
        {"a,b,c\nx,y,z\n4,5,6\n", "row 2, column 1: expected a number"},
        {"a,b,c\noops\n4,5,6\n", "row 2, column 1: expected a number"},
        {"1,2,3\na,b,c\n4,5,6\n", "row 2, column 1: expected a number"},
        {"1,2,3\n4,5,6\nTotal,7,9\n", "row 3, column 1: expected a number"},
        {"1,2,3\n4,inf,6\n", "row 2, column 2: expected a number"},
        {"1,2,3\n4,0x10,6\n", "row 2, column 2: expected a number"},
        {"1,2,3\n4,5%,6\n", "row 2, column 2: expected a number"},
        {"1,2,3\n4,1e999,6\n", "row 2, column 2: expected float64"},
        {"1,2,3\n4,5\n7,8,9\n", "row 2, column 3: the row is short"},
        {"1,2\n4,5,6\n7,8,9\n", "row 1, column 3: the row is short"},
        {"1\n4,5,6\n7,8,9\n", "row 1, column 2: the row is short"},
        {"a,b,c\n1,2\n", "row 2, column 3: the row is short"},
        {"1,2,3\n4,5,6,7\n7,8,9\n", "row 2, column 4: the row is longer"},
        {"a,b\n1,2,3\n", "row 2, column 3: the row is longer"},
        {"1,2,3\n4,\"5,6\n7,8,9\n", "row 2, column 2: a quote is not closed"},
        {"1,5;2;3\n4;5.5;6\n", "row 2, column 2: this number has a decimal point"},
        {"1;2;3\n4;1.234;6\n", "row 2, column 2: the point may mark"},
        {"1.5,2,3\n4,\"1,234\",6\n", "row 2, column 2: the comma may mark"},
        {"0,1,2\n0.5,3,4\n", "row 1, column 1: 0, 1, 2 and so on"},
        {"1,2\n3,4\n5,6\n", "transposed"},
        {"id,a,b,c\n7,1,2,3\n", "found 1 row of 4 columns; is one of them an id"},
        {",a,b\n0,1,2\n1,3,4\n", "found 2 rows of 2 columns"},
        {"a,b,c\n", "no rows of numbers"},
        {"\n\n", "no rows of numbers"},
        {"", "the file is empty"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_bad_sheet(cases[i][0], SHAPE(-1, 3), cases[i][1]);
}

Test(sheet, one_column) {
    const double values[] = {1.5, 2};
    expect_sheet("1.5\n2\n", SHAPE(-1, 1), SHAPE(2, 1), values);
    expect_sheet("dose\n1,5\n2,0\n", SHAPE(-1, 1), SHAPE(2, 1), values);
    expect_sheet(",dose\n0,1.5\n1,2\n", SHAPE(-1, 1), SHAPE(2, 1), values);
    expect_bad_sheet("1,5\n2,0\n", SHAPE(-1, 1), "2 columns");
    expect_bad_sheet("dose\nhigh\n2\n", SHAPE(-1, 1), "row 2, column 1");
    expect_bad_sheet("1.5x\n2\n", SHAPE(-1, 1), "row 1, column 1");
    expect_bad_sheet("1.5\n\"\"\n2\n", SHAPE(-1, 1), "row 2, column 1: the cell is empty");
}

Test(sheet, rows_take_the_shape_of_a_sample) {
    const double values[] = {1, 2, 3, 4, 5, 6};
    const char *row = "1,2,3,4,5,6\n", *matrix = "1,2,3\n4,5,6\n", *column = "1\n2\n3\n4\n5\n6\n";
    expect_sheet(row, SHAPE(-1, 1, 2, 3), SHAPE(1, 1, 2, 3), values);
    expect_sheet(matrix, SHAPE(-1, 1, 2, 3), SHAPE(1, 1, 2, 3), values);
    expect_sheet(row, SHAPE(1, -1, 2), SHAPE(1, 3, 2), values);
    expect_sheet(matrix, SHAPE(-1, -1), SHAPE(2, 3), values);
    expect_sheet(column, SHAPE(-1, 6), SHAPE(1, 6), values);
    expect_sheet(column, SHAPE(6), SHAPE(6), values);
    expect_sheet(row, SHAPE(-1), SHAPE(6), values);
    expect_sheet("1\n", SCALAR_SHAPE, SCALAR_SHAPE, values);
    expect_bad_sheet(matrix, SHAPE(1, 3), "for shape [1, 3], found 2 rows");
    expect_bad_sheet(row, SHAPE(-1, -1, -1), "use a .npy file");
}

Test(sheet, the_note_names_all_that_was_skipped) {
    const double values[] = {1, 2, 3, 4};
    expect_sheet("Title\n,a,b\n0,1,2\n\n1,3,4\n\n", NULL, SHAPE(2, 2), values);
    cr_expect_str_eq(note, "skipped 1 title row, 1 header row, 1 blank row, 1 unnamed column");
    expect_sheet("1,2\n3,4\n", NULL, SHAPE(2, 2), values);
    cr_expect_str_empty(note);
}

Test(sheet, cells_must_fit_the_type) {
    const char text[] = "1.0,TRUE\nFalse,2.5\n";
    castor_array got;
    scratch_file("in.tsv", text, strlen(text));
    expect_refusal(castor_input_read(&got, NULL, "in.tsv", CASTOR_INT64, NULL),
                   "row 2, column 2: expected int64", text);
    castor_input_read(&got, NULL, "in.tsv", CASTOR_FLOAT32, NULL);
    expect_array(&got, SHAPE(2, 2), (double[]){1, 1, 0, 2.5}, text);
}

Test(sheet, wide_characters_are_read_and_other_bytes_are_refused) {
    castor_array got;
    castor_array_read(&got, scratch_file("in.txt", "\xff\xfe\x31\0\n\0", 6));
    expect_array(&got, SHAPE(1, 1), (double[]){1}, "UTF-16");
    castor_array_read(&got, scratch_file("in.txt", "\xfe\xff\0\x32\0\n", 6));
    expect_array(&got, SHAPE(1, 1), (double[]){2}, "UTF-16, big end first");
    castor_array_read(&got, scratch_file("in.txt", "3\0\n\0", 4));
    expect_array(&got, SHAPE(1, 1), (double[]){3}, "UTF-16 with no mark");
    castor_array_read(&got, scratch_file("in.txt", "\xff\xfe\0\0\x34\0\0\0", 8));
    expect_array(&got, SHAPE(1, 1), (double[]){4}, "UTF-32");
    expect_refusal(castor_array_read(&got, scratch_file("in.txt", "PK\3\4\0", 5)), "CSV UTF-8",
                   "zip");
}
