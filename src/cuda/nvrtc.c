/* Finding NVRTC, and compiling one text with it. */
#include "cuda/nvrtc.h"

#include <stdlib.h>
#include <string.h>

#include "base/conventions.h"
#include "base/os.h"
#include "base/sizes.h"

#define SYMBOL(field, symbol, result, parameters) {#symbol, offsetof(ig_nvrtc_calls, field)},
static const ig_symbol symbols[] = {IG_NVRTC_SYMBOLS(SYMBOL)};

enum { LEAST_ARCHITECTURE_OF_13 = 75, MAX_OPTIONS = 8 };

/* ---- Finding ---- */

typedef struct search {
    int architecture, driver_version;
    ig_arena arena;
    ig_nvrtc best;      /* its major is 0 until one will do */
    const char *reason; /* why the last one found would not */
} search;

static bool is_over(const search *s) {
    return s->best.major && !s->best.writes_ptx;
}

/* The newest that it knows and the card can run, or 0. */
static int nearest_architecture(search *s, const ig_nvrtc_calls *calls) {
    int count = 0, nearest = 0;
    if (calls->count_architectures(&count)) return 0;
    int *known = IG_NEW(&s->arena, int, count);
    if (calls->list_architectures(known)) return 0;
    for (int i = 0; i < count; i++)
        if (known[i] <= s->architecture && known[i] > nearest) nearest = known[i];
    return nearest;
}

/* NVRTC opens this by name when it first compiles, and does not always look beside itself. */
static void preload_builtins(search *s, const char *path, const ig_nvrtc *nvrtc) {
    void *library;
    if (ig_name_of(path) == path) return;
    const char *name =
        ig_format(&s->arena, ig_conventions.nvrtc_builtins, nvrtc->major, nvrtc->minor);
    const char *builtins = ig_format(&s->arena, "%s/%s", ig_folder_of(&s->arena, path), name);
    ig_status_free(ig_open_library(builtins, &library));
}

static void try_file(search *s, const char *path) {
    void *library;
    ig_nvrtc found = {0};
    if (is_over(s)) return;
    ig_status status = ig_open_library(path, &library);
    bool opened = !status;
    ig_status_free(status);
    if (!opened) return;
    const char *missing = ig_bind_symbols(library, symbols, IG_COUNT_OF(symbols), &found.calls);
    if (missing || found.calls.version(&found.major, &found.minor)) {
        s->reason = ig_format(&s->arena, "%s is not NVRTC 11.2 or later", path);
        return;
    }
    found.architecture = nearest_architecture(s, &found.calls);
    found.writes_ptx = found.architecture != s->architecture;
    if (!found.architecture) {
        s->reason = ig_format(&s->arena, "NVRTC %d.%d no longer compiles for sm_%d", found.major,
                              found.minor, s->architecture);
    } else if (s->driver_version && found.major > s->driver_version / 1000) {
        s->reason =
            ig_format(&s->arena, "NVRTC %d.%d is too new for the driver, which is for CUDA %d",
                      found.major, found.minor, s->driver_version / 1000);
    } else if (found.architecture > s->best.architecture) {
        preload_builtins(s, path, &found);
        s->best = found;
    }
}

static void try_folder(search *s, const char *folder) {
    for (size_t i = 0; i < IG_NVRTC_RELEASES; i++)
        try_file(s, ig_format(&s->arena, "%s/%s", folder, ig_conventions.nvrtc[i]));
}

static void try_toolkit(search *s, const char *toolkit) {
    for (size_t i = 0; toolkit && *toolkit && i < IG_TOOLKIT_FOLDERS; i++)
        try_folder(s, ig_format(&s->arena, "%s/%s", toolkit, ig_conventions.toolkit_folders[i]));
}

static void try_usual_places(search *s) {
    for (size_t i = 0; i < IG_NVRTC_RELEASES; i++) try_file(s, ig_conventions.nvrtc[i]);
    try_toolkit(s, ig_path_variable(&s->arena, ig_conventions.toolkit_variable));
    try_toolkit(s, ig_conventions.usual_toolkit);
}

static ig_status explain_absence(const search *s) {
    int major = s->architecture < LEAST_ARCHITECTURE_OF_13 ? 12 : 13;
    if (s->driver_version) major = (int)ig_min(major, s->driver_version / 1000);
    const char *suffix = major == 13 ? "" : major == 12 ? "-cu12" : "-cu11";
    return ig_fail(IG_UNSUPPORTED,
                   "%s: building for sm_%d needs libnvrtc, from the CUDA %d toolkit or from `pip "
                   "install nvidia-cuda-nvrtc%s`; INGOT_NVRTC can name its folder",
                   s->reason, s->architecture, major, suffix);
}

static ig_status search_places(void *argument) {
    search *s = argument;
    const char *places = ig_path_variable(&s->arena, "INGOT_NVRTC");
    for (const char *at = places ? places : "";; at++) {
        size_t length = strcspn(at, ig_conventions.list_separator);
        if (length) {
            const char *place = ig_text(&s->arena, at, length);
            try_file(s, place);
            try_folder(s, place);
        } else {
            try_usual_places(s);
        }
        at += length;
        if (!*at) return s->best.major ? IG_OK : explain_absence(s);
    }
}

ig_status ig_find_nvrtc(int architecture, int driver_version, ig_nvrtc *nvrtc) {
    search s = {architecture, driver_version, .reason = "NVRTC was not found"};
    ig_status status = ig_protect(search_places, &s);
    if (!status) *nvrtc = s.best;
    ig_arena_free(&s.arena);
    return status;
}

/* ---- Compiling ---- */

static int list_options(const ig_nvrtc *nvrtc, ig_arena *arena, const char *options[MAX_OPTIONS]) {
    int count = 0;
    options[count++] = ig_format(arena, "--gpu-architecture=%s_%d",
                                 nvrtc->writes_ptx ? "compute" : "sm", nvrtc->architecture);
    options[count++] = "--std=c++17";
    options[count++] = "--device-as-default-execution-space";
    /* From 12.9 it has a cache of its own, for which it would start the driver. */
    if (nvrtc->major * 100 + nvrtc->minor >= 1209) options[count++] = "--no-cache";
    const char *line_info = getenv("INGOT_CUDA_LINEINFO");
    if (line_info && !strcmp(line_info, "1")) options[count++] = "--generate-line-info";
    return count;
}

const char *ig_nvrtc_settings(const ig_nvrtc *nvrtc, ig_arena *arena) {
    const char *options[MAX_OPTIONS];
    const char *settings = ig_format(arena, "NVRTC %d.%d", nvrtc->major, nvrtc->minor);
    for (int i = 0, count = list_options(nvrtc, arena, options); i < count; i++)
        settings = ig_format(arena, "%s %s", settings, options[i]);
    return settings;
}

typedef struct compilation {
    const ig_nvrtc_calls *calls;
    nvrtc_program program;
} compilation;

static void end_compilation(void *argument) {
    compilation *c = argument;
    if (c->program) c->calls->destroy(&c->program);
}

/* Fetches the log, cubin or PTX. */
static nvrtc_result fetch(const compilation *c, nvrtc_result (*get_size)(nvrtc_program, size_t *),
                          nvrtc_result (*get)(nvrtc_program, char *), ig_arena *arena,
                          ig_bytes *bytes) {
    size_t size = 0;
    nvrtc_result result = get_size(c->program, &size);
    char *data = IG_NEW(arena, char, size + 1);
    *bytes = (ig_bytes){data, size};
    return result ? result : get(c->program, data);
}

ig_status ig_nvrtc_compile(const ig_nvrtc *nvrtc, const char *text, ig_arena *arena,
                           ig_bytes *module) {
    const ig_nvrtc_calls *calls = &nvrtc->calls;
    const char *options[MAX_OPTIONS];
    int option_count = list_options(nvrtc, arena, options);
    compilation *c = IG_NEW(arena, compilation, 1);
    c->calls = calls;
    ig_arena_defer(arena, end_compilation, c);
    nvrtc_result result = calls->create(&c->program, text, "kernels.cu", 0, NULL, NULL);
    if (!result) result = calls->compile(c->program, option_count, options);
    if (!result && nvrtc->writes_ptx) result = fetch(c, calls->ptx_size, calls->ptx, arena, module);
    if (!result && !nvrtc->writes_ptx)
        result = fetch(c, calls->cubin_size, calls->cubin, arena, module);
    if (!result) return IG_OK;
    ig_bytes log = {"", 0};
    if (c->program) fetch(c, calls->log_size, calls->log, arena, &log);
    return ig_fail(IG_UNSUPPORTED, "NVRTC %d.%d cannot compile for sm_%d (%s):\n%s", nvrtc->major,
                   nvrtc->minor, nvrtc->architecture, calls->error_text(result),
                   (const char *)log.data);
}
