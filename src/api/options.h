/* What an ig_options holds. */
#ifndef IG_API_OPTIONS_H
#define IG_API_OPTIONS_H

#include <ingot/precision.h>

#include "builder/builder.h"

typedef struct ig_calibration_options {
    ig_data_fn data; /* may be NULL */
    void *data_user;
    const char *cache; /* its path, or NULL */
    ig_calibration method;
    double percentile; /* 0 for the default */
} ig_calibration_options;

struct ig_options {
    ig_arena arena;
    ig_settings settings;
    int threads;
    bool strict;
    ig_logger log;
    ig_progress progress;
    const char *timing_cache; /* its path, or NULL */
    ig_timing_policy timing_policy;
    const char *engine_cache; /* its folder, or NULL */
    ig_calibration_options calibration;
};

extern const ig_options ig_default_options;

#endif
