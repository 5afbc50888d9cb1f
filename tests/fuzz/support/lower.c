#include "lower.h"

enum { MAX_INPUTS = 16, MEMORY_BYTES = 64 << 20 };

static plan *lower(const castor_model *model) {
    castor_shape shapes[MAX_INPUTS];
    size_t count = castor_model_input_count(model);
    if (count > MAX_INPUTS)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        shapes[i] = castor_model_input(model, i)->shape;
        if (shapes[i].rank == CASTOR_FREE)
            shapes[i] = (castor_shape){2, {2, 2}};
        for (int axis = 0; axis < shapes[i].rank; axis++)
            if (shapes[i].dims[axis] == CASTOR_FREE)
                shapes[i].dims[axis] = 2;
    }
    plan *lowered = NULL;
    if (model_accepts(model, shapes, count) == CASTOR_OK &&
        model_lower(&lowered, model, shapes, MEMORY_BYTES) == CASTOR_OK)
        (void)model_rows_independent(model, shapes);
    return lowered;
}

uint8_t *lower_stored(size_t *plan_size, const uint8_t *stored, size_t size) {
    castor_model *model = NULL;
    plan *lowered = model_unpack(&model, stored, size) == CASTOR_OK ? lower(model) : NULL;
    plan *dealt = NULL;
    uint8_t *packed = NULL;
    if (lowered) {
        MUST(plan_pack(&packed, plan_size, lowered));
        MUST(plan_unpack(&dealt, packed, *plan_size));
    }
    plan_free(dealt);
    plan_free(lowered);
    castor_model_free(model);
    return packed;
}
