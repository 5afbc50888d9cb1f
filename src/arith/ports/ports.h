/* Adding ports, and what can be asked of whoever holds an input. For src/arith alone. */
#ifndef CASTOR_ARITH_PORTS_PORTS_H
#define CASTOR_ARITH_PORTS_PORTS_H

#include "arith/builder.h"

void add_port(builder *b, plan_port **ports, size_t *count, const plan_port *port);

/* The first half of builder_finish: adds the alarm's tests, its port and the released outputs. */
void finish_alarm(builder *b);

/* A view of an input, encoded again at another scale. x->input is not 0. */
value *input_at_scale(value *x, int frac);

/* The same at a finer scale, where its holder refuses what does not fit. NULL if x is not from an
 * input of floats. */
value *input_at_finer_scale(value *x, int frac);

/* If x is the whole of an input, has its holder refuse values outside this range, and says so. */
bool input_narrow(value *x, double lowest, double highest);

#endif
