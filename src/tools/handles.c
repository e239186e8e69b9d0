/* Ties the library's handles to an arena. */
#include "tools/handles.h"

static void *slot(ig_arena *arena, void (*release)(void *)) {
    void *place = IG_NEW(arena, void *, 1);
    ig_arena_defer(arena, release, place);
    return place;
}

static void free_options(void *place) {
    ig_options_free(*(ig_options **)place);
}

static void free_engine(void *place) {
    ig_engine_free(*(ig_engine **)place);
}

static void free_context(void *place) {
    ig_context_free(*(ig_context **)place);
}

ig_options **ig_options_slot(ig_arena *arena) {
    return slot(arena, free_options);
}

ig_engine **ig_engine_slot(ig_arena *arena) {
    return slot(arena, free_engine);
}

ig_context **ig_context_slot(ig_arena *arena) {
    return slot(arena, free_context);
}
