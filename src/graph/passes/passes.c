#include "graph/passes/passes.h"

#include "base/status.h"
#include "base/util.h"

castor_status graph_run_passes(graph *g) {
    static castor_status (*const passes[])(graph *) = {
        graph_publish_named,
        graph_rewrite,
        graph_validate,
        graph_lift_attributes,
        graph_publish_named,
        graph_classify,
        graph_type_scalars,
        graph_fold,
        graph_check_names,
        graph_simplify,
        graph_fuse,
        graph_merge_factors,
        graph_take_logarithms,
        graph_mark_nonfinite,
        graph_resolve_masks,
        graph_guard_dropped,
        graph_hide_scalars,
        graph_join_attention_scales,
        graph_tie_weights,
        graph_move_norm_weights,
        graph_limit_magnification,
        graph_validate,
    };
    for (size_t i = 0; i < COUNT_OF(passes); i++) {
        TRY(passes[i](g));
        graph_prune(g);
    }
    return CASTOR_OK;
}
