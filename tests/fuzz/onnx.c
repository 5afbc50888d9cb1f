/* An ONNX file, from its import to its plan. The daemons must accept what an owner has loaded. */
#include "support/lower.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    castor_model *model = NULL, *stored = NULL;
    uint8_t *packed = NULL;
    if (castor_model_parse(&model, data, size, 0, 0) == CASTOR_OK &&
        model_pack(&packed, &size, model) == CASTOR_OK) {
        MUST(model_unpack(&stored, packed, size));
        free(lower_stored(&(size_t){0}, packed, size));
    }
    free(packed);
    castor_model_free(stored);
    castor_model_free(model);
    return 0;
}
