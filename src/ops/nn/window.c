/* Sliding windows: their attributes, the sizes that they give, and the positions that they read. */
#include "ops/nn/window.h"

#include "ops/checks.h"

#include <inttypes.h>

enum { NOTSET, VALID, SAME_UPPER, SAME_LOWER };
static const char *const paddings[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL};

static int padding_of(const ig_node *node) {
    return (int)ig_max(NOTSET, ig_attr_choice(node, "auto_pad", paddings));
}

static void read_list(const ig_node *node, const char *name, int first, int count, int64_t fallback,
                      int64_t *to) {
    ig_ints list = ig_attr_ints(node, name);
    for (int i = 0; i < count; i++) to[i] = list.count ? list.items[first + i] : fallback;
}

/* What the attributes alone say. */
static ig_window read_window(const ig_node *node, int rank) {
    ig_window w = {.rank = rank};
    read_list(node, "kernel_shape", 0, rank, 1, w.kernel);
    read_list(node, "strides", 0, rank, 1, w.stride);
    read_list(node, "dilations", 0, rank, 1, w.dilation);
    if (padding_of(node) == NOTSET) {
        read_list(node, "pads", 0, rank, 0, w.pad_begin);
        read_list(node, "pads", rank, rank, 0, w.pad_end);
    }
    return w;
}

static ig_window sized_window(const ig_node *node, int rank, const int64_t *input,
                              const int64_t *output, const int64_t *kernel) {
    ig_window w = read_window(node, rank);
    for (int i = 0; i < rank; i++) {
        w.input[i] = input[i];
        w.output[i] = output[i];
        if (kernel) w.kernel[i] = kernel[i];
    }
    return w;
}

/* How many positions `windows` windows span together. */
static int64_t span(const ig_window *w, int axis, int64_t windows) {
    return (windows - 1) * w->stride[axis] + (w->kernel[axis] - 1) * w->dilation[axis] + 1;
}

/* A negative total, which only lengthens a transposed convolution, all goes to the end. */
static void split_padding(ig_window *w, int axis, int64_t total, int padding) {
    w->pad_begin[axis] = ig_max(0, padding == SAME_UPPER ? total / 2 : total - total / 2);
    w->pad_end[axis] = total - w->pad_begin[axis];
}

ig_window ig_window_of(const ig_node *node, int rank, const int64_t *input, const int64_t *output,
                       const int64_t *kernel) {
    ig_window w = sized_window(node, rank, input, output, kernel);
    int padding = padding_of(node);
    for (int i = 0; i < rank; i++) {
        int64_t excess = span(&w, i, output[i]) - input[i];
        if (padding >= SAME_UPPER) split_padding(&w, i, ig_max(0, excess), padding);
        /* Is what ceil_mode hangs over the end padding, for count_include_pad? PyTorch says no, but
         * has no dilation. ONNX's own test of a dilated average says yes. */
        if (w.dilation[i] > 1) w.pad_end[i] = ig_max(w.pad_end[i], excess - w.pad_begin[i]);
    }
    return w;
}

ig_window ig_transposed_window_of(const ig_node *node, int rank, const int64_t *input,
                                  const int64_t *output, const int64_t *kernel) {
    ig_window w = sized_window(node, rank, input, output, kernel);
    int padding = padding_of(node);
    if (padding < SAME_UPPER && !ig_attr_ints(node, "output_shape").count) return w;
    int64_t extra[IG_MAX_SPATIAL];
    read_list(node, "output_padding", 0, rank, 0, extra);
    for (int i = 0; i < rank; i++)
        split_padding(&w, i, span(&w, i, input[i]) + extra[i] - output[i], padding);
    return w;
}

/* The upper bound keeps every position that a window computes within 64 bits. */
static ig_status check_list(const ig_node *node, const char *name, int count, int64_t least) {
    ig_ints list = ig_attr_ints(node, name);
    if (list.count && list.count != (size_t)count)
        return IG_INVALID("attribute '%s' has %zu values, expected %d", name, list.count, count);
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i] < least || list.items[i] > INT32_MAX)
            return IG_INVALID("attribute '%s' holds %" PRId64 ", expected %" PRId64 " to %d", name,
                              list.items[i], least, INT32_MAX);
    return IG_OK;
}

/* Also gives the distance that the dilated kernel covers along each axis. */
static ig_status check_window(const ig_node *node, int rank, const ig_dim *kernel, ig_window *w,
                              ig_dim *extent) {
    const ig_attr *padding = ig_find_attr(node, "auto_pad");
    if (padding && *padding->s) IG_TRY(ig_check_choice(node, "auto_pad", paddings));
    IG_TRY(check_list(node, "kernel_shape", rank, 1));
    IG_TRY(check_list(node, "strides", rank, 1));
    IG_TRY(check_list(node, "dilations", rank, 1));
    IG_TRY(check_list(node, "pads", 2 * rank, 0));
    bool declared = ig_attr_ints(node, "kernel_shape").count;
    if (!declared && !kernel) return IG_INVALID("attribute 'kernel_shape' is empty");
    *w = read_window(node, rank);
    for (int i = 0; i < rank; i++) {
        ig_dim size = kernel ? kernel[i] : ig_dim_of(w->kernel[i]);
        if (declared)
            IG_TRY(ig_expect_dim(&size, ig_dim_of(w->kernel[i]),
                                 "the kernel size in the weights and in kernel_shape"));
        if (ig_dim_is_const(size) && (size.value < 1 || size.value > INT32_MAX))
            return IG_INVALID("the kernel size is %" PRId64 ", expected 1 to %d", size.value,
                              INT32_MAX);
        ig_dim gaps = ig_dim_mul(ig_dim_sub(size, ig_dim_of(1)), ig_dim_of(w->dilation[i]));
        extent[i] = ig_dim_add(gaps, ig_dim_of(1));
    }
    return IG_OK;
}

static ig_dim count_windows(const ig_window *w, int axis, ig_dim input, ig_dim extent, bool ceil) {
    int64_t stride = w->stride[axis];
    ig_dim start = ig_dim_add(input, ig_dim_of(w->pad_begin[axis]));
    int64_t slack = w->pad_end[axis] + (ceil ? stride - 1 : 0);
    ig_dim room = ig_dim_sub(ig_dim_add(start, ig_dim_of(slack + stride)), extent);
    ig_dim count = ig_dim_div(room, ig_dim_of(stride));
    if (!ceil || ig_dim_at_least(extent, slack + 1)) return count;
    /* Rounding up never adds a window that starts past the input. */
    return ig_dim_min(count, ig_dim_ceil_div(start, ig_dim_of(stride)));
}

ig_status ig_window_shape(const ig_node *node, int rank, const ig_dim *input, const ig_dim *kernel,
                          ig_dim *output) {
    ig_window w;
    ig_dim extent[IG_MAX_SPATIAL];
    IG_TRY(check_window(node, rank, kernel, &w, extent));
    int padding = padding_of(node);
    bool ceil = padding < SAME_UPPER && ig_attr_int(node, "ceil_mode");
    for (int i = 0; i < rank; i++) {
        ig_dim size = padding >= SAME_UPPER ? ig_dim_ceil_div(input[i], ig_dim_of(w.stride[i]))
                                            : count_windows(&w, i, input[i], extent[i], ceil);
        if (ig_dim_is_const(size) && size.value < 0)
            return IG_INVALID("along spatial axis %d the kernel spans %" PRId64
                              ", but the padded input has only %" PRId64,
                              i, extent[i].value, input[i].value + w.pad_begin[i] + w.pad_end[i]);
        output[i] = size;
    }
    return IG_OK;
}

ig_status ig_transposed_window_shape(const ig_node *node, int rank, const ig_dim *input,
                                     const ig_dim *kernel, ig_dim *output) {
    ig_window w;
    ig_dim extent[IG_MAX_SPATIAL];
    int64_t extra[IG_MAX_SPATIAL];
    IG_TRY(check_window(node, rank, kernel, &w, extent));
    IG_TRY(check_list(node, "output_padding", rank, 0));
    read_list(node, "output_padding", 0, rank, 0, extra);
    ig_ints wanted = ig_attr_ints(node, "output_shape");
    /* Some exporters put the batch and the channels in front. */
    int skipped = wanted.count == (size_t)rank + 2 ? 2 : 0;
    IG_TRY(check_list(node, "output_shape", rank + skipped, skipped ? INT32_MIN : 0));
    for (int i = 0; i < rank; i++) {
        ig_dim stretched = ig_dim_mul(input[i], ig_dim_of(w.stride[i]));
        if (ig_dim_is_const(stretched) && stretched.value > IG_MAX_ELEMENTS)
            return IG_INVALID("stride %" PRId64 " makes spatial axis %d too long", w.stride[i], i);
        int64_t margin = extra[i] - w.stride[i] - w.pad_begin[i] - w.pad_end[i];
        ig_dim size = ig_dim_add(ig_dim_add(stretched, extent[i]), ig_dim_of(margin));
        if (padding_of(node) >= SAME_UPPER) size = stretched;
        if (wanted.count) size = ig_dim_of(wanted.items[skipped + i]);
        if (ig_dim_is_const(size) && size.value < 0)
            return IG_INVALID("spatial axis %d of the output would have size %" PRId64, i,
                              size.value);
        output[i] = size;
    }
    return IG_OK;
}

int64_t ig_window_taps(const ig_window *w) {
    int64_t taps = 1;
    for (int i = 0; i < w->rank; i++) taps *= w->kernel[i];
    return taps;
}

static int64_t source_along(const ig_window *w, bool transposed, int axis, int64_t position,
                            int64_t tap) {
    int64_t shift = tap * w->dilation[axis] - w->pad_begin[axis], stride = w->stride[axis];
    if (transposed && (position - shift) % stride) return -1;
    int64_t source = transposed ? (position - shift) / stride : position * stride + shift;
    return source < w->input[axis] ? source : -1;
}

void ig_window_sources(const ig_window *w, bool transposed, int64_t pixel, int64_t *sources) {
    /* From the last axis back, each kernel position repeats the list made so far. */
    int64_t count = 1, pitch = 1;
    sources[0] = 0;
    for (int axis = w->rank - 1; axis >= 0; axis--) {
        int64_t position = pixel % w->output[axis];
        pixel /= w->output[axis];
        for (int64_t tap = w->kernel[axis] - 1; tap >= 0; tap--) {
            int64_t source = source_along(w, transposed, axis, position, tap);
            for (int64_t i = 0; i < count; i++)
                sources[tap * count + i] =
                    source < 0 || sources[i] < 0 ? -1 : source * pitch + sources[i];
        }
        count *= w->kernel[axis];
        pitch *= w->input[axis];
    }
}
