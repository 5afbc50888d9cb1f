/* Holding a job's outputs against float64. */
#include <string.h>

#include "build.h"

TestSuite(outputs, .timeout = 60);

/* Rows enough for the check to take them in two slices. */
enum { ROWS = 5, WIDTH = 1 << 19 };

Test(outputs, one_wrong_element_in_any_slice_is_refused) {
    graph_edge *x = NULL;
    graph *g = start_graph(&x, SHAPE(CASTOR_FREE, WIDTH));
    castor_model *model = finish_model(g, APPLY(g, "Neg", x));
    castor_array input, output;
    SUCCEEDS(castor_array_zeros(&input, CASTOR_FLOAT32, SHAPE(ROWS, WIDTH)));
    SUCCEEDS(castor_array_zeros(&output, CASTOR_FLOAT32, SHAPE(ROWS, WIDTH)));
    for (int i = 0; i < ROWS * WIDTH; i++)
        output.values[i] = -(input.values[i] = (double)i / (ROWS * WIDTH));
    output.values[ROWS * WIDTH - 1] += 0.0015;
    SUCCEEDS(castor_model_check_outputs(model, &input, 1, &output));
    output.values[ROWS * WIDTH - 1] += 0.001;
    cr_expect_eq(castor_model_check_outputs(model, &input, 1, &output), CASTOR_INVALID);
    cr_expect(strstr(castor_error(), "came out too far"), "%s", castor_error());
    castor_array_free(&input);
    castor_array_free(&output);
    castor_model_free(model);
}
