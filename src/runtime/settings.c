/* Build settings, and their message in an engine file. A field keeps its number for good. */
#include "runtime/settings.h"

#include <string.h>

#include "onnx/wire.h"

enum {
    LEVEL = 1,
    REFERENCE = 2,
    DEVICE = 3,
    TF32 = 4,
    PRECISION = 5,
    TARGET = 6,
    WORKSPACE = 7,
    PROFILE = 8
};
enum { PROFILE_SHAPE = 1 };
enum { SHAPE_INPUT = 1, SHAPE_ROLE = 2, SHAPE_DIM = 3 };

bool ig_hint_matches(const ig_shape_hint *hint, const char *input) {
    return ig_name_matches(hint->input, input);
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

/* ---- Writing ---- */

static void write_shape(ig_writer *w, const ig_shape_hint *hint) {
    size_t begun = ig_begin_message(w, PROFILE_SHAPE);
    ig_write_text(w, SHAPE_INPUT, hint->input);
    ig_write_int(w, SHAPE_ROLE, hint->role);
    for (int i = 0; i < hint->rank; i++) ig_write_int(w, SHAPE_DIM, hint->dim[i]);
    ig_end_message(w, begun);
}

static void write_profiles(ig_writer *w, const ig_settings *settings) {
    size_t next = 0;
    for (int profile = 0; profile <= settings->last_profile; profile++) {
        size_t begun = ig_begin_message(w, PROFILE);
        while (next < settings->shapes.count && settings->shapes.items[next].profile == profile)
            write_shape(w, &settings->shapes.items[next++]);
        ig_end_message(w, begun);
    }
}

ig_bytes ig_encode_settings(ig_arena *arena, const ig_settings *settings) {
    ig_writer w = {.arena = arena};
    ig_write_int(&w, LEVEL, settings->level);
    ig_write_int(&w, REFERENCE, settings->reference);
    ig_write_int(&w, DEVICE, settings->device);
    ig_write_int(&w, TF32, settings->tf32);
    ig_write_bytes(&w, PRECISION, ig_encode_precision(arena, &settings->precision));
    for (size_t i = 0; i < settings->targets.count; i++)
        ig_write_text(&w, TARGET, settings->targets.items[i]);
    if (settings->limits_workspace) ig_write_int(&w, WORKSPACE, (int64_t)settings->workspace);
    write_profiles(&w, settings);
    return ig_written(&w);
}

/* ---- Reading ---- */

static bool read_shape(ig_arena *arena, ig_bytes message, ig_settings *settings) {
    int64_t role = ig_int_field(message, SHAPE_ROLE);
    if (role < 0 || role >= IG_SHAPE_ROLES) return false;
    ig_shape_hint hint = {.input = ig_text_field(arena, message, SHAPE_INPUT),
                          .profile = settings->last_profile,
                          .role = (ig_shape_role)role};
    ig_scalars dims = ig_scalars_of(message, SHAPE_DIM, IG_WIRE_VARINT);
    while (ig_next_scalar(&dims)) {
        if (hint.rank == IG_MAX_RANK || dims.value > IG_MAX_ELEMENTS) return false;
        hint.dim[hint.rank++] = (int64_t)dims.value;
    }
    IG_PUSH(arena, settings->shapes, hint);
    return true;
}

static bool read_profiles(ig_arena *arena, ig_bytes message, ig_settings *settings) {
    int count = 0;
    for (ig_field profile = ig_fields(message, PROFILE); ig_next_field(&profile);) {
        if (count == IG_MOST_PROFILES) return false;
        settings->last_profile = count++;
        for (ig_field shape = ig_fields(profile.bytes, PROFILE_SHAPE); ig_next_field(&shape);)
            if (!read_shape(arena, shape.bytes, settings)) return false;
    }
    return true;
}

static bool read_number(int64_t found, int least, int most, int *number) {
    if (found < least || found > most) return false;
    *number = (int)found;
    return true;
}

static bool read_field(ig_arena *arena, const ig_field *field, ig_settings *settings) {
    int64_t number = (int64_t)field->value;
    switch (field->number) {
    case LEVEL: return read_number(number, 0, IG_HIGHEST_LEVEL, &settings->level);
    case DEVICE: return read_number(number, IG_FASTEST_DEVICE, INT32_MAX, &settings->device);
    case PRECISION: return ig_decode_precision(arena, field->bytes, &settings->precision);
    case REFERENCE: settings->reference = number != 0; break;
    case TF32: settings->tf32 = number != 0; break;
    case TARGET:
        IG_PUSH(arena, settings->targets, ig_text(arena, field->bytes.data, field->bytes.size));
        break;
    case WORKSPACE:
        settings->limits_workspace = true;
        settings->workspace = (size_t)number;
        break;
    default: break;
    }
    return true;
}

ig_status ig_decode_settings(ig_arena *arena, ig_bytes bytes, ig_settings *settings) {
    *settings = (ig_settings){.device = IG_ANY_DEVICE, .tf32 = true};
    ig_field field = ig_fields(bytes, 0);
    bool valid = read_profiles(arena, bytes, settings);
    while (valid && ig_next_field(&field)) valid = read_field(arena, &field, settings);
    if (valid && !field.rest.size) return IG_OK;
    return ig_fail(IG_BAD_ENGINE, "its build options are malformed");
}
