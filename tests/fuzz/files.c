/* The other files that users hand in: a table, a .pb tensor and a cluster file. */
#include <string.h>

#include "base/shape.h"
#include "cluster/cluster.h"
#include "io/table/table.h"
#include "io/tensor_proto.h"
#include "support/fuzz.h"

/* As one matrix, and as named columns of several kinds with an id. */
static void read_as_table(const uint8_t *data, size_t size) {
    static const char *const names[] = {"a", "b", "c"};
    static const bool takes_missing[] = {true, false};
    const castor_shape *declared = SHAPE(-1, (int64_t)(size % 4));
    const table_target targets[] = {
        {"x", size % 3 ? CASTOR_FLOAT32 : CASTOR_INT64, size % 4 ? declared : NULL,
         .columns = size % 4},
        {"ab", CASTOR_FLOAT64, NULL, 2, names, .takes_missing = takes_missing},
        {"c", CASTOR_TEXT, SHAPE(-1), 1, names + 2, .name_is_hint = size % 2,
         .optional = size % 5}};
    static const size_t spans[][2] = {{0, 1}, {1, 2}, {2, 1}, {0, 3}};
    unsigned char *copy = malloc(size + 1);
    castor_table *table = NULL;
    if (!copy || table_open(&table, &(file_bytes){memcpy(copy, data, size), size, false}, "t.csv"))
        return;
    for (size_t i = 0; i < 2 * sizeof spans / sizeof *spans; i++) {
        table_batch *batch = NULL;
        (void)table_fill(&batch, table, targets + spans[i / 2][0], spans[i / 2][1],
                         i % 2 ? "a" : NULL);
        castor_batch_free((castor_batch *)batch);
    }
    castor_table_free(table);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    read_as_table(data, size);

    castor_array tensor;
    if (tensor_proto_decode(&tensor, data, size) == CASTOR_OK)
        castor_array_free(&tensor);

    char *terminated = strndup((const char *)data, size);
    cluster_file *cluster = NULL;
    (void)cluster_parse(&cluster, terminated, "cluster.ini");
    cluster_free(cluster);
    free(terminated);
    return 0;
}
