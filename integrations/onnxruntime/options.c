/* The provider's options, under ingot's names and those of the TensorRT provider. */
#include "options.h"

#include <ctype.h>
#include <errno.h>
#include <ingot/precision.h>
#include <ingot/tuning.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define PREFIX "ep.ingotexecutionprovider."

typedef enum option {
    DEVICE,
    DEVICE_ID,
    THREADS,
    LEVEL,
    FP16,
    BF16,
    INT8,
    TF32,
    MAX_ERROR,
    CALIBRATION_CACHE,
    ENGINE_CACHE,
    TIMING_CACHE,
    MIN_SHAPES,
    OPT_SHAPES,
    MAX_SHAPES,
    TRT_CALIBRATION_TABLE,
    TRT_ENGINE_CACHE,
    TRT_ENGINE_FOLDER,
    TRT_TIMING_CACHE,
    TRT_TIMING_FOLDER,
    OPTION_COUNT
} option;

static const struct {
    const char *name, *alias;
} names[OPTION_COUNT] = {
    [DEVICE] = {"device", NULL},
    [DEVICE_ID] = {"device_id", NULL},
    [THREADS] = {"threads", NULL},
    [LEVEL] = {"optimization_level", "trt_builder_optimization_level"},
    [FP16] = {"fp16", "trt_fp16_enable"},
    [BF16] = {"bf16", "trt_bf16_enable"},
    [INT8] = {"int8", "trt_int8_enable"},
    [TF32] = {"tf32", "use_tf32"},
    [MAX_ERROR] = {"max_error", NULL},
    [CALIBRATION_CACHE] = {"calibration_cache", NULL},
    [ENGINE_CACHE] = {"engine_cache", NULL},
    [TIMING_CACHE] = {"timing_cache", NULL},
    [MIN_SHAPES] = {"min_shapes", "trt_profile_min_shapes"},
    [OPT_SHAPES] = {"opt_shapes", "trt_profile_opt_shapes"},
    [MAX_SHAPES] = {"max_shapes", "trt_profile_max_shapes"},
    [TRT_CALIBRATION_TABLE] = {"trt_int8_calibration_table_name", NULL},
    [TRT_ENGINE_CACHE] = {"trt_engine_cache_enable", NULL},
    [TRT_ENGINE_FOLDER] = {"trt_engine_cache_path", NULL},
    [TRT_TIMING_CACHE] = {"trt_timing_cache_enable", NULL},
    [TRT_TIMING_FOLDER] = {"trt_timing_cache_path", NULL},
};

/* The text is NULL for an option that is empty or was not given. */
typedef struct setting {
    const char *name, *text;
} setting;

typedef struct pairs {
    const char *const *keys, *const *values;
    size_t count;
} pairs;

static pairs pairs_of(const OrtKeyValuePairs *entries) {
    pairs all;
    ig_ort.GetKeyValuePairs(entries, &all.keys, &all.values, &all.count);
    return all;
}

static bool starts_with(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

static option find_option(const char *name) {
    option o = 0;
    while (o < OPTION_COUNT && strcmp(name, names[o].name) != 0 &&
           !(names[o].alias && !strcmp(name, names[o].alias)))
        o++;
    return o;
}

/* By option. */
static const setting *read_settings(ig_ort_job *job, const OrtKeyValuePairs *entries) {
    setting *settings = IG_ORT_NEW(job, setting, OPTION_COUNT);
    pairs all = pairs_of(entries);
    for (size_t i = 0; i < all.count; i++) {
        if (!starts_with(all.keys[i], PREFIX) || !*all.values[i]) continue;
        const char *name = all.keys[i] + strlen(PREFIX);
        option o = find_option(name);
        if (o == OPTION_COUNT) continue;
        if (settings[o].text)
            ig_ort_refuse(job, "%s and %s are one option: give only one", settings[o].name, name);
        settings[o] = (setting){name, all.values[i]};
    }
    return settings;
}

/* ---- Values ---- */

static _Noreturn void refuse_value(ig_ort_job *job, setting s, const char *expected) {
    ig_ort_refuse(job, "%s is '%s', expected %s", s.name, s.text, expected);
}

static bool flag_of(ig_ort_job *job, setting s, bool fallback) {
    if (!s.text) return fallback;
    if (!strcmp(s.text, "1") || !strcasecmp(s.text, "true")) return true;
    if (!strcmp(s.text, "0") || !strcasecmp(s.text, "false")) return false;
    refuse_value(job, s, "True, False, 1 or 0");
}

/* Reads digits and moves past them. Gives -1 if there are none, or too many. */
static int64_t read_number(const char **text) {
    if (!isdigit((unsigned char)**text)) return -1;
    char *end;
    errno = 0;
    long long number = strtoll(*text, &end, 10);
    *text = end;
    return errno ? -1 : number;
}

/* 0 if it was not given. */
static int count_of(ig_ort_job *job, setting s) {
    const char *rest = s.text ? s.text : "0";
    int64_t count = read_number(&rest);
    if (count < 0 || count > INT_MAX || *rest) refuse_value(job, s, "a whole number");
    return (int)count;
}

static double budget_of(ig_ort_job *job, setting s) {
    if (!strcasecmp(s.text, "off")) return INFINITY;
    char *end;
    double real = strtod(s.text, &end);
    if (*end || !(real > 0)) refuse_value(job, s, "a number above 0, or off");
    return real;
}

/* ---- Applying them ---- */

static void set_device(ig_ort_job *job, ig_options *options, const setting *s) {
    /* Callers pass a device_id of 0 by habit, so it keeps the default, which may be the CPU. */
    const char *device = count_of(job, s[DEVICE_ID]) ? s[DEVICE_ID].text : NULL;
    if (s[DEVICE].text) device = s[DEVICE].text;
    if (device) ig_ort_require(job, ig_options_set_device(options, device));
    ig_ort_require(job, ig_options_set_threads(options, count_of(job, s[THREADS])));
}

static void set_precision(ig_ort_job *job, ig_options *options, const setting *s) {
    ig_options_set_fp16(options, flag_of(job, s[FP16], false));
    ig_options_set_bf16(options, flag_of(job, s[BF16], false));
    ig_options_set_int8(options, flag_of(job, s[INT8], false));
    ig_options_set_tf32(options, flag_of(job, s[TF32], true));
    if (s[MAX_ERROR].text)
        ig_ort_require(job, ig_options_set_max_error(options, budget_of(job, s[MAX_ERROR])));
}

/* The TensorRT provider keeps all its files in the engines' folder, unless it is told otherwise. */
static void set_caches(ig_ort_job *job, ig_options *options, const setting *s) {
    const char *folder = s[TRT_ENGINE_FOLDER].text ? s[TRT_ENGINE_FOLDER].text : ".";
    const char *engines = s[ENGINE_CACHE].text, *timings = s[TIMING_CACHE].text;
    const char *ranges = s[CALIBRATION_CACHE].text, *table = s[TRT_CALIBRATION_TABLE].text;
    if (flag_of(job, s[TRT_ENGINE_CACHE], false) && !engines) engines = folder;
    if (flag_of(job, s[TRT_TIMING_CACHE], false) && !timings)
        timings = ig_ort_format(job, "%s/ingot.timing",
                                s[TRT_TIMING_FOLDER].text ? s[TRT_TIMING_FOLDER].text : folder);
    if (table && !ranges)
        ranges = *table == '/' ? table : ig_ort_format(job, "%s/%s", folder, table);
    ig_ort_require(job, ig_options_set_engine_cache(options, engines));
    ig_ort_require(job, ig_options_set_timing_cache(options, timings));
    ig_ort_require(job, ig_options_set_calibration_cache(options, ranges));
}

#define SHAPES_FORM "shapes such as image:1x3x224x224,mask:1x128"

/* `item` is "name:1x3". Every engine of the session is offered every shape. */
static void set_shape(ig_ort_job *job, ig_options *options, setting s, ig_shape_role role,
                      char *item, ig_ort_index inputs) {
    char *colon = strrchr(item, ':');
    if (!colon || colon == item) refuse_value(job, s, SHAPES_FORM);
    int64_t *dims = IG_ORT_NEW(job, int64_t, strlen(colon));
    int rank = 0;
    const char *rest = colon;
    do {
        rest++;
        dims[rank] = read_number(&rest);
        if (dims[rank++] < 0) refuse_value(job, s, SHAPES_FORM);
    } while (*rest == 'x');
    if (rest[strspn(rest, " ")]) refuse_value(job, s, SHAPES_FORM);
    *colon = '\0';
    if (ig_ort_find(inputs, item) != IG_ORT_ABSENT)
        ig_ort_require(job, ig_options_set_shape(options, item, role, rank, dims));
}

static void set_shapes(ig_ort_job *job, ig_options *options, setting s, ig_shape_role role,
                       ig_ort_index inputs) {
    for (char *item = s.text ? ig_ort_format(job, "%s", s.text) : NULL, *next; item; item = next) {
        next = strchr(item, ',');
        if (next) *next++ = '\0';
        set_shape(job, options, s, role, item + strspn(item, " "), inputs);
    }
}

static void free_options(void *options) {
    ig_options_free(options);
}

static ig_options *new_options(ig_ort_job *job) {
    ig_options *options;
    ig_ort_require(job, ig_options_create(&options));
    ig_ort_defer(job, free_options, options);
    return options;
}

ig_options *ig_ort_options(ig_ort_job *job, const OrtKeyValuePairs *entries,
                           const OrtLogger *logger, ig_ort_values inputs) {
    const setting *s = read_settings(job, entries);
    ig_options *options = new_options(job);
    ig_options_set_log(options, ig_ort_log, (void *)logger);
    ig_ort_require(job, ig_options_set_optimization_level(options, count_of(job, s[LEVEL])));
    set_device(job, options, s);
    set_precision(job, options, s);
    set_caches(job, options, s);
    ig_ort_index index = ig_ort_index_values(job, inputs);
    set_shapes(job, options, s[MIN_SHAPES], IG_SHAPE_MIN, index);
    set_shapes(job, options, s[OPT_SHAPES], IG_SHAPE_OPT, index);
    set_shapes(job, options, s[MAX_SHAPES], IG_SHAPE_MAX, index);
    return options;
}

ig_options *ig_ort_trial_options(ig_ort_job *job) {
    ig_options *options = new_options(job);
    ig_options_set_reference(options, true);
    ig_ort_require(job, ig_options_set_threads(options, 1));
    return options;
}

static bool is_tensorrts(const char *name) {
    return starts_with(name, "trt_") || !strcmp(name, "has_user_compute_stream") ||
           !strcmp(name, "user_compute_stream");
}

void ig_ort_check_options(ig_ort_job *job, const OrtKeyValuePairs *entries,
                          const OrtLogger *logger) {
    pairs all = pairs_of(entries);
    for (size_t i = 0; i < all.count; i++) {
        if (!starts_with(all.keys[i], PREFIX)) continue;
        const char *name = all.keys[i] + strlen(PREFIX);
        if (find_option(name) != OPTION_COUNT) continue;
        if (!is_tensorrts(name)) ig_ort_refuse(job, IG_ORT_PROVIDER " has no option '%s'", name);
        ig_ort_log((void *)logger, IG_LOG_WARNING, ig_ort_format(job, "%s has no effect", name));
    }
    ig_ort_options(job, entries, logger, (ig_ort_values){0});
}

bool ig_ort_saves_engines(const OrtKeyValuePairs *entries) {
    pairs all = pairs_of(entries);
    for (size_t i = 0; i < all.count; i++)
        if (!strcmp(all.keys[i], "ep.context_enable")) return !strcmp(all.values[i], "1");
    return false;
}
