/* Secret tensors, of which each party holds an additive share on its device.
 *
 * A function that makes a share returns NULL if it fails, and any function that is given that NULL
 * fails too and keeps the first message. So a formula needs one check, at its end. A function whose
 * name ends in an underscore writes into its first argument, whose address stays the same and whose
 * views see the change. Operands may overlap it, and a failure leaves it untouched.
 *
 * Shapes broadcast, and axes count from the end if negative. Shares are CASTOR_FLOAT64 (fixed
 * point), CASTOR_INT64 or CASTOR_BOOL, and other types stand for the one of their kind. A float
 * result has the finest scale among its operands. docs/c-api.md gives the ranges. */
#ifndef CASTOR_SHARE_H
#define CASTOR_SHARE_H

#include <stdbool.h>

#include "castor/array.h"
#include "castor/session.h"
#include "castor/tensor.h"

typedef struct castor_share castor_share;

#ifndef __cplusplus
/* CASTOR_SHAPE(2, 3) points at a shape that lives as long as the enclosing block. */
#define CASTOR_SHAPE(...) \
    (&(castor_shape){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
#endif

/* ---- Making, opening and freeing ---- */

/* The secret of party `owner`, row-major. The others' `values` are ignored, and may be NULL. */
CASTOR_API castor_share *castor_input(castor_session *session, int owner, castor_dtype dtype,
                                      const castor_shape *shape, const double *values);
CASTOR_API castor_status castor_input_(castor_share *self, int owner, const double *values);

/* Values that every party gives alike and that the dealer may see. Until they are changed in place
 * or made to require a gradient, products with them and look-ups by them are much cheaper. What
 * is computed from public values alone is public too, and is worked out in float64. */
CASTOR_API castor_share *castor_public(castor_session *session, castor_dtype dtype,
                                       const castor_shape *shape, const double *values);
CASTOR_API castor_share *castor_scalar(castor_session *session, double number);

/* Allocates on the device with no copy from the host. It holds zeros, never an earlier secret. */
CASTOR_API castor_share *castor_empty(castor_session *session, castor_dtype dtype,
                                      const castor_shape *shape);

#define CASTOR_EVERYONE (-1)

/* Reveals x to party `recipient`, or to CASTOR_EVERYONE. Free *out with castor_array_free. A party
 * that learns nothing gets the type and shape, with NULL for the values. Fails with
 * CASTOR_INVALID, at the recipients alone, if a value of the session has left its range. */
CASTOR_API castor_status castor_open(castor_array *out, const castor_share *x, int recipient);

/* CASTOR_OK for a share. For NULL, the status of the failure that returned it. */
CASTOR_API castor_status castor_share_status(const castor_share *x);

/* Lets x outlive every scope. Returns x. */
CASTOR_API castor_share *castor_keep(castor_share *x);

/* Frees the handle, and the storage once no view or backward pass needs it. Accepts NULL. */
CASTOR_API void castor_share_free(castor_share *self);

/* ---- What is public of a share. For NULL they give NULL or 0. ---- */

CASTOR_API const castor_shape *castor_share_shape(const castor_share *x);
CASTOR_API castor_dtype castor_share_dtype(const castor_share *x);
CASTOR_API int castor_share_frac_bits(const castor_share *x);
CASTOR_API bool castor_share_is_public(const castor_share *x);
CASTOR_API castor_device *castor_share_device(const castor_share *x);

/* Where this party's first word is, in the device's memory. */
CASTOR_API const void *castor_share_address(const castor_share *x);

/* Moves this party's storage, with its gradient. The handle and all its views stay valid. A call
 * runs on the device of its operands, which must all be on one. */
CASTOR_API castor_status castor_share_to_(castor_share *self, castor_device *device);

/* ---- Views, which share their operand's storage ---- */

/* One size may be -1. castor_view fails where castor_reshape would have to copy. */
CASTOR_API castor_share *castor_view(const castor_share *x, const castor_shape *shape);
CASTOR_API castor_share *castor_reshape(const castor_share *x, const castor_shape *shape);
CASTOR_API castor_share *castor_transpose(const castor_share *x, int axis, int other_axis);

/* Axis i of the result is axis order[i] of x. */
CASTOR_API castor_share *castor_permute(const castor_share *x, const int *order, size_t count);

/* x[start:stop:step] along `axis`, as in Python, with a positive step. */
CASTOR_API castor_share *castor_slice(const castor_share *x, int axis, int64_t start, int64_t stop,
                                      int64_t step);

/* x[position] along `axis`, which is dropped. */
CASTOR_API castor_share *castor_select(const castor_share *x, int axis, int64_t position);
CASTOR_API castor_share *castor_unsqueeze(const castor_share *x, int axis);

/* A view that repeats elements cannot be written to. */
CASTOR_API castor_share *castor_expand(const castor_share *x, const castor_shape *shape);

/* ---- Copies ---- */

/* Broadcasts x to self's shape and brings it to self's scale. Like every in-place form, it refuses
 * to write floats into integers, or either into booleans. */
CASTOR_API castor_status castor_set_(castor_share *self, const castor_share *x);
CASTOR_API castor_status castor_fill_(castor_share *self, double number);
CASTOR_API castor_share *castor_clone(const castor_share *x);
CASTOR_API castor_share *castor_concat(castor_share *const *parts, size_t count, int axis);

/* To an integer towards zero, and to a boolean by comparing with zero. */
CASTOR_API castor_share *castor_cast(const castor_share *x, castor_dtype dtype);

/* x as a float with 12 to 24 fractional bits. */
CASTOR_API castor_share *castor_rescale(const castor_share *x, int frac_bits);

/* ---- Arithmetic ---- */

CASTOR_API castor_share *castor_add(const castor_share *x, const castor_share *y);
CASTOR_API castor_share *castor_sub(const castor_share *x, const castor_share *y);
CASTOR_API castor_share *castor_mul(const castor_share *x, const castor_share *y);
CASTOR_API castor_share *castor_div(const castor_share *x, const castor_share *y);
CASTOR_API castor_share *castor_neg(const castor_share *x);
CASTOR_API castor_status castor_add_(castor_share *self, const castor_share *y);
CASTOR_API castor_status castor_sub_(castor_share *self, const castor_share *y);
CASTOR_API castor_status castor_mul_(castor_share *self, const castor_share *y);
CASTOR_API castor_status castor_div_(castor_share *self, const castor_share *y);
CASTOR_API castor_status castor_neg_(castor_share *self);

/* The number is public. Integers stay integers if it is whole, and a small factor keeps its
 * relative precision. */
CASTOR_API castor_share *castor_add_scalar(const castor_share *x, double number);
CASTOR_API castor_share *castor_mul_scalar(const castor_share *x, double number);
CASTOR_API castor_status castor_add_scalar_(castor_share *self, double number);
CASTOR_API castor_status castor_mul_scalar_(castor_share *self, double number);

/* As NumPy's, with batches and vectors. */
CASTOR_API castor_share *castor_matmul(const castor_share *x, const castor_share *y);

/* ---- Windows over [images][channels][one to three spatial axes] ---- */

/* An entry for each spatial axis. Zeros take the defaults: a dilation of 1, and a stride of 1 for a
 * convolution or of the window's size for pooling. */
typedef struct castor_window {
    int64_t size[3]; /* a convolution takes it from its filters */
    int64_t stride[3];
    int64_t padding[3]; /* on both sides */
    int64_t dilation[3];
    int64_t reserved[4]; /* for later settings; must be zeros */
} castor_window;

/* `filters` is [outputs][channels of a group][size..], which gives the number of groups. `window`
 * may be NULL. */
CASTOR_API castor_share *castor_conv(const castor_share *images, const castor_share *filters,
                                     const castor_window *window);

/* Padding is at most half the window. It never wins, and counts as zeros in an average. */
CASTOR_API castor_share *castor_max_pool(const castor_share *images, const castor_window *window);
CASTOR_API castor_share *castor_avg_pool(const castor_share *images, const castor_window *window);

/* ---- Comparisons, exact at the operands' scales ---- */

CASTOR_API castor_share *castor_lt(const castor_share *x, const castor_share *y);
CASTOR_API castor_share *castor_le(const castor_share *x, const castor_share *y);
CASTOR_API castor_share *castor_gt(const castor_share *x, const castor_share *y);
CASTOR_API castor_share *castor_ge(const castor_share *x, const castor_share *y);
CASTOR_API castor_share *castor_eq(const castor_share *x, const castor_share *y);
CASTOR_API castor_share *castor_ne(const castor_share *x, const castor_share *y);

/* x where `condition`, which is boolean, holds, and y elsewhere. */
CASTOR_API castor_share *castor_where(const castor_share *condition, const castor_share *x,
                                      const castor_share *y);
CASTOR_API castor_share *castor_maximum(const castor_share *x, const castor_share *y);
CASTOR_API castor_share *castor_minimum(const castor_share *x, const castor_share *y);

/* Either bound may be infinite. */
CASTOR_API castor_share *castor_clamp(const castor_share *x, double lowest, double highest);
CASTOR_API castor_status castor_clamp_(castor_share *self, double lowest, double highest);

/* ---- Functions ---- */

CASTOR_API castor_share *castor_abs(const castor_share *x);
CASTOR_API castor_share *castor_relu(const castor_share *x);
CASTOR_API castor_share *castor_sigmoid(const castor_share *x);
CASTOR_API castor_share *castor_tanh(const castor_share *x);
CASTOR_API castor_share *castor_erf(const castor_share *x);
CASTOR_API castor_share *castor_gelu(const castor_share *x);
CASTOR_API castor_share *castor_softplus(const castor_share *x);
CASTOR_API castor_share *castor_sin(const castor_share *x);
CASTOR_API castor_share *castor_cos(const castor_share *x);
CASTOR_API castor_share *castor_exp(const castor_share *x);
CASTOR_API castor_share *castor_log(const castor_share *x);
CASTOR_API castor_share *castor_sqrt(const castor_share *x);
CASTOR_API castor_share *castor_rsqrt(const castor_share *x);
CASTOR_API castor_share *castor_reciprocal(const castor_share *x);

CASTOR_API castor_status castor_abs_(castor_share *self);
CASTOR_API castor_status castor_relu_(castor_share *self);
CASTOR_API castor_status castor_sigmoid_(castor_share *self);
CASTOR_API castor_status castor_tanh_(castor_share *self);
CASTOR_API castor_status castor_erf_(castor_share *self);
CASTOR_API castor_status castor_gelu_(castor_share *self);
CASTOR_API castor_status castor_softplus_(castor_share *self);
CASTOR_API castor_status castor_sin_(castor_share *self);
CASTOR_API castor_status castor_cos_(castor_share *self);
CASTOR_API castor_status castor_exp_(castor_share *self);
CASTOR_API castor_status castor_log_(castor_share *self);
CASTOR_API castor_status castor_sqrt_(castor_share *self);
CASTOR_API castor_status castor_rsqrt_(castor_share *self);
CASTOR_API castor_status castor_reciprocal_(castor_share *self);

CASTOR_API castor_share *castor_softmax(const castor_share *x, int axis);
CASTOR_API castor_share *castor_log_softmax(const castor_share *x, int axis);

/* Zero mean and unit variance along the last axis, with no gain or bias. */
CASTOR_API castor_share *castor_layer_norm(const castor_share *x, double epsilon);

/* The mean over rows of -sum(target * log_softmax(logits)), with classes along the last axis.
 * `target` has the logits' shape, or is an integer class for each row. */
CASTOR_API castor_share *castor_cross_entropy(const castor_share *logits,
                                              const castor_share *target);

/* ---- Reductions, which drop their axis ---- */

#define CASTOR_ALL_AXES INT32_MAX

CASTOR_API castor_share *castor_sum(const castor_share *x, int axis);
CASTOR_API castor_share *castor_mean(const castor_share *x, int axis);

/* Divides by the number of values less `correction`, which is 1 for a sample's variance. */
CASTOR_API castor_share *castor_var(const castor_share *x, int axis, int correction);

/* Among equals the first counts. */
CASTOR_API castor_share *castor_max(const castor_share *x, int axis);
CASTOR_API castor_share *castor_min(const castor_share *x, int axis);
CASTOR_API castor_share *castor_argmax(const castor_share *x, int axis);
CASTOR_API castor_share *castor_argmin(const castor_share *x, int axis);

/* ---- Positions, as in PyTorch ----
 *
 * `index` holds integers from -length to length - 1. A secret one is never opened, so nobody can
 * check its range, and it costs a pass over the whole axis for each element. */

/* Adds a last axis of `length`. */
CASTOR_API castor_share *castor_one_hot(const castor_share *index, int64_t length);

/* Whole slices: `axis` is replaced by the axes of `index`, as in an embedding. */
CASTOR_API castor_share *castor_index_select(const castor_share *x, int axis,
                                             const castor_share *index);

/* Along axis 1, out[i][j] = x[i][index[i][j]]. `index` has x's rank and is no larger elsewhere. */
CASTOR_API castor_share *castor_gather(const castor_share *x, int axis, const castor_share *index);

/* Along axis 1, a copy of x with [i][index[i][j]] = source[i][j], or +=. `source` broadcasts to the
 * shape of `index`. Of several values for one place, castor_scatter keeps the last. */
CASTOR_API castor_share *castor_scatter(const castor_share *x, int axis, const castor_share *index,
                                        const castor_share *source);
CASTOR_API castor_share *castor_scatter_add(const castor_share *x, int axis,
                                            const castor_share *index, const castor_share *source);
CASTOR_API castor_status castor_scatter_(castor_share *self, int axis, const castor_share *index,
                                         const castor_share *source);
CASTOR_API castor_status castor_scatter_add_(castor_share *self, int axis,
                                             const castor_share *index, const castor_share *source);

#endif
