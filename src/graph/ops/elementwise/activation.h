/* The activations that recurrent operators share with the operators of the same names. */
#ifndef CASTOR_GRAPH_OPS_ELEMENTWISE_ACTIVATION_H
#define CASTOR_GRAPH_OPS_ELEMENTWISE_ACTIVATION_H

#include "arith/value.h"

value *activation_leaky_relu(value *x, double alpha);
value *activation_hard_sigmoid(value *x, double alpha, double beta);
value *activation_elu(value *x, double alpha);
value *activation_softsign(value *x);

#endif
