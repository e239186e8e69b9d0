/* The life of an engine: making, saving and freeing it. */
#include <stdlib.h>
#include <string.h>

#include "api/accuracy/accuracy.h"
#include "api/request.h"
#include "base/os.h"
#include "cpu/cpu.h"

/* Ray and batch schedulers give each worker its share of the CPUs in OMP_NUM_THREADS. */
static int default_threads(void) {
    const char *share = getenv("OMP_NUM_THREADS");
    int64_t wanted = share ? strtoll(share, NULL, 10) : 0;
    return (int)ig_min(ig_min(ig_usable_cpus(), IG_MAX_THREADS), wanted > 0 ? wanted : INT64_MAX);
}

static ig_status set_up(void *argument) {
    ig_request *r = argument;
    ig_engine *engine = r->engine;
    engine->threads = r->options->threads ? r->options->threads : default_threads();
    engine->host = ig_cpu_backend(0);
    engine->log = r->options->log;
    engine->fallback = IG_NEW(&engine->arena, ig_fallback, 1);
    engine->fallback->build = ig_build_fallback;
    engine->fallback->lock = ig_new_lock(&engine->arena);
    if (r->path) IG_TRY(ig_map_file(&engine->arena, r->path, &r->memory));
    IG_TRY(ig_open_timings(r->timings, r->options));
    IG_TRY(r->path ? ig_where(r->fill(r), "%s", r->path) : r->fill(r));
    if (r->cached) return IG_OK;
    ig_describe_accuracy(engine);
    ig_report_accuracy(engine, r->rebuilt);
    ig_save_timings(r->timings, r->options);
    return IG_OK;
}

ig_status ig_make_engine(ig_request r, ig_engine **engine) {
    *engine = NULL;
    if (!r.path && !r.memory.data) return ig_fail(IG_BAD_ARGUMENT, "no file or data was given");
    if (!r.options) r.options = &ig_default_options;
    r.engine = calloc(1, sizeof *r.engine);
    if (!r.engine) return ig_no_memory();
    r.timings = &(ig_timings){0};
    ig_status status = ig_protect(set_up, &r);
    ig_arena_free(&r.timings->arena);
    ig_arena_free(&r.scratch);
    if (status || r.cached) ig_engine_free(r.engine);
    if (!status) *engine = r.cached ? r.cached : r.engine;
    return status;
}

ig_status ig_engine_save(const ig_engine *engine, const char *path) {
    if (!path) return ig_fail(IG_BAD_ARGUMENT, "no path was given");
    IG_TRY(ig_check_mapped_files(&engine->arena));
    return ig_write_engine_file(&engine->image, path);
}

ig_status ig_engine_save_memory(const ig_engine *engine, ig_room_fn room, void *user) {
    if (!room) return ig_fail(IG_BAD_ARGUMENT, "no function was given for the engine's memory");
    IG_TRY(ig_check_mapped_files(&engine->arena));
    return ig_write_engine_memory(&engine->image, room, user);
}

void ig_engine_free(ig_engine *engine) {
    if (!engine) return;
    if (engine->fallback) ig_arena_free(&engine->fallback->arena);
    ig_arena_free(&engine->opened);
    ig_arena_free(&engine->arena);
    free(engine);
}
