/* Gradients in reverse mode, and training. Every operation of castor/share.h with a float result
 * has a gradient, in-place forms and views included. Gradients have 24 fractional bits. */
#ifndef CASTOR_GRAD_H
#define CASTOR_GRAD_H

#include "castor/share.h"

/* Marks or unmarks a float's storage, with no copy, so its views are marked too. A marked share may
 * be changed in place only while recording is off. */
CASTOR_API castor_status castor_requires_grad_(castor_share *self, bool requires_grad);

/* Whether x is marked, or was computed from something that is. */
CASTOR_API bool castor_requires_grad(const castor_share *x);

/* Turns the recording of operations on or off, and returns the old setting. It starts on. */
CASTOR_API bool castor_set_grad_enabled(castor_session *session, bool enabled);

/* A copy of x that no gradient flows through. */
CASTOR_API castor_share *castor_detach(const castor_share *x);

/* Adds the gradient of `loss`, which has one element, to that of every marked share behind it, and
 * lets go of the values that were saved for this. Fails, changing no gradient, if one of those has
 * been changed in place. */
CASTOR_API castor_status castor_backward(const castor_share *loss);

/* A view of the gradient of a marked share, which is zero at first. It sees later passes. */
CASTOR_API castor_share *castor_grad(const castor_share *x);

/* ---- A whole model's parameters ---- */

typedef struct castor_module castor_module;

CASTOR_API castor_status castor_module_create(castor_module **out, castor_session *session);

/* Marks x, keeps it and adds it to the module. Returns x. No two may share a storage. */
CASTOR_API castor_share *castor_parameter(castor_module *module, castor_share *x);

/* Moves every parameter as castor_share_to_ does, or none. */
CASTOR_API castor_status castor_module_to_(castor_module *self, castor_device *device);

CASTOR_API castor_status castor_module_zero_grad(castor_module *self);

/* Also frees its optimisers. The handles of its parameters stay valid. Accepts NULL. */
CASTOR_API void castor_module_free(castor_module *self);

/* ---- Stochastic gradient descent ---- */

typedef struct castor_sgd castor_sgd;

/* The module owns *out. */
CASTOR_API castor_status castor_sgd_create(castor_sgd **out, castor_module *module,
                                           double learning_rate, double momentum);

CASTOR_API castor_status castor_sgd_set_learning_rate(castor_sgd *self, double learning_rate);
CASTOR_API castor_status castor_sgd_set_weight_decay(castor_sgd *self, double weight_decay);

/* For each parameter w that is still marked, in place and all or nothing:
 *     velocity = momentum * velocity + gradient + weight_decay * w
 *     w = w - learning_rate * velocity */
CASTOR_API castor_status castor_sgd_step(castor_sgd *self);

#endif
