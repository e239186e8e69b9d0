/* Float16 and bfloat16 on the CPU, which computes in float32: the rules that tidy the Casts around
 * widened regions. */
#include "passes/precision.h"
#include "passes/rules.h"

#include <string.h>

/* A product's weights beyond this many are never widened, even for the length of the build. Smaller
 * ones are, so that every rule and tactic can have them; packing may narrow them again. */
enum { HUGE_WEIGHTS = 1 << 22 };

/* If `value` is a constant of 16 bits cast to float32, returns that constant. */
static ig_value *half_constant_behind(const ig_value *value) {
    const ig_node *cast = ig_is_float32(value) ? ig_made_by(value, "Cast") : NULL;
    const ig_tensor *constant = cast ? cast->in[0]->fact.constant : NULL;
    return constant && ig_dtype_in(constant->dtype, IG_HALF_TYPES) ? cast->in[0] : NULL;
}

static void look_up_first(ig_patch *p, ig_node *gather) {
    ig_value *table = half_constant_behind(gather->in[0]);
    if (!table) return;
    ig_node *copy = ig_patch_copy(p, gather);
    ig_set_input(copy, 0, table);
    ig_patch_replace(p, gather->out[0], ig_patch_cast(p, ig_patch_infer(p, copy), IG_FLOAT32));
}

/* A region that the model itself goes on to widen need not be rounded first. */
static void skip_rounding(ig_patch *p, ig_node *cast) {
    const ig_node *edge = cast->in[0]->producer;
    if (ig_is_float32(cast->out[0]) && ig_is_region_edge(edge) && ig_is_float32(edge->in[0]))
        ig_patch_replace(p, cast->out[0], edge->in[0]);
}

/* Undoes a Cast from `half`, or else adds one to it. */
static ig_value *as_halves(ig_patch *p, ig_value *value, ig_dtype half) {
    const ig_node *cast = ig_made_by(value, "Cast");
    if (cast && ig_type_at(cast->in[0])->dtype == half) return cast->in[0];
    return ig_patch_cast(p, value, half);
}

/* A decoder's cache comes in and goes out in 16 bits, so it is lengthened in those, and widened
 * once. */
static void extend_halves(ig_patch *p, ig_node *concat) {
    const ig_node *entry = concat->in[0]->producer;
    if (!ig_is_region_edge(entry) || entry->in[0]->producer || entry->in[0]->fact.constant) return;
    ig_dtype half = ig_type_at(entry->in[0])->dtype;
    ig_value *result = NULL;
    for (const ig_use *use = concat->out[0]->uses; use; use = use->next)
        if (ig_is_region_edge(use->node) && ig_is_graph_output(use->node->out[0]))
            result = use->node->out[0];
    if (!result) return;
    ig_value **parts = IG_NEW(p->graph->arena, ig_value *, concat->in_count);
    for (int i = 0; i < concat->in_count; i++) parts[i] = as_halves(p, concat->in[i], half);
    ig_value *joined =
        ig_patch_infer(p, ig_patch_like(p, concat, "Concat", parts, concat->in_count));
    ig_patch_replace(p, result, joined);
    ig_patch_replace(p, concat->out[0], ig_patch_cast(p, joined, IG_FLOAT32));
}

static uint32_t bits_of_float16(uint32_t half) {
    enum { REBIAS = (127 - 15) << 23, INFINITE = 0x7c00, LEAST_NORMAL = 0x400 };
    uint32_t size = half & 0x7fff, bits = (size << 13) + (size >= INFINITE ? 2 * REBIAS : REBIAS);
    float subnormal = (float)size * 0x1p-24F;
    if (size < LEAST_NORMAL) memcpy(&bits, &subnormal, sizeof bits);
    return bits | half >> 15 << 31;
}

static const ig_tensor *widen_tensor(ig_arena *arena, const ig_tensor *from) {
    ig_tensor *to = IG_NEW(arena, ig_tensor, 1);
    *to = ig_tensor_of(IG_FLOAT32, from->rank, from->dim);
    uint32_t *words = to->data = ig_alloc_data(arena, ig_tensor_bytes(to));
    const char *source = from->data;
    bool is_float16 = from->dtype == IG_FLOAT16;
    for (size_t i = 0, count = (size_t)ig_count(from); i < count; i++) {
        uint16_t half;
        memcpy(&half, source + i * sizeof half, sizeof half);
        words[i] = is_float16 ? bits_of_float16(half) : (uint32_t)half << 16;
    }
    return to;
}

static bool only_products_read(const ig_value *weights) {
    for (const ig_use *use = weights->uses; use; use = use->next)
        if (use->index != 1 || !ig_is_any(use->node, "MatMul Gemm")) return false;
    return true;
}

static void widen_weights(ig_patch *p, ig_node *cast) {
    ig_value *wide = cast->out[0];
    const ig_value *weights = half_constant_behind(wide);
    if (!weights || ig_is_graph_output(wide)) return;
    const ig_tensor *halves = weights->fact.constant;
    if (halves->rank == 2 && ig_count(halves) > HUGE_WEIGHTS && only_products_read(wide)) return;
    const ig_tensor *floats = widen_tensor(p->graph->arena, halves);
    ig_patch_replace(p, wide, ig_add_constant(p->graph, weights->name, floats));
}

static void multiply_by_halves(ig_patch *p, ig_node *product) {
    ig_value *weights = half_constant_behind(product->in[1]);
    if (!weights || ig_rank_of(weights) != 2) return;
    ig_node *copy = ig_patch_copy(p, product);
    ig_set_input(copy, 1, weights);
    ig_patch_replace(p, product->out[0], ig_patch_infer(p, copy));
}

const ig_rule ig_region_edge_rules[] = {
    {"half-table", "Gather", look_up_first},
    {"half-cache", "Concat", extend_halves},
    {"unrounded-region", "Cast", skip_rounding},
    {0},
};

const ig_rule ig_widened_weight_rules[] = {
    {"widened-weights", "Cast", widen_weights},
    {0},
};

const ig_rule ig_half_weight_rules[] = {
    {"half-weights", "ingot.MatMul", multiply_by_halves},
    {0},
};
