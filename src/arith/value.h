/* Tensor arithmetic that either computes or plans. An operation on known values is done at once,
 * in float64. One that involves a secret adds steps to a plan, and the builder picks the scales,
 * rescales as late as it can and shares openings. So an operator is written once, and serves for
 * constant folding, as the plaintext evaluator and for lowering.
 *
 * Values never change and belong to their builder. An operation that fails records why in the
 * builder and returns NULL, and an operation on NULL returns NULL, so a formula needs no checks
 * until its end. Operations broadcast as NumPy does. Axes may count from the end.
 *
 * A result is a float if an operand is. Secret floats must stay within fixed_limit, unless
 * they are calibrated, and secret integers within INTEGER_LIMIT; booleans are the integers 0 and 1.
 * Whatever no output needs costs nothing, and independent operations share their rounds. */
#ifndef CASTOR_ARITH_VALUE_H
#define CASTOR_ARITH_VALUE_H

#include "base/shape.h"
#include "plan/plan.h"

typedef struct builder builder;

typedef const struct value {
    builder *builder;
    castor_dtype dtype;
    castor_shape shape;
    bool known;
    bool stands_for_secret; /* see arith/calibration/sizes.h */

    /* The rest is for src/arith alone. A value is a strided view of `data` or of `tensor`. */
    int64_t offset, strides[CASTOR_MAX_RANK];
    const double *data;
    tensor_id tensor;
    tensor_id mask; /* of a stored weight: a second tensor, laid out alike, to add to the first */
    size_t input;   /* if `tensor` is from v_input, one more than the number of its port */
    int frac;       /* a word is the value times 2^frac */
    double bound;   /* on the magnitude */
    bool nonnegative;
    bool rounded;            /* a public factor that went into it was not held exactly */
    uint8_t attention_masks; /* which kinds of mask constant have gone into it */
    /* These three pass from operands to results, until a value is opened. */
    bool assumed;              /* nothing proves the bound, so the range alarm tests it there */
    bool near_attention_masks; /* it may be as large as a mask constant by design */
    double noise;              /* an estimate of its error, in last bits */
    /* In a calibrated plan: see arith/calibration/sizes.h. */
    double size;    /* about its largest magnitude in the samples, or 0 if that is its bound */
    int *free_frac; /* of a weight whose scale is being chosen */
} value;

/* ---- Builders ---- */

/* `memory_limit` caps the host memory that known values and the plan take; 0 for no cap. */
castor_status builder_create(builder **out, int frac_bits, size_t memory_limit);
void builder_free(builder *self);

/* Products of known values take time out of proportion to their memory. One that would bring them
 * past this many multiply-adds is refused. At first there is no limit. */
#define USUAL_KNOWN_WORK 0x1p34
void builder_limit_work(builder *self, double multiply_adds);
bool builder_is_overworked(const builder *self);

/* What has been done so far, with memory counted as the multiply-adds that take as long. */
double builder_work_done(const builder *self);

/* Labels the steps made from now on, for costs, profiles and range reports. */
void builder_label(builder *self, int32_t node);

/* The first failure, with its message set again; CASTOR_OK if there has been none. */
castor_status builder_status(const builder *self);

/* Records a CASTOR_INVALID failure, unless there has been one, and returns NULL. */
value *builder_refuse(builder *self, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Zeroed memory that lasts as long as the builder. NULL, with the failure recorded, if none. */
void *builder_alloc(builder *self, size_t count, size_t size);

/* Has the plan take the digests of the range alarm that earlier plans left, at input PORT_ALARM. If
 * it releases nothing but tests something, it gives them back at output PORT_ALARM. */
void builder_carry_alarm(builder *self);

/* Has a doubt zero the released outputs, as a failure does. */
void builder_make_strict(builder *self);

/* Orders the steps that the outputs need. The caller owns *out, which outlives the builder. */
castor_status builder_finish(plan **out, builder *self);

/* The same steps with every word whole, for runtime/simulation.h. */
castor_status builder_finish_to_simulate(plan **out, builder *self);

/* ---- Where values come from and go ---- */

/* Borrows `data`, which must outlive the builder. */
value *v_known(builder *b, castor_dtype dtype, const castor_shape *shape, const double *data);
value *v_scalar(builder *b, castor_dtype dtype, double number);

/* A secret whose holder encodes it at whichever scales the plan asks for. */
value *v_input(builder *b, int32_t index, castor_dtype dtype, const castor_shape *shape);

/* A form of x, which is known or is the whole of an input. `size` is as for v_input_of_size. */
value *v_in_form(value *x, const input_form *form, double size);

/* A secret that the parties already share at the scale `frac`. */
value *v_share(builder *b, int32_t index, castor_dtype dtype, const castor_shape *shape, int frac);

/* Stored weight `index`, encoded at `frac`. If `open`, the parties hold it with no mask. */
value *v_weight(builder *b, int64_t index, castor_dtype dtype, const castor_shape *shape, int frac,
                bool open);

/* The same for a weight of floats that is stored in the sided form of protocol/product.h. */
value *v_sided_weight(builder *b, int64_t index, castor_dtype dtype, const castor_shape *shape,
                      int frac);

/* Adds a port to the plan's outputs, at the scale that x has, for shares that stay with the
 * parties. x may be known. */
void v_output(value *x, int32_t index);

/* Adds an output that someone will see. It is rounded exactly to `bits` fractional bits, and is
 * zero if the range alarm fails. The plan also gets the output PORT_ALARM, if it tests anything. */
void v_release(value *x, int32_t index, int bits);

/* Asks a simulation to report a secret x. Changes no step, and so is dropped if x is a view that
 * reorders its tensor or is never computed. */
void v_probe(value *x, int32_t index);

/* The elements of a known value in row-major order. Refuses a secret. */
const double *v_data(value *x);

/* ---- Moving elements: no rounds ---- */

value *v_reshape(value *x, const castor_shape *shape);
value *v_transpose(value *x, const int *order); /* axis i of the result is axis order[i] of x */
value *v_move_axis(value *x, int from, int to);
value *v_expand(value *x, const castor_shape *shape); /* broadcasts to exactly `shape` */
value *v_slice(value *x, int axis, int64_t start, int64_t count, int64_t stride);
value *v_concat(value *const *parts, size_t count, int axis);

/* The slices at public positions along `axis`. Position -1 gives zeros. */
value *v_take(value *x, int axis, const int64_t *positions, int64_t count);

/* Converts as ONNX does: to an integer towards zero, and to a boolean by comparing with zero. A
 * known value is also rounded to the precision of float32, if that is the new type. */
value *v_cast(value *x, castor_dtype dtype);

/* Known integers outside their type wrap around if they may, and are else refused. Secret ones
 * fail the job. Any other value is left as it is. */
value *v_in_type(value *x, bool may_wrap);

/* ---- Sums and products ---- */

value *v_add(value *x, value *y);
value *v_sub(value *x, value *y);
value *v_neg(value *x);
value *v_offset(value *x, double number); /* x + number */
value *v_scale(value *x, double factor);  /* keeps the factor's relative precision */
value *v_mul(value *x, value *y);
value *v_matmul(value *x, value *y); /* NumPy's, with batches and vectors */

/* `params` gives groups, out, stride, dilation and pad; the rest comes from the shapes. */
value *v_conv(value *images, value *filters, const conv_params *params);

/* These keep the axis, with size 1. */
value *v_sum(value *x, int axis);
value *v_mean(value *x, int axis);

/* ---- Steering precision. For known values these are plain arithmetic. ---- */

/* x with exactly `frac` fractional bits. Dropping bits may round either way. */
value *v_at_scale(value *x, int frac);

/* Promises that |x| <= bound for every input, which leaves more bits for precision and shortens
 * comparisons. */
value *v_within(value *x, double bound);

/* The same with no promise. The range alarm fails the job past the bound, and doubts it past about
 * 2^-8 of that. Sums and products assume the limit of their type in this way. */
value *v_assume(value *x, double bound);

/* x times 2^bits, which costs nothing. The result may be beyond the limit of its type, so x's bound
 * must not be assumed. */
value *v_enlarged(value *x, int bits);

/* The magnitude that x is taken never to exceed. */
double v_limit(value *x);

/* x, and the job fails if any element of `fault` is true. A known one is refused. */
value *v_unless(value *x, value *fault);

/* The same if any of the secret integers x is outside this range, which is then x's bound. */
value *v_unless_outside(value *x, double lowest, double highest);

/* An estimate of a secret's absolute error from rounding. 0 if it holds attention masks. */
double v_rounding_error(value *x);

/* The job is a doubt if -least <= x < least. Each has one element, and one of them is a secret. */
void v_doubt_within(value *x, value *least);

/* Says that a stored weight may have put minus infinity into x, as a public mask would show. */
value *v_may_hold_attention_mask(value *x);

/* Products that promise or assume a bound on their result. Operands keep their scales if the
 * result, so bounded, fits a word. */
value *v_mul_within(value *x, value *y, double bound);
value *v_mul_assuming(value *x, value *y, double bound);
value *v_matmul_within(value *x, value *y, double bound);

/* ---- Comparisons: exact at the operands' scales, ties included. Inputs have 40 bits. ---- */

value *v_less(value *x, value *y);
value *v_less_equal(value *x, value *y);
value *v_equal(value *x, value *y);
value *v_not(value *x);
value *v_where(value *condition, value *x, value *y);
value *v_max(value *x, value *y);
value *v_min(value *x, value *y);
value *v_abs(value *x);
value *v_floor(value *x); /* keeps the type */

/* Promises that the integer x is 0 or 1, and gives it as a boolean. */
value *v_as_bit(value *x);

/* high * 2^shift + low, which the caller promises to be under 0.999 * 2^62. Both halves are below
 * 2^31 in magnitude. If neither operand has a `high`, `low` is any number. */
typedef struct {
    value *low, *high;
} wide_integer;

value *v_wide_less(wide_integer x, wide_integer y, int shift);
value *v_wide_equal(wide_integer x, wide_integer y, int shift);

/* ---- Cheaper, and right to the model's fractional bits ---- */

value *v_relu(value *x);
value *v_clip(value *x, double lowest, double highest); /* either may be infinite */
value *v_max_near(value *x, value *y);
value *v_max_along(value *x, int axis); /* keeps the axis */

/* ---- Secret positions ---- */

/* Adds a last axis of `length` that is 1 at `position`, from -length to length - 1, and else 0. */
value *v_one_hot(value *position, int64_t length);

/* ---- Functions. The ranges and errors are in docs/precision.md. ---- */

value *v_sigmoid(value *x);
value *v_tanh(value *x);
value *v_erf(value *x);
value *v_gelu(value *x);
value *v_gelu_tanh(value *x);
value *v_softplus(value *x);
value *v_sin(value *x);
value *v_cos(value *x);
value *v_exp(value *x);
value *v_log(value *x);
value *v_sqrt(value *x);
value *v_rsqrt(value *x);
value *v_div(value *x, value *y);                  /* real division: the result is a float */
value *v_reciprocal_from(value *x, double lowest); /* for an x that is never less: no doubt */
value *v_softmax(value *x, int axis);
value *v_log_softmax(value *x, int axis);
value *v_log_sum_exp(value *x, int axis); /* keeps the axis */

/* d / sqrt(mean(d^2) + epsilon) along the last axis, where d is x, less its mean if `centre`.
 * `inverse`, unless NULL, gets the factor 1 / sqrt(...) of each row. */
value *v_normalize(value *x, bool centre, double epsilon, value **inverse);

#endif
