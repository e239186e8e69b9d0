/* For a device: choosing the elementwise and data-moving nodes that run as one kernel. */
#include "passes/chains.h"

#include "graph/program.h"
#include "ops/fused/chain.h"
#include "ops/tensor/transpose.h"
#include "passes/rules.h"

#define VIEWS "Identity " IG_RESHAPES
#define MOVERS                                                                                     \
    VIEWS " Transpose Slice Split Concat Expand Tile Pad Gather GatherElements GatherND "          \
          "DepthToSpace SpaceToDepth Trilu ConstantOfShape Range OneHot Resize"
#define CHEAP_ARITHMETIC                                                                           \
    "Cast Where Add Sub Mul Neg Abs Min Max Clip Relu Not And Or Xor Equal Less LessOrEqual "      \
    "Greater GreaterOrEqual"

enum {
    /* A kernel over this many elements takes no longer than its launch, whatever it does. */
    FEW_ELEMENTS = 1 << 14,
    /* Up to here, a launch costs more than copying them. */
    CHEAP_TO_COPY = 1 << 18,
    /* Matrices with both sides this long are transposed faster in tiles. */
    TILED_SIDE = 16,
    CHEAP_INSTRUCTIONS = 16,
    /* These bound a kernel's code, and keep its arguments under the 4 KiB that a launch carries. */
    MOST_COPIES = 64,
    MOST_ARGUMENTS = 240
};

static int64_t estimate_count(const ig_value *value) {
    return ig_estimate_between(value, 0, ig_rank_of(value));
}

static bool is_operand(const ig_node *node, int input) {
    return node->in[input] && !ig_reads_value(node->op, input);
}

/* ---- What a kernel can be generated for ---- */

static bool is_plain(const ig_value *value) {
    return ig_has_rank(value) &&
           ig_dtype_in(ig_type_at(value)->dtype, IG_NUMBERS | IG_ONLY(IG_BOOL));
}

/* Sizes and conditions belong with the host. */
static bool serves_host(const ig_value *value) {
    ig_tensor shape;
    if (!ig_is_float(ig_type_at(value)->dtype) && ig_type_is_static(ig_type_at(value), &shape) &&
        ig_count(&shape) <= IG_MAX_TRACKED && !ig_is_any(value->producer, VIEWS))
        return true;
    for (const ig_use *use = value->uses; use; use = use->next)
        if (use->node && ig_reads_value(use->node->op, use->index)) return true;
    return false;
}

static bool interpolates(const ig_node *node) {
    return ig_is_op(node, "Resize") && !ig_attr_is(node, "mode", "nearest");
}

static bool can_link(const ig_node *node) {
    enum { PAD_VALUE = 2 };
    if (!ig_is_elementwise(node) && !ig_is_any(node, MOVERS)) return false;
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && !is_plain(node->in[i])) return false;
    for (int i = 0; i < node->out_count; i++)
        if (!is_plain(node->out[i]) || serves_host(node->out[i])) return false;
    if (ig_is_op(node, "Resize"))
        return ig_dtype_in(ig_type_at(node->in[0])->dtype, IG_FLOATS & ~IG_ONLY(IG_FLOAT64));
    return !ig_is_op(node, "Pad") || !ig_input(node, PAD_VALUE) ||
           ig_type_is_static(ig_type_at(node->in[PAD_VALUE]), NULL);
}

static int count_open_axes(const ig_value *value) {
    int count = 0;
    for (int axis = 0; axis < ig_rank_of(value); axis++)
        count += !ig_dim_is_const(ig_dim_at(value, axis));
    return count;
}

/* No fewer than the tensors, sizes and settings that the node adds to a kernel's arguments. */
static int count_arguments(const ig_node *node, int *settings) {
    enum { PER_RESIZED_AXIS = 12, PER_AXIS = 3 };
    int count = 0, open = 0;
    for (int i = 0; i < node->in_count; i++) {
        if (!node->in[i]) continue;
        bool is_late_setting = !is_operand(node, i) && !node->in[i]->fact.constant;
        *settings += is_late_setting;
        open += is_late_setting + count_open_axes(node->in[i]);
        count += is_operand(node, i);
    }
    for (int i = 0; i < node->out_count; i++) open += count_open_axes(node->out[i]);
    int per_axis = ig_is_op(node, "Resize") || ig_is_op(node, "Range") ? PER_RESIZED_AXIS
                   : ig_is_any(node, "Slice Pad")                      ? PER_AXIS
                                                                       : 0;
    bool has_settings = open || ig_is_op(node, "Resize");
    return count + open + (has_settings ? per_axis * ig_rank_of(node->out[0]) : 0);
}

static bool fits_one_kernel(const ig_links *links) {
    int copies = 0, arguments = 0, settings = 0;
    for (int i = 0; i < links->count; i++) {
        copies += links->at[i].copies;
        arguments += count_arguments(links->at[i].node, &settings);
    }
    return copies <= MOST_COPIES && arguments <= MOST_ARGUMENTS && settings <= IG_CHAIN_SETTINGS;
}

/* ---- What things cost ---- */

/* The runtime makes a view of a part that is contiguous, or a range of the last axis. */
static bool parts_can_be_views(const ig_value *whole, int axis) {
    return axis == ig_rank_of(whole) - 1 || ig_estimate_between(whole, 0, axis) == 1;
}

static bool slice_is_view(const ig_node *slice) {
    enum { STEPS = 4 };
    int64_t steps[IG_MAX_RANK];
    int count = 0;
    if (ig_input(slice, STEPS) && !ig_constant_ints(slice->in[STEPS], steps, IG_MAX_RANK, &count))
        return false;
    for (int i = 0; i < count; i++)
        if (steps[i] != 1) return false;
    for (int axis = 0; axis < ig_rank_of(slice->in[0]); axis++)
        if (!ig_dim_same(ig_dim_at(slice->in[0], axis), ig_dim_at(slice->out[0], axis)) &&
            !parts_can_be_views(slice->out[0], axis))
            return false;
    return true;
}

static bool has_viewable_parts(const ig_node *node) {
    const ig_value *x = node->in[0];
    return ig_is_any(node, "Concat Split") &&
           parts_can_be_views(x, ig_axis(ig_attr_int(node, "axis"), ig_rank_of(x)));
}

/* Whether it is expected to run no kernel when it is left alone. */
static bool is_free(const ig_node *node) {
    if (ig_is_op(node, "Slice")) return slice_is_view(node);
    for (int i = 0; ig_is_op(node, "Concat") && i < node->in_count; i++)
        if (!node->in[i]->producer) return false;
    return ig_is_any(node, VIEWS) || has_viewable_parts(node);
}

static bool is_cheap_program(const ig_node *node) {
    static const bool cheap[IG_P_COUNT] = {
        [IG_P_INPUT] = true, [IG_P_CONST] = true,      [IG_P_NEG] = true,  [IG_P_ABS] = true,
        [IG_P_NOT] = true,   [IG_P_RELU] = true,       [IG_P_CLIP] = true, [IG_P_ADD] = true,
        [IG_P_SUB] = true,   [IG_P_MUL] = true,        [IG_P_MIN] = true,  [IG_P_MAX] = true,
        [IG_P_EQUAL] = true, [IG_P_LESS_EQUAL] = true, [IG_P_LESS] = true, [IG_P_AND] = true,
        [IG_P_OR] = true,    [IG_P_WHERE] = true};
    ig_program program;
    ig_get_program(node, &program);
    for (int i = 0; i < program.count; i++)
        if (!cheap[program.code[i].op]) return false;
    return program.count <= CHEAP_INSTRUCTIONS;
}

static bool is_cheap_to_repeat(const ig_node *node) {
    ig_transposed_matrices m;
    if (ig_is_fused_op(node, "Elementwise")) return is_cheap_program(node);
    if (ig_is_op(node, "Transpose")) return !ig_find_transposed_matrices(node, &m);
    return ig_is_any(node, MOVERS " " CHEAP_ARITHMETIC) && !interpolates(node);
}

static bool wants_tiles(const ig_node *node) {
    ig_transposed_matrices m;
    return ig_is_op(node, "Transpose") && ig_find_transposed_matrices(node, &m) &&
           ig_min(m.rows, m.columns) >= TILED_SIDE && estimate_count(node->out[0]) > FEW_ELEMENTS;
}

/* A tiled kernel reads in the order of the Transpose's input. So it takes only elementwise work,
 * and after the Transpose only that with no second operand of full size. */
static bool keeps_tiles(const ig_links *links, const ig_node *added) {
    if (!wants_tiles(added)) {
        for (int i = 0; i < links->count; i++)
            if (wants_tiles(links->at[i].node)) return ig_is_elementwise(added);
        return true;
    }
    for (int i = 0; i < links->count; i++) {
        const ig_node *node = links->at[i].node;
        int full = 0;
        for (int k = 0; k < node->in_count; k++)
            full += node->in[k] && !ig_is_stretched(node->in[k], node->out[0]);
        if (!ig_is_elementwise(node) || full > 1) return false;
    }
    return ig_same_shape(ig_type_at(added->out[0]), ig_type_at(links->at[0].node->out[0]));
}

/* ---- Growing a chain ---- */

static bool reads_repeatedly(const ig_node *reader, const ig_value *operand) {
    if (ig_is_any(reader, "Concat Pad")) return false;
    return interpolates(reader) || estimate_count(reader->out[0]) > estimate_count(operand);
}

/* Reading through such a node costs no more than reading its result. */
static bool only_maps_positions(const ig_node *node) {
    return ig_is_any(node, VIEWS " Split Slice Transpose") && is_cheap_to_repeat(node);
}

/* False if the node's results must be stored. Those of one that only maps positions need not be,
 * if each of its other readers may yet take a copy of it into a chain. */
static bool measure_link(const ig_links *links, ig_link *link) {
    for (int i = 0; i < link->node->out_count; i++) {
        const ig_value *value = link->node->out[i];
        if (value->use_count > MOST_COPIES) return false;
        for (const ig_use *use = value->uses; use; use = use->next) {
            const ig_link *reader = ig_find_link(links, use->node);
            link->shared |= !reader || reader->shared;
            if (!reader && !can_link(use->node)) return false;
            if (!reader) continue;
            link->copies += reader->copies;
            link->repeated |= reader->repeated || reads_repeatedly(use->node, value);
        }
    }
    return !link->shared || only_maps_positions(link->node);
}

static void try_linking(ig_links *links, ig_node *node) {
    ig_link link = {.node = node};
    if (!can_link(node) || !measure_link(links, &link) || !keeps_tiles(links, node)) return;
    bool large = estimate_count(links->at[0].node->out[0]) > FEW_ELEMENTS;
    if (link.repeated && large && !is_cheap_to_repeat(node)) return;
    links->at[links->count++] = link;
    if (!fits_one_kernel(links)) links->count--;
}

/* The last producer of an operand that runs before `limit`. In this order, each is judged after
 * all its readers. */
static ig_node *next_producer(const ig_links *links, const ig_node *limit) {
    ig_node *last = NULL;
    for (int i = 0; i < links->count; i++) {
        const ig_node *node = links->at[i].node;
        for (int k = 0; k < node->in_count; k++) {
            ig_node *producer = is_operand(node, k) ? node->in[k]->producer : NULL;
            if (producer && producer->order < limit->order &&
                (!last || producer->order > last->order))
                last = producer;
        }
    }
    return last;
}

/* Whether a part that another layer would write in its place would now be copied there. */
static bool copies_a_view(const ig_links *links, const ig_node *concat) {
    for (int i = 0; i < concat->in_count; i++) {
        const ig_value *part = concat->in[i];
        while (ig_is_any(part->producer, VIEWS)) part = part->producer->in[0];
        if (part->producer && !ig_find_link(links, part->producer) &&
            estimate_count(part) > CHEAP_TO_COPY)
            return true;
    }
    return false;
}

static bool is_worthwhile(const ig_links *links) {
    const ig_node *root = links->at[0].node;
    int kernels = 0;
    for (int i = 0; i < links->count; i++) kernels += !is_free(links->at[i].node);
    return kernels > 1 && !(has_viewable_parts(root) && copies_a_view(links, root));
}

static void fuse_into_kernel(ig_patch *p, ig_node *root) {
    if (root->out_count != 1 || !can_link(root)) return;
    if (is_free(root) && !ig_is_op(root, "Concat")) return;
    ig_links links = {1, {{.node = root, .copies = 1}}};
    if (!fits_one_kernel(&links)) return;
    ig_node *producer = root;
    while (links.count < IG_MAX_LINKS && (producer = next_producer(&links, producer)))
        try_linking(&links, producer);
    if (is_worthwhile(&links)) ig_patch_replace(p, root->out[0], ig_patch_chain(p, &links));
}

/* Sweeping backward meets the end of each chain first. */
const ig_rule ig_kernel_rules[] = {
    {"one-kernel", NULL, fuse_into_kernel},
    {0},
};
