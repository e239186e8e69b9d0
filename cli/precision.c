/* The flags that choose types, calibrate them and bound their error. */
#include "command.h"
#include "console.h"

#include "tools/data_folder.h"

#include <math.h>
#include <string.h>
#include <strings.h>

ig_status ig_parse_precision(const char *text, ig_dtype *dtype) {
    for (int number = IG_FLOAT32; number < IG_DTYPE_COUNT; number++) {
        *dtype = (ig_dtype)number;
        if (!strcasecmp(text, ig_precision_name(*dtype))) return IG_OK;
    }
    return ig_fail(IG_BAD_ARGUMENT, "found '%s', expected a type such as fp32, fp16 or int8", text);
}

/* ---- Types ---- */

static bool allows(const ig_precision_flags *f, bool flag) {
    return !f->strongly_typed && (flag || f->best);
}

void ig_print_precision(const ig_settings *s) {
    const ig_precision_flags *f = &s->precision;
    ig_info("Precision: FP32%s%s%s%s", s->no_tf32 ? "" : "+TF32", allows(f, f->fp16) ? "+FP16" : "",
            allows(f, f->bf16) ? "+BF16" : "", allows(f, f->int8) ? "+INT8" : "");
}

static ig_status allow_types(const ig_precision_flags *f, ig_options *options) {
    if (f->best && f->strongly_typed)
        return ig_fail(IG_BAD_ARGUMENT, "--best and --stronglyTyped cannot be used together");
    if (f->strongly_typed && (f->fp16 || f->bf16 || f->int8))
        ig_warn(
            "--stronglyTyped keeps the model's types, so --fp16, --bf16 and --int8 are not used");
    ig_options_set_fp16(options, allows(f, f->fp16));
    ig_options_set_bf16(options, allows(f, f->bf16));
    ig_options_set_int8(options, allows(f, f->int8));
    return IG_OK;
}

/* A layer has one type for all its outputs, so of "type+type" it takes the widest. Integers and
 * bools keep their types anyway, and give IG_UNDEFINED. */
static ig_status parse_layer_type(ig_arena *arena, const char *text, ig_dtype *widest) {
    const ig_dtypes fixed = IG_ONLY(IG_INT32) | IG_ONLY(IG_INT64) | IG_ONLY(IG_BOOL);
    *widest = IG_UNDEFINED;
    ig_text_list names = ig_split(arena, text, '+');
    for (size_t i = 0; i < names.count; i++) {
        ig_dtype dtype;
        IG_TRY(ig_parse_precision(names.items[i], &dtype));
        if (!ig_dtype_in(dtype, fixed) && ig_dtype_bits(dtype) > ig_dtype_bits(*widest))
            *widest = dtype;
    }
    return IG_OK;
}

typedef ig_status (*layer_setter)(ig_options *, const char *, ig_dtype);

/* With no options, it only checks the list. */
static ig_status set_layer_types(ig_arena *arena, const ig_named_list *list, layer_setter set,
                                 ig_options *options) {
    for (size_t i = 0; i < list->count; i++) {
        ig_dtype dtype;
        IG_TRY(parse_layer_type(arena, list->items[i].text, &dtype));
        if (options && dtype != IG_UNDEFINED) IG_TRY(set(options, list->items[i].name, dtype));
    }
    return IG_OK;
}

static ig_status constrain_layers(ig_arena *arena, const ig_precision_flags *f,
                                  ig_options *options) {
    int level = f->constraints;
    if (level < 0) level = f->strict_types ? IG_OBEY_CONSTRAINTS : IG_NO_CONSTRAINTS;
    bool applies = level != IG_NO_CONSTRAINTS && !f->strongly_typed;
    if (!applies && (f->layer_precisions.count || f->layer_output_types.count))
        ig_warn("--layerPrecisions and --layerOutputTypes are not used %s",
                f->strongly_typed ? "with --stronglyTyped"
                                  : "without --precisionConstraints=prefer or obey");
    ig_options_set_strict_types(options, level == IG_OBEY_CONSTRAINTS);
    IG_TRY(ig_where(set_layer_types(arena, &f->layer_precisions, ig_options_set_layer_precision,
                                    applies ? options : NULL),
                    "--layerPrecisions"));
    return ig_where(set_layer_types(arena, &f->layer_output_types, ig_options_set_layer_output_type,
                                    applies ? options : NULL),
                    "--layerOutputTypes");
}

/* ---- Calibration and the budget ---- */

static ig_status set_budget(const char *text, ig_options *options) {
    double budget = INFINITY;
    if (strcasecmp(text, "off") != 0) {
        ig_status status = ig_parse_number(text, 0, INFINITY, &budget);
        bool is_valid = !status && budget > 0;
        ig_status_free(status);
        if (!is_valid)
            return ig_fail(IG_BAD_ARGUMENT, "found '%s', expected a number above 0, or off", text);
    }
    return ig_options_set_max_error(options, budget);
}

static ig_status set_method(const ig_precision_flags *f, ig_options *options) {
    int method = f->method;
    if (method < 0) method = f->percentile > 0 ? IG_CALIBRATE_PERCENTILE : IG_CALIBRATE_BEST;
    return ig_options_set_calibration(options, (ig_calibration)method, f->percentile);
}

ig_status ig_set_precision(ig_arena *arena, const ig_settings *s, ig_options *options) {
    const ig_precision_flags *f = &s->precision;
    IG_TRY(allow_types(f, options));
    IG_TRY(constrain_layers(arena, f, options));
    IG_TRY(ig_set_formats(arena, s, options));
    if (f->max_error) IG_TRY(ig_where(set_budget(f->max_error, options), "--maxError"));
    IG_TRY(set_method(f, options));
    if (f->data && !s->load_engine)
        IG_TRY(ig_where(ig_use_data_folder(arena, options, f->data), "--calibData"));
    return ig_options_set_calibration_cache(options, f->cache);
}
