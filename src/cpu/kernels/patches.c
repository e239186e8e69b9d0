/* The geometry of convolutions, and the tables that point into their input. */
#include "cpu/kernels/patches.h"

#include <string.h>

#include "cpu/kernels/fits.h"

bool ig_fits_conv(const ig_tactic *tactic, const ig_node *node) {
    if (!ig_has_float32_inputs(node)) return false;
    const ig_fact *w = &node->in[1]->fact;
    int rank = w->type.rank;
    if (rank < 3 || rank > IG_AXES + 2 || node->in[0]->fact.type.rank != rank) return false;
    bool can_pack = w->constant && ig_count(w->constant) > 0;
    return can_pack == (tactic->pack != NULL);
}

ig_geometry ig_geometry_of(const ig_node *node, const ig_tensor *x, const ig_tensor *w,
                           const ig_tensor *out) {
    int rank = x->rank - 2;
    ig_window window =
        !ig_is_fused_op(node, "ConvTranspose")
            ? ig_window_of(node, rank, x->dim + 1, out->dim + 1, w->dim + 2)
            : ig_transposed_window_of(node, rank, x->dim + 1, out->dim + 1, w->dim + 2);
    ig_geometry g = {.images = x->dim[0], .groups = ig_attr_int(node, "group")};
    g.channels = x->dim[rank + 1] / g.groups;
    g.filters = out->dim[rank + 1] / g.groups;
    g.pixel_stride = ig_row_stride(x);
    for (int axis = 0; axis < IG_AXES; axis++) {
        int i = axis - IG_AXES + rank;
        g.axis[axis] = i < 0
                           ? (ig_slide){1, 1, 1, 1, 1, 0}
                           : (ig_slide){window.input[i],  window.output[i],   window.kernel[i],
                                        window.stride[i], window.dilation[i], window.pad_begin[i]};
    }
    return g;
}

ig_geometry ig_estimated_geometry(const ig_node *node) {
    ig_tensor x = ig_estimated_shape(node->in[0]), w = ig_estimated_shape(node->in[1]);
    ig_tensor out = ig_estimated_shape(node->out[0]);
    ig_geometry g = ig_geometry_of(node, &x, &w, &out);
    g.channels = ig_max(1, g.channels);
    g.filters = ig_max(1, g.filters);
    return g;
}

ig_patches ig_prepare_patches(ig_launch *launch, ig_arena *arena, const ig_geometry *g,
                              int64_t pixels, int threads) {
    bool short_taps = g->groups == 1 && g->channels < IG_LONG_TAP;
    int64_t zeros = g->channels * (short_taps ? g->axis[IG_WIDTH_AXIS].kernel : g->groups);
    int64_t entries = pixels * ig_tap_count(g);
    int64_t edge_floats = short_taps ? entries * g->channels : 0;
    ig_patches patches = {.zeros = IG_NEW(arena, float, zeros)};
    patches.table = ig_reserve_workspace(launch, threads, entries * (int64_t)sizeof(float *));
    patches.edges = ig_reserve_workspace(launch, threads, edge_floats * (int64_t)sizeof(float));
    return patches;
}

/* Consecutive output pixels of one line, whose entries are being filled in. */
typedef struct stretch {
    const ig_geometry *g;
    const float *zeros;
    float *edges;
    int64_t x, count;
} stretch;

static bool is_inside(int64_t position, int64_t size) {
    return (uint64_t)position < (uint64_t)size;
}

/* Points the entries whose position is in [0, size) into the line, and gives their range. */
IG_INLINE void point_inside(const stretch *s, const float **entries, const float *line, int64_t x,
                            int64_t size, int64_t *first, int64_t *end) {
    int64_t stride = s->g->axis[IG_WIDTH_AXIS].stride, pixel_stride = s->g->pixel_stride;
    int64_t low = 0, high = s->count;
    while (high > 0 && x + (high - 1) * stride >= size) high--;
    while (low < high && x + low * stride < 0) low++;
#pragma GCC unroll 4
    for (int64_t i = low; i < high; i++) entries[i] = line + (x + i * stride) * pixel_stride;
    *first = low;
    *end = high;
}

static void point_at_tap(const stretch *s, const float **entries, const float *line, int64_t tap) {
    const ig_slide *axis = &s->g->axis[IG_WIDTH_AXIS];
    int64_t x = s->x * axis->stride + tap * axis->dilation - axis->pad, first = 0, end = 0;
    if (line) point_inside(s, entries, line, x, axis->input, &first, &end);
    for (int64_t i = 0; i < first; i++) entries[i] = s->zeros;
    for (int64_t i = end; i < s->count; i++) entries[i] = s->zeros;
}

/* A copy of the kernel's row at `x`, with zeros where it overhangs the line. */
static const float *copy_edge(stretch *s, const float *line, int64_t x) {
    const ig_slide *axis = &s->g->axis[IG_WIDTH_AXIS];
    if (x >= axis->input || x + axis->kernel <= 0) return s->zeros;
    int64_t channels = s->g->channels, run = axis->kernel * channels;
    int64_t first = ig_max(0, -x) * channels,
            end = ig_min(axis->kernel, axis->input - x) * channels;
    float *copy = s->edges;
    s->edges += run;
    memset(copy, 0, (size_t)run * sizeof(float));
    memcpy(copy + first, line + (x * channels + first), (size_t)(end - first) * sizeof(float));
    return copy;
}

static void point_at_row(stretch *s, const float **entries, const float *line) {
    const ig_slide *axis = &s->g->axis[IG_WIDTH_AXIS];
    int64_t x = s->x * axis->stride - axis->pad, first, end;
    point_inside(s, entries, line, x, axis->input - axis->kernel + 1, &first, &end);
    for (int64_t i = 0; i < first; i++) entries[i] = copy_edge(s, line, x + i * axis->stride);
    for (int64_t i = end; i < s->count; i++) entries[i] = copy_edge(s, line, x + i * axis->stride);
}

/* Fills in every segment, `pitch` entries apart, for a stretch of output line number `line`. */
static void point_at_patches(stretch *s, const float **entries, int64_t pitch, const float *input,
                             int64_t line) {
    const ig_geometry *g = s->g;
    const ig_slide *z = &g->axis[IG_DEPTH_AXIS], *y = &g->axis[IG_HEIGHT_AXIS];
    const ig_slide *x = &g->axis[IG_WIDTH_AXIS];
    int64_t plane = line / y->output, image = plane / z->output;
    bool whole_rows = ig_has_whole_rows(g);
    for (int64_t kz = 0; kz < z->kernel; kz++) {
        int64_t iz = plane % z->output * z->stride + kz * z->dilation - z->pad;
        for (int64_t ky = 0; ky < y->kernel; ky++) {
            int64_t iy = line % y->output * y->stride + ky * y->dilation - y->pad;
            const float *from = NULL;
            if (is_inside(iz, z->input) && is_inside(iy, y->input) && x->input)
                from =
                    input + ((image * z->input + iz) * y->input + iy) * x->input * g->pixel_stride;
            for (int64_t kx = 0; kx < (whole_rows ? 1 : x->kernel); kx++, entries += pitch) {
                if (whole_rows && from)
                    point_at_row(s, entries, from);
                else
                    point_at_tap(s, entries, from, kx);
            }
        }
    }
}

const float *const *ig_find_patches(const ig_launch *launch, const ig_patches *patches,
                                    const ig_geometry *g, int64_t first, int64_t count,
                                    int worker) {
    const float **table = ig_workspace_of(launch, patches->table, worker);
    int64_t width = g->axis[IG_WIDTH_AXIS].output, line = first / width;
    stretch s = {g, patches->zeros, ig_workspace_of(launch, patches->edges, worker), first % width,
                 0};
    for (int64_t done = 0; done < count; done += s.count, s.x = 0, line++) {
        s.count = ig_min(count - done, width - s.x);
        point_at_patches(&s, table + done, count, launch->in[0]->data, line);
    }
    return table;
}
