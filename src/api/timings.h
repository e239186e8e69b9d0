/* The timing cache of one request to build, as its options ask. */
#ifndef IG_API_TIMINGS_H
#define IG_API_TIMINGS_H

#include "api/options.h"

typedef struct ig_timings {
    ig_arena arena;
    ig_timing_cache cache;
    const char *path; /* NULL if there is no file to save it to */
} ig_timings;

/* `timings` starts as {0}. A file that cannot be used costs only time, so both of these warn of
 * it, unless the options require timings. */
ig_status ig_open_timings(ig_timings *timings, const ig_options *options);
void ig_save_timings(const ig_timings *timings, const ig_options *options);

#endif
