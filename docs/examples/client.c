/* Stores a model on a running cluster, and runs it on one input file.
 *     build/examples/client cluster.ini admin.key docs/demo/model.onnx docs/demo/images.npy */
#include <castor/castor.h>
#include <stdio.h>

int main(int argc, char **argv) {
    if (argc != 5) {
        fprintf(stderr, "usage: %s CLUSTER KEY MODEL.onnx INPUT\n", argv[0]);
        return 2;
    }
    castor_client *client = NULL;
    castor_model *model = NULL;
    castor_array input = {0};
    castor_result *result = NULL;

    /* CASTOR_OK is 0, so the first failure ends the chain. */
    bool failed = castor_client_open(&client, argv[1], argv[2]) ||
                  castor_model_load(&model, argv[3], 0, 0) || castor_array_read(&input, argv[4]) ||
                  castor_client_put(client, "example", model) ||
                  castor_client_run(&result, client, "example", &input, 1, NULL);
    if (failed) {
        fprintf(stderr, "%s\n", castor_error());
    } else {
        const castor_array *output = &result->outputs[0];
        for (int64_t i = 0; i < castor_shape_count(&output->shape); i++)
            printf("%.5f\n", output->values[i]);
    }
    castor_result_free(result);
    castor_array_free(&input);
    castor_model_free(model);
    castor_client_close(client);
    return failed;
}
