/* The folder of engines that builds reuse. */
#ifndef IG_API_ENGINE_CACHE_H
#define IG_API_ENGINE_CACHE_H

#include "api/options.h"
#include "runtime/engine.h"

/* The file for an engine that has its source, settings and back end, and no plan yet. NULL if it
 * is not to be cached. The path lasts as long as the engine. */
const char *ig_engine_cache_path(ig_arena *scratch, ig_engine *engine, const ig_options *options);
/* A new engine to use in place of `wanted`, or NULL if the file is missing or unusable. */
ig_engine *ig_load_cached_engine(const char *path, const ig_engine *wanted,
                                 const ig_options *options);
/* Failure is only a warning. */
void ig_cache_engine(ig_arena *arena, const char *path, const ig_engine *engine);

#endif
