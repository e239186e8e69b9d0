/* An entry is a file named by its key's hash. It holds the module's checksum, the whole key with
 * its terminator, and the module. */
#include "cuda/cache.h"

#include <string.h>

#include "base/map.h"
#include "base/os.h"

/* NULL if nothing is to be cached. */
static const char *cache_folder(ig_arena *arena) {
    const char *chosen = ig_path_variable(arena, "INGOT_CACHE_DIR");
    if (chosen) return *chosen ? chosen : NULL;
    const char *caches = ig_cache_home(arena);
    return caches ? ig_format(arena, "%s/ingot", caches) : NULL;
}

static const char *entry_path(ig_arena *arena, const char *folder, const char *key) {
    return ig_format(arena, "%s/%016llx.kernels", folder,
                     (unsigned long long)ig_hash(key, strlen(key)));
}

bool ig_find_cached_module(ig_arena *arena, const char *key, ig_bytes *module) {
    const char *folder = cache_folder(arena);
    if (!folder) return false;
    ig_bytes entry = {0};
    ig_status_free(ig_map_file(arena, entry_path(arena, folder, key), &entry));
    uint64_t checksum;
    size_t key_size = strlen(key) + 1, header_size = sizeof checksum + key_size;
    const char *bytes = entry.data;
    if (entry.size <= header_size || memcmp(bytes + sizeof checksum, key, key_size) != 0)
        return false;
    memcpy(&checksum, bytes, sizeof checksum);
    *module = (ig_bytes){bytes + header_size, entry.size - header_size};
    return ig_hash(module->data, module->size) == checksum;
}

void ig_cache_module(ig_arena *arena, const char *key, ig_bytes module) {
    const char *folder = cache_folder(arena);
    if (!folder) return;
    uint64_t checksum = ig_hash(module.data, module.size);
    const ig_bytes parts[] = {{&checksum, sizeof checksum}, {key, strlen(key) + 1}, module};
    ig_make_folders(arena, folder);
    ig_status_free(ig_write_file(entry_path(arena, folder, key), parts, IG_COUNT_OF(parts)));
}
