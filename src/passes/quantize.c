/* Putting the layers of a float32 model in INT8, where the builder allows it and it is faster. */
#include "passes/quantize.h"

#include "graph/infer.h"
#include "passes/codes.h"

#include <math.h>
#include <string.h>

/* ---- Candidates ---- */

static const char *copy_text(ig_arena *arena, const char *text) {
    return ig_text(arena, text, strlen(text));
}

static ig_int8_layer describe_layer(ig_arena *arena, const ig_node *node) {
    bool is_product = !ig_is_op(node, "Conv");
    return (ig_int8_layer){.name = copy_text(arena, node->name),
                           .output = copy_text(arena, node->out[0]->name),
                           .input = copy_text(arena, node->in[0]->name),
                           .channel_axis = is_product ? -1 - !!ig_attr_int(node, "transA") : 1,
                           .is_product = is_product};
}

static bool is_named_layer(const ig_node *node) {
    return ig_is_any(node, "Conv Gemm MatMul") && node->in[0]->name && node->out[0]->name;
}

ig_status ig_list_int8_layers(ig_graph *g, ig_arena *arena, ig_int8_layers *layers) {
    *layers = (ig_int8_layers){0};
    IG_TRY(ig_infer_graph(g));
    if (ig_is_quantized_graph(g)) return IG_OK;
    bool *varies = IG_NEW(g->arena, bool, g->value_count);
    for (size_t i = 0; i < g->inputs.count; i++) varies[g->inputs.items[i]->id] = true;
    for (const ig_node *node = g->first; node; node = node->next) {
        bool any = node->op->flags & IG_OP_RANDOM;
        for (int i = 0; i < node->in_count; i++) any |= node->in[i] && varies[node->in[i]->id];
        for (int i = 0; i < node->out_count; i++)
            if (node->out[i]) varies[node->out[i]->id] = any;
        if (is_named_layer(node) && ig_is_float32(node->in[0]) && varies[node->in[0]->id] &&
            !varies[node->in[1]->id])
            IG_PUSH(arena, *layers, describe_layer(arena, node));
    }
    return IG_OK;
}

/* Rewrites hand a node's name on, so the address of the name tells the entry. */
void ig_tag_int8_layers(ig_graph *g, const ig_int8_layers *layers) {
    ig_map by_output = {0};
    for (size_t i = 0; i < layers->count; i++) {
        layers->items[i].taken = false;
        ig_map_set(g->arena, &by_output, layers->items[i].output, &layers->items[i]);
    }
    for (ig_node *node = g->first; node; node = node->next) {
        if (!is_named_layer(node)) continue;
        const ig_int8_layer *entry = ig_map_find(&by_output, node->out[0]->name);
        if (entry) node->name = entry->name;
    }
}

/* ---- Weights ---- */

/* Symmetric, so that no kernel needs the sums of the input's rows. */
static bool find_scales(const float *weights, const ig_weight_layout *l, float *scales) {
    bool finite = true;
    for (int64_t row = 0; row < l->outer; row++) {
        for (int64_t c = 0; c < l->channels; c++) {
            float largest = scales[c];
            for (int64_t i = 0; i < l->inner; i++) {
                float size = fabsf(*weights++);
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

static bool round_weights(ig_arena *arena, const ig_tensor *weights, const ig_weight_layout *l,
                          ig_weight_codes *w) {
    float *scales = IG_NEW(arena, float, l->channels);
    const float *from = weights->data;
    if (!find_scales(from, l, scales)) return false;
    ig_tensor *codes = ig_new_tensor(arena, IG_INT8, weights->rank, weights->dim);
    int8_t *to = codes->data;
    for (int64_t row = 0; row < l->outer; row++)
        for (int64_t c = 0; c < l->channels; c++)
            for (int64_t i = 0; i < l->inner; i++) *to++ = (int8_t)lrintf(*from++ / scales[c]);
    *w = (ig_weight_codes){.codes = codes, .scales = {scales, (size_t)l->channels}};
    return true;
}

/* What rounding the weights takes from output channel `c`, on an input of these means. */
static double rounding_shift(const ig_node *layer, const ig_tensor *weights,
                             const ig_weight_layout *l, const ig_weight_codes *w,
                             const float *means, int64_t c) {
    int64_t inputs = weights->dim[!l->axis], taps = l->outer * l->inner / inputs;
    int64_t groups = ig_is_fused_op(layer, "Conv") ? ig_attr_int(layer, "group") : 1;
    const float *exact = weights->data;
    const int8_t *codes = w->codes->data;
    means += c / (l->channels / groups) * inputs;
    double shift = 0;
    for (int64_t input = 0; input < inputs; input++) {
        int64_t first = l->axis ? input * l->channels + c : c * l->inner + input * taps;
        for (int64_t i = first; i < first + taps; i++)
            shift += (exact[i] - (float)codes[i] * w->scales.items[c]) * means[input];
    }
    return shift;
}

static ig_value *corrected_bias(ig_patch *p, const ig_node *layer, const ig_tensor *weights,
                                const ig_weight_layout *l, const ig_weight_codes *w,
                                const float *means) {
    const ig_value *old = ig_input(layer, 2);
    float *elements;
    ig_value *bias = ig_patch_vector(p, l->channels, &elements);
    for (int64_t c = 0; c < l->channels; c++)
        elements[c] = (float)(rounding_shift(layer, weights, l, w, means, c) +
                              (old ? ig_get(old->fact.constant, c) : 0));
    return bias;
}

/* ---- Choosing layers ---- */

enum { MOST_STEPS_BACK = 12 };

/* Whether an 8-bit layer could write the value's codes itself, in its epilogue. */
static bool comes_from_quantized_layer(const ig_value *value, bool may_move, int *steps_left) {
    const ig_node *node = value->producer;
    if (ig_is_quantized_layer(node)) return true;
    if (--*steps_left < 0) return false;
    if (may_move && ig_commutes_with_rounding(node))
        return comes_from_quantized_layer(node->in[0], true, steps_left);
    for (int i = 0; ig_is_elementwise(node) && i < node->in_count; i++)
        if (node->in[i] && !ig_is_stretched(node->in[i], value) &&
            comes_from_quantized_layer(node->in[i], false, steps_left))
            return true;
    return false;
}

/* Of a layer that only quantizes: it is bound by the five bytes an element that it moves. */
static double conversion_seconds(const ig_value *value, bool for_device) {
    double launch = for_device ? 3e-6 : 1e-6, bytes_per_second = for_device ? 1e12 : 3e10;
    return launch +
           5 * (double)ig_dim_estimate(ig_type_count(ig_type_at(value))) / bytes_per_second;
}

/* After an 8-bit layer, the input's codes cost nothing, and it is a wide layer that leaves the next
 * one a conversion to pay for. */
static bool is_preferred(const ig_pass_options *options, const ig_node *narrow, const ig_node *wide) {
    double cost = options->layer_cost(options->cost_context, narrow);
    double rival = options->layer_cost(options->cost_context, wide);
    ig_leeway leeway = ig_leeway_of(options->policy, wide);
    if (leeway.demanded && ig_dtype_in(IG_INT8, leeway.types)) return cost < INFINITY;
    if (ig_attr_int(narrow, "dynamic")) return cost < rival;
    if (comes_from_quantized_layer(wide->in[0], true, &(int){MOST_STEPS_BACK}))
        return cost < rival + conversion_seconds(wide->out[0], options->for_device);
    return cost + conversion_seconds(wide->in[0], options->for_device) < rival;
}

static void propose_int8(ig_patch *p, const ig_node *layer, const ig_int8_layer *entry,
                         ig_arena *scratch) {
    const ig_tensor *weights = layer->in[1]->fact.constant;
    ig_dynamic dynamic = entry->mode == IG_INT8_DYNAMIC ? IG_DYNAMIC_ROWS : IG_STATIC;
    ig_coding coding = ig_coding_of_range(entry->low, entry->high);
    if (!dynamic && (isnan(entry->low + entry->high) || !ig_is_usable_scale(coding.scale))) return;
    ig_weight_layout l;
    ig_weight_codes w;
    if (!weights || !ig_is_float32(layer->in[1]) || !ig_read_weight_layout(layer, weights, &l))
        return;
    weights = ig_aligned_tensor(scratch, weights);
    if (!round_weights(p->graph->arena, weights, &l, &w)) return;
    ig_node *node = ig_patch_quantized_layer(p, layer, layer->in[0], dynamic, coding, &w);
    ig_value *result = ig_patch_infer(p, node);
    if (p->abandoned || !is_preferred(p->options, node, layer)) return;
    if (entry->input_means.count &&
        ig_dim_is(ig_dim_at(layer->in[0], -1), (int64_t)entry->input_means.count))
        ig_set_input(node, 2, corrected_bias(p, layer, weights, &l, &w, entry->input_means.items));
    ig_patch_replace(p, layer->out[0], result);
}

static void free_scratch(void *scratch) {
    ig_arena_free(scratch);
}

void ig_quantize_layers(ig_graph *g, const ig_pass_options *options, const ig_logger *log) {
    ig_map by_name = {0};
    for (size_t i = 0; i < options->int8.count; i++) {
        ig_int8_layer *entry = &options->int8.items[i];
        ig_map_put(g->arena, &by_name, &entry->name, sizeof entry->name, entry);
    }
    ig_arena *scratch = IG_NEW(g->arena, ig_arena, 1);
    ig_arena_defer(g->arena, free_scratch, scratch);
    ig_patch p = {.options = options};
    for (ig_node *node = g->first; node; node = node->next) {
        ig_int8_layer *entry = ig_map_get(&by_name, &node->name, sizeof node->name);
        if (!entry || entry->mode == IG_INT8_OFF || !ig_is_any(node, "ingot.Conv ingot.MatMul"))
            continue;
        ig_begin_patch(&p, node);
        propose_int8(&p, node, entry, scratch);
        ig_arena_reset(scratch);
        if (!ig_finish_patch(&p)) continue;
        entry->taken = true;
        ig_log(log, IG_LOG_VERBOSE, "rule int8-layer rewrote node '%s' (%s)", node->name,
               node->op->name);
    }
}

/* ---- Sharing codes ---- */

/* The finest of the Quantize nodes that read a value, if its other readers are all residual sums.
 */
static ig_node *finest_rounding(const ig_value *value, ig_coding *finest) {
    ig_node *best = NULL;
    for (const ig_use *use = value->uses; use; use = use->next) {
        ig_coding coding;
        if (ig_is_op(use->node, "Add")) continue;
        if (!ig_is_conversion(use->node, IG_P_QUANTIZE, &coding)) return NULL;
        if (best && finest->scale <= coding.scale) continue;
        best = use->node;
        *finest = coding;
    }
    return best;
}

static void share_codes_of(ig_node *producer) {
    ig_value *value = producer->out[0];
    ig_coding coding;
    if (!ig_is_float32(value) || value->use_count < 2) return;
    if (ig_is_conversion(producer, IG_P_DEQUANTIZE, NULL)) return;
    ig_node *quantize = finest_rounding(value, &coding);
    if (!quantize || !comes_from_quantized_layer(value, false, &(int){MOST_STEPS_BACK})) return;
    if (producer->next != quantize) ig_move_node(quantize, producer->next);
    ig_patch p = {0};
    ig_begin_patch(&p, quantize->next);
    ig_value *rounded = ig_patch_conversion(&p, IG_P_DEQUANTIZE, quantize->out[0], coding);
    ig_replace_uses(value, rounded);
    ig_set_input(quantize, 0, value);
}

void ig_share_codes(ig_graph *g) {
    for (ig_node *node = g->first; node; node = node->next)
        if (ig_is_quantized_layer(node) || ig_is_elementwise(node)) share_codes_of(node);
}
