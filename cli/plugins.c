/* Loads the libraries that the flags name. */
#include "command.h"
#include "console.h"

#include <ingot/plugin.h>
#include <string.h>

/* One of TensorRT's lacks ingot's entry point, or cannot load without TensorRT, or is part of it.
 */
static bool is_foreign(const char *path, ig_status status) {
    if (ig_status_code(status) == IG_UNSUPPORTED) return true;
    return ig_status_code(status) == IG_IO_ERROR &&
           (!ig_is_missing(path) || strstr(path, "libnvinfer"));
}

static ig_status load_libraries(ig_arena *arena, const ig_text_list *paths) {
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = paths->items[i];
        /* The loader looks for a bare name everywhere but here. */
        if (ig_name_of(path) == path && !ig_is_missing(path)) path = ig_format(arena, "./%s", path);
        ig_status status = ig_load_plugin(path);
        if (!status) continue;
        if (!is_foreign(path, status)) return status;
        ig_warn("Skipping a library: %s", ig_status_message(status));
        ig_status_free(status);
    }
    return IG_OK;
}

ig_status ig_load_plugins(ig_arena *arena, const ig_settings *s) {
    IG_TRY(ig_where(load_libraries(arena, &s->plugins), "--plugins"));
    if (s->serialized_plugins.count)
        ig_warn(
            "--setPluginsToSerialize: an engine holds no library, so give --plugins to load it");
    return ig_where(load_libraries(arena, &s->serialized_plugins), "--setPluginsToSerialize");
}
