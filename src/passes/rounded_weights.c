/* Rounding the weights of a float32 layer to int8, and making up for that in its bias. */
#include "passes/codes.h"

#include <math.h>
#include <string.h>

/* Weights may lie unaligned in the model's file. */
static float weight_at(const ig_tensor *weights, int64_t index) {
    float weight;
    memcpy(&weight, (const char *)weights->data + index * (int64_t)sizeof weight, sizeof weight);
    return weight;
}

/* Symmetric, so that no kernel needs the sums of the input's rows. */
static bool find_scales(const ig_tensor *weights, const ig_weight_layout *l, float *scales) {
    bool finite = true;
    int64_t at = 0;
    for (int64_t row = 0; row < l->outer; row++) {
        for (int64_t c = 0; c < l->channels; c++) {
            float largest = scales[c];
            for (int64_t i = 0; i < l->inner; i++) {
                float size = fabsf(weight_at(weights, at++));
                finite &= size < INFINITY;
                largest = size > largest ? size : largest;
            }
            scales[c] = largest;
        }
    }
    for (int64_t c = 0; c < l->channels; c++) {
        scales[c] /= INT8_MAX;
        if (!ig_is_usable_scale(scales[c]) && scales[c] < 1) scales[c] = 1; /* all round to 0 */
    }
    return finite;
}

bool ig_round_weights(ig_arena *arena, const ig_tensor *weights, const ig_weight_layout *l,
                      ig_weight_codes *w) {
    float *scales = IG_NEW(arena, float, l->channels);
    if (!find_scales(weights, l, scales)) return false;
    ig_tensor *codes = ig_new_tensor(arena, IG_INT8, weights->rank, weights->dim);
    int8_t *to = codes->data;
    int64_t at = 0;
    for (int64_t row = 0; row < l->outer; row++)
        for (int64_t c = 0; c < l->channels; c++)
            for (int64_t i = 0; i < l->inner; i++, at++)
                to[at] = (int8_t)lrintf(weight_at(weights, at) / scales[c]);
    *w = (ig_weight_codes){.codes = codes, .scales = {scales, (size_t)l->channels}};
    return true;
}

/* What rounding the weights takes from output channel `c`, on an input of these means. */
static double rounding_shift(const ig_node *layer, const ig_weight_layout *l,
                             const ig_weight_codes *w, const float *means, int64_t c) {
    const ig_tensor *weights = layer->in[1]->fact.constant;
    int64_t inputs = weights->dim[!l->axis], taps = l->outer * l->inner / inputs;
    int64_t groups = ig_is_fused_op(layer, "Conv") ? ig_attr_int(layer, "group") : 1;
    const int8_t *codes = w->codes->data;
    means += c / (l->channels / groups) * inputs;
    double shift = 0;
    for (int64_t input = 0; input < inputs; input++) {
        int64_t first = l->axis ? input * l->channels + c : c * l->inner + input * taps;
        for (int64_t i = first; i < first + taps; i++)
            shift += (weight_at(weights, i) - (float)codes[i] * w->scales.items[c]) * means[input];
    }
    return shift;
}

ig_value *ig_patch_corrected_bias(ig_patch *p, const ig_node *layer, const ig_weight_layout *l,
                                  const ig_weight_codes *w, const float *means) {
    const ig_value *old = ig_input(layer, 2);
    float *elements;
    ig_value *bias = ig_patch_vector(p, l->channels, &elements);
    for (int64_t c = 0; c < l->channels; c++)
        elements[c] = (float)(rounding_shift(layer, l, w, means, c) +
                              (old ? ig_get(old->fact.constant, c) : 0));
    return bias;
}
