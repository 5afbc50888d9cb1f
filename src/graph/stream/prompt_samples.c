#include "graph/stream/prompt_samples.h"

#include <string.h>

#include "base/status.h"
#include "graph/stream/lower.h"

castor_status prompt_as_samples(const castor_array **arrays, size_t *count, region *memory,
                                const castor_model *model, bool far) {
    const graph *g = model->graph;
    if (*count != 1 || graph_first_cache(g) == NO_PORT)
        return CASTOR_OK;
    decoder_limits limits;
    castor_array prompt, *whole = NULL, *last = NULL;
    TRY(prompt_as_matrix(&prompt, *arrays));
    TRY(decoder_find_limits(&limits, model));
    TRY(decoder_check_prompt(&limits, &prompt));
    int64_t prompts = prompt.shape.dims[0];
    int64_t length = limits.one_at_a_time ? 1 : prompt.shape.dims[1];
    TRY(decoder_inputs(&whole, memory, g, &(decoder_step){prompts, length, 0, 0}, &prompt, 0));
    *arrays = whole;
    *count = g->input_count;
    if (!far)
        return CASTOR_OK;
    decoder_step at = {prompts, 1, 0, limits.context - 1};
    TRY(decoder_inputs(&last, memory, g, &at, &prompt, prompt.shape.dims[1] - 1));
    castor_array *both = region_alloc(memory, 2 * *count, sizeof *both);
    if (!both)
        return CASTOR_NO_MEMORY;
    memcpy(mempcpy(both, last, *count * sizeof *both), whole, *count * sizeof *both);
    *arrays = both;
    *count *= 2;
    return CASTOR_OK;
}
