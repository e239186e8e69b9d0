/* Keeping track of the model's tensors, and making outputs of them. */
#include "passes/names.h"

#include "graph/infer.h"
#include "ops/registry.h"
#include "passes/codes.h"

/* ---- Tracing ---- */

static void record(ig_names *names, ig_arena *arena, const ig_value *value) {
    if (!value || !value->name || ig_type_at(value)->kind != IG_TENSOR) return;
    ig_model_tensor tensor = {.name = value->name, .dtype = ig_type_at(value)->dtype};
    ig_map_set(arena, &names->tensors, value->name, ig_duplicate(arena, &tensor, sizeof tensor));
}

void ig_record_names(ig_names *names, const ig_graph *g) {
    for (size_t i = 0; i < g->inputs.count; i++) record(names, g->arena, g->inputs.items[i]);
    for (const ig_node *node = g->first; node; node = node->next)
        for (int i = 0; i < node->out_count; i++) record(names, g->arena, node->out[i]);
}

const ig_model_tensor *ig_tensor_in(const ig_names *names, const ig_value *value) {
    return value && value->name ? ig_map_find(&names->tensors, value->name) : NULL;
}

void ig_trace_name(ig_names *names, const ig_value *value) {
    ig_axes perm;
    const ig_model_tensor *known = ig_tensor_in(names, value);
    const ig_node *transpose = known ? ig_transposed_by(value, &perm) : NULL;
    if (!transpose || !transpose->graph || transpose->in[0]->name) return;
    ig_arena *arena = transpose->graph->arena;
    ig_model_tensor *moved = ig_duplicate(arena, known, sizeof *known);
    moved->perm = known->perm.count ? ig_compose_perms(&perm, &known->perm) : perm;
    const char *name = ig_format(arena, "%s (layout %zu)", known->name, names->tensors.count);
    transpose->in[0]->name = name;
    ig_map_set(arena, &names->tensors, name, moved);
}

/* ---- Marking ---- */

static ig_map output_names(const ig_graph *g) {
    ig_map taken = {0};
    for (size_t i = 0; i < g->outputs.count; i++)
        ig_map_set(g->arena, &taken, g->outputs.items[i].name, g->outputs.items[i].value);
    return taken;
}

static void add_output(ig_graph *g, ig_map *taken, const char *name, ig_value *value) {
    ig_map_set(g->arena, taken, name, value);
    ig_add_output(g, name, value);
}

/* Adds a node with one attribute after all the others, and moves `value` on to its result. */
static ig_status convert(ig_graph *g, const char *name, const char *op, ig_attr attr,
                         ig_value **value) {
    ig_node *node = ig_add_node(g, NULL, ig_onnx_op(op), value, 1, 1);
    node->name = ig_format(g->arena, "%s (marked)", name);
    ig_set_attr(node, attr);
    *value = node->out[0];
    return ig_infer_node(node);
}

/* An 8-bit layer that reads the value as codes, or NULL. */
static const ig_node *decoder_of(const ig_value *value) {
    for (const ig_use *use = value->uses; use; use = use->next)
        if (use->index == 0 && ig_is_quantized_layer(use->node) && !ig_is_float32(value))
            return use->node;
    return NULL;
}

static ig_status restore(ig_graph *g, const ig_model_tensor *tensor, ig_value **value) {
    if (ig_is_float(tensor->dtype) && decoder_of(*value)) {
        ig_coding coding = ig_get_layer_coding(decoder_of(*value)).x;
        *value = ig_patch_conversion(&(ig_patch){.graph = g}, IG_P_DEQUANTIZE, *value, coding);
        (*value)->producer->name = ig_format(g->arena, "%s (marked)", tensor->name);
    }
    if (ig_type_at(*value)->dtype != tensor->dtype) {
        ig_attr to = {.name = "to", .kind = IG_ATTR_INT, .i = tensor->dtype};
        IG_TRY(convert(g, tensor->name, "Cast", to, value));
    }
    if (!tensor->perm.count) return IG_OK;
    int64_t *axes = IG_NEW(g->arena, int64_t, tensor->perm.count);
    for (int i = 0; i < tensor->perm.count; i++) axes[i] = tensor->perm.axis[i];
    ig_attr perm = {
        .name = "perm", .kind = IG_ATTR_INTS, .ints = {axes, (size_t)tensor->perm.count}};
    return convert(g, tensor->name, "Transpose", perm, value);
}

static bool can_restore(const ig_model_tensor *tensor, const ig_value *value) {
    ig_dtype dtype = ig_type_at(value)->dtype;
    return dtype != IG_UNDEFINED && tensor->dtype != IG_UNDEFINED &&
           (ig_is_float(dtype) == ig_is_float(tensor->dtype) || decoder_of(value));
}

ig_status ig_mark_survivors(const ig_names *names, ig_graph *g) {
    ig_map taken = output_names(g);
    for (size_t i = 0; i < g->inputs.count; i++)
        ig_map_set(g->arena, &taken, g->inputs.items[i]->name, g->inputs.items[i]);
    for (const ig_node *node = g->first; node; node = node->next) {
        for (int i = 0; i < node->out_count; i++) {
            ig_value *value = node->out[i];
            const ig_model_tensor *tensor = ig_tensor_in(names, value);
            if (!tensor || ig_map_find(&taken, tensor->name) || !can_restore(tensor, value))
                continue;
            IG_TRY(restore(g, tensor, &value));
            add_output(g, &taken, tensor->name, value);
        }
    }
    return IG_OK;
}

static void index_values(ig_arena *arena, ig_map *index, ig_value *const *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (values[i] && values[i]->name) ig_map_set(arena, index, values[i]->name, values[i]);
}

ig_map ig_values_by_name(const ig_graph *g) {
    ig_map values = {0};
    index_values(g->arena, &values, g->inputs.items, g->inputs.count);
    for (const ig_node *node = g->first; node; node = node->next) {
        index_values(g->arena, &values, node->in, (size_t)node->in_count);
        index_values(g->arena, &values, node->out, (size_t)node->out_count);
    }
    return values;
}

ig_status ig_mark_tensors(ig_graph *g, const char *const *names, size_t count) {
    if (!count) return IG_OK;
    ig_map values = ig_values_by_name(g), taken = output_names(g);
    for (size_t i = 0; i < count; i++) {
        if (ig_map_find(&taken, names[i])) continue;
        ig_value *value = ig_map_find(&values, names[i]);
        if (!value)
            return ig_fail(IG_BAD_ARGUMENT, "the model's main graph has no tensor '%s' to mark",
                           names[i]);
        add_output(g, &taken, names[i], value);
    }
    return IG_OK;
}
