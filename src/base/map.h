/* A hash map from byte strings to pointers, in an arena. */
#ifndef IG_BASE_MAP_H
#define IG_BASE_MAP_H

#include "base/arena.h"

/* Starts as {0}. Keys are borrowed. */
typedef struct ig_map {
    struct ig_map_entry *entries;
    size_t count, capacity;
} ig_map;

/* NULL if the key is absent. */
void *ig_map_get(const ig_map *map, const void *key, size_t size);
void ig_map_put(ig_arena *arena, ig_map *map, const void *key, size_t size, void *value);
/* The same, for terminated strings. */
void *ig_map_find(const ig_map *map, const char *key);
void ig_map_set(ig_arena *arena, ig_map *map, const char *key, void *value);

/* XXH3, 64 bits. */
uint64_t ig_hash(const void *data, size_t size);
/* A digest with one more word in it. */
uint64_t ig_mix(uint64_t digest, uint64_t word);

#endif
