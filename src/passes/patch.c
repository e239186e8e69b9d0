/* Building patches, and applying them. */
#include "passes/patch.h"

#include "graph/dim_code.h"
#include "graph/infer.h"
#include "ops/registry.h"

#include <string.h>

/* ---- Nodes ---- */

static const ig_op *find_op(const char *name) {
    const char *dot = strrchr(name, '.');
    if (!dot) return ig_onnx_op(name);
    bool is_contrib = !strncmp(name, IG_MICROSOFT_DOMAIN, strlen(IG_MICROSOFT_DOMAIN));
    return ig_find_op(is_contrib ? IG_MICROSOFT_DOMAIN : IG_INGOT_DOMAIN, dot + 1);
}

static ig_node *add_node(ig_patch *p, const ig_op *op, ig_value *const *inputs, int in_count,
                         int out_count) {
    ig_node *node = ig_add_node(p->graph, p->anchor, op, inputs, in_count, out_count);
    IG_PUSH(p->graph->arena, p->added, node);
    return node;
}

static void inherit(ig_node *node, const ig_node *from) {
    node->name = from->name;
    node->origins.count = 0;
    ig_merge_origins(node, from);
    ig_copy_attrs(node, from);
}

ig_node *ig_patch_node(ig_patch *p, const char *op, ig_value *const *inputs, int in_count) {
    return add_node(p, find_op(op), inputs, in_count, 1);
}

ig_node *ig_patch_like(ig_patch *p, const ig_node *like, const char *op, ig_value *const *inputs,
                       int in_count) {
    ig_node *node = ig_patch_node(p, op, inputs, in_count);
    inherit(node, like);
    return node;
}

ig_node *ig_patch_copy(ig_patch *p, const ig_node *node) {
    ig_node *copy = add_node(p, node->op, node->in, node->in_count, node->out_count);
    inherit(copy, node);
    copy->captures = node->captures;
    for (int i = 0; i < node->out_count; i++)
        if (!node->out[i]) ig_set_output(copy, i, NULL);
    return copy;
}

ig_value *ig_patch_infer(ig_patch *p, ig_node *node) {
    ig_status status = p->abandoned ? NULL : ig_infer_node(node);
    if (status) {
        p->abandoned = true;
        p->out_of_memory = ig_status_code(status) == IG_NO_MEMORY;
        ig_status_free(status);
    }
    return node->out[0];
}

ig_value *ig_patch_op(ig_patch *p, const char *op, ig_value *const *inputs, int in_count) {
    return ig_patch_infer(p, ig_patch_node(p, op, inputs, in_count));
}

ig_value *ig_patch_cast(ig_patch *p, ig_value *x, ig_dtype to) {
    ig_node *cast = ig_patch_node(p, "Cast", IG_VALUES(x));
    ig_set_int(cast, "to", to);
    return ig_patch_infer(p, cast);
}

/* ---- Small tensors ---- */

static void widen(const ig_axes *axes, int64_t *items) {
    for (int i = 0; i < axes->count; i++) items[i] = axes->axis[i];
}

ig_value *ig_patch_axes(ig_patch *p, const ig_axes *axes) {
    int64_t items[IG_MAX_RANK] = {0};
    widen(axes, items);
    return ig_add_ints(p->graph, items, axes->count);
}

ig_value *ig_patch_int(ig_patch *p, int64_t item) {
    return ig_add_ints(p->graph, &item, 1);
}

ig_value *ig_patch_float(ig_patch *p, double scalar) {
    return ig_add_scalar(p->graph, IG_FLOAT32, scalar);
}

ig_value *ig_patch_vector(ig_patch *p, int64_t count, float **elements) {
    ig_tensor *vector = ig_new_tensor(p->graph->arena, IG_FLOAT32, 1, &count);
    *elements = vector->data;
    return ig_add_constant(p->graph, NULL, vector);
}

ig_value *ig_patch_dims(ig_patch *p, const ig_type *type, const ig_dim *elements) {
    ig_tensor shape;
    if (!ig_type_is_static(type, &shape)) return NULL;
    int64_t count = ig_count(&shape), constants = 0;
    for (int64_t i = 0; i < count; i++) constants += ig_dim_is_const(elements[i]);
    if (constants == count) {
        ig_tensor *tensor = ig_new_tensor(p->graph->arena, type->dtype, shape.rank, shape.dim);
        for (int64_t i = 0; i < count; i++) ig_put_int(tensor, i, elements[i].value);
        return ig_add_constant(p->graph, NULL, tensor);
    }
    ig_dim_code code = {0};
    for (int64_t i = 0; i < count; i++)
        if (!ig_compile_dim(&code, p->graph, elements[i])) return NULL;
    ig_node *dims = ig_patch_node(p, "ingot.Dims", code.sources.items, (int)code.sources.count);
    ig_set_ints(dims, "code", code.words.items, code.words.count);
    ig_set_ints(dims, "shape", shape.dim, (size_t)shape.rank);
    ig_set_int(dims, "to", type->dtype);
    return ig_patch_infer(p, dims);
}

ig_value *ig_patch_sizes(ig_patch *p, const ig_dim *sizes, int count) {
    ig_type vector = ig_tensor_type(IG_INT64, 1, (ig_dim[]){ig_dim_of(count)});
    return ig_patch_dims(p, &vector, sizes);
}

/* ---- Movement ---- */

ig_value *ig_patch_transpose(ig_patch *p, ig_value *x, const ig_axes *perm) {
    if (ig_is_identity_perm(perm)) return x;
    int64_t items[IG_MAX_RANK];
    widen(perm, items);
    ig_node *transpose = ig_patch_node(p, "Transpose", IG_VALUES(x));
    ig_set_ints(transpose, "perm", items, (size_t)perm->count);
    return ig_patch_infer(p, transpose);
}

void ig_patch_swap(ig_patch *p, const ig_node *first, const ig_node *second) {
    ig_node *early = ig_patch_copy(p, second);
    ig_set_input(early, 0, first->in[0]);
    ig_value *between = ig_patch_infer(p, early);
    ig_node *late = ig_patch_copy(p, first);
    ig_set_input(late, 0, between);
    ig_patch_replace(p, second->out[0], ig_patch_infer(p, late));
}

/* Reshape's placeholder 0, for each symbolic dimension: `x` must have it in the same place. */
static ig_value *spell_by_copying(ig_patch *p, const ig_value *x, const ig_type *shape) {
    int64_t items[IG_MAX_RANK] = {0};
    for (int i = 0; i < shape->rank; i++) {
        ig_dim dim = shape->dim[i];
        if (ig_is_positive(dim))
            items[i] = dim.value;
        else if (ig_dim_is_const(dim) || i >= ig_rank_of(x) || !ig_dim_same(dim, ig_dim_at(x, i)))
            return NULL;
    }
    return ig_add_ints(p->graph, items, shape->rank);
}

/* Its placeholder -1, for the one symbolic dimension. That takes whatever is left of `x`, so with
 * `exactly` the two must be provably equal. */
static ig_value *spell_by_dividing(ig_patch *p, const ig_value *x, const ig_type *shape,
                                   bool exactly) {
    int64_t items[IG_MAX_RANK] = {0};
    int symbolic = -1;
    ig_dim others = ig_dim_of(1);
    for (int i = 0; i < shape->rank; i++) {
        ig_dim dim = shape->dim[i];
        if (ig_is_positive(dim)) {
            items[i] = dim.value;
            others = ig_dim_mul(others, dim);
        } else {
            if (ig_dim_is_const(dim) || symbolic >= 0) return NULL;
            items[symbolic = i] = -1;
        }
    }
    if (symbolic < 0) return NULL;
    ig_dim left = ig_dim_div(ig_type_count(ig_type_at(x)), others);
    if (exactly && !ig_dim_same(left, shape->dim[symbolic])) return NULL;
    return ig_add_ints(p->graph, items, shape->rank);
}

/* The new Reshape refuses the inputs that do not fill `shape`, as the model's own would have. */
ig_value *ig_patch_reshape(ig_patch *p, ig_value *x, const ig_type *shape) {
    if (ig_same_shape(ig_type_at(x), shape)) return x;
    p->abandoned |= shape->rank == IG_UNKNOWN_RANK;
    if (p->abandoned) return x;
    ig_value *spelled = spell_by_dividing(p, x, shape, true);
    if (!spelled) spelled = spell_by_copying(p, x, shape);
    ig_value *dims = spelled ? spelled : ig_patch_sizes(p, shape->dim, shape->rank);
    /* A size that depends on data can be had in no other way. */
    if (!dims) dims = spelled = spell_by_dividing(p, x, shape, false);
    if (!dims) {
        p->abandoned = true;
        return x;
    }
    ig_node *reshape = ig_patch_node(p, "Reshape", IG_VALUES(x, dims));
    if (!spelled) ig_set_int(reshape, "allowzero", 1);
    ig_value *result = ig_patch_infer(p, reshape);
    result->fact.type = ig_tensor_type(ig_type_at(x)->dtype, shape->rank, shape->dim);
    return result;
}

ig_value *ig_patch_unsqueeze(ig_patch *p, ig_value *x, int position, int count) {
    if (count == 0) return x;
    ig_axes axes = {.count = count};
    for (int i = 0; i < count; i++) axes.axis[i] = position + i;
    return ig_patch_op(p, "Unsqueeze", IG_VALUES(x, ig_patch_axes(p, &axes)));
}

ig_node *ig_patch_split(ig_patch *p, ig_value *x, int64_t axis, const int64_t *sizes, int count) {
    ig_node *split =
        add_node(p, ig_onnx_op("Split"), IG_VALUES(x, ig_add_ints(p->graph, sizes, count)), count);
    ig_set_int(split, "axis", axis);
    ig_patch_infer(p, split);
    return split;
}

void ig_mark(ig_patch *p, const ig_value *value) {
    ig_map_put(p->graph->arena, &p->marks, &value->id, sizeof value->id, p);
}

bool ig_is_marked(const ig_patch *p, const ig_value *value) {
    return ig_map_get(&p->marks, &value->id, sizeof value->id);
}

/* ---- Applying ---- */

static bool types_conflict(const ig_type *a, const ig_type *b) {
    if (a->dtype == IG_UNDEFINED || b->dtype == IG_UNDEFINED) return false;
    if (a->dtype != b->dtype || a->kind != b->kind) return true;
    if (a->rank == IG_UNKNOWN_RANK || b->rank == IG_UNKNOWN_RANK) return false;
    if (a->rank != b->rank) return true;
    for (int i = 0; i < a->rank; i++)
        if (ig_dim_differs(a->dim[i], b->dim[i])) return true;
    return false;
}

void ig_patch_replace(ig_patch *p, ig_value *old, ig_value *with) {
    p->abandoned |= types_conflict(ig_type_at(old), ig_type_at(with));
    IG_PUSH(p->graph->arena, p->replacements, ((ig_replacement){old, with}));
}

void ig_begin_patch(ig_patch *p, ig_node *root) {
    p->graph = root->graph;
    p->anchor = root;
    p->added.count = 0;
    p->replacements.count = 0;
    p->abandoned = false;
}

static bool is_dead(const ig_node *node) {
    for (int i = 0; i < node->out_count; i++)
        if (node->out[i] && node->out[i]->use_count) return false;
    return true;
}

void ig_remove_dead_nodes(ig_graph *g) {
    for (ig_node *node = g->last; node; node = node->previous)
        if (is_dead(node)) ig_remove_node(node);
}

static bool only_moves_data(const ig_node *node) {
    return ig_is_any(node, "Transpose ingot.Dims " IG_RESHAPES);
}

/* The new node that answers for the work of those that go. */
static ig_node *find_heir(const ig_patch *p) {
    for (size_t i = p->added.count; i-- > 0;)
        if (!only_moves_data(p->added.items[i])) return p->added.items[i];
    return NULL;
}

/* Removes `start` if nothing reads it, and so on back through its producers. */
static void remove_unread(ig_node *start, ig_node *heir) {
    if (!start || !start->graph || !is_dead(start)) return;
    ig_arena *arena = start->graph->arena;
    IG_LIST(ig_node *) pending = {0};
    IG_PUSH(arena, pending, start);
    while (pending.count) {
        ig_node *node = pending.items[--pending.count];
        if (!node->graph || !is_dead(node)) continue;
        for (int i = 0; i < node->in_count; i++)
            if (node->in[i] && node->in[i]->producer)
                IG_PUSH(arena, pending, node->in[i]->producer);
        if (heir && !only_moves_data(node)) ig_merge_origins(heir, node);
        ig_remove_node(node);
    }
}

/* The readers were inferred from the old type, so its symbols stay where they say as much. */
static void adopt(ig_value *with, const ig_value *old) {
    if (!with->name) with->name = old->name;
    ig_type *type = &with->fact.type;
    if (type->dtype == IG_UNDEFINED || (type->rank == IG_UNKNOWN_RANK && ig_has_rank(old))) {
        *type = old->fact.type;
    } else if (ig_has_rank(old)) {
        for (int i = 0; i < type->rank; i++)
            if (!ig_dim_is_const(type->dim[i])) type->dim[i] = ig_dim_at(old, i);
    }
}

static bool is_new(const ig_patch *p, const ig_value *value) {
    if (!value->producer) return value->fact.constant && !value->use_count;
    return p->added.count && value->producer->order >= p->added.items[0]->order;
}

bool ig_finish_patch(ig_patch *p) {
    bool applies = !p->abandoned && p->replacements.count;
    if (applies) {
        for (size_t i = 0; i < p->replacements.count; i++) {
            ig_replacement r = p->replacements.items[i];
            if (is_new(p, r.with)) adopt(r.with, r.old);
            ig_replace_uses(r.old, r.with);
        }
        remove_unread(p->anchor, find_heir(p));
    }
    for (size_t i = p->added.count; i-- > 0;) remove_unread(p->added.items[i], NULL);
    return applies;
}
