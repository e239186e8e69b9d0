/* What steers the choice of tactics: profiles and the workspace; and the caches that spare a
 * later build its work. */
#ifndef INGOT_TUNING_H
#define INGOT_TUNING_H

#include <ingot/ingot.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Profiles ----
 * A profile is one set of min, opt and max shapes. An engine has one plan, whose tactics suit all
 * its profiles, so a run selects none. */

/* Begins another profile, to which later calls of ig_options_set_shape belong. There may be 64. */
IG_API ig_status ig_options_add_profile(ig_options *options);
/* At least 1. */
IG_API size_t ig_engine_profile_count(const ig_engine *engine);
/* The dimensions that an input was tuned with. NULL if none were given, or past either end. */
IG_API const int64_t *ig_engine_profile_shape(const ig_engine *engine, size_t profile, size_t input,
                                              ig_shape_role role);

/* ---- The workspace ---- */

/* Leaves out the tactics that need more scratch memory at any profile's min, opt or max shapes. A
 * layer that has no other runs on its reference kernel, with a warning. The default is no limit. */
IG_API void ig_options_set_workspace(ig_options *options, size_t bytes);

/* ---- The timing cache, which keeps the outcome of timing layers for the next build ---- */

/* A build takes what this file knows, at any level, and then adds what it has timed. Builds may
 * share the file at once, and it need not exist. One that cannot be used gets a warning, and is
 * left as it is. NULL, the default, is no file. */
IG_API ig_status ig_options_set_timing_cache(ig_options *options, const char *path);

typedef enum ig_timing_policy {
    IG_REUSE_TIMINGS = 0,  /* the default: time only the layers that are new */
    IG_IGNORE_TIMINGS = 1, /* time every layer, even if alike, and leave the file alone */
    IG_REQUIRE_TIMINGS = 2 /* fail rather than time a layer that the file lacks */
} ig_timing_policy;

IG_API ig_status ig_options_set_timing_policy(ig_options *options, ig_timing_policy policy);

/* ---- The engine cache ---- */

/* A build loads its engine from this folder if the same model, weights and options were built there
 * before, by this release for such a device; otherwise it adds its engine. Processes may share the
 * folder, which need not exist, and any file in it may be deleted at any time. One that cannot be
 * read or written gets a warning. Builds with calibration data or plugins are not cached. NULL, the
 * default, is no folder. */
IG_API ig_status ig_options_set_engine_cache(ig_options *options, const char *folder);

#ifdef __cplusplus
}
#endif

#endif
