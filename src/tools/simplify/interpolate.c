/* Spelling a Resize out as Gathers and arithmetic, for sizes that no constant scale can replace.
 * Positions are worked out in whole numbers, and only with what TensorRT 7 has for those. */
#include "tools/simplify/document.h"

#include <string.h>

enum { SIZES = 3 };

typedef struct resize {
    ig_document *d;
    ig_type type; /* of the input */
    const char *mode, *transformation, *rounding;
} resize;

/* Where each output position falls in the input: above -1, and below the input's size. */
typedef struct fraction {
    ig_doc_value *numerators, *denominator;
} fraction;

static ig_doc_value *apply(const resize *r, ig_doc_value *a, const char *op, ig_doc_value *b) {
    return ig_doc_emit(r->d, op, a, b);
}

static ig_doc_value *number(const resize *r, int64_t value) {
    ig_doc_value *scalar = ig_doc_new_value(r->d, "number");
    ig_tensor *tensor = ig_new_tensor(r->d->arena, IG_INT64, 0, NULL);
    ig_put_int(tensor, 0, value);
    scalar->constant = tensor;
    return scalar;
}

static ig_doc_value *plus(const resize *r, ig_doc_value *a, int64_t value) {
    return apply(r, a, "Add", number(r, value));
}

static ig_doc_value *twice(const resize *r, ig_doc_value *a) {
    return apply(r, a, "Add", a);
}

static ig_doc_value *positions(const resize *r, ig_doc_value *count) {
    ig_doc_value *range = apply(r, number(r, 0), "Range", count);
    ig_doc_set_input(r->d, range->producer, 2, number(r, 1));
    return range;
}

/* 1 for a size of 1, and 0 for a larger one. */
static ig_doc_value *is_single(const resize *r, ig_doc_value *size) {
    return apply(r, number(r, 2), "Div", plus(r, size, 1));
}

static fraction sources(const resize *r, ig_doc_value *from, ig_doc_value *to) {
    ig_doc_value *at = positions(r, to);
    if (!strcmp(r->transformation, "asymmetric")) return (fraction){apply(r, at, "Mul", from), to};
    if (!strcmp(r->transformation, "align_corners")) {
        ig_doc_value *gaps = plus(r, apply(r, to, "Add", is_single(r, to)), -1);
        return (fraction){apply(r, at, "Mul", plus(r, from, -1)), gaps};
    }
    ig_doc_value *halves = apply(r, apply(r, plus(r, twice(r, at), 1), "Mul", from), "Sub", to);
    if (!strcmp(r->transformation, "pytorch_half_pixel"))
        halves = apply(r, halves, "Sub", apply(r, halves, "Mul", is_single(r, to)));
    return (fraction){halves, twice(r, to)};
}

/* An index may be `size`, which stands for the last. */
static ig_doc_value *gather(const resize *r, ig_doc_value *x, int axis, ig_doc_value *indices,
                            ig_doc_value *size) {
    ig_doc_value *excess = apply(r, indices, "Div", size);
    ig_doc_value *picked = apply(r, x, "Gather", apply(r, indices, "Sub", excess));
    ig_doc_set_attribute(r->d, picked->producer, (ig_attr)IG_INT("axis", axis));
    return picked;
}

/* Div rounds towards zero, which also brings a position ahead of the first element to that. */
static ig_doc_value *nearest(const resize *r, fraction f) {
    if (!strncmp(r->rounding, "round", strlen("round"))) {
        f.numerators = apply(r, twice(r, f.numerators), "Add", f.denominator);
        f.denominator = twice(r, f.denominator);
    }
    if (!strcmp(r->rounding, "ceil")) f.numerators = apply(r, f.numerators, "Add", f.denominator);
    if (!strcmp(r->rounding, "ceil") || !strcmp(r->rounding, "round_prefer_floor"))
        f.numerators = plus(r, f.numerators, -1);
    return apply(r, f.numerators, "Div", f.denominator);
}

/* How far each position lies past `lower`, shaped to broadcast along the axis. */
static ig_doc_value *upper_weights(const resize *r, fraction f, ig_doc_value *lower, int axis) {
    ig_doc_value *rest = apply(r, f.numerators, "Sub", apply(r, lower, "Mul", f.denominator));
    rest = ig_doc_cast(r->d, rest, IG_FLOAT32);
    ig_doc_value *weights = apply(r, rest, "Div", ig_doc_cast(r->d, f.denominator, IG_FLOAT32));
    weights = ig_doc_cast(r->d, apply(r, weights, "Relu", NULL), r->type.dtype);
    int64_t shape[IG_MAX_RANK];
    for (int i = 0; i < IG_MAX_RANK; i++) shape[i] = i ? 1 : -1;
    return apply(r, weights, "Reshape",
                 ig_doc_ints(r->d, weights, IG_INT64, shape, r->type.rank - axis));
}

static ig_doc_value *blend(const resize *r, ig_doc_value *x, int axis, fraction f,
                           ig_doc_value *from) {
    ig_doc_value *lower = apply(r, f.numerators, "Div", f.denominator);
    ig_doc_value *weights = upper_weights(r, f, lower, axis);
    ig_doc_value *rest = apply(r, ig_doc_cast(r->d, number(r, 1), r->type.dtype), "Sub", weights);
    ig_doc_value *first = apply(r, gather(r, x, axis, lower, from), "Mul", rest);
    ig_doc_value *second = apply(r, gather(r, x, axis, plus(r, lower, 1), from), "Mul", weights);
    return apply(r, first, "Add", second);
}

static ig_doc_value *resize_axis(const resize *r, const ig_doc_node *node, ig_doc_value *x,
                                 int axis) {
    ig_doc_value *shape = apply(r, node->in.items[0], "Shape", NULL);
    ig_doc_value *from = apply(r, shape, "Gather", number(r, axis));
    ig_doc_value *to = apply(r, node->in.items[SIZES], "Gather", number(r, axis));
    fraction f = sources(r, from, to);
    if (!strcmp(r->mode, "linear")) return blend(r, x, axis, f, from);
    return gather(r, x, axis, nearest(r, f), from);
}

bool ig_spell_out_resize(ig_document *d, ig_doc_node *node) {
    resize r = {d, ig_doc_type(node->in.items[0]), ig_doc_text(d, node, "mode", "nearest"),
                ig_doc_text(d, node, "coordinate_transformation_mode", "half_pixel"),
                ig_doc_text(d, node, "nearest_mode", "round_prefer_floor")};
    bool blends = !strcmp(r.mode, "linear") && ig_is_float(r.type.dtype) &&
                  !ig_doc_attribute_of(d, node, "antialias", IG_ATTR_INT).i;
    if (!blends && strcmp(r.mode, "nearest") != 0) return false;
    /* Runtimes disagree with its formula where a size happens to stay the same. */
    if (!strcmp(r.transformation, "tf_half_pixel_for_nn")) return false;
    ig_type to = ig_doc_type(node->out.items[0]);
    ig_doc_value *x = node->in.items[0];
    for (int axis = 0; axis < r.type.rank; axis++)
        if (!ig_dim_same(r.type.dim[axis], to.dim[axis])) x = resize_axis(&r, node, x, axis);
    ig_doc_values inputs = {0};
    IG_PUSH(d->arena, inputs, x);
    ig_doc_become(node, "Identity", inputs);
    return true;
}
