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
    static const char *const words[] = {"false", "true", "0",   "1",       "off",
                                        "on",    "no",   "yes", "disable", "enable"};
    for (size_t i = 0; i < IG_COUNT_OF(words); i++) {
        *value = i % 2;
        if (strcasecmp(text, words[i]) == 0) return IG_OK;
    }
    return unexpected(text, "true or false");
}

static ig_status check_range(const char *text, double min, double max, double value) {
    if (value >= min && value <= max) return IG_OK;
    return ig_fail(IG_BAD_ARGUMENT, "found %s, expected %.10g to %.10g", text, min, max);
}

ig_status ig_parse_number(const char *text, double min, double max, double *value) {
    char *end;
    *value = strtod(text, &end);
    if (end == text || *end || isnan(*value)) return unexpected(text, "a number");
    return check_range(text, min, max, *value);
}

ig_status ig_parse_time(const char *text, double unit_ms, double min, double max, double *value) {
    char *end;
    *value = strtod(text, &end);
    double given_ms = !*end                    ? unit_ms
                      : !strcasecmp(end, "ms") ? 1
                      : !strcasecmp(end, "s")  ? 1e3
                                               : 0;
    if (end == text || !given_ms || isnan(*value))
        return unexpected(text, "a number, which ms or s may follow");
    *value = *value * given_ms / unit_ms;
    return check_range(text, min, max, *value);
}

ig_status ig_parse_int(const char *text, double min, double max, int *value) {
    double number;
    IG_TRY(ig_parse_number(text, min, max, &number));
    *value = (int)number;
    return *value == number ? IG_OK : unexpected(text, "a whole number");
}

ig_status ig_parse_path(ig_arena *arena, const char *text, const char **path) {
    if (!*text) return unexpected(text, "a path");
    const char *home = ig_path_variable(arena, ig_conventions.home_variable);
    *path = home && strncmp(text, "~/", 2) == 0 ? ig_format(arena, "%s%s", home, text + 1) : text;
    return IG_OK;
}

ig_status ig_parse_memory(const char *text, ig_size *size) {
    static const char units[] = "BKMGT";
    char *end;
    double number = strtod(text, &end);
    const char *unit = strchr(units, *end ? toupper((unsigned char)*end) : 'M');
    const char *rest = *end ? end + 1 : end;
    bool ends_well =
        !*rest || (unit != units && (!strcasecmp(rest, "B") || !strcasecmp(rest, "iB")));
    if (end == text || !(number >= 0) || !unit || !ends_well)
        return unexpected(text, "a size such as 512 (in MiB), 64K or 1.5G");
    *size = (ig_size){true, (size_t)fmin(ldexp(number, 10 * (int)(unit - units)), 0x1p62)};
    return IG_OK;
}

ig_text_list ig_split(ig_arena *arena, const char *text, char separator) {
    ig_text_list parts = {0};
    for (const char *end; (end = strchr(text, separator)); text = end + 1)
        IG_PUSH(arena, parts, ig_text(arena, text, (size_t)(end - text)));
    IG_PUSH(arena, parts, text);
    return parts;
}

ig_text_list ig_split_list(ig_arena *arena, const char *text) {
    ig_text_list items = ig_split(arena, text, ',');
    items.count -= !*items.items[items.count - 1];
    return items;
}

ig_status ig_parse_word(ig_arena *arena, const char *text, const char *words, int *position) {
    ig_text_list known = ig_split(arena, words, '|');
    const char *expected = "";
    for (size_t i = 0; i < known.count; i++) {
        *position = (int)i;
        if (!strcasecmp(text, known.items[i])) return IG_OK;
        const char *joint = i == 0 ? "" : i + 1 < known.count ? ", " : " or ";
        expected = ig_format(arena, "%s%s%s", expected, joint, known.items[i]);
    }
    return unexpected(text, expected);
}

ig_status ig_parse_numbers(ig_arena *arena, const char *text, double min, double max,
                           ig_number_list *list) {
    ig_text_list items = ig_split_list(arena, text);
    for (size_t i = 0; i < items.count; i++) {
        double number;
        IG_TRY(ig_parse_number(items.items[i], min, max, &number));
        IG_PUSH(arena, *list, number);
    }
    return IG_OK;
}

/* The last that is not a drive's, as the second of "name:C:\file" is. NULL if there is none. */
static const char *last_colon(const char *item) {
    const char *last = strrchr(item, ':');
    bool is_drive = last && last - item > 2 && last[-2] == ':' && ig_starts_with_drive(last - 1);
    return is_drive ? last - 2 : last;
}

/* `name:value` splits at its last colon, and `'name':value` after its closing quote. */
static ig_status split_item(ig_arena *arena, const char *item, ig_named *named) {
    bool quoted = item[0] == '\'';
    const char *end = quoted ? strstr(item + 1, "':") : last_colon(item);
    if (!end || end == item + quoted) return unexpected(item, "name:value or 'name':value");
    named->name = ig_text(arena, item + quoted, (size_t)(end - item) - quoted);
    named->text = end + 1 + quoted;
    return IG_OK;
}

static ig_status parse_shape(const char *text, ig_shape *shape) {
    if (!*text || strcasecmp(text, "scalar") == 0) return IG_OK;
    for (const char *at = text;;) {
        char *end;
        errno = 0;
        int64_t size = strtoll(at, &end, 10);
        if (!isdigit((unsigned char)at[*at == '-']) || errno || (*end && !strchr("xX", *end)))
            return unexpected(text, "whole numbers joined by x, such as 1x3x224x224");
        if (shape->rank == IG_MAX_RANK)
            return ig_fail(IG_BAD_ARGUMENT, "'%s' has more than %d axes", text, IG_MAX_RANK);
        shape->dim[shape->rank++] = size;
        if (!*end) return IG_OK;
        at = end + 1;
    }
}

ig_status ig_parse_pairs(ig_arena *arena, const char *text, ig_named_list *list) {
    ig_text_list items = ig_split_list(arena, text);
    for (size_t i = 0; i < items.count; i++) {
        ig_named named = {0};
        IG_TRY(split_item(arena, items.items[i], &named));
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

ig_named_list ig_items_of_group(ig_arena *arena, const ig_named_list *list, int group) {
    ig_named_list items = {0};
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].group == group) IG_PUSH(arena, items, list->items[i]);
    return items;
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
