/* The options that concern types. */
#include <ingot/precision.h>

#include <string.h>

#include "api/options.h"

static void allow(ig_options *options, ig_dtype dtype, bool allowed) {
    ig_dtypes *types = &options->settings.precision.policy.allowed;
    *types = allowed ? *types | IG_ONLY(dtype) : *types & ~IG_ONLY(dtype);
}

void ig_options_set_fp16(ig_options *options, bool fp16) {
    allow(options, IG_FLOAT16, fp16);
}

void ig_options_set_bf16(ig_options *options, bool bf16) {
    allow(options, IG_BFLOAT16, bf16);
}

void ig_options_set_int8(ig_options *options, bool int8) {
    allow(options, IG_INT8, int8);
}

/* The arguments of a setter that allocates. */
typedef struct change {
    ig_options *options;
    const char *name;
    ig_demand demand;
    ig_dtype_list *list;
    const ig_dtype *types;
    size_t count;
} change;

static const char *kept_name(const change *c) {
    return ig_text(&c->options->arena, c->name, strlen(c->name));
}

static ig_status add_demand(void *argument) {
    change *c = argument;
    c->demand.node = kept_name(c);
    IG_PUSH(&c->options->arena, c->options->settings.precision.policy.demands, c->demand);
    return IG_OK;
}

static ig_status demand(ig_options *options, const char *node, ig_dtype dtype, bool of_output) {
    if (!node) return ig_fail(IG_BAD_ARGUMENT, "no node was named");
    if (!ig_dtype_in(dtype, IG_REDUCED_TYPES | IG_ONLY(IG_FLOAT32)))
        return ig_fail(IG_BAD_ARGUMENT,
                       "'%s' cannot be made %s, only float32, float16, bfloat16 or int8", node,
                       ig_dtype_name(dtype));
    change c = {options, node, .demand = {.dtype = dtype, .of_output = of_output}};
    return ig_protect(add_demand, &c);
}

ig_status ig_options_set_layer_precision(ig_options *options, const char *node, ig_dtype dtype) {
    return demand(options, node, dtype, false);
}

ig_status ig_options_set_layer_output_type(ig_options *options, const char *node, ig_dtype dtype) {
    return demand(options, node, dtype, true);
}

void ig_options_set_strict_types(ig_options *options, bool strict) {
    options->settings.precision.policy.strict = strict;
}

static ig_status keep_types(void *argument) {
    const change *c = argument;
    ig_dtype *items = ig_duplicate(&c->options->arena, c->types, c->count * sizeof *items);
    *c->list = (ig_dtype_list){items, c->count, c->count};
    return IG_OK;
}

static ig_status set_types(ig_options *options, ig_dtype_list *list, const ig_dtype *types,
                           size_t count) {
    if (count && !types) return ig_fail(IG_BAD_ARGUMENT, "no types were given");
    for (size_t i = 0; i < count; i++)
        if (types[i] != IG_UNDEFINED && !ig_dtype_bits(types[i]))
            return ig_fail(IG_BAD_ARGUMENT, "%d is not an element type", (int)types[i]);
    return ig_protect(keep_types, &(change){options, .list = list, .types = types, .count = count});
}

ig_status ig_options_set_input_types(ig_options *options, size_t count, const ig_dtype *types) {
    return set_types(options, &options->settings.precision.input_types, types, count);
}

ig_status ig_options_set_output_types(ig_options *options, size_t count, const ig_dtype *types) {
    return set_types(options, &options->settings.precision.output_types, types, count);
}

ig_status ig_options_set_max_error(ig_options *options, double max_error) {
    if (!(max_error >= 0))
        return ig_fail(IG_BAD_ARGUMENT, "the error budget is %g, expected 0 or more", max_error);
    options->settings.precision.max_error = max_error;
    return IG_OK;
}

void ig_options_set_calibration_data(ig_options *options, ig_data_fn data, void *user) {
    options->calibration.data = data;
    options->calibration.data_user = user;
}

ig_status ig_options_set_calibration(ig_options *options, ig_calibration method,
                                     double percentile) {
    if ((unsigned)method > IG_CALIBRATE_ENTROPY)
        return ig_fail(IG_BAD_ARGUMENT, "the calibration method is %d, expected 0 to %d",
                       (int)method, IG_CALIBRATE_ENTROPY);
    if (percentile != 0 && !(percentile >= 50 && percentile <= 100))
        return ig_fail(IG_BAD_ARGUMENT, "the percentile is %g, expected 50 to 100", percentile);
    options->calibration.method = method;
    options->calibration.percentile = percentile;
    return IG_OK;
}

static ig_status add_mark(void *argument) {
    const change *c = argument;
    const char *name = kept_name(c);
    IG_PUSH(&c->options->arena, c->options->settings.precision.marked, name);
    return IG_OK;
}

ig_status ig_options_mark_tensor(ig_options *options, const char *tensor) {
    if (!tensor) return ig_fail(IG_BAD_ARGUMENT, "no tensor was named");
    return ig_protect(add_mark, &(change){.options = options, .name = tensor});
}

void ig_options_mark_unfused_tensors(ig_options *options, bool mark) {
    options->settings.precision.marks_survivors = mark;
}
