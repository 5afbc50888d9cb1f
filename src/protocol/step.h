/* A step applies one protocol to tensors of 64-bit words. Each kind of step has one description,
 * in its protocol's file, from which come its results' sizes, its validation and its cost. */
#ifndef CASTOR_PROTOCOL_STEP_H
#define CASTOR_PROTOCOL_STEP_H

#include <stdbool.h>
#include <string.h>

#include "protocol/element/args.h"
#include "protocol/geometry.h"

/* The traffic that is thought to cost as much as a round, where a protocol can trade the two. */
enum { ROUND_BYTES = 256 << 10 };

/* The most limits, harmonics or table entries in one step. */
enum { MAX_TERMS = 64 };

/* An index into a plan's tensors. Tensor 0 stands for none. */
typedef int32_t tensor_id;

/* Who holds what of a tensor. Bit planes join by XOR where words add up. */
typedef enum {
    HELD_PUBLIC, /* everyone has the value */
    HELD_OPENED, /* the parties have the value, and the dealer must not */
    HELD_SHARE,  /* the parties' words add up to the value */
    HELD_SPLIT,  /* the parties' words and the dealer's add up to the value */
    HELD_MASK,   /* the parties' words add up to the value, and the dealer has it whole */
    HELD_DEALER, /* only the dealer has the value */
    /* A mask of a factor in sided form. It is HELD_MASK unless there are just two parties. Then
     * only the dealer holds it, and each party has a side of its own in place of the opened value.
     */
    HELD_SIDE_MASK,
    HELD_KINDS
} holding;

/* Sets of holdings. */
enum {
    AS_PUBLIC = 1 << HELD_PUBLIC,
    AS_OPENED = 1 << HELD_OPENED,
    AS_SHARE = 1 << HELD_SHARE,
    AS_SPLIT = 1 << HELD_SPLIT,
    AS_MASK = 1 << HELD_MASK,
    AS_DEALER = 1 << HELD_DEALER,
    AS_SIDE_MASK = 1 << HELD_SIDE_MASK,
    DEALER_HOLDS = AS_MASK | AS_DEALER, /* the dealer has the value, and it is not public */
    PARTIES_HOLD = AS_PUBLIC | AS_OPENED | AS_SHARE | AS_SPLIT | AS_MASK,
    ANY_MOVABLE = PARTIES_HOLD | AS_SIDE_MASK, /* what a linear map can read and write */
};

typedef enum {
    STEP_COMBINE,
    STEP_JOIN,
    STEP_TAKE,
    STEP_SUM,
    STEP_MULTIPLY,
    STEP_GEMM,
    STEP_CONV,
    STEP_OPEN,
    STEP_RESHARE,
    STEP_DIGITS,
    STEP_MERGE,
    STEP_WINDOWS,
    STEP_PREFIX,
    STEP_SELECT,
    STEP_PIECEWISE,
    STEP_SLOPES,
    STEP_FOURIER,
    STEP_EXPONENTIAL,
    STEP_ONE_HOT,
    STEP_RANGE,
    STEP_FLAG,
    STEP_FOLD,
    STEP_RELEASE,
    STEP_KINDS
} step_kind;

/* Nothing but 64-bit words, which is how parameters are hashed and sent. */
typedef struct {
    int64_t a_offset, b_offset; /* where two strided operands start */
    union {
        combine_params combine;
        walk multiply;
        gemm_params gemm;
        conv_params conv;
        int64_t words[ELEMENT_PARAM_WORDS]; /* of any other step, to be read with PARAMS */
    };
} step_params;

typedef struct {
    step_kind kind;
    int32_t node; /* the label that the builder had when it made the step */
    tensor_id out[STEP_OUTPUTS], in[STEP_INPUTS];
    step_params params;
} step;

/* Sets the parameters of a step, as in SET_PARAMS(&s, reshare, .count = 5). */
#define SET_PARAMS(s, name, ...) \
    memcpy((s)->params.words, &(name##_params){__VA_ARGS__}, sizeof(name##_params))

/* What a step asks of one of its tensors. With no holdings, there must be no tensor. */
typedef struct {
    unsigned held;
    int64_t words;
    bool or_more; /* it is read through strides, and may be larger */
} operand_rule;

typedef struct {
    operand_rule out[STEP_OUTPUTS], in[STEP_INPUTS];
    /* An opening sends, and a dealt step takes from the dealer, one record for each row. */
    size_t rows, record_bytes;
    uint64_t multiply_adds; /* in one role's product of one pair */
} step_description;

typedef enum {
    FAMILY_LINEAR,  /* each role maps its own part */
    FAMILY_PRODUCT, /* each role multiplies pairs of tensors that it holds */
    FAMILY_OPEN,    /* the one way that the parties send each other anything */
    FAMILY_DEALT    /* the dealer shares functions of its masks, and the parties combine them */
} step_family;

typedef struct {
    const char *name;
    step_family family;
    element_kernel kernel; /* the parties' half */
    size_t param_bytes;    /* how much of step_params it uses */
    /* False if a parameter is out of range. The parameters may come from anyone. */
    bool (*describe)(step_description *out, const step *s);
} step_type;

/* Where a protocol adds its steps. */
typedef struct step_list step_list;
struct step_list {
    /* Fills in s->out. An equal step that is there already serves again. Where the description
     * allows a result several holdings, it gets `held`. */
    void (*add)(step_list *self, step *s, holding held);
    tensor_id (*constant)(step_list *self, const uint64_t *words, int64_t count);
};

#ifndef __cplusplus

extern const step_type step_types[STEP_KINDS];

static inline const step_type *type_of(const step *s) {
    return &step_types[s->kind];
}

/* For a step that is known to be valid. */
step_description step_describe(const step *s);

/* The size of all its records. */
size_t step_stream_bytes(const step *s);

/* Adds a step whose first result is shares, and returns that. */
static inline tensor_id add_step(step_list *to, step *s) {
    to->add(to, s, HELD_SHARE);
    return s->out[0];
}

/* ---- For descriptions ---- */

static inline bool in_range(int64_t number, int64_t lowest, int64_t highest) {
    return lowest <= number && number <= highest;
}

static inline bool is_count(int64_t count) {
    return in_range(count, 1, CASTOR_MAX_ELEMENTS);
}

/* The width of an opened word. */
static inline bool is_width(int64_t bits) {
    return in_range(bits, 8, 64) && bits % 8 == 0;
}

static inline operand_rule exactly(unsigned held, int64_t words) {
    return (operand_rule){held, words, false};
}

/* A tensor that holds a strided walk. No tensor will do if the walk is empty or leaves it. */
operand_rule strided(unsigned held, int64_t offset, const castor_shape *shape,
                     const int64_t *strides);

/* False unless the walk's rank and size are valid. */
bool walk_shape(castor_shape *out, const walk *w);

#endif

#endif
