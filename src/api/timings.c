/* Loading and saving the timing cache around a build. */
#include "api/timings.h"

#include <string.h>

#include "base/os.h"

ig_status ig_open_timings(ig_timings *timings, const ig_options *options) {
    const char *path = options->timing_cache;
    timings->cache.arena = &timings->arena;
    if (!path || options->timing_policy == IG_IGNORE_TIMINGS) return IG_OK;
    ig_status status = ig_load_timing_cache(&timings->cache, path);
    if (!status) {
        timings->path = path;
        ig_log(&options->log, IG_LOG_INFO, "Loaded %zu timings from %s",
               timings->cache.trials.count, path);
        return IG_OK;
    }
    if (options->timing_policy == IG_REQUIRE_TIMINGS) return status;
    ig_log(&options->log, IG_LOG_WARNING,
           "Building without a timing cache: %s. The file is left as it is; delete it or name "
           "another to start a new cache",
           ig_status_message(status));
    ig_status_free(status);
    return IG_OK;
}

void ig_save_timings(const ig_timings *timings, const ig_options *options) {
    const char *path = timings->path;
    if (!path) return;
    /* A script expects the file even after a model that had nothing to time. */
    if (!timings->cache.has_news && !(options->settings.level && ig_is_missing(path))) return;
    ig_status status = ig_save_timing_cache(&timings->cache, path);
    if (status)
        ig_log(&options->log, IG_LOG_WARNING, "The timing cache was not saved: %s",
               ig_status_message(status));
    else
        ig_log(&options->log, IG_LOG_INFO, "Saved the timing cache to %s", path);
    ig_status_free(status);
}
