/* The life of a context: making it, preparing and running. */
#include "runtime/context.h"

#include <stdlib.h>

#include "base/os.h"
#include "base/turns.h"
#include "graph/infer.h"

/* A run that is quicker than this gains less from waiting its turn than waking it costs. */
#define QUICK_RUN_SECONDS 5e-4

static void release_context(void *argument) {
    ig_context *context = argument;
    ig_runner *runner = &context->runner;
    for (size_t i = 0; i < context->engine->inputs.count; i++)
        ig_buffer_free(&context->inputs[i].own, &runner->budget);
    for (size_t i = 0; i < context->engine->outputs.count; i++)
        ig_buffer_free(&context->outputs[i].own, &runner->budget);
    for (int i = 0; i < runner->threads; i++) ig_arena_free(&runner->thread_scratch[i]);
    ig_arena_free(&runner->lasting);
    ig_free_scratch(&runner->scratch, &runner->budget);
}

static ig_status set_up(void *argument) {
    ig_context *context = argument;
    const ig_engine *engine = context->engine;
    ig_runner *runner = &context->runner;
    ig_arena *arena = &runner->arena;
    runner->threads = engine->threads;
    arena->budget = runner->lasting.budget = &runner->budget;
    runner->thread_scratch = IG_NEW(arena, ig_arena, runner->threads);
    context->inputs = IG_NEW(arena, ig_input_binding, engine->inputs.count);
    context->outputs = IG_NEW(arena, ig_output_binding, engine->outputs.count);
    context->input_tensors = IG_NEW(arena, const ig_tensor *, engine->inputs.count);
    context->targets = IG_NEW(arena, void *, engine->outputs.count);
    context->tallies = IG_NEW(arena, ig_tally, engine->plan->step_count);
    for (size_t i = 0; i < engine->inputs.count; i++) {
        context->inputs[i].tensor.kind = IG_NONE;
        context->input_tensors[i] = &context->inputs[i].tensor;
    }
    ig_arena_defer(arena, release_context, context);
    return engine->backend->place == IG_DEVICE ? ig_open_transfers(context) : IG_OK;
}

ig_status ig_context_create(const ig_engine *engine, ig_context **context) {
    *context = NULL;
    ig_context *made = calloc(1, sizeof *made);
    if (!made) return ig_no_memory();
    made->engine = engine;
    ig_status status = ig_protect(set_up, made);
    if (status)
        ig_context_free(made);
    else
        *context = made;
    return status;
}

void ig_context_free(ig_context *context) {
    if (!context) return;
    if (context->transfers) ig_abandon_transfers(context);
    ig_arena_free(&context->runner.arena);
    free(context);
}

/* ---- Preparing ---- */

static ig_status check_bound(const ig_port *port, const ig_tensor *input) {
    if (input->kind == IG_NONE && !port->type.optional)
        return ig_fail(IG_BAD_ARGUMENT, "input '%s' was not given", port->name);
    for (int64_t i = 0; input->kind == IG_SEQUENCE && i < input->dim[0]; i++)
        if (!ig_items(input)[i])
            return ig_fail(IG_BAD_ARGUMENT, "item %zu of input '%s' was not given", (size_t)i,
                           port->name);
    return IG_OK;
}

static bool guard_holds(ig_context *context) {
    const ig_graph *graph = context->engine->plan->graph;
    const ig_node *guard = context->engine->plan->guard;
    if (!guard) return true;
    ig_arena *scratch = &context->runner.lasting;
    const ig_tensor **in = IG_NEW(scratch, const ig_tensor *, ig_padded_inputs(guard));
    for (size_t i = 0; i < graph->inputs.count; i++)
        for (const ig_use *use = graph->inputs.items[i]->uses; use; use = use->next)
            if (use->node == guard) in[use->index] = context->input_tensors[i];
    ig_tensor unused;
    bool known;
    ig_status status = ig_infer_shapes(guard, in, &unused, scratch, &known);
    bool holds = !status;
    ig_status_free(status);
    return holds;
}

static ig_status choose_frame(ig_context *context) {
    const ig_plan *plan = context->engine->plan;
    ig_frame **frame = &context->usual;
    if (!guard_holds(context)) {
        IG_TRY(ig_fallback_plan(context->engine, &plan));
        frame = &context->fallback;
    }
    if (!*frame) *frame = ig_new_frame(&context->runner, plan);
    context->frame = *frame;
    return IG_OK;
}

static ig_status prepare_frame(ig_context *context) {
    const ig_tensor *const *inputs = context->input_tensors;
    for (size_t i = 0; i < context->engine->inputs.count; i++)
        IG_TRY(check_bound(&context->engine->inputs.items[i], inputs[i]));
    ig_arena_reset(&context->runner.lasting);
    if (context->frame && ig_frame_fits(context->frame, inputs)) return IG_OK;
    IG_TRY(choose_frame(context));
    return ig_frame_fits(context->frame, inputs) ? IG_OK : ig_prepare_frame(context->frame, inputs);
}

static ig_status prepare(void *argument) {
    ig_context *context = argument;
    IG_TRY(prepare_frame(context));
    const ig_graph *graph = context->frame->plan->graph;
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const ig_slot *slot = ig_slot_of(context->frame, graph->outputs.items[i].value);
        ig_output_binding *output = &context->outputs[i];
        output->known = slot->timing != IG_LATE;
        output->result = slot->tensor;
        output->result.data = NULL;
    }
    return IG_OK;
}

/* ---- Running ---- */

ig_status ig_check_capacity(const ig_context *context, size_t index) {
    const ig_output_binding *output = &context->outputs[index];
    size_t bytes = ig_tensor_bytes(&output->result);
    const char *name = context->engine->outputs.items[index].name;
    if ((uintptr_t)output->target % ig_dtype_alignment(output->result.dtype))
        return ig_fail(IG_BAD_ARGUMENT, "the memory for output '%s' is not aligned for %s", name,
                       ig_dtype_name(output->result.dtype));
    if (bytes <= output->capacity) return IG_OK;
    return ig_fail(IG_BAD_ARGUMENT, "output '%s' of shape %s needs %zu bytes, but was given %zu",
                   name, IG_SHAPE_TEXT(&output->result), bytes, output->capacity);
}

/* Whether it is part of an input, or of an output that was computed in the caller's memory. */
static bool lies_in_callers_memory(const ig_slot *slot) {
    const ig_slot *root = slot->parent ? slot->parent : slot;
    return root->timing == IG_PLANNED && root->tensor.data != root->home;
}

/* A result that borrowed the caller's memory would end with it. */
static void detach(ig_context *context, ig_output_binding *output, const ig_slot *slot) {
    if (output->result.kind == IG_SEQUENCE || output->result.dtype == IG_STRING) {
        output->result = *ig_clone_tensor(&context->runner.lasting, &slot->tensor);
    } else if (lies_in_callers_memory(slot)) {
        size_t bytes = ig_tensor_bytes(&slot->tensor);
        output->result.data = ig_buffer_reserve(&output->own, bytes, &context->runner.budget);
        ig_copy_tensor(&output->result, &slot->tensor);
    }
}

ig_status ig_deliver(ig_context *context, size_t index) {
    const ig_frame *frame = context->frame;
    const ig_slot *slot = ig_slot_of(frame, frame->plan->graph->outputs.items[index].value);
    ig_output_binding *output = &context->outputs[index];
    output->result = slot->tensor;
    output->known = true;
    if (!output->target || output->result.dtype == IG_STRING || output->result.kind != IG_TENSOR)
        detach(context, output, slot);
    if (!output->target || output->result.kind != IG_TENSOR) return IG_OK;
    IG_TRY(ig_check_capacity(context, index));
    ig_tensor computed = output->result;
    output->result.data = output->target;
    if (computed.data != output->target) ig_copy_tensor(&output->result, &computed);
    return IG_OK;
}

static ig_status start_run(ig_context *context, bool enqueue) {
    context->runner.bodies_run = 0;
    context->runner.tally = NULL;
    size_t output_count = context->engine->outputs.count;
    IG_TRY(prepare(context));
    for (size_t i = 0; i < output_count; i++) {
        ig_output_binding *output = &context->outputs[i];
        output->last_target = output->target;
        bool direct = output->target && output->known && output->result.kind == IG_TENSOR;
        if (direct) IG_TRY(ig_check_capacity(context, i));
        context->targets[i] = direct ? output->target : NULL;
    }
    /* The fallback's steps are not the engine's layers. */
    if (context->usual) context->usual->tallies = context->profiling ? context->tallies : NULL;
    for (int i = 0; context->profiling && i < context->engine->plan->step_count; i++)
        context->tallies[i] = (ig_tally){0};
    if (context->transfers) return ig_run_with_transfers(context, enqueue);
    IG_TRY(ig_run_frame(context->frame, context->input_tensors, context->targets));
    context->runner.current = NULL;
    for (size_t i = 0; i < output_count; i++) IG_TRY(ig_deliver(context, i));
    return IG_OK;
}

static ig_status run(void *context) {
    return start_run(context, false);
}

static ig_status enqueue(void *context) {
    return start_run(context, true);
}

static ig_status finish(void *context) {
    return ig_finish_transfers(context);
}

static ig_status finish_earliest(void *context) {
    return ig_finish_earliest_transfer(context);
}

typedef struct attempt {
    ig_status (*body)(void *);
    ig_context *context;
    bool returned;
} attempt;

static ig_status try_body(void *argument) {
    attempt *a = argument;
    ig_status status = a->body(a->context);
    a->returned = true;
    return status;
}

static ig_status protect(ig_status (*body)(void *), ig_context *context) {
    attempt a = {body, context, false};
    context->runner.current = NULL;
    ig_status status = ig_protect(try_body, &a);
    if (!status) return IG_OK;
    if (context->transfers) ig_abandon_transfers(context);
    for (size_t i = 0; i < context->engine->outputs.count; i++) context->outputs[i].known = false;
    if (!a.returned && context->runner.current)
        status = ig_at_node(status, context->runner.current);
    /* The model was checked when it was built: what a rule refuses now is the caller's input. */
    return ig_recode(status, IG_BAD_MODEL, IG_BAD_ARGUMENT);
}

static void forget_cancel(ig_context *context) {
    atomic_store_explicit(&context->runner.cancelled, false, memory_order_relaxed);
}

ig_status ig_context_prepare(ig_context *context) {
    forget_cancel(context);
    ig_status status = protect(prepare, context);
    context->awaits_run = !status;
    return status;
}

static ig_status protect_run(ig_status (*body)(void *), ig_context *context) {
    if (!context->awaits_run) forget_cancel(context);
    context->awaits_run = false;
    if (context->transfers) return protect(body, context);
    ig_turn turn;
    bool takes_turn = !context->was_quick;
    if (takes_turn) ig_take_turn(&turn, context->engine, &context->runner.cancelled);
    double start = ig_seconds();
    ig_status status = protect(body, context);
    context->was_quick = ig_seconds() - start < QUICK_RUN_SECONDS;
    if (takes_turn) ig_end_turn(&turn);
    return status;
}

ig_status ig_context_run(ig_context *context) {
    return protect_run(run, context);
}

ig_status ig_context_enqueue(ig_context *context) {
    return protect_run(enqueue, context);
}

ig_status ig_context_wait(ig_context *context) {
    return context->transfers ? protect(finish, context) : IG_OK;
}

ig_status ig_context_wait_earliest(ig_context *context) {
    return context->transfers ? protect(finish_earliest, context) : IG_OK;
}

const ig_tensor *ig_context_output(const ig_context *context, size_t index) {
    if (index >= context->engine->outputs.count || !context->outputs[index].known) return NULL;
    return &context->outputs[index].result;
}

void ig_context_cancel(ig_context *context) {
    context->runner.cancelled = true;
}

void ig_context_set_memory_limit(ig_context *context, size_t bytes) {
    context->runner.budget.limit = bytes;
}

void ig_context_set_profiling(ig_context *context, bool on) {
    context->profiling = on;
}

double ig_context_layer_ms(const ig_context *context, size_t layer) {
    return layer < (size_t)context->engine->plan->step_count ? 1e3 * context->tallies[layer].seconds
                                                             : 0;
}
