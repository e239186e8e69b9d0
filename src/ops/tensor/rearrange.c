/* Operators that repeat, reorder or mask the elements of one tensor by position. */
#include "ops/tensor/copy.h"
#include "ops/tensor/rules.h"

/* ---- Expand and Tile ---- */

static ig_status expand_shape(const ig_shape_call *s) {
    ig_dim_list sizes;
    IG_TRY(ig_read_dim_list(s->in[1], "input shape", &sizes));
    if (sizes.count < 0) return IG_OK;
    for (int i = 0; i < sizes.count; i++)
        IG_TRY(ig_expect_size(sizes.items[i], "an entry of shape"));
    ig_type target = ig_tensor_type(s->in[0]->type.dtype, sizes.count, sizes.items);
    s->out[0].type = s->in[0]->type;
    return ig_broadcast(&s->out[0].type, &target);
}

static ig_status expand_reference(const ig_call *c) {
    ig_tensor *output = c->out[0];
    int64_t strides[IG_MAX_RANK];
    ig_broadcast_strides(c->in[0], output->rank, strides);
    if (ig_count(c->in[0]) == 1)
        ig_fill(output, c->in[0], 0);
    else
        ig_copy_view(output, c->in[0], 0, output->rank, output->dim, strides);
    return IG_OK;
}

static ig_status tile_shape(const ig_shape_call *s) {
    ig_type *output = &s->out[0].type;
    *output = s->in[0]->type;
    ig_dim_list repeats;
    IG_TRY(ig_expect_count(s->in[1], "input repeats", output->rank));
    IG_TRY(ig_read_dim_list(s->in[1], "input repeats", &repeats));
    for (int i = 0; i < output->rank; i++) {
        ig_dim times = repeats.count < 0 ? IG_DIM_UNKNOWN : repeats.items[i];
        IG_TRY(ig_expect_size(times, "an entry of repeats"));
        output->dim[i] = ig_dim_mul(output->dim[i], times);
    }
    return IG_OK;
}

/* Each axis is a pair: which repeat, then where in the input. */
static ig_status tile_reference(const ig_call *c) {
    const ig_tensor *input = c->in[0];
    int64_t dims[2 * IG_MAX_RANK], strides[2 * IG_MAX_RANK];
    for (int i = 0; i < input->rank; i++) {
        dims[2 * i] = ig_get_int(c->in[1], i);
        strides[2 * i] = 0;
        dims[2 * i + 1] = input->dim[i];
        strides[2 * i + 1] = ig_count_from(input, i + 1);
    }
    ig_copy_view(c->out[0], input, 0, 2 * input->rank, dims, strides);
    return IG_OK;
}

/* ---- Transpose, DepthToSpace and SpaceToDepth ---- */

static ig_status read_permutation(const ig_node *node, int rank, ig_axis_list *order) {
    ig_ints perm = ig_attr_ints(node, "perm");
    if (!ig_find_attr(node, "perm")) {
        for (int i = 0; i < rank; i++) order->items[i] = rank - 1 - i;
        return IG_OK;
    }
    if (perm.count != (size_t)rank)
        return IG_INVALID("perm has %zu entries, expected %d", perm.count, rank);
    return ig_resolve_axis_list(perm, rank, order);
}

static ig_status transpose_shape(const ig_shape_call *s) {
    ig_type input = s->in[0]->type;
    if (input.rank == IG_UNKNOWN_RANK) {
        size_t listed = ig_attr_ints(s->node, "perm").count;
        if (!listed || listed > IG_MAX_RANK) return IG_OK;
        ig_set_unknown_dims(&input, (int)listed);
    }
    ig_axis_list order;
    IG_TRY(read_permutation(s->node, input.rank, &order));
    s->out[0].type.rank = input.rank;
    for (int i = 0; i < input.rank; i++) s->out[0].type.dim[i] = input.dim[order.items[i]];
    return IG_OK;
}

static ig_status transpose_reference(const ig_call *c) {
    ig_axis_list order;
    IG_TRY(read_permutation(c->node, c->in[0]->rank, &order));
    ig_permute_into(c->out[0], c->in[0], order.items);
    return IG_OK;
}

enum { TO_SPACE, TO_DEPTH };

static ig_status blocks_shape(const ig_shape_call *s) {
    enum { LARGEST_BLOCK = 1 << 24 }; /* whose square is the most elements of a tensor */
    IG_TRY(ig_check_choice(s->node, "mode", IG_CHOICES("DCR", "CRD")));
    IG_TRY(ig_expect_rank(s->in[0], "the input", 4, 4));
    int64_t block = ig_attr_int(s->node, "blocksize");
    if (block < 1 || block > LARGEST_BLOCK)
        return IG_INVALID("blocksize is %" PRId64 ", expected 1 to %d", block, LARGEST_BLOCK);
    s->out[0].type = s->in[0]->type;
    ig_dim *dim = s->out[0].type.dim;
    if (s->node->op->variant == TO_SPACE) {
        dim[2] = ig_dim_mul(dim[2], ig_dim_of(block));
        dim[3] = ig_dim_mul(dim[3], ig_dim_of(block));
        return ig_divide_evenly(dim[1], block * block, "the number of channels", &dim[1]);
    }
    dim[1] = ig_dim_mul(dim[1], ig_dim_of(block * block));
    IG_TRY(ig_divide_evenly(dim[2], block, "the height", &dim[2]));
    return ig_divide_evenly(dim[3], block, "the width", &dim[3]);
}

/* Both are a transpose between two orders of the same six axes. */
static ig_status blocks_reference(const ig_call *c) {
    enum { BATCH, CHANNEL, ROW, BLOCK_ROW, COLUMN, BLOCK_COLUMN, AXES };
    static const int space[] = {BATCH, CHANNEL, ROW, BLOCK_ROW, COLUMN, BLOCK_COLUMN};
    static const int dcr[] = {BATCH, BLOCK_ROW, BLOCK_COLUMN, CHANNEL, ROW, COLUMN};
    static const int crd[] = {BATCH, CHANNEL, BLOCK_ROW, BLOCK_COLUMN, ROW, COLUMN};
    if (!ig_count(c->out[0])) return IG_OK;
    bool to_space = c->node->op->variant == TO_SPACE;
    const int *depth = ig_attr_is(c->node, "mode", "DCR") ? dcr : crd;
    const int *from = to_space ? depth : space, *to = to_space ? space : depth;
    const int64_t *wide = (to_space ? c->out[0] : c->in[0])->dim;
    int64_t block = ig_attr_int(c->node, "blocksize");
    int64_t sizes[AXES] = {wide[0], wide[1], wide[2] / block, block, wide[3] / block, block};

    ig_tensor view = *c->in[0];
    view.rank = AXES;
    int position[AXES], order[AXES];
    for (int i = 0; i < AXES; i++) {
        view.dim[i] = sizes[from[i]];
        position[from[i]] = i;
    }
    for (int i = 0; i < AXES; i++) order[i] = position[to[i]];
    ig_permute_into(c->out[0], &view, order);
    return IG_OK;
}

/* ---- Trilu and ReverseSequence ---- */

static ig_status trilu_shape(const ig_shape_call *s) {
    IG_TRY(ig_expect_rank(s->in[0], "the input", 2, IG_MAX_RANK));
    IG_TRY(ig_expect_single(s->in[1], "input k"));
    return ig_shape_like_input(s);
}

static ig_status trilu_reference(const ig_call *c) {
    const ig_tensor *input = c->in[0];
    int64_t rows = input->dim[input->rank - 2], columns = input->dim[input->rank - 1];
    int64_t k = c->in[1] ? ig_min(ig_max(ig_get_int(c->in[1], 0), -rows), columns) : 0;
    bool upper = ig_attr_int(c->node, "upper");
    ig_zero_tensor(c->out[0]);
    for (int64_t matrix = 0, count = ig_count(input); matrix < count; matrix += rows * columns) {
        for (int64_t row = 0; row < rows; row++) {
            int64_t first = upper ? ig_max(row + k, 0) : 0;
            int64_t end = upper ? columns : ig_min(row + k + 1, columns);
            int64_t start = matrix + row * columns + first;
            if (first < end) ig_copy_elements(c->out[0], start, input, start, end - first);
        }
    }
    return IG_OK;
}

static ig_status reverse_sequence_shape(const ig_shape_call *s) {
    int64_t batch = ig_attr_int(s->node, "batch_axis"), time = ig_attr_int(s->node, "time_axis");
    if ((batch != 0 && batch != 1) || time != 1 - batch)
        return IG_INVALID("batch_axis and time_axis are %" PRId64 " and %" PRId64
                          ", expected 0 and 1 in either order",
                          batch, time);
    IG_TRY(ig_expect_rank(s->in[0], "the input", 2, IG_MAX_RANK));
    IG_TRY(ig_expect_rank(s->in[1], "input sequence_lens", 1, 1));
    s->out[0].type = s->in[0]->type;
    return ig_expect_dim(&s->out[0].type.dim[batch], s->in[1]->type.dim[0], "the batch size");
}

static ig_status reverse_sequence_reference(const ig_call *c) {
    const ig_tensor *input = c->in[0];
    int time = (int)ig_attr_int(c->node, "time_axis"), batch = 1 - time;
    int64_t strides[IG_MAX_RANK];
    ig_strides(input, strides);
    ig_copy_tensor(c->out[0], input);
    for (int64_t i = 0; i < input->dim[batch]; i++) {
        int64_t length = ig_get_int(c->in[1], i), start = i * strides[batch];
        if (length < 0 || length > input->dim[time])
            return IG_INVALID("a sequence has length %" PRId64 ", expected 0 to %" PRId64, length,
                              input->dim[time]);
        ig_block block = {.to_start = start, .from_start = start + (length - 1) * strides[time]};
        ig_block_add(&block, length, strides[time], -strides[time]);
        ig_block_add(&block, strides[1], 1, 1);
        ig_copy_block(c->out[0], input, &block);
    }
    return IG_OK;
}

static const ig_attr block_attrs[] = {
    IG_REQUIRED("blocksize", IG_ATTR_INT), IG_TEXT("mode", "DCR"), {0}};

const ig_op ig_rearrange_ops[] = {
    {.name = "Expand",
     .since = 8,
     .inputs = "t l",
     .value_inputs = IG_INPUT(1),
     .shape = expand_shape,
     .reference = expand_reference,
     .elements = ig_move_elements},
    {.name = "Tile",
     .since = 1,
     .inputs = "t l",
     .value_inputs = IG_INPUT(1),
     .shape = tile_shape,
     .reference = tile_reference,
     .elements = ig_move_elements},
    {.name = "Transpose",
     .since = 1,
     .inputs = "t",
     .attrs = IG_ATTRS(IG_INTS("perm")),
     .flags = IG_OP_ANY_RANK,
     .shape = transpose_shape,
     .reference = transpose_reference,
     .elements = ig_move_elements},
    {.name = "DepthToSpace",
     .since = 1,
     .inputs = "t",
     .attrs = block_attrs,
     .variant = TO_SPACE,
     .shape = blocks_shape,
     .reference = blocks_reference},
    {.name = "SpaceToDepth",
     .since = 1,
     .inputs = "t",
     .attrs = block_attrs,
     .variant = TO_DEPTH,
     .shape = blocks_shape,
     .reference = blocks_reference},
    {.name = "Trilu",
     .since = 14,
     .inputs = "t l?",
     .attrs = IG_ATTRS(IG_INT("upper", 1)),
     .shape = trilu_shape,
     .reference = trilu_reference},
    {.name = "ReverseSequence",
     .since = 10,
     .inputs = "t l",
     .attrs = IG_ATTRS(IG_INT("batch_axis", 1), IG_INT("time_axis", 0)),
     .shape = reverse_sequence_shape,
     .reference = reverse_sequence_reference},
    {0},
};
