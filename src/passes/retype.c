/* Changing the type that a node computes in, between Casts that cancel those of its neighbours. */
#include "base/os.h"
#include "ops/registry.h"
#include "passes/patch.h"
#include "passes/precision.h"

#include <string.h>

#define EDGE "region_edge"

/* ---- What can change ---- */

static const struct {
    ig_role role;
    const char *names;
} roles[] = {
    {IG_ROLE_FIXED, "Cast CastLike BitCast"},
    {IG_ROLE_MOVES, IG_RESHAPES " Transpose Concat Split Slice Gather GatherElements GatherND "
                                "Expand Tile Pad Resize DepthToSpace SpaceToDepth Trilu"},
    {IG_ROLE_POOLS, "ingot.MaxPool ingot.AveragePool MaxPool AveragePool GlobalMaxPool "
                    "GlobalAveragePool ReduceMean ReduceMax ReduceMin LogSoftmax "
                    "BatchNormalization LRN"},
    {IG_ROLE_SUMS, "ReduceSum ReduceProd ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum "
                   "ReduceLogSumExp"},
    {IG_ROLE_NORMALIZES, "Softmax LayerNormalization RMSNormalization InstanceNormalization "
                         "GroupNormalization ingot.InstanceNormalization ingot.GroupNormalization"},
    {IG_ROLE_MULTIPLIES, "ingot.Conv ingot.ConvTranspose ingot.MatMul ingot.Attention Conv "
                         "ConvTranspose MatMul Gemm Einsum LSTM GRU Attention "
                         "com.microsoft.MultiHeadAttention"},
};

static ig_dtype dtype_of(const ig_value *value) {
    return value ? ig_type_at(value)->dtype : IG_UNDEFINED;
}

bool ig_is_free_input(const ig_node *node, int input) {
    return ig_is_fused_op(node, "Elementwise") || node->op->flags & IG_OP_READS_SHAPES ||
           (ig_is_fused_op(node, "Attention") && input == 3);
}

bool ig_is_tied_input(const ig_node *node, int input) {
    if (!ig_is_float(dtype_of(node->in[input])) || ig_is_free_input(node, input)) return false;
    return input == 0 || !ig_is_op(node, "Resize");
}

static bool computes_in(const ig_node *node, ig_dtype dtype) {
    bool found = false;
    for (int i = 0; i < node->in_count; i++) {
        const ig_value *input = node->in[i];
        if (input && dtype_of(input) == IG_UNDEFINED) return false;
        if (!ig_is_tied_input(node, i)) continue;
        /* Such as the exponent of a float16 Pow. */
        if (i > 0 && input->fact.constant && ig_is_float32(input)) continue;
        if (dtype_of(input) != dtype) return false;
        found = true;
    }
    for (int i = 0; i < node->out_count; i++) {
        if (!node->out[i]) continue;
        /* Its statistics have a type of their own. */
        if (i > 0 && ig_is_op(node, "LayerNormalization")) return false;
        ig_dtype own = dtype_of(node->out[i]);
        if (own == IG_UNDEFINED || (ig_is_float(own) && own != dtype)) return false;
        found |= own == dtype;
    }
    return found;
}

ig_role ig_role_of(const ig_node *node, ig_dtype dtype) {
    if (!computes_in(node, dtype)) return IG_ROLE_FIXED;
    for (size_t i = 0; i < IG_COUNT_OF(roles); i++)
        if (ig_is_any(node, roles[i].names)) return roles[i].role;
    return ig_is_elementwise(node) ? IG_ROLE_MAPS : IG_ROLE_FIXED;
}

bool ig_is_region_edge(const ig_node *node) {
    return ig_is_op(node, "Cast") && ig_find_attr(node, EDGE);
}

/* ---- Weights ---- */

/* Rounds to even. Float16's smallest step is the last place of a float32 just over 1/2, so adding
 * that leaves a subnormal result in the low bits. */
static uint16_t half_of(uint32_t bits) {
    enum { HALF = 0x3f000000, LEAST_NORMAL = 0x38800000, TOO_LARGE = 0x47800000 };
    enum { INFINITE = 0x7f800000, REBIAS = (127 - 15) << 23 };
    uint32_t size = bits & INT32_MAX, code;
    if (size >= TOO_LARGE) {
        code = size > INFINITE ? 0x7e00 : 0x7c00;
    } else if (size >= LEAST_NORMAL) {
        code = (size - REBIAS + 0xfff + (size >> 13 & 1)) >> 13;
    } else {
        float sum;
        memcpy(&sum, &size, sizeof sum);
        sum += 0.5F;
        memcpy(&code, &sum, sizeof code);
        code -= HALF;
    }
    return (uint16_t)(code | bits >> 31 << 15);
}

static uint16_t bfloat16_of(uint32_t bits) {
    enum { INFINITE = 0x7f800000, QUIET = 0x00400000 };
    bool is_nan = (bits & INT32_MAX) > INFINITE;
    return (uint16_t)((is_nan ? bits | QUIET : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static const ig_tensor *narrow_tensor(ig_arena *arena, const ig_tensor *from, ig_dtype dtype,
                                      const ig_arena *mapped_by) {
    ig_tensor *to = IG_NEW(arena, ig_tensor, 1);
    *to = ig_tensor_of(dtype, from->rank, from->dim);
    size_t count = (size_t)ig_count(from);
    uint16_t *halves = to->data = ig_alloc_data(arena, count * sizeof *halves);
    const char *source = from->data;
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, source + i * sizeof bits, sizeof bits);
        halves[i] = dtype == IG_FLOAT16 ? half_of(bits) : bfloat16_of(bits);
    }
    if (mapped_by) ig_release_mapped_pages(mapped_by, (ig_bytes){source, count * sizeof(float)});
    return to;
}

/* ---- Nodes ---- */

/* Nodes are changed in execution order, so a Cast made for one serves the later ones. */
typedef struct retyper {
    ig_graph *graph;
    ig_dtype from, to;
    const ig_arena *mapped_by;
    ig_value **converted; /* by the id of a value that was there at the start */
} retyper;

static retyper start_retyping(ig_graph *g, ig_dtype from, ig_dtype to, const ig_arena *mapped_by) {
    return (retyper){g, from, to, mapped_by, IG_NEW(g->arena, ig_value *, g->value_count)};
}

static ig_node *add_cast(const retyper *r, ig_node *before, ig_value *x, ig_dtype to) {
    ig_node *cast = ig_add_node(r->graph, before, ig_onnx_op("Cast"), IG_VALUES(x), 1);
    cast->name = ig_format(r->graph->arena, "%s (to %s)", before->name, ig_dtype_name(to));
    ig_set_int(cast, "to", to);
    if (r->to == IG_FLOAT32) ig_set_int(cast, EDGE, 1);
    cast->out[0]->fact.type = *ig_type_at(x);
    cast->out[0]->fact.type.dtype = to;
    return cast;
}

static ig_value *convert(const retyper *r, ig_node *reader, ig_value *x) {
    if (dtype_of(x) == r->to) return x;
    /* Widening loses nothing, so any Cast that does it can be undone. The model's own rounding
     * stays. */
    const ig_node *cast = ig_made_by(x, "Cast");
    ig_dtype source = cast ? dtype_of(cast->in[0]) : IG_UNDEFINED;
    bool narrows = r->to != IG_FLOAT32;
    if (narrows ? ig_is_half(source) : source == r->to && ig_is_region_edge(cast)) x = cast->in[0];
    if (dtype_of(x) == r->to) return x;
    ig_value **converted = &r->converted[x->id];
    if (*converted) return *converted;
    if (x->fact.constant && ig_is_float32(x)) {
        const ig_tensor *weight =
            narrow_tensor(r->graph->arena, x->fact.constant, r->to, r->mapped_by);
        *converted = ig_add_constant(r->graph, x->name, weight);
    } else {
        *converted = add_cast(r, reader, x, r->to)->out[0];
        (*converted)->name = x->name;
    }
    return *converted;
}

static void retype_output(const retyper *r, ig_node *node, ig_value *result) {
    ig_node *back = add_cast(r, node, result, r->from);
    ig_move_node(back, node->next);
    back->out[0]->name = result->name;
    ig_replace_uses(result, back->out[0]);
    ig_set_input(back, 0, result);
    result->fact.type.dtype = r->to;
}

static void retype(const retyper *r, ig_node *node) {
    for (int i = 0; i < node->in_count; i++)
        if (ig_is_tied_input(node, i)) ig_set_input(node, i, convert(r, node, node->in[i]));
    for (int i = 0; i < node->out_count; i++)
        if (dtype_of(node->out[i]) == r->from) retype_output(r, node, node->out[i]);
    if (ig_is_fused_op(node, "Elementwise")) ig_set_int(node, "to", dtype_of(node->out[0]));
}

/* `others` lists operators that are widened although they have no role. */
static void widen(ig_graph *g, ig_dtype half, const char *others) {
    retyper r = start_retyping(g, half, IG_FLOAT32, NULL);
    for (ig_node *node = g->first, *next; node; node = next) {
        next = node->next;
        if (ig_role_of(node, half) != IG_ROLE_FIXED ||
            (ig_is_any(node, others) && computes_in(node, half)))
            retype(&r, node);
        for (size_t i = 0; i < node->attrs.count; i++)
            if (node->attrs.items[i].kind == IG_ATTR_GRAPH)
                widen(node->attrs.items[i].graph, half, others);
    }
    ig_remove_dead_nodes(g);
}

void ig_widen_regions(ig_graph *g) {
    widen(g, IG_FLOAT16, "");
    widen(g, IG_BFLOAT16, "");
}

void ig_widen_for_good(ig_graph *g) {
    const char *others = "ArgMax ArgMin GridSample RNN RotaryEmbedding com.microsoft.MatMulNBits "
                         "com.microsoft.RotaryEmbedding com.microsoft.GroupQueryAttention";
    widen(g, IG_FLOAT16, others);
    widen(g, IG_BFLOAT16, others);
}

void ig_forget_region_edges(ig_graph *g) {
    for (ig_node *node = g->first; node; node = node->next) {
        if (ig_is_region_edge(node)) ig_remove_attr(node, EDGE);
        for (size_t i = 0; i < node->attrs.count; i++)
            if (node->attrs.items[i].kind == IG_ATTR_GRAPH)
                ig_forget_region_edges(node->attrs.items[i].graph);
    }
}

void ig_narrow_nodes(ig_graph *g, const ig_dtype *chosen, const ig_pass_options *options) {
    retyper to_float16 = start_retyping(g, IG_FLOAT32, IG_FLOAT16, options->mapped_by);
    retyper to_bfloat16 = start_retyping(g, IG_FLOAT32, IG_BFLOAT16, options->mapped_by);
    for (ig_node *node = g->first, *next; node; node = next) {
        next = node->next;
        ig_dtype dtype = chosen[ig_node_index(node)];
        if (ig_is_region_edge(node))
            ig_remove_attr(node, EDGE);
        else if (dtype)
            retype(dtype == IG_FLOAT16 ? &to_float16 : &to_bfloat16, node);
    }
    ig_remove_dead_nodes(g);
}
