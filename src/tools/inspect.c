/* Reading the facts of a model or engine file. */
#include "tools/inspect.h"

#include <stdlib.h>
#include <string.h>

#include "builder/builder.h"
#include "graph/infer.h"
#include "onnx/import.h"
#include "onnx/weights.h"
#include "runtime/engine.h"

typedef struct counter {
    ig_arena *arena;
    ig_counts *counts;
    ig_map by_name;
} counter;

static void add_count(counter *c, const char *name, int64_t count) {
    ig_tally_entry *entry = ig_map_find(&c->by_name, name);
    if (!entry) {
        entry = ig_duplicate(c->arena, &(ig_tally_entry){.name = name}, sizeof *entry);
        ig_map_set(c->arena, &c->by_name, name, entry);
        IG_PUSH(c->arena, *c->counts, entry);
    }
    entry->count += count;
}

static int commonest_first(const void *a, const void *b) {
    const ig_tally_entry *x = *(ig_tally_entry *const *)a, *y = *(ig_tally_entry *const *)b;
    return x->count != y->count ? (x->count < y->count ? 1 : -1) : strcmp(x->name, y->name);
}

static void count_operators(counter *c, ig_bytes graph) {
    for (ig_field node = ig_fields(graph, IG_GRAPH_NODE); ig_next_field(&node);) {
        const char *domain = ig_read_domain(c->arena, node.bytes, IG_NODE_DOMAIN);
        add_count(c,
                  ig_format(c->arena, "%s%s%s", domain, *domain ? "." : "",
                            ig_text_field(c->arena, node.bytes, IG_NODE_OP)),
                  1);
        for (ig_field attr = ig_fields(node.bytes, IG_NODE_ATTRIBUTE); ig_next_field(&attr);)
            count_operators(c, ig_bytes_field(attr.bytes, IG_ATTRIBUTE_GRAPH));
    }
}

static ig_dim read_named_dim(void *symbols, ig_bytes dimension) {
    const char *name = ig_text_field(((ig_symbols *)symbols)->arena, dimension, IG_DIM_PARAM);
    return ig_dim_symbol(symbols, *name ? name : "?", true);
}

static void list_ports(ig_arena *arena, ig_bytes graph, uint32_t field, const ig_map *weights,
                       ig_named_types *ports) {
    ig_dim_reader dims = {read_named_dim, ig_new_graph(arena, NULL)->symbols};
    for (ig_field info = ig_fields(graph, field); ig_next_field(&info);) {
        const char *name = ig_text_field(arena, info.bytes, IG_INFO_NAME);
        ig_type type;
        ig_read_type(ig_bytes_field(info.bytes, IG_INFO_TYPE), &dims, &type);
        if (field == IG_GRAPH_OUTPUT || !ig_map_find(weights, name))
            IG_PUSH(arena, *ports, ((ig_named_type){name, ig_type_text(arena, &type)}));
    }
}

static void describe_source(ig_arena *arena, const ig_engine_image *image, ig_weights weights,
                            ig_contents *c) {
    counter types = {arena, .counts = &c->weights}, opsets = {arena, .counts = &c->opsets};
    ig_map by_name = {0};
    for (ig_weight *w = weights.items; w < weights.items + weights.count; w++) {
        add_count(&types, ig_dtype_name(w->tensor.dtype), ig_count(&w->tensor));
        c->weight_bytes += (int64_t)ig_tensor_bytes(&w->tensor);
        if (!w->is_nested) ig_map_set(arena, &by_name, w->name, w);
    }
    for (ig_field opset = ig_fields(image->source, IG_MODEL_OPSET); ig_next_field(&opset);) {
        const char *domain = ig_read_domain(arena, opset.bytes, IG_OPSET_DOMAIN);
        if (!*domain) domain = "ai.onnx";
        if (!ig_map_find(&opsets.by_name, domain))
            add_count(&opsets, domain, ig_int_field(opset.bytes, IG_OPSET_VERSION));
    }
    ig_bytes graph = ig_bytes_field(image->source, IG_MODEL_GRAPH);
    c->producer = ig_text_field(arena, image->source, IG_MODEL_PRODUCER);
    list_ports(arena, graph, IG_GRAPH_INPUT, &by_name, &c->inputs);
    list_ports(arena, graph, IG_GRAPH_OUTPUT, &by_name, &c->outputs);
    count_operators(&(counter){arena, .counts = &c->operators}, graph);
    if (c->operators.count)
        qsort((void *)c->operators.items, c->operators.count, sizeof(ig_tally_entry *),
              commonest_first);
}

static bool lacks_small_weight(const ig_weights *weights) {
    for (const ig_weight *w = weights->items; w < weights->items + weights->count; w++)
        if (w->blob >= 0 && ig_tensor_bytes(&w->tensor) < IG_BLOB_BYTES) return true;
    return false;
}

/* NULL if its rank is not known. */
static ig_tensor *estimated(ig_arena *arena, const ig_value *value) {
    if (!value || value->fact.type.rank == IG_UNKNOWN_RANK) return NULL;
    const ig_type *type = &value->fact.type;
    ig_tensor shape = {.dtype = type->dtype, .rank = type->rank};
    for (int i = 0; i < type->rank; i++) shape.dim[i] = ig_dim_estimate(type->dim[i]);
    ig_status status = ig_check_dims(shape.rank, shape.dim);
    bool usable = !status;
    ig_status_free(status);
    return usable ? ig_duplicate(arena, &shape, sizeof shape) : NULL;
}

static double operations_of(ig_arena *arena, const ig_node *node) {
    const ig_tensor **in = IG_NEW(arena, const ig_tensor *, ig_padded_inputs(node));
    ig_tensor **out = IG_NEW(arena, ig_tensor *, ig_padded_outputs(node));
    for (int i = 0; i < node->in_count; i++)
        if (!(in[i] = estimated(arena, node->in[i])) && node->in[i]) return 0;
    for (int i = 0; i < node->out_count; i++)
        if (!(out[i] = estimated(arena, node->out[i])) && node->out[i]) return 0;
    return node->op->arithmetic(
        &(ig_call){node, in, out, node->in_count, .out_count = node->out_count});
}

static ig_status count_arithmetic(ig_arena *arena, const ig_engine_image *image,
                                  const ig_settings *settings, double *operations) {
    ig_model *model;
    ig_import_problems problems = {0};
    IG_TRY(ig_onnx_import_leniently(arena, image->source, &image->source_blobs, &problems, &model));
    if (problems.count) return IG_OK;
    IG_TRY(ig_check_profiles(settings, model->graph));
    ig_estimate_inputs(settings, 0, IG_SHAPE_OPT, model->graph);
    IG_TRY(ig_infer_graph(model->graph));
    *operations = 0;
    for (const ig_node *node = model->graph->first; node; node = node->next)
        if (node->op->arithmetic) *operations += operations_of(arena, node);
    return IG_OK;
}

static void list_errors(ig_arena *arena, const ig_settings *settings, ig_contents *c) {
    const ig_measurement *measured = &settings->precision.measured;
    if (settings->precision.is_stale)
        c->warning = "its types and ranges were chosen for the weights before a refit";
    if (settings->precision.uncalibrated)
        c->warning = "it has no INT8 calibration, so its outputs may be wrong";
    c->error_budget = measured->budget;
    c->on_generated_inputs = measured->on_generated_inputs;
    for (size_t i = 0; i < measured->errors.count; i++)
        IG_PUSH(arena, c->errors,
                ((ig_error_summary){measured->errors.items[i].output,
                                    measured->errors.items[i].error}));
}

void ig_inspect_errors(ig_arena *arena, const ig_engine *engine, ig_contents *contents) {
    list_errors(arena, &engine->settings, contents);
}

static ig_status read_engine(ig_arena *arena, ig_bytes file, ig_engine_image *image,
                             ig_settings *settings, ig_contents *c) {
    IG_TRY(ig_read_engine_file(arena, file, image));
    IG_TRY(ig_verify_source(image, 1));
    IG_TRY(ig_decode_settings(arena, image->options, settings));
    c->is_stripped = ig_is_stripped(&image->source_blobs);
    for (const ig_plan_image *plan = image->plans; plan < image->plans + image->plan_count;
         plan++) {
        IG_TRY(ig_verify_plan(image, plan, 1));
        ig_plan_summary summary = {plan->target, plan->release,
                                   .bytes = (int64_t)plan->skeleton.size};
        summary.layers =
            (int64_t)ig_count_fields(ig_bytes_field(plan->skeleton, IG_MODEL_GRAPH), IG_GRAPH_NODE);
        for (size_t i = 0; i < plan->blobs.count; i++)
            summary.bytes += (int64_t)plan->blobs.items[i].size;
        IG_PUSH(arena, c->plans, summary);
    }
    list_errors(arena, settings, c);
    return IG_OK;
}

static ig_status read_model(ig_arena *arena, const char *path, ig_bytes file,
                            ig_engine_image *image, ig_contents *c) {
    ig_import_problems missing = {0};
    IG_TRY(
        ig_onnx_split_leniently(arena, file, path, &missing, &image->source, &image->source_blobs));
    for (size_t i = 0; i < missing.count; i++)
        IG_PUSH(arena, c->missing_data, missing.items[i].message);
    return IG_OK;
}

ig_status ig_inspect_file(ig_arena *arena, const char *path, ig_contents *contents) {
    ig_bytes file;
    ig_engine_image image = {0};
    ig_settings settings = {0};
    IG_TRY(ig_map_file(arena, path, &file));
    *contents = (ig_contents){.is_engine = ig_is_engine(file.data, file.size), .operations = -1};
    ig_status status = contents->is_engine ? read_engine(arena, file, &image, &settings, contents)
                                           : read_model(arena, path, file, &image, contents);
    ig_weights weights = {0};
    if (!status) status = ig_list_weights(arena, image.source, &image.source_blobs, &weights);
    if (status) return ig_where(status, "%s", path);
    describe_source(arena, &image, weights, contents);
    /* `check` says why a model cannot be imported. */
    if (!lacks_small_weight(&weights))
        ig_status_free(count_arithmetic(arena, &image, &settings, &contents->operations));
    return IG_OK;
}
