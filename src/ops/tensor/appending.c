/* Finding the sequences that a loop only appends to, and gathering their items. */
#include "ops/tensor/appending.h"

#include "ops/tensor/rules.h"

#include <string.h>

enum { NO_OUTPUT = -1, LOOP_FIRST_CARRIED = 2 };

static int output_reached(const ig_value *list, int64_t *earliest);

/* A SequenceAt whose position is a constant that counts from the end. */
static bool reads_from_end(const ig_use *use, int64_t *earliest) {
    if (!ig_is_op(use->node, "SequenceAt") || use->index != 0) return false;
    const ig_tensor *position = use->node->in[1]->fact.constant;
    if (!position || ig_count(position) != 1 || !ig_dtype_in(position->dtype, IG_INDEX_TYPES))
        return false;
    *earliest = ig_min(*earliest, ig_get_int(position, 0));
    return ig_get_int(position, 0) < 0;
}

static int output_of_body(const ig_node *node, const char *name, int input, int64_t *earliest) {
    const ig_graph *body = ig_attr_graph(node, name);
    if (input < 0 || (size_t)input >= body->inputs.count) return NO_OUTPUT;
    return output_reached(body->inputs.items[input], earliest);
}

/* The node's output that is this input with, at most, items added at its end. */
static int output_of_node(const ig_node *node, int input, int64_t *earliest) {
    if (ig_is_op(node, "If")) {
        int output = output_of_body(node, "then_branch", input - 1, earliest);
        bool agree = output == output_of_body(node, "else_branch", input - 1, earliest);
        return agree ? output : NO_OUTPUT;
    }
    if (ig_is_op(node, "Loop")) {
        bool is_carried = input >= LOOP_FIRST_CARRIED && input < node->in_count - node->captures;
        bool grows = is_carried && output_of_body(node, "body", input, earliest) == input - 1;
        return grows ? input - LOOP_FIRST_CARRIED : NO_OUTPUT;
    }
    bool appends = ig_is_op(node, "SequenceInsert") && input == 0 && !ig_input(node, 2);
    return appends || ig_is_op(node, "Identity") ? 0 : NO_OUTPUT;
}

/* The one output of its graph that the sequence grows into, if nothing else can tell its length or
 * its earlier items. */
static int output_reached(const ig_value *list, int64_t *earliest) {
    while (list) {
        const ig_use *onward = NULL;
        for (const ig_use *use = list->uses; use; use = use->next) {
            if (reads_from_end(use, earliest)) continue;
            if (onward) return NO_OUTPUT;
            onward = use;
        }
        if (!onward) return NO_OUTPUT;
        if (!onward->node) return onward->index;
        int output = output_of_node(onward->node, onward->index, earliest);
        list = output >= 0 && output < onward->node->out_count ? onward->node->out[output] : NULL;
    }
    return NO_OUTPUT;
}

void ig_append_result(ig_arena *scratch, ig_appending *list, const ig_tensor *result) {
    int64_t known = list->tail.dim[0], added = result->dim[0] - known;
    int64_t length = list->whole.tensor.dim[0];
    ig_tensor layout = *result;
    layout.dim[0] = length + added;
    const ig_tensor **items = ig_items(ig_hold(&list->whole, &layout, true, scratch));
    if (added) memcpy(items + length, ig_items(result) + known, (size_t)added * sizeof *items);
    int64_t hidden = ig_max(0, layout.dim[0] + list->earliest);
    list->tail = list->whole.tensor;
    list->tail.dim[0] -= hidden;
    list->tail.data = items + hidden;
}

ig_appending *ig_start_appending(ig_arena *scratch, const ig_tensor *initial, const ig_value *input,
                                 int output) {
    int64_t earliest = 0;
    if (initial->kind != IG_SEQUENCE || output_reached(input, &earliest) != output) return NULL;
    ig_appending *list = IG_NEW(scratch, ig_appending, 1);
    list->earliest = earliest;
    ig_append_result(scratch, list, initial);
    return list;
}
