/* Comparing a GPU's answer with the CPU's.
 *
 * This is to catch a kernel that is wrong, and must never refuse a model for its rounding. So a
 * difference is forgiven where rounding explains it: in an output that follows from a discrete
 * choice, or one that the CPU too changes when the inputs move by a rounding's worth. */
#include <inttypes.h>
#include <math.h>

#include "api/sample.h"
#include "ops/fused/chain.h"
#include "ops/fused/quantized.h"

/* Over the largest magnitude in an output. */
#define FLOAT32_TOLERANCE 1e-3
#define TEN_BIT_TOLERANCE 5e-2
#define EIGHT_BIT_TOLERANCE 2e-1
#define ABSOLUTE_TOLERANCE 1e-6
/* Inputs are moved by this much of the tolerance; an output that moves by that much is sensitive.
 */
#define NUDGE 0.05
#define SENSITIVE 0.25
enum { NUDGES = 3 };

/* ---- What rounding can do to each value ---- */

typedef enum nature { EXACT, ROUNDED, CHOSEN, RANDOM } nature;

typedef struct survey {
    ig_arena *arena;
    ig_dtypes types; /* of all values */
} survey;

/* Rounding to a code, or moving one, is no more a choice than rounding to a float is. */
static bool handles_codes(const ig_node *node, const nature *natures) {
    if (!node->out_count || !node->out[0] || node->out[0]->fact.type.dtype != IG_UINT8)
        return false;
    const ig_value *x = ig_input(node, 0);
    return ig_gives_codes(node) ||
           (x && x->fact.type.dtype == IG_UINT8 && natures[x->id] == ROUNDED);
}

static bool chooses(const ig_node *node) {
    static const char *const choosers[] = {"Ceil",   "Floor", "Hardmax",         "Mod",  "Round",
                                           "Shrink", "Sign",  "ThresholdedRelu", "TopK", "Unique"};
    for (size_t i = 0; i < IG_COUNT_OF(choosers); i++)
        if (ig_is_op(node, choosers[i])) return true;
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i] && !ig_dtype_in(node->out[i]->fact.type.dtype, IG_FLOATS | IG_COMPLEXES))
            return true;
    return false;
}

static nature most(nature a, nature b) {
    return a > b ? a : b;
}

static const nature *survey_graph(survey *s, const ig_graph *g, nature of_inputs);

static nature nature_of(survey *s, const ig_node *node, const nature *natures) {
    if (node->op->flags & IG_OP_RANDOM) return RANDOM;
    nature found = EXACT;
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i]) found = most(found, natures[node->in[i]->id]);
    if (node->op->flags & IG_OP_READS_SHAPES) return found >= CHOSEN ? found : EXACT;
    if (node->op->flags & IG_OP_VIEW) return found;
    const ig_graph *chain = ig_chain_body(node);
    if (chain) return survey_graph(s, chain, found)[chain->outputs.items[0].value->id];
    bool rounds = !chooses(node) || handles_codes(node, natures);
    found = rounds ? most(found, ROUNDED) : found == ROUNDED ? CHOSEN : found;
    for (size_t a = 0; a < node->attrs.count; a++) {
        if (node->attrs.items[a].kind != IG_ATTR_GRAPH) continue;
        const ig_graph *body = node->attrs.items[a].graph;
        const nature *inner = survey_graph(s, body, ROUNDED);
        for (size_t i = 0; i < body->outputs.count; i++)
            found = most(found, inner[body->outputs.items[i].value->id]);
    }
    return found;
}

/* By value id. `of_inputs` is the nature of the inputs that are floats. */
static const nature *survey_graph(survey *s, const ig_graph *g, nature of_inputs) {
    nature *natures = IG_NEW(s->arena, nature, g->value_count);
    for (size_t i = 0; i < g->inputs.count; i++)
        if (ig_is_float(g->inputs.items[i]->fact.type.dtype))
            natures[g->inputs.items[i]->id] = of_inputs;
    for (const ig_node *node = g->first; node; node = node->next) {
        nature found = nature_of(s, node, natures);
        for (int i = 0; i < node->out_count; i++) {
            if (!node->out[i]) continue;
            natures[node->out[i]->id] = found;
            s->types |= IG_ONLY(node->out[i]->fact.type.dtype);
        }
    }
    return natures;
}

static bool allows(const ig_engine *gpu, ig_dtypes types) {
    return types & ig_types_in_play(&gpu->settings.precision.policy);
}

static bool allows_float16(const ig_engine *gpu) {
    return allows(gpu, IG_ONLY(IG_FLOAT16));
}

/* Whether some layer works in bfloat16 or on codes. */
static bool keeps_eight_bits(const ig_plan *plan) {
    for (const ig_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        const ig_node *node = step->node;
        if (ig_is_quantized_layer(node)) return true;
        if (node->out_count && node->out[0] && node->out[0]->fact.type.dtype == IG_BFLOAT16)
            return true;
        for (int i = 0; i < step->body_count; i++)
            if (keeps_eight_bits(step->bodies[i])) return true;
    }
    return false;
}

static double tolerance_for(const ig_engine *gpu, ig_dtypes types) {
    if (ig_dtype_in(IG_BFLOAT16, types) || keeps_eight_bits(gpu->plan)) return EIGHT_BIT_TOLERANCE;
    bool ten_bits = ig_dtype_in(IG_FLOAT16, types) || allows_float16(gpu) || gpu->settings.tf32;
    return ten_bits ? TEN_BIT_TOLERANCE : FLOAT32_TOLERANCE;
}

/* Made-up inputs may lie outside the ranges that INT8 was calibrated for, which clip them in
 * whichever layers each device quantizes. The error budget judges such an engine. */
static nature nature_of_inputs(const ig_engine *gpu) {
    return allows(gpu, IG_ONLY(IG_INT8)) ? CHOSEN : allows(gpu, IG_HALF_TYPES) ? ROUNDED : EXACT;
}

/* ---- Differences ---- */

/* These return NULL if there is no difference, and else describe the first. */
static const char *numbers_differ(ig_arena *arena, const ig_tensor *got, const ig_tensor *want,
                                  double tolerance) {
    bool exact = !ig_is_float(want->dtype);
    int64_t count = ig_count(want);
    double largest = 0;
    for (int64_t i = 0; i < count; i++)
        if (isfinite(ig_get(want, i))) largest = fmax(largest, fabs(ig_get(want, i)));
    double allowed = tolerance * largest + ABSOLUTE_TOLERANCE;
    for (int64_t i = 0; i < count; i++) {
        double a = ig_get(got, i), b = ig_get(want, i);
        /* Made-up inputs may lie outside a function's domain. */
        bool same = exact ? ig_get_int(got, i) == ig_get_int(want, i)
                          : !isfinite(b) || fabs(a - b) <= allowed;
        if (!same)
            return ig_format(arena, "element %" PRId64 " is %.9g, and the CPU's is %.9g", i, a, b);
    }
    return NULL;
}

static const char *values_differ(ig_arena *arena, const ig_tensor *got, const ig_tensor *want,
                                 double tolerance) {
    if (!ig_same_layout(got, want))
        return ig_format(arena, "it is %s%s, and the CPU's is %s%s", ig_dtype_name(got->dtype),
                         IG_SHAPE_TEXT(got), ig_dtype_name(want->dtype), IG_SHAPE_TEXT(want));
    /* Only the host handles strings. */
    if (want->kind == IG_NONE || want->dtype == IG_STRING) return NULL;
    if (want->kind == IG_TENSOR) {
        ig_tensor a = ig_real_view(got), b = ig_real_view(want);
        return numbers_differ(arena, &a, &b, tolerance);
    }
    const char *difference = NULL;
    for (int64_t i = 0; !difference && i < want->dim[0]; i++)
        difference = values_differ(arena, ig_items(got)[i], ig_items(want)[i], tolerance);
    return difference;
}

/* ---- The check ---- */

typedef struct verdict {
    const char *difference; /* NULL if there is none */
    const ig_tensor *wanted;
    bool forgiven;
} verdict;

static void nudge_inputs(const ig_sample *sample, double share, uint64_t seed) {
    for (size_t i = 0; i < sample->inputs.count; i++) {
        ig_tensor t = ig_real_view(sample->inputs.items[i]);
        if (!ig_dtype_in(t.dtype, IG_FLOATS)) continue;
        for (int64_t at = 0, count = ig_count(&t); at < count; at++) {
            bool up = ig_hash((const uint64_t[]){seed, i, (uint64_t)at}, 3 * sizeof seed) & 1;
            ig_put(&t, at, ig_get(&t, at) * (up ? 1 + share : 1 - share));
        }
    }
}

static void forgive_sensitive(const ig_sample *sample, verdict *verdicts, size_t count,
                              double tolerance) {
    for (uint64_t round = 0; round < NUDGES; round++) {
        nudge_inputs(sample, NUDGE * tolerance, round);
        ig_status status = ig_context_run(sample->on_cpu);
        bool ran = !status;
        ig_status_free(status);
        for (size_t i = 0; ran && i < count; i++)
            if (verdicts[i].difference && !verdicts[i].forgiven)
                verdicts[i].forgiven =
                    values_differ(sample->arena, ig_context_output(sample->on_cpu, i),
                                  verdicts[i].wanted, SENSITIVE * tolerance) != NULL;
    }
}

static ig_status announce(const ig_engine *gpu, const verdict *verdicts) {
    for (size_t i = 0; i < gpu->outputs.count; i++) {
        const char *name = gpu->outputs.items[i].name;
        if (!verdicts[i].difference) continue;
        if (!verdicts[i].forgiven)
            return ig_fail(IG_UNSUPPORTED,
                           "on made-up inputs, the GPU gets output '%s' wrong: %s%s", name,
                           verdicts[i].difference,
                           allows_float16(gpu) ? "; float16 may be too narrow for this model" : "");
        ig_log(&gpu->log, IG_LOG_INFO,
               "Output '%s' is too sensitive to rounding to be checked against the CPU: %s", name,
               verdicts[i].difference);
    }
    ig_log(&gpu->log, IG_LOG_VERBOSE, "The GPU's answer was checked against the CPU's");
    return IG_OK;
}

static ig_status judge(const ig_sample *sample, const ig_engine *gpu, const ig_graph *g) {
    survey s = {.arena = sample->arena};
    const nature *natures = survey_graph(&s, g, nature_of_inputs(gpu));
    double tolerance = tolerance_for(gpu, s.types);
    verdict *verdicts = IG_NEW(s.arena, verdict, g->outputs.count);
    bool doubt = false;
    for (size_t i = 0; i < g->outputs.count; i++) {
        nature kind = natures[g->outputs.items[i].value->id];
        if (kind == RANDOM) continue;
        const ig_tensor *wanted = ig_context_output(sample->on_cpu, i);
        if (kind == ROUNDED && wanted->dtype == IG_UINT8) kind = CHOSEN;
        const char *difference =
            values_differ(s.arena, ig_context_output(sample->on_gpu, i), wanted, tolerance);
        if (!difference) continue;
        verdicts[i] = (verdict){difference, ig_clone_tensor(s.arena, wanted), kind == CHOSEN};
        doubt |= kind != CHOSEN;
    }
    if (doubt) forgive_sensitive(sample, verdicts, g->outputs.count, tolerance);
    return announce(gpu, verdicts);
}

ig_status ig_check_answers(ig_arena *arena, const ig_engine *gpu, const ig_engine *cpu) {
    static const char purpose[] = "check the GPU's answer against the CPU's";
    ig_sample sample;
    IG_TRY(ig_make_sample(arena, gpu, cpu, IG_SHAPE_MIN, purpose, &sample));
    if (!sample.on_gpu) return IG_OK;
    ig_status status = ig_context_run(sample.on_gpu);
    if (!status) return judge(&sample, gpu, cpu->plan->graph);
    /* The sample's own limits, on memory and on loops, say nothing against the engine. */
    if (ig_status_code(status) != IG_NO_MEMORY && ig_status_code(status) != IG_CANCELLED)
        return ig_where(status, "the GPU fails on made-up inputs that the CPU runs");
    ig_log(&gpu->log, IG_LOG_INFO, "Cannot %s: %s", purpose, ig_status_message(status));
    ig_status_free(status);
    return IG_OK;
}
