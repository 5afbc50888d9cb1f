/* A model's parameters, and the optimisers that update them. */
#ifndef CASTOR_SESSION_GRADIENT_MODULE_H
#define CASTOR_SESSION_GRADIENT_MODULE_H

#include "session/session.h"

struct castor_sgd {
    castor_module *module;
    double learning_rate, momentum, weight_decay;
    variable **velocities; /* by parameter, each made on first use */
    size_t velocity_count;
    SLIST_ENTRY(castor_sgd) link;
};

struct castor_module {
    castor_session *session;
    region memory;    /* its lists and its optimisers */
    view *parameters; /* each holds a reference */
    size_t count;
    SLIST_HEAD(, castor_sgd) optimisers;
    LIST_ENTRY(castor_module) link;
};

#endif
