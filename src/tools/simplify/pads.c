/* Removing the Pad nodes whose pads are an input, as they are from opset 11. */
#include "tools/simplify/document.h"

#include <string.h>

enum { PADS = 1, FILL, AXES, LONGEST_PAD = 1 << 16 };

typedef struct padding {
    ig_type type; /* of the input */
    const char *mode;
    int64_t before[IG_MAX_RANK], after[IG_MAX_RANK];
} padding;

/* False unless it pads by constants, and crops nothing. */
static bool read_padding(const ig_document *d, const ig_doc_node *node, padding *p) {
    const ig_tensor *pads = ig_doc_constant_input(node, PADS);
    const ig_tensor *axes = ig_doc_constant_input(node, AXES);
    *p =
        (padding){ig_doc_type(node->in.items[0]), .mode = ig_doc_text(d, node, "mode", "constant")};
    if (!pads || (ig_doc_input(node, AXES) && !axes) || p->type.rank < 1 || !ig_doc_is_sound(node))
        return false;
    int64_t count = ig_count(pads) / 2;
    if (count != (axes ? ig_count(axes) : p->type.rank)) return false;
    for (int64_t i = 0; i < count; i++) {
        int64_t axis = axes ? ig_axis(ig_get_int(axes, i), p->type.rank) : i;
        if (axis < 0 || axis >= p->type.rank) return false;
        p->before[axis] = ig_get_int(pads, i);
        p->after[axis] = ig_get_int(pads, count + i);
        if ((uint64_t)p->before[axis] > LONGEST_PAD || (uint64_t)p->after[axis] > LONGEST_PAD)
            return false;
    }
    return true;
}

static bool pads_with_zeros(const ig_doc_node *pad, const padding *p) {
    const ig_tensor *fill = ig_doc_constant_input(pad, FILL);
    return !strcmp(p->mode, "constant") &&
           (!ig_doc_input(pad, FILL) || (fill && ig_count(fill) == 1 && ig_get(fill, 0) == 0));
}

bool ig_absorb_pad(ig_document *d, ig_doc_node *node) {
    const ig_doc_node *pad = ig_doc_is(node, "Conv") ? node->in.items[0]->producer : NULL;
    padding p;
    if (!ig_doc_is(pad, "Pad") || !ig_doc_is_sound(node) || !read_padding(d, pad, &p) ||
        !pads_with_zeros(pad, &p) || p.before[0] || p.after[0] || p.before[1] || p.after[1])
        return true;
    const char *automatic = ig_doc_attribute_of(d, node, "auto_pad", IG_ATTR_STRING).s;
    if (automatic && !strncmp(automatic, "SAME", 4)) return true;
    ig_ints own = ig_doc_attribute_of(d, node, "pads", IG_ATTR_INTS).ints;
    size_t spatial = (size_t)p.type.rank - 2;
    int64_t pads[2 * IG_MAX_RANK];
    for (size_t i = 0; i < 2 * spatial; i++)
        pads[i] = (i < own.count ? own.items[i] : 0) +
                  (i < spatial ? p.before : p.after)[2 + i % spatial];
    ig_doc_set_attribute(d, node, (ig_attr){"pads", IG_ATTR_INTS, .ints = {pads, 2 * spatial}});
    if (automatic) ig_doc_set_attribute(d, node, (ig_attr)IG_TEXT("auto_pad", "NOTSET"));
    ig_doc_set_input(d, node, 0, pad->in.items[0]);
    ig_doc_report(d, IG_REWRITTEN, ig_doc_label(pad), "Pad has its pads as an input",
                  "it becomes the padding of the Conv after it");
    return true;
}

/* A tensor like `x`, but `length` long on the axis, and full of the Pad's constant. */
static ig_doc_value *filler(ig_document *d, const ig_doc_node *pad, const padding *p,
                            ig_doc_value *x, int axis, int64_t length) {
    int64_t kept[IG_MAX_RANK], added[IG_MAX_RANK] = {0};
    for (int i = 0; i < p->type.rank; i++) kept[i] = i != axis;
    added[axis] = length;
    ig_doc_value *shape = ig_doc_emit(d, "Shape", x, NULL), *fill = ig_doc_input(pad, FILL);
    shape = ig_doc_emit(d, "Mul", shape, ig_doc_ints(d, shape, IG_INT64, kept, p->type.rank));
    shape = ig_doc_emit(d, "Add", shape, ig_doc_ints(d, shape, IG_INT64, added, p->type.rank));
    if (!fill) fill = ig_doc_constant(d, x, ig_new_tensor(d->arena, p->type.dtype, 0, NULL));
    return ig_doc_emit(d, "Expand", fill, shape);
}

/* Which element shows at `at`, which lies outside 0 to size-1. */
static int64_t source_of(const char *mode, int64_t at, int64_t size) {
    if (!strcmp(mode, "edge") || size == 1) return at < 0 ? 0 : size - 1;
    int64_t period = !strcmp(mode, "wrap") ? size : 2 * (size - 1);
    at = (at % period + period) % period;
    return at < size ? at : period - at;
}

static ig_doc_value *border(ig_document *d, const ig_doc_node *pad, const padding *p,
                            ig_doc_value *x, int axis, bool is_after) {
    int64_t length = (is_after ? p->after : p->before)[axis], size = p->type.dim[axis].value;
    if (!strcmp(p->mode, "constant")) return filler(d, pad, p, x, axis, length);
    int64_t *indices = IG_NEW(d->arena, int64_t, length);
    for (int64_t i = 0; i < length; i++)
        indices[i] = source_of(p->mode, (is_after ? size : -length) + i, size);
    ig_doc_value *part = ig_doc_emit(d, "Gather", x, ig_doc_ints(d, x, IG_INT32, indices, length));
    ig_doc_set_attribute(d, part->producer, (ig_attr)IG_INT("axis", axis));
    return part;
}

static bool knows_sizes(const padding *p) {
    for (int i = 0; strcmp(p->mode, "constant") != 0 && i < p->type.rank; i++)
        if ((p->before[i] || p->after[i]) &&
            !(ig_dim_is_const(p->type.dim[i]) && p->type.dim[i].value > 0))
            return false;
    return true;
}

bool ig_rewrite_pad(ig_document *d, ig_doc_node *node) {
    padding p;
    if (!ig_doc_is(node, "Pad") || !read_padding(d, node, &p) || !knows_sizes(&p)) return true;
    ig_doc_value *x = node->in.items[0];
    for (int axis = 0; axis < p.type.rank; axis++) {
        if (!p.before[axis] && !p.after[axis]) continue;
        ig_doc_value *before = p.before[axis] ? border(d, node, &p, x, axis, false) : NULL;
        ig_doc_value *after = p.after[axis] ? border(d, node, &p, x, axis, true) : NULL;
        x = before ? ig_doc_emit(d, "Concat", before, x) : ig_doc_emit(d, "Concat", x, NULL);
        if (after) IG_PUSH(d->arena, x->producer->in, after);
        ig_doc_set_attribute(d, x->producer, (ig_attr)IG_INT("axis", axis));
    }
    ig_doc_values inputs = {0};
    IG_PUSH(d->arena, inputs, x);
    ig_doc_become(node, "Identity", inputs);
    ig_doc_report(d, IG_REWRITTEN, ig_doc_label(node), "Pad has its pads as an input",
                  "it becomes a Concat with its borders");
    return true;
}
