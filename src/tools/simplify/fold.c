/* The rewrites that suit any runtime. */
#include "tools/simplify/document.h"

#include <math.h>
#include <string.h>

/* Each round sees through one more level of subgraphs. */
enum { MOST_ROUNDS = 2 * IG_MAX_IMPORT_DEPTH };

static const ig_tensor *numbers(ig_arena *arena, ig_dtype dtype, int rank, size_t count,
                                const void *data) {
    ig_tensor tensor = ig_tensor_of(dtype, rank, &(int64_t){(int64_t)count});
    tensor.data = (void *)data;
    return ig_clone_tensor(arena, &tensor);
}

/* NULL for strings in a list, and for a sparse tensor. */
static const ig_tensor *constant_of(const ig_document *d, const ig_doc_node *node) {
    ig_attr a = ig_doc_attribute_of(d, node, "value_int", IG_ATTR_INT);
    if (a.name) return numbers(d->arena, IG_INT64, 0, 1, &a.i);
    a = ig_doc_attribute_of(d, node, "value_float", IG_ATTR_FLOAT);
    if (a.name) return numbers(d->arena, IG_FLOAT32, 0, 1, &a.f);
    a = ig_doc_attribute_of(d, node, "value_ints", IG_ATTR_INTS);
    if (a.name) return numbers(d->arena, IG_INT64, 1, a.ints.count, a.ints.items);
    a = ig_doc_attribute_of(d, node, "value_floats", IG_ATTR_FLOATS);
    if (a.name) return numbers(d->arena, IG_FLOAT32, 1, a.floats.count, a.floats.items);
    return ig_doc_attribute_of(d, node, "value", IG_ATTR_TENSOR).tensor;
}

static const ig_tensor *computed(const ig_document *d, const ig_doc_node *node, size_t output) {
    const ig_value *known = node->out.items[output]->known;
    if (ig_doc_is(node, "Constant")) return constant_of(d, node);
    return known && known->fact.constant ? ig_clone_tensor(d->arena, known->fact.constant) : NULL;
}

static bool fold_constants(ig_document *d, ig_doc_node *node) {
    bool folded = node->out.count > 0;
    for (size_t i = 0; i < node->out.count; i++) {
        ig_doc_value *value = node->out.items[i];
        if (!value || !value->readers) continue;
        const ig_tensor *tensor = value->is_output ? NULL : computed(d, node, i);
        if (tensor) value->replacement = ig_doc_constant(d, value, tensor);
        d->changed |= tensor != NULL;
        folded &= tensor != NULL;
    }
    return !folded;
}

static bool changes_nothing(const ig_doc_node *node) {
    ig_type from = ig_doc_type(ig_doc_input(node, 0)), to = ig_doc_type(node->out.items[0]);
    if (ig_doc_is(node, "Identity")) return true;
    if (ig_doc_is(node, "Dropout"))
        return !ig_doc_input(node, 2) &&
               (node->out.count < 2 || !node->out.items[1] || !node->out.items[1]->readers);
    if (ig_doc_is(node, "Cast")) return from.dtype == to.dtype && to.dtype != IG_UNDEFINED;
    return (ig_doc_is(node, "Reshape") || ig_doc_is(node, "Expand")) && ig_same_shape(&from, &to);
}

static bool drop_no_op(ig_document *d, ig_doc_node *node) {
    (void)d;
    ig_doc_value *result = node->out.items[0];
    if (!result || result->is_output || !changes_nothing(node)) return true;
    result->replacement = node->in.items[0];
    return false;
}

/* A shape with one size that is not constant is a constant with a -1 there. */
static bool fix_reshape(ig_document *d, ig_doc_node *node) {
    const ig_doc_value *shape = ig_doc_is(node, "Reshape") ? ig_doc_input(node, 1) : NULL;
    if (!shape || !shape->known || !shape->known->fact.elements) return true;
    int64_t count = ig_type_count(&shape->known->fact.type).value, sizes[IG_MAX_TRACKED], open = 0;
    for (int64_t i = 0; i < count; i++) {
        ig_dim size = shape->known->fact.elements[i];
        if (ig_dim_is_const(size) && size.value <= 0) return true;
        sizes[i] = ig_dim_is_const(size) ? size.value : -1;
        open += sizes[i] < 0;
    }
    if (open == 1) ig_doc_set_input(d, node, 1, ig_doc_ints(d, shape, IG_INT64, sizes, count));
    return true;
}

static bool has_float_constants(const ig_doc_node *node, size_t first) {
    for (size_t i = first; i < node->in.count; i++) {
        const ig_tensor *tensor = ig_doc_constant_input(node, i);
        if (node->in.items[i] && (!tensor || tensor->dtype != IG_FLOAT32)) return false;
    }
    return true;
}

static bool fold_batch_normalization(ig_document *d, ig_doc_node *node) {
    enum { SCALE = 1, SHIFT, MEAN, VARIANCE };
    if (!ig_doc_is(node, "BatchNormalization") || node->out.count != 1 || d->opset < 7 ||
        !ig_doc_is_sound(node) || ig_doc_attribute_of(d, node, "training_mode", IG_ATTR_INT).i)
        return true;
    ig_doc_node *conv = node->in.items[0]->producer;
    if (!ig_doc_is(conv, "Conv") || node->in.items[0]->readers != 1 ||
        !has_float_constants(conv, 1) || !has_float_constants(node, 1) ||
        node->in.items[SCALE]->constant->rank != 1)
        return true;
    ig_attr epsilon = ig_doc_attribute_of(d, node, "epsilon", IG_ATTR_FLOAT);
    ig_tensor *w = ig_clone_tensor(d->arena, conv->in.items[1]->constant);
    ig_tensor *bias = ig_new_tensor(d->arena, IG_FLOAT32, 1, w->dim);
    const ig_tensor *old_bias = ig_doc_constant_input(conv, 2);
    ig_doc_value *const *in = node->in.items;
    for (int64_t filter = 0, size = ig_count_from(w, 1); filter < w->dim[0]; filter++) {
        double variance =
            ig_get(in[VARIANCE]->constant, filter) + (epsilon.name ? epsilon.f : 1e-5F);
        double factor = ig_get(in[SCALE]->constant, filter) / sqrt(variance);
        double centred =
            (old_bias ? ig_get(old_bias, filter) : 0) - ig_get(in[MEAN]->constant, filter);
        ig_put(bias, filter, centred * factor + ig_get(in[SHIFT]->constant, filter));
        for (int64_t i = filter * size; i < (filter + 1) * size; i++)
            ig_put(w, i, ig_get(w, i) * factor);
    }
    /* The normalization becomes the convolution, since it may lie in a subgraph. */
    ig_doc_node folded = {conv->name, "Conv",           "",
                          "",         .out = node->out, .attributes = conv->attributes};
    ig_doc_set_input(d, &folded, 0, conv->in.items[0]);
    ig_doc_set_input(d, &folded, 1, ig_doc_constant(d, conv->in.items[1], w));
    ig_doc_set_input(d, &folded, 2, ig_doc_constant(d, in[SHIFT], bias));
    *node = folded;
    return true;
}

/* A graph's output needs an Identity, which takes no sequence before opset 14. */
static bool needs_newer_identity(const ig_document *d, const ig_doc_node *node) {
    for (size_t i = 0; d->opset < 14 && i < node->out.count; i++) {
        const ig_doc_value *value = node->out.items[i];
        if (value && value->is_output && ig_doc_type(value).kind == IG_SEQUENCE) return true;
    }
    return false;
}

static bool inline_branch(ig_document *d, ig_doc_node *node) {
    const ig_tensor *condition = ig_doc_is(node, "If") ? ig_doc_constant_input(node, 0) : NULL;
    if (!condition || ig_count(condition) != 1 || needs_newer_identity(d, node)) return true;
    const char *name = ig_get_int(condition, 0) ? "then_branch" : "else_branch";
    const ig_doc_attribute *branch = node->attributes.items;
    while (strcmp(branch->name, name) != 0) branch++;
    for (size_t i = 0; i < branch->graph->nodes.count; i++)
        IG_PUSH(d->arena, *d->rewritten, branch->graph->nodes.items[i]);
    for (size_t i = 0; i < node->out.count; i++) {
        if (!node->out.items[i]) continue;
        ig_doc_node *copy =
            ig_doc_emit(d, "Identity", branch->graph->outputs.items[i].value, NULL)->producer;
        copy->out.items[0] = node->out.items[i];
        node->out.items[i]->producer = copy;
    }
    return false;
}

ig_status ig_fold_document(ig_document *d) {
    static const ig_doc_rule rules[] = {fold_constants, drop_no_op, fix_reshape,
                                        fold_batch_normalization, inline_branch};
    for (int round = 0;; round++) {
        IG_TRY(ig_analyse(d));
        if (round == MOST_ROUNDS) return IG_OK;
        d->changed = false;
        for (size_t i = 0; i < IG_COUNT_OF(rules); i++) ig_sweep(d, rules[i]);
        if (!d->changed) return IG_OK;
    }
}
