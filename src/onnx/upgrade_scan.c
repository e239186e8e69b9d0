/* Opset 8's Scan, whose every input and output has a batch axis in front. It becomes a Scan over
 * the batch, whose body holds a Scan over one sequence. */
#include "onnx/upgrade.h"

/* Moves the node's body into a Scan in a new graph, which takes the same inputs as the node: the
 * length of the sequence first, if it has one. */
static ig_node *add_inner_scan(ig_upgrade *u, bool has_lengths) {
    ig_node *outer = u->node;
    ig_graph *g = ig_new_graph(u->g->arena, u->g->symbols);
    g->name = outer->name;
    for (int i = 0; i < outer->in_count; i++) ig_add_input(g, NULL, ig_unknown_type());
    ig_node *inner = ig_add_node(g, NULL, outer->op, g->inputs.items + has_lengths,
                                 outer->in_count - has_lengths, outer->out_count);
    inner->name = outer->name;
    inner->captures = outer->captures;
    ig_merge_origins(inner, outer);
    ig_attr directions = ig_take_attr(u, "directions", IG_ATTR_INTS);
    ig_copy_attrs(inner, outer);
    if (directions.name)
        ig_set_ints(inner, "scan_input_directions", directions.ints.items, directions.ints.count);
    for (int i = 0; i < inner->out_count; i++) ig_add_output(g, "", inner->out[i]);
    return inner;
}

/* Cuts the scanned inputs to the sequence's length, and pads the scanned outputs back. */
static void honour_length(ig_node *scan, int states) {
    ig_upgrade u = {.g = scan->graph, .node = scan};
    ig_value *zero = ig_emit_index(&u, 0);
    ig_value *length = ig_emit_op(&u, "Unsqueeze", IG_VALUES(u.g->inputs.items[0], zero));
    ig_value *longest = ig_emit_dims(&u, scan->in[states], 0, 1);
    ig_value *unused = ig_emit_op(&u, "Sub", IG_VALUES(longest, length));
    ig_value *pads = ig_with_int(ig_emit_op(&u, "Concat", IG_VALUES(zero, unused)), "axis", 0);
    for (int i = states; i < scan->in_count - scan->captures; i++)
        ig_set_input(scan, i, ig_emit_op(&u, "Slice", IG_VALUES(scan->in[i], zero, length)));
    u.after = true;
    for (int i = states; i < scan->out_count; i++)
        ig_set_graph_output(u.g, i,
                            ig_emit_op(&u, "Pad", IG_VALUES(scan->out[i], pads, NULL, zero)));
}

void ig_upgrade_batched_scan(ig_upgrade *u) {
    ig_node *outer = u->node;
    int operands = outer->in_count - outer->captures - 1;
    int64_t scanned = ig_take_int(u, "num_scan_inputs", 0);
    const ig_attr *body = ig_find_attr(outer, "body");
    if (scanned < 1 || scanned > operands || !body || body->kind != IG_ATTR_GRAPH) {
        u->problem = "expected a body, and num_scan_inputs between 1 and the number of inputs";
        return;
    }
    bool has_lengths = outer->in[0] != NULL;
    if (!has_lengths) ig_remove_input(outer, 0);
    ig_node *inner = add_inner_scan(u, has_lengths);
    ig_set_int(inner, "num_scan_inputs", scanned);
    if (has_lengths) honour_length(inner, operands - (int)scanned);
    ig_set_attr(outer, (ig_attr){.name = "body", .kind = IG_ATTR_GRAPH, .graph = inner->graph});
    ig_set_int(outer, "num_scan_inputs", operands + has_lengths);
}
