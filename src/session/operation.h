/* An operation on shares is a formula on values, with the formula of its gradient. Neither knows
 * about storage, aliasing, plans or the tape, so each is written once for all its forms. */
#ifndef CASTOR_SESSION_OPERATION_H
#define CASTOR_SESSION_OPERATION_H

#include "arith/indexing/arrange.h"
#include "castor/share.h"
#include "session/variable.h"

/* A call's public arguments. Nothing but 64-bit fields, since they are hashed as bytes. */
typedef struct {
    int64_t axis, count;
    int64_t frac; /* the result's scale, if not the usual one */
    double numbers[2];
    castor_window window;
} arguments;

typedef struct {
    const arguments *with;
    value *const *in;
    size_t count;
    int frac;              /* of a float result; 0 if that is worked out in float64 */
    bool recorded;         /* a gradient may be asked for later */
    value *extra;          /* what `forward` leaves for `backward`, if recorded */
    value *out, *gradient; /* for `backward`: the result, and its gradient */
} terms;

/* How operands are converted before the formulas see them. */
typedef enum { AS_GIVEN, AS_NUMBERS, AS_FLOATS } promotion;

typedef struct {
    const char *name;
    promotion operands;
    value *(*forward)(terms *t);
    /* The gradient of a float operand, in any shape that the operand broadcasts to. Only the saved
     * values that it really reads must be unchanged. NULL if the result is never a float. */
    value *(*backward)(const terms *t, size_t operand);
} operation;

/* Runs `op` into a new share, or in place into operands[0]. `with` may be NULL. */
castor_share *operation_apply(const operation *op, const castor_share *const *operands,
                              size_t count, const arguments *with);
castor_status operation_apply_(const operation *op, const castor_share *const *operands,
                               size_t count, const arguments *with);

/* The `operands` and `count` of those two. */
#define OPERANDS(...)                           \
    (const castor_share *const[]){__VA_ARGS__}, \
        sizeof((const castor_share *const[]){__VA_ARGS__}) / sizeof(castor_share *)

/* Defines castor_<name> and castor_<name>_, of one share. */
#define UNARY_OPERATION(name, operands, forward, backward)                   \
    static const operation name##_op = {#name, operands, forward, backward}; \
    castor_share *castor_##name(const castor_share *x) {                     \
        return operation_apply(&name##_op, OPERANDS(x), NULL);               \
    }                                                                        \
    castor_status castor_##name##_(castor_share *self) {                     \
        return operation_apply_(&name##_op, OPERANDS(self), NULL);           \
    }

/* ---- For formulas. Like the functions of value.h, these pass NULL on. ---- */

/* CASTOR_FLOAT64, CASTOR_INT64 or CASTOR_BOOL. */
castor_dtype formula_kind(castor_dtype dtype);

value *formula_promote(value *x, promotion how);

/* A secret float at FINE_FRAC_BITS, which the builder would otherwise round to the session's. */
value *formula_fine(value *x);

/* A known float at the nearest multiple of 2^-frac, so that a sum with it needs no rescale and a
 * comparison treats it as it would an input. Anything else passes, as all does if `frac` is 0. */
value *formula_round(value *x, int frac);

/* The index of a plan's input that is a single zero. */
enum { ZERO_INPUT = -1 };

/* Makes x the plan's output `index`, with `frac` bits if it is a float. */
void formula_output(value *x, int frac, int32_t index);

/* What `layout` sees of `whole`. */
value *formula_view(value *whole, const castor_tensor *layout);

/* Undoes broadcasting from `shape`, by summing. */
value *formula_sum_to(value *x, const castor_shape *shape);

/* Undoes v_take by summing: slice j of x is added at positions[j] of an axis of `length`. */
value *formula_spread(value *x, int axis, const int64_t *positions, int64_t length);

/* 1 at the first largest element along `axis`, and else 0. *largest keeps the axis. */
value *formula_first_largest(value **largest, value *x, int axis);

#endif
