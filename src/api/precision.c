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
