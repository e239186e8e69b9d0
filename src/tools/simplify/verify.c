/* Runs a simplified model beside its original. */
#include "tools/simplify/document.h"

#include "api/sample.h"
#include "runtime/settings.h"
#include "tools/compare.h"
#include "tools/handles.h"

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
    ig_bytes model;
    IG_TRY(ig_join_document(arena, job->document, &model));
    IG_TRY(ig_engine_build_file(job->path, *options, original));
    return ig_engine_build_memory(model.data, model.size, NULL, *options, simplified);
}

static bool draws(const ig_node *node) {
    if (!ig_is_op(node, "Dropout")) return node->op->flags & IG_OP_RANDOM;
    const ig_value *training = node->in_count > 2 ? node->in[2] : NULL;
    const ig_tensor *known = training ? training->fact.constant : NULL;
    return training && !(known && known->data && ig_count(known) == 1 && !ig_get_int(known, 0));
}

static bool is_random(const ig_graph *g) {
    for (const ig_node *node = g->first; node; node = node->next) {
        if (draws(node)) return true;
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
