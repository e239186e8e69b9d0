/* Writing an operator out as others. */
#include "ops/contrib/expansion.h"

ig_value *ig_insert_op(ig_node *node, const char *name, ig_value *const *inputs, int count) {
    while (count > 0 && !inputs[count - 1]) count--;
    return ig_add_node(node->graph, node, ig_onnx_op(name), inputs, count, 1)->out[0];
}

ig_value *ig_insert_cast(ig_node *node, ig_value *x, ig_dtype to) {
    ig_value *y = IG_INSERT(node, "Cast", x);
    ig_set_int(y->producer, "to", to);
    return y;
}

ig_value *ig_insert_transpose(ig_node *node, ig_value *x, const int64_t *perm, int rank) {
    ig_value *y = IG_INSERT(node, "Transpose", x);
    ig_set_ints(y->producer, "perm", perm, (size_t)rank);
    return y;
}

ig_value *ig_insert_scalar_like(ig_node *node, double value, ig_value *like) {
    return IG_INSERT(node, "CastLike", ig_add_scalar(node->graph, IG_FLOAT32, value), like);
}

bool ig_output_is_read(const ig_node *node, int index) {
    return index < node->out_count && node->out[index] && node->out[index]->use_count;
}

void ig_replace_output(ig_node *node, int index, ig_value *result) {
    if (index >= node->out_count || !node->out[index]) return;
    result->name = node->out[index]->name;
    ig_replace_uses(node->out[index], result);
}

ig_status ig_finish_expansion(ig_node *node, ig_value *result) {
    ig_replace_output(node, 0, result);
    return IG_OK;
}
