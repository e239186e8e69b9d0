/* The CPU's MatMul, Conv and ConvTranspose against the reference kernels. */
#include <math.h>

#include "support/tactics.h"

enum { EPILOGUE_KINDS = 9 };

static bool one_in(int64_t chances) {
    return random_between(1, chances) == 1;
}

static ig_tensor *add_operand(test_layer *layer, bool constant, int rank, const int64_t *dims) {
    return (constant ? layer_constant : layer_input)(layer, IG_FLOAT32, rank, dims);
}

/* Appends a bias and an epilogue, at random, for an output of this shape. */
static void add_ending(test_layer *layer, int rank, const int64_t *dims) {
    static const ig_program programs[EPILOGUE_KINDS] = {
        {0},
        {2, {{.op = IG_P_INPUT}, {.op = IG_P_RELU}}},
        {2, {{.op = IG_P_INPUT}, {.op = IG_P_SWISH, .alpha = 1}}},
        {3, {{.op = IG_P_INPUT}, {.op = IG_P_INPUT, .a = 1}, {.op = IG_P_ADD, .b = 1}}},
        {4,
         {{.op = IG_P_INPUT},
          {.op = IG_P_INPUT, .a = 1},
          {.op = IG_P_ADD, .b = 1},
          {.op = IG_P_CLIP, .a = 2, .alpha = -4, .beta = 60}}},
        {4,
         {{.op = IG_P_INPUT},
          {.op = IG_P_INPUT, .a = 1},
          {.op = IG_P_RELU},
          {.op = IG_P_ADD, .a = 2, .b = 1}}},
        {4,
         {{.op = IG_P_INPUT},
          {.op = IG_P_INPUT, .a = 1},
          {.op = IG_P_MUL, .b = 1},
          {.op = IG_P_SUB, .a = 2, .b = 1}}},
        {3, {{.op = IG_P_INPUT}, {.op = IG_P_INPUT, .a = 1}, {.op = IG_P_PRELU, .b = 1}}},
        {6,
         {{.op = IG_P_INPUT},
          {.op = IG_P_INPUT, .a = 1},
          {.op = IG_P_RELU},
          {.op = IG_P_CONST, .alpha = -1.5F},
          {.op = IG_P_MUL, .a = 3, .b = 2},
          {.op = IG_P_ADD, .a = 4, .b = 1}}},
    };
    const ig_program *program = &programs[random_between(0, EPILOGUE_KINDS - 1)];
    if (one_in(3))
        layer_skip_input(layer);
    else
        add_operand(layer, one_in(2), 1, &dims[rank - 1]);
    if (program->count > 2) {
        if (one_in(3))
            layer_constant(layer, IG_FLOAT32, 1, &dims[rank - 1]);
        else
            layer_input(layer, IG_FLOAT32, rank, dims);
    }
    if (program->count) ig_set_program(layer->node, program);
}

/* The batch axes are [2, 3], of which each operand has those that its bits name. */
static void check_matmul(int64_t rows, int64_t depth, int64_t columns, int a_axes, int b_axes) {
    test_layer *layer = new_layer(ig_fused_op("MatMul"));
    bool transposed = one_in(2);
    int axes = a_axes | b_axes;
    int64_t a[] = {a_axes & 2 ? 2 : 1, a_axes & 1 ? 3 : 1, rows, depth};
    int64_t b[] = {b_axes & 2 ? 2 : 1, b_axes & 1 ? 3 : 1, transposed ? columns : depth,
                   transposed ? depth : columns};
    layer_input(layer, IG_FLOAT32, 4, a);
    add_operand(layer, !one_in(4), b_axes ? 4 : 2, b_axes ? b : b + 2);
    ig_set_int(layer->node, "transB", transposed);
    add_ending(layer, LAYER_DIMS(axes & 2 ? 2 : 1, axes & 1 ? 3 : 1, rows, columns));
    check_tactics(layer);
}

static void matmul_every_tile(void **state) {
    (void)state;
    for (int64_t rows = 1; rows <= 13; rows++)
        for (int64_t columns = 1; columns <= 90; columns += random_between(1, 7))
            check_matmul(rows, random_between(1, 21), columns, 0, 0);
}

static void matmul_in_blocks(void **state) {
    (void)state;
    static const int64_t shapes[][3] = {{1, 700, 1000},  {1, 33, 137},   {2, 1100, 300},
                                        {7, 1300, 70},   {50, 650, 130}, {430, 9, 280},
                                        {230, 330, 110}, {300, 90, 1},   {13, 4200, 24}};
    for (size_t i = 0; i < IG_COUNT_OF(shapes); i++)
        check_matmul(shapes[i][0], shapes[i][1], shapes[i][2], 0, 0);
}

static void matmul_paired_terms(void **state) {
    (void)state;
    for (int64_t rows = 1; rows <= 12; rows++)
        check_matmul(rows, 4 * random_between(16, 140), random_between(64, 140), 0, 0);
    check_matmul(220, 264, 128, 0, 0);
}

typedef struct operands {
    test_layer *layer;
    float *a, *b;
} operands;

enum { ROWS = 6, DEPTH = 128, COLUMNS = 128 };

/* Positive operands, so that no sum cancels and each result can be judged by its own size. */
static operands positive_operands(void) {
    test_layer *layer = new_layer(ig_fused_op("MatMul"));
    ig_tensor *a = layer_input(layer, IG_FLOAT32, LAYER_DIMS(ROWS, DEPTH));
    ig_tensor *b = layer_constant(layer, IG_FLOAT32, LAYER_DIMS(DEPTH, COLUMNS));
    fill_random(a, 1, 2);
    fill_random(b, 1, 2);
    layer->per_element = true;
    return (operands){layer, a->data, b->data};
}

/* Paired terms add an a to a b, which must not drown either of them. */
static void matmul_of_unequal_scales(void **state) {
    (void)state;
    static const float row_scales[ROWS] = {1, 0, 1e-22F, 1e20F, 300, -1};
    operands o = positive_operands();
    for (int k = 0; k < DEPTH; k++) {
        float scale = ldexpf(1, (int)random_between(-20, 20));
        for (int i = 0; i < ROWS; i++) o.a[i * DEPTH + k] *= row_scales[i] / scale;
        for (int j = 0; j < COLUMNS; j++) o.b[k * COLUMNS + j] *= scale * (j % 3 ? 1e-6F : 1e9F);
    }
    check_tactics(o.layer);
}

static void matmul_by_a_band_keeps_small_results(void **state) {
    (void)state;
    operands o = positive_operands();
    for (int k = 0; k < DEPTH; k++) {
        for (int i = 0; i < ROWS; i++) o.a[i * DEPTH + k] *= k < 8 ? 1e9F : 1;
        for (int j = 0; j < COLUMNS; j++) o.b[k * COLUMNS + j] *= j >= k && j < k + 3;
    }
    check_tactics(o.layer);
}

/* Rows 1 and 4 have outliers, which every third column ignores or all but ignores. */
static void matmul_keeps_outliers_from_other_columns(void **state) {
    (void)state;
    static const int positions[] = {4, 7, 13, 90};
    for (size_t count = 1; count <= IG_COUNT_OF(positions); count++) {
        operands o = positive_operands();
        for (size_t i = 0; i < count; i++) {
            o.a[DEPTH + positions[i]] = 1e7F;
            o.a[4 * DEPTH + positions[i]] = 1e13F;
            for (int j = 0; j < COLUMNS; j += 3) o.b[positions[i] * COLUMNS + j] = j % 2 * 1e-12F;
        }
        check_tactics(o.layer);
    }
}

static void matmul_keeps_infinity(void **state) {
    (void)state;
    operands o = positive_operands();
    for (int row = 0; row < 4; row++) o.a[row * DEPTH + 8 + row] = row % 2 ? INFINITY : -INFINITY;
    check_tactics(o.layer);
}

static void matmul_keeps_nan_to_its_row_and_column(void **state) {
    (void)state;
    operands o = positive_operands();
    o.a[2 * DEPTH + 4] = NAN;
    o.b[8 * COLUMNS + 3] = NAN;
    o.b[9 * COLUMNS + 70] = INFINITY;
    check_tactics(o.layer);
}

static void matmul_broadcasts_batches(void **state) {
    (void)state;
    for (int i = 0; i < 48; i++)
        check_matmul(random_between(1, 30), random_between(1, 40), random_between(1, 50), i % 4,
                     i / 4 % 4);
    assert_all_tactics_checked(ig_fused_op("MatMul"));
}

static void relu_lets_nan_through(void **state) {
    (void)state;
    test_layer *layer = new_layer(ig_fused_op("MatMul"));
    ig_put(layer_input(layer, IG_FLOAT32, LAYER_DIMS(9, 5)), 11, NAN);
    layer_constant(layer, IG_FLOAT32, LAYER_DIMS(19, 5));
    ig_set_int(layer->node, "transB", 1);
    ig_set_program(layer->node, &(ig_program){2, {{.op = IG_P_INPUT}, {.op = IG_P_RELU}}});
    check_tactics(layer);
}

/* Each axis draws its own size, kernel, stride and dilation from ranges; 0 stands for 1. */
typedef struct range {
    int64_t least, most;
} range;

typedef struct conv_family {
    bool transposed, late_weights;
    range rank, images, groups, channels, filters; /* the last two for one group */
    range size, kernel, stride, dilation;
} conv_family;

static int64_t draw(range r) {
    return r.least ? random_between(r.least, r.most) : 1;
}

static void check_conv(const conv_family *f) {
    int rank = (int)draw(f->rank);
    int64_t groups = draw(f->groups), channels = draw(f->channels), filters = draw(f->filters);
    int64_t x[5] = {draw(f->images)}, out[5] = {x[0]}, strides[3], dilations[3], pads[6];
    int64_t w[5] = {groups * (f->transposed ? channels : filters),
                    f->transposed ? filters : channels};
    for (int i = 0; i < rank; i++) {
        strides[i] = draw(f->stride);
        dilations[i] = draw(f->dilation);
        w[i + 2] = draw(f->kernel);
        int64_t reach = (w[i + 2] - 1) * dilations[i] + 1;
        int64_t most_pad = f->transposed ? (reach - 1) / 2 : one_in(4) ? reach : reach / 2;
        pads[i] = random_between(0, most_pad);
        pads[rank + i] = random_between(0, most_pad);
        int64_t padding = pads[i] + pads[rank + i];
        x[i + 1] = ig_max(draw(f->size), f->transposed ? 1 : reach - padding);
        out[i + 1] = f->transposed ? (x[i + 1] - 1) * strides[i] + reach - padding
                                   : (x[i + 1] + padding - reach) / strides[i] + 1;
    }
    x[rank + 1] = groups * channels;
    out[rank + 1] = groups * filters;

    test_layer *layer = new_layer(ig_fused_op(f->transposed ? "ConvTranspose" : "Conv"));
    layer_input(layer, IG_FLOAT32, rank + 2, x);
    add_operand(layer, !f->late_weights, rank + 2, w);
    ig_set_int(layer->node, "group", groups);
    ig_set_ints(layer->node, "strides", strides, (size_t)rank);
    ig_set_ints(layer->node, "dilations", dilations, (size_t)rank);
    ig_set_ints(layer->node, "pads", pads, 2 * (size_t)rank);
    add_ending(layer, rank + 2, out);
    check_tactics(layer);
}

static void check_convs(int count, conv_family family) {
    for (int i = 0; i < count; i++) check_conv(&family);
}

static void conv_any_geometry(void **state) {
    (void)state;
    conv_family f = {.rank = {1, 3},
                     .images = {1, 2},
                     .groups = {1, 2},
                     .channels = {1, 9},
                     .filters = {1, 20},
                     .size = {1, 7},
                     .kernel = {1, 4},
                     .stride = {1, 3},
                     .dilation = {1, 2}};
    check_convs(80, f);
    f.late_weights = true;
    check_convs(10, f);
}

static void conv_many_groups(void **state) {
    (void)state;
    check_convs(10, (conv_family){.rank = {2, 2},
                                  .groups = {3, 24},
                                  .channels = {1, 12},
                                  .filters = {2, 12},
                                  .size = {2, 9},
                                  .kernel = {1, 3}});
    check_convs(12, (conv_family){.rank = {1, 2},
                                  .images = {1, 2},
                                  .groups = {2, 5},
                                  .channels = {1, 9},
                                  .filters = {16, 16},
                                  .size = {1, 16},
                                  .kernel = {3, 3},
                                  .stride = {1, 2}});
}

static void conv_pointwise(void **state) {
    (void)state;
    check_convs(20, (conv_family){.rank = {2, 2},
                                  .images = {1, 2},
                                  .groups = {1, 2},
                                  .channels = {1, 70},
                                  .filters = {1, 70},
                                  .size = {1, 15}});
}

static void conv_few_channels_in_or_out(void **state) {
    (void)state;
    check_convs(10, (conv_family){.rank = {2, 2},
                                  .channels = {1, 4},
                                  .filters = {8, 40},
                                  .size = {3, 36},
                                  .kernel = {3, 7},
                                  .stride = {1, 2}});
    check_convs(10, (conv_family){.rank = {2, 2},
                                  .channels = {20, 70},
                                  .filters = {1, 3},
                                  .size = {3, 24},
                                  .kernel = {3, 3}});
}

static void conv_deep_patches(void **state) {
    (void)state;
    check_convs(6, (conv_family){.rank = {2, 2},
                                 .channels = {17, 90},
                                 .filters = {64, 100},
                                 .size = {3, 7},
                                 .kernel = {2, 2}});
    check_convs(3, (conv_family){.rank = {2, 2},
                                 .channels = {50, 170},
                                 .filters = {17, 90},
                                 .size = {8, 12},
                                 .kernel = {3, 3},
                                 .stride = {2, 2}});
    check_convs(
        2, (conv_family){
               .channels = {330, 700}, .filters = {17, 40}, .size = {20, 30}, .kernel = {2, 2}});
    check_convs(
        2, (conv_family){
               .filters = {17, 40}, .size = {900, 1000}, .kernel = {330, 700}, .stride = {20, 20}});
}

static void conv_depthwise(void **state) {
    (void)state;
    for (int64_t kernel = 3; kernel <= 7; kernel += 2)
        check_convs(16, (conv_family){.rank = {1, 2},
                                      .images = {1, 2},
                                      .groups = {16, 45},
                                      .size = {1, 18},
                                      .kernel = {kernel, kernel},
                                      .stride = {1, 2}});
    check_convs(20, (conv_family){.rank = {1, 3},
                                  .groups = {2, 35},
                                  .size = {1, 6},
                                  .kernel = {1, 4},
                                  .stride = {1, 3},
                                  .dilation = {1, 2}});
    check_convs(4, (conv_family){
                       .groups = {16, 20}, .size = {230, 500}, .kernel = {3, 3}, .stride = {1, 2}});
    check_convs(
        4, (conv_family){.rank = {2, 2}, .groups = {200, 300}, .size = {5, 9}, .kernel = {3, 3}});
}

static void conv_depthwise_beyond_the_caches(void **state) {
    (void)state;
    check_convs(1, (conv_family){.rank = {2, 2},
                                 .groups = {16, 16},
                                 .size = {330, 330},
                                 .kernel = {3, 3},
                                 .stride = {2, 2}});
}

static void conv_of_half_a_wide_vector(void **state) {
    (void)state;
    const conv_family f = {.rank = {2, 2}, .size = {3, 18}, .kernel = {3, 3}};
    conv_family depthwise = f, grouped = f, dense = f;
    depthwise.groups = dense.channels = dense.filters = (range){8, 15};
    grouped.groups = (range){3, 5};
    grouped.channels = grouped.filters = (range){8, 8};
    check_convs(4, depthwise);
    check_convs(4, grouped);
    check_convs(4, dense);
    dense.rank = (range){1, 1};
    check_convs(2, dense);
}

static void conv_winograd_in_pieces_and_bundles(void **state) {
    (void)state;
    conv_family f = {.rank = {1, 3},
                     .images = {1, 2},
                     .channels = {16, 20},
                     .filters = {16, 20},
                     .size = {1, 5},
                     .kernel = {2, 4},
                     .dilation = {1, 2}};
    check_convs(9, f);
    f.rank = (range){1, 2};
    f.kernel = (range){5, 8};
    f.size = (range){1, 11};
    check_convs(5, f);
    check_convs(12, (conv_family){.rank = {2, 2},
                                  .groups = {2, 8},
                                  .channels = {4, 18},
                                  .filters = {4, 18},
                                  .size = {2, 9},
                                  .kernel = {3, 3}});
    check_convs(3, (conv_family){.channels = {30, 70},
                                 .filters = {30, 70},
                                 .size = {200, 260},
                                 .kernel = {3, 5},
                                 .dilation = {1, 9}});
}

static void conv_winograd(void **state) {
    (void)state;
    conv_family f = {.rank = {2, 2},
                     .images = {1, 2},
                     .channels = {16, 27},
                     .filters = {16, 42},
                     .size = {1, 14},
                     .kernel = {3, 3}};
    check_convs(14, f);
    f.dilation = (range){1, 4};
    check_convs(14, f);
    f.dilation = (range){1, 1};
    f.stride = (range){2, 2};
    f.size = (range){1, 28};
    check_convs(14, f);
    check_convs(2, (conv_family){.rank = {2, 2},
                                 .channels = {16, 16},
                                 .filters = {18, 18},
                                 .size = {40, 45},
                                 .kernel = {3, 3}});
    check_convs(2, (conv_family){.rank = {2, 2},
                                 .channels = {330, 350},
                                 .filters = {70, 140},
                                 .size = {5, 7},
                                 .kernel = {3, 3}});
    check_convs(2, (conv_family){.rank = {2, 2},
                                 .channels = {16, 16},
                                 .filters = {16, 16},
                                 .size = {90, 100},
                                 .kernel = {3, 3},
                                 .stride = {2, 2}});
    check_convs(8, (conv_family){.rank = {2, 2},
                                 .channels = {16, 20},
                                 .filters = {16, 28},
                                 .size = {1, 12},
                                 .kernel = {5, 5},
                                 .dilation = {1, 2}});
    check_convs(4, (conv_family){.rank = {2, 2},
                                 .channels = {16, 20},
                                 .filters = {16, 28},
                                 .size = {1, 12},
                                 .kernel = {4, 4}});
    for (int64_t kernel = 5; kernel <= 7; kernel += 2)
        check_convs(8, (conv_family){.rank = {2, 2},
                                     .images = {1, 2},
                                     .channels = {1, 8},
                                     .filters = {16, 20},
                                     .size = {3, 40},
                                     .kernel = {kernel, kernel + 1},
                                     .stride = {2, 2}});
    assert_all_tactics_checked(ig_fused_op("Conv"));
}

static void conv_transpose(void **state) {
    (void)state;
    conv_family f = {.transposed = true,
                     .rank = {1, 3},
                     .images = {1, 2},
                     .groups = {1, 2},
                     .channels = {1, 9},
                     .filters = {1, 18},
                     .size = {1, 4},
                     .kernel = {1, 4},
                     .stride = {1, 4},
                     .dilation = {1, 3}};
    check_convs(60, f);
    check_convs(4, (conv_family){.transposed = true,
                                 .rank = {2, 2},
                                 .channels = {33, 60},
                                 .filters = {2, 50},
                                 .size = {6, 12},
                                 .kernel = {4, 4},
                                 .stride = {2, 2}});
    f.late_weights = true;
    check_convs(8, f);
    assert_all_tactics_checked(ig_fused_op("ConvTranspose"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matmul_every_tile),
        cmocka_unit_test(matmul_in_blocks),
        cmocka_unit_test(matmul_paired_terms),
        cmocka_unit_test(matmul_of_unequal_scales),
        cmocka_unit_test(matmul_by_a_band_keeps_small_results),
        cmocka_unit_test(matmul_keeps_outliers_from_other_columns),
        cmocka_unit_test(matmul_keeps_infinity),
        cmocka_unit_test(matmul_keeps_nan_to_its_row_and_column),
        cmocka_unit_test(matmul_broadcasts_batches),
        cmocka_unit_test(relu_lets_nan_through),
        cmocka_unit_test(conv_any_geometry),
        cmocka_unit_test(conv_many_groups),
        cmocka_unit_test(conv_pointwise),
        cmocka_unit_test(conv_few_channels_in_or_out),
        cmocka_unit_test(conv_deep_patches),
        cmocka_unit_test(conv_depthwise),
        cmocka_unit_test(conv_depthwise_beyond_the_caches),
        cmocka_unit_test(conv_of_half_a_wide_vector),
        cmocka_unit_test(conv_winograd_in_pieces_and_bundles),
        cmocka_unit_test(conv_winograd),
        cmocka_unit_test(conv_transpose),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
