/* The steps of simplifying a model, and checking and saving the result. */
#include "tools/simplify/document.h"

#include <string.h>
#include <strings.h>

#include "api/sample.h"
#include "base/spelling.h"
#include "runtime/settings.h"
#include "tools/compare.h"
#include "tools/handles.h"

#define PROTOBUF_LIMIT (((size_t)2 << 30) - (1 << 20))

static ig_status fix_input(ig_document *d, ig_doc_port *port, const ig_shape *shape) {
    ig_type type = ig_doc_type(port->value);
    bool fits =
        type.kind == IG_TENSOR && (type.rank == shape->rank || type.rank == IG_UNKNOWN_RANK);
    for (int i = 0; fits && i < type.rank; i++)
        fits = !ig_dim_differs(type.dim[i], ig_dim_of(shape->dim[i]));
    IG_TRY(ig_check_dims(shape->rank, shape->dim));
    if (!fits)
        return ig_fail(IG_BAD_ARGUMENT, "shape %s does not fit input '%s', which is %s",
                       IG_SHAPE_TEXT(shape), port->value->name, ig_type_text(d->arena, &type));
    ig_tensor fixed = ig_tensor_of(type.dtype, shape->rank, shape->dim);
    port->new_type = ig_type_of(&fixed);
    port->new_type.optional = type.optional;
    return IG_OK;
}

static bool is_named_exactly(const ig_simplification *job, const char *input) {
    for (size_t i = 0; i < job->shapes.count; i++)
        if (!strcmp(job->shapes.items[i].input, input)) return true;
    return false;
}

/* An exact name wins over a pattern. */
static ig_status fix_shape(ig_document *d, const ig_simplification *job,
                           const ig_fixed_shape *fixed) {
    bool found = false;
    ig_guess guess = {.typed = fixed->input};
    for (size_t i = 0; i < d->graph->inputs.count; i++) {
        ig_doc_port *port = &d->graph->inputs.items[i];
        const char *name = port->value->name;
        ig_consider_name(&guess, name);
        if (!ig_name_matches(fixed->input, name)) continue;
        found = true;
        if (!strcmp(fixed->input, name) || !is_named_exactly(job, name))
            IG_TRY(fix_input(d, port, &fixed->shape));
    }
    if (found) return IG_OK;
    return ig_fail(IG_BAD_ARGUMENT, "the model has no input '%s'%s", fixed->input,
                   ig_suggestion(d->arena, &guess));
}

/* Exporters declare sizes that are stale, or -1. */
static void declare_inferred_types(ig_doc_ports *ports) {
    for (ig_doc_port *port = ports->items; port < ports->items + ports->count; port++) {
        ig_type type = ig_doc_type(port->value);
        if (type.kind == IG_TENSOR && !type.optional && type.rank != IG_UNKNOWN_RANK)
            port->new_type = type;
    }
}

static ig_status simplify(ig_document *d, ig_simplification *job) {
    IG_TRY(ig_read_document(d->arena, job->path, d));
    job->nodes_before = d->nodes_read;
    ig_tidy(d);
    if (job->shapes.count) IG_TRY(ig_analyse(d));
    for (size_t i = 0; i < job->shapes.count; i++) IG_TRY(fix_shape(d, job, &job->shapes.items[i]));
    IG_TRY(d->tensorrt ? ig_serve_tensorrt(d) : ig_fold_document(d));
    declare_inferred_types(&d->graph->inputs);
    declare_inferred_types(&d->graph->outputs);
    job->nodes_after = ig_tidy(d);
    return IG_OK;
}

ig_status ig_simplify(ig_arena *arena, ig_simplification *job) {
    ig_document *d = job->document = IG_NEW(arena, ig_document, 1);
    *d = (ig_document){arena, .analysis = IG_NEW(arena, ig_arena, 1), .remarks = &job->remarks};
    if (job->runtime && !strcasecmp(job->runtime, "tensorrt-7")) d->tensorrt = 7;
    if (job->runtime && !strcasecmp(job->runtime, "tensorrt-8")) d->tensorrt = 8;
    if (job->runtime && !d->tensorrt)
        return ig_fail(IG_BAD_ARGUMENT, "the runtime is '%s', expected tensorrt-7 or tensorrt-8",
                       job->runtime);
    ig_arena_adopt(arena, d->analysis);
    return ig_where(simplify(d, job), "%s", job->path);
}

/* ---- As a file ---- */

typedef struct joiner {
    ig_writer model;
    ig_blobs blobs;
    const char *location; /* of the external data, or NULL to keep it in the model */
    ig_blobs external;
    size_t bytes; /* of the blobs so far */
} joiner;

static void write_entry(ig_writer *out, const char *key, const char *value) {
    size_t entry = ig_begin_message(out, IG_TENSOR_EXTERNAL);
    ig_write_text(out, IG_ENTRY_KEY, key);
    ig_write_text(out, IG_ENTRY_VALUE, value);
    ig_end_message(out, entry);
}

static ig_status join_tensor(void *argument, ig_bytes proto) {
    joiner *j = argument;
    ig_arena *arena = j->model.arena;
    uint64_t index;
    if (!ig_is_external(proto) || !ig_parse_size(ig_external_entry(proto, "blob"), &index)) {
        ig_write_raw(&j->model, proto);
        return IG_OK;
    }
    ig_bytes data = j->blobs.items[index];
    ig_write_tensor_without_data(&j->model, proto);
    if (j->location) {
        write_entry(&j->model, "location", j->location);
        write_entry(&j->model, "offset", ig_format(arena, "%zu", j->bytes));
        write_entry(&j->model, "length", ig_format(arena, "%zu", data.size));
        ig_write_int(&j->model, IG_TENSOR_LOCATION, IG_LOCATION_EXTERNAL);
        IG_PUSH(arena, j->external, data);
    } else {
        ig_write_bytes(&j->model, IG_TENSOR_RAW, data);
    }
    j->bytes += data.size;
    return IG_OK;
}

static ig_status join(ig_arena *arena, const ig_document *d, const char *location, joiner *j) {
    *j = (joiner){.model.arena = arena, .location = location};
    ig_bytes skeleton = ig_write_document(arena, d, false, &j->blobs);
    return ig_rewrite_tensors(&j->model, skeleton, IG_MODEL_PROTO, join_tensor, j);
}

ig_status ig_save_simplified(ig_arena *arena, const ig_simplification *job, const char *path) {
    const char *data_path = ig_format(arena, "%s.data", path);
    joiner j;
    IG_TRY(join(arena, job->document, ig_name_of(data_path), &j));
    if (j.model.size + j.bytes > PROTOBUF_LIMIT)
        IG_TRY(ig_write_file(data_path, j.external.items, j.external.count));
    else
        IG_TRY(join(arena, job->document, NULL, &j));
    return ig_write_file(path, &(ig_bytes){j.model.data, j.model.size}, 1);
}

/* ---- Verifying ---- */

static ig_status build_both(ig_arena *arena, const ig_simplification *job, ig_engine **original,
                            ig_engine **simplified) {
    ig_options **options = ig_options_slot(arena);
    IG_TRY(ig_options_create(options));
    IG_TRY(ig_options_set_device(*options, "cpu"));
    IG_TRY(ig_options_set_optimization_level(*options, 0));
    for (size_t i = 0; i < job->shapes.count; i++) {
        const ig_fixed_shape *fixed = &job->shapes.items[i];
        for (ig_shape_role role = IG_SHAPE_MIN; role <= IG_SHAPE_MAX; role++)
            IG_TRY(ig_options_set_shape(*options, fixed->input, role, fixed->shape.rank,
                                        fixed->shape.dim));
    }
    joiner j;
    IG_TRY(join(arena, job->document, NULL, &j));
    IG_TRY(ig_engine_build_file(job->path, *options, original));
    return ig_engine_build_memory(j.model.data, j.model.size, NULL, *options, simplified);
}

static bool is_random(const ig_graph *g) {
    for (const ig_node *node = g->first; node; node = node->next) {
        if (node->op->flags & IG_OP_RANDOM && !ig_is_op(node, "Dropout")) return true;
        for (size_t i = 0; i < node->attrs.count; i++)
            if (node->attrs.items[i].kind == IG_ATTR_GRAPH && is_random(node->attrs.items[i].graph))
                return true;
    }
    return false;
}

static ig_status compare_outputs(const ig_engine *engine, const ig_sample *sample) {
    IG_TRY(ig_context_run(sample->on_gpu));
    for (size_t i = 0; i < ig_engine_output_count(engine); i++) {
        const ig_tensor *expected = ig_context_output(sample->on_cpu, i);
        bool is_narrow = ig_dtype_bits(expected->dtype) < 32;
        ig_tolerance tolerance = {.relative = is_narrow ? 1e-2 : 1e-4, .absolute = 1e-6};
        double worst = 0;
        IG_TRY(ig_where(
            ig_compare_values(ig_context_output(sample->on_gpu, i), expected, tolerance, &worst),
            "output '%s'", ig_port_name(ig_engine_output(engine, i))));
    }
    return IG_OK;
}

ig_status ig_verify_simplified(ig_arena *arena, const ig_simplification *job, const char **excuse) {
    ig_engine **original = ig_engine_slot(arena), **simplified = ig_engine_slot(arena);
    IG_TRY(build_both(arena, job, original, simplified));
    *excuse = "the model draws random numbers";
    if (is_random((*original)->model->graph)) return IG_OK;
    /* The second role has larger sizes, where any are dynamic. */
    for (ig_shape_role role = IG_SHAPE_MIN; role <= IG_SHAPE_OPT; role++) {
        ig_sample sample;
        IG_TRY(ig_make_sample(arena, *simplified, *original, role, "verify", &sample));
        *excuse = sample.on_cpu ? NULL : "the model does not run on made-up inputs";
        if (*excuse) break;
        IG_TRY(ig_where(compare_outputs(*original, &sample),
                        "the simplified model differs from the original"));
    }
    return IG_OK;
}
