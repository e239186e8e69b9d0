/* Builds, loads and saves the engine. */
#include "command.h"
#include "console.h"
#include "progress.h"

#include "tools/handles.h"
#include "tools/inspect.h"

#include <ingot/refit.h>
#include <stdlib.h>
#include <string.h>

bool ig_is_on_gpu(const ig_engine *engine) {
    return strcmp(ig_engine_property(engine, "device"), "cpu") != 0;
}

/* 0 unless there is such a regular file. */
static size_t file_size(const char *path) {
    ig_file_facts file;
    return path && ig_examine_file(path, &file) && file.is_regular ? (size_t)file.size : 0;
}

static void *note_size(void *user, size_t size) {
    *(size_t *)user = size;
    return NULL;
}

/* Where no file tells it, the engine is asked to save itself, and given no room. */
static ig_status print_size(const char *label, const ig_engine *engine, const char *path) {
    size_t size = file_size(path);
    ig_status status = size ? IG_OK : ig_engine_save_memory(engine, note_size, &size);
    if (!size) return status;
    ig_status_free(status);
    ig_info("%s: %g MiB", label, (double)size / (1 << 20));
    return IG_OK;
}

/* A build writes its plan in the file's form, and then opens that as a load does. */
static ig_status print_making(const ig_job *job, double seconds) {
    const ig_settings *s = job->settings;
    if (s->save_engine || !s->load_engine)
        IG_TRY(print_size("Created engine with size", job->engine, s->save_engine));
    if (!s->load_engine) {
        ig_info("Engine built in %g sec.", seconds);
        seconds = strtod(ig_engine_property(job->engine, "deserialize_seconds"), NULL);
    }
    ig_info("Engine deserialized in %g sec.", seconds);
    return IG_OK;
}

/* Those that would have changed its answers, or where it runs. */
static void warn_of_build_flags(const ig_settings *s) {
    const ig_precision_flags *f = &s->precision;
    const struct {
        bool is_given;
        const char *name;
    } flags[] = {{s->reference, "--reference"},
                 {s->targets.count, "--target"},
                 {s->no_tf32, "--noTF32"},
                 {f->fp16, "--fp16"},
                 {f->bf16, "--bf16"},
                 {f->int8, "--int8"},
                 {f->best, "--best"},
                 {f->max_error, "--maxError"},
                 {f->data, "--calibData"},
                 {f->cache, "--calib"},
                 {f->layer_precisions.count, "--layerPrecisions"},
                 {f->layer_output_types.count, "--layerOutputTypes"}};
    for (size_t i = 0; i < IG_COUNT_OF(flags); i++)
        if (flags[i].is_given)
            ig_warn("%s is not used: a loaded engine stays as it was built", flags[i].name);
}

static ig_status check_sources(const ig_settings *s) {
    const char *weights = ig_new_weights(s);
    if (!s->onnx && !s->load_engine)
        return ig_fail(IG_BAD_ARGUMENT,
                       "Model missing or format not recognized: give --onnx or --loadEngine");
    if (s->load_engine && s->save_engine && !weights && !s->strip_weights)
        return ig_fail(IG_BAD_ARGUMENT, "--loadEngine and --saveEngine cannot be used together, "
                                        "except to refit or strip the engine");
    if (s->load_engine && s->onnx && weights != s->onnx)
        ig_warn("--onnx is not used, since --loadEngine is given; --refit would take its weights");
    if (s->load_engine) warn_of_build_flags(s);
    if (s->strip_weights && !s->save_engine && !s->load_engine)
        ig_warn("No weights are stripped, since --saveEngine is not given");
    return IG_OK;
}

static ig_status save(const ig_job *job) {
    const ig_settings *s = job->settings;
    if (!s->save_engine) return IG_OK;
    IG_TRY(s->strip_weights ? ig_engine_save_stripped(job->engine, s->save_engine)
                            : ig_engine_save(job->engine, s->save_engine));
    if (ig_has_extension(s->save_engine, "trt") || ig_has_extension(s->save_engine, "plan"))
        ig_info("%s is in ingot's format, and TensorRT cannot load it", s->save_engine);
    return IG_OK;
}

/* An engine file that is to be refitted may be stripped, so it is not loaded first. */
static ig_status make_engine(ig_job *job) {
    const ig_settings *s = job->settings;
    const char *weights = ig_new_weights(s);
    if (s->load_engine && weights) return ig_refit_job(job, weights);
    ig_engine **engine = ig_engine_slot(job->arena);
    IG_TRY(s->load_engine ? ig_engine_load_file(s->load_engine, job->options, engine)
                          : ig_engine_build_file(s->onnx, job->options, engine));
    job->engine = *engine;
    return weights ? ig_refit_job(job, weights) : IG_OK;
}

ig_status ig_open_engine(ig_job *job) {
    const ig_settings *s = job->settings;
    IG_TRY(check_sources(s));
    IG_TRY(ig_check_files(job->arena, s));
    IG_TRY(ig_make_options(job->arena, s, &job->options));
    if (!s->load_engine) IG_TRY(ig_set_profiles(job->arena, s, job->options));
    ig_print_options(job->arena, s);
    ig_show_progress(job->options);
    double start = ig_seconds();
    IG_TRY(make_engine(job));
    double seconds = ig_seconds() - start;
    ig_print_device(job->engine);
    if (s->load_engine) IG_TRY(print_size("Loaded engine size", job->engine, s->load_engine));
    IG_TRY(ig_check_names(job, "--shapes", &s->shapes, ig_engine_input));
    IG_TRY(ig_check_names(job, "--loadInputs", &s->inputs, ig_engine_input));
    IG_TRY(ig_check_profile_flags(job));
    IG_TRY(ig_check_formats(job));
    IG_TRY(save(job));
    return print_making(job, seconds);
}

ig_status ig_print_plan_version(ig_arena *arena, const ig_settings *s) {
    ig_contents contents = {0};
    if (s->load_engine) IG_TRY(ig_inspect_file(arena, s->load_engine, &contents));
    if (!contents.is_engine)
        return ig_fail(IG_BAD_ARGUMENT, "--getPlanVersionOnly needs an engine in --loadEngine");
    for (size_t i = 0; i < contents.plans.count; i++)
        ig_info("Plan for %s was created with ingot version %s", contents.plans.items[i].target,
                contents.plans.items[i].release);
    return IG_OK;
}

/* ---- --timeDeserialize ---- */

/* A file that holds the job's engine, weights and all, for as long as the job lasts. */
static ig_status find_engine_file(const ig_job *job, const char **path) {
    const ig_settings *s = job->settings;
    *path = s->strip_weights ? NULL : s->save_engine;
    if (!*path && !ig_new_weights(s)) *path = s->load_engine;
    if (*path) return IG_OK;
    IG_TRY(ig_temporary_file(job->arena, path));
    return ig_engine_save(job->engine, *path);
}

ig_status ig_time_loading(const ig_job *job) {
    enum { LOADS = 20 };
    const char *path;
    IG_TRY(find_engine_file(job, &path));
    /* All that loading has to say has been said. */
    ig_options_set_log(job->options, NULL, NULL);
    double first_ms = 0, total_ms = 0;
    for (int i = 0; i < LOADS; i++) {
        ig_engine *engine;
        double start = ig_seconds();
        IG_TRY(ig_engine_load_file(path, job->options, &engine));
        total_ms += 1e3 * (ig_seconds() - start);
        if (i == 0) first_ms = total_ms;
        ig_engine_free(engine);
    }
    ig_info("Total deserialization time = %g milliseconds in %d iterations, average time = %g "
            "milliseconds, first time = %g milliseconds.",
            total_ms, LOADS, total_ms / LOADS, first_ms);
    return IG_OK;
}
