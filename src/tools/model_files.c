/* Finds the files that a model's tensors name. */
#include "tools/model_files.h"

#include "onnx/tensors.h"

typedef struct search {
    ig_arena *arena;
    const char *folder, *path;
    bool found;
} search;

static ig_status look_at_tensor(void *argument, ig_bytes proto) {
    search *s = argument;
    if (s->found || !ig_is_external(proto)) return IG_OK;
    ig_bytes named = ig_external_entry(proto, "location");
    const char *location = ig_text(s->arena, named.data, named.size);
    s->found = ig_is_same_file(ig_format(s->arena, "%s/%s", s->folder, location), s->path);
    return IG_OK;
}

static ig_status look_at_model(search *s, const char *model) {
    ig_bytes file;
    IG_TRY(ig_map_file(s->arena, model, &file));
    IG_TRY(ig_check_model_file(file));
    ig_writer unused = {.arena = s->arena};
    return ig_rewrite_tensors(&unused, file, IG_MODEL_PROTO, look_at_tensor, s);
}

bool ig_is_external_data(ig_arena *arena, const char *model, const char *path) {
    search s = {arena, ig_folder_of(arena, model), .path = path};
    if (!ig_is_missing(path)) ig_status_free(look_at_model(&s, model));
    return s.found;
}
