/* Col2Im: adds each window's block of values back into the image that it was cut from. */
#include "ops/checks.h"
#include "ops/nn/numbers.h"
#include "ops/nn/window.h"
#include "ops/tensor/rules.h"

enum { COLUMNS, IMAGE_SHAPE, BLOCK_SHAPE };

static ig_status col2im_shape(const ig_shape_call *s) {
    const ig_dim *x = s->in[COLUMNS]->type.dim;
    ig_type *y = &s->out[0].type;
    ig_dim block[IG_MAX_SPATIAL], windows[IG_MAX_SPATIAL];
    int rank, block_rank;
    IG_TRY(ig_expect_rank(s->in[COLUMNS], "the input", 3, 3));
    IG_TRY(ig_read_elements(s->in[IMAGE_SHAPE], "input image_shape", y->dim + 2, IG_MAX_SPATIAL,
                            &rank));
    IG_TRY(ig_read_elements(s->in[BLOCK_SHAPE], "input block_shape", block, IG_MAX_SPATIAL,
                            &block_rank));
    if (rank < 0 || block_rank < 0) return IG_OK;
    if (rank != block_rank)
        return IG_INVALID("image_shape has %d elements, but block_shape has %d", rank, block_rank);
    IG_TRY(ig_window_shape(s->node, rank, y->dim + 2, block, windows));
    ig_dim count = x[2], taps = ig_dim_product(block, rank);
    IG_TRY(ig_expect_dim(&count, ig_dim_product(windows, rank),
                         "the number of blocks in the input and in the image"));
    y->rank = rank + 2;
    y->dim[0] = x[0];
    y->dim[1] = IG_DIM_UNKNOWN;
    if (!ig_dim_is_const(taps)) return IG_OK;
    return ig_divide_evenly(x[1], taps.value, "the second dimension of the input", &y->dim[1]);
}

static ig_status window_of(const ig_call *c, ig_window *w) {
    int rank = c->out[0]->rank - 2;
    const int64_t *image = c->out[0]->dim + 2, *block = c->in[BLOCK_SHAPE]->data;
    ig_dim image_dims[IG_MAX_SPATIAL], block_dims[IG_MAX_SPATIAL], counts[IG_MAX_SPATIAL];
    int64_t windows[IG_MAX_SPATIAL];
    for (int i = 0; i < rank; i++) {
        image_dims[i] = ig_dim_of(image[i]);
        block_dims[i] = ig_dim_of(block[i]);
    }
    IG_TRY(ig_window_shape(c->node, rank, image_dims, block_dims, counts));
    for (int i = 0; i < rank; i++) windows[i] = counts[i].value;
    *w = ig_window_of(c->node, rank, image, windows, block);
    return IG_OK;
}

static ig_status col2im_reference(const ig_call *c) {
    ig_tensor x = ig_real_parts(c->in[COLUMNS]), y = ig_real_parts(c->out[0]);
    ig_zero_tensor(&y);
    if (!ig_count(&y) || !ig_count(&x)) return IG_OK;
    ig_window w;
    IG_TRY(window_of(c, &w));
    int64_t taps = ig_window_taps(&w), blocks = c->in[COLUMNS]->dim[2];
    int64_t planes = ig_count_between(c->out[0], 0, 2), pixels = ig_count_from(c->out[0], 2);
    int64_t parts = ig_count(&y) / (planes * pixels), *targets = IG_NEW(c->scratch, int64_t, taps);
    ig_number *sums = IG_NEW(c->scratch, ig_number, ig_count(&y));
    bool integer = ig_is_integer(y.dtype);
    for (int64_t block = 0; block < blocks; block++) {
        ig_window_sources(&w, false, block, targets);
        for (int64_t plane = 0; plane < planes; plane++) {
            for (int64_t tap = 0; tap < taps; tap++) {
                if (targets[tap] < 0) continue;
                int64_t from = ((plane * taps + tap) * blocks + block) * parts;
                ig_number *sum = sums + (plane * pixels + targets[tap]) * parts;
                for (int64_t i = 0; i < parts; i++)
                    sum[i] = ig_add_numbers(integer, sum[i], ig_get_number(&x, from + i));
            }
        }
    }
    for (int64_t i = 0, count = ig_count(&y); i < count; i++) ig_put_number(&y, i, sums[i]);
    return IG_OK;
}

const ig_op ig_col2im_ops[] = {
    {.name = "Col2Im",
     .since = 18,
     .inputs = "T l l",
     .T = IG_NUMBERS | IG_COMPLEXES | IG_ONLY(IG_BOOL),
     .attrs = IG_ATTRS(IG_INTS("dilations"), IG_INTS("pads"), IG_INTS("strides")),
     .value_inputs = IG_INPUT(IMAGE_SHAPE) | IG_INPUT(BLOCK_SHAPE),
     .shape = col2im_shape,
     .reference = col2im_reference},
    {0},
};
