/* The steps of an accurate build, in order, and what is said of its outcome. */
#include <math.h>

#include "api/accuracy/study.h"

#define HALF_BUDGET 0.01
#define INT8_BUDGET 0.1

static ig_status survey_model(ig_study *s) {
    const ig_build *build = &s->commission->build;
    ig_model *model;
    IG_TRY(ig_onnx_import(&s->arena, build->source, build->source_blobs, true, &model));
    s->graph = model->graph;
    IG_TRY(ig_list_int8_layers(s->graph, &s->arena, &s->int8_layers));
    if (!ig_dtype_in(IG_INT8, ig_types_in_play(&s->precision->policy))) s->int8_layers.count = 0;
    ig_survey_graph(s->graph, &s->survey);
    return ig_check_bindings(s->precision, s->graph);
}

static double budget_of(const ig_study *s) {
    const ig_precision *p = s->precision;
    if (p->max_error > 0) return p->max_error;
    /* A demand narrows any layer, and not only those that follow a product. */
    ig_dtypes types = ig_reduced_bindings(p, s->graph);
    if (s->survey.can_narrow || p->policy.demands.count) types |= ig_types_in_play(&p->policy);
    if (!types) return INFINITY;
    return ig_dtype_in(IG_INT8, types) || s->survey.is_quantized ? INT8_BUDGET : HALF_BUDGET;
}

static void widen_unseen(ig_study *s) {
    const ig_name_list *unseen = &s->survey.unseen;
    if (!unseen->count || !ig_types_in_play(&s->precision->policy)) return;
    ig_ban_nodes(&s->engine->arena, &s->precision->policy, unseen, IG_REDUCED_TYPES);
    ig_log(&s->engine->log, IG_LOG_INFO,
           "Widened %s, whose error cannot be measured past a discrete or random choice",
           ig_list_names(&s->arena, unseen, IG_FEW_NAMES));
}

static void warn_of_unused(const ig_study *s) {
    const ig_calibration_options *options = s->commission->calibration;
    if (options->data && !s->sample_count)
        ig_log(&s->engine->log, IG_LOG_WARNING,
               "The calibration data is not used: nothing is calibrated, and there is no budget");
    if (options->cache && !s->precision->ranges.count && !s->calibrates)
        ig_log(&s->engine->log, IG_LOG_WARNING,
               "The calibration cache is not used, since no float32 layer may become INT8");
}

static ig_status make_unmeasured_plan(ig_study *s) {
    if (s->budget < INFINITY && s->precision->max_error > 0)
        return ig_fail(IG_BAD_ARGUMENT,
                       "the error cannot be measured: the model refuses generated inputs, so it "
                       "needs calibration data or input shapes");
    IG_TRY(ig_drop_slow_layers(s, true));
    return s->commission->make_plan(s->commission->user, false);
}

static ig_status conduct(void *argument) {
    ig_study *s = argument;
    IG_TRY(survey_model(s));
    IG_TRY(ig_check_demanded_names(s));
    s->budget = budget_of(s);
    if (s->budget < INFINITY) {
        widen_unseen(s);
        IG_TRY(ig_watch_halves(s));
    }
    IG_TRY(ig_plan_calibration(s));
    if (s->budget < INFINITY || s->calibrates) IG_TRY(ig_observe(s));
    warn_of_unused(s);
    ig_prevent_overflow(s);
    IG_TRY(ig_calibrate(s));
    IG_TRY(s->gauges ? ig_keep_budget(s) : make_unmeasured_plan(s));
    return ig_check_demands(s);
}

static bool needs_study(const ig_commission *c) {
    const ig_precision *p = &c->engine->settings.precision;
    if (c->engine->settings.reference) return false;
    return p->policy.allowed || p->policy.demands.count || p->max_error > 0 ||
           p->input_types.count || p->output_types.count || c->calibration->data ||
           c->calibration->cache;
}

ig_status ig_build_accurately(const ig_commission *commission) {
    if (!needs_study(commission)) return commission->make_plan(commission->user, false);
    ig_engine *engine = commission->engine;
    ig_study s = {commission, engine, .precision = &engine->settings.precision};
    ig_status status = ig_protect(conduct, &s);
    ig_arena_free(&s.trial_arena);
    ig_arena_free(&s.plain_arena);
    ig_arena_free(&s.arena);
    return status;
}

/* ---- Reporting ---- */

static void report_measurement(const ig_engine *engine) {
    const ig_measurement *measured = &engine->settings.precision.measured;
    const ig_output_error *worst = measured->errors.items;
    for (size_t i = 1; i < measured->errors.count; i++)
        if (measured->errors.items[i].error > worst->error) worst = &measured->errors.items[i];
    ig_log(&engine->log, IG_LOG_INFO,
           "The error against float32 is %.3g, in output '%s', within a budget of %g; measured for "
           "%s on %s",
           worst->error, worst->output, measured->budget, measured->target,
           measured->on_generated_inputs ? "generated inputs, so real ones may fare worse"
                                         : "the calibration data");
}

bool ig_lacks_measurement(const ig_engine *engine) {
    const ig_precision *p = &engine->settings.precision;
    return ig_types_in_play(&p->policy) && !engine->settings.reference &&
           p->max_error != INFINITY && p->measured.target && !engine->is_measured;
}

void ig_report_accuracy(const ig_engine *engine, bool rebuilt) {
    const ig_precision *p = &engine->settings.precision;
    if (p->uncalibrated)
        ig_log(&engine->log, IG_LOG_WARNING,
               "This INT8 engine has no calibration: its layers find their ranges as they run, "
               "which is slower, "
               "and only generated inputs have judged it, so its outputs may be wrong");
    if (p->is_stale)
        ig_log(&engine->log, IG_LOG_WARNING,
               "This engine was refitted: its %s chosen for the old weights, and its error with "
               "the new ones is not measured. A new build would measure it",
               p->ranges.count ? "INT8 ranges were" : "types were");
    if (p->measured.errors.count && p->measured.target) report_measurement(engine);
    if (!ig_types_in_play(&p->policy) || engine->settings.reference) return;
    if (p->max_error == INFINITY)
        ig_log(&engine->log, IG_LOG_WARNING,
               "The error budget is off: nothing has measured what the narrower types cost");
    else if (ig_lacks_measurement(engine) && !rebuilt)
        ig_log(&engine->log, IG_LOG_WARNING,
               "This plan, for %s, keeps the same layers wide, but its own error was not measured",
               ig_engine_property(engine, "target"));
}

void ig_report_unmeasured_target(const ig_engine *engine, const char *target) {
    if (engine->settings.precision.measured.target)
        ig_log(&engine->log, IG_LOG_WARNING,
               "The plan for %s cannot run here, so its error is not measured. It keeps wide the "
               "layers that would overflow, and those that were widened for %s",
               target, engine->backend->target);
}
