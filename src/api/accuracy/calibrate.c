/* Giving a range to each tensor that is read or bound as INT8. */
#include <math.h>

#include "api/accuracy/range_cache.h"
#include "api/accuracy/study.h"
#include "base/os.h"

#define USUAL_PERCENTILE 99.99

static const char *const method_names[] = {[IG_CALIBRATE_MIN_MAX] = "min-max",
                                           [IG_CALIBRATE_PERCENTILE] = "percentile",
                                           [IG_CALIBRATE_ENTROPY] = "entropy"};

/* ---- Before the samples are seen ---- */

static ig_name_list tensors_needing_ranges(ig_study *s) {
    ig_name_list tensors = ig_int8_bindings(&s->arena, s->precision, s->graph);
    for (size_t i = 0; i < s->int8_layers.count; i++)
        IG_PUSH(&s->arena, tensors, s->int8_layers.items[i].input);
    return tensors;
}

static void keep_range(ig_study *s, ig_tensor_range range) {
    ig_arena *arena = &s->engine->arena;
    range.tensor = ig_format(arena, "%s", range.tensor);
    range.means.items = ig_duplicate(arena, range.means.items, range.means.count * sizeof(float));
    IG_PUSH(arena, s->precision->ranges, range);
}

static ig_status use_cache(ig_study *s, const char *path, const ig_name_list *tensors) {
    ig_tensor_ranges cached = {0};
    IG_TRY(ig_read_range_cache(&s->arena, path, &cached));
    ig_map by_tensor = ig_ranges_by_tensor(&s->arena, &cached), done = {0};
    ig_name_list missing = {0};
    for (size_t i = 0; i < tensors->count; i++) {
        const char *tensor = tensors->items[i];
        ig_tensor_range *range = ig_map_find(&by_tensor, tensor);
        if (!range) IG_PUSH(&s->arena, missing, tensor);
        if (!range || ig_map_find(&done, tensor)) continue;
        ig_map_set(&s->arena, &done, tensor, range);
        /* Half of the codes would be wasted. */
        const ig_value *value = ig_map_find(&s->survey.tensors, tensor);
        if (value && ig_is_never_negative(value)) range->low = 0;
        keep_range(s, *range);
    }
    const char *names = ig_list_names(&s->arena, &missing, IG_FEW_NAMES);
    if (!done.count)
        return ig_fail(IG_BAD_ARGUMENT, "%s: it is for another model: it has none of %s", path,
                       names);
    ig_log(&s->engine->log, IG_LOG_INFO, "Took %zu ranges from %s; remove it to calibrate anew",
           done.count, path);
    if (missing.count)
        ig_log(&s->engine->log, IG_LOG_WARNING,
               "%s has no range for %s: the layers that read them stay wide", path, names);
    return IG_OK;
}

ig_status ig_plan_calibration(ig_study *s) {
    ig_name_list tensors = tensors_needing_ranges(s);
    const char *cache = s->commission->calibration->cache;
    if (!tensors.count) return IG_OK;
    if (cache && !ig_is_missing(cache))
        return ig_where(use_cache(s, cache, &tensors), "calibration cache");
    s->calibrates = true;
    for (size_t i = 0; i < tensors.count; i++) {
        ig_watch *watch = ig_watch_tensor(s, tensors.items[i]);
        if (watch && !watch->histogram) watch->histogram = IG_NEW(&s->arena, ig_histogram, 1);
    }
    /* The means of generated inputs would shift the biases the wrong way. */
    for (size_t i = 0; s->commission->calibration->data && i < s->int8_layers.count; i++) {
        const ig_int8_layer *layer = &s->int8_layers.items[i];
        ig_watch *watch = ig_watch_tensor(s, layer->input);
        if (watch && !watch->channel_axis) watch->channel_axis = layer->channel_axis;
    }
    return IG_OK;
}

/* ---- Afterwards ---- */

static ig_floats means_of(ig_arena *arena, const ig_watch *watch) {
    if (!watch->rows) return (ig_floats){0};
    float *means = IG_NEW(arena, float, watch->channels);
    for (int64_t c = 0; c < watch->channels; c++) {
        means[c] = (float)(watch->sums[c] / (double)watch->rows);
        if (!isfinite(means[c])) return (ig_floats){0};
    }
    return (ig_floats){means, (size_t)watch->channels};
}

static void apply_method(ig_study *s, ig_calibration method) {
    double percentile = s->commission->calibration->percentile;
    s->precision->ranges.count = 0;
    for (size_t i = 0; i < s->watches.count; i++) {
        ig_watch *watch = s->watches.items[i];
        const ig_histogram *h = watch->histogram;
        if (!h || h->limit == 0) continue;
        float clip = ig_clipping_point(h, method, percentile > 0 ? percentile : USUAL_PERCENTILE);
        watch->noise = ig_rounding_noise(h, clip);
        keep_range(s, (ig_tensor_range){watch->tensor, fmaxf(h->low, -clip), fminf(h->high, clip),
                                        .means = means_of(&s->arena, watch),
                                        .axis = watch->channel_axis});
    }
}

static ig_status find_best_method(ig_study *s, ig_calibration *best) {
    double least = INFINITY;
    for (ig_calibration method = IG_CALIBRATE_MIN_MAX; method <= IG_CALIBRATE_ENTROPY; method++) {
        ig_judgement verdict;
        apply_method(s, method);
        IG_TRY(ig_hold_trial(s, (ig_variation){0}, &verdict));
        ig_log(&s->engine->log, IG_LOG_VERBOSE, "Calibration by %s gives an error of %.3g",
               method_names[method], verdict.error);
        if (verdict.error >= least) continue;
        least = verdict.error;
        *best = method;
    }
    return IG_OK;
}

static ig_status calibrate_on_data(ig_study *s) {
    const ig_calibration_options *options = s->commission->calibration;
    ig_calibration method = options->method ? options->method : IG_CALIBRATE_PERCENTILE;
    if (!options->method && s->gauges) IG_TRY(find_best_method(s, &method));
    apply_method(s, method);
    ig_log(&s->engine->log, IG_LOG_INFO, "Calibrated %zu tensors by %s on %zu samples",
           s->precision->ranges.count, method_names[method], s->sample_count - s->unseen_count);
    if (!options->cache) return IG_OK;
    IG_TRY(ig_write_range_cache(&s->arena, options->cache, method, &s->precision->ranges));
    ig_log(&s->engine->log, IG_LOG_INFO, "Wrote the calibration cache %s", options->cache);
    return IG_OK;
}

ig_status ig_calibrate(ig_study *s) {
    const ig_calibration_options *options = s->commission->calibration;
    if (!s->calibrates) return IG_OK;
    if (options->data) return calibrate_on_data(s);
    if (options->cache)
        ig_log(&s->engine->log, IG_LOG_WARNING,
               "There is no calibration cache %s, and no data to make one from", options->cache);
    apply_method(s, IG_CALIBRATE_MIN_MAX);
    s->precision->uncalibrated = s->precision->ranges.count > 0;
    return IG_OK;
}
