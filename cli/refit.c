/* The refit flags. */
#include "command.h"
#include "console.h"

#include "tools/handles.h"

#include <ingot/refit.h>

const char *ig_new_weights(const ig_settings *s) {
    if (s->refit_from) return s->refit_from;
    return s->refit && s->load_engine ? s->onnx : NULL;
}

static void free_refitter(void *place) {
    ig_refitter_free(*(ig_refitter **)place);
}

/* For the job's engine, or for its file if it has none yet. */
static ig_status open_refitter(const ig_job *job, ig_refitter **refitter) {
    ig_refitter **slot = IG_NEW(job->arena, ig_refitter *, 1);
    ig_arena_defer(job->arena, free_refitter, (void *)slot);
    ig_status status = job->engine ? ig_refitter_create(job->engine, slot)
                                   : ig_refitter_open(job->settings->load_engine, slot);
    *refitter = *slot;
    return status;
}

static ig_status build(const ig_job *job, const ig_refitter *refitter, ig_engine **engine) {
    double start = ig_seconds();
    IG_TRY(ig_refitter_build(refitter, job->options, engine));
    ig_info("Engine refitted in %g ms.", 1e3 * (ig_seconds() - start));
    return IG_OK;
}

ig_status ig_refit_job(ig_job *job, const char *model) {
    ig_refitter *refitter;
    IG_TRY(open_refitter(job, &refitter));
    IG_TRY(ig_refitter_read_model(refitter, model));
    ig_engine **engine = ig_engine_slot(job->arena);
    IG_TRY(build(job, refitter, engine));
    job->engine = *engine;
    return IG_OK;
}

static void print_weights(ig_arena *arena, const ig_refitter *refitter) {
    ig_info("Refittable weights: %zu", ig_refitter_weight_count(refitter));
    for (size_t i = 0; i < ig_refitter_weight_count(refitter); i++) {
        const ig_port *weight = ig_refitter_weight(refitter, i);
        ig_shape shape = ig_declared_shape(weight);
        ig_info("%s: %s (%s)%s", ig_port_name(weight), ig_precision_name(ig_port_dtype(weight)),
                ig_join_dims(arena, shape.rank, shape.dim, 'x'),
                ig_refitter_is_missing(refitter, i) ? ", stripped" : "");
    }
}

ig_status ig_dump_stripped_weights(const ig_job *job, bool *is_stripped) {
    const ig_settings *s = job->settings;
    *is_stripped = false;
    if (!s->dump_refit || !s->load_engine || ig_new_weights(s)) return IG_OK;
    ig_refitter *refitter;
    IG_TRY(open_refitter(job, &refitter));
    for (size_t i = 0; i < ig_refitter_weight_count(refitter); i++)
        *is_stripped |= ig_refitter_is_missing(refitter, i);
    if (*is_stripped) print_weights(job->arena, refitter);
    return IG_OK;
}

ig_status ig_report_refit(const ig_job *job) {
    const ig_settings *s = job->settings;
    /* A refit with new weights has been timed already. */
    bool times = s->time_refit && !ig_new_weights(s);
    if (!s->dump_refit && !times) return IG_OK;
    ig_refitter *refitter;
    IG_TRY(open_refitter(job, &refitter));
    if (s->dump_refit) print_weights(job->arena, refitter);
    ig_engine *same = NULL;
    if (times) IG_TRY(build(job, refitter, &same));
    ig_engine_free(same);
    return IG_OK;
}
