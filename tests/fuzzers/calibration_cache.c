/* Builds and runs a model in INT8, with the ranges of a calibration cache. */
#include <ingot/precision.h>
#include <math.h>

#include "support/fuzzer.h"

ig_status fuzz(ig_arena *arena, ig_bytes input) {
    ig_options *options = steady_options(arena);
    ig_engine **engine = engine_slot(arena);
    ig_options_set_int8(options, true);
    /* Meeting a budget would time layers. */
    IG_TRY(ig_options_set_max_error(options, INFINITY));
    IG_TRY(ig_options_set_calibration_cache(options, file_with(arena, input)));
    IG_TRY(ig_engine_build_file(CACHED_MODEL, options, engine));
    touch_engine(*engine);
    return run_engine(arena, *engine, (ig_bytes){"", 0});
}
