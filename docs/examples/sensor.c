/* Scores a sensor's readings one at a time, with a GRU whose memory stays with the parties.
 *     castor model put pump gru.onnx --keep next_h=h
 *     build/examples/sensor cluster.ini my.key pump readings.csv
 * The model takes one reading, [1, 1, channels], and its first output is the score. */
#include <castor/castor.h>
#include <stdio.h>

static castor_status score_rows(castor_stream *stream, const castor_array *table) {
    int64_t channels = table->shape.dims[1];
    for (int64_t row = 0; row < table->shape.dims[0]; row++) {
        castor_array reading = {
            CASTOR_FLOAT32, {3, {1, 1, channels}}, table->values + row * channels};
        castor_result *result = NULL;
        castor_status status = castor_stream_step(&result, stream, &reading, 1);
        if (status != CASTOR_OK)
            return status;
        printf("%.5f\n", result->outputs[0].values[0]);
        castor_result_free(result);
    }
    return CASTOR_OK;
}

int main(int argc, char **argv) {
    if (argc != 5) {
        fprintf(stderr, "usage: %s CLUSTER KEY NAME READINGS.csv\n", argv[0]);
        return 2;
    }
    castor_client *client = NULL;
    castor_stream *stream = NULL;
    castor_array table = {0};
    const castor_shape matrix = {2, {CASTOR_FREE, CASTOR_FREE}};

    /* CASTOR_OK is 0, so the first failure ends the chain. */
    bool failed = castor_input_read(&table, NULL, argv[4], CASTOR_FLOAT32, &matrix) ||
                  castor_client_open(&client, argv[1], argv[2]) ||
                  castor_stream_open(&stream, client, argv[3], NULL) || score_rows(stream, &table);
    if (failed)
        fprintf(stderr, "%s\n", castor_error());
    castor_stream_close(stream);
    castor_client_close(client);
    castor_array_free(&table);
    return failed;
}
