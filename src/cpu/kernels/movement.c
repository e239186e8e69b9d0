/* The operators that only move data, each planned as a list of strided copies. */
#include "cpu/kernels/copy.h"
#include "cpu/kernels/fits.h"
#include "ops/tensor/slice.h"

typedef struct copies {
    ig_copy *items;
    int count;
} copies;

static copies *new_copies(ig_launch *launch, ig_arena *arena, int most) {
    copies *list = launch->state = IG_NEW(arena, copies, 1);
    list->items = IG_NEW(arena, ig_copy, most);
    return list;
}

static void add_copy(copies *list, ig_view to, ig_view from, int rank, const int64_t *dims) {
    ig_plan_copy(&list->items[list->count++], &to, &from, rank, dims);
}

static ig_status run_copies(const ig_launch *launch) {
    const copies *list = launch->state;
    for (int i = 0; i < list->count; i++) ig_run_copy(&list->items[i], launch->threads);
    return IG_OK;
}

static ig_view whole(const ig_tensor *tensor) {
    return ig_view_of(tensor, tensor->rank);
}

static ig_view shifted(ig_view view, int axis, int64_t start) {
    view.offset += start * view.stride[axis];
    return view;
}

/* One copy that fills the output. */
static void plan_output(ig_launch *launch, ig_arena *arena, ig_view from) {
    const ig_tensor *out = launch->out[0];
    add_copy(new_copies(launch, arena, 1), whole(out), from, out->rank, out->dim);
}

static void prepare_transpose(ig_launch *launch, ig_arena *arena) {
    ig_ints order = ig_attr_ints(launch->node, "perm");
    int rank = launch->in[0]->rank;
    ig_view plain = whole(launch->in[0]);
    ig_view from = plain;
    for (int i = 0; i < rank; i++)
        from.stride[i] = plain.stride[order.count ? ig_axis(order.items[i], rank) : rank - 1 - i];
    plan_output(launch, arena, from);
}

static void prepare_expand(ig_launch *launch, ig_arena *arena) {
    plan_output(launch, arena, ig_view_of(launch->in[0], launch->out[0]->rank));
}

static void prepare_slice(ig_launch *launch, ig_arena *arena) {
    ig_slice_ranges ranges = ig_slice_of(launch->in);
    ig_view from = whole(launch->in[0]);
    for (int axis = 0; axis < launch->in[0]->rank; axis++) {
        from = shifted(from, axis, ranges.start[axis]);
        from.stride[axis] *= ranges.step[axis];
    }
    plan_output(launch, arena, from);
}

static void prepare_concat(ig_launch *launch, ig_arena *arena) {
    copies *list = new_copies(launch, arena, launch->in_count);
    ig_view to = whole(launch->out[0]);
    int axis = ig_axis(ig_attr_int(launch->node, "axis"), launch->out[0]->rank);
    for (int i = 0; i < launch->in_count; i++) {
        const ig_tensor *part = launch->in[i];
        add_copy(list, to, whole(part), part->rank, part->dim);
        to = shifted(to, axis, part->dim[axis]);
    }
}

static void prepare_split(ig_launch *launch, ig_arena *arena) {
    copies *list = new_copies(launch, arena, launch->out_count);
    ig_view from = whole(launch->in[0]);
    int axis = ig_axis(ig_attr_int(launch->node, "axis"), launch->in[0]->rank);
    int64_t each = ig_ceil_div(launch->in[0]->dim[axis], launch->out_count);
    for (int i = 0; i < launch->out_count; i++) {
        const ig_tensor *part = launch->out[i];
        if (part) add_copy(list, whole(part), from, part->rank, part->dim);
        from = shifted(from, axis, launch->in[1] ? ig_get_int(launch->in[1], i) : each);
    }
}

static bool fits_tile(const ig_tactic *tactic, const ig_node *node) {
    int rank = node->in[0]->fact.type.rank;
    return ig_fits_bytes(tactic, node) && rank != IG_UNKNOWN_RANK && 2 * rank <= IG_MAX_RANK;
}

/* Each axis becomes two: the repeats, and the input's own. */
static void prepare_tile(ig_launch *launch, ig_arena *arena) {
    const ig_tensor *in = launch->in[0];
    ig_view plain_to = whole(launch->out[0]), to = {.tensor = launch->out[0]};
    ig_view plain_from = whole(in), from = {.tensor = in};
    int64_t dims[IG_MAX_RANK];
    for (int axis = 0; axis < in->rank; axis++) {
        dims[2 * axis] = launch->out[0]->dim[axis] / in->dim[axis];
        dims[2 * axis + 1] = in->dim[axis];
        to.stride[2 * axis] = plain_to.stride[axis] * in->dim[axis];
        to.stride[2 * axis + 1] = plain_to.stride[axis];
        from.stride[2 * axis + 1] = plain_from.stride[axis];
    }
    add_copy(new_copies(launch, arena, 1), to, from, 2 * in->rank, dims);
}

/* Both operators copy between two views with the axes below. */
static void prepare_blocks(ig_launch *launch, ig_arena *arena) {
    enum { BATCH, CHANNEL, ROW, BLOCK_ROW, COLUMN, BLOCK_COLUMN, AXES };
    bool to_space = launch->tactic->variant[0];
    const ig_tensor *wide = to_space ? launch->out[0] : launch->in[0];
    const ig_tensor *deep = to_space ? launch->in[0] : launch->out[0];
    int64_t block = ig_attr_int(launch->node, "blocksize");
    int64_t plane = ig_count_from(deep, 2), image = ig_count_from(deep, 1), width = wide->dim[3];
    bool blocks_first = ig_attr_is(launch->node, "mode", "DCR");
    int64_t step = blocks_first ? wide->dim[1] * plane : plane;
    int64_t channel_step = blocks_first ? plane : block * block * plane;
    int64_t dims[AXES] = {wide->dim[0], wide->dim[1], deep->dim[2], block, deep->dim[3], block};
    ig_view space = {wide, 0, {image, ig_count_from(wide, 2), block * width, width, block, 1}};
    ig_view depth = {deep, 0, {image, channel_step, deep->dim[3], block * step, 1, step}};
    add_copy(new_copies(launch, arena, 1), to_space ? space : depth, to_space ? depth : space, AXES,
             dims);
}

static bool fits_pad(const ig_tactic *tactic, const ig_node *node) {
    return ig_fits_bytes(tactic, node) && ig_attr_is(node, "mode", "constant");
}

static ig_view pad_value(const ig_launch *launch, ig_arena *arena) {
    const ig_tensor *out = launch->out[0];
    const ig_tensor *value = launch->in[2];
    return (ig_view){.tensor = value ? value : ig_new_tensor(arena, out->dtype, 0, out->dim)};
}

/* Each axis in turn loses its two borders from the box that remains, which ends as the input's. */
static void prepare_pad(ig_launch *launch, ig_arena *arena) {
    const ig_tensor *in = launch->in[0];
    ig_pad_amounts pads = ig_pad_of(launch->in);
    copies *list = new_copies(launch, arena, 2 * in->rank + 1);
    ig_view value = pad_value(launch, arena), from = whole(in), to = whole(launch->out[0]);
    ig_tensor box = *launch->out[0];
    for (int axis = 0; axis < in->rank; axis++) {
        int64_t size = box.dim[axis];
        int64_t before = ig_min(ig_max(pads.before[axis], 0), size);
        int64_t after = ig_min(ig_max(pads.after[axis], 0), size - before);
        box.dim[axis] = before;
        add_copy(list, to, value, box.rank, box.dim);
        box.dim[axis] = after;
        add_copy(list, shifted(to, axis, size - after), value, box.rank, box.dim);
        box.dim[axis] = size - before - after;
        if (!box.dim[axis]) return;
        to = shifted(to, axis, before);
        from = shifted(from, axis, -ig_min(pads.before[axis], 0));
    }
    add_copy(list, to, from, box.rank, box.dim);
}

#define MOVEMENT(name_, op_, fits_, prepare_, inputs)                                              \
    {                                                                                              \
        .name = (name_), .op = (op_), .strided_inputs = (inputs), .strided_outputs = IG_ALL_PORTS, \
        .fits = (fits_), .prepare = (prepare_), .run = run_copies                                  \
    }

const ig_tactic IG_ISA(ig_movement_tactics)[] = {
    MOVEMENT("transpose", "Transpose", ig_fits_bytes, prepare_transpose, IG_INPUT(0)),
    MOVEMENT("expand", "Expand", ig_fits_bytes, prepare_expand, IG_INPUT(0)),
    MOVEMENT("slice", "Slice", ig_fits_bytes, prepare_slice, IG_INPUT(0)),
    MOVEMENT("concat", "Concat", ig_fits_bytes, prepare_concat, IG_ALL_PORTS),
    MOVEMENT("split", "Split", ig_fits_bytes, prepare_split, IG_INPUT(0)),
    MOVEMENT("tile", "Tile", fits_tile, prepare_tile, IG_INPUT(0)),
    MOVEMENT("pad", "Pad", fits_pad, prepare_pad, IG_INPUT(0)),
    {.name = "depth_to_space",
     .op = "DepthToSpace",
     .variant = {true},
     .fits = ig_fits_bytes,
     .prepare = prepare_blocks,
     .run = run_copies},
    {.name = "space_to_depth",
     .op = "SpaceToDepth",
     .fits = ig_fits_bytes,
     .prepare = prepare_blocks,
     .run = run_copies},
    {0},
};
