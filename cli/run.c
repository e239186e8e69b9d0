/* The command that trtexec's flags select: its steps, in order. */
#include "command.h"
#include "console.h"

#include "tools/handles.h"

static ig_status infer(ig_job *job) {
    ig_context **context = ig_context_slot(job->arena);
    IG_TRY(ig_context_create(job->engine, context));
    job->context = *context;
    IG_TRY(ig_set_inputs(job));
    IG_TRY(ig_report_timing(job));
    IG_TRY(ig_report_outputs(job));
    IG_TRY(ig_save_debug_tensors(job));
    IG_TRY(ig_report_profile(job));
    IG_TRY(ig_export_report(job));
    return ig_check_accuracy(job);
}

static bool needs_plan(const ig_settings *s) {
    return !s->skip_inference || s->save_engine || s->time_refit || s->time_loading ||
           s->dump_layers || s->export_layers || s->dump_shapes;
}

static void warn_of_missing_reports(const ig_settings *s) {
    bool needs_run = s->dump_output || s->dump_raw || s->dump_profile || s->export_output ||
                     s->export_times || s->export_profile || s->export_report ||
                     s->debug.files.count || s->debug.formats;
    if (needs_run && (s->skip_inference || s->time_loading))
        ig_warn("%s runs nothing, so no outputs, times or reports are written",
                s->time_loading ? "--timeDeserialize" : "--skipInference");
}

ig_status ig_run(ig_arena *arena, const ig_settings *settings) {
    if (settings->plan_version) return ig_print_plan_version(arena, settings);
    ig_job job = {
        .arena = arena, .settings = settings, .timings = IG_NEW(arena, ig_report_timings, 1)};
    IG_TRY(ig_check_accuracy_flags(arena, settings));
    warn_of_missing_reports(settings);
    bool is_stripped;
    IG_TRY(ig_dump_stripped_weights(&job, &is_stripped));
    if (is_stripped && !needs_plan(settings)) return IG_OK;
    IG_TRY(ig_open_engine(&job));
    IG_TRY(ig_check_names(&job, "--loadRefOutputs", &settings->accuracy.outputs, ig_engine_output));
    IG_TRY(ig_check_debug_flags(&job));
    IG_TRY(ig_report_refit(&job));
    IG_TRY(ig_report_layers(&job));
    if (settings->dump_shapes) ig_print_profiles(&job);
    if (settings->time_loading) return ig_time_loading(&job);
    return settings->skip_inference ? IG_OK : infer(&job);
}
