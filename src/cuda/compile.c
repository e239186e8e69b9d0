/* Joins sources into groups, and compiles each group to one module. */
#include <string.h>

#include "base/threads.h"
#include "cuda/cache.h"
#include "cuda/card.h"

/* Starting NVRTC costs as much as two or three small kernels. A large source stays alone, which
 * spreads the work better and lets other models find it in the cache. */
enum { LARGE_SOURCE = 12 << 10, GROUP_BYTES = 48 << 10, GROUP_SOURCES = 12 };

typedef struct group {
    size_t members[GROUP_SOURCES];
    int count;
    size_t bytes;
    const ig_nvrtc *nvrtc;
    const char *const *sources;
    ig_arena arena;
    ig_bytes module;
    ig_status status;
} group;

typedef struct job {
    const ig_nvrtc *nvrtc;
    const char *const *sources;
    size_t count;
    int threads;
    ig_arena *arena;
    ig_compiled *compiled;
    ig_arena scratch;
    IG_LIST(group *) groups;
} job;

static void undefine_macros(ig_source *text, const char *source) {
    static const char directive[] = "#define ";
    for (const char *at = strstr(source, directive); at; at = strstr(at, directive)) {
        at += strlen(directive);
        ig_emit(text, "#undef %.*s\n", (int)strcspn(at, " (\n\\"), at);
    }
}

static void emit_group(ig_source *text, const group *g) {
    ig_emit(text, "%s%s%s", ig_cuda_integers_cuh, ig_cuda_prelude_h, ig_cuda_prelude);
    for (int entry = 0; entry < g->count; entry++) {
        const char *source = g->sources[g->members[entry]];
        ig_emit(text, "#define IG_ENTRY %d\nnamespace source_%d {\n", entry, entry);
        ig_emit(text, "%s\n}\n#undef IG_ENTRY\n", source);
        undefine_macros(text, source);
    }
}

static ig_status compile_group(void *argument) {
    group *g = argument;
    ig_source source = {.arena = &g->arena};
    /* With this line, the text is its own key. */
    ig_emit(&source, "// %s\n", ig_nvrtc_settings(g->nvrtc, &g->arena));
    emit_group(&source, g);
    const char *text = ig_source_text(&source);
    if (ig_find_cached_module(&g->arena, text, &g->module)) return IG_OK;
    IG_TRY(ig_nvrtc_compile(g->nvrtc, text, &g->arena, &g->module));
    ig_cache_module(&g->arena, text, g->module);
    return IG_OK;
}

static void run_task(void *argument, int64_t task, int worker) {
    (void)worker;
    const job *j = argument;
    group *g = j->groups.items[task];
    g->status = ig_protect(compile_group, g);
}

static void free_group(void *argument) {
    group *g = argument;
    ig_status_free(g->status);
    ig_arena_free(&g->arena);
}

static group *new_group(job *j) {
    group *g = IG_NEW(&j->scratch, group, 1);
    g->nvrtc = j->nvrtc;
    g->sources = j->sources;
    ig_arena_defer(&j->scratch, free_group, g);
    IG_PUSH(&j->scratch, j->groups, g);
    return g;
}

/* The groups must not depend on the number of threads, since the modules' bytes would. */
static void form_groups(job *j) {
    group *open = NULL;
    for (size_t i = 0; i < j->count; i++) {
        size_t bytes = strlen(j->sources[i]);
        bool has_room = open && open->count < GROUP_SOURCES && open->bytes + bytes <= GROUP_BYTES;
        group *g = bytes < LARGE_SOURCE && has_room ? open : new_group(j);
        if (bytes < LARGE_SOURCE) open = g;
        g->members[g->count++] = i;
        g->bytes += bytes;
    }
}

static ig_status run_job(void *argument) {
    job *j = argument;
    form_groups(j);
    ig_parallel(j->threads, (int64_t)j->groups.count, run_task, j);
    for (size_t i = 0; i < j->groups.count; i++) {
        group *g = j->groups.items[i];
        ig_status status = g->status;
        g->status = IG_OK;
        if (status) return status;
        ig_bytes module = {ig_duplicate(j->arena, g->module.data, g->module.size), g->module.size};
        for (int entry = 0; entry < g->count; entry++)
            j->compiled[g->members[entry]] = (ig_compiled){module, entry};
    }
    return IG_OK;
}

ig_status ig_card_compile(const ig_backend *backend, const char *const *sources, size_t count,
                          int threads, ig_arena *arena, ig_compiled *compiled) {
    if (!count) return IG_OK;
    job j = {NULL, sources, count, threads, arena, .compiled = compiled};
    IG_TRY(ig_card_compiler(ig_card_of(backend), &j.nvrtc));
    ig_status status = ig_protect(run_job, &j);
    ig_arena_free(&j.scratch);
    return status;
}
