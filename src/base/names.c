/* Unique names. */
#include "base/names.h"

const char *ig_unique_name(ig_arena *arena, ig_map *taken, const char *wanted) {
    int *repeats = ig_map_find(taken, wanted);
    const char *name = wanted;
    while (ig_map_find(taken, name)) name = ig_format(arena, "%s #%d", wanted, ++*repeats + 1);
    ig_map_set(arena, taken, name, IG_NEW(arena, int, 1));
    return name;
}
