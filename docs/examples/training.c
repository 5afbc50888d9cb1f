/* Linear regression on party 0's features and party 1's outcomes. Only party 0 learns the model.
 *     scripts/run_parties.py build/examples/training */
#include <castor/castor.h>
#include <stdio.h>

enum { ROWS = 32, STEPS = 150 };

static castor_status train(castor_session *session) {
    /* Made-up data, in which y = 2 a - 3 b + 0.5. Each party would read its own from a file. */
    double features[ROWS][2], outcomes[ROWS];
    for (int row = 0; row < ROWS; row++) {
        features[row][0] = row % 5 - 2.0;
        features[row][1] = row % 3 - 1.0;
        outcomes[row] = 2 * features[row][0] - 3 * features[row][1] + 0.5;
    }
    castor_share *x = castor_input(session, 0, CASTOR_FLOAT64, CASTOR_SHAPE(ROWS, 2), features[0]);
    castor_share *y = castor_input(session, 1, CASTOR_FLOAT64, CASTOR_SHAPE(ROWS), outcomes);

    castor_module *model = NULL;
    castor_sgd *sgd = NULL;
    castor_module_create(&model, session);
    castor_share *all =
        castor_parameter(model, castor_empty(session, CASTOR_FLOAT64, CASTOR_SHAPE(3)));
    castor_share *weights = castor_slice(all, 0, 0, 2, 1), *bias = castor_select(all, 0, 2);
    castor_status status = castor_sgd_create(&sgd, model, 0.05, 0.8);

    for (int step = 0; step < STEPS && status == CASTOR_OK; step++) {
        castor_scope scope = castor_scope_begin(session);
        castor_share *error = castor_sub(castor_add(castor_matmul(x, weights), bias), y);
        status = castor_backward(castor_mean(castor_mul(error, error), 0));
        if (status == CASTOR_OK)
            status = castor_sgd_step(sgd); /* in place, so both views see the new values */
        if (status == CASTOR_OK)
            status = castor_module_zero_grad(model);
        castor_scope_end(session, scope);
    }

    castor_array fit = {0};
    if (status == CASTOR_OK)
        status = castor_open(&fit, all, 0);
    if (fit.values)
        printf("y = %.2f a %+.2f b %+.2f\n", fit.values[0], fit.values[1], fit.values[2]);
    castor_array_free(&fit);
    return status;
}

int main(void) {
    castor_session *session = NULL;
    castor_status status = castor_session_open(&session, NULL, NULL, NULL);
    if (status == CASTOR_OK)
        status = train(session);
    if (castor_session_close(session) == CASTOR_OK && status == CASTOR_OK)
        return 0;
    fprintf(stderr, "%s\n", castor_error());
    return 1;
}
