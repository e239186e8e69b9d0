/* Building a variation of the engine, and measuring its error on the held-out samples. */
#include <math.h>
#include <string.h>

#include "api/accuracy/study.h"
#include "api/twin.h"
#include "ops/fused/quantized.h"
#include "passes/match.h"

ig_build ig_twin_build(const ig_study *s, ig_arena *arena) {
    ig_build build = s->commission->build;
    build.settings = s->engine->settings;
    build.settings.level = 0;
    /* Other tactics round differently, and the ranges must not change as the cache fills. */
    build.timings = NULL;
    build.backend = s->engine->backend;
    build.mapped_by = NULL;
    build.log = (ig_logger){0};
    build.is_trial = true;
    ig_precision *precision = &build.settings.precision;
    precision->marks_survivors = false;
    precision->marked = (ig_name_list){0};
    for (size_t i = 0; i < s->precision->marked.count; i++)
        IG_PUSH(arena, precision->marked, s->precision->marked.items[i]);
    for (size_t i = 0; i < s->survey.probes.count; i++)
        IG_PUSH(arena, precision->marked, s->survey.probes.items[i].tensor);
    return build;
}

void ig_tune_twin(const ig_study *s, ig_build *build) {
    build->settings.level = s->engine->settings.level;
    build->timings = s->commission->build.timings;
}

ig_map ig_outputs_by_name(ig_arena *arena, const ig_engine *engine) {
    ig_map ports = {0};
    for (size_t i = 0; i < engine->outputs.count; i++)
        ig_map_set(arena, &ports, engine->outputs.items[i].name, &engine->outputs.items[i]);
    return ports;
}

/* ---- A plan's narrow layers ---- */

static ig_narrow_layer describe(ig_study *s, const ig_node *node) {
    ig_narrow_layer layer = {0};
    for (size_t i = 0; i < node->origins.count; i++) {
        const ig_node *origin = ig_map_find(&s->survey.nodes, node->origins.items[i]);
        if (!origin) continue;
        IG_PUSH(&s->arena, layer.nodes, origin->name);
        const ig_value *input = ig_input(origin, 0);
        const ig_watch *watch =
            input && input->name ? ig_map_find(&s->watches_by_tensor, input->name) : NULL;
        if (watch && ig_is_quantized_layer(node)) layer.noise = fmax(layer.noise, watch->noise);
    }
    return layer;
}

bool ig_is_clerical(const ig_node *node) {
    return ig_is_any(node, "Cast Transpose ingot.Copy If Loop Scan " IG_RESHAPES);
}

static void list_narrow_layers(ig_study *s, const ig_plan *plan, ig_judgement *verdict) {
    for (const ig_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        for (int i = 0; i < step->body_count; i++) list_narrow_layers(s, step->bodies[i], verdict);
        ig_dtype dtype = ig_step_precision(step);
        if (!ig_may_use(&s->precision->policy, step->node, dtype)) continue;
        if (ig_is_quantized_layer(step->node) && s->int8_layers.count)
            IG_PUSH(&s->arena, verdict->bytes, describe(s, step->node));
        else if (dtype != IG_INT8 && !ig_is_clerical(step->node))
            IG_PUSH(&s->arena, verdict->halves, describe(s, step->node));
    }
}

/* ---- Judging ---- */

static ig_status feed_gauges(ig_study *s, const ig_engine *engine) {
    ig_map outputs = ig_outputs_by_name(&s->trial_arena, engine);
    ig_context *context;
    IG_TRY(ig_open_context(s, &s->trial_arena, engine, &context));
    for (size_t i = 0; i < s->survey.probes.count; i++) ig_reset_gauge(s->gauges[i]);
    for (size_t sample = 0; sample < s->held_out.count; sample++) {
        IG_TRY(ig_run_example(s, context, s->held_out.items[sample]));
        for (size_t i = 0; i < s->survey.probes.count; i++) {
            const ig_port *port = ig_map_find(&outputs, s->survey.probes.items[i].tensor);
            size_t index = (size_t)(port - engine->outputs.items);
            ig_feed_gauge(s->gauges[i], sample, ig_context_output(context, index));
        }
    }
    return IG_OK;
}

static const char *subject_of(ig_study *s, const ig_probe *probe, const char *aspect) {
    const char *output = s->graph->outputs.items[probe->output].name;
    if (!strcmp(output, probe->tensor))
        return ig_format(&s->arena, "output '%s'%s", output, aspect);
    return ig_format(&s->arena, "tensor '%s' (which decides output '%s')%s", probe->tensor, output,
                     aspect);
}

static void read_gauges(ig_study *s, ig_judgement *verdict) {
    for (size_t i = 0; i < s->survey.probes.count; i++) {
        const ig_probe *probe = &s->survey.probes.items[i];
        ig_reading reading = ig_read_gauge(s->gauges[i]);
        verdict->errors[probe->output] = fmax(verdict->errors[probe->output], reading.error);
        if (reading.error <= verdict->error) continue;
        verdict->error = reading.error;
        verdict->subject = subject_of(s, probe, reading.aspect);
    }
}

ig_status ig_judge_engine(ig_study *s, const ig_engine *engine, ig_judgement *verdict) {
    *verdict = (ig_judgement){.errors = IG_NEW(&s->arena, double, s->graph->outputs.count)};
    list_narrow_layers(s, engine->plan, verdict);
    ig_status status = feed_gauges(s, engine);
    ig_arena_free(&s->trial_arena);
    if (ig_status_code(status) != IG_BAD_ARGUMENT) {
        if (!status) read_gauges(s, verdict);
        return status;
    }
    /* Float32 ran these samples, so an overflow must have spoilt a size or an index. */
    ig_log(&s->engine->log, IG_LOG_VERBOSE, "A trial fails: %s", ig_status_message(status));
    ig_status_free(status);
    verdict->error = INFINITY;
    verdict->subject = "the run, which fails,";
    return IG_OK;
}

static ig_policy vary_policy(ig_arena *arena, const ig_policy *policy, const ig_variation *v) {
    ig_policy varied = *policy;
    varied.bans = (__typeof__(varied.bans)){0};
    varied.bans_by_node = (ig_map){0};
    for (size_t i = 0; i < policy->bans.count; i++)
        ig_add_ban(arena, &varied, policy->bans.items[i]->node, policy->bans.items[i]->types);
    for (size_t i = 0; v->layers && i < v->layers->count; i++)
        if (v->wide[i]) ig_ban_nodes(arena, &varied, &v->layers->items[i].nodes, v->types);
    return varied;
}

ig_status ig_hold_trial(ig_study *s, ig_variation variation, ig_judgement *verdict) {
    ig_arena *arena = &s->trial_arena;
    IG_TRY(ig_report_progress(&s->commission->build, "budget", s->trial_count++, 0));
    ig_build build = ig_twin_build(s, arena);
    if (variation.tuned) ig_tune_twin(s, &build);
    ig_policy *policy = &build.settings.precision.policy;
    *policy = vary_policy(arena, policy, &variation);
    for (size_t i = 0; variation.without_int8 && i < s->int8_layers.count; i++)
        ig_add_ban(arena, policy, s->int8_layers.items[i].name, IG_ONLY(IG_INT8));
    ig_engine *twin;
    IG_TRY(ig_make_twin(s->engine, build, arena, arena, &twin));
    IG_TRY(ig_judge_engine(s, twin, verdict));
    ig_log(&s->engine->log, IG_LOG_VERBOSE,
           "Trial %zu, with %zu layers in 16 bits and %zu in 8, has an error of %.3g",
           s->trial_count, verdict->halves.count, verdict->bytes.count, verdict->error);
    return IG_OK;
}
