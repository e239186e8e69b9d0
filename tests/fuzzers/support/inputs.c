/* Takes a run's inputs from the model itself, so that one mutator varies both.
 *
 * Elements come, over and over, from the tensor of the input's name among the initializers of the
 * model's training information, which ingot ignores. A dynamic dimension named "n5" has size 5. */
#include <stdlib.h>
#include <string.h>

#include "onnx/tensors.h"
#include "support/fuzzer.h"

enum { MOST_ELEMENTS = 1 << 12, SEQUENCE_LENGTH = 2 };

typedef struct feeder {
    ig_arena *arena;
    ig_context *context;
    ig_bytes suggestions; /* a GraphProto */
    int round;
} feeder;

static const ig_tensor *suggestion(const feeder *f, const char *name) {
    const ig_tensor *tensor = NULL;
    for (ig_field t = ig_fields(f->suggestions, IG_GRAPH_INITIALIZER); ig_next_field(&t);)
        if (ig_bytes_are(ig_bytes_field(t.bytes, IG_TENSOR_NAME), name))
            ig_status_free(ig_read_tensor(f->arena, t.bytes, NULL, &tensor));
    return tensor;
}

/* The second round has other sizes, which differ even between dimensions of one name. */
static int64_t size_of(const feeder *f, const ig_port *port, size_t input, int axis) {
    if (ig_port_dim(port, axis) >= 0) return ig_port_dim(port, axis);
    const char *name = ig_port_dim_name(port, axis);
    int64_t size = name && *name == 'n' ? strtoll(name + 1, NULL, 10) : 2;
    return f->round ? (size % 4 + (int64_t)input / 2) % 4 : size;
}

static void fill(ig_tensor *tensor, const ig_tensor *given) {
    int64_t period = given && given->dtype == tensor->dtype ? ig_count(given) : 0;
    ig_tensor real = ig_real_view(tensor);
    for (int64_t i = 0, count = ig_count(tensor); i < count; i++) {
        if (period)
            ig_copy_elements(tensor, i, given, i % period, 1);
        else if (tensor->dtype != IG_STRING)
            ig_put(&real, i, (double)(i % 5) * 0.75);
    }
}

static ig_status feed(const feeder *f, const ig_port *port, size_t input) {
    const ig_tensor *given = suggestion(f, ig_port_name(port));
    ig_tensor shape = given ? *given : (ig_tensor){.rank = 1, .dim = {3}};
    if (ig_port_rank(port) >= 0) shape.rank = ig_port_rank(port);
    for (int i = 0; i < ig_port_rank(port); i++) shape.dim[i] = size_of(f, port, input, i);
    IG_TRY(ig_check_dims(shape.rank, shape.dim));
    if (ig_count(&shape) > MOST_ELEMENTS) return ig_fail(IG_CANCELLED, "too large an input");
    ig_tensor *t = ig_new_tensor(f->arena, ig_port_dtype(port), shape.rank, shape.dim);
    fill(t, given);
    if (f->round && ig_port_is_optional(port)) return ig_context_unset_input(f->context, input);
    if (ig_port_kind(port) == IG_TENSOR)
        return ig_context_set_input(f->context, input, t->dtype, t->rank, t->dim, t->data);
    size_t length = f->round ? 0 : SEQUENCE_LENGTH;
    IG_TRY(ig_context_set_input_sequence(f->context, input, length));
    for (size_t i = 0; i < length; i++)
        IG_TRY(ig_context_set_input_item(f->context, input, i, t->dtype, t->rank, t->dim, t->data));
    return IG_OK;
}

static ig_status run_round(const feeder *f, const ig_engine *engine) {
    for (size_t i = 0; ig_engine_input(engine, i); i++)
        IG_TRY(feed(f, ig_engine_input(engine, i), i));
    IG_TRY(ig_context_run(f->context));
    for (size_t i = 0; i < ig_engine_output_count(engine); i++)
        touch_tensor(ig_context_output(f->context, i));
    return IG_OK;
}

static void free_context(void *argument) {
    ig_context_free(((feeder *)argument)->context);
}

ig_status run_engine(ig_arena *arena, const ig_engine *engine, ig_bytes model) {
    feeder *f = IG_NEW(arena, feeder, 1);
    f->arena = arena;
    f->suggestions =
        ig_bytes_field(ig_bytes_field(model, IG_MODEL_TRAINING), IG_TRAINING_INITIALIZATION);
    ig_arena_defer(arena, free_context, f);
    IG_TRY(ig_context_create(engine, &f->context));
    ig_status_free(run_round(f, engine));
    f->round++;
    return run_round(f, engine);
}
