/* Making up a run of a model, and timing it on two devices. */
#include "api/sample.h"

#include <math.h>

#include "base/os.h"
#include "builder/builder.h"
#include "runtime/context.h"

/* Made-up values may ask for a loop without end, or a tensor of any size. */
enum { MOST_BODIES = 2000 };
#define MEMORY_LIMIT ((size_t)4 << 30)
#define LARGEST_INPUT ((size_t)1 << 30)

/* For a dynamic dimension that is not a batch. */
enum { USUAL_SIZE = 0, SMALL_SIZE = 32, SIZES_TRIED = 3 };

enum { FEWEST_LAPS = 5, MOST_LAPS = 50 };
#define RACE_SECONDS 0.25

static void free_context(void *place) {
    ig_context_free(*(ig_context **)place);
}

ig_status ig_new_sample_context(ig_arena *arena, const ig_engine *engine, bool is_made_up,
                                ig_context **context) {
    ig_context **owned = IG_NEW(arena, ig_context *, 1);
    ig_arena_defer(arena, free_context, owned);
    IG_TRY(ig_context_create(engine, owned));
    *context = *owned;
    if (!is_made_up) return IG_OK;
    (*context)->runner.most_bodies = MOST_BODIES;
    ig_context_set_memory_limit(*context, MEMORY_LIMIT);
    return IG_OK;
}

/* `sizes` holds those of the dimensions met so far, so that one name has one size where the user
 * gave none. */
static ig_status make_input(ig_arena *arena, const ig_port *port, ig_shape_role role, int64_t size,
                            ig_map *sizes, ig_tensor **input) {
    const ig_type *type = &port->type;
    ig_tensor *t = *input = IG_NEW(arena, ig_tensor, 1);
    *t = (ig_tensor){.dtype = type->dtype, .rank = 1, .dim = {1}};
    if (type->rank != IG_UNKNOWN_RANK) t->rank = type->rank;
    for (int axis = 0; axis < type->rank; axis++) {
        const ig_dim *dim = &type->dim[axis];
        const int64_t *known =
            ig_dim_is_const(*dim) ? &dim->value : ig_map_get(sizes, dim, sizeof *dim);
        if (!ig_dim_is_const(*dim) && port->shapes[role]) known = &port->shapes[role][axis];
        t->dim[axis] = known ? *known : size && axis ? size : ig_usual_size(type->rank, axis);
        ig_map_put(arena, sizes, dim, sizeof *dim, &t->dim[axis]);
    }
    IG_TRY(ig_check_dims(t->rank, t->dim));
    if (!ig_dtype_bits(t->dtype) || ig_tensor_bytes(t) > LARGEST_INPUT)
        return ig_fail(IG_BAD_ARGUMENT, "input '%s' is too large, or has no type", port->name);
    t->data = ig_alloc_data(arena, ig_tensor_bytes(t));
    ig_zero_tensor(t);
    return IG_OK;
}

ig_status ig_bind_sample(ig_context *context, ig_tensor_list inputs) {
    for (size_t i = 0; i < inputs.count; i++) {
        const ig_tensor *t = inputs.items[i];
        if (!t) {
            IG_TRY(ig_context_unset_input(context, i));
        } else if (context->engine->inputs.items[i].type.kind == IG_SEQUENCE) {
            IG_TRY(ig_context_set_input_sequence(context, i, 1));
            IG_TRY(ig_context_set_input_item(context, i, 0, t->dtype, t->rank, t->dim, t->data));
        } else {
            IG_TRY(ig_context_set_input(context, i, t->dtype, t->rank, t->dim, t->data));
        }
    }
    return IG_OK;
}

static ig_status try_size(ig_sample *sample, ig_shape_role role, int64_t size) {
    const ig_engine *cpu = sample->on_cpu->engine;
    ig_map sizes = {0};
    sample->inputs.count = 0;
    for (size_t i = 0; i < cpu->inputs.count; i++) {
        ig_tensor *input;
        IG_TRY(make_input(sample->arena, &cpu->inputs.items[i], role, size, &sizes, &input));
        IG_PUSH(sample->arena, sample->inputs, input);
    }
    IG_TRY(ig_bind_sample(sample->on_cpu, sample->inputs));
    IG_TRY(ig_randomise_inputs(cpu, sample->on_cpu, sample->inputs));
    return ig_context_run(sample->on_cpu);
}

ig_status ig_find_sample(ig_arena *arena, const ig_engine *cpu, ig_shape_role role,
                         const ig_logger *log, const char *purpose, ig_sample *sample) {
    static const int64_t small_first[SIZES_TRIED] = {SMALL_SIZE, USUAL_SIZE, 1};
    static const int64_t usual_first[SIZES_TRIED] = {USUAL_SIZE, SMALL_SIZE, 1};
    *sample = (ig_sample){.arena = arena};
    IG_TRY(ig_new_sample_context(arena, cpu, true, &sample->on_cpu));
    for (int i = 0; i < SIZES_TRIED; i++) {
        ig_status status =
            try_size(sample, role, (role == IG_SHAPE_MIN ? small_first : usual_first)[i]);
        if (!status) return IG_OK;
        if (i == SIZES_TRIED - 1)
            ig_log(log, IG_LOG_INFO, "Cannot %s, as made-up inputs do not run: %s", purpose,
                   ig_status_message(status));
        ig_status_free(status);
    }
    sample->on_cpu = NULL;
    return IG_OK;
}

ig_status ig_make_sample(ig_arena *arena, const ig_engine *gpu, const ig_engine *cpu,
                         ig_shape_role role, const char *purpose, ig_sample *sample) {
    IG_TRY(ig_find_sample(arena, cpu, role, &gpu->log, purpose, sample));
    if (!sample->on_cpu) return IG_OK;
    IG_TRY(ig_new_sample_context(arena, gpu, true, &sample->on_gpu));
    return ig_bind_sample(sample->on_gpu, sample->inputs);
}

/* ---- Timing ---- */

static ig_status best_time(ig_context *context, double *best) {
    double began = ig_seconds();
    *best = INFINITY;
    for (int lap = 0; lap < MOST_LAPS; lap++) {
        double start = ig_seconds();
        if (lap >= FEWEST_LAPS && start - began > RACE_SECONDS) break;
        IG_TRY(ig_context_run(context));
        *best = fmin(*best, ig_seconds() - start);
    }
    return IG_OK;
}

ig_status ig_race(ig_arena *arena, const ig_engine *gpu, const ig_engine *cpu, bool *cpu_won) {
    ig_sample sample;
    *cpu_won = false;
    IG_TRY(ig_make_sample(arena, gpu, cpu, IG_SHAPE_OPT, "time the devices, so keeping the GPU",
                          &sample));
    if (!sample.on_cpu) return IG_OK;
    /* Under a limit, reference kernels keep to one thread. */
    ig_context_set_memory_limit(sample.on_cpu, 0);
    double on_cpu, on_gpu;
    IG_TRY(best_time(sample.on_cpu, &on_cpu));
    IG_TRY(best_time(sample.on_gpu, &on_gpu));
    *cpu_won = on_cpu < on_gpu;
    ig_log(
        &gpu->log, IG_LOG_INFO,
        "The %s is fastest: a run takes %.3g ms on the CPU, and %.3g ms on GPU %d with its copies",
        *cpu_won ? "CPU" : "GPU", 1e3 * on_cpu, 1e3 * on_gpu, gpu->gpu);
    return IG_OK;
}
