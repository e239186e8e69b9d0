/* Builds, saves or loads the engine, and says with which options. */
#include "command.h"
#include "console.h"
#include "progress.h"

#include "tools/handles.h"

#include <ingot/tuning.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char *const role_names[IG_SHAPE_ROLES] = {"min", "opt", "max"};

static const char *or_else(const char *text, const char *fallback) {
    return text ? text : fallback;
}

static void print_shapes(ig_arena *arena, const char *label, const ig_named_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        const ig_named *item = &list->items[i];
        ig_info("%s: %s=%s", label, item->name,
                ig_join_dims(arena, item->shape.rank, item->shape.dim, 'x'));
    }
}

static void print_options(ig_arena *arena, const ig_settings *s) {
    ig_info("=== Model Options ===");
    ig_info("Format: %s", s->load_engine ? "Engine" : "ONNX");
    ig_info("Model: %s", or_else(s->load_engine, s->onnx));
    ig_info("=== Build Options ===");
    ig_info("Save engine: %s", or_else(s->save_engine, ""));
    ig_print_precision(s);
    for (size_t i = 0; i < s->targets.count; i++) ig_info("Target: %s", s->targets.items[i]);
    ig_info("BuilderOptimizationLevel: %d", s->optimization_level);
    ig_info("timingCacheFile: %s", or_else(s->timing_cache, ""));
    for (int role = 0; role < IG_SHAPE_ROLES; role++)
        print_shapes(arena, ig_format(arena, "Input build shape (%s)", role_names[role]),
                     &s->profile[role]);
    ig_info("=== System Options ===");
    ig_info("Device: %s", or_else(s->device, "default"));
    ig_info("=== Inference Options ===");
    print_shapes(arena, "Input inference shape", &s->shapes);
    ig_info("Iterations: %d", s->iterations);
    ig_info("Duration: %gs (+ %gms warm up)", s->duration_s, s->warm_up_ms);
    ig_info("Sleep time: %gms", s->sleep_ms);
    ig_info("Idle time: %gms", s->idle_ms);
    ig_info("Inference Streams: %d", s->streams);
    ig_info("Data transfers: %s", s->no_transfers ? "Disabled" : "Enabled");
    ig_info("CUDA Graph: %s", s->no_graphs ? "Disabled" : "Enabled");
    ig_info("Skip inference: %s", s->skip_inference ? "Enabled" : "Disabled");
    ig_info("=== Reporting Options ===");
    ig_info("Verbose: %s", s->verbose ? "Enabled" : "Disabled");
    ig_info("Export output to JSON file: %s", or_else(s->export_output, ""));
    ig_info("Export timing to JSON file: %s", or_else(s->export_times, ""));
    ig_info("Export profile to JSON file: %s", or_else(s->export_profile, ""));
}

static void print_gpu(const ig_engine *engine) {
    double bytes = strtod(ig_engine_property(engine, "device_memory"), NULL);
    ig_info("Selected Device: %s", ig_engine_property(engine, "device_name"));
    ig_info("Selected Device ID: %s", ig_engine_property(engine, "device_index"));
    ig_info("Plan Target: %s", ig_engine_property(engine, "target"));
    ig_info("SMs: %s", ig_engine_property(engine, "multiprocessors"));
    ig_info("Device Global Memory: %.0f MiB", bytes / (1 << 20));
    ig_info("Integrated: %s", *ig_engine_property(engine, "integrated") == '1' ? "Yes" : "No");
}

bool ig_is_on_gpu(const ig_engine *engine) {
    return strcmp(ig_engine_property(engine, "device"), "cpu") != 0;
}

static void print_device(const ig_engine *engine) {
    ig_info("=== Device Information ===");
    if (ig_is_on_gpu(engine))
        print_gpu(engine);
    else
        ig_info("Selected Device: %s", ig_engine_property(engine, "target"));
    ig_info("CPU Threads: %s", ig_engine_property(engine, "threads"));
    ig_info("%s", "");
}

static ig_status set_timings(const ig_settings *s, ig_options *options) {
    if (s->ignore_timings && s->require_timings)
        return ig_fail(IG_BAD_ARGUMENT,
                       "--noBuilderCache and --errorOnTimingCacheMiss cannot be used together");
    if (s->ignore_timings && s->timing_cache)
        ig_warn("--timingCacheFile is not used, since --noBuilderCache is given");
    if (s->ignore_timings) IG_TRY(ig_options_set_timing_policy(options, IG_IGNORE_TIMINGS));
    if (s->require_timings) IG_TRY(ig_options_set_timing_policy(options, IG_REQUIRE_TIMINGS));
    return ig_options_set_timing_cache(options, s->timing_cache);
}

ig_status ig_make_options(ig_arena *arena, const ig_settings *settings, ig_options **options) {
    ig_options **slot = ig_options_slot(arena);
    IG_TRY(ig_options_create(slot));
    *options = *slot;
    ig_options_set_log(*options, ig_print_library_message, (void *)&settings->verbose);
    ig_options_set_reference(*options, settings->reference);
    if (settings->device)
        IG_TRY(ig_where(ig_options_set_device(*options, settings->device), "--device"));
    IG_TRY(ig_set_precision(arena, settings, *options));
    ig_options_set_tf32(*options, !settings->no_tf32);
    for (size_t i = 0; i < settings->targets.count; i++)
        IG_TRY(ig_where(ig_options_add_target(*options, settings->targets.items[i]), "--target"));
    IG_TRY(ig_where(ig_options_set_threads(*options, settings->threads), "--cpuThreads"));
    IG_TRY(set_timings(settings, *options));
    return ig_options_set_optimization_level(*options, settings->optimization_level);
}

/* Gives an input all three shapes, taking a missing one from its neighbours as trtexec does. */
static ig_status set_profile(const ig_settings *s, const char *name, ig_options *options) {
    static const ig_shape_role sources[IG_SHAPE_ROLES][IG_SHAPE_ROLES] = {
        {IG_SHAPE_MIN, IG_SHAPE_OPT, IG_SHAPE_MAX},
        {IG_SHAPE_OPT, IG_SHAPE_MAX, IG_SHAPE_MIN},
        {IG_SHAPE_MAX, IG_SHAPE_OPT, IG_SHAPE_MIN},
    };
    for (int role = 0; role < IG_SHAPE_ROLES; role++) {
        const ig_named *given = NULL;
        for (int i = 0; i < IG_SHAPE_ROLES && !given; i++)
            given = ig_find_named(&s->profile[sources[role][i]], name);
        if (!given) given = ig_find_named(&s->shapes, name);
        IG_TRY(ig_options_set_shape(options, name, role, given->shape.rank, given->shape.dim));
    }
    return IG_OK;
}

static ig_status set_profiles(const ig_settings *s, ig_options *options) {
    for (int list = 0; list <= IG_SHAPE_ROLES; list++) {
        const ig_named_list *given = list < IG_SHAPE_ROLES ? &s->profile[list] : &s->shapes;
        for (size_t i = 0; i < given->count; i++)
            IG_TRY(set_profile(s, given->items[i].name, options));
    }
    return IG_OK;
}

static void print_size(const char *label, const char *path) {
    struct stat file;
    if (stat(path, &file) == 0) ig_info("%s: %g MiB", label, (double)file.st_size / (1 << 20));
}

bool ig_is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static ig_status check_sources(const ig_settings *s) {
    if (!s->onnx && !s->load_engine)
        return ig_fail(IG_BAD_ARGUMENT,
                       "Model missing or format not recognized: give --onnx or --loadEngine");
    if (s->load_engine && s->save_engine)
        return ig_fail(IG_BAD_ARGUMENT, "--loadEngine and --saveEngine cannot be used together");
    if (s->save_engine && ig_is_same_file(s->onnx, s->save_engine))
        return ig_fail(IG_BAD_ARGUMENT, "--saveEngine would overwrite the model %s", s->onnx);
    if (s->save_engine && s->timing_cache &&
        (!strcmp(s->save_engine, s->timing_cache) ||
         ig_is_same_file(s->save_engine, s->timing_cache)))
        return ig_fail(IG_BAD_ARGUMENT, "--saveEngine would overwrite the timing cache %s",
                       s->timing_cache);
    if (s->load_engine && s->onnx) ig_warn("--onnx is not used, since --loadEngine is given");
    return IG_OK;
}

static ig_status build(const ig_settings *s, ig_options *options, ig_engine **engine) {
    IG_TRY(set_profiles(s, options));
    double start = ig_seconds();
    IG_TRY(ig_engine_build_file(s->onnx, options, engine));
    print_device(*engine);
    ig_info("Engine built in %g sec.", ig_seconds() - start);
    return IG_OK;
}

static ig_status load(const ig_settings *s, const ig_options *options, ig_engine **engine) {
    double start = ig_seconds();
    IG_TRY(ig_engine_load_file(s->load_engine, options, engine));
    print_device(*engine);
    print_size("Loaded engine size", s->load_engine);
    ig_info("Engine deserialized in %g sec.", ig_seconds() - start);
    return IG_OK;
}

ig_status ig_open_engine(ig_job *job) {
    const ig_settings *s = job->settings;
    IG_TRY(check_sources(s));
    ig_options *options;
    IG_TRY(ig_make_options(job->arena, s, &options));
    print_options(job->arena, s);
    ig_show_progress(options);
    ig_engine **engine = ig_engine_slot(job->arena);
    IG_TRY(s->load_engine ? load(s, options, engine) : build(s, options, engine));
    job->engine = *engine;
    IG_TRY(ig_check_input_names(job));
    IG_TRY(ig_check_formats(job));
    if (!s->save_engine) return IG_OK;
    IG_TRY(ig_engine_save(job->engine, s->save_engine));
    print_size("Created engine with size", s->save_engine);
    return IG_OK;
}
