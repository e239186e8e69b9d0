/* Checks the files that a run will write, before it spends time on a build. */
#include "command.h"

#include "tools/model_files.h"

#include <string.h>

typedef struct file {
    const char *noun; /* for one that is read */
    const char *flag; /* for one that is written */
    const char *path;
    bool is_model;
} file;

typedef IG_LIST(file) file_list;

/* Many may write to /dev/null or /dev/stdout. */
static bool would_overwrite(ig_arena *arena, const char *written, const char *other) {
    ig_file_facts facts;
    if (ig_examine_file(written, &facts))
        return facts.is_regular && ig_is_same_file(written, other);
    return !strcmp(ig_name_of(written), ig_name_of(other)) &&
           ig_is_same_file(ig_folder_of(arena, written), ig_folder_of(arena, other));
}

static void add_files(ig_arena *arena, file kind, const ig_named_list *list, file_list *files) {
    for (size_t i = 0; i < list->count; i++) {
        kind.path = list->items[i].path;
        IG_PUSH(arena, *files, kind);
    }
}

/* Those that are read come first. */
static file_list list_files(ig_arena *arena, const ig_settings *s) {
    const file single[] = {
        {"the model", .path = s->onnx, .is_model = true},
        {"the model", .path = s->refit_from, .is_model = true},
        {"the engine", .path = s->load_engine},
        {"the timing cache", .path = s->timing_cache},
        {"the calibration cache", .path = s->precision.cache},
        {.flag = "--saveEngine", s->save_engine},
        {.flag = "--exportOutput", s->export_output},
        {.flag = "--exportTimes", s->export_times},
        {.flag = "--exportProfile", s->export_profile},
        {.flag = "--exportLayerInfo", s->export_layers},
        {.flag = "--exportReport", s->export_report},
    };
    file_list files = {0};
    add_files(arena, (file){.noun = "the input"}, &s->inputs, &files);
    add_files(arena, (file){.noun = "the reference output"}, &s->accuracy.outputs, &files);
    for (size_t i = 0; i < IG_COUNT_OF(single); i++)
        if (single[i].path) IG_PUSH(arena, files, single[i]);
    add_files(arena, (file){.flag = "--saveDebugTensors"}, &s->debug.files, &files);
    return files;
}

static bool is_folder(ig_arena *arena, const char *path) {
    ig_status status = ig_read_folder(arena, path, &(ig_paths){0});
    bool was_read = !status;
    ig_status_free(status);
    return was_read;
}

static ig_status spare(ig_arena *arena, const file *other, const file *f) {
    if (would_overwrite(arena, f->path, other->path))
        return ig_fail(IG_BAD_ARGUMENT, "%s would overwrite %s %s", f->flag,
                       other->flag ? ig_format(arena, "%s's file", other->flag) : other->noun,
                       other->path);
    if (other->is_model && ig_is_external_data(arena, other->path, f->path))
        return ig_fail(IG_BAD_ARGUMENT, "%s would overwrite the model's external data %s", f->flag,
                       f->path);
    return IG_OK;
}

static ig_status check_written(ig_arena *arena, const file *first, const file *f) {
    const char *folder = ig_folder_of(arena, f->path);
    if (ig_is_missing(folder))
        return ig_fail(IG_IO_ERROR, "%s: cannot write %s: there is no folder %s", f->flag, f->path,
                       folder);
    if (is_folder(arena, f->path))
        return ig_fail(IG_IO_ERROR, "%s: cannot write %s: it is a folder", f->flag, f->path);
    for (const file *other = first; other < f; other++) IG_TRY(spare(arena, other, f));
    return IG_OK;
}

ig_status ig_check_files(ig_arena *arena, const ig_settings *settings) {
    file_list files = list_files(arena, settings);
    for (const file *f = files.items; f < files.items + files.count; f++)
        if (f->flag) IG_TRY(check_written(arena, files.items, f));
    return IG_OK;
}
