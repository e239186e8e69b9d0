/* Finds and runs folders in ONNX's test layout. */
#include "tools/test_case.h"

#include "tools/handles.h"
#include "tools/values.h"

#include <stdlib.h>
#include <string.h>

static bool exists(const char *path) {
    return ig_examine_file(path, &(ig_file_facts){0});
}

static int by_name(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

ig_status ig_list_folder(ig_arena *arena, const char *path, const char *prefix, ig_paths *entries) {
    ig_paths names = {0};
    IG_TRY(ig_read_folder(arena, path, &names));
    const char *slash = *ig_name_of(path) ? "/" : "";
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        if (name[0] != '.' && strncmp(name, prefix, strlen(prefix)) == 0)
            IG_PUSH(arena, *entries, ig_format(arena, "%s%s%s", path, slash, name));
    }
    if (entries->count) qsort(entries->items, entries->count, sizeof(const char *), by_name);
    return IG_OK;
}

const char *ig_case_model(ig_arena *arena, const char *folder) {
    return ig_format(arena, "%s/model.onnx", folder);
}

/* A case that has lost its model still counts, so that it fails rather than goes unnoticed. */
static bool is_case(ig_arena *arena, const char *folder) {
    return exists(ig_case_model(arena, folder)) ||
           exists(ig_format(arena, "%s/test_data_set_0", folder));
}

ig_status ig_find_cases(ig_arena *arena, const char *folder, ig_paths *cases) {
    ig_paths entries = {0};
    IG_TRY(ig_list_folder(arena, folder, "", &entries));
    if (is_case(arena, folder)) {
        IG_PUSH(arena, *cases, folder);
        return IG_OK;
    }
    size_t before = cases->count;
    for (size_t i = 0; i < entries.count; i++)
        if (is_case(arena, entries.items[i])) IG_PUSH(arena, *cases, entries.items[i]);
    if (cases->count > before) return IG_OK;
    return ig_fail(IG_BAD_ARGUMENT, "there is no model.onnx in %s or in its folders", folder);
}

typedef struct data_set {
    ig_arena *arena;
    const ig_engine *engine;
    ig_context *context;
    const char *folder;
} data_set;

/* The engine's inputs or its outputs. */
typedef struct side {
    const char *name;
    size_t count;
    const ig_port *(*port)(const ig_engine *, size_t);
} side;

static const char *file_of(const data_set *set, const side *s, size_t index) {
    return ig_format(set->arena, "%s/%s_%zu.pb", set->folder, s->name, index);
}

/* A file belongs to the port that it names, or else to the one at its position. */
static size_t owner_of(const data_set *set, const side *s, const char *name, size_t position) {
    if (strcmp(ig_port_name(s->port(set->engine, position)), name) == 0) return position;
    for (size_t i = 0; i < s->count; i++)
        if (strcmp(ig_port_name(s->port(set->engine, i)), name) == 0) return i;
    return position;
}

/* Gives each port its value, or NULL. */
static ig_status read_side(const data_set *set, const side *s, const ig_tensor **values) {
    for (size_t i = 0; i < s->count; i++) {
        const char *path = file_of(set, s, i), *name;
        if (!exists(path)) continue;
        const ig_tensor *value;
        IG_TRY(ig_read_pb_file(set->arena, path, s->port(set->engine, i), &name, &value));
        values[owner_of(set, s, name, i)] = value;
    }
    if (!exists(file_of(set, s, s->count))) return IG_OK;
    return ig_fail(IG_BAD_ARGUMENT, "there are more %s files than the model's %zu", s->name,
                   s->count);
}

static ig_status bind_inputs(const data_set *set) {
    side inputs = {"input", ig_engine_input_count(set->engine), ig_engine_input};
    const ig_tensor **values = IG_NEW(set->arena, const ig_tensor *, inputs.count);
    IG_TRY(read_side(set, &inputs, values));
    for (size_t i = 0; i < inputs.count; i++) {
        const ig_port *port = ig_engine_input(set->engine, i);
        if (!values[i] && !ig_port_is_optional(port))
            return ig_fail(IG_BAD_ARGUMENT, "no file holds input '%s'", ig_port_name(port));
        IG_TRY(values[i] ? ig_bind_input(set->context, i, values[i])
                         : ig_context_unset_input(set->context, i));
    }
    return IG_OK;
}

static ig_status compare_outputs(const data_set *set, ig_tolerance tolerance, double *worst) {
    side outputs = {"output", ig_engine_output_count(set->engine), ig_engine_output};
    const ig_tensor **expected = IG_NEW(set->arena, const ig_tensor *, outputs.count);
    IG_TRY(read_side(set, &outputs, expected));
    for (size_t i = 0; i < outputs.count; i++) {
        const char *name = ig_port_name(ig_engine_output(set->engine, i));
        if (!expected[i]) return ig_fail(IG_BAD_ARGUMENT, "no file holds output '%s'", name);
        const ig_tensor *actual = ig_context_output(set->context, i);
        IG_TRY(ig_where(ig_compare_values(actual, expected[i], tolerance, worst), "output '%s'",
                        name));
    }
    return IG_OK;
}

ig_status ig_run_case(ig_arena *arena, const ig_engine *engine, const char *folder,
                      ig_tolerance tolerance, ig_case_result *result) {
    ig_paths folders = {0};
    IG_TRY(ig_list_folder(arena, folder, "test_data_set", &folders));
    if (!folders.count) return ig_fail(IG_BAD_ARGUMENT, "there is no test_data_set folder");
    ig_context **context = ig_context_slot(arena);
    IG_TRY(ig_context_create(engine, context));
    for (size_t i = 0; i < folders.count; i++) {
        data_set set = {arena, engine, *context, folders.items[i]};
        ig_status status = bind_inputs(&set);
        if (!status) status = ig_context_run(*context);
        if (!status) status = compare_outputs(&set, tolerance, &result->worst);
        if (status) return ig_where(status, "%s", ig_name_of(set.folder));
    }
    result->data_sets = folders.count;
    return IG_OK;
}
