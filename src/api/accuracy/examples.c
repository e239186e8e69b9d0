/* Where samples come from: the user's callback, or a generator. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "api/accuracy/study.h"
#include "runtime/context.h"

/* Generated samples are few, but an error is not judged on a handful of numbers. */
enum { ENOUGH_VALUES = 256, MOST_GENERATED = 8, FEWEST_TO_CALIBRATE = 8 };

struct ig_feed {
    ig_context *context; /* checks each input as a run would */
    const ig_engine *engine;
    ig_example *example;
    bool is_used;
};

/* ---- The user's side ---- */

ig_status ig_feed_error(const char *message) {
    return ig_fail(IG_BAD_ARGUMENT, "%s", message ? message : "the data cannot be read");
}

size_t ig_feed_input_count(const ig_feed *feed) {
    return ig_engine_input_count(feed->engine);
}

const ig_port *ig_feed_input(const ig_feed *feed, size_t index) {
    return ig_engine_input(feed->engine, index);
}

typedef struct delivery {
    ig_example *example;
    const char *name;
    size_t index;
    ig_tensor tensor;
} delivery;

static ig_status keep_name(void *argument) {
    const delivery *d = argument;
    d->example->name = ig_text(&d->example->arena, d->name, strlen(d->name));
    return IG_OK;
}

ig_status ig_feed_set_name(ig_feed *feed, const char *name) {
    if (!name) return ig_fail(IG_BAD_ARGUMENT, "no name was given");
    feed->is_used = true;
    return ig_protect(keep_name, &(delivery){feed->example, name, .index = 0});
}

/* Minus infinity has a use, in masks. */
static ig_status check_numbers(const ig_tensor *t) {
    if (!ig_is_float(t->dtype)) return IG_OK;
    for (int64_t i = 0, count = ig_count(t); i < count; i++) {
        double x = t->dtype == IG_FLOAT32 ? ((const float *)t->data)[i] : ig_get(t, i);
        if (!(x < INFINITY))
            return ig_fail(IG_BAD_ARGUMENT, "element %" PRId64 " is %s", i,
                           isnan(x) ? "NaN" : "infinite");
    }
    return IG_OK;
}

static ig_status keep_input(void *argument) {
    const delivery *d = argument;
    d->example->inputs.items[d->index] = ig_clone_tensor(&d->example->arena, &d->tensor);
    return IG_OK;
}

ig_status ig_feed_set_input(ig_feed *feed, size_t index, ig_dtype dtype, int rank,
                            const int64_t *dims, const void *data) {
    feed->is_used = true;
    IG_TRY(ig_context_set_input(feed->context, index, dtype, rank, dims, data));
    delivery d = {feed->example, .index = index, .tensor = feed->context->inputs[index].tensor};
    IG_TRY(ig_where(check_numbers(&d.tensor), "input '%s'", ig_feed_input(feed, index)->name));
    return ig_protect(keep_input, &d);
}

static ig_status ask_user(ig_supply *supply, ig_example *example, bool *found) {
    const ig_study *s = supply->study;
    const ig_calibration_options *options = s->commission->calibration;
    ig_feed feed = {supply->context, supply->context->engine, example, .is_used = false};
    example->inputs.count = feed.engine->inputs.count;
    example->inputs.items = IG_NEW(&example->arena, ig_tensor *, example->inputs.count);
    const char *numbered = example->name =
        ig_format(&example->arena, "sample %zu", s->sample_count);
    ig_status status = options->data(options->data_user, &feed);
    IG_TRY(example->name == numbered ? ig_where(status, "%s", numbered) : status);
    *found = feed.is_used;
    if (!*found && !s->sample_count) return ig_fail(IG_BAD_ARGUMENT, "there are no samples");
    for (size_t i = 0; *found && i < example->inputs.count; i++) {
        const ig_port *port = &feed.engine->inputs.items[i];
        if (!example->inputs.items[i] && !port->type.optional)
            return ig_fail(IG_BAD_ARGUMENT, "%s: input '%s' is missing", example->name, port->name);
    }
    return IG_OK;
}

/* ---- Generated samples ---- */

static size_t samples_needed(ig_study *s, const ig_context *context) {
    ig_map outputs = ig_outputs_by_name(&s->plain_arena, context->engine);
    int64_t fewest_values = ENOUGH_VALUES;
    for (size_t i = 0; i < s->survey.probes.count; i++) {
        const ig_port *port = ig_map_find(&outputs, s->survey.probes.items[i].tensor);
        size_t index = (size_t)(port - context->engine->outputs.items);
        fewest_values = ig_min(fewest_values, ig_count(ig_context_output(context, index)));
    }
    int64_t judged = ig_min(ENOUGH_VALUES / ig_max(fewest_values, 1), MOST_GENERATED);
    return (size_t)(s->calibrates ? ig_max(IG_HELD_OUT_SHARE * judged, FEWEST_TO_CALIBRATE)
                                  : judged);
}

static ig_status start_generating(ig_supply *supply) {
    ig_study *s = supply->study;
    const ig_engine *plain = supply->context->engine;
    ig_shape_role role = plain->settings.shapes.count ? IG_SHAPE_OPT : IG_SHAPE_MIN;
    IG_TRY(ig_find_sample(&s->plain_arena, plain, role, &s->engine->log, "measure the error",
                          &supply->generated));
    if (supply->generated.on_cpu)
        supply->generated_count = samples_needed(s, supply->generated.on_cpu);
    return IG_OK;
}

static ig_status generate(ig_supply *supply, ig_example *example, bool *found) {
    size_t number = supply->study->sample_count;
    if (number == 0) IG_TRY(start_generating(supply));
    *found = number < supply->generated_count;
    if (*found && number > 0) {
        ig_vary_inputs(supply->generated.inputs, number);
        ig_status status = ig_context_run(supply->generated.on_cpu);
        *found = !status;
        ig_status_free(status);
    }
    example->name = "generated inputs";
    for (size_t i = 0; *found && i < supply->generated.inputs.count; i++) {
        ig_tensor *copy = ig_clone_tensor(&example->arena, supply->generated.inputs.items[i]);
        IG_PUSH(&example->arena, example->inputs, copy);
    }
    return IG_OK;
}

/* ---- Either kind ---- */

ig_status ig_next_example(ig_supply *supply, ig_example *example, bool *found) {
    if (!supply->study->commission->calibration->data) return generate(supply, example, found);
    return ig_where(ask_user(supply, example, found), "calibration data");
}

ig_status ig_open_context(const ig_study *s, ig_arena *arena, const ig_engine *engine,
                          ig_context **context) {
    return ig_new_sample_context(arena, engine, !s->commission->calibration->data, context);
}

ig_status ig_run_example(const ig_study *s, ig_context *context, const ig_example *example) {
    ig_status status = ig_bind_sample(context, example->inputs);
    if (!status) status = ig_context_run(context);
    const char *source = s->commission->calibration->data ? "calibration data: " : "";
    return ig_where(status, "%s%s", source, example->name);
}
