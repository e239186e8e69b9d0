/* The grammars of flags' values. */
#include "settings.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static ig_status unexpected(const char *found, const char *expected) {
    return ig_fail(IG_BAD_ARGUMENT, "found '%s', expected %s", found, expected);
}

ig_status ig_parse_bool(const char *text, bool *value) {
    static const char *const words[] = {"false", "true", "0", "1", "off", "on", "no", "yes"};
    for (size_t i = 0; i < IG_COUNT_OF(words); i++) {
        *value = i % 2;
        if (strcasecmp(text, words[i]) == 0) return IG_OK;
    }
    return unexpected(text, "true or false");
}

ig_status ig_parse_number(const char *text, double min, double max, double *value) {
    char *end;
    *value = strtod(text, &end);
    if (end == text || *end || isnan(*value)) return unexpected(text, "a number");
    if (*value >= min && *value <= max) return IG_OK;
    return ig_fail(IG_BAD_ARGUMENT, "found %s, expected %.10g to %.10g", text, min, max);
}

ig_status ig_parse_int(const char *text, double min, double max, int *value) {
    double number;
    IG_TRY(ig_parse_number(text, min, max, &number));
    *value = (int)number;
    return *value == number ? IG_OK : unexpected(text, "a whole number");
}

ig_status ig_parse_path(ig_arena *arena, const char *text, const char **path) {
    if (!*text) return unexpected(text, "a path");
    const char *home = getenv("HOME");
    *path = home && strncmp(text, "~/", 2) == 0 ? ig_format(arena, "%s%s", home, text + 1) : text;
    return IG_OK;
}

/* Copies the text up to the next comma, and steps past it; to NULL after the last item. */
static char *next_item(ig_arena *arena, const char **rest) {
    size_t length = strcspn(*rest, ",");
    char *item = ig_text(arena, *rest, length);
    *rest = (*rest)[length] ? *rest + length + 1 : NULL;
    return item;
}

ig_status ig_parse_numbers(ig_arena *arena, const char *text, double min, double max,
                           ig_number_list *list) {
    while (text) {
        double number;
        IG_TRY(ig_parse_number(next_item(arena, &text), min, max, &number));
        IG_PUSH(arena, *list, number);
    }
    return IG_OK;
}

/* `name:value` splits at its last colon, and `'name':value` after its closing quote. */
static ig_status split_item(char *item, const char **name, const char **value) {
    bool quoted = item[0] == '\'';
    char *end = quoted ? strstr(item + 1, "':") : strrchr(item, ':');
    if (!end || end == item + quoted) return unexpected(item, "name:value or 'name':value");
    *end = '\0';
    *name = item + quoted;
    *value = end + 1 + quoted;
    return IG_OK;
}

static ig_status parse_shape(const char *text, ig_shape *shape) {
    if (!*text || strcmp(text, "scalar") == 0) return IG_OK;
    for (const char *at = text;;) {
        char *end;
        errno = 0;
        int64_t size = strtoll(at, &end, 10);
        if (!isdigit((unsigned char)at[*at == '-']) || errno || (*end && *end != 'x'))
            return unexpected(text, "whole numbers joined by x, such as 1x3x224x224");
        if (shape->rank == IG_MAX_RANK)
            return ig_fail(IG_BAD_ARGUMENT, "'%s' has more than %d axes", text, IG_MAX_RANK);
        shape->dim[shape->rank++] = size;
        if (!*end) return IG_OK;
        at = end + 1;
    }
}

ig_status ig_parse_pairs(ig_arena *arena, const char *text, ig_named_list *list) {
    while (text) {
        ig_named named = {0};
        IG_TRY(split_item(next_item(arena, &text), &named.name, &named.text));
        IG_PUSH(arena, *list, named);
    }
    return IG_OK;
}

ig_status ig_parse_shapes(ig_arena *arena, const char *text, ig_named_list *list) {
    size_t first = list->count;
    IG_TRY(ig_parse_pairs(arena, text, list));
    for (size_t i = first; i < list->count; i++)
        IG_TRY(parse_shape(list->items[i].text, &list->items[i].shape));
    return IG_OK;
}

ig_status ig_parse_files(ig_arena *arena, const char *text, ig_named_list *list) {
    size_t first = list->count;
    IG_TRY(ig_parse_pairs(arena, text, list));
    for (size_t i = first; i < list->count; i++)
        IG_TRY(ig_parse_path(arena, list->items[i].text, &list->items[i].path));
    return IG_OK;
}

bool ig_name_matches(const char *pattern, const char *name) {
    const char *star = strchr(pattern, '*');
    if (!star) return strcmp(pattern, name) == 0;
    size_t head = (size_t)(star - pattern), tail = strlen(star + 1), length = strlen(name);
    return length >= head + tail && strncmp(pattern, name, head) == 0 &&
           strcmp(star + 1, name + length - tail) == 0;
}

const ig_named *ig_find_named(const ig_named_list *list, const char *name) {
    const ig_named *match = NULL;
    for (size_t i = list->count; i-- > 0;) {
        if (strcmp(list->items[i].name, name) == 0) return &list->items[i];
        if (!match && ig_name_matches(list->items[i].name, name)) match = &list->items[i];
    }
    return match;
}

const char *ig_join_dims(ig_arena *arena, int rank, const int64_t *dims, char separator) {
    const char *text = rank ? ig_format(arena, "%" PRId64, dims[0]) : "";
    for (int axis = 1; axis < rank; axis++)
        text = ig_format(arena, "%s%c%" PRId64, text, separator, dims[axis]);
    return text;
}
