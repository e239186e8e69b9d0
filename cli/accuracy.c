/* Holds the outputs to those of --loadRefOutputs, by trtexec's measures. */
#include "command.h"
#include "console.h"

#include <math.h>

ig_status ig_check_accuracy_flags(ig_arena *arena, const ig_settings *s) {
    const ig_accuracy_flags *f = &s->accuracy;
    if (!f->outputs.count && f->pairs.count < 2) {
        if (f->threshold > 0) ig_warn("--accuracyThreshold is not used without --loadRefOutputs");
        return IG_OK;
    }
    for (int pair = 0; pair < (int)ig_max((int64_t)f->pairs.count, 1); pair++)
        if (!ig_items_of_group(arena, &s->inputs, pair).count ||
            !ig_items_of_group(arena, &f->outputs, pair).count)
            return ig_fail(IG_BAD_ARGUMENT,
                           "reference pair %d needs both --loadInputs and --loadRefOutputs", pair);
    if (s->skip_inference || s->time_loading || s->duration_s < 0)
        return ig_fail(IG_BAD_ARGUMENT, "--loadRefOutputs needs inference that runs and ends");
    if (f->threshold > 0) return IG_OK;
    return ig_fail(IG_BAD_ARGUMENT, "--loadRefOutputs needs an --accuracyThreshold above 0");
}

typedef struct sums {
    double beyond, absolute, squared, largest; /* of the differences */
    double product, found, expected;           /* inner products, for the cosine */
} sums;

static void add_element(const ig_accuracy_flags *f, double found, double expected, sums *s) {
    if (!isfinite(expected) && (found == expected || (isnan(found) && isnan(expected)))) return;
    bool is_finite = isfinite(found) && isfinite(expected);
    double gap = is_finite ? fabs(found - expected) : INFINITY;
    s->beyond += !is_finite || gap > f->atol + f->rtol * fabs(expected);
    s->absolute += gap;
    s->squared += gap * gap;
    s->largest = fmax(s->largest, gap);
    s->product += found * expected;
    s->found += found * found;
    s->expected += expected * expected;
}

static double cosine_loss(const sums *s) {
    if (s->largest == 0 || isinf(s->largest)) return s->largest;
    double norms = sqrt(s->found) * sqrt(s->expected);
    return norms > 0 ? fmax(0, 1 - s->product / norms) : 1;
}

static double loss_of(const ig_accuracy_flags *f, ig_tensor found, ig_tensor expected) {
    sums s = {0};
    int64_t count = ig_count(&found);
    for (int64_t i = 0; i < count; i++) add_element(f, ig_get(&found, i), ig_get(&expected, i), &s);
    double share = 1 / (double)ig_max(count, 1);
    switch (f->algorithm) {
    case IG_L0_LOSS: return s.beyond * share;
    case IG_L1_LOSS: return s.absolute * share;
    case IG_L2_LOSS: return s.squared * share;
    case IG_LARGEST_LOSS: return s.largest;
    default: return cosine_loss(&s);
    }
}

static ig_status measure(const ig_job *job, size_t index, const char *path, double *loss) {
    const ig_tensor *found = ig_context_output(job->context, index), *expected;
    if (found->kind != IG_TENSOR || found->dtype == IG_STRING)
        return ig_fail(IG_BAD_ARGUMENT, "it is no tensor of numbers: use 'ingot compare'");
    bool is_raw;
    IG_TRY(ig_read_value_file(job->arena, path, ig_engine_output(job->engine, index), &expected,
                              &is_raw));
    if (expected->kind != IG_TENSOR) return ig_fail(IG_BAD_ARGUMENT, "%s holds no tensor", path);
    ig_shape shape = {.rank = found->rank};
    for (int axis = 0; axis < found->rank; axis++) shape.dim[axis] = found->dim[axis];
    IG_TRY(ig_where(ig_fit_shape(job->arena, &shape, &expected), "%s", path));
    *loss = loss_of(&job->settings->accuracy, ig_real_view(found), ig_real_view(expected));
    return IG_OK;
}

static ig_status check_pair(const ig_job *job, size_t *failures) {
    const ig_accuracy_flags *f = &job->settings->accuracy;
    ig_named_list files = ig_items_of_group(job->arena, &f->outputs, job->pair);
    for (size_t i = 0; i < ig_engine_output_count(job->engine); i++) {
        const char *name = ig_port_name(ig_engine_output(job->engine, i));
        const ig_named *file = ig_find_named(&files, name);
        if (!file) continue;
        double loss = 0;
        IG_TRY(ig_where(measure(job, i, file->path, &loss), "--loadRefOutputs: output '%s'", name));
        bool passed = loss < f->threshold;
        ig_info("Accuracy of '%s' (pair %d): loss = %g, %s", name, job->pair, loss,
                passed ? "passed" : "failed");
        *failures += !passed;
    }
    return IG_OK;
}

ig_status ig_check_accuracy(const ig_job *job) {
    const ig_accuracy_flags *f = &job->settings->accuracy;
    size_t failures = 0;
    for (ig_job own = *job; f->outputs.count && (size_t)own.pair < f->pairs.count; own.pair++) {
        if (own.pair) IG_TRY(ig_set_inputs(&own));
        if (own.pair) IG_TRY(ig_context_run(own.context));
        IG_TRY(check_pair(&own, &failures));
    }
    if (!failures) return IG_OK;
    return ig_fail(IG_BAD_ARGUMENT, "Accuracy check failed: the loss reaches %g in %zu output%s",
                   f->threshold, failures, failures > 1 ? "s" : "");
}
