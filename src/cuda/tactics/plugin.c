/* The tactic for a plugin's operator that launches its own kernels. */
#include "cuda/card.h"
#include "ops/plugins.h"

static bool fits_plugin(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    return ig_plugin_of(node->op)->launch != NULL;
}

static void prepare_plugin(ig_launch *launch, ig_arena *arena) {
    launch->state = ig_new_plugin_call(arena, launch->node);
}

static ig_status launch_plugin(const ig_launch *launch) {
    const ig_card_stream *stream = launch->stream;
    ig_plugin_call *call = launch->state;
    if (!fits_plugin(launch->tactic, launch->node))
        return ig_fail(IG_BAD_ENGINE, "the engine was built with a plugin that ran it on the GPU");
    call->stream = stream->handle;
    if (!ig_card_enter(stream->card)) return ig_cuda_check(ig_card_refusal(), "launch a plugin");
    ig_status status =
        ig_call_plugin(ig_plugin_of(launch->node->op)->launch, call, launch->in, launch->out);
    ig_card_leave(0);
    return status;
}

const ig_tactic ig_cuda_plugin_tactics[] = {
    {.name = "plugin", .fits = fits_plugin, .prepare = prepare_plugin, .run = launch_plugin},
    {0},
};
