#include "plan/step.h"

enum {
    NEED = 1 << HELD_KINDS,
    PUBLIC = 1 << HELD_PUBLIC,
    OPENED = 1 << HELD_OPENED,
    SHARE = 1 << HELD_SHARE,
    SPLIT = 1 << HELD_SPLIT,
    MASK = 1 << HELD_MASK,
    DEALERS = MASK | 1 << HELD_DEALER,
    PARTIES = PUBLIC | OPENED | SHARE | SPLIT | MASK,
    FACTOR = PUBLIC | SPLIT | MASK, /* of the dealer's */
};

#define LINEAR(name, second)                        \
    {                                               \
        name, FAMILY_LINEAR, 0, {NEED | PARTIES}, { \
            NEED | PARTIES, second                  \
        }                                           \
    }
#define PRODUCT(name)                                                        \
    {                                                                        \
        name, FAMILY_PRODUCT, 0, {NEED | SHARE | SPLIT}, {                   \
            NEED | PARTIES, NEED | PARTIES, PARTIES, PARTIES, FACTOR, FACTOR \
        }                                                                    \
    }
#define DEALT(name) #name, FAMILY_DEALT, ELEMENT_##name

/* The operands of the dealt steps are explained beside their bodies, in kernels/element. */
const step_type step_types[STEP_KINDS] = {
    [STEP_COMBINE] = LINEAR("combine", PARTIES),
    [STEP_JOIN] = LINEAR("join", NEED | PARTIES),
    [STEP_TAKE] = LINEAR("take", NEED | PUBLIC),
    [STEP_SUM] = LINEAR("sum", 0),
    [STEP_MULTIPLY] = PRODUCT("multiply"),
    [STEP_GEMM] = PRODUCT("gemm"),
    [STEP_CONV] = PRODUCT("conv"),
    [STEP_OPEN] = {"open",
                   FAMILY_OPEN,
                   ELEMENT_mask,
                   {NEED | OPENED, NEED | DEALERS},
                   {NEED | SHARE | SPLIT}},
    [STEP_SETTLE] = {DEALT(settle), {NEED | SHARE}, {NEED | SPLIT}},
    [STEP_DIGITS] = {DEALT(digits),
                     {NEED | SHARE, NEED | SHARE},
                     {NEED | OPENED, NEED | DEALERS, NEED | PUBLIC}},
    [STEP_MERGE] = {DEALT(merge),
                    {NEED | SHARE, NEED | SHARE},
                    {NEED | OPENED, NEED | MASK, NEED | SHARE}},
    [STEP_SELECT] = {DEALT(select),
                     {NEED | SHARE},
                     {NEED | OPENED, NEED | DEALERS, OPENED, DEALERS}},
    [STEP_STAIRS] = {DEALT(stairs),
                     {NEED | SHARE, SHARE},
                     {NEED | OPENED, NEED | DEALERS, NEED | PUBLIC}},
    [STEP_WAVES] = {DEALT(waves), {NEED | SHARE}, {NEED | OPENED, NEED | DEALERS, NEED | PUBLIC}},
    [STEP_EXPONENTIAL] = {DEALT(exponential), {NEED | SHARE}, {NEED | OPENED, NEED | DEALERS}},
    [STEP_ONE_HOT] = {DEALT(one_hot), {NEED | SHARE}, {NEED | OPENED, NEED | DEALERS}},
};

size_t step_stream_bytes(const step *s) {
    element_kernel kernel = type_of(s)->kernel;
    if (type_of(s)->family < FAMILY_OPEN)
        return 0;
    return element_rows(kernel, &s->params.element) *
           element_record_bytes(kernel, &s->params.element);
}

size_t round_end(const plan *self, size_t first) {
    size_t end = first + 1;
    if (self->steps[first].kind == STEP_OPEN)
        while (end < self->step_count && self->steps[end].kind == STEP_OPEN)
            end++;
    return end;
}
