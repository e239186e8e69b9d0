/* The stages of a build, in order. */
#include "builder/builder.h"

#include <string.h>

#include "base/os.h"
#include "base/version.h"
#include "builder/types.h"
#include "graph/infer.h"
#include "passes/passes.h"
#include "runtime/plan.h"

typedef struct session {
    const ig_build *build;
    ig_arena scratch; /* the graph, and all that ends with the build */
    ig_arena *arena;
    ig_plan_image *plan;
    ig_map compiled; /* by source */
} session;

ig_status ig_report_progress(const ig_build *build, const char *phase, size_t done, size_t total) {
    const ig_progress *progress = &build->progress;
    if (!progress->report || progress->report(progress->user, phase, done, total)) return IG_OK;
    return ig_fail(IG_CANCELLED, "the build was cancelled");
}

/* `names` may be NULL. */
static ig_status rewrite(const ig_build *build, ig_graph *g, ig_names *names) {
    const ig_precision *precision = &build->settings.precision;
    ig_pass_options options = {.for_device = build->backend->place == IG_DEVICE,
                               .slow_types = build->backend->slow_types,
                               .policy = &precision->policy,
                               .names = names,
                               .mapped_by = build->mapped_by};
    ig_offer_costs(build, &options);
    IG_TRY(ig_request_int8(precision, build->backend->place, g, &options.int8));
    if (build->int8_outcome) *build->int8_outcome = options.int8;
    IG_TRY(ig_rebind(precision, g, build->is_trial));
    IG_TRY(ig_mark_tensors(g, precision->marked.items, precision->marked.count));
    if (!build->settings.reference) return ig_optimize(g, &options, &build->log);
    IG_TRY(ig_infer_graph(g));
    if (names) ig_record_names(names, g);
    return IG_OK;
}

ig_status ig_draft_graph(const ig_build *build, ig_arena *arena, ig_names *names,
                         ig_model **model) {
    IG_TRY(ig_report_progress(build, "import", 0, 1));
    IG_TRY(ig_onnx_import(arena, build->source, build->source_blobs, build->may_assume, model));
    IG_TRY(ig_check_profiles(&build->settings, (*model)->graph));
    ig_estimate_inputs(&build->settings, 0, IG_SHAPE_OPT, (*model)->graph);
    IG_TRY(ig_report_progress(build, "optimize", 0, 1));
    return rewrite(build, (*model)->graph, names);
}

static ig_status make_graph(session *s, bool may_assume, ig_model **model) {
    ig_build build = *s->build;
    build.may_assume = may_assume;
    ig_names *names = build.settings.precision.marks_survivors ? &(ig_names){0} : NULL;
    IG_TRY(ig_draft_graph(&build, &s->scratch, names, model));
    ig_graph *g = (*model)->graph;
    if (names) IG_TRY(ig_mark_survivors(names, g));
    if (!may_assume || ig_add_guard(g)) return IG_OK;
    ig_arena_reset(&s->scratch);
    return make_graph(s, false, model);
}

static void list_nodes(ig_arena *arena, const ig_graph *g, ig_nodes *nodes) {
    for (ig_node *node = g->first; node; node = node->next) {
        IG_PUSH(arena, *nodes, node);
        for (size_t i = 0; i < node->attrs.count; i++)
            if (ig_planned_body(node, i)) list_nodes(arena, ig_planned_body(node, i), nodes);
    }
}

/* The addresses of the blobs that outlive the build as they are. */
static ig_map lasting_blobs(session *s, const ig_nodes *nodes) {
    const ig_blobs *source = s->build->source_blobs;
    ig_map lasting = {0};
    for (size_t i = 0; i < nodes->count; i++) {
        ig_bytes *packed = &nodes->items[i]->packed, *code = &nodes->items[i]->code;
        ig_map_put(&s->scratch, &lasting, &code->data, sizeof code->data, code);
        ig_map_put(&s->scratch, &lasting, &packed->data, sizeof packed->data, packed);
    }
    for (size_t i = 0; !s->build->mapped_by && i < source->count; i++) {
        ig_bytes *blob = &source->items[i];
        if ((uintptr_t)blob->data % IG_ALIGNMENT == 0)
            ig_map_put(&s->scratch, &lasting, &blob->data, sizeof blob->data, blob);
    }
    return lasting;
}

/* Piece by piece, so that a large weight is not in memory twice. */
static const void *copy_blob(const session *s, ig_bytes blob) {
    enum { PIECE = 8 << 20 };
    char *copy = ig_alloc_data(s->arena, blob.size);
    for (size_t at = 0; at < blob.size; at += PIECE) {
        ig_bytes piece = {(const char *)blob.data + at,
                          (size_t)ig_min(PIECE, (int64_t)(blob.size - at))};
        memcpy(copy + at, piece.data, piece.size);
        if (s->build->mapped_by) ig_release_mapped_pages(s->build->mapped_by, piece);
    }
    return copy;
}

static void write_plan(session *s, const ig_model *model, const ig_nodes *nodes) {
    ig_bytes skeleton;
    ig_blobs blobs = {0};
    ig_onnx_write_plan(&s->scratch, model, &skeleton, &blobs);
    skeleton.data = ig_duplicate(s->arena, skeleton.data, skeleton.size);
    *s->plan = (ig_plan_image){
        .target = s->build->backend->target, .release = ig_build_id(), .skeleton = skeleton};
    ig_map lasting = lasting_blobs(s, nodes);
    for (size_t i = 0; i < blobs.count; i++) {
        ig_bytes blob = blobs.items[i];
        if (!ig_map_get(&lasting, &blob.data, sizeof blob.data)) blob.data = copy_blob(s, blob);
        IG_PUSH(s->arena, s->plan->blobs, blob);
    }
}

static bool has_guard(const ig_graph *g) {
    for (const ig_node *node = g->first; node; node = node->next)
        if (ig_is_fused_op(node, "Guard")) return true;
    return false;
}

static ig_status run_stages(void *argument);

/* No run may compile, so a device gets the plan for shapes that fail the guard beforehand. */
static ig_status add_general_plan(session *s, const ig_graph *g) {
    ig_log(&s->build->log, IG_LOG_VERBOSE, "Building the general plan");
    ig_build build = *s->build;
    ig_generalize_build(&s->scratch, g, &build);
    build.log = (ig_logger){0};
    /* With the same tactics, the same kernels and packed weights are likely to serve both. */
    build.earlier_plan = s->plan->skeleton;
    ig_plan_image plan;
    session general = {
        .build = &build, .arena = &s->scratch, .plan = &plan, .compiled = s->compiled};
    ig_status status = ig_protect(run_stages, &general);
    ig_arena_free(&general.scratch);
    IG_TRY(ig_where(status, "the general plan"));
    ig_attach_general_plan(s->arena, &s->scratch, &plan, s->plan);
    return IG_OK;
}

static ig_status run_stages(void *argument) {
    session *s = argument;
    const ig_build *build = s->build;
    ig_model *model;
    IG_TRY(make_graph(s, build->may_assume && !build->settings.reference, &model));
    ig_nodes nodes = {0};
    list_nodes(&s->scratch, model->graph, &nodes);
    bool for_device = build->backend->place == IG_DEVICE;
    if (for_device) ig_mark_shape_work(model->graph);
    if (build->earlier_plan.size) IG_TRY(ig_repeat_choices(build, &s->scratch, &nodes));
    if (!build->settings.reference)
        IG_TRY(ig_choose_for_profiles(build, &s->scratch, model->graph, &nodes));
    if (for_device) {
        ig_note_slow_types(build, &nodes);
        ig_place_values(build, model->graph, &nodes);
        IG_TRY(ig_compile_layers(build, &s->scratch, &nodes, &s->compiled, s->arena));
    }
    IG_TRY(ig_report_progress(build, "pack", 0, 1));
    IG_TRY(ig_pack_weights(build, &s->scratch, &nodes, s->arena));
    write_plan(s, model, &nodes);
    if (for_device && has_guard(model->graph)) IG_TRY(add_general_plan(s, model->graph));
    return ig_report_progress(build, "pack", 1, 1);
}

ig_status ig_build_plan(const ig_build *build, ig_arena *arena, ig_plan_image *plan) {
    session s = {.build = build, .arena = arena, .plan = plan};
    ig_status status = ig_protect(run_stages, &s);
    ig_arena_free(&s.scratch);
    return status;
}
