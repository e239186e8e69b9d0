/* The sizes of a layer's matrix products. Arithmetic here passes IG_DYNAMIC_SIZE on. */
#include "backend/estimate.h"
#include "cuda/tactics/product.h"
#include "ops/fused/quantized.h"
#include "ops/nn/window.h"

_Static_assert((int)IG_PRODUCT_AXES == (int)IG_MAX_SPATIAL, "a product has room for any window");

static int64_t times(int64_t a, int64_t b) {
    return a < 0 || b < 0 ? IG_DYNAMIC_SIZE : ig_saturating_mul(a, b);
}

static int64_t divided(int64_t a, int64_t b) {
    return a < 0 ? IG_DYNAMIC_SIZE : ig_ceil_div(a, b);
}

static int64_t count_between(const ig_tensor *t, int first, int end) {
    int64_t count = 1;
    for (int i = first; i < end; i++) count = times(count, t->dim[i]);
    return count;
}

static int32_t narrow(ig_gpu_product *p, int64_t size) {
    p->too_large |= size > IG_MOST_PRODUCT_SIZE;
    return (int32_t)ig_min(size, IG_MOST_PRODUCT_SIZE);
}

static ig_divisor divisor(ig_gpu_product *p, int64_t size) {
    int32_t value = narrow(p, size);
    ig_divisor d = ig_cuda_divisor(ig_max(1, value));
    d.value = (uint32_t)value;
    return d;
}

static int64_t common_divisor(int64_t a, int64_t b) {
    return b ? common_divisor(b, a % b) : a;
}

static ig_tensor known_shape(const ig_value *value) {
    const ig_type *type = &value->fact.type;
    ig_tensor shape = {.dtype = type->dtype, .rank = type->rank};
    for (int i = 0; i < type->rank; i++)
        shape.dim[i] = ig_dim_is_const(type->dim[i]) ? type->dim[i].value : IG_DYNAMIC_SIZE;
    return shape;
}

static void describe_matmul(ig_gpu_product *p, const ig_node *node, const ig_tensor *b,
                            const ig_tensor *y) {
    ig_tensor known = known_shape(node->in[1]);
    p->swaps_b = ig_attr_int(node, "transB");
    p->batch_axes = count_between(&known, 0, known.rank - 2) == 1 ? 0 : y->rank - 2;
    p->places = narrow(p, count_between(y, 0, p->batch_axes));
    p->sizes.rows = narrow(p, count_between(y, p->batch_axes, y->rank - 1));
    p->sizes.columns = narrow(p, b->dim[b->rank - 1 - p->swaps_b]);
    p->sizes.depth = narrow(p, b->dim[b->rank - 2 + p->swaps_b]);
    p->sizes.channels = divisor(p, p->sizes.depth);
    p->sizes.groups = divisor(p, 1);
}

/* Whether X is a matrix as it stands, at every shape. */
static bool is_pointwise(const ig_node *node) {
    ig_tensor x = known_shape(node->in[0]), w = known_shape(node->in[1]);
    ig_window window = ig_window_of(node, x.rank - 2, x.dim + 1, x.dim + 1, w.dim + 2);
    for (int i = 0; i < window.rank; i++)
        if (window.kernel[i] != 1 || window.stride[i] != 1 || window.pad_begin[i] ||
            window.pad_end[i])
            return false;
    return true;
}

static ig_product_axis describe_axis(ig_gpu_product *p, const ig_window *w, int i) {
    int64_t stride = w->stride[i], common = common_divisor(stride, w->dilation[i]);
    int64_t spread = p->transposed ? stride : i == w->rank - 1 ? p->pixels : 1;
    bool dynamic = w->input[i] < 0 || w->output[i] < 0 || w->kernel[i] < 0;
    /* No position, in the padding or past the last tile, is further from 0 than this. */
    int64_t reach = (p->transposed ? 1 : ig_min(w->output[i], INT32_MAX) + spread) * stride;
    (void)narrow(p, ig_saturating_add(reach + w->pad_begin[i], w->kernel[i] * w->dilation[i]));
    return (ig_product_axis){
        .input = narrow(p, w->input[i]),
        .output = narrow(p, w->output[i]),
        .kernel = narrow(p, w->kernel[i]),
        .stride = narrow(p, stride),
        .dilation = narrow(p, w->dilation[i]),
        .pad = dynamic ? IG_DYNAMIC_SIZE : narrow(p, w->pad_begin[i]),
        .common = narrow(p, common),
        .positions = divisor(p, divided(w->output[i], spread)),
        .taps = divisor(p, divided(w->kernel[i], p->transposed ? stride / common : 1))};
}

static void describe_conv(ig_gpu_product *p, const ig_node *node, const ig_tensor *x,
                          const ig_tensor *w, const ig_tensor *y) {
    int rank = x->rank - 2;
    int64_t groups = ig_attr_int(node, "group"), places = groups;
    int64_t channels = p->transposed ? divided(w->dim[0], groups) : w->dim[1], depth = channels;
    ig_window window = p->transposed
                           ? ig_transposed_window_of(node, rank, x->dim + 1, y->dim + 1, w->dim + 2)
                           : ig_window_of(node, rank, x->dim + 1, y->dim + 1, w->dim + 2);
    int64_t rows = count_between(y, 0, p->axes ? 1 : rank + 1);
    for (int i = 0; i < p->axes; i++) {
        ig_product_axis axis = p->sizes.axis[i] = describe_axis(p, &window, i);
        rows = times(rows, (int32_t)axis.positions.value);
        depth = times(depth, (int32_t)axis.taps.value);
        if (p->transposed) places = times(places, axis.stride);
    }
    p->places = narrow(p, places);
    p->kernel_taps = narrow(p, count_between(w, 2, w->rank));
    p->sizes.rows = narrow(p, rows);
    p->sizes.columns = narrow(p, divided(y->dim[rank + 1], groups));
    p->sizes.depth = narrow(p, depth);
    p->sizes.channels = divisor(p, channels);
    p->sizes.groups = divisor(p, groups);
}

static ig_gpu_product describe(const ig_node *node, int pixels, const ig_tensor *a,
                               const ig_tensor *b, const ig_tensor *y) {
    bool coded = ig_is_quantized_layer(node);
    ig_dtype dtype = coded ? IG_UINT8 : a->dtype;
    ig_gpu_product p = {.dtype = dtype,
                        .element_bytes = ig_dtype_bits(dtype) / 8,
                        .coded = coded,
                        .is_depthwise = pixels,
                        .convolves = !ig_is_fused_op(node, coded ? "QMatMul" : "MatMul"),
                        .transposed = ig_is_fused_op(node, "ConvTranspose"),
                        .pixels = pixels ? pixels : 1,
                        .kernel_taps = 1};
    if (p.convolves) {
        p.axes = p.transposed || pixels || !is_pointwise(node) ? a->rank - 2 : 0;
        describe_conv(&p, node, a, b, y);
    } else {
        describe_matmul(&p, node, b, y);
    }
    const ig_tensor *indexed[] = {a, y};
    for (int i = 0; i < 2; i++) {
        (void)narrow(&p, count_between(indexed[i], 0, indexed[i]->rank - 1));
        (void)narrow(&p, indexed[i]->dim[indexed[i]->rank - 1]);
    }
    return p;
}

ig_gpu_product ig_known_product(const ig_node *node, int pixels) {
    ig_tensor a = known_shape(node->in[0]), b = known_shape(node->in[1]);
    ig_tensor y = known_shape(node->out[0]);
    return describe(node, pixels, &a, &b, &y);
}

ig_gpu_product ig_estimated_product(const ig_node *node, int pixels) {
    ig_tensor a = ig_estimated_shape(node->in[0]), b = ig_estimated_shape(node->in[1]);
    ig_tensor y = ig_estimated_shape(node->out[0]);
    return describe(node, pixels, &a, &b, &y);
}

ig_gpu_product ig_launched_product(const ig_launch *launch, int pixels) {
    return describe(launch->node, pixels, launch->in[0], launch->in[1], launch->out[0]);
}

bool ig_fits_product(const ig_tactic *tactic, const ig_node *node) {
    ig_dtype dtype = node->out[0]->fact.type.dtype;
    bool coded = ig_is_quantized_layer(node);
    if (coded ? !dtype : !ig_dtype_in(dtype, IG_LAYER_TYPES)) return false;
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] &&
            ((!coded && node->in[i]->fact.type.dtype != dtype) || node->in[i]->fact.type.rank < 0))
            return false;
    const ig_tensor *b = node->in[1]->fact.constant;
    if (tactic->pack && !(b && ig_count(b))) return false;
    return !ig_known_product(node, 0).too_large;
}
