/* Putting the layers of a float32 model in INT8, where the builder allows it and it is faster. */
#include "passes/quantize.h"

#include "graph/infer.h"
#include "passes/codes.h"
#include "passes/widths.h"

#include <math.h>
#include <string.h>

#define WIDE_LAYERS "ingot.Conv ingot.MatMul"
#define NARROW_LAYERS "ingot.QConv ingot.QMatMul"

/* ---- Listing layers ---- */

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

/* ---- Choosing layers ---- */

enum { MOST_STEPS_BACK = 12 };

/* The time that an element of a layer's input takes beyond what the tactics' costs count, as bytes
 * moved: when it is stored as a float, and when a layer of its own then quantizes it. */
enum { FLOAT_BYTES = 3, CONVERSION_BYTES = 5 };

typedef struct candidate {
    ig_node *node;
    ig_int8_layer *entry;
    ig_weight_layout layout;
    ig_weight_codes weights;
    ig_width_choice *choice;
} candidate;

/* The layer among `names` that could write the value's codes itself, in its epilogue, or NULL. */
static const ig_node *find_source(const ig_value *value, const char *names, bool may_move,
                                  int *steps_left) {
    const ig_node *node = value->producer, *source = NULL;
    if (ig_is_any(node, names)) return node;
    if (--*steps_left < 0) return NULL;
    if (may_move && ig_commutes_with_rounding(node))
        return find_source(node->in[0], names, true, steps_left);
    for (int i = 0; !source && ig_is_elementwise(node) && i < node->in_count; i++)
        if (node->in[i] && !ig_is_stretched(node->in[i], value))
            source = find_source(node->in[i], names, false, steps_left);
    return source;
}

/* A conversion stands for nothing of the model's, least of all what was folded into its layer. It
 * keeps that layer's name, to be known by. */
static void label_conversion(ig_node *conversion, const char *layer) {
    conversion->name = layer;
    conversion->origins.count = 0;
    IG_PUSH(conversion->graph->arena, conversion->origins, layer);
}

static ig_node *patch_narrow_layer(ig_patch *p, const candidate *c) {
    ig_dynamic dynamic = c->entry->is_product ? IG_DYNAMIC_ROWS : IG_DYNAMIC_TENSOR;
    if (c->entry->mode == IG_INT8_STATIC) dynamic = IG_STATIC;
    ig_coding coding = ig_coding_of_range(c->entry->low, c->entry->high);
    ig_begin_patch(p, c->node);
    ig_node *node =
        ig_patch_quantized_layer(p, c->node, c->node->in[0], dynamic, coding, &c->weights);
    node->in[0]->name = c->node->in[0]->name; /* so that its codes can be marked */
    if (dynamic == IG_STATIC) label_conversion(node->in[0]->producer, node->name);
    ig_patch_infer(p, node);
    return node;
}

static bool has_usable_range(const ig_int8_layer *entry) {
    return !isnan(entry->low + entry->high) &&
           ig_is_usable_scale(ig_coding_of_range(entry->low, entry->high).scale);
}

/* Rounds its weights and estimates both widths. False if it cannot be INT8. */
static bool weigh_candidate(ig_patch *p, candidate *c) {
    const ig_pass_options *options = p->options;
    const ig_node *layer = c->node;
    const ig_tensor *weights = layer->in[1]->fact.constant;
    bool is_static = c->entry->mode == IG_INT8_STATIC;
    if (is_static && !has_usable_range(c->entry)) return false;
    if (!weights || !ig_is_float32(layer->in[1])) return false;
    if (!ig_read_weight_layout(layer, weights, &c->layout)) return false;
    if (!ig_round_weights(layer->graph->arena, weights, &c->layout, &c->weights)) return false;
    const ig_node *narrow = patch_narrow_layer(p, c);
    double *seconds = c->choice->seconds;
    seconds[IG_NARROW] =
        p->abandoned ? INFINITY : options->layer_cost(options->cost_context, narrow);
    seconds[IG_WIDE] = c->entry->wide_seconds = options->layer_cost(options->cost_context, layer);
    ig_finish_patch(p);
    ig_leeway leeway = ig_leeway_of(options->policy, layer);
    if (leeway.demanded && ig_dtype_in(IG_INT8, leeway.types)) seconds[IG_WIDE] = INFINITY;
    if (is_static) {
        double count = (double)ig_dim_estimate(ig_type_count(ig_type_at(layer->in[0])));
        double byte = count * options->byte_seconds;
        seconds[IG_WIDE] += FLOAT_BYTES * byte;
        c->choice->conversion_seconds =
            options->launch_seconds + (FLOAT_BYTES + CONVERSION_BYTES) * byte;
    }
    return seconds[IG_NARROW] < INFINITY;
}

/* Fills both arrays, which have room for every node, and returns the number of candidates. */
static size_t find_candidates(ig_patch *p, ig_graph *g, candidate *all, ig_width_choice *choices) {
    ig_map by_name = {0};
    for (size_t i = 0; i < p->options->int8.count; i++) {
        ig_int8_layer *entry = &p->options->int8.items[i];
        ig_map_put(g->arena, &by_name, &entry->name, sizeof entry->name, entry);
    }
    ig_width_choice **by_result = IG_NEW(g->arena, ig_width_choice *, g->value_count);
    size_t count = 0;
    for (ig_node *node = g->first; node; node = node->next) {
        candidate *c = &all[count];
        *c = (candidate){.node = node,
                         .entry = ig_map_get(&by_name, &node->name, sizeof node->name),
                         .choice = &choices[count]};
        *c->choice = (ig_width_choice){0};
        if (!c->entry || c->entry->mode == IG_INT8_OFF || !ig_is_any(node, WIDE_LAYERS)) continue;
        if (!weigh_candidate(p, c)) continue;
        const ig_node *source =
            find_source(node->in[0], WIDE_LAYERS, true, &(int){MOST_STEPS_BACK});
        c->choice->source = source ? by_result[source->out[0]->id] : NULL;
        by_result[node->out[0]->id] = &choices[count++];
    }
    return count;
}

static void make_narrow(ig_patch *p, const candidate *c) {
    ig_node *node = patch_narrow_layer(p, c);
    ig_floats means = c->entry->input_means;
    if (means.count && ig_dim_is(ig_dim_at(c->node->in[0], -1), (int64_t)means.count))
        ig_set_input(node, 2,
                     ig_patch_corrected_bias(p, c->node, &c->layout, &c->weights, means.items));
    ig_patch_replace(p, c->node->out[0], node->out[0]);
    c->entry->taken |= ig_finish_patch(p);
}

void ig_quantize_layers(ig_graph *g, const ig_pass_options *options, const ig_logger *log) {
    ig_patch p = {.options = options};
    candidate *all = IG_NEW(g->arena, candidate, g->node_count);
    ig_width_choice *choices = IG_NEW(g->arena, ig_width_choice, g->node_count);
    size_t count = find_candidates(&p, g, all, choices);
    ig_choose_widths(choices, count);
    for (const candidate *c = all; c < all + count; c++) {
        if (!c->choice->is_narrow) continue;
        make_narrow(&p, c);
        ig_log(log, IG_LOG_VERBOSE, "rule int8-layer rewrote node '%s' (%s)", c->node->name,
               c->node->op->name);
    }
}

void ig_untangle_int8_origins(ig_graph *g, const ig_int8_layers *layers) {
    ig_map taken = {0};
    for (size_t i = 0; i < layers->count; i++)
        if (layers->items[i].taken) ig_map_set(g->arena, &taken, layers->items[i].name, &taken);
    for (ig_node *node = g->first; taken.count && node; node = node->next) {
        size_t kept = 0;
        for (size_t i = 0; i < node->origins.count; i++) {
            const char *origin = node->origins.items[i];
            if (!ig_map_find(&taken, origin) || !strcmp(origin, node->name))
                node->origins.items[kept++] = origin;
        }
        if (kept) node->origins.count = kept;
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
    if (!quantize || !find_source(value, NARROW_LAYERS, false, &(int){MOST_STEPS_BACK})) return;
    if (producer->next != quantize) ig_move_node(quantize, producer->next);
    ig_patch p = {0};
    ig_begin_patch(&p, quantize->next);
    ig_value *rounded = ig_patch_conversion(&p, IG_P_DEQUANTIZE, quantize->out[0], coding);
    label_conversion(rounded->producer, quantize->name);
    ig_replace_uses(value, rounded);
    ig_set_input(quantize, 0, value);
}

void ig_share_codes(ig_graph *g) {
    for (ig_node *node = g->first; node; node = node->next)
        if (ig_is_quantized_layer(node) || ig_is_elementwise(node)) share_codes_of(node);
}
