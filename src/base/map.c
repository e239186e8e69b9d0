/* An open-addressed hash map. */
#include "base/map.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

typedef struct ig_map_entry {
    const void *key; /* NULL if the entry is free */
    size_t size;
    uint64_t hash;
    void *value;
} entry;

uint64_t ig_hash(const void *data, size_t size) {
    return XXH3_64bits(data, size);
}

uint64_t ig_mix(uint64_t digest, uint64_t word) {
    return ig_hash((const uint64_t[]){digest, word}, 2 * sizeof word);
}

/* The entry that holds the key, or the free one where it would go. */
static entry *probe(const ig_map *map, const void *key, size_t size, uint64_t hash) {
    for (size_t i = hash;; i++) {
        entry *e = &map->entries[i & (map->capacity - 1)];
        if (!e->key) return e;
        if (e->hash == hash && e->size == size && (!size || !memcmp(e->key, key, size))) return e;
    }
}

static void enlarge(ig_arena *arena, ig_map *map) {
    ig_map larger = {.count = map->count, .capacity = map->capacity ? map->capacity * 2 : 16};
    larger.entries = IG_NEW(arena, entry, larger.capacity);
    for (size_t i = 0; i < map->capacity; i++) {
        const entry *e = &map->entries[i];
        if (e->key) *probe(&larger, e->key, e->size, e->hash) = *e;
    }
    *map = larger;
}

void *ig_map_get(const ig_map *map, const void *key, size_t size) {
    return map->count ? probe(map, key, size, ig_hash(key, size))->value : NULL;
}

void ig_map_put(ig_arena *arena, ig_map *map, const void *key, size_t size, void *value) {
    if (map->count * 2 >= map->capacity) enlarge(arena, map);
    uint64_t hash = ig_hash(key, size);
    entry *e = probe(map, key, size, hash);
    map->count += !e->key;
    *e = (entry){size ? key : "", size, hash, value};
}

void *ig_map_find(const ig_map *map, const char *key) {
    return ig_map_get(map, key, strlen(key));
}

void ig_map_set(ig_arena *arena, ig_map *map, const char *key, void *value) {
    ig_map_put(arena, map, key, strlen(key), value);
}
