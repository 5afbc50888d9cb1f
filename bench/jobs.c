/* Times one-row jobs on a local cluster, over kept connections and over new ones. The two kinds
 * take turns, so that a busy machine slows both alike. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "castor/castor.h"

enum { TURNS = 10, JOBS_A_TURN = 100, MAX_INPUTS = 16 };

typedef struct {
    castor_local *cluster;
    castor_array inputs[MAX_INPUTS];
    size_t input_count;
    uint64_t rounds;
} workload;

static void must(castor_status status) {
    if (status != CASTOR_OK) {
        (void)fprintf(stderr, "jobs-bench: %s\n", castor_error());
        exit(1);
    }
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Zeros, with 1 for every free size. A job's cost does not depend on its values. */
static void make_inputs(workload *self, const castor_model *model) {
    for (; self->input_count < castor_model_input_count(model) && self->input_count < MAX_INPUTS;
         self->input_count++) {
        const castor_port *port = castor_model_input(model, self->input_count);
        castor_shape shape = port->shape;
        for (int axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = shape.dims[axis] == CASTOR_FREE ? 1 : shape.dims[axis];
        must(castor_array_zeros(&self->inputs[self->input_count], port->dtype, &shape));
    }
}

static double time_turn(workload *self, castor_client *client, bool keep) {
    castor_client_keep_connections(client, keep);
    double start = now();
    for (int job = 0; job < JOBS_A_TURN; job++) {
        castor_result *result = NULL;
        must(castor_client_run(&result, client, "model", self->inputs, self->input_count, NULL));
        self->rounds = result->rounds;
        castor_result_free(result);
    }
    return now() - start;
}

int main(int count, char **arguments) {
    if (count != 3 || !arguments[2][0]) {
        (void)fprintf(stderr, "usage: make jobs-bench MODEL=FILE.onnx\n");
        return 2;
    }
    workload self = {0};
    castor_model *model = NULL;
    castor_client *client = NULL;
    must(castor_model_load(&model, arguments[2], 0, 0));
    make_inputs(&self, model);
    must(castor_local_start(&self.cluster, arguments[1], 2, (const char *[]){"cpu"}, 1));
    must(castor_client_open_local(&client, self.cluster));
    must(castor_client_put(client, "model", model));

    double kept = 0, fresh = 0, jobs = TURNS * JOBS_A_TURN;
    for (int turn = 0; turn < TURNS; turn++) {
        kept += time_turn(&self, client, true);
        fresh += time_turn(&self, client, false);
    }
    printf("%.0f jobs of %llu rounds, each way\n", jobs, (unsigned long long)self.rounds);
    printf("kept connections: %6.3f s, %5.0f jobs a second\n", kept, jobs / kept);
    printf("new connections:  %6.3f s, %5.0f jobs a second\n", fresh, jobs / fresh);
    printf("ratio: %.3f\n", kept / fresh);

    castor_client_close(client);
    castor_local_stop(self.cluster);
    for (size_t i = 0; i < self.input_count; i++)
        castor_array_free(&self.inputs[i]);
    castor_model_free(model);
    return 0;
}
