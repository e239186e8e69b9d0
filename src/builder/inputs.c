/* What a build expects of its inputs' shapes. */
#include "base/spelling.h"
#include "builder/builder.h"

int64_t ig_usual_size(int rank, int axis) {
    if (axis == 0) return 1;
    return rank <= 3 ? 128 : rank == 4 ? 224 : 32;
}

static ig_status check_hint(ig_arena *arena, const ig_value *input, const ig_shape_hint *hint) {
    const ig_type *type = &input->fact.type;
    bool fits = type->rank == hint->rank || type->rank == IG_UNKNOWN_RANK;
    for (int i = 0; fits && i < type->rank; i++)
        fits = !ig_dim_differs(type->dim[i], ig_dim_of(hint->dim[i]));
    if (fits) return IG_OK;
    return ig_fail(IG_BAD_ARGUMENT, "shape %s does not fit input '%s', which is %s",
                   IG_SHAPE_TEXT(hint), input->name, ig_type_text(arena, type));
}

static ig_status check_order(const char *input, const ig_shape_hint *low,
                             const ig_shape_hint *high) {
    for (int i = 0; i < low->rank && i < high->rank; i++)
        if (low->dim[i] > high->dim[i])
            return ig_fail(IG_BAD_ARGUMENT,
                           "the shapes for input '%s' must go min <= opt <= max, but %s is larger "
                           "than %s",
                           input, IG_SHAPE_TEXT(low), IG_SHAPE_TEXT(high));
    return IG_OK;
}

/* For an integer scalar or vector that holds sizes, trtexec's "shape" is its values. */
static bool gives_values(const ig_type *type, const ig_shape_hint *hint) {
    if (!ig_is_integer(type->dtype)) return false;
    if (type->rank == 0) return hint->rank == 1;
    return type->rank == 1 && ig_dim_is_const(type->dim[0]) && type->dim[0].value == hint->rank;
}

static ig_status check_hints(const ig_settings *settings, int profile, ig_arena *arena,
                             const ig_value *input) {
    const ig_shape_hint *hints[IG_SHAPE_ROLES];
    for (int role = 0; role < IG_SHAPE_ROLES; role++) {
        hints[role] = ig_find_shape(settings, profile, input->name, (ig_shape_role)role);
        if (!hints[role] || gives_values(&input->fact.type, hints[role])) return IG_OK;
        IG_TRY(check_hint(arena, input, hints[role]));
        if (role) IG_TRY(check_order(input->name, hints[role - 1], hints[role]));
    }
    return IG_OK;
}

static ig_status check_name(const ig_graph *g, const ig_shape_hint *hint) {
    for (size_t i = 0; i < g->inputs.count; i++)
        if (ig_hint_matches(hint, g->inputs.items[i]->name)) return IG_OK;
    const char *names = "";
    ig_guess guess = {.typed = hint->input};
    for (size_t i = 0; i < g->inputs.count; i++) {
        names = ig_format(g->arena, "%s%s'%s'", names, i ? ", " : "", g->inputs.items[i]->name);
        ig_consider_name(&guess, g->inputs.items[i]->name);
    }
    return ig_fail(IG_BAD_ARGUMENT, "a shape is given for '%s', but the model's inputs are %s%s",
                   hint->input, *names ? names : "none", ig_suggestion(g->arena, &guess));
}

ig_status ig_check_profiles(const ig_settings *settings, const ig_graph *g) {
    for (size_t i = 0; i < settings->shapes.count; i++)
        IG_TRY(check_name(g, &settings->shapes.items[i]));
    for (int profile = 0; profile <= settings->last_profile; profile++) {
        ig_status status = IG_OK;
        for (size_t i = 0; i < g->inputs.count && !status; i++)
            status = check_hints(settings, profile, g->arena, g->inputs.items[i]);
        IG_TRY(settings->last_profile ? ig_where(status, "profile %d", profile) : status);
    }
    return IG_OK;
}

void ig_estimate_inputs(const ig_settings *settings, int profile, ig_shape_role role,
                        const ig_graph *g) {
    for (size_t i = 0; i < g->inputs.count; i++) {
        const ig_type *type = &g->inputs.items[i]->fact.type;
        for (int axis = 0; axis < type->rank; axis++)
            ig_dim_set_estimate(type->dim[axis], ig_usual_size(type->rank, axis));
    }
    for (size_t i = 0; i < g->inputs.count; i++) {
        const ig_type *type = &g->inputs.items[i]->fact.type;
        const ig_shape_hint *hint =
            ig_find_shape(settings, profile, g->inputs.items[i]->name, role);
        for (int axis = 0; hint && axis < type->rank; axis++)
            ig_dim_set_estimate(type->dim[axis], hint->dim[axis]);
    }
}
