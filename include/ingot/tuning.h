/* The timing cache, which keeps the outcome of timing layers from one build to the next. */
#ifndef INGOT_TUNING_H
#define INGOT_TUNING_H

#include "ingot.h"

#ifdef __cplusplus
extern "C" {
#endif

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

#ifdef __cplusplus
}
#endif

#endif
