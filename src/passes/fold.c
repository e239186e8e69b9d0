/* Computing at build time what depends only on constants, or only on the inputs' shapes. */
#include <stdio.h>

#include "graph/interpret.h"
#include "passes/rules.h"

enum {
    LARGE_BYTES = 256 << 10,
    MAX_GROWTH = 4 /* of a large result, over the inputs that it is made from */
};

/* Of all results together. A few dozen nodes that each double their input would fill any memory. */
enum { ALLOWANCE = 1 << 30, ALLOWANCE_PER_WEIGHT_BYTE = 64 };

static int64_t bytes_of(ig_dtype dtype, int64_t count) {
    int64_t bits = dtype == IG_STRING ? 8 * (int64_t)sizeof(ig_string) : ig_dtype_bits(dtype);
    return ig_saturating_mul(count, bits) / 8;
}

/* -1 unless every input is a constant. */
static int64_t constant_input_bytes(const ig_node *node) {
    int64_t bytes = 0;
    for (int i = 0; i < node->in_count; i++) {
        if (!node->in[i]) continue;
        const ig_tensor *tensor = node->in[i]->fact.constant;
        if (!tensor) return -1;
        bytes += bytes_of(tensor->dtype, ig_count(tensor));
    }
    return bytes;
}

/* -1 unless the outputs are tensors of bounded size. */
static int64_t output_bytes(const ig_node *node) {
    /* Their sizes depend on the data, and stay within a small multiple of the input's. */
    if (ig_is_any(node, "NonZero Unique Compress")) return 0;
    int64_t bytes = 0;
    for (int i = 0; i < node->out_count; i++) {
        if (!node->out[i]) continue;
        const ig_type *type = ig_type_at(node->out[i]);
        if (!ig_has_rank(node->out[i]) || !ig_type_is_static(type, NULL)) return -1;
        bytes = ig_saturating_add(bytes, bytes_of(type->dtype, ig_type_count(type).value));
    }
    return bytes;
}

/* MatMul reads such weights where they lie, through its transB. */
static bool transposes_product_weights(const ig_node *node) {
    if (!ig_is_op(node, "Transpose") || !ig_is_float32(node->out[0])) return false;
    for (const ig_use *use = node->out[0]->uses; use; use = use->next)
        if (use->index != 1 || !ig_is_any(use->node, "MatMul ingot.MatMul")) return false;
    return ig_rank_of(node->out[0]) == 2;
}

static bool is_worth_folding(const ig_node *node) {
    if (node->op->flags & (IG_OP_RANDOM | IG_OP_NEVER_FOLD) || ig_has_bodies(node)) return false;
    int64_t read = constant_input_bytes(node);
    int64_t written = read < 0 ? -1 : output_bytes(node);
    if (written <= LARGE_BYTES) return written >= 0;
    if (ig_is_op(node, "Cast")) return written <= read;
    return written <= MAX_GROWTH * read && !transposes_product_weights(node);
}

/* Shares the constant's data. */
static void fold_reshape(ig_patch *p, ig_node *node) {
    const ig_tensor *from = node->in[0]->fact.constant;
    ig_tensor shape;
    if (!from || !ig_type_is_static(ig_type_at(node->out[0]), &shape)) return;
    if (ig_count(&shape) != ig_count(from)) return;
    ig_tensor *view = IG_NEW(p->graph->arena, ig_tensor, 1);
    *view = ig_tensor_of(from->dtype, shape.rank, shape.dim);
    view->data = from->data;
    ig_patch_replace(p, node->out[0], ig_add_constant(p->graph, NULL, view));
}

/* Consumes the status, before anything that could unwind. */
static void note_failure(ig_patch *p, const ig_node *node, ig_status status) {
    char message[200];
    snprintf(message, sizeof message, "%s", ig_status_message(status));
    p->out_of_memory = ig_status_code(status) == IG_NO_MEMORY;
    ig_status_free(status);
    if (p->out_of_memory)
        p->refusal = ig_format(p->graph->arena, "constant folding at node '%s' (%s): %s",
                               node->name, node->op->name, message);
}

static size_t weight_bytes(const ig_graph *g) {
    size_t bytes = 0;
    for (const ig_node *node = g->first; node; node = node->next) {
        for (int i = 0; i < node->in_count; i++) {
            const ig_value *value = node->in[i];
            if (value && value->fact.constant && value->uses == node->in_uses[i])
                bytes += ig_tensor_bytes(value->fact.constant);
        }
        for (size_t i = 0; i < node->attrs.count; i++)
            if (node->attrs.items[i].kind == IG_ATTR_GRAPH)
                bytes += weight_bytes(node->attrs.items[i].graph);
    }
    return bytes;
}

ig_arena *ig_folding_arena(const ig_graph *g) {
    ig_arena *arena = IG_NEW(g->arena, ig_arena, 1);
    arena->budget = IG_NEW(g->arena, ig_budget, 1);
    arena->budget->limit = ALLOWANCE + ALLOWANCE_PER_WEIGHT_BYTE * weight_bytes(g);
    ig_arena_adopt(g->arena, arena);
    return arena;
}

void ig_patch_fold(ig_patch *p, ig_node *node) {
    ig_arena *arena = p->graph->arena;
    const ig_tensor **in = IG_NEW(arena, const ig_tensor *, node->in_count);
    const ig_tensor **out = IG_NEW(arena, const ig_tensor *, node->out_count);
    for (int i = 0; i < node->in_count; i++)
        in[i] = node->in[i] ? node->in[i]->fact.constant : NULL;
    ig_status status = ig_interpret_node(p->folded, node, in, out);
    if (status) { /* The node stays, and reports this if it ever runs. */
        note_failure(p, node, status);
        return;
    }
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i])
            ig_patch_replace(p, node->out[i], ig_add_constant(p->graph, NULL, out[i]));
}

static void fold_constants(ig_patch *p, ig_node *node) {
    if (is_worth_folding(node)) ig_patch_fold(p, node);
}

static void fold_sizes(ig_patch *p, ig_node *node) {
    if (ig_is_fused_op(node, "Dims")) return;
    for (int i = 0; i < node->out_count; i++) {
        ig_value *value = node->out[i];
        if (!value || !value->use_count) continue;
        const ig_dim *elements = value->fact.elements;
        ig_value *sizes = elements ? ig_patch_dims(p, ig_type_at(value), elements) : NULL;
        if (!sizes) {
            p->abandoned = true;
            return;
        }
        ig_patch_replace(p, value, sizes);
    }
}

const ig_rule ig_fold_rules[] = {
    {"reshaped-constant", IG_RESHAPES, fold_reshape},
    {"constant", NULL, fold_constants},
    {"size-expression", NULL, fold_sizes},
    {0},
};
