/* Widening layers until the error is within the budget. */
#include <math.h>
#include <string.h>

#include "api/accuracy/search.h"
#include "api/accuracy/study.h"
#include "onnx/wire.h"

/* Other inputs will differ from the samples, so a search stops short of the budget. */
#define MARGIN 0.9

void ig_ban_nodes(ig_arena *arena, ig_policy *policy, const ig_name_list *nodes, ig_dtypes types) {
    for (size_t i = 0; i < nodes->count; i++) ig_add_ban(arena, policy, nodes->items[i], types);
}

const char *ig_list_names(ig_arena *arena, const ig_name_list *names, size_t most) {
    ig_writer text = {.arena = arena};
    ig_map seen = {0};
    for (size_t i = 0; i < names->count; i++) {
        if (ig_map_find(&seen, names->items[i])) continue;
        const char *item = ig_format(arena, "%s'%s'", seen.count ? ", " : "", names->items[i]);
        if (seen.count < most) ig_write_raw(&text, (ig_bytes){item, strlen(item)});
        ig_map_set(arena, &seen, names->items[i], &seen);
    }
    const char *shown = ig_text(arena, text.data, text.size);
    return seen.count > most ? ig_format(arena, "%s and %zu more", shown, seen.count - most)
                             : shown;
}

/* ---- One search, among the layers of one width ---- */

typedef struct hunt {
    ig_study *study;
    ig_variation variation;
} hunt;

static ig_status measure(void *argument, const bool *wide, double *error) {
    hunt *h = argument;
    ig_judgement verdict;
    h->variation.wide = wide;
    IG_TRY(ig_hold_trial(h->study, h->variation, &verdict));
    *error = verdict.error;
    return IG_OK;
}

static ig_status give_up(const ig_study *s, const ig_judgement *verdict) {
    const ig_precision *p = s->precision;
    const char *cause = "with every layer that could be widened in float32";
    if (p->policy.strict && p->policy.demands.count)
        cause = "with the types that strict constraints demand";
    else if (p->input_types.count || p->output_types.count)
        cause = "with every layer wide, so the types of the inputs and outputs are too narrow";
    return ig_fail(IG_UNSUPPORTED,
                   "the error budget of %g cannot be kept: on %s, %s has an error of %.3g even %s",
                   s->budget, s->commission->calibration->data ? "the data" : "generated inputs",
                   verdict->subject, verdict->error, cause);
}

/* TF32 is the last thing to go, since it speeds up all the layers that are wide. */
static ig_status measure_floor(const hunt *h, double *floor) {
    ig_study *s = h->study;
    ig_variation all = h->variation;
    bool *wide = IG_NEW(&s->arena, bool, all.layers->count);
    for (size_t i = 0; i < all.layers->count; i++) wide[i] = true;
    all.wide = wide;
    ig_judgement verdict;
    IG_TRY(ig_hold_trial(s, all, &verdict));
    if (verdict.error > s->budget && all.types == IG_HALF_TYPES && verdict.halves.count) {
        /* A trial may narrow layers that tuning had left wide. */
        for (size_t i = 0; i < verdict.halves.count; i++)
            ig_ban_nodes(&s->engine->arena, &s->precision->policy, &verdict.halves.items[i].nodes,
                         IG_HALF_TYPES);
        IG_TRY(ig_hold_trial(s, all, &verdict));
    }
    if (verdict.error > s->budget && s->engine->settings.tf32 &&
        s->engine->backend->place == IG_DEVICE) {
        ig_log(&s->engine->log, IG_LOG_INFO, "Turned TF32 off: with it, %s has an error of %.3g",
               verdict.subject, verdict.error);
        s->engine->settings.tf32 = false;
        IG_TRY(ig_hold_trial(s, all, &verdict));
    }
    *floor = verdict.error;
    return verdict.error > s->budget ? give_up(s, &verdict) : IG_OK;
}

static void commit(const hunt *h, const bool *wide, const ig_judgement *before) {
    ig_study *s = h->study;
    const ig_narrow_layers *layers = h->variation.layers;
    ig_name_list names = {0};
    for (size_t i = 0; i < layers->count; i++) {
        const ig_name_list *nodes = &layers->items[i].nodes;
        if (!wide[i] || !nodes->count) continue;
        ig_ban_nodes(&s->engine->arena, &s->precision->policy, nodes, h->variation.types);
        IG_PUSH(&s->arena, names, nodes->items[0]);
    }
    ig_log(&s->engine->log, IG_LOG_INFO,
           "Widened %zu of the %zu layers in %s, since %s had an error of %.3g: %s", names.count,
           layers->count, h->variation.types == IG_HALF_TYPES ? "16 bits" : "INT8", before->subject,
           before->error, ig_list_names(&s->arena, &names, SIZE_MAX));
}

/* `before` is the verdict on the variation as it stands. */
static ig_status widen(ig_study *s, ig_variation variation, ig_dtypes types,
                       const ig_judgement *before) {
    hunt h = {s, variation};
    h.variation.types = types;
    const ig_narrow_layers *layers = h.variation.layers =
        types == IG_HALF_TYPES ? &before->halves : &before->bytes;
    double *priors = IG_NEW(&s->arena, double, layers->count);
    for (size_t i = 0; i < layers->count; i++) priors[i] = layers->items[i].noise;
    ig_search search = {layers->count, priors, .none_wide = before->error, .measure = measure,
                        .user = &h};
    IG_TRY(measure_floor(&h, &search.all_wide));
    search.aim = search.all_wide + MARGIN * (s->budget - search.all_wide);
    if (!layers->count) return IG_OK;
    bool *wide = IG_NEW(&s->arena, bool, layers->count);
    IG_TRY(ig_search_layers(&s->arena, &search, wide));
    commit(&h, wide, before);
    return IG_OK;
}

/* ---- INT8 ---- */

static bool has_int8_product(const ig_study *s) {
    for (size_t i = 0; i < s->int8_layers.count; i++)
        if (s->int8_layers.items[i].is_product) return true;
    return false;
}

/* A range for each row costs a little time, and keeps outliers. It is no gain
 * if the back end then leaves the products wide. */
static ig_status try_dynamic_products(ig_study *s, ig_judgement *verdict) {
    ig_precision *p = s->precision;
    if (!has_int8_product(s) || p->uncalibrated || verdict->error <= MARGIN * s->budget)
        return IG_OK;
    ig_judgement dynamic;
    p->dynamic_products = true;
    IG_TRY(ig_hold_trial(s, (ig_variation){0}, &dynamic));
    p->dynamic_products =
        2 * dynamic.bytes.count > verdict->bytes.count && dynamic.error < MARGIN * verdict->error;
    if (!p->dynamic_products) return IG_OK;
    *verdict = dynamic;
    ig_log(&s->engine->log, IG_LOG_INFO, "INT8 products find the range of each row as they run");
    return IG_OK;
}

/* A layer that was not worth INT8 here has not been measured in it, so no later plan may try. But
 * the plans for GPUs that are not here are unmeasured anyway, and gain where this one does not. */
static void ban_untried(ig_study *s, const ig_narrow_layers *tried) {
    if (s->engine->settings.targets.count) return;
    ig_map names = {0};
    for (size_t i = 0; i < tried->count; i++)
        for (size_t n = 0; n < tried->items[i].nodes.count; n++)
            ig_map_set(&s->arena, &names, tried->items[i].nodes.items[n], &names);
    for (size_t i = 0; i < s->int8_layers.count; i++)
        if (!ig_map_find(&names, s->int8_layers.items[i].name))
            ig_add_ban(&s->engine->arena, &s->precision->policy, s->int8_layers.items[i].name,
                       IG_ONLY(IG_INT8));
}

/* The 16-bit layers are settled first, since they are what an INT8 layer falls back on. */
static ig_status fit(ig_study *s, bool tuned, ig_judgement *verdict) {
    ig_variation as_set = {.tuned = tuned}, no_int8 = {.tuned = tuned, .without_int8 = true};
    if (verdict->error <= s->budget) return IG_OK;
    if (!verdict->bytes.count) return widen(s, as_set, IG_HALF_TYPES, verdict);
    if (ig_types_in_play(&s->precision->policy) & IG_HALF_TYPES) {
        ig_judgement halves;
        IG_TRY(ig_hold_trial(s, no_int8, &halves));
        if (halves.error > MARGIN * s->budget) {
            IG_TRY(widen(s, no_int8, IG_HALF_TYPES, &halves));
            IG_TRY(ig_hold_trial(s, as_set, verdict));
        }
    }
    return verdict->error <= s->budget ? IG_OK : widen(s, as_set, IG_ONLY(IG_INT8), verdict);
}

/* ---- The engine itself ---- */

static bool shows_all_probes(const ig_study *s) {
    for (size_t i = 0; i < s->survey.probes.count; i++) {
        const ig_probe *probe = &s->survey.probes.items[i];
        if (strcmp(probe->tensor, s->graph->outputs.items[probe->output].name) != 0) return false;
    }
    return !s->precision->input_types.count && !s->precision->output_types.count;
}

static ig_status make_and_judge(ig_study *s, ig_judgement *verdict) {
    IG_TRY(ig_drop_slow_layers(s, true));
    IG_TRY(s->commission->make_plan(s->commission->user, true));
    if (shows_all_probes(s)) return ig_judge_engine(s, s->engine, verdict);
    return ig_hold_trial(s, (ig_variation){.tuned = true}, verdict);
}

static void store_errors(ig_study *s, const ig_judgement *verdict) {
    ig_arena *arena = &s->engine->arena;
    s->engine->is_measured = s->engine->image.plans->is_measured = true;
    ig_measurement *measured = &s->precision->measured;
    *measured = (ig_measurement){.target = s->engine->backend->target,
                                 .on_generated_inputs = !s->commission->calibration->data,
                                 .budget = s->budget};
    for (size_t i = 0; i < s->graph->outputs.count; i++) {
        const char *output = ig_format(arena, "%s", s->graph->outputs.items[i].name);
        IG_PUSH(arena, measured->errors, ((ig_output_error){output, verdict->errors[i]}));
    }
}

/* INT8 seldom keeps the budget at once, so it is settled on quick trials before any tuning. */
static ig_status settle_int8(ig_study *s) {
    ig_judgement verdict;
    IG_TRY(ig_drop_slow_layers(s, false));
    IG_TRY(ig_hold_trial(s, (ig_variation){0}, &verdict));
    IG_TRY(try_dynamic_products(s, &verdict));
    ban_untried(s, &verdict.bytes);
    return fit(s, false, &verdict);
}

ig_status ig_keep_budget(ig_study *s) {
    /* Tuning may choose other kernels than a quick trial did, and others again the next time. */
    enum { QUICK_ROUNDS = 1, ROUNDS = 4 };
    if (s->precision->ranges.count) IG_TRY(settle_int8(s));
    ig_judgement verdict;
    IG_TRY(make_and_judge(s, &verdict));
    for (int round = 0; verdict.error > s->budget; round++) {
        if (round == ROUNDS) return give_up(s, &verdict);
        IG_TRY(fit(s, round >= QUICK_ROUNDS, &verdict));
        IG_TRY(make_and_judge(s, &verdict));
    }
    ban_untried(s, &verdict.bytes);
    store_errors(s, &verdict);
    return IG_OK;
}
