/* Gathering elementwise nodes into the epilogues of layers. */
#include "passes/codes.h"
#include "passes/group.h"
#include "passes/rules.h"

/* Updates the first reader of `value` outside the group. False if the value must be stored. */
static bool find_reader(const ig_group *group, const ig_value *value, ig_node **first) {
    if (value->use_count > IG_MAX_INSTRUCTIONS) return false;
    for (const ig_use *use = value->uses; use; use = use->next) {
        if (!use->node) return false;
        if (ig_group_has(group, use->node)) continue;
        if (!*first || use->node->order < (*first)->order) *first = use->node;
    }
    return true;
}

/* Taking readers in execution order means that no extra depends on the layer. */
static ig_node *next_reader(const ig_group *group, const ig_value *result) {
    ig_node *first = NULL;
    if (!find_reader(group, result, &first)) return NULL;
    for (int i = 0; i < group->count; i++)
        if (!find_reader(group, group->nodes[i]->out[0], &first)) return NULL;
    return first;
}

static bool has_one_output(const ig_group *group, const ig_value *result) {
    for (int i = 0; i + 1 < group->count; i++)
        if (!ig_group_keeps(group, group->nodes[i]->out[0])) return false;
    return ig_group_keeps(group, result);
}

/* What lies between two roundings, and reads nothing else, is a table when it ends in codes. */
static bool holds_table(const ig_compiled_group *epilogue) {
    return epilogue->operand_count == 1 && ig_count_roundings(&epilogue->program) > 1;
}

/* Whether a layer should rather stop at the codes that make `value`: because its readers can
 * dequantize those themselves, or because a table is much faster than the program. */
static bool prefers_codes(const ig_value *value, const ig_compiled_group *epilogue) {
    if (!ig_has_elementwise_readers(value)) return holds_table(epilogue);
    for (const ig_use *use = value->uses; use; use = use->next)
        if (ig_is_stretched(value, use->node->out[0])) return false;
    return true;
}

static bool may_end_with(const ig_node *last, const ig_compiled_group *epilogue, bool takes_codes) {
    if (!takes_codes) return ig_is_float32(last->out[0]);
    if (ig_is_conversion(last, IG_P_DEQUANTIZE, NULL))
        return !prefers_codes(last->out[0], epilogue);
    return ig_is_float32(last->out[0]) || ig_gives_codes(last);
}

/* Adds a reader, and for an 8-bit layer the Dequantize nodes of its other operands. */
static bool add_reader(ig_group *group, ig_node *reader, bool takes_codes) {
    for (int i = 0; takes_codes && i < reader->in_count; i++) {
        ig_node *source = reader->in[i] ? reader->in[i]->producer : NULL;
        if (ig_is_conversion(source, IG_P_DEQUANTIZE, NULL) && !ig_group_has(group, source) &&
            !ig_group_add(group, source))
            return false;
    }
    return ig_group_add(group, reader);
}

/* A size of 1 against any other is a broadcast that the model means. */
static bool assume_same(const ig_patch *p, ig_dim a, ig_dim b) {
    return ig_dim_is(a, 1) == ig_dim_is(b, 1) && ig_assume_equal(p->graph->symbols, a, b);
}

static bool is_valid_extra(const ig_patch *p, const ig_value *extra, const ig_value *result) {
    bool is_codes = ig_is_quantized_layer(result->producer) && ig_has_dtype(extra, IG_UINT8);
    if (!ig_is_float32(extra) && !is_codes) return false;
    if (!ig_has_rank(extra) || !ig_has_rank(result)) return false;
    if (ig_rank_of(extra) == 0 || ig_rank_of(extra) > ig_rank_of(result)) return false;
    if (ig_is_row(extra)) return assume_same(p, ig_dim_at(extra, -1), ig_dim_at(result, -1));
    if (ig_is_stretched(extra, result) || ig_is_stretched(result, extra)) return false;
    for (int i = 1; i <= ig_rank_of(extra); i++)
        if (!assume_same(p, ig_dim_at(extra, -i), ig_dim_at(result, -i))) return false;
    return true;
}

/* Returns the last node of the longest epilogue, or NULL if there is none. */
static ig_node *grow_epilogue(const ig_patch *p, ig_value *result, ig_compiled_group *longest) {
    bool takes_codes = ig_is_quantized_layer(result->producer);
    ig_group readers = {0}, group = {0};
    ig_compiled_group trial;
    ig_node *reader, *last = NULL;
    while ((reader = next_reader(&readers, result)) && ig_group_add(&readers, reader) &&
           add_reader(&group, reader, takes_codes) && ig_compile_group(&group, result, &trial)) {
        for (int i = 1; i < trial.operand_count; i++)
            if (!is_valid_extra(p, trial.operands[i], result)) return last;
        if (!has_one_output(&readers, result) || !may_end_with(reader, &trial, takes_codes))
            continue;
        *longest = trial;
        last = reader;
    }
    return last;
}

static void fuse_epilogue(ig_patch *p, ig_node *layer) {
    if (ig_find_attr(layer, "program")) return;
    ig_value *result = layer->out[0];
    ig_compiled_group epilogue;
    ig_node *last = grow_epilogue(p, result, &epilogue);
    if (!last) return;
    p->anchor = last;
    for (int i = 1; i < epilogue.operand_count; i++) {
        ig_value *extra = epilogue.operands[i];
        int missing = ig_is_row(extra) ? 0 : ig_rank_of(result) - ig_rank_of(extra);
        epilogue.operands[i] = ig_patch_unsqueeze(p, extra, 0, missing);
    }
    ig_node *fused = ig_patch_copy(p, layer);
    for (int i = 1; i < epilogue.operand_count; i++)
        ig_set_input(fused, IG_FIRST_EXTRA + i - 1, epilogue.operands[i]);
    ig_set_program(fused, &epilogue.program);
    ig_patch_replace(p, last->out[0], ig_patch_infer(p, fused));
}

const ig_rule ig_epilogue_rules[] = {
    {"epilogue", "ingot.Conv ingot.ConvTranspose ingot.MatMul ingot.QConv ingot.QMatMul",
     fuse_epilogue},
    {0},
};
