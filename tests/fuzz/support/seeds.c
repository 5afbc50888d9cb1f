/* Turns ONNX files into first inputs for the onnx, graph, plan and control targets.
 *     seeds CORPUS MODEL... */
#include <limits.h>
#include <string.h>

#include "base/file.h"
#include "cluster/message.h"
#include "lower.h"
#include "store/model_file.h"

enum { MAX_SEED_BYTES = 32 << 10, ADMIN = 3, CLIENT = 4 };

static const char *corpus;

static void save(const char *target, int number, const void *data, size_t size) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s/seed-%d", corpus, target, number);
    FILE *file = data && size <= MAX_SEED_BYTES ? fopen(path, "w") : NULL;
    if (file)
        REQUIRE(fwrite(data, 1, size, file) == size && fclose(file) == 0);
}

static void add_piece(FILE *script, int kind, const void *data, size_t size) {
    fprintf(script, PIECE_MARK "%c", kind);
    fwrite(data, 1, size, script);
}

static void add_message(FILE *script, const Wire__Message *message) {
    uint8_t packed[256];
    add_piece(script, PIECE_MESSAGE, packed, wire__message__pack(message, packed));
}

static void add_call(FILE *script, int caller, const Wire__Message *first) {
    add_piece(script, PIECE_CALLER + caller, "", 0);
    add_message(script, first);
}

static const uint8_t zeros[MAX_SEED_BYTES];

static void add_upload(FILE *script, const castor_model *model, const uint8_t *graph, size_t size) {
    Wire__Put put = WIRE__PUT__INIT;
    put.name = "m";
    put.nonce = message_bytes(zeros, NONCE_BYTES);
    put.weight_count = (uint32_t)model->weight_count;
    put.graph_bytes = size;
    for (size_t i = 0; i < model->weight_count; i++)
        put.parameters += (uint64_t)model_weight_words(model, i);
    add_call(script, ADMIN, MESSAGE(PUT, .put = &put));
    for (size_t i = 0; i < model->weight_count; i++)
        add_piece(script, PIECE_BYTES, &(int64_t){model_weight_words(model, i)}, sizeof(int64_t));
    for (size_t i = 0; i < model->weight_count; i++)
        add_piece(script, PIECE_BYTES, &(uint8_t){model->weights[i]->sided}, 1);
    add_piece(script, PIECE_BYTES, graph, size);
    add_piece(script, PIECE_BYTES, zeros, SEED_BYTES);
    for (uint64_t word = 0; word < put.parameters && word < sizeof zeros; word++)
        fwrite(zeros, 8, 1, script);
    add_message(script, MESSAGE(SIGNAL, .signal = WIRE__SIGNAL__COMMIT));
}

static void add_other_calls(FILE *script, int number) {
    Wire__Join join = WIRE__JOIN__INIT;
    Wire__Run run = WIRE__RUN__INIT;
    join.join_id = run.nonce = run.plan_hash = message_bytes(zeros, NONCE_BYTES);
    run.upload = message_bytes(zeros, UPLOAD_ID_BYTES);
    run.slices = 1;
    const Wire__Message *asks[] = {MESSAGE(SIGNAL, .signal = WIRE__SIGNAL__STATUS),
                                   MESSAGE(SIGNAL, .signal = WIRE__SIGNAL__LIST),
                                   MESSAGE(DESCRIBE, .describe = "m"),
                                   MESSAGE(REMOVE, .remove = "m")};
    Wire__Open open = WIRE__OPEN__INIT;
    open.name = "m";
    add_call(script, CLIENT, MESSAGE(OPEN, .open = &open));
    add_message(script, MESSAGE(RUN, .run = &run));
    add_call(script, ADMIN, asks[number % 4]);
    add_message(script, MESSAGE(SIGNAL, .signal = WIRE__SIGNAL__COMMIT));
    add_call(script, 1,
             number % 3 ? MESSAGE(JOIN, .join = &join) : MESSAGE(INQUIRY, .inquiry = run.upload));
}

static void save_model(int number, const castor_model *model) {
    uint8_t *graph = NULL;
    char *calls = NULL;
    size_t graph_size = 0, plan_size = 0, calls_size = 0;
    MUST(model_pack(&graph, &graph_size, model));
    save("graph", number, graph, graph_size);
    uint8_t *packed_plan = lower_stored(&plan_size, graph, graph_size);
    save("plan", number, packed_plan, plan_size);
    FILE *script = open_memstream(&calls, &calls_size);
    add_upload(script, model, graph, graph_size);
    add_other_calls(script, number);
    fclose(script);
    save("control", number, calls, calls_size);
    free(calls);
    free(packed_plan);
    free(graph);
}

int main(int count, char **arguments) {
    corpus = arguments[1];
    for (int i = 2; i < count; i++) {
        file_bytes file;
        castor_model *model = NULL;
        MUST(file_load(&file, arguments[i], SIZE_MAX));
        save("onnx", i, file.data, file.size);
        if (castor_model_load(&model, arguments[i], 0, 0) == CASTOR_OK)
            save_model(i, model);
        castor_model_free(model);
        file_unload(&file);
    }
    return 0;
}
