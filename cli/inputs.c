/* Gives each input a shape and a value: from the flags, from a file, or made up. */
#include "command.h"
#include "console.h"

#include <ingot/tuning.h>

static ig_status no_such_port(const ig_job *job, const char *name, ig_port_getter *port) {
    enum { MOST_SHOWN = 20 };
    const char *names = port(job->engine, 0) ? "" : " none";
    ig_guess guess = {.typed = name};
    for (size_t i = 0; port(job->engine, i); i++) {
        const char *known = ig_port_name(port(job->engine, i));
        ig_consider_name(&guess, known);
        if (i < MOST_SHOWN) names = ig_format(job->arena, "%s%s '%s'", names, i ? "," : "", known);
    }
    const char *noun = port == ig_engine_input ? "input" : "output";
    return ig_fail(IG_BAD_ARGUMENT, "there is no %s '%s'%s; the %ss are%s%s", noun, name,
                   ig_suggestion(job->arena, &guess), noun, names,
                   port(job->engine, MOST_SHOWN) ? ", ..." : "");
}

ig_status ig_check_names(const ig_job *job, const char *flag, const ig_named_list *list,
                         ig_port_getter *port) {
    for (size_t i = 0; i < list->count; i++) {
        bool matched = false;
        for (size_t index = 0; port(job->engine, index) && !matched; index++)
            matched = ig_name_matches(list->items[i].name, ig_port_name(port(job->engine, index)));
        if (!matched) return ig_where(no_such_port(job, list->items[i].name, port), "%s", flag);
    }
    return IG_OK;
}

typedef struct feeder {
    const ig_job *job;
    ig_named_list files;   /* those of the job's pair */
    size_t index;          /* of the input in hand */
    ig_map sizes;          /* the name of a dynamic dimension, to the int64_t that it has had */
    ig_tensor_list random; /* still to be filled */
    bool has_guessed;      /* some dimension */
} feeder;

ig_shape ig_declared_shape(const ig_port *port) {
    if (ig_port_rank(port) < 0) return (ig_shape){1, {-1}};
    ig_shape shape = {.rank = ig_port_rank(port)};
    for (int axis = 0; axis < shape.rank; axis++) shape.dim[axis] = ig_port_dim(port, axis);
    return shape;
}

static int count_dynamic(const ig_shape *shape) {
    int count = 0;
    for (int axis = 0; axis < shape->rank; axis++) count += shape->dim[axis] < 0;
    return count;
}

static void remember_sizes(feeder *f, const ig_port *port, const ig_tensor *value) {
    if (value->kind != IG_TENSOR || value->rank != ig_port_rank(port)) return;
    for (int axis = 0; axis < value->rank; axis++) {
        const char *name = ig_port_dim_name(port, axis);
        if (name && !ig_map_find(&f->sizes, name))
            ig_map_set(f->job->arena, &f->sizes, name, (void *)&value->dim[axis]);
    }
}

/* The flags' opt shape wins over the one that a loaded engine holds. NULL if there is neither. */
static const int64_t *opt_dims(const feeder *f, const ig_port *port) {
    const ig_named *given = ig_given_opt_shape(f->job, ig_port_name(port));
    if (given && given->shape.rank == ig_port_rank(port)) return given->shape.dim;
    return ig_engine_profile_shape(f->job->engine, (size_t)f->job->settings->used_profile, f->index,
                                   IG_SHAPE_OPT);
}

/* A dynamic dimension follows its namesake in another input, else the opt shape, else is 1. */
static ig_shape default_shape(feeder *f, const ig_port *port) {
    ig_shape shape = ig_declared_shape(port);
    bool has_rank = ig_port_rank(port) >= 0, guessed = false;
    const int64_t *tuned = opt_dims(f, port);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.dim[axis] >= 0) continue;
        const char *name = has_rank ? ig_port_dim_name(port, axis) : NULL;
        const int64_t *size = name ? ig_map_find(&f->sizes, name) : NULL;
        if (!size && tuned) size = &tuned[axis];
        shape.dim[axis] = size ? *size : 1;
        guessed |= !size;
    }
    f->has_guessed |= guessed;
    if (guessed)
        ig_warn("Input '%s' has dynamic dimensions and no --shapes; using %s", ig_port_name(port),
                ig_join_dims(f->job->arena, shape.rank, shape.dim, 'x'));
    return shape;
}

/* A raw file's size settles one dynamic dimension. */
static ig_shape shape_for_raw(feeder *f, const ig_port *port, int64_t count) {
    ig_shape shape = ig_declared_shape(port);
    if (count_dynamic(&shape) != 1) return default_shape(f, port);
    int64_t *unknown = NULL, others = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.dim[axis] < 0)
            unknown = &shape.dim[axis];
        else
            others = ig_saturating_mul(others, shape.dim[axis]);
    }
    *unknown = others ? ig_ceil_div(count, others) : 1;
    return shape;
}

static ig_status load_input(feeder *f, const ig_port *port, const char *path, const ig_named *given,
                            const ig_tensor **value) {
    bool is_raw;
    IG_TRY(ig_read_value_file(f->job->arena, path, port, value, &is_raw));
    if ((*value)->kind != IG_TENSOR) return IG_OK;
    ig_shape shape = ig_declared_shape(port);
    if (given)
        shape = given->shape;
    else if (is_raw)
        shape = shape_for_raw(f, port, ig_count(*value));
    else if (count_dynamic(&shape) > 0)
        return IG_OK;
    return ig_where(ig_fit_shape(f->job->arena, &shape, value), "%s", path);
}

static ig_status make_up_input(feeder *f, const ig_port *port, const ig_named *given,
                               const ig_tensor **value) {
    ig_arena *arena = f->job->arena;
    ig_shape shape = given ? given->shape : default_shape(f, port);
    IG_TRY(ig_check_dims(shape.rank, shape.dim));
    ig_tensor *tensor = ig_new_tensor(arena, ig_port_dtype(port), shape.rank, shape.dim);
    IG_PUSH(arena, f->random, tensor);
    *value = tensor;
    if (ig_port_kind(port) != IG_SEQUENCE) return IG_OK;
    ig_tensor sequence = {IG_SEQUENCE, tensor->dtype, .rank = 1, .dim = {1},
                          .data = ig_duplicate(arena, &tensor, sizeof(ig_tensor *))};
    *value = ig_duplicate(arena, &sequence, sizeof(sequence));
    return IG_OK;
}

bool ig_may_hold_sizes(const ig_port *port) {
    ig_shape shape = ig_declared_shape(port);
    return ig_port_kind(port) == IG_TENSOR && ig_is_integer(ig_port_dtype(port)) &&
           shape.rank <= 1 && shape.dim[0] >= 0 && shape.dim[0] <= IG_MAX_RANK;
}

/* As in trtexec, a shape gives the values of an input that holds sizes, if that has one element
 * for each number, and another shape. */
static const ig_tensor *values_from_shape(ig_arena *arena, const ig_port *port,
                                          const ig_shape *given) {
    ig_shape shape = ig_declared_shape(port);
    int64_t count = shape.rank ? shape.dim[0] : 1;
    bool is_own_shape = given->rank == shape.rank && given->dim[0] == shape.dim[0];
    if (!ig_may_hold_sizes(port) || count != given->rank || is_own_shape) return NULL;
    ig_tensor *tensor = ig_new_tensor(arena, ig_port_dtype(port), shape.rank, shape.dim);
    for (int i = 0; i < given->rank; i++) ig_put_int(tensor, i, given->dim[i]);
    return tensor;
}

static ig_status set_input(feeder *f, size_t index, const ig_named *file, const ig_named *given) {
    const ig_job *job = f->job;
    const ig_port *port = ig_engine_input(job->engine, index);
    const ig_named *sizes = given ? given : ig_given_opt_shape(job, ig_port_name(port));
    const ig_tensor *value = sizes ? values_from_shape(job->arena, port, &sizes->shape) : NULL;
    f->index = index;
    const char *source = !value ? "random values" : given ? "--shapes" : "its opt shape";
    if (file) source = file->path;
    ig_status status = IG_OK;
    if (file)
        status = load_input(f, port, file->path, value ? NULL : given, &value);
    else if (!value)
        status = make_up_input(f, port, given, &value);
    if (status) return ig_where(status, "input '%s'", ig_port_name(port));
    IG_TRY(ig_bind_input(job->context, index, value));
    job->inputs[index] = value;
    remember_sizes(f, port, value);
    ig_info("Input '%s': %s%s from %s", ig_port_name(port), ig_dtype_name(value->dtype),
            IG_SHAPE_TEXT(value), source);
    return IG_OK;
}

/* Sets the inputs that a flag names, or the others. */
static ig_status set_some_inputs(feeder *f, bool named) {
    const ig_job *job = f->job;
    for (size_t i = 0; i < ig_engine_input_count(job->engine); i++) {
        const char *name = ig_port_name(ig_engine_input(job->engine, i));
        const ig_named *file = ig_find_named(&f->files, name);
        const ig_named *given = ig_find_named(&job->settings->shapes, name);
        if ((file || given) == named) IG_TRY(set_input(f, i, file, given));
    }
    return IG_OK;
}

ig_status ig_set_inputs(ig_job *job) {
    job->inputs = IG_NEW(job->arena, const ig_tensor *, ig_engine_input_count(job->engine));
    feeder f = {job, .files = ig_items_of_group(job->arena, &job->settings->inputs, job->pair)};
    IG_TRY(set_some_inputs(&f, true));
    IG_TRY(set_some_inputs(&f, false));
    IG_TRY(ig_where(ig_randomise_inputs(job->engine, job->context, f.random),
                    "the model refuses made-up inputs; give it --shapes or --loadInputs"));
    if (!f.has_guessed) return IG_OK;
    return ig_where(ig_context_prepare(job->context),
                    "the model refuses 1 as a dynamic dimension; give it --shapes");
}
