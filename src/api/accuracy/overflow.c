/* Finding from float32's ranges where float16 would overflow, which needs no GPU. */
#include <math.h>

#include "api/accuracy/study.h"
#include "cuda/cuda.h"

/* Half of the largest float16, since other inputs will go further than the samples did. */
#define SAFE_PEAK 32752.0F

static void add_origins(ig_arena *arena, ig_name_list *nodes, const ig_node *node) {
    for (size_t i = 0; node && i < node->origins.count; i++)
        IG_PUSH(arena, *nodes, ig_format(arena, "%s", node->origins.items[i]));
}

static void watch_value(ig_study *s, const ig_names *names, const ig_value *value) {
    const ig_model_tensor *tensor = ig_tensor_in(names, value);
    if (!tensor || ig_type_at(value)->dtype != IG_FLOAT16) return;
    ig_watch *watch = ig_watch_tensor(s, tensor->name);
    if (!watch) return;
    add_origins(&s->arena, &watch->as_half, value->producer);
    for (const ig_use *use = value->uses; use; use = use->next)
        if (use->node && !(use->node->op->flags & IG_OP_READS_SHAPES))
            add_origins(&s->arena, &watch->as_half, use->node);
}

ig_status ig_watch_halves(ig_study *s) {
    const ig_settings *settings = &s->engine->settings;
    ig_build build = ig_twin_build(s, &s->trial_arena);
    if (build.backend->place == IG_HOST && settings->targets.count)
        IG_TRY(ig_cuda_target(settings->targets.items[0], &build.backend));
    if (build.backend->place == IG_HOST ||
        !ig_dtype_in(IG_FLOAT16, ig_types_in_play(&s->precision->policy)))
        return IG_OK;
    build.settings.precision.input_types.count = build.settings.precision.output_types.count = 0;
    ig_names names = {0};
    ig_model *draft;
    IG_TRY(ig_draft_graph(&build, &s->trial_arena, &names, &draft));
    for (const ig_node *node = draft->graph->first; node; node = node->next)
        for (int i = 0; i < node->out_count; i++) watch_value(s, &names, node->out[i]);
    ig_arena_free(&s->trial_arena);
    return IG_OK;
}

void ig_prevent_overflow(ig_study *s) {
    for (size_t i = 0; i < s->watches.count; i++) {
        const ig_watch *watch = s->watches.items[i];
        float peak = fmaxf(-watch->low, watch->high);
        if (peak <= SAFE_PEAK) continue;
        ig_ban_nodes(&s->engine->arena, &s->precision->policy, &watch->as_half,
                     IG_ONLY(IG_FLOAT16));
        ig_log(&s->engine->log, IG_LOG_INFO,
               "Tensor '%s' reaches %.3g, too much for float16: widened %s", watch->tensor,
               (double)peak, ig_list_names(&s->arena, &watch->as_half, SIZE_MAX));
    }
}
