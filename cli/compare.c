/* `ingot compare`: runs an engine beside its model as written, or against saved outputs. */
#include "command.h"
#include "console.h"
#include "json.h"

#include "tools/comparison.h"
#include "tools/handles.h"

#include <math.h>

static ig_status read_saved_outputs(const ig_job *job, ig_comparison_request *request) {
    const ig_named_list *files = &job->settings->accuracy.outputs;
    if (!files->count) return IG_OK;
    IG_TRY(ig_check_names(job, "--loadRefOutputs", files, ig_engine_output));
    if (ig_engine_input_count(job->engine) && !job->settings->inputs.count)
        return ig_fail(IG_BAD_ARGUMENT,
                       "--loadRefOutputs: it needs --loadInputs, the inputs that gave them");
    const ig_tensor **saved =
        IG_NEW(job->arena, const ig_tensor *, ig_engine_output_count(job->engine));
    request->saved = saved;
    for (size_t i = 0; i < ig_engine_output_count(job->engine); i++) {
        const ig_port *port = ig_engine_output(job->engine, i);
        const ig_named *file = ig_find_named(files, ig_port_name(port));
        bool is_raw;
        if (file)
            IG_TRY(ig_where(ig_read_value_file(job->arena, file->path, port, &saved[i], &is_raw),
                            "--loadRefOutputs: output '%s'", ig_port_name(port)));
    }
    return IG_OK;
}

/* ---- JSON ---- */

static json_t *number_json(double x) {
    return isfinite(x) ? json_real(x) : isnan(x) ? json_null() : json_string("Infinity");
}

static json_t *range_json(ig_range range) {
    return json_pack("[oo]", number_json(range.low), number_json(range.high));
}

static json_t *finding_json(const ig_finding *f) {
    if (!f) return json_null();
    const ig_difference *d = &f->difference;
    return json_pack("{so so so so ss sb so so so so sI sI sb so}", "tensor",
                     ig_json_text(f->tensor), "node", ig_json_text(f->node), "node_type",
                     ig_json_text(f->node_type), "layer", ig_json_text(f->layer), "precision",
                     ig_dtype_name(f->precision), "diverges", d->diverges, "error",
                     number_json(d->error), "largest_difference", number_json(d->largest), "range",
                     range_json(d->found), "expected_range", range_json(d->expected), "overflows",
                     (json_int_t)d->overflows, "nans", (json_int_t)d->nans, "shrunken", d->shrunken,
                     "remarks", ig_json_text(d->remarks));
}

static json_t *finding_at(const void *findings, size_t index) {
    return finding_json((const ig_finding *)findings + index);
}

static json_t *time_json(double ms) {
    return ms > 0 ? json_real(ms) : json_null();
}

static json_t *comparison_json(const ig_comparison *c) {
    return json_pack("{sb sf so so so so so so}", "passed", c->passed, "tolerance", c->tolerance,
                     "outputs", ig_json_array(c->outputs.items, c->outputs.count, finding_at),
                     "first_divergent", finding_json(c->first_divergent), "first_broken",
                     finding_json(c->first_broken), "model_ms", time_json(c->model_ms), "engine_ms",
                     time_json(c->engine_ms), "tensors",
                     ig_json_array(c->tensors.items, c->tensors.count, finding_at));
}

static ig_status report(const ig_job *job, const ig_comparison *comparison) {
    ig_lines lines = ig_describe_comparison(job->arena, comparison, job->settings->verbose);
    ig_info("=== Comparison ===");
    for (size_t i = 0; i < lines.count; i++) ig_info("%s", lines.items[i]);
    return job->settings->json ? ig_print_json(comparison_json(comparison)) : IG_OK;
}

ig_status ig_compare(ig_arena *arena, const ig_settings *settings) {
    ig_job job = {.arena = arena, .settings = settings};
    IG_TRY(ig_open_engine(&job));
    ig_context **context = ig_context_slot(arena);
    IG_TRY(ig_context_create(job.engine, context));
    job.context = *context;
    ig_comparison_request request = {job.engine, job.context, .tolerance = settings->tolerance,
                                     .speed = settings->speed};
    IG_TRY(read_saved_outputs(&job, &request));
    IG_TRY(ig_set_inputs(&job));
    ig_comparison comparison;
    IG_TRY(ig_compare_engine(arena, &request, &comparison));
    IG_TRY(report(&job, &comparison));
    return comparison.passed ? IG_OK : ig_fail(IG_BAD_ARGUMENT, "the outputs do not match");
}
