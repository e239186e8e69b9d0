/* Applying the precision settings to an imported graph: INT8 layers, and the types of bindings. */
#include "builder/types.h"

#include <math.h>

#include "ops/registry.h"
#include "passes/names.h"

#define INDICES (IG_ONLY(IG_INT32) | IG_ONLY(IG_INT64))

/* ---- INT8 layers ---- */

/* The layer becomes INT8 before it takes in the nodes after it, whose demands must count too. */
static ig_leeway leeway_once_fused(const ig_policy *policy, const ig_node *layer) {
    ig_node fused = {.graph = layer->graph};
    ig_merge_origins(&fused, layer);
    for (const ig_value *value = layer->out[0]; value && value->use_count == 1;) {
        const ig_node *reader = value->uses->node;
        if (!ig_is_elementwise(reader) && !ig_is_any(reader, "BatchNormalization")) break;
        ig_merge_origins(&fused, reader);
        value = reader->out[0];
    }
    return ig_leeway_of(policy, ig_demanded_type(policy, &fused) == IG_UNDEFINED ? layer : &fused);
}

static void request_layer(const ig_precision *p, const ig_tensor_range *range, ig_leeway leeway,
                          ig_int8_layer *layer) {
    if (!range || !ig_dtype_in(IG_INT8, leeway.types)) return;
    /* The range of a generated input would clip real ones. */
    bool dynamic = p->uncalibrated || (layer->is_product && p->dynamic_products);
    layer->mode = dynamic ? IG_INT8_DYNAMIC : IG_INT8_STATIC;
    layer->low = range->low;
    layer->high = range->high;
    /* One shift would swamp the small rows that a range of their own has kept. */
    if (layer->mode == IG_INT8_STATIC && range->axis == layer->channel_axis)
        layer->input_means = range->means;
}

ig_status ig_request_int8(const ig_precision *p, ig_place place, ig_graph *g,
                          ig_int8_layers *layers) {
    if (!p->ranges.count || !ig_dtype_in(IG_INT8, ig_types_in_play(&p->policy))) return IG_OK;
    IG_TRY(ig_list_int8_layers(g, g->arena, layers));
    ig_map ranges = ig_ranges_by_tensor(g->arena, &p->ranges);
    ig_map values = ig_values_by_name(g), slow = {0};
    for (size_t i = 0; place == IG_HOST && i < p->slow_on_cpu.count; i++)
        ig_map_set(g->arena, &slow, p->slow_on_cpu.items[i], &slow);
    for (size_t i = 0; i < layers->count; i++) {
        ig_int8_layer *layer = &layers->items[i];
        const ig_value *result = ig_map_find(&values, layer->output);
        ig_leeway leeway = leeway_once_fused(&p->policy, result->producer);
        if (leeway.demanded || !ig_map_find(&slow, layer->name))
            request_layer(p, ig_map_find(&ranges, layer->input), leeway, layer);
    }
    return IG_OK;
}

/* ---- Which type each binding gets ---- */

typedef struct binding {
    const char *name;
    ig_dtype own, bound;
    float scale; /* of an int8 binding */
} binding;

static bool is_convertible(ig_dtype own, ig_dtype bound, bool is_input) {
    if (ig_dtype_in(own, INDICES)) return ig_dtype_in(bound, INDICES);
    if (own == IG_FLOAT32 && bound == IG_INT8) return true;
    return ig_dtype_in(own, IG_FLOATS) &&
           (ig_dtype_in(bound, IG_FLOATS) || (is_input && bound == IG_UINT8));
}

static size_t count_bindings(const ig_graph *g, bool is_input) {
    return is_input ? g->inputs.count : g->outputs.count;
}

static binding binding_at(const ig_precision *p, const ig_graph *g, bool is_input, size_t index) {
    const ig_dtype_list *types = is_input ? &p->input_types : &p->output_types;
    const ig_value *value = is_input ? g->inputs.items[index] : g->outputs.items[index].value;
    const ig_type *type = &value->fact.type;
    if (!is_input && type->dtype == IG_UNDEFINED) type = &g->outputs.items[index].declared;
    binding b = {is_input ? value->name : g->outputs.items[index].name, type->dtype,
                 .bound = types->count ? types->items[index % types->count] : IG_UNDEFINED};
    if (b.bound == IG_UNDEFINED) b.bound = b.own;
    if (type->kind != IG_TENSOR || type->optional) b.own = b.own == b.bound ? b.own : IG_UNDEFINED;
    return b;
}

ig_dtypes ig_reduced_bindings(const ig_precision *p, const ig_graph *g) {
    ig_dtypes types = 0;
    for (int is_input = 0; is_input < 2; is_input++) {
        for (size_t i = 0; i < count_bindings(g, is_input); i++) {
            binding b = binding_at(p, g, is_input, i);
            if (b.own != b.bound && is_convertible(b.own, b.bound, is_input))
                types |= IG_ONLY(b.bound);
        }
    }
    return types & IG_REDUCED_TYPES;
}

ig_name_list ig_int8_bindings(ig_arena *arena, const ig_precision *p, const ig_graph *g) {
    ig_name_list names = {0};
    for (int is_input = 0; is_input < 2; is_input++) {
        for (size_t i = 0; i < count_bindings(g, is_input); i++) {
            binding b = binding_at(p, g, is_input, i);
            if (b.own == IG_FLOAT32 && b.bound == IG_INT8) IG_PUSH(arena, names, b.name);
        }
    }
    return names;
}

/* One type for all is meant for those that can take it: float16 is not for a model's token ids. */
static ig_status check_side(const ig_precision *p, const ig_graph *g, bool is_input) {
    const char *side = is_input ? "input" : "output";
    size_t given = is_input ? p->input_types.count : p->output_types.count;
    size_t count = count_bindings(g, is_input), refused = 0;
    if (given > 1 && given != count)
        return ig_fail(IG_BAD_ARGUMENT, "%zu %s types are given, expected 1 or %zu", given, side,
                       count);
    for (size_t i = 0; i < count; i++) {
        binding b = binding_at(p, g, is_input, i);
        if (b.own == b.bound || is_convertible(b.own, b.bound, is_input)) continue;
        if (given > 1 || ++refused == count)
            return ig_fail(IG_UNSUPPORTED, "%s '%s' is %s in the model, and cannot be bound as %s",
                           side, b.name, ig_dtype_name(b.own), ig_dtype_name(b.bound));
    }
    return IG_OK;
}

ig_status ig_check_bindings(const ig_precision *p, const ig_graph *g) {
    IG_TRY(check_side(p, g, true));
    return check_side(p, g, false);
}

/* ---- Converting ---- */

typedef struct converter {
    ig_graph *graph;
    ig_node *before; /* where new nodes go; NULL is the end */
    const binding *binding;
} converter;

static ig_node *add(const converter *c, const char *op, ig_value *const *inputs, int count) {
    ig_node *node = ig_add_node(c->graph, c->before, ig_onnx_op(op), inputs, count, 1);
    node->name = ig_format(c->graph->arena, "%s (as %s)", c->binding->name,
                           ig_dtype_name(c->binding->bound));
    node->origins.count = 0;
    return node;
}

static ig_value *cast(const converter *c, ig_value *x, ig_dtype to) {
    ig_node *node = add(c, "Cast", IG_VALUES(x));
    ig_set_int(node, "to", to);
    return node->out[0];
}

static ig_value *number(const converter *c, double value) {
    return ig_add_scalar(c->graph, IG_FLOAT32, value);
}

/* A QuantizeLinear would make the passes take the model for one that is already quantized. */
static ig_value *to_bound(const converter *c, ig_value *x) {
    if (c->binding->bound == IG_INT8) {
        x = add(c, "Div", IG_VALUES(x, number(c, c->binding->scale)))->out[0];
        x = add(c, "Round", IG_VALUES(x))->out[0];
        x = add(c, "Clip", IG_VALUES(x, number(c, INT8_MIN), number(c, INT8_MAX)))->out[0];
    }
    return cast(c, x, c->binding->bound);
}

static ig_value *from_bound(const converter *c, ig_value *x) {
    x = cast(c, x, c->binding->own);
    if (c->binding->bound != IG_INT8) return x;
    return add(c, "Mul", IG_VALUES(x, number(c, c->binding->scale)))->out[0];
}

static void rebind_input(ig_graph *g, const binding *b, ig_value *input, bool pretends) {
    converter c = {g, g->first, b};
    /* The conversions' own use of the input must not be redirected. */
    ig_value *stand_in = ig_new_value(g, NULL);
    ig_replace_uses(input, stand_in);
    if (!pretends) input->fact.type.dtype = b->bound;
    ig_value *converted = from_bound(&c, pretends ? to_bound(&c, input) : input);
    converted->name = ig_format(g->arena, "%s (converted)", b->name);
    ig_replace_uses(stand_in, converted);
}

static void rebind_output(ig_graph *g, const binding *b, size_t index, bool pretends) {
    converter c = {g, NULL, b};
    ig_value *converted = to_bound(&c, g->outputs.items[index].value);
    if (!pretends) g->outputs.items[index].declared.dtype = b->bound;
    ig_set_graph_output(g, (int)index, pretends ? from_bound(&c, converted) : converted);
}

static ig_status find_scale(const ig_map *ranges, binding *b) {
    const ig_tensor_range *range = ig_map_find(ranges, b->name);
    b->scale = range ? ig_symmetric_scale(range) : 0;
    if (b->bound != IG_INT8 || (b->scale > 0 && isfinite(b->scale))) return IG_OK;
    return ig_fail(IG_BAD_ARGUMENT, "'%s' cannot be bound as int8, since it has no range", b->name);
}

ig_status ig_rebind(const ig_precision *p, ig_graph *g, bool pretends) {
    if (!p->input_types.count && !p->output_types.count) return IG_OK;
    IG_TRY(ig_check_bindings(p, g));
    ig_map ranges = ig_ranges_by_tensor(g->arena, &p->ranges);
    for (int is_input = 0; is_input < 2; is_input++) {
        for (size_t i = 0; i < count_bindings(g, is_input); i++) {
            binding b = binding_at(p, g, is_input, i);
            if (b.own == b.bound || !is_convertible(b.own, b.bound, is_input)) continue;
            /* Whole numbers are the caller's to keep in range. */
            if (pretends && b.bound != IG_INT8 && ig_is_integer(b.bound)) continue;
            IG_TRY(find_scale(&ranges, &b));
            if (is_input)
                rebind_input(g, &b, g->inputs.items[i], pretends);
            else
                rebind_output(g, &b, i, pretends);
        }
    }
    return IG_OK;
}
