/* The other files that users hand in: a table, a .pb tensor and a cluster file. */
#include <string.h>

#include "cluster/cluster.h"
#include "io/table/sheet.h"
#include "io/tensor_proto.h"
#include "support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    size_t columns = size % 4;
    delimited text;
    sheet table;
    if (delimited_open(&text, data, size, columns) == CASTOR_OK &&
        sheet_decode(&table, &text, size % 3 ? CASTOR_FLOAT32 : CASTOR_INT64, columns) ==
            CASTOR_OK) {
        char note[CASTOR_NOTE_BYTES];
        sheet_describe(note, &table);
        castor_array_free(&table.matrix);
    }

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
