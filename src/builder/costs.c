/* Telling the passes what a layer would cost on the back end. */
#include "builder/builder.h"

#include <math.h>
#include <string.h>

/* A general plan is built anew wherever its engine is loaded. To give the same bits there, its
 * choices must not depend on the threads at hand. */
enum { GENERAL_PLAN_THREADS = 4 };

int ig_units_of(const ig_build *build) {
    if (build->backend->place == IG_DEVICE) return build->backend->units;
    return build->may_assume ? build->threads : GENERAL_PLAN_THREADS;
}

static double least_cost(const void *context, const ig_node *node) {
    const ig_build *build = context;
    const ig_backend *backend = build->backend;
    int units = ig_units_of(build);
    double least = INFINITY;
    for (const ig_tactic *const *family = backend->families; *family; family++)
        for (const ig_tactic *t = *family; t->name; t++)
            if (t->least_version <= backend->version && ig_tactic_fits(t, node))
                least = fmin(least, t->cost ? t->cost(t, node, units) : 0);
    return least;
}

static bool has_quantized_tactics(const ig_backend *backend) {
    for (const ig_tactic *const *family = backend->families; *family; family++)
        for (const ig_tactic *t = *family; t->name; t++)
            if (t->least_version <= backend->version && t->op &&
                (!strcmp(t->op, "QConv") || !strcmp(t->op, "QMatMul")))
                return true;
    return false;
}

void ig_offer_costs(const ig_build *build, ig_pass_options *options) {
    if (!has_quantized_tactics(build->backend)) return;
    options->layer_cost = least_cost;
    options->cost_context = build;
    bool on_device = build->backend->place == IG_DEVICE;
    options->launch_seconds = on_device ? 3e-6 : 1e-6;
    options->byte_seconds = 1 / (on_device ? 1e12 : 1.5e10 * ig_units_of(build));
}
