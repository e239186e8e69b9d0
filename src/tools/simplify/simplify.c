/* The steps of simplifying a model. */
#include "tools/simplify/document.h"

#include <string.h>
#include <strings.h>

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
