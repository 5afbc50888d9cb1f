/* A plan is a flat list of primitive steps on tensors of ring words. It is public, the same for
 * every role, and all that the dealer is told. src/arith builds plans; runtime/job.h runs them. */
#ifndef CASTOR_PLAN_PLAN_H
#define CASTOR_PLAN_PLAN_H

#include "base/region.h"
#include "kernels/backend.h"

enum { PLAN_HASH_BYTES = 32, PLAN_MAX_STEPS = 1 << 20, STEP_INPUTS = 6, STEP_OUTPUTS = 2 };

/* An index into a plan's tensors. Tensor 0 stands for none. */
typedef int32_t tensor_id;

/* Who holds what of a tensor. */
typedef enum {
    HELD_PUBLIC, /* everyone has the value */
    HELD_OPENED, /* the parties have the value, and the dealer must not */
    HELD_SHARE,  /* the parties' words add up to the value */
    HELD_SPLIT,  /* the parties' words and the dealer's add up to the value */
    HELD_MASK,   /* the parties' words add up to the value, and the dealer has it whole */
    HELD_DEALER, /* only the dealer has the value */
    HELD_KINDS
} holding;

typedef enum {
    FROM_STEP,
    FROM_INPUT,       /* the caller writes it before the run */
    FROM_CONSTANT,    /* `words` */
    FROM_WEIGHT,      /* a stored weight less its mask; with public weights, the weight */
    FROM_WEIGHT_MASK, /* that weight's mask */
    FROM_KINDS
} tensor_source;

typedef struct {
    holding held;
    tensor_source source;
    int64_t count;
    int64_t weight;        /* which stored weight */
    const uint64_t *words; /* of a constant */
} plan_tensor;

typedef enum {
    STEP_COMBINE,
    STEP_JOIN,
    STEP_TAKE,
    STEP_SUM,
    STEP_MULTIPLY,
    STEP_GEMM,
    STEP_CONV,
    STEP_OPEN,
    STEP_SETTLE,
    STEP_DIGITS,
    STEP_MERGE,
    STEP_SELECT,
    STEP_STAIRS,
    STEP_WAVES,
    STEP_EXPONENTIAL,
    STEP_ONE_HOT,
    STEP_KINDS
} step_kind;

/* Nothing but 64-bit words, which is how parameters are hashed and sent. */
typedef struct {
    int64_t a_offset, b_offset; /* where the strides of the two operands start */
    union {
        combine_params combine;
        walk multiply;
        gemm_params gemm;
        conv_params conv;
        axis_params axis;
        element_params element;
    };
} step_params;

typedef struct {
    step_kind kind;
    int32_t node; /* the label that the builder had when it made the step */
    tensor_id out[STEP_OUTPUTS], in[STEP_INPUTS];
    step_params params;
} step;

/* A value that enters or leaves as additive shares of round(value * 2^frac). One input may enter
 * several times, at different scales. */
typedef struct {
    tensor_id tensor;
    int32_t index; /* the number that v_input, v_share, v_output or v_probe was given */
    int32_t frac;
    castor_dtype dtype;
    castor_shape shape;
    double lowest, highest; /* the values that the plan is right for */
} plan_port;

typedef struct plan {
    region memory;
    plan_tensor *tensors;
    step *steps;
    plan_port *inputs, *outputs, *probes;
    size_t tensor_count, step_count, input_count, output_count, probe_count;
} plan;

/* Accepts NULL. */
void plan_free(plan *self);

/* The caller frees *bytes. Ports lose all but their tensors, and probes and labels are left out,
 * so the dealer learns no more than it needs. */
castor_status plan_pack(uint8_t **bytes, size_t *size, const plan *self);

/* Checks every step against its tensors, so a plan that it accepts is safe to run. */
castor_status plan_unpack(plan **out, const uint8_t *bytes, size_t size);

/* Covers everything that two parties must agree on, the ports' shapes and scales included. */
castor_status plan_hash(uint8_t hash[PLAN_HASH_BYTES], const plan *self);

#endif
