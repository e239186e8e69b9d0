/* Finds external data, and keeps a model from reading files outside its folder. */
#include "onnx/external.h"

#include "base/os.h"
#include "graph/op.h"
#include "onnx/tensors.h"

#include <inttypes.h>
#include <string.h>

static bool stays_inside_folder(const char *location) {
    if (strspn(location, "/\\")) return false;
    while (*location) {
        size_t length = strcspn(location, "/\\");
        if (ig_bytes_are((ig_bytes){location, length}, "..")) return false;
        location += length + (location[length] != '\0');
    }
    return true;
}

/* Both paths are real. */
static bool lies_within(ig_arena *arena, const char *path, const char *folder) {
    for (const char *above = ig_folder_of(arena, path); strlen(above) < strlen(path);) {
        if (!strcmp(above, folder)) return true;
        path = above;
        above = ig_folder_of(arena, path);
    }
    return false;
}

/* A model hub's cache links each file below X/snapshots to one in X/blobs. */
static bool is_hub_blob(ig_arena *arena, const char *file, const char *folder) {
    const char *store = ig_folder_of(arena, file), *snapshots;
    if (strcmp(ig_name_of(store), "blobs") != 0) return false;
    snapshots = ig_real_path(arena, ig_format(arena, "%s/snapshots", ig_folder_of(arena, store)));
    return snapshots && lies_within(arena, folder, snapshots);
}

/* An archive can hold a link to any of the user's files. Opening reports what does not exist. */
static bool link_is_allowed(const ig_external_files *from, const char *path) {
    ig_arena *arena = from->arena;
    const char *file = ig_real_path(arena, path);
    const char *folder = ig_real_path(arena, ig_folder_of(arena, from->path));
    if (!file || !folder || !strcmp(file, folder)) return true;
    if (lies_within(arena, file, folder) || is_hub_blob(arena, file, folder)) return true;
    const char *model = *ig_name_of(from->path) ? ig_real_path(arena, from->path) : NULL;
    return model && lies_within(arena, file, ig_folder_of(arena, model));
}

static ig_status map_external_file(ig_external_files *from, const char *location,
                                   ig_bytes *contents) {
    ig_bytes *file = ig_map_find(&from->mapped, location);
    if (!file) {
        if (!stays_inside_folder(location))
            return IG_INVALID("external data '%s' is outside the model's folder", location);
        if (!from->path)
            return IG_INVALID("its data is in the external file '%s', but the model was given "
                              "with no folder to find that in",
                              location);
        file = IG_NEW(from->arena, ig_bytes, 1);
        const char *path =
            ig_format(from->arena, "%s/%s", ig_folder_of(from->arena, from->path), location);
        if (!link_is_allowed(from, path))
            return IG_INVALID("external data '%s' is a link to a file outside the model's folder",
                              location);
        IG_TRY(ig_where(ig_map_file(from->arena, path, file), "external data"));
        ig_map_set(from->arena, &from->mapped, location, file);
    }
    *contents = *file;
    return IG_OK;
}

/* Leaves `*value` alone if the tensor has no such entry. */
static ig_status read_external_number(ig_bytes proto, const char *key, uint64_t *value) {
    ig_bytes text = ig_external_entry(proto, key);
    if (!text.size || ig_parse_size(text, value)) return IG_OK;
    return IG_INVALID("the %s of its external data is not a number of bytes", key);
}

ig_status ig_find_external_data(ig_external_files *from, ig_bytes proto, size_t size,
                                ig_bytes *data) {
    ig_bytes named = ig_external_entry(proto, "location");
    if (!named.size || memchr(named.data, '\0', named.size))
        return IG_INVALID("its external data has no valid location");
    const char *location = ig_text(from->arena, named.data, named.size);
    uint64_t offset = 0, length = 0;
    IG_TRY(read_external_number(proto, "offset", &offset));
    IG_TRY(read_external_number(proto, "length", &length));
    if (length && length != size)
        return IG_INVALID("its external data is %" PRIu64 " bytes long, but its shape needs %zu",
                          length, size);
    if (!size) return IG_OK;
    ig_bytes file = {0};
    IG_TRY(map_external_file(from, location, &file));
    if (offset > file.size || size > file.size - offset) {
        /* Weights can begin with any bytes, so only a file of a pointer's size is named. */
        const char *what = file.size < IG_BLOB_BYTES ? ig_identify_other_format(file) : NULL;
        return IG_INVALID("it needs %zu bytes at offset %" PRIu64 " of '%s', which has only %zu; "
                          "the file may be %s",
                          size, offset, location, file.size, what ? what : "truncated");
    }
    *data = (ig_bytes){(const char *)file.data + offset, size};
    return IG_OK;
}
