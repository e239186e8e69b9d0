/* Pad and CenterCropPad. */
#include "ops/tensor/copy.h"
#include "ops/tensor/rules.h"
#include "ops/tensor/slice.h"

enum { DATA, PADS, VALUE, AXES };

enum { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_WRAP };
static const char *const pad_modes[] = {"constant", "edge", "reflect", "wrap", NULL};

/* The input's surviving box is copied first. Then each axis in turn, from the last, grows to its
 * full size by copying from what is already in the output, which takes care of the corners. */
typedef struct padding {
    ig_tensor *output;
    int mode;
    const ig_tensor *value;
    int64_t strides[IG_MAX_RANK];
    int64_t first[IG_MAX_RANK], count[IG_MAX_RANK]; /* the box of the output that is written */
} padding;

/* Writes `count` positions of `axis`, from `to` on, across the box. They repeat the positions from
 * `from` on, `step` apart, or else the constant. */
static void write_border(const padding *p, int axis, int64_t to, int64_t count, int64_t from,
                         int64_t step) {
    bool constant = p->mode == PAD_CONSTANT;
    ig_block block = {0};
    for (int i = 0; i < p->output->rank; i++) {
        int64_t stride = p->strides[i], source = constant ? 0 : stride;
        block.to_start += (i == axis ? to : p->first[i]) * stride;
        block.from_start += (i == axis ? from : p->first[i]) * source;
        ig_block_add(&block, i == axis ? count : p->count[i], stride,
                     i == axis ? step * source : source);
    }
    ig_copy_block(p->output, constant ? p->value : p->output, &block);
}

static void grow_axis(padding *p, int axis) {
    int64_t size = p->output->dim[axis], kept = p->count[axis];
    int64_t low = p->first[axis], high = low + kept;
    int mode = p->mode == PAD_CONSTANT || kept == 1 ? PAD_EDGE : p->mode;
    /* A border wider than the data is written a period at a time. */
    int64_t period = mode == PAD_WRAP ? kept : mode == PAD_REFLECT ? kept - 1 : size;
    int64_t step = mode == PAD_WRAP ? 1 : mode == PAD_REFLECT ? -1 : 0;
    while (low > 0) {
        int64_t count = ig_min(period, low);
        int64_t from = mode == PAD_WRAP ? low + kept - count : low - step * count;
        low -= count;
        write_border(p, axis, low, count, from, step);
    }
    while (high < size) {
        int64_t count = ig_min(period, size - high);
        write_border(p, axis, high, count, mode == PAD_WRAP ? high - kept : high - 1 + step, step);
        high += count;
    }
    p->first[axis] = 0;
    p->count[axis] = size;
}

/* A `value` of NULL is zero. */
static ig_status pad(const ig_call *c, const ig_pad_amounts *amounts, int mode,
                     const ig_tensor *value) {
    const ig_tensor *input = c->in[DATA];
    padding p = {.output = c->out[0], .mode = mode, .value = value};
    if (!ig_count(p.output)) return IG_OK;
    if (!value) {
        ig_tensor *zero = ig_new_tensor(c->scratch, input->dtype, 0, NULL);
        ig_zero_tensor(zero);
        p.value = zero;
    }
    int64_t input_strides[IG_MAX_RANK];
    ig_strides(input, input_strides);
    ig_strides(p.output, p.strides);
    ig_block kept = {0};
    for (int i = 0; i < input->rank; i++) {
        int64_t cropped = -ig_min(amounts->before[i], 0);
        p.first[i] = ig_max(amounts->before[i], 0);
        p.count[i] = input->dim[i] - cropped + ig_min(amounts->after[i], 0);
        if (p.count[i] <= 0) {
            if (mode != PAD_CONSTANT)
                return IG_INVALID("mode '%s' has nothing to repeat: axis %d is empty",
                                  pad_modes[mode], i);
            ig_fill(p.output, p.value, 0);
            return IG_OK;
        }
        kept.to_start += p.first[i] * p.strides[i];
        kept.from_start += cropped * input_strides[i];
        ig_block_add(&kept, p.count[i], p.strides[i], input_strides[i]);
    }
    ig_copy_block(p.output, input, &kept);
    for (int i = input->rank - 1; i >= 0; i--) grow_axis(&p, i);
    return IG_OK;
}

static ig_status expect_amount(ig_dim amount) {
    if (!ig_dim_is_const(amount)) return IG_OK;
    if (amount.value >= -IG_MAX_ELEMENTS && amount.value <= IG_MAX_ELEMENTS) return IG_OK;
    return IG_INVALID("a pad of %" PRId64 " is larger than any tensor", amount.value);
}

static ig_status pad_shape(const ig_shape_call *s) {
    ig_type *output = &s->out[0].type;
    *output = s->in[DATA]->type;
    IG_TRY(ig_check_choice(s->node, "mode", pad_modes));
    /* Exporters write an empty tensor for a value that is left out. */
    if (s->in[VALUE] && !ig_dim_is(ig_type_count(&s->in[VALUE]->type), 0))
        IG_TRY(ig_expect_count(s->in[VALUE], "input constant_value", 1));
    ig_axis_list axes = ig_leading_axes(output->rank);
    if (s->in[AXES]) IG_TRY(ig_read_axis_list(s->in[AXES], output->rank, &axes));
    ig_dim_list pads;
    IG_TRY(ig_read_elements(s->in[PADS], "input pads", pads.items, 2 * IG_MAX_RANK, &pads.count));
    if (axes.count < 0 || pads.count < 0) {
        ig_set_unknown_dims(output, output->rank);
        return IG_OK;
    }
    IG_TRY(ig_expect_count(s->in[PADS], "input pads", 2 * axes.count));
    for (int i = 0; i < pads.count; i++) IG_TRY(expect_amount(pads.items[i]));
    for (int i = 0; i < axes.count; i++) {
        ig_dim *size = &output->dim[axes.items[i]];
        *size = ig_dim_add(*size, ig_dim_add(pads.items[i], pads.items[axes.count + i]));
        IG_TRY(ig_expect_size(*size, "a padded dimension"));
    }
    return IG_OK;
}

ig_pad_amounts ig_pad_of(const ig_tensor *const *in) {
    ig_pad_amounts amounts = {0};
    int count = (int)ig_count(in[PADS]) / 2;
    for (int i = 0; i < count; i++) {
        int axis = in[AXES] ? ig_axis(ig_get_int(in[AXES], i), in[DATA]->rank) : i;
        amounts.before[axis] = ig_get_int(in[PADS], i);
        amounts.after[axis] = ig_get_int(in[PADS], count + i);
    }
    return amounts;
}

static ig_status pad_reference(const ig_call *c) {
    int mode = ig_attr_choice(c->node, "mode", pad_modes);
    ig_pad_amounts amounts = ig_pad_of(c->in);
    return pad(c, &amounts, mode, c->in[VALUE] && ig_count(c->in[VALUE]) ? c->in[VALUE] : NULL);
}

static ig_status center_crop_pad_shape(const ig_shape_call *s) {
    ig_type *output = &s->out[0].type;
    *output = s->in[DATA]->type;
    ig_axis_list axes = ig_leading_axes(output->rank);
    if (ig_find_attr(s->node, "axes"))
        IG_TRY(ig_resolve_axis_list(ig_attr_ints(s->node, "axes"), output->rank, &axes));
    ig_dim_list sizes;
    IG_TRY(ig_expect_count(s->in[1], "input shape", axes.count));
    IG_TRY(ig_read_dim_list(s->in[1], "input shape", &sizes));
    for (int i = 0; i < axes.count; i++) {
        output->dim[axes.items[i]] = sizes.count < 0 ? IG_DIM_UNKNOWN : sizes.items[i];
        IG_TRY(ig_expect_size(output->dim[axes.items[i]], "an entry of shape"));
    }
    return IG_OK;
}

static ig_status center_crop_pad_reference(const ig_call *c) {
    ig_pad_amounts amounts = {0};
    for (int i = 0; i < c->in[DATA]->rank; i++) {
        int64_t growth = c->out[0]->dim[i] - c->in[DATA]->dim[i];
        amounts.before[i] = growth / 2;
        amounts.after[i] = growth - growth / 2;
    }
    return pad(c, &amounts, PAD_CONSTANT, NULL);
}

const ig_op ig_pad_ops[] = {
    {.name = "Pad",
     .since = 1,
     .inputs = "T l T? i?",
     .T = IG_ALL_TYPES,
     .attrs = IG_ATTRS(IG_TEXT("mode", "constant")),
     .value_inputs = IG_INPUT(PADS) | IG_INPUT(AXES),
     .shape = pad_shape,
     .reference = pad_reference},
    {.name = "CenterCropPad",
     .since = 18,
     .inputs = "t i",
     .attrs = IG_ATTRS(IG_INTS("axes")),
     .value_inputs = IG_INPUT(1),
     .shape = center_crop_pad_shape,
     .reference = center_crop_pad_reference},
    {0},
};
