/* Running two engines in turns, so that a noisy moment hits both alike. */
#include "api/accuracy/duel.h"

#include <math.h>

#include "base/os.h"
#include "runtime/context.h"

/* A turn has several runs, since the first finds the other engine's weights in the caches. */
enum { RUNS_IN_TURN = 3, FEWEST_TURNS = 3, MOST_TURNS = 12 };
#define TURN_SECONDS 0.1
#define DUEL_SECONDS 0.5
/* Noise only ever adds time, so a lead of this much needs no more turns. */
#define CLEAR_LEAD 0.9

/* ---- Inputs ---- */

static bool have_same_shapes(ig_tensor_list a, ig_tensor_list b) {
    for (size_t i = 0; i < a.count; i++)
        if (!a.items[i] || !b.items[i] || !ig_same_layout(a.items[i], b.items[i])) return false;
    return true;
}

/* The shapes are those that tactics are tuned for. Real values are better where they have them,
 * since the speed of an 8-bit kernel may depend on its codes. */
static ig_status choose_inputs(ig_duel *duel, ig_arena *arena, const ig_engine *wide, bool *found) {
    const ig_study *s = duel->study;
    ig_sample made_up;
    IG_TRY(ig_find_sample(arena, wide, IG_SHAPE_OPT, s->held_out.count ? NULL : &s->engine->log,
                          "time the INT8 layers", &made_up));
    duel->inputs = made_up.inputs;
    duel->is_made_up = true;
    *found = made_up.on_cpu || s->held_out.count;
    for (size_t i = 0; i < s->held_out.count; i++) {
        ig_tensor_list real = s->held_out.items[i]->inputs;
        if (made_up.on_cpu && !have_same_shapes(real, made_up.inputs)) continue;
        duel->inputs = real;
        duel->is_made_up = !s->commission->calibration->data;
        break;
    }
    return IG_OK;
}

static ig_status enter(ig_duel *duel, ig_arena *arena, const ig_engine *engine, ig_width width) {
    ig_context *context;
    duel->contexts[width] = NULL;
    IG_TRY(ig_new_sample_context(arena, engine, duel->is_made_up, &context));
    /* Under a limit, reference kernels keep to one thread. */
    ig_context_set_memory_limit(context, 0);
    IG_TRY(ig_bind_sample(context, duel->inputs));
    ig_status status = ig_context_run(context);
    if (ig_status_code(status) == IG_NO_MEMORY) return status;
    /* The general plan has other layers, and is not the one in question. */
    if (!status && context->frame == context->usual) duel->contexts[width] = context;
    ig_status_free(status);
    return IG_OK;
}

ig_status ig_open_duel(ig_study *s, ig_arena *arena, const ig_engine *wide, ig_duel *duel) {
    *duel = (ig_duel){.study = s};
    bool found;
    IG_TRY(choose_inputs(duel, arena, wide, &found));
    return found ? enter(duel, arena, wide, IG_WIDE) : IG_OK;
}

ig_status ig_enter_duel(ig_duel *duel, ig_arena *arena, const ig_engine *narrow) {
    return enter(duel, arena, narrow, IG_NARROW);
}

/* ---- Timing ---- */

/* The least seconds so far. */
typedef struct record {
    double run;
    double *steps; /* NULL unless the runs are profiled */
} record;

static ig_status take_turn(ig_context *context, record *best) {
    ig_context_set_profiling(context, best->steps != NULL);
    double deadline = ig_seconds() + TURN_SECONDS;
    for (int run = 0; run < RUNS_IN_TURN && (!run || ig_seconds() < deadline); run++) {
        double start = ig_seconds();
        IG_TRY(ig_context_run(context));
        best->run = fmin(best->run, ig_seconds() - start);
        for (int i = 0; best->steps && i < context->engine->plan->step_count; i++)
            best->steps[i] = fmin(best->steps[i], context->tallies[i].seconds);
    }
    return IG_OK;
}

static bool is_decided(const record best[IG_WIDTHS], int turns, double elapsed) {
    if (turns < FEWEST_TURNS) return false;
    if (best[IG_NARROW].steps) return elapsed > DUEL_SECONDS;
    /* Giving up all of INT8 takes more evidence than keeping it. */
    return best[IG_NARROW].run < CLEAR_LEAD * best[IG_WIDE].run ||
           (turns >= 2 * FEWEST_TURNS && elapsed > DUEL_SECONDS);
}

static ig_status take_turns(const ig_duel *duel, record best[IG_WIDTHS]) {
    ig_study *s = duel->study;
    double start = ig_seconds();
    best[IG_WIDE].run = best[IG_NARROW].run = INFINITY;
    for (int turn = 0; turn < MOST_TURNS && !is_decided(best, turn, ig_seconds() - start); turn++) {
        IG_TRY(ig_report_progress(&s->commission->build, "budget", s->trial_count, 0));
        for (int width = IG_WIDE; width < IG_WIDTHS; width++)
            IG_TRY(take_turn(duel->contexts[width], &best[width]));
    }
    return IG_OK;
}

static void charge_regions(ig_regions *regions, const ig_plan *plan, const record *best,
                           ig_width width) {
    for (size_t i = 0; i < regions->count; i++) {
        double *seconds = &regions->choices[i].seconds[width];
        if (*seconds < INFINITY) *seconds = 0; /* else the other width is demanded */
    }
    for (int i = 0; i < plan->step_count; i++) {
        ig_width_choice *region = ig_region_of(regions, plan->steps[i].node);
        if (region) region->seconds[width] += best->steps[i];
    }
}

ig_status ig_time_regions(const ig_duel *duel, ig_arena *arena, ig_regions *regions) {
    record best[IG_WIDTHS];
    for (int width = IG_WIDE; width < IG_WIDTHS; width++) {
        int count = duel->contexts[width]->engine->plan->step_count;
        best[width].steps = IG_NEW(arena, double, count);
        for (int i = 0; i < count; i++) best[width].steps[i] = INFINITY;
    }
    IG_TRY(take_turns(duel, best));
    for (int width = IG_WIDE; width < IG_WIDTHS; width++)
        charge_regions(regions, duel->contexts[width]->engine->plan, &best[width], width);
    return IG_OK;
}

ig_status ig_time_runs(const ig_duel *duel, double seconds[IG_WIDTHS]) {
    record best[IG_WIDTHS] = {{0}};
    IG_TRY(take_turns(duel, best));
    for (int width = IG_WIDE; width < IG_WIDTHS; width++) seconds[width] = best[width].run;
    return IG_OK;
}
