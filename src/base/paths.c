/* Taking paths apart and comparing them, by the conventions of this system. */
#include <ctype.h>
#include <string.h>

#include "base/conventions.h"
#include "base/os.h"

static bool is_separator(char c) {
    return c && strchr(ig_conventions.separators, c);
}

/* 2 if the path starts as "C:" does, or else 0. */
static size_t drive_length(const char *path) {
    return ig_conventions.has_drives && isalpha((unsigned char)path[0]) && path[1] == ':' ? 2 : 0;
}

bool ig_starts_with_drive(const char *path) {
    size_t drive = drive_length(path);
    return drive && is_separator(path[drive]);
}

const char *ig_name_of(const char *path) {
    const char *name = path + drive_length(path);
    for (const char *at = name; *at; at++)
        if (is_separator(*at)) name = at + 1;
    return name;
}

const char *ig_folder_of(ig_arena *arena, const char *path) {
    size_t drive = drive_length(path), length = (size_t)(ig_name_of(path) - path);
    if (length == drive) return ig_format(arena, "%.*s.", (int)drive, path);
    bool is_root = length == drive + 1;
    return ig_text(arena, path, is_root ? length : length - 1);
}

bool ig_is_same_file(const char *a, const char *b) {
    ig_file_facts first, second;
    return ig_examine_file(a, &first) && ig_examine_file(b, &second) &&
           first.volume == second.volume && first.number == second.number;
}
