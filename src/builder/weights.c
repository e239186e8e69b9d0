/* Judging whether a layer's weights may, and should, be stored in 16 bits. */
#include "builder/weights.h"

#include <math.h>
#include <string.h>

#define LARGEST_FLOAT16 65504.0F
#define LARGEST_BFLOAT16 0x1.fep127F
/* Weights that are all below this would mostly be subnormal in float16, and lose their digits. */
#define LEAST_FLOAT16_PEAK 0x1p-11F

/* Fewer weights than this gain nothing, so their layers stay float32 unless asked. */
enum { FEWEST_UNASKED = 1 << 16 };

static uint32_t magnitude_bits(const ig_tensor *t, size_t index) {
    uint32_t bits;
    memcpy(&bits, (const char *)t->data + index * sizeof bits, sizeof bits);
    return bits & INT32_MAX;
}

static float float_of(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static bool is_exact(uint32_t magnitude, ig_dtype type) {
    if (type == IG_BFLOAT16) return !(magnitude & 0xffff);
    /* Adding 1/2 rounds to float16's smallest step. */
    float x = float_of(magnitude);
    return !(magnitude & 0x1fff) && x <= LARGEST_FLOAT16 && x + 0.5F - 0.5F == x;
}

static bool holds_exactly(const ig_tensor *t, ig_dtype type) {
    for (size_t i = 0, count = (size_t)ig_count(t); i < count; i++)
        if (!is_exact(magnitude_bits(t, i), type)) return false;
    return true;
}

/* Magnitudes are ordered as their bits are. */
static bool is_in_range(const ig_tensor *t, ig_dtype type) {
    uint32_t largest = 0;
    for (size_t i = 0, count = (size_t)ig_count(t); i < count; i++)
        if (magnitude_bits(t, i) > largest) largest = magnitude_bits(t, i);
    float peak = float_of(largest);
    if (type == IG_BFLOAT16) return peak <= LARGEST_BFLOAT16;
    return peak <= LARGEST_FLOAT16 && (peak >= LEAST_FLOAT16_PEAK || peak == 0);
}

bool ig_may_store_weights(const ig_policy *policy, const ig_tactic *tactic, const ig_node *node) {
    ig_dtype type = tactic->weight_type;
    if (type == IG_UNDEFINED) return true;
    const ig_tensor *weights = node->in[tactic->rounded_input]->fact.constant;
    if (weights->dtype == type) return true;
    ig_dtypes allowed = ig_leeway_of(policy, node).types;
    if (ig_dtype_in(type, allowed) && is_in_range(weights, type)) {
        /* At the same speed, float16 has three more bits. */
        if (type == IG_FLOAT16 || !ig_dtype_in(IG_FLOAT16, allowed)) return true;
        if (!is_in_range(weights, IG_FLOAT16)) return true;
    }
    return ig_count(weights) >= FEWEST_UNASKED && ig_demanded_type(policy, node) == IG_UNDEFINED &&
           holds_exactly(weights, type);
}

/* Whether `after` is `before`, made longer along one dynamic axis that is not the last. */
static bool extends(const ig_type *after, const ig_type *before) {
    if (after->rank < 3 || after->rank != before->rank) return false;
    int grown = 0;
    for (int i = 0; i < after->rank; i++) {
        if (ig_dim_same(after->dim[i], before->dim[i])) continue;
        if (i == after->rank - 1 || ig_dim_is_const(before->dim[i]) ||
            ig_dim_estimate(after->dim[i]) <= ig_dim_estimate(before->dim[i]))
            return false;
        grown++;
    }
    return grown == 1;
}

/* A decoder returns a longer copy of a cache that it was given. Every layer has one, so the last
 * few outputs tell. */
static bool keeps_cache(const ig_graph *g) {
    enum { OUTPUTS_SEEN = 4 };
    for (size_t back = 1; back <= OUTPUTS_SEEN && back <= g->outputs.count; back++) {
        const ig_type *output = &g->outputs.items[g->outputs.count - back].value->fact.type;
        for (size_t i = 0; i < g->inputs.count; i++)
            if (extends(output, &g->inputs.items[i]->fact.type)) return true;
    }
    return false;
}

bool ig_wants_half_weights(const ig_policy *policy, const ig_node *node) {
    if (ig_leeway_of(policy, node).demanded) return true;
    return ig_is_fused_op(node, "MatMul") && !ig_type_is_static(&node->out[0]->fact.type, NULL) &&
           keeps_cache(node->graph);
}
