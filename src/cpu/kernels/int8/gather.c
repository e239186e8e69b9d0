/* Points at the rows of an 8-bit product where they lie whole, and copies the others together. */
#include "cpu/kernels/int8/gather.h"

static int64_t copy_pitch(const ig_gather *gather) {
    return gather->span + IG_BYTE_LANES; /* copying may overrun by a vector */
}

static bool may_lie_inside(const ig_geometry *g) {
    for (int i = 0; i < IG_AXES; i++)
        if ((g->axis[i].kernel - 1) * g->axis[i].dilation >= g->axis[i].input) return false;
    return true;
}

ig_gather ig_prepare_gather(ig_launch *launch, ig_arena *arena, const ig_geometry *g,
                            const ig_qlayout *layout, int threads) {
    const ig_slide *z = &g->axis[IG_DEPTH_AXIS], *y = &g->axis[IG_HEIGHT_AXIS];
    const ig_slide *x = &g->axis[IG_WIDTH_AXIS];
    int64_t joined = g->pixel_stride == g->channels && x->dilation == 1 ? x->kernel : 1;
    ig_gather gather = {*g, layout->span, .run_bytes = joined * g->channels};
    gather.runs = may_lie_inside(g) ? ig_tap_count(g) / joined : 0;
    int64_t *offsets = IG_NEW(arena, int64_t, gather.runs);
    for (int64_t i = 0; i < gather.runs; i++) {
        int64_t tap = i * joined, line = tap / x->kernel;
        int64_t row = line / y->kernel * z->dilation * y->input + line % y->kernel * y->dilation;
        offsets[i] = (row * x->input + tap % x->kernel * x->dilation) * g->pixel_stride;
    }
    gather.offsets = offsets;
    gather.step = ig_min(x->stride, x->input) * g->pixel_stride;
    gather.copies = ig_reserve_workspace(launch, threads, layout->rows * copy_pitch(&gather));
    return gather;
}

ig_gather_cursor ig_gather_from(const ig_gather *gather, int64_t group, int64_t row) {
    ig_gather_cursor at = {.group = group, .row = row, .image = row};
    for (int i = IG_AXES - 1; i >= 0; i--) {
        at.position[i] = at.image % gather->geometry.axis[i].output;
        at.image /= gather->geometry.axis[i].output;
    }
    return at;
}

/* Moves along a line, at most to the start of the next. */
static void advance(const ig_geometry *g, ig_gather_cursor *at, int64_t pixels) {
    at->row += pixels;
    for (int i = IG_AXES - 1; i >= 0; i--, pixels = 1) {
        at->position[i] += pixels;
        if (at->position[i] < g->axis[i].output) return;
        at->position[i] = 0;
    }
    at->image++;
}

/* The input position under the first tap. */
IG_INLINE int64_t start_of(const ig_slide *axis, int64_t position) {
    return position * axis->stride - axis->pad;
}

IG_INLINE bool lies_inside(const ig_slide *axis, int64_t start) {
    return start >= 0 && start + (axis->kernel - 1) * axis->dilation < axis->input;
}

/* With `in_vectors`, the input must be readable to the end of the last vector. */
IG_INLINE void copy_run(uint8_t *to, const uint8_t *from, int64_t bytes, bool in_vectors) {
    if (!in_vectors) {
        memcpy(to, from, (size_t)bytes);
        return;
    }
    for (int64_t at = 0; at < bytes; at += IG_BYTE_LANES)
        ig_store_bytes(to + at, ig_load_bytes(from + at));
}

/* Tap by tap, for a patch that has padding in it. */
static void copy_edge_patch(const ig_geometry *g, const ig_qrun *run, const ig_gather_cursor *at,
                            int64_t column, uint8_t *to) {
    const ig_slide *z = &g->axis[IG_DEPTH_AXIS], *y = &g->axis[IG_HEIGHT_AXIS];
    const ig_slide *x = &g->axis[IG_WIDTH_AXIS];
    const ig_bvec padding = ig_splat_byte(run->codings->zero_point);
    for (int64_t line = 0; line < z->kernel * y->kernel; line++) {
        int64_t iz = start_of(z, at->position[IG_DEPTH_AXIS]) + line / y->kernel * z->dilation;
        int64_t iy = start_of(y, at->position[IG_HEIGHT_AXIS]) + line % y->kernel * y->dilation;
        bool inside = iz >= 0 && iz < z->input && iy >= 0 && iy < y->input;
        int64_t first = inside ? ((at->image * z->input + iz) * y->input + iy) * x->input : 0;
        for (int64_t tap = 0; tap < x->kernel; tap++, to += g->channels) {
            int64_t ix = start_of(x, column) + tap * x->dilation;
            if (inside && ix >= 0 && ix < x->input) {
                int64_t offset = (first + ix) * g->pixel_stride + at->group * g->channels;
                copy_run(to, run->codes + offset, g->channels,
                         offset + g->channels + IG_BYTE_LANES <= run->readable);
                continue;
            }
            for (int64_t c = 0; c < g->channels; c += IG_BYTE_LANES)
                ig_store_bytes(to + c, padding);
        }
    }
}

/* Patches with no padding in them, the first of which starts at `offset`. */
IG_INLINE void find_inner_patches(const ig_gather *gather, const ig_qrun *run, int64_t offset,
                                  int64_t count, const uint8_t **patches, uint8_t *copies) {
    const int64_t runs = gather->runs, bytes = gather->run_bytes, pitch = copy_pitch(gather);
    const int64_t step = gather->step, last = offset + (count - 1) * step;
    const uint8_t *codes = run->codes + offset;
    if (runs == 1 && (bytes == gather->span || last + gather->span <= run->readable)) {
        for (int64_t i = 0; i < count; i++) patches[i] = codes + i * step;
        return;
    }
    for (int64_t i = 0; i < count; i++) patches[i] = copies + i * pitch;
    const int64_t *offsets = gather->offsets;
    const bool in_vectors = bytes % IG_BYTE_LANES == 0 ||
                            last + offsets[runs - 1] + bytes + IG_BYTE_LANES <= run->readable;
    for (int64_t r = 0; r < runs; r++) {
        const uint8_t *from = codes + offsets[r];
        uint8_t *to = copies + r * bytes;
        int64_t i = 0;
        for (; in_vectors && i + IG_QROWS <= count; i += IG_QROWS)
            for (int64_t at = 0; at < bytes; at += IG_BYTE_LANES)
                IG_EACH (k, IG_QROWS)
                    ig_store_bytes(to + (i + k) * pitch + at,
                                   ig_load_bytes(from + (i + k) * step + at));
        for (; i < count; i++) copy_run(to + i * pitch, from + i * step, bytes, in_vectors);
    }
}

/* The patches of `count` pixels of one line. */
static void find_patches(const ig_gather *gather, const ig_qrun *run, const ig_gather_cursor *at,
                         int64_t count, const uint8_t **patches, uint8_t *copies) {
    const ig_geometry *g = &gather->geometry;
    const ig_slide *x = &g->axis[IG_WIDTH_AXIS];
    int64_t line = at->image;
    bool inside = true;
    for (int i = 0; inside && i < IG_WIDTH_AXIS; i++) {
        int64_t start = start_of(&g->axis[i], at->position[i]);
        inside = lies_inside(&g->axis[i], start);
        if (inside) line = line * g->axis[i].input + start;
    }
    int64_t column = at->position[IG_WIDTH_AXIS], first = 0, end = inside ? count : 0;
    while (first < end && !lies_inside(x, start_of(x, column + first))) first++;
    while (first < end && !lies_inside(x, start_of(x, column + end - 1))) end--;
    if (first < end) {
        int64_t pixel = line * x->input + start_of(x, column + first);
        find_inner_patches(gather, run, pixel * g->pixel_stride + at->group * g->channels,
                           end - first, patches + first, copies + first * copy_pitch(gather));
    }
    for (int64_t i = 0; end - first < count && i < count; i++) {
        if (i >= first && i < end) continue;
        patches[i] = copies + i * copy_pitch(gather);
        copy_edge_patch(g, run, at, column + i, copies + i * copy_pitch(gather));
    }
}

void ig_gather_rows(const ig_gather *gather, const ig_qrun *run, ig_gather_cursor *at,
                    ig_code_rows *rows, int worker) {
    uint8_t *copies = ig_workspace_of(run->job.launch, gather->copies, worker);
    rows->has_coding_each = run->layer->coding.dynamic == IG_DYNAMIC_ROWS;
    rows->codings = run->codings + (rows->has_coding_each ? at->row : 0);
    int64_t width = gather->geometry.axis[IG_WIDTH_AXIS].output;
    for (int64_t done = 0, count; done < rows->count; done += count) {
        count = ig_min(rows->count - done, width - at->position[IG_WIDTH_AXIS]);
        find_patches(gather, run, at, count, rows->codes + done,
                     copies + done * copy_pitch(gather));
        advance(&gather->geometry, at, count);
    }
}
