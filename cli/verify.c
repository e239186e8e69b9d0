/* `ingot verify`: runs folders in ONNX's test layout, from the model and from a saved engine. */
#include "command.h"
#include "console.h"

#include "tools/handles.h"

static const ig_tolerance tolerance = {.relative = 1e-4, .absolute = 1e-6};

typedef struct verification {
    ig_arena arena; /* for one case */
    const char *folder;
    const ig_options *options;
    ig_case_result result;
} verification;

static ig_status run_saved(verification *v, const ig_engine *engine) {
    const char *path;
    IG_TRY(ig_temporary_file(&v->arena, &path));
    IG_TRY(ig_engine_save(engine, path));
    ig_engine **loaded = ig_engine_slot(&v->arena);
    IG_TRY(ig_engine_load_file(path, v->options, loaded));
    return ig_run_case(&v->arena, *loaded, v->folder, tolerance, &v->result);
}

static ig_status verify_case(void *argument) {
    verification *v = argument;
    ig_engine **built = ig_engine_slot(&v->arena);
    IG_TRY(ig_engine_build_file(ig_case_model(&v->arena, v->folder), v->options, built));
    IG_TRY(ig_run_case(&v->arena, *built, v->folder, tolerance, &v->result));
    return ig_where(run_saved(v, *built), "from a saved engine");
}

static bool report_case(const char *folder, const ig_options *options) {
    verification v = {.folder = folder, .options = options};
    ig_status status = ig_protect(verify_case, &v);
    ig_arena_free(&v.arena);
    bool passed = !status;
    if (passed)
        ig_info("PASS %s: %zu data set%s, error %.2g of the tolerance", folder, v.result.data_sets,
                v.result.data_sets == 1 ? "" : "s", v.result.worst);
    else
        ig_info("FAIL %s: %s", folder, ig_status_message(status));
    ig_status_free(status);
    return passed;
}

ig_status ig_verify(ig_arena *arena, const ig_settings *settings) {
    if (!settings->paths.count) return ig_fail(IG_BAD_ARGUMENT, "verify needs a folder");
    ig_paths cases = {0};
    for (size_t i = 0; i < settings->paths.count; i++)
        IG_TRY(ig_find_cases(arena, settings->paths.items[i], &cases));
    ig_options *options;
    IG_TRY(ig_make_options(arena, settings, &options));
    /* A saved plan that does not load must fail, not be rebuilt. */
    ig_options_set_strict_loading(options, true);

    size_t passed = 0;
    for (size_t i = 0; i < cases.count; i++) passed += report_case(cases.items[i], options);
    ig_info("%zu of %zu cases passed", passed, cases.count);
    if (passed == cases.count) return IG_OK;
    return ig_fail(IG_BAD_ARGUMENT, "%zu of %zu cases failed", cases.count - passed, cases.count);
}
