/* Turns the settings into the library's options. */
#include "command.h"
#include "console.h"

#include "tools/handles.h"

#include <ingot/precision.h>
#include <ingot/tuning.h>
#include <string.h>

static ig_status set_caches(const ig_settings *s, ig_options *options) {
    if (s->ignore_timings && s->require_timings)
        return ig_fail(IG_BAD_ARGUMENT,
                       "--noBuilderCache and --errorOnTimingCacheMiss cannot be used together");
    if (s->ignore_timings && s->timing_cache)
        ig_warn("--timingCacheFile is not used, since --noBuilderCache is given");
    if (s->ignore_timings) IG_TRY(ig_options_set_timing_policy(options, IG_IGNORE_TIMINGS));
    if (s->require_timings) IG_TRY(ig_options_set_timing_policy(options, IG_REQUIRE_TIMINGS));
    IG_TRY(ig_options_set_engine_cache(options, s->engine_cache));
    return ig_options_set_timing_cache(options, s->timing_cache);
}

static ig_status read_pools(ig_arena *arena, const ig_named_list *pools, ig_size *workspace) {
    bool has_others = false;
    for (size_t i = 0; i < pools->count; i++) {
        int pool;
        ig_size size;
        IG_TRY(ig_parse_word(arena, pools->items[i].name,
                             "workspace|dlaSRAM|dlaLocalDRAM|dlaGlobalDRAM|tacticSharedMem",
                             &pool));
        IG_TRY(ig_parse_memory(pools->items[i].text, &size));
        if (pool == 0) *workspace = size;
        has_others |= pool != 0;
    }
    if (has_others) ig_info("--memPoolSize has no effect on any pool but the workspace");
    return IG_OK;
}

static ig_status set_workspace(ig_arena *arena, const ig_settings *s, ig_options *options) {
    ig_size workspace = s->workspace;
    IG_TRY(ig_where(read_pools(arena, &s->pools, &workspace), "--memPoolSize"));
    if (!workspace.is_given) return IG_OK;
    ig_info("Workspace: %g MiB", (double)workspace.bytes / (1 << 20));
    ig_options_set_workspace(options, workspace.bytes);
    return IG_OK;
}

/* Each serves its later minor versions too. sm_86 has less shared memory than sm_80. */
static ig_status add_compatible_targets(const ig_settings *s, ig_options *options) {
    static const char *const families[] = {"sm_80", "sm_86", "sm_90", "sm_100", "sm_120"};
    if (s->compatibility != IG_AMPERE_AND_LATER || s->load_engine) return IG_OK;
    if ((s->device && !strcmp(s->device, "cpu")) || !ig_gpu_count()) {
        ig_info("--hardwareCompatibilityLevel: this build is for the CPU, and any machine can load "
                "it. To add plans for GPUs, give --target");
        return IG_OK;
    }
    for (size_t i = 0; i < IG_COUNT_OF(families); i++)
        IG_TRY(ig_options_add_target(options, families[i]));
    return IG_OK;
}

static ig_status check_dla(ig_arena *arena, const ig_settings *s) {
    const char *asker = s->dla_core >= 0 ? "--useDLACore" : NULL;
    for (size_t i = 0; i < s->layer_devices.count; i++) {
        int is_dla;
        IG_TRY(ig_where(ig_parse_word(arena, s->layer_devices.items[i].text, "GPU|DLA", &is_dla),
                        "--layerDeviceTypes"));
        if (is_dla) asker = "--layerDeviceTypes";
    }
    if (asker && !s->gpu_fallback)
        return ig_fail(IG_UNSUPPORTED,
                       "%s is not supported: DLA is never used, so give --allowGPUFallback", asker);
    if (s->dla_core >= 0) ig_info("--useDLACore has no effect: DLA is never used");
    if (s->layer_devices.count) ig_info("--layerDeviceTypes has no effect: DLA is never used");
    if (s->gpu_fallback && !asker) ig_info("--allowGPUFallback has no effect: DLA is never used");
    return IG_OK;
}

static ig_status set_devices(ig_arena *arena, const ig_settings *s, ig_options *options) {
    IG_TRY(check_dla(arena, s));
    if (s->device) IG_TRY(ig_where(ig_options_set_device(options, s->device), "--device"));
    for (size_t i = 0; i < s->targets.count; i++)
        IG_TRY(ig_where(ig_options_add_target(options, s->targets.items[i]), "--target"));
    IG_TRY(add_compatible_targets(s, options));
    return ig_where(ig_options_set_threads(options, s->threads), "--cpuThreads");
}

/* To ask for a tensor's file is to ask for the tensor. */
static ig_status mark_tensors(const ig_debug_flags *f, ig_options *options) {
    for (size_t i = 0; i < f->marked.count; i++)
        IG_TRY(ig_options_mark_tensor(options, f->marked.items[i]));
    for (size_t i = 0; i < f->files.count; i++)
        IG_TRY(ig_options_mark_tensor(options, f->files.items[i].name));
    ig_options_mark_unfused_tensors(options, f->marks_unfused);
    return IG_OK;
}

ig_status ig_make_options(ig_arena *arena, const ig_settings *settings, ig_options **options) {
    ig_options **slot = ig_options_slot(arena);
    IG_TRY(ig_options_create(slot));
    *options = *slot;
    ig_options_set_log(*options, ig_print_library_message, (void *)&settings->verbose);
    ig_options_set_reference(*options, settings->reference);
    ig_options_set_tf32(*options, !settings->no_tf32);
    IG_TRY(set_devices(arena, settings, *options));
    IG_TRY(ig_set_precision(arena, settings, *options));
    IG_TRY(set_workspace(arena, settings, *options));
    IG_TRY(set_caches(settings, *options));
    IG_TRY(mark_tensors(&settings->debug, *options));
    return ig_options_set_optimization_level(*options, settings->optimization_level);
}
