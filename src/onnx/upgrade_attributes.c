/* Old opsets: attributes that became inputs, went away, or changed their type or default. */
#include "onnx/upgrade.h"

#include <math.h>
#include <string.h>

static void ints_to_input(ig_upgrade *u, const char *name, int index, bool required) {
    ig_attr attr = ig_take_attr(u, name, IG_ATTR_INTS);
    if (attr.ints.count || (attr.name && required))
        ig_set_input(u->node, index, ig_add_ints(u->g, attr.ints.items, (int)attr.ints.count));
    else if (required && !u->problem && !ig_input(u->node, index))
        u->problem = ig_format(u->g->arena, "attribute '%s' is missing", name);
}

static void float_to_input(ig_upgrade *u, const char *name, int index) {
    ig_attr attr = ig_take_attr(u, name, IG_ATTR_FLOAT);
    if (attr.name) ig_set_input(u->node, index, ig_emit_number(u, attr.f, ig_input(u->node, 0)));
}

static void default_int(ig_upgrade *u, const char *name, int64_t value) {
    if (!ig_find_attr(u->node, name)) ig_set_int(u->node, name, value);
}

static void optional_axes(ig_upgrade *u) {
    ints_to_input(u, "axes", 1, false);
}

static void unsqueeze(ig_upgrade *u) {
    ints_to_input(u, "axes", 1, true);
}

static void reshape(ig_upgrade *u) {
    ints_to_input(u, "shape", 1, true);
}

static void slice(ig_upgrade *u) {
    ints_to_input(u, "starts", 1, true);
    ints_to_input(u, "ends", 2, true);
    ints_to_input(u, "axes", 3, false);
}

static void pad(ig_upgrade *u) {
    ints_to_input(u, ig_find_attr(u->node, "paddings") ? "paddings" : "pads", 1, true);
    float value = ig_take_float(u, "value", 0);
    if (value != 0) ig_set_input(u->node, 2, ig_emit_number(u, value, ig_input(u->node, 0)));
}

static void clip(ig_upgrade *u) {
    float_to_input(u, "min", 1);
    float_to_input(u, "max", 2);
}

static void split(ig_upgrade *u) {
    /* The first version's sizes, as an input, had the type of the data. */
    ig_value *sizes = ig_input(u->node, 1);
    if (u->opset < 2 && sizes) ig_set_input(u->node, 1, ig_emit_int64(u, sizes));
    if (u->opset < 13) ints_to_input(u, "split", 1, false);
    if (!ig_input(u->node, 1)) default_int(u, "num_outputs", u->node->out_count);
}

static void top_k(ig_upgrade *u) {
    ig_attr k = ig_take_attr(u, "k", IG_ATTR_INT);
    if (k.name) ig_set_input(u->node, 1, ig_emit_index(u, k.i));
}

static void dft(ig_upgrade *u) {
    ig_tensor *axis = ig_new_tensor(u->g->arena, IG_INT64, 0, NULL);
    ig_put_int(axis, 0, ig_take_int(u, "axis", 1));
    ig_set_input(u->node, 2, ig_add_constant(u->g, NULL, axis));
}

static void concat(ig_upgrade *u) {
    default_int(u, "axis", 1);
}

static void gemm(ig_upgrade *u) {
    ig_remove_attr(u->node, "broadcast");
}

static void recurrent(ig_upgrade *u) {
    ig_remove_attr(u->node, "output_sequence");
}

static void selu(ig_upgrade *u) {
    ig_set_float(u->node, "alpha", ig_take_float(u, "alpha", 1.6732F));
    ig_set_float(u->node, "gamma", ig_take_float(u, "gamma", 1.0507F));
}

static void hamming_window(ig_upgrade *u) {
    ig_set_float(u->node, "alpha", 25.0F / 46);
    ig_set_float(u->node, "beta", 21.0F / 46);
}

static void lp_pool(ig_upgrade *u) {
    float p = ig_take_float(u, "p", 2);
    if (p >= 1 && p <= (float)INT16_MAX && p == floorf(p))
        ig_set_int(u->node, "p", (int64_t)p);
    else
        u->problem = ig_format(u->g->arena, "p is %g, expected a positive whole number", p);
}

static void cast(ig_upgrade *u) {
    static const char *const names[] = {"UNDEFINED", "FLOAT",  "UINT8",  "INT8",   "UINT16",
                                        "INT16",     "INT32",  "INT64",  "STRING", "BOOL",
                                        "FLOAT16",   "DOUBLE", "UINT32", "UINT64"};
    const ig_attr *to = ig_find_attr(u->node, "to");
    if (!to || to->kind != IG_ATTR_STRING) return;
    for (size_t dtype = 1; dtype < IG_COUNT_OF(names); dtype++) {
        if (strcmp(to->s, names[dtype]) != 0) continue;
        ig_set_int(u->node, "to", (int64_t)dtype);
        return;
    }
    u->problem = ig_format(u->g->arena, "'%s' is not an element type", to->s);
}

static void roi_align(ig_upgrade *u) {
    if (!ig_find_attr(u->node, "coordinate_transformation_mode"))
        ig_set_string(u->node, "coordinate_transformation_mode", "output_half_pixel");
}

static void grid_sample(ig_upgrade *u) {
    ig_attr mode = ig_take_attr(u, "mode", IG_ATTR_STRING);
    if (!mode.name) return;
    if (!strcmp(mode.s, "bilinear")) mode.s = "linear";
    if (!strcmp(mode.s, "bicubic")) mode.s = "cubic";
    ig_set_attr(u->node, mode);
}

const ig_upgrade_rule ig_attribute_upgrades[] = {
    {"Cast", 6, cast, NULL},
    {"Clip", 11, clip, NULL},
    {"Concat", 4, concat, NULL},
    {"DFT", 20, dft, NULL},
    {"Gemm", 7, gemm, NULL},
    {"GlobalLpPool", 2, lp_pool, NULL},
    {"GridSample", 20, grid_sample, NULL},
    {"GRU", 7, recurrent, NULL},
    {"HammingWindow", 29, hamming_window, NULL},
    {"LpPool", 2, lp_pool, NULL},
    {"LSTM", 7, recurrent, NULL},
    {"Pad", 11, pad, NULL},
    {"ReduceL1", 18, optional_axes, NULL},
    {"ReduceL2", 18, optional_axes, NULL},
    {"ReduceLogSum", 18, optional_axes, NULL},
    {"ReduceLogSumExp", 18, optional_axes, NULL},
    {"ReduceMax", 18, optional_axes, NULL},
    {"ReduceMean", 18, optional_axes, NULL},
    {"ReduceMin", 18, optional_axes, NULL},
    {"ReduceProd", 18, optional_axes, NULL},
    {"ReduceSum", 13, optional_axes, NULL},
    {"ReduceSumSquare", 18, optional_axes, NULL},
    {"Reshape", 5, reshape, NULL},
    {"RNN", 7, recurrent, NULL},
    {"RoiAlign", 16, roi_align, NULL},
    {"Selu", 6, selu, NULL},
    {"Slice", 10, slice, NULL},
    {"Split", 18, split, NULL},
    {"Squeeze", 13, optional_axes, NULL},
    {"TopK", 10, top_k, NULL},
    {"Unsqueeze", 13, unsqueeze, NULL},
    {0},
};
