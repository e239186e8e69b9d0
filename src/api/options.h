/* What an ig_options holds. */
#ifndef IG_API_OPTIONS_H
#define IG_API_OPTIONS_H

#include <ingot/ingot.h>

#include "builder/builder.h"

struct ig_options {
    ig_arena arena;
    ig_settings settings;
    int threads;
    bool strict;
    ig_logger log;
    ig_progress progress;
    const char *timing_cache; /* its path, or NULL */
    ig_timing_policy timing_policy;
};

extern const ig_options ig_default_options;

#endif
