/* Concat and Split: one launch copies every part that is not already in its place. */
#include "cuda/kernel.h"
#include "cuda/kernels/parts.h"

enum { WIDEST_UNIT = 16, MOST_BLOCKS_PER_UNIT = 64 };

static bool parts_fit(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    ig_dtype dtype = node->in[0]->fact.type.dtype;
    return dtype != IG_UNDEFINED && dtype != IG_STRING && ig_dtype_bits(dtype) % 8 == 0;
}

static const char *parts_source(const ig_tactic *tactic, const ig_node *node,
                                const ig_backend *backend, ig_arena *arena) {
    (void)tactic, (void)node, (void)backend;
    return ig_format(arena, "%s%s", ig_cuda_parts_h, ig_cuda_parts);
}

static void parts_prepare(ig_launch *launch, ig_arena *arena) {
    int axis = ig_axis(ig_attr_int(launch->node, "axis"), launch->in[0]->rank);
    launch->state = ig_duplicate(arena, &axis, sizeof axis);
}

/* A tensor from position `start` of the axis on, with strides in bytes. */
static part_side side_of(const ig_tensor *t, int axis, int64_t start) {
    int last = t->rank - 1;
    int64_t size = ig_dtype_bits(t->dtype) / 8, row = ig_row_stride(t) * size;
    int64_t step = axis == last ? size : ig_count_between(t, axis + 1, last) * row;
    return (part_side){(char *)t->data + start * step, ig_count_between(t, axis, last) * row, row};
}

/* Measures the copy in the widest unit that its addresses and sizes allow. */
static part_copy copy_of(const ig_tensor *part, int axis, part_side from, part_side to) {
    int last = part->rank - 1;
    int64_t rows = ig_count_between(part, axis, last);
    int64_t bytes = part->dim[last] * (ig_dtype_bits(part->dtype) / 8);
    if (from.row_stride == bytes && to.row_stride == bytes) {
        bytes *= rows;
        rows = 1;
    }
    if (rows == 1) from.row_stride = to.row_stride = 0;
    uint64_t all = (uintptr_t)from.data | (uintptr_t)to.data |
                   (uint64_t)(bytes | from.row_stride | to.row_stride | from.slab_stride |
                              to.slab_stride | WIDEST_UNIT);
    int64_t unit = (int64_t)(all & (0 - all)), columns = bytes / unit;
    return (part_copy){.from = {from.data, from.slab_stride / unit, from.row_stride / unit},
                       .to = {to.data, to.slab_stride / unit, to.row_stride / unit},
                       .count = ig_count_between(part, 0, axis) * rows * columns,
                       .rows = rows,
                       .columns = columns,
                       .by_rows = ig_cuda_divisor(rows),
                       .by_columns = ig_cuda_divisor(columns),
                       .unit = (int32_t)unit};
}

typedef struct batch {
    const ig_launch *launch;
    parts_arguments arguments;
    int64_t blocks;
} batch;

static ig_status flush(batch *b) {
    if (!b->arguments.count) return IG_OK;
    ig_grid grid = {.blocks = {b->blocks}, .threads = PARTS_THREADS};
    ig_status status = ig_cuda_launch(b->launch, 0, grid, &b->arguments, sizeof b->arguments);
    b->arguments.count = 0;
    b->blocks = 0;
    return status;
}

static ig_status add_part(batch *b, const ig_tensor *part, int axis, part_side from, part_side to) {
    if (from.data == to.data) return IG_OK;
    part_copy copy = copy_of(part, axis, from, to);
    copy.first_block = (int32_t)b->blocks;
    b->blocks += ig_min(ig_ceil_div(copy.count, PARTS_THREADS),
                        (int64_t)b->launch->backend->units * MOST_BLOCKS_PER_UNIT);
    b->arguments.part[b->arguments.count++] = copy;
    return b->arguments.count == PARTS_AT_ONCE ? flush(b) : IG_OK;
}

static ig_status concat_run(const ig_launch *launch) {
    int axis = *(const int *)launch->state;
    batch b = {.launch = launch};
    int64_t start = 0;
    for (int i = 0; i < launch->in_count; i++) {
        const ig_tensor *part = launch->in[i];
        if (!ig_count(part)) continue;
        IG_TRY(
            add_part(&b, part, axis, side_of(part, axis, 0), side_of(launch->out[0], axis, start)));
        start += part->dim[axis];
    }
    return flush(&b);
}

static ig_status split_run(const ig_launch *launch) {
    int axis = *(const int *)launch->state;
    const ig_tensor *whole = launch->in[0], *sizes = launch->in[1];
    batch b = {.launch = launch};
    int64_t each = ig_ceil_div(whole->dim[axis], launch->out_count), start = 0;
    for (int i = 0; i < launch->out_count; i++) {
        const ig_tensor *part = launch->out[i];
        if (part && ig_count(part))
            IG_TRY(add_part(&b, part, axis, side_of(whole, axis, start), side_of(part, axis, 0)));
        start += sizes ? ig_get_int(sizes, i) : each;
    }
    return flush(&b);
}

#define PARTS                                                                                      \
    .strided_outputs = IG_ALL_PORTS, .fits = parts_fit, .source = parts_source,                    \
    .prepare = parts_prepare

const ig_tactic ig_cuda_parts_tactics[] = {
    {.name = "concat", .op = "Concat", PARTS, .strided_inputs = IG_ALL_PORTS, .run = concat_run},
    {.name = "split", .op = "Split", PARTS, .strided_inputs = IG_INPUT(0), .run = split_run},
    {0},
};
