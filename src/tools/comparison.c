/* Compares an engine with its model. Outputs are the engine's own. The tensors within come from a
 * copy that has the same layers and tactics, and keeps what they store. */
#include "tools/comparison.h"

#include "api/options.h"
#include "api/rebuild.h"
#include "api/sample.h"
#include "runtime/context.h"
#include "tools/handles.h"
#include "tools/statistics.h"
#include "tools/values.h"

#include <math.h>
#include <string.h>

#define TIMING_SECONDS 1.0
enum { MOST_TIMED_RUNS = 200 };

/* An engine that has run on the inputs. */
typedef struct runner {
    const ig_engine *engine;
    ig_context *context;
    ig_map outputs; /* tensors, by name */
} runner;

typedef struct comparer {
    ig_arena *arena;
    const ig_comparison_request *request;
    const ig_context *inputs;
    runner subject, marked, model;
    ig_map layers; /* the subject's, by the names of the nodes that they stand for */
    ig_map makers; /* the model's layers, by the names of their results */
    ig_map ports;  /* the subject's outputs, by name */
    ig_comparison *result;
} comparer;

/* ---- Running ---- */

static ig_status find_inputs(comparer *c) {
    c->inputs = c->request->inputs;
    if (c->inputs) return IG_OK;
    const ig_engine *engine = c->request->engine;
    ig_sample sample;
    IG_TRY(ig_make_sample(c->arena, engine, engine, IG_SHAPE_OPT, "compare", &sample));
    c->inputs = sample.on_gpu;
    return c->inputs ? IG_OK : ig_fail(IG_BAD_ARGUMENT, "the model refuses made-up inputs");
}

static ig_status run(const comparer *c, const ig_engine *engine, runner *r) {
    ig_context **context = ig_context_slot(c->arena);
    IG_TRY(ig_context_create(engine, context));
    *r = (runner){.engine = engine, .context = *context};
    for (size_t i = 0; i < engine->inputs.count; i++) {
        const ig_input_binding *given = &c->inputs->inputs[i];
        if (given->tensor.kind != IG_NONE && given->place != IG_HOST)
            return ig_fail(IG_BAD_ARGUMENT, "input '%s' is on a GPU, expected it in host memory",
                           engine->inputs.items[i].name);
        IG_TRY(ig_bind_input(r->context, i, &given->tensor));
    }
    IG_TRY((c->request->run ? c->request->run : ig_context_run)(r->context));
    for (size_t i = 0; i < engine->outputs.count; i++)
        ig_map_set(c->arena, &r->outputs, engine->outputs.items[i].name,
                   (void *)ig_context_output(r->context, i));
    return IG_OK;
}

/* Builds the subject's model again with other settings, and runs that. */
static ig_status run_variant(const comparer *c, ig_settings settings, runner *r) {
    const ig_engine *subject = c->subject.engine;
    ig_options options = ig_default_options;
    options.threads = subject->threads;
    bool on_cpu = settings.reference || subject->backend->place == IG_HOST;
    options.settings.device = settings.device = on_cpu ? IG_CPU_DEVICE : subject->gpu;
    settings.targets.count = 0;
    ig_engine_image image = subject->image;
    image.options = ig_encode_settings(c->arena, &settings);
    if (settings.reference) image.plan_count = 0;
    ig_engine **engine = ig_engine_slot(c->arena);
    IG_TRY(ig_build_from_image(&image, &options, engine));
    return run(c, *engine, r);
}

static ig_status run_variants(comparer *c) {
    const ig_engine *subject = c->subject.engine;
    IG_TRY(ig_check_mapped_files(&subject->arena));
    IG_TRY(ig_verify_source(&subject->image, subject->threads));
    ig_settings settings = subject->settings;
    settings.precision.marks_survivors = true;
    IG_TRY(ig_where(run_variant(c, settings, &c->marked), "looking inside the engine"));

    settings.reference = true;
    settings.precision = (ig_precision){.input_types = settings.precision.input_types,
                                        .ranges = settings.precision.ranges};
    const ig_ports *kept = &c->marked.engine->outputs;
    for (size_t i = 0; i < kept->count; i++)
        IG_PUSH(c->arena, settings.precision.marked, kept->items[i].name);
    return ig_where(run_variant(c, settings, &c->model), "the model as written");
}

static ig_status time_runs(ig_context *context, double *median_ms) {
    double ms[MOST_TIMED_RUNS], end = ig_seconds() + TIMING_SECONDS;
    size_t count = 0;
    do {
        double start = ig_seconds();
        IG_TRY(ig_context_run(context));
        ms[count++] = 1e3 * (ig_seconds() - start);
    } while (count < MOST_TIMED_RUNS && ig_seconds() < end);
    *median_ms = ig_summarise(ms, count).median;
    return IG_OK;
}

/* ---- Judging ---- */

static ig_dtypes layer_types(const ig_engine *engine) {
    ig_dtypes types = 0;
    for (size_t i = 0; i < ig_engine_layer_count(engine); i++)
        types |= IG_ONLY(ig_layer_precision(ig_engine_layer(engine, i)));
    return types;
}

/* A bfloat16 model rounds after every node as it is written, and so is a poor yardstick itself. */
static double usual_tolerance(const comparer *c) {
    const ig_engine *subject = c->subject.engine;
    double budget = subject->settings.precision.max_error;
    if (budget > 0 && isfinite(budget)) return budget;
    ig_dtypes types = layer_types(subject) | subject->settings.precision.policy.allowed;
    if (ig_dtype_in(IG_INT8, types)) return 0.1;
    if (ig_dtype_in(IG_BFLOAT16, layer_types(c->model.engine))) return 0.05;
    bool tf32 = subject->backend->place == IG_DEVICE && subject->settings.tf32;
    return tf32 || types & IG_HALF_TYPES ? 0.01 : 0.001;
}

/* These carry the name of a layer that they serve. */
static bool only_converts(const ig_layer *layer) {
    const ig_node *node = layer->step->node;
    return ig_is_op(node, "Cast") || ig_is_op(node, "Transpose") || ig_is_fused_op(node, "Copy");
}

static void index_names(comparer *c) {
    const ig_ports *outputs = &c->subject.engine->outputs;
    for (size_t i = 0; i < outputs->count; i++)
        ig_map_set(c->arena, &c->ports, outputs->items[i].name, &outputs->items[i]);
    for (size_t i = 0; i < ig_engine_layer_count(c->subject.engine); i++) {
        const ig_layer *layer = ig_engine_layer(c->subject.engine, i);
        const char *node;
        for (size_t k = 0; (node = ig_layer_origin(layer, k)); k++)
            if (!only_converts(layer) || !ig_map_find(&c->layers, node))
                ig_map_set(c->arena, &c->layers, node, (void *)layer);
    }
    for (size_t i = 0; i < ig_engine_layer_count(c->model.engine); i++) {
        const ig_layer *layer = ig_engine_layer(c->model.engine, i);
        for (size_t k = 0; k < layer->outputs.count; k++)
            ig_map_set(c->arena, &c->makers, layer->outputs.items[k].name, (void *)layer);
    }
}

static ig_finding examine(const comparer *c, const char *tensor, const ig_tensor *found,
                          const ig_tensor *expected) {
    const ig_layer *maker = ig_map_find(&c->makers, tensor);
    const ig_port *port = ig_map_find(&c->ports, tensor);
    const char *node = maker ? maker->step->node->name : "";
    const ig_layer *layer = ig_map_find(&c->layers, node);
    return (ig_finding){.tensor = tensor,
                        .node = node,
                        .node_type = maker ? ig_layer_type(maker) : "",
                        .layer = layer ? layer->name : "",
                        .precision = layer ? ig_layer_precision(layer) : IG_UNDEFINED,
                        .difference = ig_measure_difference(
                            c->arena, port, maker ? maker->step->node->out[0] : NULL, found,
                            expected, c->result->tolerance)};
}

/* A saved value may be flat. If it cannot have the result's shape, the finding says so. */
static const ig_tensor *shaped_like(ig_arena *arena, const ig_tensor *saved,
                                    const ig_tensor *found) {
    if (saved->kind != IG_TENSOR || found->kind != IG_TENSOR) return saved;
    ig_shape shape = {.rank = found->rank};
    memcpy(shape.dim, found->dim, sizeof shape.dim);
    ig_status_free(ig_fit_shape(arena, &shape, &saved));
    return saved;
}

static void examine_outputs(const comparer *c) {
    const ig_tensor *const *saved = c->request->saved;
    for (size_t i = 0; i < c->subject.engine->outputs.count; i++) {
        if (saved && !saved[i]) continue;
        const char *name = c->subject.engine->outputs.items[i].name;
        const ig_tensor *found = ig_context_output(c->subject.context, i);
        const ig_tensor *expected =
            saved ? shaped_like(c->arena, saved[i], found) : ig_map_find(&c->model.outputs, name);
        ig_finding finding = examine(c, name, found, expected);
        c->result->passed &= !finding.difference.diverges;
        IG_PUSH(c->arena, c->result->outputs, finding);
    }
}

static void examine_tensors(const comparer *c) {
    ig_comparison *result = c->result;
    for (size_t i = 0; i < ig_engine_layer_count(c->model.engine); i++) {
        const ig_ports *made = &ig_engine_layer(c->model.engine, i)->outputs;
        for (size_t k = 0; k < made->count; k++) {
            const char *name = made->items[k].name;
            const ig_tensor *found = ig_map_find(&c->marked.outputs, name);
            const ig_tensor *expected = ig_map_find(&c->model.outputs, name);
            if (found && expected)
                IG_PUSH(c->arena, result->tensors, examine(c, name, found, expected));
        }
    }
    for (size_t i = result->tensors.count; i-- > 0;) {
        const ig_finding *f = &result->tensors.items[i];
        if (f->difference.diverges) result->first_divergent = f;
        if (f->difference.overflows || f->difference.nans) result->first_broken = f;
    }
}

ig_status ig_compare_engine(ig_arena *arena, const ig_comparison_request *request,
                            ig_comparison *comparison) {
    if (!(request->tolerance >= 0 && isfinite(request->tolerance)))
        return ig_fail(IG_BAD_ARGUMENT, "the tolerance is %g, expected a positive number",
                       request->tolerance);
    comparer c = {arena, request, .result = comparison};
    IG_TRY(find_inputs(&c));
    IG_TRY(run(&c, request->engine, &c.subject));
    IG_TRY(run_variants(&c));
    *comparison = (ig_comparison){.passed = true,
                                  .against_saved = request->saved != NULL,
                                  .tolerance = request->tolerance > 0 ? request->tolerance
                                                                      : usual_tolerance(&c)};
    index_names(&c);
    examine_outputs(&c);
    examine_tensors(&c);
    if (!request->speed) return IG_OK;
    IG_TRY(time_runs(c.model.context, &comparison->model_ms));
    return time_runs(c.subject.context, &comparison->engine_ms);
}
