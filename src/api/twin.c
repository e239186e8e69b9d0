/* Making an engine's twin. */
#include "api/twin.h"

ig_status ig_adopt_plan(ig_engine *engine, ig_plan_image *plan) {
    engine->image.plans = plan;
    engine->image.plan_count = 1;
    engine->image.checksums = NULL;
    return ig_open_plan(engine, plan, engine->backend);
}

static void free_twin(void *argument) {
    ig_engine *twin = argument;
    ig_arena_free(&twin->fallback->arena);
    ig_arena_free(&twin->opened);
    ig_arena_free(&twin->arena);
}

ig_status ig_make_twin(const ig_engine *engine, ig_build build, ig_arena *arena,
                       ig_arena *plan_arena, ig_engine **twin) {
    ig_engine *made = *twin = ig_duplicate(arena, engine, sizeof *engine);
    made->arena = made->opened = (ig_arena){0};
    made->maps_model = false;
    made->settings = build.settings;
    made->backend = build.backend;
    made->log = build.log = (ig_logger){0};
    made->fallback = IG_NEW(arena, ig_fallback, 1);
    *made->fallback = (ig_fallback){.build = engine->fallback->build, .lock = ig_new_lock(arena)};
    ig_arena_defer(arena, free_twin, made);
    ig_plan_image *plan = IG_NEW(plan_arena, ig_plan_image, 1);
    IG_TRY(ig_build_plan(&build, plan_arena, plan));
    return ig_adopt_plan(made, plan);
}
