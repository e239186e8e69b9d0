/* The CPU's 8-bit tactics against the reference kernels. Scales are powers of two, so that no
 * rounding is left to chance and every code must match. */
#define _XOPEN_SOURCE 700

#include <math.h>
#include <stdlib.h>

#include "ops/fused/quantized.h"
#include "support/tactics.h"

static bool one_in(int64_t chances) {
    return random_between(1, chances) == 1;
}

/* ---- Operands ---- */

typedef enum spread {
    NEAR_ZERO_POINT, /* with a rare code anywhere, as calibrated activations are */
    ANYWHERE,
    AT_THE_ENDS,
    SPREADS
} spread;

static void fill_codes(ig_tensor *x, spread how, int zero_point) {
    uint8_t *codes = x->data;
    for (int64_t i = 0, count = ig_count(x); i < count; i++) {
        int64_t code = random_between(0, UINT8_MAX);
        if (how == AT_THE_ENDS) code = code % 2 * UINT8_MAX;
        if (how == NEAR_ZERO_POINT && !one_in(40)) code = zero_point + code / 2 - 64;
        codes[i] = (uint8_t)ig_min(ig_max(code, 0), UINT8_MAX);
    }
}

static void fill_weights(ig_tensor *w) {
    bool ends = one_in(3);
    int8_t *weights = w->data;
    for (int64_t i = 0, count = ig_count(w); i < count; i++)
        weights[i] = (int8_t)(ends ? INT8_MIN + UINT8_MAX * random_between(0, 1)
                                   : random_between(INT8_MIN, INT8_MAX));
}

static int random_zero_point(void) {
    static const int usual[] = {0, 0, 128, UINT8_MAX};
    return one_in(2) ? usual[random_between(0, 3)] : (int)random_between(0, UINT8_MAX);
}

/* Halves of steps, with the ends of 255 steps in each part that gets a coding of its own. */
static void fill_floats(ig_tensor *x, ig_dynamic dynamic) {
    float *values = x->data;
    int64_t length = dynamic == IG_DYNAMIC_ROWS ? x->dim[x->rank - 1] : ig_count(x);
    for (int64_t at = 0, count = ig_count(x); at < count; at += length) {
        int64_t low = -random_between(0, UINT8_MAX);
        float scale = ldexpf(1, (int)random_between(-2, 0));
        for (int64_t i = 0; i < length; i++)
            values[at + i] = scale * (float)random_between(2 * low, 2 * (low + UINT8_MAX)) / 2;
        values[at] = scale * (float)low;
        values[at + length - 1] = scale * (float)(length > 1 ? low + UINT8_MAX : UINT8_MAX);
    }
}

static void add_input(test_layer *layer, ig_dynamic dynamic, int rank, const int64_t *dims) {
    ig_set_int(layer->node, "dynamic", dynamic);
    if (dynamic != IG_STATIC) {
        fill_floats(layer_input(layer, IG_FLOAT32, rank, dims), dynamic);
        return;
    }
    int zero_point = random_zero_point();
    ig_set_int(layer->node, "x_zero_point", zero_point);
    ig_set_float(layer->node, "x_scale", 0.5F);
    fill_codes(layer_input(layer, IG_UINT8, rank, dims), (spread)random_between(0, SPREADS - 1),
               zero_point);
}

static void set_weight_coding(test_layer *layer, int64_t columns, bool has_zero_points) {
    float *scales = IG_NEW(&layer->arena, float, columns);
    int64_t *zero_points = IG_NEW(&layer->arena, int64_t, columns);
    for (int64_t i = 0; i < columns; i++) {
        scales[i] = ldexpf(1, (int)random_between(-1, 0));
        zero_points[i] = random_between(INT8_MIN, INT8_MAX);
    }
    ig_set_attr(
        layer->node,
        (ig_attr){.name = "w_scales", .kind = IG_ATTR_FLOATS, .floats = {scales, (size_t)columns}});
    if (has_zero_points) ig_set_ints(layer->node, "w_zero_points", zero_points, (size_t)columns);
}

/* ---- Epilogues ---- */

static int append(ig_program *p, ig_instruction step) {
    p->code[p->count] = step;
    return p->count++;
}

static int apply(ig_program *p, ig_opcode op, int a, float alpha, float beta) {
    return append(p, (ig_instruction){.op = op, .a = a, .alpha = alpha, .beta = beta});
}

static int quantize(ig_program *p, int a, float scale) {
    return apply(p, IG_P_QUANTIZE, a, scale, (float)random_zero_point());
}

static int dequantize(ig_program *p, int codes) {
    return apply(p, IG_P_DEQUANTIZE, codes, p->code[codes].alpha, p->code[codes].beta);
}

/* Rounds, maybe after a clamp and maybe with a table to follow. */
static int add_stage(ig_program *p, int value, float scale) {
    if (one_in(3))
        value = apply(p, IG_P_RELU, value, 0, 0);
    else if (one_in(3))
        value = apply(p, IG_P_CLIP, value, -20 * scale, 70 * scale);
    int codes = quantize(p, value, scale);
    if (!one_in(3)) return codes;
    return quantize(p, apply(p, IG_P_LEAKY_RELU, dequantize(p, codes), -0.25F, 0), scale);
}

static int add_extra(test_layer *layer, ig_program *p, int value, float scale, int rank,
                     const int64_t *dims) {
    bool vector = one_in(6), coded = !one_in(6);
    fill_codes(layer_input(layer, IG_UINT8, vector ? 1 : rank, vector ? dims + rank - 1 : dims),
               ANYWHERE, 0);
    int extra = apply(p, IG_P_INPUT, layer->node->in_count - IG_FIRST_EXTRA, 0, 0);
    if (coded) extra = apply(p, IG_P_DEQUANTIZE, extra, scale / 2, (float)random_zero_point());
    return append(p, (ig_instruction){.op = IG_P_ADD, .a = value, .b = extra});
}

/* Appends a bias and an epilogue, at random, for an output of this shape. */
static void add_ending(test_layer *layer, int64_t depth, int rank, const int64_t *dims) {
    if (one_in(3)) {
        layer_skip_input(layer);
    } else {
        ig_tensor *bias = layer_constant(layer, IG_FLOAT32, 1, &dims[rank - 1]);
        for (int64_t i = 0; i < dims[rank - 1]; i++)
            ig_put(bias, i, (double)random_between(-999, 999));
    }
    layer->per_element = true;
    layer->tolerance = 1e-9;
    if (one_in(3)) return;
    float scale = ldexpf(64, ilogb((double)depth) / 2);
    ig_program p = {1, {{.op = IG_P_INPUT}}};
    int value = one_in(3) ? add_extra(layer, &p, 0, scale, rank, dims) : 0;
    value = one_in(8) ? apply(&p, IG_P_RELU, value, 0, 0) : add_stage(&p, value, scale);
    if (p.code[value].op == IG_P_QUANTIZE && one_in(2)) {
        value = add_extra(layer, &p, dequantize(&p, value), scale, rank, dims);
        if (!one_in(6)) add_stage(&p, value, 2 * scale);
    }
    ig_set_program(layer->node, &p);
}

/* ---- Products ---- */

static void check_matmul(int64_t rows, int64_t depth, int64_t columns) {
    test_layer *layer = new_layer(ig_fused_op("QMatMul"));
    bool transposed = one_in(2);
    int64_t batch = rows < 20 && one_in(4) ? 2 : 1;
    add_input(layer, one_in(2) ? IG_STATIC : (ig_dynamic)random_between(0, IG_DYNAMIC_ROWS),
              LAYER_DIMS(batch, rows, depth));
    fill_weights(layer_constant(
        layer, IG_INT8, LAYER_DIMS(transposed ? columns : depth, transposed ? depth : columns)));
    ig_set_int(layer->node, "transB", transposed);
    set_weight_coding(layer, columns, depth < 64 && one_in(3));
    add_ending(layer, depth, LAYER_DIMS(batch, rows, columns));
    check_tactics(layer);
}

static void matmul_every_tile(void **state) {
    (void)state;
    for (int64_t rows = 1; rows <= 17; rows++)
        for (int64_t columns = 1; columns <= 140; columns += random_between(1, 15))
            check_matmul(rows, random_between(1, 140), columns);
}

static void matmul_in_blocks(void **state) {
    (void)state;
    static const int64_t shapes[][3] = {{1, 700, 1000}, {2, 1024, 200}, {50, 650, 260},
                                        {430, 9, 280},  {530, 130, 20}, {300, 90, 1}};
    for (size_t i = 0; i < IG_COUNT_OF(shapes); i++)
        check_matmul(shapes[i][0], shapes[i][1], shapes[i][2]);
}

/* Results that are far beyond the last code, and even beyond an int32, still saturate. */
static void tiny_output_scales(void **state) {
    (void)state;
    static const float scales[] = {0x1p-5F, 0x1p-20F, 0x1p-120F};
    for (size_t i = 0; i < IG_COUNT_OF(scales); i++) {
        test_layer *layer = new_layer(ig_fused_op("QMatMul"));
        add_input(layer, IG_STATIC, LAYER_DIMS(7, 50));
        fill_weights(layer_constant(layer, IG_INT8, LAYER_DIMS(50, 40)));
        set_weight_coding(layer, 40, false);
        ig_program p = {1, {{.op = IG_P_INPUT}}};
        quantize(&p, 0, scales[i]);
        ig_set_program(layer->node, &p);
        check_tactics(layer);
    }
}

/* Each row has one pair of codes among zero points, so that it is not crowded; the pairs lie on
 * either side of every limit that AVX2's 16-bit sums have. */
static void check_pairs(int zero_point, int first_code) {
    enum { DEPTH = 64, COLUMNS = 4 };
    test_layer *layer = new_layer(ig_fused_op("QMatMul"));
    uint8_t *codes = layer_input(layer, IG_UINT8, LAYER_DIMS(IG_CODES, DEPTH))->data;
    int8_t *weights = layer_constant(layer, IG_INT8, LAYER_DIMS(DEPTH, COLUMNS))->data;
    for (int i = 0; i < IG_CODES * DEPTH; i++) {
        int row = i / DEPTH, place = i % DEPTH - row * 2 % DEPTH;
        codes[i] = (uint8_t)(place == 0 ? first_code : place == 1 ? row : zero_point);
    }
    for (int i = 0; i < DEPTH * COLUMNS; i++)
        weights[i] = i % COLUMNS >> i / COLUMNS % 2 & 1 ? INT8_MAX : INT8_MIN;
    ig_set_int(layer->node, "x_zero_point", zero_point);
    set_weight_coding(layer, COLUMNS, false);
    layer->tolerance = 1e-9;
    check_tactics(layer);
}

static void no_pair_of_codes_saturates(void **state) {
    (void)state;
    static const int zero_points[] = {0, 65, 127, 128, 129, 191, UINT8_MAX};
    static const int codes[] = {0, 1, 63, 64, 128, 191, 192, UINT8_MAX};
    for (size_t i = 0; i < IG_COUNT_OF(zero_points); i++)
        for (size_t j = 0; j < IG_COUNT_OF(codes); j++) check_pairs(zero_points[i], codes[j]);
}

/* ---- Convolutions ---- */

typedef struct conv_case {
    int rank;
    int64_t images, groups, channels, filters; /* of one group */
    int64_t size[3], kernel[3], stride[3], dilation[3], pads[6];
    bool plain; /* static, with no zero points of weights */
} conv_case;

static void check_conv(conv_case c) {
    test_layer *layer = new_layer(ig_fused_op("QConv"));
    int64_t x[5] = {c.images}, y[5] = {c.images}, w[5] = {c.groups * c.filters, c.channels};
    int64_t depth = c.channels;
    for (int i = 0; i < c.rank; i++) {
        int64_t reach = (c.kernel[i] - 1) * c.dilation[i] + 1,
                pads = c.pads[i] + c.pads[c.rank + i];
        x[i + 1] = ig_max(c.size[i], reach - pads);
        y[i + 1] = (x[i + 1] + pads - reach) / c.stride[i] + 1;
        depth *= w[i + 2] = c.kernel[i];
    }
    x[c.rank + 1] = c.groups * c.channels;
    y[c.rank + 1] = w[0];
    add_input(layer, !c.plain && one_in(5) ? IG_DYNAMIC_TENSOR : IG_STATIC, c.rank + 2, x);
    fill_weights(layer_constant(layer, IG_INT8, c.rank + 2, w));
    ig_set_int(layer->node, "group", c.groups);
    ig_set_ints(layer->node, "strides", c.stride, (size_t)c.rank);
    ig_set_ints(layer->node, "dilations", c.dilation, (size_t)c.rank);
    ig_set_ints(layer->node, "pads", c.pads, 2 * (size_t)c.rank);
    set_weight_coding(layer, w[0], !c.plain && depth < 64 && one_in(3));
    add_ending(layer, depth, c.rank + 2, y);
    check_tactics(layer);
}

static conv_case random_window(int rank, int64_t largest) {
    conv_case c = {.rank = rank, .images = one_in(4) ? 2 : 1, .groups = 1};
    for (int i = 0; i < rank; i++) {
        c.size[i] = random_between(1, largest);
        c.kernel[i] = one_in(2) ? 3 : random_between(1, rank == 3 ? 2 : 5);
        c.stride[i] = one_in(2) ? 1 : random_between(1, 3);
        c.dilation[i] = one_in(4) ? random_between(2, 3) : 1;
        c.pads[i] = random_between(0, 2);
        c.pads[rank + i] = random_between(0, 2);
    }
    return c;
}

static void convolutions(void **state) {
    (void)state;
    for (int i = 0; i < 120; i++) {
        int rank = one_in(2) ? 2 : (int)random_between(1, 3);
        conv_case c = random_window(rank, rank == 3 ? 5 : 11);
        c.groups = one_in(3) ? random_between(2, 3) : 1;
        c.channels = one_in(4) ? 32 : random_between(1, one_in(2) ? 4 : 40);
        c.filters = random_between(1, 40);
        check_conv(c);
    }
    for (int64_t stride = 1; stride <= 2; stride++)
        for (int64_t groups = 1; groups <= 2; groups++)
            check_conv((conv_case){
                2, 2, groups, 24, 70, {9, 13}, {1, 1}, {stride, stride}, {1, 1}, .plain = false});
}

static void depthwise_convolutions(void **state) {
    (void)state;
    for (int i = 0; i < 100; i++) {
        conv_case c = random_window(one_in(5) ? 1 : 2, 12);
        if (one_in(4)) c.size[c.rank - 1] = random_between(30, 80);
        c.groups = random_between(1, 80);
        c.channels = c.filters = 1;
        check_conv(c);
    }
}

static void winograd_convolutions(void **state) {
    (void)state;
    for (int i = 0; i < 30; i++) {
        conv_case c = random_window(2, i < 2 ? 1 : 11);
        if (i < 2) c.size[0] = c.size[1] = 26;
        for (int axis = 0; axis < 2; axis++) {
            c.kernel[axis] = 3;
            c.stride[axis] = c.dilation[axis] = 1;
        }
        c.channels = one_in(2) ? 32 : 16;
        c.filters = random_between(1, i < 2 ? 20 : 80);
        c.plain = true;
        check_conv(c);
    }
}

/* Every product is the same, so the sums are as large as they can be. */
static void check_largest_sums(int64_t channels, int64_t groups, int code, int weight) {
    test_layer *layer = new_layer(ig_fused_op("QConv"));
    int64_t filters = groups * (groups == 1 ? 3 : 1);
    fill_random(layer_input(layer, IG_UINT8, LAYER_DIMS(1, 6, 6, channels)), code, code);
    fill_random(layer_constant(layer, IG_INT8, LAYER_DIMS(filters, channels / groups, 3, 3)),
                weight, weight);
    ig_set_int(layer->node, "group", groups);
    ig_set_ints(layer->node, "pads", (int64_t[]){1, 1, 1, 1}, 4);
    ig_set_int(layer->node, "x_zero_point", UINT8_MAX - code);
    set_weight_coding(layer, filters, false);
    layer->tolerance = 1e-9;
    check_tactics(layer);
}

/* 112 channels are the most whose sums Winograd's tactic can recover whatever the weights. */
static void largest_sums(void **state) {
    (void)state;
    static const int64_t channels[] = {32, 96, 112, 128, 1024};
    for (size_t i = 0; i < IG_COUNT_OF(channels); i++) {
        for (int kind = 0; kind < 4; kind++) {
            int code = kind & 1 ? UINT8_MAX : 0, weight = kind & 2 ? INT8_MAX : INT8_MIN;
            check_largest_sums(channels[i], 1, code, weight);
            if (i == 0) check_largest_sums(channels[i], channels[i], code, weight);
        }
    }
}

/* ---- Between layers ---- */

static void tables_and_rounding(void **state) {
    (void)state;
    for (int i = 0; i < 30; i++) {
        test_layer *layer = new_layer(ig_fused_op("Elementwise"));
        ig_dtype from = i % 2 ? IG_UINT8 : IG_FLOAT32;
        ig_tensor *x =
            layer_input(layer, from, LAYER_DIMS(random_between(1, 150), random_between(1, 150)));
        ig_program p = {1, {{.op = IG_P_INPUT}}};
        if (from == IG_UINT8) {
            fill_codes(x, ANYWHERE, 0);
            add_stage(&p, apply(&p, IG_P_DEQUANTIZE, 0, 0.75F, (float)random_zero_point()), 1);
        } else {
            static const double odd[] = {NAN, INFINITY, -INFINITY, 1e30, -1e30, 0.15, -0.45};
            fill_random(x, -40, 40);
            for (size_t k = 0; k < IG_COUNT_OF(odd); k++)
                ig_put(x, random_between(0, ig_count(x) - 1), odd[k]);
            quantize(&p, 0, 0.3F);
        }
        ig_set_program(layer->node, &p);
        ig_set_int(layer->node, "to", IG_UINT8);
        check_tactics(layer);
    }
}

static void max_pools(void **state) {
    (void)state;
    for (int i = 0; i < 60; i++) {
        test_layer *layer = new_layer(ig_fused_op("MaxPool"));
        conv_case c = random_window(one_in(4) ? 1 : 2, 9);
        int64_t dims[4] = {c.images, c.size[0] + 12, c.size[1] + 12};
        dims[c.rank + 1] = random_between(1, 80);
        fill_codes(layer_input(layer, IG_UINT8, c.rank + 2, dims), ANYWHERE, 0);
        for (int k = 0; k < 2 * c.rank; k++) c.pads[k] %= c.kernel[k % c.rank];
        ig_set_ints(layer->node, "kernel_shape", c.kernel, (size_t)c.rank);
        ig_set_ints(layer->node, "strides", c.stride, (size_t)c.rank);
        ig_set_ints(layer->node, "dilations", c.dilation, (size_t)c.rank);
        ig_set_ints(layer->node, "pads", c.pads, 2 * (size_t)c.rank);
        ig_set_int(layer->node, "ceil_mode", one_in(2));
        check_tactics(layer);
    }
}

static void nearest_resizes(void **state) {
    (void)state;
    for (int i = 0; i < 40; i++) {
        test_layer *layer = new_layer(ig_onnx_op("Resize"));
        int rank = (int)random_between(1, 4);
        int64_t dims[4], sizes[4];
        random_dims(rank, dims, 3000);
        for (int k = 0; k < rank; k++) sizes[k] = one_in(2) ? dims[k] : random_between(1, 12);
        fill_codes(layer_input(layer, IG_UINT8, rank, dims), ANYWHERE, 0);
        layer_skip_input(layer);
        layer_skip_input(layer);
        layer_ints(layer, rank, sizes);
        check_tactics(layer);
    }
}

static void every_tactic_was_checked(void **state) {
    (void)state;
    assert_all_tactics_checked(ig_fused_op("QConv"));
    assert_all_tactics_checked(ig_fused_op("QMatMul"));
}

/* On a CPU with a dot product instruction, this is the only test of the other way. */
static void without_dot_products(void **state) {
    putenv("INGOT_DOT_PRODUCT=0"); /* Windows has no setenv */
    matmul_every_tile(state);
    no_pair_of_codes_saturates(state);
    largest_sums(state);
    putenv("INGOT_DOT_PRODUCT=1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matmul_every_tile),
        cmocka_unit_test(matmul_in_blocks),
        cmocka_unit_test(tiny_output_scales),
        cmocka_unit_test(no_pair_of_codes_saturates),
        cmocka_unit_test(convolutions),
        cmocka_unit_test(depthwise_convolutions),
        cmocka_unit_test(winograd_convolutions),
        cmocka_unit_test(largest_sums),
        cmocka_unit_test(without_dot_products),
        cmocka_unit_test(tables_and_rounding),
        cmocka_unit_test(max_pools),
        cmocka_unit_test(nearest_resizes),
        cmocka_unit_test(every_tactic_was_checked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
