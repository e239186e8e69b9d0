/* --inputIOFormats and --outputIOFormats. Tensors keep the model's type and are plain row-major, so
 * these flags are held to that. */
#include "command.h"

#include <string.h>

typedef const ig_port *(*port_getter)(const ig_engine *, size_t);

/* `entry` is "type:layout+layout", or the layouts alone. */
static ig_status check_entry(ig_arena *arena, const char *entry, const ig_port *port) {
    const char *colon = strchr(entry, ':'), *type = ig_precision_name(ig_port_dtype(port));
    const char *wanted = colon ? ig_text(arena, entry, (size_t)(colon - entry)) : type;
    if (strcmp(wanted, type) != 0)
        return ig_fail(IG_UNSUPPORTED, "'%s' is %s in the model, and cannot be bound as '%s'",
                       ig_port_name(port), type, wanted);
    const char *layouts = colon ? colon + 1 : entry;
    if (strstr(ig_format(arena, "+%s+", layouts), "+chw+")) return IG_OK;
    return ig_fail(IG_UNSUPPORTED, "'%s' cannot have the layout '%s': the only one is chw",
                   ig_port_name(port), layouts);
}

static ig_status check_list(const ig_job *job, const char *list, size_t count, port_getter port) {
    if (!list) return IG_OK;
    ig_text_list entries = {0};
    for (char *rest = ig_format(job->arena, "%s", list); rest;)
        IG_PUSH(job->arena, entries, strsep(&rest, ","));
    if (entries.count != 1 && entries.count != count)
        return ig_fail(IG_BAD_ARGUMENT, "%zu formats are given, expected 1 or %zu", entries.count,
                       count);
    for (size_t i = 0; i < count; i++)
        IG_TRY(check_entry(job->arena, entries.items[i % entries.count], port(job->engine, i)));
    return IG_OK;
}

ig_status ig_check_formats(const ig_job *job) {
    const ig_settings *s = job->settings;
    size_t inputs = ig_engine_input_count(job->engine),
           outputs = ig_engine_output_count(job->engine);
    IG_TRY(
        ig_where(check_list(job, s->input_formats, inputs, ig_engine_input), "--inputIOFormats"));
    return ig_where(check_list(job, s->output_formats, outputs, ig_engine_output),
                    "--outputIOFormats");
}
