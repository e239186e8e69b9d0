/* The questions that rules ask of a graph. */
#include "passes/match.h"

#include <string.h>

static bool is_named(const ig_node *node, const char *name, size_t length) {
    const char *domain = node->op->domain ? node->op->domain : IG_ONNX_DOMAIN;
    size_t prefix = strlen(domain);
    if (prefix) {
        if (length <= prefix || strncmp(name, domain, prefix) != 0) return false;
        name += prefix + 1;
        length -= prefix + 1;
    }
    return strncmp(name, node->op->name, length) == 0 && !node->op->name[length];
}

bool ig_is_any(const ig_node *node, const char *names) {
    while (node && *names) {
        size_t length = strcspn(names, " ");
        if (is_named(node, names, length)) return true;
        names += length + (names[length] == ' ');
    }
    return false;
}

ig_node *ig_made_by(const ig_value *value, const char *names) {
    if (!value || value->output_index != 0 || value->fact.type.dtype == IG_UNDEFINED) return NULL;
    return ig_is_any(value->producer, names) ? value->producer : NULL;
}

ig_node *ig_private_producer(const ig_value *value, const char *names) {
    return value && value->use_count == 1 ? ig_made_by(value, names) : NULL;
}

bool ig_has_one_result(const ig_node *node) {
    for (int i = 1; i < node->out_count; i++)
        if (node->out[i] && node->out[i]->use_count) return false;
    return node->out_count > 0 && node->out[0];
}

bool ig_has_bodies(const ig_node *node) {
    if (ig_is_fused_op(node, "Chain")) return false;
    for (size_t i = 0; i < node->attrs.count; i++)
        if (node->attrs.items[i].kind == IG_ATTR_GRAPH) return true;
    return false;
}

bool ig_is_elementwise(const ig_node *node) {
    if (!node || node->out_count != 1 || node->op->flags & IG_OP_RANDOM) return false;
    return node->op->flags & IG_OP_ELEMENTWISE || ig_is_any(node, "Clip Cast ingot.Elementwise");
}

bool ig_has_elementwise_readers(const ig_value *value) {
    for (const ig_use *use = value->uses; use; use = use->next)
        if (!ig_is_elementwise(use->node)) return false;
    return true;
}

bool ig_is_plain_conv(const ig_node *conv) {
    const ig_value *bias = ig_input(conv, 2);
    return ig_is_float32(conv->in[0]) && ig_is_float32(conv->out[0]) &&
           ig_is_float32(conv->in[1]) && conv->in[1]->fact.constant &&
           ig_count(conv->in[1]->fact.constant) > 0 && (!bias || bias->fact.constant);
}

bool ig_attr_is_all(const ig_node *node, const char *name, int64_t value) {
    ig_ints list = ig_attr_ints(node, name);
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i] != value) return false;
    return true;
}

static bool is_tensor(const ig_value *value) {
    if (!value) return false;
    const ig_type *type = ig_type_at(value);
    return type->dtype != IG_UNDEFINED && type->kind == IG_TENSOR && !type->optional;
}

bool ig_has_rank(const ig_value *value) {
    return is_tensor(value) && ig_rank_of(value) != IG_UNKNOWN_RANK;
}

bool ig_is_float32(const ig_value *value) {
    return is_tensor(value) && ig_type_at(value)->dtype == IG_FLOAT32;
}

bool ig_has_dtype(const ig_value *value, ig_dtype dtype) {
    return ig_has_rank(value) && ig_type_at(value)->dtype == dtype;
}

bool ig_is_single(const ig_value *value) {
    return ig_has_rank(value) && ig_dim_is(ig_type_count(ig_type_at(value)), 1);
}

bool ig_is_row(const ig_value *value) {
    if (!ig_has_rank(value) || ig_rank_of(value) == 0) return false;
    return ig_dim_is(ig_dim_product(ig_type_at(value)->dim, ig_rank_of(value) - 1), 1);
}

bool ig_is_stretched(const ig_value *from, const ig_value *to) {
    if (!ig_has_rank(from) || !ig_has_rank(to)) return ig_is_single(from);
    for (int i = 1; i <= ig_rank_of(to); i++) {
        bool is_one = i > ig_rank_of(from) || ig_dim_is(ig_dim_at(from, -i), 1);
        if (is_one && !ig_dim_is(ig_dim_at(to, -i), 1)) return true;
    }
    return false;
}

int64_t ig_estimate_between(const ig_value *value, int first, int end) {
    int64_t count = 1;
    for (int axis = first; axis < end; axis++)
        count = ig_saturating_mul(count, ig_dim_estimate(ig_dim_at(value, axis)));
    return count;
}

int64_t ig_estimate_pixels(const ig_value *image) {
    return ig_estimate_between(image, 0, ig_rank_of(image) - 1);
}

bool ig_constant_scalar(const ig_value *value, double *scalar) {
    if (!ig_is_single(value) || !value->fact.constant) return false;
    if (!ig_dtype_in(ig_type_at(value)->dtype, IG_NUMBERS | IG_ONLY(IG_BOOL))) return false;
    *scalar = ig_get(value->fact.constant, 0);
    return true;
}

ig_value *ig_scalar_operand(const ig_node *node, double *scalar) {
    if (!node || node->in_count != 2) return NULL;
    int first = ig_is_any(node, "Add Mul") ? 0 : 1;
    for (int side = 1; side >= first; side--) {
        if (!ig_constant_scalar(node->in[side], scalar)) continue;
        ig_value *other = node->in[!side];
        if (ig_rank_of(node->in[side]) <= ig_max(ig_rank_of(other), 0)) return other;
    }
    return NULL;
}

bool ig_constant_ints(const ig_value *value, int64_t *items, int capacity, int *count) {
    if (!is_tensor(value) || !value->fact.constant) return false;
    const ig_tensor *tensor = value->fact.constant;
    if (!ig_dtype_in(tensor->dtype, IG_SIGNED) || ig_count(tensor) > capacity) return false;
    *count = (int)ig_count(tensor);
    for (int i = 0; i < *count; i++) items[i] = ig_get_int(tensor, i);
    return true;
}

bool ig_constant_int(const ig_value *value, int64_t *item) {
    int count;
    return ig_constant_ints(value, item, 1, &count) && count == 1;
}

bool ig_constant_axes(const ig_value *value, int rank, int fallback, ig_axes *axes) {
    if (!value) {
        if (fallback < 0 || fallback > rank) return false;
        *axes = ig_identity_perm(fallback);
        return true;
    }
    int64_t items[IG_MAX_RANK];
    if (!ig_constant_ints(value, items, IG_MAX_RANK, &axes->count)) return false;
    for (int i = 0; i < axes->count; i++) {
        if (items[i] < -rank || items[i] >= rank) return false;
        axes->axis[i] = ig_axis(items[i], rank);
    }
    return true;
}

ig_axes ig_identity_perm(int rank) {
    ig_axes perm = {.count = rank};
    for (int i = 0; i < rank; i++) perm.axis[i] = i;
    return perm;
}

bool ig_same_axes(const ig_axes *a, const ig_axes *b) {
    return a->count == b->count && !memcmp(a->axis, b->axis, (size_t)a->count * sizeof(int));
}

bool ig_is_identity_perm(const ig_axes *perm) {
    ig_axes identity = ig_identity_perm(perm->count);
    return ig_same_axes(perm, &identity);
}

ig_axes ig_inverse_perm(const ig_axes *perm) {
    ig_axes inverse = {.count = perm->count};
    for (int i = 0; i < perm->count; i++) inverse.axis[perm->axis[i]] = i;
    return inverse;
}

ig_axes ig_compose_perms(const ig_axes *first, const ig_axes *second) {
    ig_axes both = {.count = second->count};
    for (int i = 0; i < both.count; i++) both.axis[i] = first->axis[second->axis[i]];
    return both;
}

ig_axes ig_moving_perm(int rank, int from, int to) {
    ig_axes perm = {.count = rank};
    for (int i = 0, next = 0; i < rank; i++) {
        if (next == from) next++;
        perm.axis[i] = i == to ? from : next++;
    }
    return perm;
}

ig_type ig_permuted_type(const ig_type *type, const ig_axes *perm) {
    ig_type permuted = *type;
    for (int i = 0; i < perm->count; i++) permuted.dim[i] = type->dim[perm->axis[i]];
    return permuted;
}

ig_node *ig_transposed_by(const ig_value *value, ig_axes *perm) {
    ig_node *transpose = ig_made_by(value, "Transpose");
    if (!transpose || !ig_has_rank(transpose->in[0]) || !ig_has_rank(value)) return NULL;
    ig_ints given = ig_attr_ints(transpose, "perm");
    perm->count = ig_rank_of(value);
    for (int i = 0; i < perm->count; i++)
        perm->axis[i] = given.count ? ig_axis(given.items[i], perm->count) : perm->count - 1 - i;
    return transpose;
}
