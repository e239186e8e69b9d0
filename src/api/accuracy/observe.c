/* The one pass over the samples, in float32. */
#include <math.h>

#include "api/accuracy/study.h"
#include "api/twin.h"
#include "cpu/cpu.h"
#include "passes/match.h"

/* Every trial runs all that are held out, and they stay in memory. */
enum { MOST_HELD_OUT = 16, FEWEST_PLACES = 2 };
#define HELD_OUT_BYTES ((size_t)64 << 20)

typedef struct observer {
    ig_study *study;
    ig_supply supply;
    size_t places, candidates; /* for being held out */
    size_t telling_count;      /* of the samples so far that are not blank */
} observer;

ig_watch *ig_watch_tensor(ig_study *s, const char *tensor) {
    const ig_value *value = ig_map_find(&s->survey.tensors, tensor);
    ig_dtype dtype = value ? ig_type_at(value)->dtype : IG_BOOL;
    if (dtype != IG_FLOAT32 && dtype != IG_UNDEFINED) return NULL;
    ig_watch *watch = ig_map_find(&s->watches_by_tensor, tensor);
    if (watch) return watch;
    watch = IG_NEW(&s->arena, ig_watch, 1);
    watch->tensor = ig_format(&s->arena, "%s", tensor);
    ig_map_set(&s->arena, &s->watches_by_tensor, watch->tensor, watch);
    IG_PUSH(&s->arena, s->watches, watch);
    return watch;
}

/* ---- Watching ---- */

static void add_to_means(ig_arena *arena, ig_watch *watch, const ig_tensor *t) {
    int axis = watch->channel_axis + (watch->channel_axis < 0 ? t->rank : 0);
    if (axis < 0 || axis >= t->rank || (watch->sums && watch->channels != t->dim[axis])) return;
    watch->channels = t->dim[axis];
    if (!watch->sums) watch->sums = IG_NEW(arena, double, watch->channels);
    int64_t outer = ig_count_between(t, 0, axis), run = ig_count_from(t, axis + 1);
    const float *x = t->data;
    for (int64_t row = 0; row < outer; row++) {
        for (int64_t c = 0; c < watch->channels; c++) {
            double sum = 0;
            for (int64_t i = 0; i < run; i++) sum += *x++;
            watch->sums[c] += sum;
        }
    }
    watch->rows += outer * run;
}

static ig_status watch_example(const observer *o, const ig_example *example, bool calibrates) {
    ig_study *s = o->study;
    IG_TRY(ig_run_example(s, o->supply.context, example));
    for (size_t i = 0; i < s->watches.count; i++) {
        ig_watch *watch = s->watches.items[i];
        const ig_tensor *t = ig_context_output(o->supply.context, watch->output);
        if (t->kind != IG_TENSOR || t->dtype != IG_FLOAT32) continue;
        if (watch->as_half.count) ig_extend_range(t, &watch->low, &watch->high);
        if (!calibrates || !watch->histogram) continue;
        ig_add_to_histogram(watch->histogram, t);
        if (watch->channel_axis) add_to_means(&s->arena, watch, t);
    }
    return IG_OK;
}

/* ---- Holding samples out ---- */

static ig_example *new_example(ig_study *s) {
    ig_example *example = IG_NEW(&s->arena, ig_example, 1);
    ig_arena_adopt(&s->arena, &example->arena);
    return example;
}

static size_t count_places(const ig_example *example) {
    size_t bytes = 1;
    for (size_t i = 0; i < example->inputs.count; i++)
        if (example->inputs.items[i]) bytes += ig_tensor_bytes(example->inputs.items[i]);
    return (size_t)ig_max(FEWEST_PLACES, ig_min(MOST_HELD_OUT, (int64_t)(HELD_OUT_BYTES / bytes)));
}

/* Every type is exact on zeros, so a sample such as a black frame or silence can judge nothing. */
static bool is_blank(const ig_example *example) {
    for (size_t i = 0; i < example->inputs.count; i++) {
        const ig_tensor *t = example->inputs.items[i];
        if (t && t->kind != IG_TENSOR) return false;
        for (size_t at = 0, size = t ? ig_tensor_bytes(t) : 0; at < size; at++)
            if (((const uint8_t *)t->data)[at]) return false;
    }
    return true;
}

/* Each candidate has the same chance of staying, however many there turn out to be. Returns the
 * example that is left over, which may be this one, or NULL. */
static ig_example *hold_out(observer *o, ig_example *example) {
    ig_study *s = o->study;
    if (s->budget == INFINITY || is_blank(example)) return example;
    if (o->telling_count++ % IG_HELD_OUT_SHARE != 1 && s->calibrates) return example;
    if (!o->places) o->places = count_places(example);
    uint64_t candidates = ++o->candidates;
    if (s->held_out.count < o->places) {
        IG_PUSH(&s->arena, s->held_out, example);
        return NULL;
    }
    size_t place = ig_hash(&candidates, sizeof candidates) % candidates;
    if (place >= o->places) return example;
    ig_example *left_over = s->held_out.items[place];
    s->held_out.items[place] = example;
    return left_over;
}

/* With no second sample, it is better to judge on the first than not at all. */
static void judge_on_only_sample(const observer *o, ig_example *example) {
    ig_study *s = o->study;
    if (o->telling_count)
        ig_log(&s->engine->log, IG_LOG_WARNING,
               "There is only one sample%s, so the error is measured on the data that calibration "
               "saw, and will be larger on any other",
               s->sample_count > 1 ? " that is not all zeros" : "");
    else if (s->commission->calibration->data)
        ig_log(&s->engine->log, IG_LOG_WARNING,
               "Every sample is all zeros, so the error on them says little of any other");
    IG_PUSH(&s->arena, s->held_out, example);
}

static ig_status watch_all(observer *o) {
    ig_study *s = o->study;
    ig_example *example = new_example(s), *spare = new_example(s);
    for (;; s->sample_count++) {
        IG_TRY(ig_report_progress(&s->commission->build, "calibrate", s->sample_count, 0));
        bool found;
        IG_TRY(ig_next_example(&o->supply, example, &found));
        if (!found) break;
        ig_example *left_over = hold_out(o, example);
        if (left_over && s->watches.count) IG_TRY(watch_example(o, left_over, true));
        /* What was watched last is kept a while, in case it is the only one. */
        bool is_kept = left_over && (!o->telling_count || !is_blank(left_over));
        example = is_kept ? spare : left_over ? left_over : new_example(s);
        if (is_kept) spare = left_over;
        ig_arena_free(&example->arena);
        *example = (ig_example){0};
    }
    s->unseen_count = s->held_out.count;
    if (s->sample_count && !s->held_out.count && s->budget < INFINITY)
        judge_on_only_sample(o, spare);
    return IG_OK;
}

/* ---- The right answers ---- */

static ig_status set_up_gauges(const observer *o, const ig_engine *plain, const ig_map *outputs) {
    ig_study *s = o->study;
    size_t samples = s->held_out.count, probes = s->survey.probes.count;
    const ig_tensor **wanted = IG_NEW(&s->arena, const ig_tensor *, probes *samples);
    for (size_t sample = 0; sample < samples; sample++) {
        IG_TRY(watch_example(o, s->held_out.items[sample], false));
        for (size_t i = 0; i < probes; i++) {
            const ig_port *port = ig_map_find(outputs, s->survey.probes.items[i].tensor);
            size_t index = (size_t)(port - plain->outputs.items);
            wanted[i * samples + sample] =
                ig_clone_tensor(&s->arena, ig_context_output(o->supply.context, index));
        }
    }
    s->gauges = IG_NEW(&s->arena, ig_gauge *, probes);
    for (size_t i = 0; i < probes; i++) {
        const ig_probe *probe = &s->survey.probes.items[i];
        const ig_port *port = ig_map_find(outputs, probe->tensor);
        s->gauges[i] =
            ig_new_gauge(&s->arena, &port->type, probe->value, wanted + i * samples, samples);
    }
    return IG_OK;
}

static ig_status make_plain_twin(ig_study *s, ig_engine **plain) {
    ig_build build = ig_twin_build(s, &s->plain_arena);
    build.backend = ig_cpu_backend(0);
    ig_precision *precision = &build.settings.precision;
    *precision = (ig_precision){.marked = precision->marked};
    for (size_t i = 0; i < s->watches.count; i++)
        IG_PUSH(&s->plain_arena, precision->marked, s->watches.items[i]->tensor);
    return ig_make_twin(s->engine, build, &s->plain_arena, &s->plain_arena, plain);
}

ig_status ig_observe(ig_study *s) {
    ig_engine *plain;
    IG_TRY(make_plain_twin(s, &plain));
    ig_map outputs = ig_outputs_by_name(&s->plain_arena, plain);
    for (size_t i = 0; i < s->watches.count; i++) {
        const ig_port *port = ig_map_find(&outputs, s->watches.items[i]->tensor);
        s->watches.items[i]->output = (size_t)(port - plain->outputs.items);
    }
    observer o = {s, .supply = {.study = s}};
    IG_TRY(ig_open_context(s, &s->plain_arena, plain, &o.supply.context));
    IG_TRY(watch_all(&o));
    if (s->held_out.count) IG_TRY(set_up_gauges(&o, plain, &outputs));
    ig_arena_free(&s->plain_arena);
    return IG_OK;
}
