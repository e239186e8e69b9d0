/* The optimization profiles: the shapes that an engine is tuned for. */
#include "command.h"
#include "console.h"

#include <ingot/tuning.h>

static const char *const role_names[IG_SHAPE_ROLES] = {"min", "opt", "max"};

static const char *shape_text(ig_arena *arena, const ig_shape *shape) {
    return ig_join_dims(arena, shape->rank, shape->dim, 'x');
}

void ig_print_build_shapes(ig_arena *arena, const ig_settings *s) {
    for (int role = 0; role < IG_SHAPE_ROLES; role++) {
        for (size_t i = 0; i < s->profile[role].count; i++) {
            const ig_named *item = &s->profile[role].items[i];
            ig_info("Input build shape (profile %d, %s): %s=%s", item->group, role_names[role],
                    item->name, shape_text(arena, &item->shape));
        }
    }
}

typedef struct profile {
    ig_arena *arena;
    ig_options *options;
    ig_named_list given[IG_SHAPE_ROLES];
    const ig_named_list *run_shapes;
    ig_map done;    /* the inputs that have their shapes */
    ig_map *warned; /* what has been said, in any profile */
} profile;

static void warn_of_borrowing(const profile *p, const char *name, const char *missing) {
    const char *text = ig_format(
        p->arena, "Input '%s' has no %s shape, and takes the nearest that it has", name, missing);
    if (!ig_map_find(p->warned, text)) ig_warn("%s", text);
    ig_map_set(p->arena, p->warned, text, p->warned);
}

static void gather_shapes(ig_arena *arena, const ig_settings *s, int number, ig_named_list *given) {
    for (int role = 0; role < IG_SHAPE_ROLES; role++)
        given[role] = ig_items_of_group(arena, &s->profile[role], number);
}

/* A missing shape is taken from its neighbours, as in trtexec. NULL if the input has none. */
static const ig_named *nearest_shape(const ig_named_list *given, const char *name, int role) {
    static const ig_shape_role sources[IG_SHAPE_ROLES][IG_SHAPE_ROLES] = {
        {IG_SHAPE_MIN, IG_SHAPE_OPT, IG_SHAPE_MAX},
        {IG_SHAPE_OPT, IG_SHAPE_MAX, IG_SHAPE_MIN},
        {IG_SHAPE_MAX, IG_SHAPE_OPT, IG_SHAPE_MIN},
    };
    const ig_named *found = NULL;
    for (int i = 0; i < IG_SHAPE_ROLES && !found; i++)
        found = ig_find_named(&given[sources[role][i]], name);
    return found;
}

const ig_named *ig_given_opt_shape(const ig_job *job, const char *input) {
    ig_named_list given[IG_SHAPE_ROLES];
    gather_shapes(job->arena, job->settings, job->settings->used_profile, given);
    return nearest_shape(given, input, IG_SHAPE_OPT);
}

/* Gives an input all three shapes. */
static ig_status set_input(profile *p, const char *name) {
    if (ig_map_find(&p->done, name)) return IG_OK;
    ig_map_set(p->arena, &p->done, name, p);
    const char *missing = NULL;
    for (int role = 0; role < IG_SHAPE_ROLES; role++) {
        const ig_named *given = nearest_shape(p->given, name, role);
        if (given && !ig_find_named(&p->given[role], name))
            missing = missing ? ig_format(p->arena, "%s or %s", missing, role_names[role])
                              : role_names[role];
        if (!given) given = ig_find_named(p->run_shapes, name);
        IG_TRY(ig_options_set_shape(p->options, name, role, given->shape.rank, given->shape.dim));
    }
    if (missing) warn_of_borrowing(p, name, missing);
    return IG_OK;
}

static ig_status set_inputs(profile *p, const ig_named_list *list) {
    for (size_t i = 0; i < list->count; i++) IG_TRY(set_input(p, list->items[i].name));
    return IG_OK;
}

static ig_status check_used_profile(const ig_settings *s, size_t count) {
    if ((size_t)s->used_profile < count) return IG_OK;
    return ig_fail(IG_BAD_ARGUMENT, "--useProfile: found %d, but the engine's last profile is %zu",
                   s->used_profile, count - 1);
}

ig_status ig_set_profiles(ig_arena *arena, const ig_settings *s, ig_options *options) {
    size_t count = s->profiles.count ? s->profiles.count : 1;
    IG_TRY(check_used_profile(s, count));
    ig_map warned = {0};
    for (size_t number = 0; number < count; number++) {
        if (number) IG_TRY(ig_where(ig_options_add_profile(options), "--profile"));
        profile p = {arena, options, .run_shapes = &s->shapes, .warned = &warned};
        gather_shapes(arena, s, (int)number, p.given);
        for (int role = 0; role < IG_SHAPE_ROLES; role++) IG_TRY(set_inputs(&p, &p.given[role]));
        IG_TRY(set_inputs(&p, &s->shapes));
    }
    return IG_OK;
}

ig_status ig_check_profile_flags(const ig_job *job) {
    for (int role = 0; role < IG_SHAPE_ROLES; role++)
        IG_TRY(ig_check_names(job, ig_format(job->arena, "--%sShapes", role_names[role]),
                              &job->settings->profile[role], ig_engine_input));
    return check_used_profile(job->settings, ig_engine_profile_count(job->engine));
}

ig_shape ig_profile_shape(const ig_engine *engine, size_t number, size_t input,
                          ig_shape_role role) {
    const ig_port *port = ig_engine_input(engine, input);
    const int64_t *tuned = ig_engine_profile_shape(engine, number, input, role);
    ig_shape shape = {.rank = (int)ig_max(ig_port_rank(port), 0)};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dim[axis] = ig_port_dim(port, axis);
        if (tuned && shape.dim[axis] < 0) shape.dim[axis] = tuned[axis];
    }
    return shape;
}

void ig_print_profiles(const ig_job *job) {
    const ig_engine *engine = job->engine;
    for (size_t number = 0; number < ig_engine_profile_count(engine); number++) {
        for (size_t input = 0; input < ig_engine_input_count(engine); input++) {
            const char *shapes[IG_SHAPE_ROLES];
            for (int role = 0; role < IG_SHAPE_ROLES; role++) {
                ig_shape shape = ig_profile_shape(engine, number, input, role);
                shapes[role] = shape.rank ? shape_text(job->arena, &shape) : "scalar";
            }
            ig_info("Model input %s (profile %zu): min=%s, opt=%s, max=%s",
                    ig_port_name(ig_engine_input(engine, input)), number, shapes[IG_SHAPE_MIN],
                    shapes[IG_SHAPE_OPT], shapes[IG_SHAPE_MAX]);
        }
    }
}
