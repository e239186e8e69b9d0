/* Build settings. They are stored as records of 64-bit words: a tag, the number of words that
 * follow, and those words. A reader skips the tags that it does not know. */
#include "runtime/settings.h"

#include <string.h>

enum {
    TAG_LEVEL = 1,
    TAG_REFERENCE = 2,
    TAG_SHAPE = 3, /* role, rank, the dimensions, then the name, padded with zeros */
    TAG_DEVICE = 4,
    TAG_PRECISION = 5, /* a size in bytes, and a message of that size */
    TAG_TF32 = 6,
    TAG_TARGET = 7,  /* its name, padded with zeros */
    TAG_PROFILE = 8, /* empty: the shapes that follow are of the next profile */
    TAG_WORKSPACE = 9
};

bool ig_hint_matches(const ig_shape_hint *hint, const char *input) {
    return ig_pattern_matches((ig_string){hint->input, strlen(hint->input)}, input);
}

/* An exact name wins over a pattern, and a later hint over an earlier. */
static const ig_shape_hint *given_shape(const ig_settings *settings, int profile, const char *input,
                                        ig_shape_role role) {
    const ig_shape_hint *pattern = NULL;
    for (size_t i = settings->shapes.count; i-- > 0;) {
        const ig_shape_hint *hint = &settings->shapes.items[i];
        if (hint->profile != profile || hint->role != role) continue;
        if (!strcmp(hint->input, input)) return hint;
        if (!pattern && ig_hint_matches(hint, input)) pattern = hint;
    }
    return pattern;
}

const ig_shape_hint *ig_find_shape(const ig_settings *settings, int profile, const char *input,
                                   ig_shape_role role) {
    const ig_shape_role order[] = {role, IG_SHAPE_OPT, IG_SHAPE_MAX, IG_SHAPE_MIN};
    const ig_shape_hint *hint = NULL;
    for (size_t i = 0; !hint && i < IG_COUNT_OF(order); i++)
        hint = given_shape(settings, profile, input, order[i]);
    return hint;
}

typedef IG_LIST(int64_t) word_list;

/* Returns the record's words, zeroed. */
static int64_t *add_record(ig_arena *arena, word_list *words, int64_t tag, size_t count) {
    IG_PUSH(arena, *words, tag);
    IG_PUSH(arena, *words, (int64_t)count);
    for (size_t i = 0; i < count; i++) IG_PUSH(arena, *words, 0);
    return words->items + words->count - count;
}

static void add_message(ig_arena *arena, word_list *words, int64_t tag, ig_bytes message) {
    int64_t *record = add_record(arena, words, tag, 1 + (message.size + 7) / 8);
    record[0] = (int64_t)message.size;
    memcpy(record + 1, message.data, message.size);
}

static void add_shape(ig_arena *arena, word_list *words, const ig_shape_hint *hint) {
    size_t rank = (size_t)hint->rank, length = strlen(hint->input);
    int64_t *record = add_record(arena, words, TAG_SHAPE, 2 + rank + length / 8 + 1);
    record[0] = hint->role;
    record[1] = hint->rank;
    memcpy(record + 2, hint->dim, rank * sizeof *record);
    memcpy(record + 2 + rank, hint->input, length + 1);
}

ig_bytes ig_encode_settings(ig_arena *arena, const ig_settings *settings) {
    word_list words = {0};
    *add_record(arena, &words, TAG_LEVEL, 1) = settings->level;
    *add_record(arena, &words, TAG_REFERENCE, 1) = settings->reference;
    *add_record(arena, &words, TAG_DEVICE, 1) = settings->device;
    add_message(arena, &words, TAG_PRECISION, ig_encode_precision(arena, &settings->precision));
    *add_record(arena, &words, TAG_TF32, 1) = settings->tf32;
    for (size_t i = 0; i < settings->targets.count; i++) {
        const char *target = settings->targets.items[i];
        size_t length = strlen(target);
        memcpy(add_record(arena, &words, TAG_TARGET, length / 8 + 1), target, length + 1);
    }
    if (settings->limits_workspace)
        *add_record(arena, &words, TAG_WORKSPACE, 1) = (int64_t)settings->workspace;
    size_t next = 0;
    for (int profile = 0; profile <= settings->last_profile; profile++) {
        if (profile) add_record(arena, &words, TAG_PROFILE, 0);
        while (next < settings->shapes.count && settings->shapes.items[next].profile == profile)
            add_shape(arena, &words, &settings->shapes.items[next++]);
    }
    return (ig_bytes){words.items, words.count * sizeof(int64_t)};
}

static bool decode_shape(ig_arena *arena, const int64_t *record, int64_t count,
                         ig_settings *settings) {
    if (count < 3) return false;
    int64_t role = record[0], rank = record[1];
    if (role < 0 || role >= IG_SHAPE_ROLES || rank < 0 || rank > ig_min(IG_MAX_RANK, count - 3))
        return false;
    ig_shape_hint hint = {
        .profile = settings->last_profile, .role = (ig_shape_role)role, .rank = (int)rank};
    memcpy(hint.dim, record + 2, (size_t)rank * sizeof *record);
    hint.input = ig_text(arena, record + 2 + rank, (size_t)(count - 2 - rank) * sizeof *record);
    IG_PUSH(arena, settings->shapes, hint);
    return true;
}

static bool decode_number(const int64_t *record, int64_t count, int least, int most, int *number) {
    if (count != 1 || record[0] < least || record[0] > most) return false;
    *number = (int)record[0];
    return true;
}

static bool decode_flag(const int64_t *record, int64_t count, bool *flag) {
    *flag = count == 1 && record[0];
    return count == 1;
}

static bool decode_record(ig_arena *arena, int64_t tag, const int64_t *record, int64_t count,
                          ig_settings *settings) {
    switch (tag) {
    case TAG_LEVEL: return decode_number(record, count, 0, IG_HIGHEST_LEVEL, &settings->level);
    case TAG_REFERENCE: return decode_flag(record, count, &settings->reference);
    case TAG_SHAPE: return decode_shape(arena, record, count, settings);
    case TAG_DEVICE:
        return decode_number(record, count, IG_FASTEST_DEVICE, INT32_MAX, &settings->device);
    case TAG_PRECISION:
        return count > 0 && record[0] >= 0 && record[0] <= 8 * (count - 1) &&
               ig_decode_precision(arena, (ig_bytes){record + 1, (size_t)record[0]},
                                   &settings->precision);
    case TAG_TF32: return decode_flag(record, count, &settings->tf32);
    case TAG_TARGET:
        IG_PUSH(arena, settings->targets, ig_text(arena, record, (size_t)count * sizeof *record));
        return true;
    case TAG_PROFILE: return ++settings->last_profile < IG_MOST_PROFILES;
    case TAG_WORKSPACE:
        settings->limits_workspace = count == 1;
        if (count == 1) settings->workspace = (size_t)record[0];
        return count == 1;
    default: return true;
    }
}

ig_status ig_decode_settings(ig_arena *arena, ig_bytes bytes, ig_settings *settings) {
    const int64_t *words = ig_duplicate(arena, bytes.data, bytes.size);
    *settings = (ig_settings){.device = IG_ANY_DEVICE, .tf32 = true};
    for (int64_t left = (int64_t)(bytes.size / sizeof *words); left;) {
        if (left < 2 || words[1] < 0 || words[1] > left - 2 ||
            !decode_record(arena, words[0], words + 2, words[1], settings))
            return ig_fail(IG_BAD_ENGINE, "its build options are malformed");
        left -= 2 + words[1];
        words += 2 + words[1];
    }
    return IG_OK;
}
