/* Doing without a sequence that is only taken apart again, as PyTorch exports split and unbind. */
#include "passes/rules.h"

/* Bounds the outputs that are made for a size that the model only declares. */
enum { MAX_PARTS = 1 << 12 };

/* The sizes of the parts and their number, or 0 if they are not known. */
static int part_sizes(ig_arena *arena, const ig_node *node, int64_t **sizes) {
    const ig_value *given = ig_input(node, 1);
    ig_dim length = ig_dim_at(node->in[0], (int)ig_attr_int(node, "axis"));
    if (given && !given->fact.constant) return 0;
    if (given && ig_rank_of(given) == 1) {
        int count = (int)ig_min(ig_count(given->fact.constant), MAX_PARTS);
        *sizes = IG_NEW(arena, int64_t, count);
        return ig_constant_ints(given, *sizes, count, &count) ? count : 0;
    }
    int64_t size = 1;
    if ((given && !ig_constant_int(given, &size)) || size < 1 || !ig_is_positive(length)) return 0;
    int64_t count = (length.value - 1) / size + 1;
    if (count > MAX_PARTS) return 0;
    *sizes = IG_NEW(arena, int64_t, count);
    for (int64_t i = 0; i < count; i++) (*sizes)[i] = ig_min(size, length.value - i * size);
    return (int)count;
}

static bool picks_part(const ig_node *reader, int count, int64_t *position) {
    return ig_is_op(reader, "SequenceAt") && ig_constant_int(reader->in[1], position) &&
           *position >= -count && *position < count;
}

static void split_directly(ig_patch *p, ig_node *node) {
    if (!ig_has_rank(node->in[0])) return;
    int64_t *sizes, position, axis = ig_attr_int(node, "axis");
    if (axis < -ig_rank_of(node->in[0]) || axis >= ig_rank_of(node->in[0])) return;
    int count = part_sizes(p->graph->arena, node, &sizes);
    if (count == 0) return;
    const ig_node *split = ig_patch_split(p, node->in[0], axis, sizes, count);
    bool squeezes = !ig_input(node, 1) && !ig_attr_int(node, "keepdims");
    for (const ig_use *use = node->out[0]->uses; use; use = use->next) {
        if (!picks_part(use->node, count, &position)) {
            p->abandoned = true;
            return;
        }
        if (!use->node->out[0]->use_count) continue;
        ig_value *part = split->out[ig_axis(position, count)];
        if (squeezes) part = ig_patch_op(p, "Squeeze", IG_VALUES(part, ig_patch_int(p, axis)));
        ig_patch_replace(p, use->node->out[0], part);
    }
}

const ig_rule ig_sequence_rules[] = {
    {"split-to-sequence", "SplitToSequence", split_directly},
    {0},
};
