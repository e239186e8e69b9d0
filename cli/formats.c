/* --inputIOFormats and --outputIOFormats: the types of an engine's bindings, which are always plain
 * row-major. */
#include "command.h"
#include "console.h"

#include <ingot/precision.h>

#include <string.h>
#include <strings.h>

typedef IG_LIST(ig_dtype) type_list;

/* One flag, and what it is about. */
typedef struct side {
    const char *flag, *formats;
    ig_status (*set_types)(ig_options *, size_t, const ig_dtype *);
    size_t (*count)(const ig_engine *);
    const ig_port *(*port)(const ig_engine *, size_t);
} side;

static side side_of(const ig_settings *s, bool is_input) {
    if (is_input)
        return (side){"--inputIOFormats", s->input_formats, ig_options_set_input_types,
                      ig_engine_input_count, ig_engine_input};
    return (side){"--outputIOFormats", s->output_formats, ig_options_set_output_types,
                  ig_own_output_count, ig_engine_output};
}

/* `entry` is "type:layout+layout", or the layouts alone, which gives IG_UNDEFINED. */
static ig_status parse_entry(ig_arena *arena, const char *entry, ig_dtype *dtype) {
    *dtype = IG_UNDEFINED;
    const char *colon = strchr(entry, ':');
    if (colon) {
        IG_TRY(ig_parse_precision(ig_text(arena, entry, (size_t)(colon - entry)), dtype));
        entry = colon + 1;
    }
    ig_text_list layouts = ig_split(arena, entry, '+');
    for (size_t i = 0; i < layouts.count; i++)
        if (!strcasecmp(layouts.items[i], "chw")) return IG_OK;
    return ig_fail(IG_UNSUPPORTED, "there is no layout '%s': the only one is chw", entry);
}

static ig_status parse_formats(ig_arena *arena, const char *formats, type_list *types) {
    if (!formats) return IG_OK;
    ig_text_list entries = ig_split_list(arena, formats);
    for (size_t i = 0; i < entries.count; i++) {
        ig_dtype dtype;
        IG_TRY(parse_entry(arena, entries.items[i], &dtype));
        IG_PUSH(arena, *types, dtype);
    }
    return IG_OK;
}

/* Otherwise the flags only say what the types must be. */
static bool changes_types(const ig_settings *s) {
    return !s->precision.strongly_typed && !s->load_engine;
}

ig_status ig_set_formats(ig_arena *arena, const ig_settings *s, ig_options *options) {
    for (int is_input = 0; is_input < 2; is_input++) {
        side one = side_of(s, is_input);
        type_list types = {0};
        IG_TRY(ig_where(parse_formats(arena, one.formats, &types), "%s", one.flag));
        if (changes_types(s)) IG_TRY(one.set_types(options, types.count, types.items));
    }
    return IG_OK;
}

static ig_status check_side(const ig_job *job, const side *one) {
    type_list types = {0};
    size_t count = one->count(job->engine), unlike = 0;
    IG_TRY(parse_formats(job->arena, one->formats, &types));
    if (types.count > 1 && types.count != count)
        return ig_fail(IG_BAD_ARGUMENT, "%zu formats are given, expected 1 or %zu", types.count,
                       count);
    for (size_t i = 0; types.count && i < count; i++) {
        const ig_port *port = one->port(job->engine, i);
        ig_dtype wanted = types.items[i % types.count], found = ig_port_dtype(port);
        if (wanted == IG_UNDEFINED || wanted == found) continue;
        if (types.count > 1 || ig_is_float(wanted) == ig_is_float(found) || ++unlike == count)
            return ig_fail(IG_UNSUPPORTED, "'%s' is %s in the %s, and cannot be bound as '%s'",
                           ig_port_name(port), ig_precision_name(found),
                           job->settings->load_engine ? "engine" : "strongly typed model",
                           ig_precision_name(wanted));
    }
    return IG_OK;
}

static void print_scales(const ig_engine *engine, const side *one) {
    for (size_t i = 0; i < one->count(engine); i++) {
        const ig_port *port = one->port(engine, i);
        if (ig_port_scale(port) > 0)
            ig_info("Binding '%s' is int8, in steps of %.9g", ig_port_name(port),
                    (double)ig_port_scale(port));
    }
}

ig_status ig_check_formats(const ig_job *job) {
    for (int is_input = 1; is_input >= 0; is_input--) {
        side one = side_of(job->settings, is_input);
        if (!changes_types(job->settings)) IG_TRY(ig_where(check_side(job, &one), "%s", one.flag));
        print_scales(job->engine, &one);
    }
    return IG_OK;
}
