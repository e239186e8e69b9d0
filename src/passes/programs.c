/* Gathering the elementwise nodes that no epilogue took into programs of their own. */
#include "passes/codes.h"
#include "passes/group.h"
#include "passes/rules.h"

/* Whether the value would vanish: nothing needs it, or a Dequantize of it, outside the group. */
static bool is_internal(const ig_group *group, const ig_value *value) {
    if (!ig_group_keeps(group, value)) return false;
    for (const ig_use *use = value->uses; use; use = use->next)
        if (use->node != group->nodes[group->count - 1] &&
            !ig_group_keeps(group, use->node->out[0]))
            return false;
    return true;
}

/* Adds the producer of one operand, unless others read it too or its work would be repeated. Codes
 * are cheaper to read than floats, so each reader gets its own Dequantize. */
static bool absorb_producer(ig_group *group, ig_compiled_group *compiled) {
    const ig_value *result = group->nodes[group->count - 1]->out[0];
    for (int i = 0; i < compiled->operand_count; i++) {
        const ig_value *operand = compiled->operands[i];
        if (!ig_is_elementwise(operand->producer) || ig_is_stretched(operand, result)) continue;
        if (!is_internal(group, operand) &&
            !ig_is_conversion(operand->producer, IG_P_DEQUANTIZE, NULL))
            continue;
        ig_group larger = *group;
        ig_compiled_group trial;
        if (!ig_group_add(&larger, operand->producer)) return false;
        if (!ig_compile_group(&larger, NULL, &trial)) continue;
        *group = larger;
        *compiled = trial;
        return true;
    }
    return false;
}

/* Conditions steer control flow, and belong with the host. */
static bool is_condition(const ig_value *value) {
    return ig_type_at(value)->dtype == IG_BOOL && ig_is_single(value);
}

static void fuse_chain(ig_patch *p, ig_node *root) {
    ig_group group = {1, {root}};
    ig_compiled_group chain;
    if (!ig_compile_group(&group, NULL, &chain) || is_condition(root->out[0])) return;
    bool grew = true;
    while (grew) grew = absorb_producer(&group, &chain);
    if (group.count == 1 && ig_is_fused_op(root, "Elementwise")) return;
    ig_node *fused = ig_patch_node(p, "ingot.Elementwise", chain.operands, chain.operand_count);
    ig_set_program(fused, &chain.program);
    ig_set_int(fused, "to", ig_type_at(root->out[0])->dtype);
    ig_patch_replace(p, root->out[0], ig_patch_infer(p, fused));
}

/* Sweeping backward meets the end of each chain first. */
const ig_rule ig_program_rules[] = {
    {"elementwise-chain", NULL, fuse_chain},
    {0},
};
