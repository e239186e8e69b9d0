/* Finds, reads, writes and prefetches the tiles of a layer, for Winograd's tactics. */
#include "cpu/kernels/winograd_layer.h"

enum {
    FETCHED_FLOATS = 1 << 17, /* smaller tensors are likely to be in L2 already */
    MOST_DILATION = 4096      /* far more than is used, and too little to overflow an offset */
};

bool ig_suits_tiles(const ig_node *node, int axis, int stride) {
    return ig_step_attr(node, "strides", axis) == stride &&
           ig_step_attr(node, "dilations", axis) <= (stride == 1 ? MOST_DILATION : 1);
}

/* Along an axis, `dilation` tiles interleave over each stretch of m * dilation outputs. */
static int64_t tiles_along(const ig_slide *axis, int m) {
    int64_t stretch = m * axis->dilation;
    return axis->output / stretch * axis->dilation + ig_min(axis->dilation, axis->output % stretch);
}

ig_winograd_layer ig_tile_layer(ig_geometry geometry, ig_scheme scheme) {
    ig_winograd_layer w = {.geometry = geometry, .scheme = scheme};
    w.down = ig_tiling_down(scheme);
    w.across = ig_tiling_of(scheme);
    w.tiles_down = tiles_along(&geometry.axis[IG_HEIGHT_AXIS], w.down.outputs);
    w.tiles_across = tiles_along(&geometry.axis[IG_WIDTH_AXIS], w.across.outputs);
    w.tiles = geometry.images * geometry.axis[IG_DEPTH_AXIS].output * w.tiles_down * w.tiles_across;
    return w;
}

/* A tile along one axis. */
typedef struct side {
    int64_t input, output;
    unsigned inputs_inside;
    int outputs_inside;
} side;

static side side_of(const ig_slide *axis, ig_tiling tiling, int64_t index, int64_t first_tap) {
    int m = tiling.outputs;
    int64_t step = axis->dilation;
    side s = {.output = step == 1 ? index * m : index / step * m * step + index % step};
    s.input = s.output * axis->stride + first_tap * step - axis->pad;
    for (int i = 0; i < tiling.inputs; i++) {
        int64_t at = s.input + i * step;
        s.inputs_inside |= (unsigned)(at >= 0 && at < axis->input) << i;
        s.outputs_inside += i < m && s.output + i * step < axis->output;
    }
    return s;
}

/* A line of tiles, with its rows numbered through all the images and slices. */
static side line_of(const ig_winograd_layer *w, int64_t line, const int64_t *first_tap) {
    const ig_slide *z = &w->geometry.axis[IG_DEPTH_AXIS], *y = &w->geometry.axis[IG_HEIGHT_AXIS];
    int64_t plane = line / w->tiles_down;
    int64_t slice = plane % z->output * z->stride + first_tap[IG_DEPTH_AXIS] * z->dilation - z->pad;
    side s = side_of(y, w->down, line % w->tiles_down, first_tap[IG_HEIGHT_AXIS]);
    if (slice < 0 || slice >= z->input) s.inputs_inside = 0;
    s.input = s.inputs_inside ? s.input + (plane / z->output * z->input + slice) * y->input : 0;
    s.output += plane * y->output;
    return s;
}

void ig_find_tiles(const ig_winograd_layer *w, const ig_block *block, const int64_t *first_tap,
                   ig_winograd_tile *tiles) {
    const ig_slide *x = &w->geometry.axis[IG_WIDTH_AXIS];
    int64_t line = block->row / w->tiles_across, index = block->row % w->tiles_across;
    for (int64_t t = 0; t < block->rows; line++, index = 0) {
        side down = line_of(w, line, first_tap);
        for (; index < w->tiles_across && t < block->rows; index++) {
            side across = side_of(x, w->across, index, first_tap[IG_WIDTH_AXIS]);
            tiles[t++] = (ig_winograd_tile){
                .input = down.input * x->input + across.input,
                .output = down.output * x->output + across.output,
                .rows_inside = down.inputs_inside,
                .columns_inside = across.inputs_inside,
                .height = down.outputs_inside,
                .width = across.outputs_inside,
            };
        }
    }
}

static ig_winograd_image image_of(const ig_winograd_layer *w, const float *data,
                                  int64_t pixel_stride, int64_t width) {
    const ig_slide *axis = w->geometry.axis;
    return (ig_winograd_image){(float *)data, pixel_stride,
                               axis[IG_HEIGHT_AXIS].dilation * width * pixel_stride,
                               axis[IG_WIDTH_AXIS].dilation * pixel_stride};
}

void ig_read_tiles(const ig_launch *launch, const ig_winograd_layer *w,
                   const ig_winograd_planes *inputs, int64_t channel) {
    const ig_geometry *g = &w->geometry;
    ig_winograd_image image = image_of(w, (const float *)launch->in[0]->data + channel,
                                       g->pixel_stride, g->axis[IG_WIDTH_AXIS].input);
    ig_winograd_inputs(w->scheme, inputs, &image);
}

/* Runs the rest of the epilogue on each row of each run of neighbouring tiles. */
static void finish_tiles(const ig_launch *launch, const ig_winograd_layer *w,
                         const ig_winograd_planes *products, int64_t column) {
    const ig_slide *y = &w->geometry.axis[IG_HEIGHT_AXIS], *x = &w->geometry.axis[IG_WIDTH_AXIS];
    const ig_winograd_tile *tile = products->tiles, *end = tile + products->tile_count;
    bool dense = x->dilation == 1;
    while (tile < end) {
        const ig_winograd_tile *first = tile++;
        int64_t width = first->width;
        while (dense && tile < end && tile->output == first->output + width &&
               tile->output % x->output)
            width += tile++->width;
        for (int64_t i = 0; i < first->height; i++) {
            for (int64_t j = 0; j < (dense ? 1 : width); j++) {
                int64_t row = first->output + i * y->dilation * x->output + j * x->dilation;
                ig_finish_output(launch, &w->epilogue, row, dense ? width : 1, column,
                                 products->channels);
            }
        }
    }
}

void ig_write_tiles(const ig_launch *launch, const ig_winograd_layer *w,
                    const ig_winograd_planes *products, int64_t column) {
    const ig_epilogue *e = &w->epilogue;
    const ig_tensor *bias = launch->in[2], *out = launch->out[0];
    int64_t width = w->geometry.axis[IG_WIDTH_AXIS].output;
    ig_winograd_output output = {
        .image = image_of(w, (float *)out->data + column, ig_row_stride(out), width),
        .addend = image_of(w, ig_extra_at(&e->addend, 0, column), e->addend.row_stride, width),
        .bias = bias ? (const float *)bias->data + column : NULL,
        .clamp = e->clamp,
        .low = e->alpha,
        .high = e->beta,
    };
    ig_winograd_outputs(w->scheme, &output, products);
    if (e->unfinished) finish_tiles(launch, w, products, column);
}

/* A tensor to prefetch. Tiles are `step` apart, and what is new in each begins at the shifts. */
typedef struct fetched_image {
    const float *data;
    int64_t stride, channels, height, width, step, shift_down, shift_across;
} fetched_image;

/* Adds a square of `step` pixels for each tile of a block. Without dilation, neighbours' are
 * contiguous. */
static void add_tiles(ig_fetch *fetch, const ig_winograd_layer *w, const ig_block *block,
                      const fetched_image *image) {
    for (int64_t t = block->row, end = t + block->rows, count; t < end; t += count) {
        int64_t line = t / w->tiles_across, x = t % w->tiles_across * image->step;
        int64_t y = line / w->tiles_down * image->height + line % w->tiles_down * image->step;
        int64_t first = (y + image->shift_down) * image->width + x + image->shift_across;
        count = ig_min(end - t, w->tiles_across - t % w->tiles_across);
        bool whole_lines = count == w->tiles_across;
        for (int i = 0; i < (whole_lines ? 1 : image->step); i++)
            ig_add_fetch(fetch, image->data, image->stride, first + i * image->width,
                         image->step * (whole_lines ? image->width : count), image->channels);
    }
}

void ig_fetch_tiles(const ig_launch *launch, const ig_winograd_layer *w, const ig_blocks *blocks,
                    int64_t task, const ig_block *block, ig_fetch *fetch) {
    const ig_geometry *g = &w->geometry;
    const ig_slide *y = &g->axis[IG_HEIGHT_AXIS], *x = &g->axis[IG_WIDTH_AXIS];
    ig_clear_fetch(fetch);
    if (x->dilation > 1 || y->dilation > 1 || w->across.flat) return;
    if (ig_output_pixels(g) * g->groups * (g->channels * x->stride * y->stride + g->filters) <
        FETCHED_FLOATS)
        return;
    fetched_image out = {
        .data = (float *)launch->out[0]->data + block->column,
        .stride = ig_row_stride(launch->out[0]),
        .channels = block->columns,
        .height = y->output,
        .width = x->output,
        .step = w->across.outputs,
    };
    add_tiles(fetch, w, block, &out);
    out.data = ig_extra_at(&w->epilogue.addend, 0, block->column);
    out.stride = w->epilogue.addend.row_stride;
    add_tiles(fetch, w, block, &out);
    ig_fetch_pool(launch, w->pool, block, fetch);
    if (task + 1 == ig_block_count(blocks)) return;

    int64_t step = w->across.outputs * x->stride;
    fetched_image in = {
        .data = launch->in[0]->data,
        .stride = g->pixel_stride,
        .channels = g->channels * g->groups,
        .height = y->input,
        .width = x->input,
        .step = step,
        .shift_down = y->kernel - y->stride - y->pad,
        .shift_across = x->kernel - x->stride - x->pad,
    };
    ig_block next = ig_block_at(blocks, task + 1);
    if (next.row != block->row) add_tiles(fetch, w, &next, &in);
}
