#include "plan/plan.h"

#include <stdlib.h>

#include "base/status.h"

plan *plan_create(size_t memory_limit) {
    plan *self = calloc(1, sizeof *self);
    if (!self) {
        error_set("out of memory");
        return NULL;
    }
    self->memory.limit = memory_limit;
    plan_add_tensor(self, &(plan_tensor){0});
    /* So that loops over a plan with no steps do no arithmetic on NULL. */
    self->steps = region_alloc(&self->memory, 1, sizeof *self->steps);
    if (self->tensor_count == 0 || !self->steps) {
        plan_free(self);
        return NULL;
    }
    return self;
}

void plan_free(plan *self) {
    if (self)
        region_free(&self->memory);
    free(self);
}

tensor_id plan_add_tensor(plan *self, const plan_tensor *tensor) {
    plan_tensor *tensors =
        region_grow(&self->memory, self->tensors, self->tensor_count, sizeof *tensors);
    if (!tensors)
        return 0;
    self->tensors = tensors;
    tensors[self->tensor_count] = *tensor;
    return (tensor_id)self->tensor_count++;
}

bool plan_add_step(plan *self, const step *s) {
    if (self->step_count == PLAN_MAX_STEPS) {
        error_set("it takes more than the limit of %d steps", PLAN_MAX_STEPS);
        return false;
    }
    step *steps = region_grow(&self->memory, self->steps, self->step_count, sizeof *steps);
    if (!steps)
        return false;
    self->steps = steps;
    steps[self->step_count++] = *s;
    return true;
}

size_t round_end(const plan *self, size_t first) {
    size_t end = first + 1;
    if (self->steps[first].kind == STEP_OPEN)
        while (end < self->step_count && self->steps[end].kind == STEP_OPEN)
            end++;
    return end;
}
