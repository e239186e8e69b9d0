/* Ridding Resize of the empty inputs ahead of its sizes. */
#include "tools/simplify/document.h"

#include <math.h>
#include <string.h>

enum { REGION = 1, SCALES, SIZES };

static bool is_empty(const ig_doc_node *node, size_t input) {
    const ig_tensor *tensor = ig_doc_constant_input(node, input);
    return !ig_doc_input(node, input) || (tensor && !ig_count(tensor));
}

/* The smallest scale that gives `to`. Rounding it may move a nearest neighbour, so there it has to
 * be exact. 0 if there is none. */
static float scale_between(ig_dim from, ig_dim to, bool must_be_exact) {
    if (ig_dim_same(from, to)) return 1;
    if (!ig_dim_is_const(from) || !ig_dim_is_const(to) || !from.value) return 0;
    double size = (double)from.value, wanted = (double)to.value;
    float scale = (float)(wanted / size);
    if (size * scale < wanted) scale = nextafterf(scale, INFINITY);
    return size * scale == wanted || (!must_be_exact && floor(size * scale) == wanted) ? scale : 0;
}

static bool has_transformation(const ig_document *d, const ig_doc_node *node, const char *name) {
    return !strcmp(ig_doc_text(d, node, "coordinate_transformation_mode", ""), name);
}

/* TensorRT 7 aligns corners only by sizes. */
static bool replace_sizes(ig_document *d, ig_doc_node *node, const ig_type *from) {
    if (has_transformation(d, node, "align_corners")) return false;
    ig_type to = ig_doc_type(node->out.items[0]);
    bool is_nearest = !strcmp(ig_doc_text(d, node, "mode", "nearest"), "nearest");
    ig_tensor *scales = ig_new_tensor(d->arena, IG_FLOAT32, 1, &(int64_t){from->rank});
    for (int i = 0; i < from->rank; i++) {
        float scale = scale_between(from->dim[i], to.dim[i], is_nearest);
        if (scale == 0) return false;
        ig_put(scales, i, scale);
    }
    ig_doc_set_input(d, node, SCALES, ig_doc_constant(d, node->in.items[SIZES], scales));
    return true;
}

/* Whether the result has just the given sizes, and shows the whole input. */
static bool stretches_to_sizes(const ig_document *d, const ig_doc_node *node, const ig_type *from) {
    return ig_doc_input(node, SIZES) && ig_doc_type(node->out.items[0]).rank == from->rank &&
           !strcmp(ig_doc_text(d, node, "keep_aspect_ratio_policy", "stretch"), "stretch") &&
           !has_transformation(d, node, "tf_crop_and_resize");
}

static void fill_region(ig_document *d, ig_doc_node *node, int rank) {
    ig_tensor *whole = ig_new_tensor(d->arena, IG_FLOAT32, 1, &(int64_t){2 * (int64_t)rank});
    for (int i = 0; i < rank; i++) ig_put(whole, rank + i, 1);
    ig_doc_set_input(d, node, REGION, ig_doc_constant(d, node->in.items[0], whole));
}

/* What became of the node, or NULL if it keeps an empty input. ONNX allows no scales beside sizes,
 * and TensorRT 7 only constant ones. */
static const char *rewrite(ig_document *d, ig_doc_node *node, const ig_type *from) {
    if (is_empty(node, REGION)) fill_region(d, node, from->rank);
    if (is_empty(node, SCALES)) {
        if (!stretches_to_sizes(d, node, from)) return NULL;
        if (!replace_sizes(d, node, from))
            return ig_spell_out_resize(d, node) ? "it becomes Gathers and arithmetic" : NULL;
    }
    node->in.count = SIZES;
    return "it gets a region and scales";
}

bool ig_rewrite_resize(ig_document *d, ig_doc_node *node) {
    if (!ig_doc_is(node, "Resize") || d->opset < 11 || !ig_doc_is_sound(node)) return true;
    ig_type from = ig_doc_type(node->in.items[0]);
    if (from.rank < 1 || !(is_empty(node, REGION) || is_empty(node, SCALES)) ||
        ig_doc_attribute_of(d, node, "axes", IG_ATTR_INTS).name)
        return true;
    const char *outcome = rewrite(d, node, &from);
    if (outcome)
        ig_doc_report(d, IG_REWRITTEN, ig_doc_label(node), "Resize has an empty input", outcome);
    return true;
}
