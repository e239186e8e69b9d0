/* Options for building and loading. */
#include "api/options.h"

#include <stdlib.h>
#include <string.h>

#include "base/threads.h"
#include "cuda/cuda.h"
#include "runtime/arguments.h"

const ig_options ig_default_options = {
    .settings = {.level = 3, .device = IG_ANY_DEVICE, .tf32 = true}};

ig_status ig_options_create(ig_options **options) {
    *options = malloc(sizeof **options);
    if (!*options) return ig_no_memory();
    **options = ig_default_options;
    return IG_OK;
}

void ig_options_free(ig_options *options) {
    if (!options) return;
    ig_arena_free(&options->arena);
    free(options);
}

ig_status ig_options_set_device(ig_options *options, const char *device) {
    enum { MOST_DIGITS = 6 };
    if (!device) device = "";
    const char *number = strncmp(device, "cuda:", 5) == 0 ? device + 5 : device;
    if (!strcmp(device, "cuda")) number = "0";
    size_t digits = strspn(number, "0123456789");
    if (!strcmp(device, "cpu"))
        options->settings.device = IG_CPU_DEVICE;
    else if (!strcmp(device, "fastest"))
        options->settings.device = IG_FASTEST_DEVICE;
    else if (digits && digits <= MOST_DIGITS && !number[digits])
        options->settings.device = (int)strtol(number, NULL, 10);
    else
        return ig_fail(IG_UNSUPPORTED,
                       "there is no device '%s', expected cpu, fastest or the number of a GPU",
                       device);
    return IG_OK;
}

typedef struct new_target {
    ig_options *options;
    const ig_backend *backend;
} new_target;

static ig_status add_target(void *argument) {
    const new_target *t = argument;
    IG_PUSH(&t->options->arena, t->options->settings.targets, t->backend->target);
    return IG_OK;
}

ig_status ig_options_add_target(ig_options *options, const char *target) {
    new_target t = {.options = options};
    IG_TRY(ig_cuda_target(target ? target : "", &t.backend));
    return ig_protect(add_target, &t);
}

void ig_options_set_tf32(ig_options *options, bool tf32) {
    options->settings.tf32 = tf32;
}

static ig_status set_number(int *setting, const char *what, int value, int most) {
    if (value < 0 || value > most)
        return ig_fail(IG_BAD_ARGUMENT, "%s is %d, expected 0 to %d", what, value, most);
    *setting = value;
    return IG_OK;
}

ig_status ig_options_set_threads(ig_options *options, int threads) {
    return set_number(&options->threads, "the number of threads", threads, IG_MAX_THREADS);
}

ig_status ig_options_set_optimization_level(ig_options *options, int level) {
    return set_number(&options->settings.level, "the optimization level", level, IG_HIGHEST_LEVEL);
}

void ig_options_set_reference(ig_options *options, bool reference) {
    options->settings.reference = reference;
}

typedef struct addition {
    ig_options *options;
    ig_shape_hint hint;
} addition;

static ig_status add_shape(void *argument) {
    addition *a = argument;
    ig_arena *arena = &a->options->arena;
    a->hint.input = ig_text(arena, a->hint.input, strlen(a->hint.input));
    IG_PUSH(arena, a->options->settings.shapes, a->hint);
    return IG_OK;
}

ig_status ig_options_set_shape(ig_options *options, const char *input, ig_shape_role role, int rank,
                               const int64_t *dims) {
    if (!input || (unsigned)role >= IG_SHAPE_ROLES)
        return ig_fail(IG_BAD_ARGUMENT, "a shape needs an input's name and a role");
    IG_TRY(ig_where(ig_check_shape(rank, dims), "input '%s'", input));
    addition a = {
        options,
        {.input = input, .profile = options->settings.last_profile, .role = role, .rank = rank}};
    for (int i = 0; i < rank; i++) a.hint.dim[i] = dims[i];
    return ig_protect(add_shape, &a);
}

ig_status ig_options_add_profile(ig_options *options) {
    if (options->settings.last_profile + 1 == IG_MOST_PROFILES)
        return ig_fail(IG_BAD_ARGUMENT, "an engine has at most %d profiles", IG_MOST_PROFILES);
    options->settings.last_profile++;
    return IG_OK;
}

void ig_options_set_workspace(ig_options *options, size_t bytes) {
    options->settings.limits_workspace = true;
    options->settings.workspace = bytes;
}

typedef struct new_path {
    ig_options *options;
    const char **setting, *path;
} new_path;

static ig_status keep_path(void *argument) {
    const new_path *p = argument;
    *p->setting = p->path ? ig_text(&p->options->arena, p->path, strlen(p->path)) : NULL;
    return IG_OK;
}

static ig_status set_cache(ig_options *options, const char **setting, const char *kind,
                           const char *path) {
    if (path && !*path) return ig_fail(IG_BAD_ARGUMENT, "the %s cache's path is empty", kind);
    return ig_protect(keep_path, &(new_path){options, setting, path});
}

ig_status ig_options_set_calibration_cache(ig_options *options, const char *path) {
    return set_cache(options, &options->calibration.cache, "calibration", path);
}

ig_status ig_options_set_engine_cache(ig_options *options, const char *folder) {
    return set_cache(options, &options->engine_cache, "engine", folder);
}

ig_status ig_options_set_timing_cache(ig_options *options, const char *path) {
    return set_cache(options, &options->timing_cache, "timing", path);
}

ig_status ig_options_set_timing_policy(ig_options *options, ig_timing_policy policy) {
    if ((unsigned)policy > IG_REQUIRE_TIMINGS)
        return ig_fail(IG_BAD_ARGUMENT, "the timing policy is %d, expected 0 to %d", (int)policy,
                       IG_REQUIRE_TIMINGS);
    options->timing_policy = policy;
    return IG_OK;
}

void ig_options_set_strict_loading(ig_options *options, bool strict) {
    options->strict = strict;
}

void ig_options_set_log(ig_options *options, ig_log_fn log, void *user) {
    options->log = (ig_logger){log, user};
}

void ig_options_set_progress(ig_options *options, ig_progress_fn progress, void *user) {
    options->progress = (ig_progress){progress, user};
}
