/* Giving Resize a region and scales, in place of the empty inputs ahead of its sizes. */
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

static bool replace_sizes(ig_document *d, ig_doc_node *node, const ig_type *from) {
    ig_type to = ig_doc_type(node->out.items[0]);
    const char *mode = ig_doc_attribute_of(d, node, "mode", IG_ATTR_STRING).s;
    if (to.rank != from->rank ||
        ig_doc_attribute_of(d, node, "keep_aspect_ratio_policy", IG_ATTR_STRING).name)
        return false;
    ig_tensor *scales = ig_new_tensor(d->arena, IG_FLOAT32, 1, &(int64_t){from->rank});
    for (int i = 0; i < from->rank; i++) {
        float scale = scale_between(from->dim[i], to.dim[i], !mode || !strcmp(mode, "nearest"));
        if (scale == 0) return false;
        ig_put(scales, i, scale);
    }
    ig_doc_set_input(d, node, SCALES, ig_doc_constant(d, node->in.items[SIZES], scales));
    node->in.count = SIZES;
    return true;
}

bool ig_rewrite_resize(ig_document *d, ig_doc_node *node) {
    if (!ig_doc_is(node, "Resize") || d->opset < 11) return true;
    ig_type from = ig_doc_type(node->in.items[0]);
    if (from.rank < 1 || !is_empty(node, REGION) ||
        ig_doc_attribute_of(d, node, "axes", IG_ATTR_INTS).name)
        return true;
    bool has_scales = !is_empty(node, SCALES) || replace_sizes(d, node, &from);
    ig_tensor *whole = ig_new_tensor(d->arena, IG_FLOAT32, 1, &(int64_t){2 * (int64_t)from.rank});
    for (int i = 0; i < from.rank; i++) ig_put(whole, from.rank + i, 1);
    ig_doc_set_input(d, node, REGION, ig_doc_constant(d, node->in.items[0], whole));
    if (has_scales)
        ig_doc_report(d, IG_REWRITTEN, ig_doc_label(node), "Resize has an empty input",
                      "it gets a region and scales");
    return true;
}
