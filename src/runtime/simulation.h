/* Runs a plan's own kernels in the clear, as a lone party that is its own dealer, to find where it
 * would overflow and how exact it is. For whoever holds both the weights and the inputs. */
#ifndef CASTOR_RUNTIME_SIMULATION_H
#define CASTOR_RUNTIME_SIMULATION_H

#include "plan/plan.h"
#include "protocol/alarm_state.h"
#include "runtime/weights.h"

typedef struct {
    const weight_set *weights;  /* on the CPU, with values and no seeds; NULL if there are none */
    const castor_array *inputs; /* by plan_port.index */
    /* Called for each opening with the bits to spare, which are negative if it overflows. */
    void (*headroom)(void *context, int32_t node, double bits);
    /* Called with each probe as it is computed, and with each output at the end. */
    void (*probe)(void *context, const plan_port *port, const double *values);
    void (*output)(void *context, const plan_port *port, const double *values);
    void *context;
    alarm_state *alarm; /* unless NULL, gets what the range alarm says */
} simulation;

/* Any callback may be NULL. Fails for an input that fixed_encode_form refuses. */
castor_status plan_simulate(const plan *self, backend *cpu, const simulation *with);

#endif
