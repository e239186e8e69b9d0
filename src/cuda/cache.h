/* Compiled modules on disk: in INGOT_CACHE_DIR, or else in the user's cache folder. An entry that
 * cannot be written, or is damaged, only costs compiling again. */
#ifndef IG_CUDA_CACHE_H
#define IG_CUDA_CACHE_H

#include "base/arena.h"

/* `key` is all that the module depends on. The module lives in `arena`. */
bool ig_find_cached_module(ig_arena *arena, const char *key, ig_bytes *module);
void ig_cache_module(ig_arena *arena, const char *key, ig_bytes module);

#endif
