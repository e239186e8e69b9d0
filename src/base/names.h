/* Telling apart the things that a model gives one name. */
#ifndef IG_BASE_NAMES_H
#define IG_BASE_NAMES_H

#include "base/map.h"

/* `wanted` the first time, then "wanted #2" and so on. `taken` starts as {0}, and borrows them. */
const char *ig_unique_name(ig_arena *arena, ig_map *taken, const char *wanted);

#endif
