/* Keeping out of INT8 the layers that are faster without it on the CPU: by estimates of whole
 * regions, and at the levels that time, by measuring them. */
#include <string.h>

#include "api/accuracy/duel.h"
#include "api/twin.h"
#include "cpu/cpu.h"

/* A region that leaves may leave its neighbours with more conversions, so they are judged again. */
enum { ESTIMATED_ROUNDS = 3, TIMED_ROUNDS = 2 };

/* What a verdict in the timing cache says of each layer that could be INT8. */
enum { KEPT = '8', SLOW = 'f' };

/* ---- The slow layers ---- */

static void mark_slow(ig_study *s, const char *layer) {
    ig_map_set(&s->arena, &s->slow_layers, layer, s);
}

/* The settings list them in the model's order, however they were found. */
static void publish_slow_layers(ig_study *s) {
    ig_arena *arena = &s->engine->arena;
    ig_name_list slow = {0};
    for (size_t i = 0; i < s->int8_layers.count; i++) {
        const char *name = s->int8_layers.items[i].name;
        if (ig_map_find(&s->slow_layers, name)) IG_PUSH(arena, slow, ig_format(arena, "%s", name));
    }
    s->precision->slow_on_cpu = slow;
}

static void report_slow_layers(ig_study *s, const ig_name_list *names, const char *how) {
    if (!names->count) return;
    ig_log(&s->engine->log, IG_LOG_INFO,
           "Kept %zu %s out of INT8, which is %s to be no faster there on the CPU: %s",
           names->count, names->count == 1 ? "layer" : "layers", how,
           ig_list_names(&s->arena, names, IG_FEW_NAMES));
}

/* Adds the layers of the regions that lose, or else of all, to `dropped`. False if none are. */
static bool drop_regions(ig_study *s, ig_regions *regions, bool all, ig_name_list *dropped) {
    size_t before = dropped->count;
    ig_choose_widths(regions->choices, regions->count);
    for (size_t i = 0; i < regions->count; i++) {
        const ig_name_list *layers = &regions->layers[i];
        for (size_t n = 0; (all || !regions->choices[i].is_narrow) && n < layers->count; n++) {
            mark_slow(s, layers->items[n]);
            IG_PUSH(&s->arena, *dropped, layers->items[n]);
        }
    }
    publish_slow_layers(s);
    return dropped->count > before;
}

static void log_regions(const ig_study *s, const ig_regions *regions, const char *how) {
    for (size_t i = 0; i < regions->count; i++) {
        const double *seconds = regions->choices[i].seconds;
        if (!regions->layers[i].count) continue;
        ig_log(&s->engine->log, IG_LOG_VERBOSE,
               "The region of %s is %s at %.1f us with INT8, and %.1f us without",
               regions->layers[i].items[0], how, 1e6 * seconds[IG_NARROW], 1e6 * seconds[IG_WIDE]);
    }
}

/* ---- Estimating ---- */

/* The wide one has INT8 only where it is demanded. */
static ig_build build_of_width(const ig_study *s, ig_arena *arena, ig_width width, bool tuned) {
    ig_build build = ig_twin_build(s, arena);
    build.backend = ig_cpu_backend(0);
    if (tuned) ig_tune_twin(s, &build);
    if (width == IG_NARROW) return build;
    ig_name_list *slow = &build.settings.precision.slow_on_cpu;
    *slow = (ig_name_list){0};
    for (size_t i = 0; i < s->int8_layers.count; i++)
        IG_PUSH(arena, *slow, s->int8_layers.items[i].name);
    return build;
}

static ig_status find_regions(ig_study *s, ig_regions *regions) {
    ig_arena *scratch = &s->trial_arena;
    ig_build builds[] = {[IG_WIDE] = build_of_width(s, scratch, IG_WIDE, false),
                         [IG_NARROW] = build_of_width(s, scratch, IG_NARROW, false)};
    IG_TRY(ig_find_regions(builds, scratch, &s->arena, regions));
    ig_arena_free(scratch);
    return IG_OK;
}

/* Leaves the regions of the layers that remain. */
static ig_status drop_by_estimate(ig_study *s, ig_regions *regions) {
    ig_name_list dropped = {0};
    IG_TRY(find_regions(s, regions));
    log_regions(s, regions, "estimated");
    for (int round = 0; round < ESTIMATED_ROUNDS; round++) {
        if (!drop_regions(s, regions, false, &dropped)) break;
        IG_TRY(find_regions(s, regions));
    }
    report_slow_layers(s, &dropped, "estimated");
    return IG_OK;
}

/* ---- Timing ---- */

static ig_status make_rival(ig_study *s, ig_arena *arena, ig_width width, ig_engine **rival) {
    return ig_make_twin(s->engine, build_of_width(s, arena, width, true), arena, arena, rival);
}

/* Regions are timed one layer at a time, so whole runs have the last word. */
static ig_status judge_whole_runs(const ig_duel *duel, ig_regions *regions, ig_name_list *dropped) {
    double seconds[IG_WIDTHS];
    IG_TRY(ig_time_runs(duel, seconds));
    ig_log(&duel->study->engine->log, IG_LOG_INFO,
           "A run takes %.3g ms with INT8, and %.3g ms without", 1e3 * seconds[IG_NARROW],
           1e3 * seconds[IG_WIDE]);
    if (seconds[IG_NARROW] >= seconds[IG_WIDE]) drop_regions(duel->study, regions, true, dropped);
    return IG_OK;
}

static ig_status drop_by_timing(ig_study *s, ig_regions *regions, ig_name_list *dropped) {
    ig_engine *wide, *narrow;
    ig_duel duel;
    IG_TRY(make_rival(s, &s->plain_arena, IG_WIDE, &wide));
    IG_TRY(ig_open_duel(s, &s->plain_arena, wide, &duel));
    for (int round = 0; duel.contexts[IG_WIDE] && regions->layer_count; round++) {
        IG_TRY(make_rival(s, &s->trial_arena, IG_NARROW, &narrow));
        IG_TRY(ig_enter_duel(&duel, &s->trial_arena, narrow));
        if (!duel.contexts[IG_NARROW]) break;
        if (round == TIMED_ROUNDS) return judge_whole_runs(&duel, regions, dropped);
        IG_TRY(ig_time_regions(&duel, &s->trial_arena, regions));
        log_regions(s, regions, "timed");
        if (!drop_regions(s, regions, false, dropped))
            return judge_whole_runs(&duel, regions, dropped);
        ig_arena_free(&s->trial_arena);
        IG_TRY(find_regions(s, regions));
    }
    return IG_OK;
}

/* ---- The timing cache ---- */

static const char *spell_verdict(ig_study *s) {
    char *letters = IG_NEW(&s->arena, char, s->int8_layers.count + 1);
    for (size_t i = 0; i < s->int8_layers.count; i++)
        letters[i] = ig_map_find(&s->slow_layers, s->int8_layers.items[i].name) ? SLOW : KEPT;
    return letters;
}

static void follow_verdict(ig_study *s, const char *letters, ig_name_list *dropped) {
    for (size_t i = 0; i < s->int8_layers.count; i++) {
        const char *name = s->int8_layers.items[i].name;
        if (letters[i] != SLOW || ig_map_find(&s->slow_layers, name)) continue;
        mark_slow(s, name);
        IG_PUSH(&s->arena, *dropped, name);
    }
    publish_slow_layers(s);
}

/* From the timing cache, or else from a duel if the level holds any. */
static ig_status reach_verdict(ig_study *s, ig_regions *regions, ig_name_list *dropped) {
    ig_build build = build_of_width(s, &s->arena, IG_NARROW, true);
    int level = build.settings.level;
    if (build.timing_policy == IG_IGNORE_TIMINGS)
        return level ? drop_by_timing(s, regions, dropped) : IG_OK;
    const char *machine = ig_machine_name(&s->arena, build.backend);
    ig_bytes key = ig_trial_key(&s->arena, machine, build.threads, regions->digest);
    const ig_verdict *earlier = ig_find_verdict(build.timings, key);
    if (earlier && earlier->level >= level && strlen(earlier->tactic) == s->int8_layers.count) {
        follow_verdict(s, earlier->tactic, dropped);
        return IG_OK;
    }
    if (!level) return IG_OK;
    if (build.timing_policy == IG_REQUIRE_TIMINGS)
        return ig_fail(IG_BAD_ARGUMENT,
                       "the timing cache has no timing of the INT8 layers against float32 from "
                       "level %d or higher, for %s with %d threads",
                       level, machine, build.threads);
    IG_TRY(drop_by_timing(s, regions, dropped));
    ig_record_verdict(build.timings, key, (ig_verdict){.level = level, .tactic = spell_verdict(s)});
    return IG_OK;
}

static bool may_run_int8_on_cpu(const ig_study *s) {
    const ig_engine *engine = s->engine;
    return s->int8_layers.count && s->precision->ranges.count &&
           ig_dtype_in(IG_INT8, s->precision->policy.allowed) &&
           (engine->backend->place == IG_HOST || engine->settings.device == IG_FASTEST_DEVICE);
}

ig_status ig_drop_slow_layers(ig_study *s, bool may_time) {
    if (!may_run_int8_on_cpu(s)) return IG_OK;
    ig_regions regions;
    IG_TRY(drop_by_estimate(s, &regions));
    if (!may_time || !regions.layer_count) return IG_OK;
    ig_name_list dropped = {0};
    IG_TRY(reach_verdict(s, &regions, &dropped));
    ig_arena_free(&s->trial_arena);
    ig_arena_free(&s->plain_arena);
    report_slow_layers(s, &dropped, "timed");
    return IG_OK;
}
