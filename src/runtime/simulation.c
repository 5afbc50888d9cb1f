#include "runtime/simulation.h"

#include <math.h>

#include "base/status.h"
#include "base/util.h"
#include "plan/fixed.h"
#include "protocol/opening.h"
#include "runtime/runner.h"

/* An index, or a value known to stay below 2^15 such as a sum of probabilities, fills its range by
 * design. */
enum { TIGHT_BITS = 15 };

static void report_headroom(const job *self, const step *s, const simulation *with) {
    const opening_params *p = PARAMS(opening, s->params.words);
    const uint64_t *words = self->tensors[s->in[0]];
    uint64_t largest = 1;
    if (s->kind != STEP_OPEN || !p->value_bits || !with->headroom)
        return;
    for (int64_t i = 0; i < p->count; i++)
        largest = MAX(largest, words[i] >> 63 ? ~words[i] : words[i]);
    double spare = (double)p->value_bits - log2((double)largest);
    if (spare < 0 || (p->value_frac > 0 && p->value_bits - p->value_frac > TIGHT_BITS))
        with->headroom(with->context, s->node, spare);
}

static castor_status report_port(const job *self, const plan_port *port, void *context,
                                 void (*report)(void *, const plan_port *, const double *)) {
    castor_array values;
    if (!report)
        return CASTOR_OK;
    TRY(castor_array_zeros(&values, port->dtype, &port->shape));
    fixed_decode_output(values.values, self->tensors[port->tensor], port);
    report(context, port, values.values);
    castor_array_free(&values);
    return CASTOR_OK;
}

static castor_status simulate(job *self, const plan *p, const simulation *with) {
    TRY(job_load(self, p, with->weights));
    for (size_t i = 0; i < p->input_count; i++)
        TRY(fixed_encode_form(job_input(self, i), &with->inputs[p->inputs[i].index], &p->inputs[i],
                              0, (size_t)castor_shape_count(&p->inputs[i].shape)));
    for (size_t first = 0, end = 0; first < p->step_count; first = end) {
        end = round_end(p, first);
        for (size_t at = first; at < end; at++)
            report_headroom(self, &p->steps[at], with);
        TRY(job_run_round(self, first, end));
        for (const plan_port *port = p->probes; port < p->probes + p->probe_count; port++)
            if (port->tensor == p->steps[first].out[0])
                TRY(report_port(self, port, with->context, with->probe));
    }
    for (size_t i = 0; i < p->output_count; i++)
        if (p->outputs[i].index != PORT_ALARM)
            TRY(report_port(self, &p->outputs[i], with->context, with->output));
        else if (with->alarm)
            alarm_note(with->alarm, job_output(self, i));
    return CASTOR_OK;
}

castor_status plan_simulate(const plan *self, backend *cpu, const simulation *with) {
    job *alone = NULL;
    TRY(job_create(&alone, &(job_config){.device = cpu, .parties = 1, .role = ROLE_SIMULATION}));
    castor_status status = simulate(alone, self, with);
    job_free(alone);
    return status;
}
