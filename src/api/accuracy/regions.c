/* Dividing two graphs of one model into regions, and estimating the time of each. */
#include "api/accuracy/regions.h"

#include <math.h>

#include "backend/estimate.h"
#include "ops/fused/quantized.h"
#include "passes/match.h"

/* A layer that only converts reads a float and writes a code. */
enum { CONVERSION_BYTES = sizeof(float) + 1 };

/* One of the model's nodes. Those of a region form a tree. */
typedef struct origin {
    struct origin *parent;
    ig_width_choice *region; /* of a root */
    bool is_int8;
    double wide_seconds; /* if it is, as a float32 layer on its own */
} origin;

typedef struct divider {
    ig_arena *arena;
    ig_regions *regions;
    const ig_policy *policy;
    ig_pass_options costs;
} divider;

/* ---- Dividing ---- */

static origin *origin_named(const divider *d, const char *name) {
    origin *found = ig_map_find(&d->regions->by_origin, name);
    if (found) return found;
    found = IG_NEW(d->arena, origin, 1);
    ig_map_set(d->arena, &d->regions->by_origin, ig_format(d->arena, "%s", name), found);
    return found;
}

static origin *root_of(origin *member) {
    origin *root = member;
    while (root->parent) root = root->parent;
    while (member != root) {
        origin *next = member->parent;
        member->parent = root;
        member = next;
    }
    return root;
}

static void join_origins(const divider *d, const ig_node *node) {
    origin *first = NULL;
    for (size_t i = 0; i < node->origins.count; i++) {
        origin *root = root_of(origin_named(d, node->origins.items[i]));
        if (!first) first = root;
        if (root != first) root->parent = first;
    }
}

/* A conversion bears the name of the layer that it serves. Once it has joined other work, it
 * belongs where that work does in float32. */
static origin *home_of(const ig_regions *regions, const ig_node *node) {
    origin *home = NULL;
    for (size_t i = 0; i < node->origins.count && (!home || home->is_int8); i++) {
        origin *found = ig_map_find(&regions->by_origin, node->origins.items[i]);
        if (found) home = found;
    }
    return home ? root_of(home) : NULL;
}

ig_width_choice *ig_region_of(const ig_regions *regions, const ig_node *node) {
    const origin *home = home_of(regions, node);
    return home ? home->region : NULL;
}

/* They are numbered in the order in which the narrow graph reaches them. */
static void divide(const divider *d, const ig_graph *wide, const ig_graph *narrow) {
    ig_regions *regions = d->regions;
    for (const ig_node *node = wide->first; node; node = node->next) join_origins(d, node);
    for (const ig_node *node = narrow->first; node; node = node->next)
        if (ig_is_quantized_layer(node)) join_origins(d, node);
    regions->choices = IG_NEW(d->arena, ig_width_choice, narrow->node_count);
    regions->layers = IG_NEW(d->arena, ig_name_list, narrow->node_count);
    for (const ig_node *node = narrow->first; node; node = node->next) {
        origin *home = home_of(regions, node);
        if (home && !home->region) home->region = &regions->choices[regions->count++];
    }
}

/* ---- Estimating ---- */

static double bytes_of(const ig_value *value) {
    if (!value || value->fact.constant || !ig_has_rank(value)) return 0;
    ig_tensor shape = ig_estimated_shape(value);
    return (double)ig_count(&shape) * ig_dtype_bits(ig_type_at(value)->dtype) / 8;
}

/* What a fusion saves, and no tactic's cost counts: a launch, and a trip through memory. */
static double overhead_seconds(const divider *d, const ig_node *node) {
    if (node->op->flags & IG_OP_VIEW || ig_is_any(node, "Concat Split Shape ingot.Dims")) return 0;
    double bytes = 0;
    for (int i = 0; i < node->in_count; i++) bytes += bytes_of(node->in[i]);
    return d->costs.launch_seconds + bytes * d->costs.byte_seconds;
}

/* The source is the region whose codes would take longest to make anew. */
static void note_codes(const divider *d, const ig_node *node, ig_width_choice *region) {
    for (int i = 0; i < node->in_count; i++) {
        const ig_value *codes = node->in[i];
        if (!codes || !codes->producer || ig_type_at(codes)->dtype != IG_UINT8) continue;
        ig_width_choice *source = ig_region_of(d->regions, codes->producer);
        double seconds =
            d->costs.launch_seconds + CONVERSION_BYTES * bytes_of(codes) * d->costs.byte_seconds;
        if (!source || source >= region || seconds <= region->conversion_seconds) continue;
        region->source = source;
        region->conversion_seconds = seconds;
    }
}

/* Layers that are float32 in both graphs do the same arithmetic in each, so theirs is left out. */
static void add_int8_layer(const divider *d, const ig_node *node, ig_width_choice *region) {
    region->seconds[IG_WIDE] += origin_named(d, node->name)->wide_seconds;
    region->seconds[IG_NARROW] += d->costs.layer_cost(d->costs.cost_context, node);
    if (ig_leeway_of(d->policy, node).demanded) region->seconds[IG_WIDE] = INFINITY;
    IG_PUSH(d->arena, d->regions->layers[region - d->regions->choices],
            ig_format(d->arena, "%s", node->name));
}

static void estimate(const divider *d, const ig_graph *g, ig_width width) {
    ig_regions *regions = d->regions;
    for (const ig_node *node = g->first; node; node = node->next) {
        ig_bytes signature = ig_layer_signature(g->arena, node, false);
        regions->digest = ig_mix(regions->digest, ig_hash(signature.data, signature.size));
        ig_width_choice *region = ig_region_of(regions, node);
        if (!region) continue;
        region->seconds[width] += overhead_seconds(d, node);
        if (width == IG_WIDE) continue;
        note_codes(d, node, region);
        if (ig_is_quantized_layer(node)) add_int8_layer(d, node, region);
    }
}

static void note_int8_layers(const divider *d, const ig_int8_layers *layers) {
    for (size_t i = 0; i < layers->count; i++) {
        const ig_int8_layer *layer = &layers->items[i];
        if (!layer->taken) continue;
        origin *taken = origin_named(d, layer->name);
        taken->is_int8 = true;
        taken->wide_seconds = layer->wide_seconds;
    }
}

ig_status ig_find_regions(const ig_build builds[IG_WIDTHS], ig_arena *scratch, ig_arena *arena,
                          ig_regions *regions) {
    *regions = (ig_regions){0};
    ig_int8_layers layers = {0};
    ig_build narrow_build = builds[IG_NARROW];
    narrow_build.int8_outcome = &layers;
    ig_model *wide, *narrow;
    IG_TRY(ig_draft_graph(&builds[IG_WIDE], scratch, NULL, &wide));
    IG_TRY(ig_draft_graph(&narrow_build, scratch, NULL, &narrow));
    divider d = {arena, regions, .policy = &narrow_build.settings.precision.policy};
    ig_offer_costs(&narrow_build, &d.costs);
    note_int8_layers(&d, &layers);
    divide(&d, wide->graph, narrow->graph);
    estimate(&d, wide->graph, IG_WIDE);
    estimate(&d, narrow->graph, IG_NARROW);
    for (size_t i = 0; i < regions->count; i++) {
        if (regions->choices[i].seconds[IG_WIDE] == INFINITY) regions->layers[i].count = 0;
        regions->layer_count += regions->layers[i].count;
    }
    return IG_OK;
}
