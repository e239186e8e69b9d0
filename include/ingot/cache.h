/* Keeping engines without naming files: in a cache folder, or in the caller's memory. */
#ifndef INGOT_CACHE_H
#define INGOT_CACHE_H

#include <ingot/ingot.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A build loads its engine from this folder if the same model, weights and options were built there
 * before, by this release for such a device; otherwise it adds its engine. Processes may share the
 * folder, which need not exist, and any file in it may be deleted at any time. One that cannot be
 * read or written gets a warning. Builds with calibration data or plugins are not cached. NULL, the
 * default, is no folder. */
IG_API ig_status ig_options_set_engine_cache(ig_options *options, const char *folder);

/* Returns room for `size` bytes, or NULL if there is none. */
typedef void *(*ig_room_fn)(void *user, size_t size);

/* Writes what ig_engine_save would into memory that one call of `room` gives. */
IG_API ig_status ig_engine_save_memory(const ig_engine *engine, ig_room_fn room, void *user);

#ifdef __cplusplus
}
#endif

#endif
