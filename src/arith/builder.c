#include "arith/builder.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "plan/fixed.h"

static void list_step(step_list *list, step *s, holding held) {
    builder_step((builder *)list, s, held);
}

static tensor_id list_constant(step_list *list, const uint64_t *words, int64_t count) {
    return builder_constant((builder *)list, words, count);
}

castor_status builder_create(builder **out, int frac_bits, size_t memory_limit) {
    *out = NULL;
    if (frac_bits < MIN_FRAC_BITS || frac_bits > MAX_FRAC_BITS)
        return FAIL(CASTOR_INVALID, "the fractional bits must be from %d to %d", MIN_FRAC_BITS,
                    MAX_FRAC_BITS);
    builder *self = calloc(1, sizeof *self);
    plan *draft = self ? plan_create(memory_limit) : NULL;
    if (!draft) {
        free(self);
        return FAIL_NO_MEMORY();
    }
    self->memory.limit = memory_limit;
    self->list = (step_list){list_step, list_constant};
    self->draft = draft;
    self->frac_bits = frac_bits;
    self->wide_bits = frac_bits + WEIGHT_FRAC_BITS;
    self->limit = fixed_limit(frac_bits);
    *out = self;
    return CASTOR_OK;
}

static void leave_in_region(void *key) {
    (void)key;
}

void builder_free(builder *self) {
    if (!self)
        return;
    tdestroy(self->steps, leave_in_region);
    tdestroy(self->constants, leave_in_region);
    plan_free(self->draft);
    region_free(&self->memory);
    free(self);
}

void builder_label(builder *self, int32_t node) {
    self->node = node;
}

castor_status builder_status(const builder *self) {
    if (self->status != CASTOR_OK)
        error_restore(&self->error);
    return self->status;
}

static void record_failure(builder *self, castor_status status) {
    if (self->status != CASTOR_OK)
        return;
    self->status = status;
    self->error = error_save();
}

value *builder_refuse(builder *self, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(format, arguments);
    va_end(arguments);
    record_failure(self, CASTOR_INVALID);
    return NULL;
}

bool builder_allocated(builder *self, bool allocated) {
    if (!allocated)
        record_failure(self, CASTOR_NO_MEMORY);
    return allocated;
}

void *builder_alloc(builder *self, size_t count, size_t size) {
    void *memory = self->status == CASTOR_OK ? region_alloc(&self->memory, count, size) : NULL;
    builder_allocated(self, memory);
    return memory;
}

tensor_id builder_tensor(builder *self, const plan_tensor *tensor) {
    tensor_id id = self->status == CASTOR_OK ? plan_add_tensor(self->draft, tensor) : 0;
    builder_allocated(self, id);
    return id;
}

/* Something that the draft has, under the bytes that describe it. */
typedef struct {
    const void *key;
    size_t bytes;
    tensor_id made[STEP_OUTPUTS];
} entry;

static int compare_entries(const void *left, const void *right) {
    const entry *a = left, *b = right;
    if (a->bytes != b->bytes)
        return a->bytes < b->bytes ? -1 : 1;
    return memcmp(a->key, b->key, a->bytes);
}

/* A new entry has its own copy of the key, and has made nothing yet. */
static entry *find_or_add(builder *self, void **tree, const void *key, size_t bytes) {
    entry **found = tfind(&(entry){key, bytes, {0}}, tree, compare_entries);
    if (found)
        return *found;
    entry *added = builder_alloc(self, 1, sizeof *added + bytes);
    if (!added)
        return NULL;
    *added = (entry){memcpy(added + 1, key, bytes), bytes, {0}};
    if (tsearch(added, tree, compare_entries))
        return added;
    record_failure(self, FAIL_NO_MEMORY());
    return NULL;
}

tensor_id builder_constant(builder *self, const uint64_t *words, int64_t count) {
    entry *known = find_or_add(self, &self->constants, words, (size_t)count * sizeof *words);
    if (known && !known->made[0])
        known->made[0] = builder_tensor(
            self, &(plan_tensor){HELD_PUBLIC, FROM_CONSTANT, count, .words = known->key});
    return known ? known->made[0] : 0;
}

static void add_new_step(builder *self, step *s, holding held) {
    step_description made = {0};
    if (!type_of(s)->describe(&made, s)) {
        builder_refuse(self, "a step of kind '%s' is too large or out of range", type_of(s)->name);
        return;
    }
    s->node = self->node;
    for (int i = 0; i < STEP_OUTPUTS && made.out[i].held; i++) {
        unsigned allowed = made.out[i].held;
        holding chosen = allowed >> held & 1 ? held : (holding)__builtin_ctz(allowed);
        s->out[i] = builder_tensor(self, &(plan_tensor){chosen, .count = made.out[i].words});
    }
    builder_allocated(self, plan_add_step(self->draft, s));
}

tensor_id builder_step(builder *self, step *s, holding held) {
    /* The key is the step as far as its parameters go, with `held` in the place of its results. */
    step key = {s->kind, .out = {held}, .params = s->params};
    memcpy(key.in, s->in, sizeof key.in);
    memset(s->out, 0, sizeof s->out);
    size_t bytes = offsetof(step, params) + type_of(s)->param_bytes;
    entry *known = self->status == CASTOR_OK ? find_or_add(self, &self->steps, &key, bytes) : NULL;
    if (!known)
        return 0;
    if (!known->made[0]) {
        add_new_step(self, s, held);
        memcpy(known->made, s->out, sizeof s->out);
    }
    memcpy(s->out, known->made, sizeof s->out);
    return s->out[0];
}

value *value_make(const struct value *fields) {
    struct value *made = builder_alloc(fields->builder, 1, sizeof *made);
    if (!made)
        return NULL;
    *made = *fields;
    /* With one way to write each view, equal steps have equal bytes. */
    for (int i = 0; i < CASTOR_MAX_RANK; i++)
        if (i >= made->shape.rank || made->shape.dims[i] <= 1)
            made->strides[i] = 0;
    return made;
}

value *value_in(value *like, tensor_id tensor, const castor_shape *shape) {
    struct value made = *like;
    made.known = false;
    made.data = NULL;
    made.tensor = tensor;
    made.mask = 0;
    made.input = 0;
    made.offset = 0;
    made.shape = *shape;
    shape_strides(made.strides, shape);
    return value_make(&made);
}
