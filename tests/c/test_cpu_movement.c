/* The tactics that move data, on random shapes and element sizes. */
#include "support/tactics.h"

enum { ROUNDS = 60, MOST_RANK = 5 };

typedef struct shape {
    ig_dtype dtype;
    int rank;
    int64_t dim[IG_MAX_RANK];
} shape;

/* Now and then large enough for several blocks and threads. */
static shape random_shape(void) {
    static const ig_dtype types[] = {IG_FLOAT32, IG_FLOAT32, IG_FLOAT32, IG_INT32,
                                     IG_INT64,   IG_FLOAT16, IG_UINT8};
    shape s = {
        types[random_between(0, IG_COUNT_OF(types) - 1)], (int)random_between(1, MOST_RANK), {0}};
    random_dims(s.rank, s.dim, random_between(0, 7) ? 1000 : 25000);
    return s;
}

static test_layer *layer_of(const char *op, const shape *s) {
    test_layer *layer = new_layer(ig_onnx_op(op));
    layer_input(layer, s->dtype, s->rank, s->dim);
    return layer;
}

static int random_axis(test_layer *layer, int rank) {
    int64_t axis = random_between(-rank, rank - 1);
    ig_set_int(layer->node, "axis", axis);
    return ig_axis(axis, rank);
}

static void transposes_any_permutation(void **state) {
    (void)state;
    for (int round = 0; round < 2 * ROUNDS; round++) {
        shape s = random_shape();
        int64_t order[IG_MAX_RANK] = {0};
        for (int i = 0; i < s.rank; i++) {
            int64_t other = random_between(0, i);
            order[i] = order[other];
            order[other] = i;
        }
        test_layer *layer = layer_of("Transpose", &s);
        if (round % 10) ig_set_ints(layer->node, "perm", order, (size_t)s.rank);
        check_tactics(layer);
    }
}

static void transposes_between_image_layouts(void **state) {
    (void)state;
    static const int64_t channels[] = {2, 3, 7, 16, 255};
    for (size_t i = 0; i < 2 * IG_COUNT_OF(channels); i++) {
        int64_t c = channels[i / 2], pixels = 20000 / c;
        shape s = {IG_FLOAT32, 3, {2, i % 2 ? c : pixels, i % 2 ? pixels : c}};
        test_layer *layer = layer_of("Transpose", &s);
        ig_set_ints(layer->node, "perm", (const int64_t[]){0, 2, 1}, 3);
        check_tactics(layer);
    }
}

static void concatenates(void **state) {
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        shape s = random_shape();
        test_layer *layer = layer_of("Concat", &s);
        int axis = random_axis(layer, s.rank);
        for (int64_t i = random_between(0, 3); i > 0; i--) {
            s.dim[axis] = random_between(1, s.dim[axis] + 1);
            layer_input(layer, s.dtype, s.rank, s.dim);
        }
        check_tactics(layer);
    }
}

static void splits(void **state) {
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        shape s = random_shape();
        test_layer *layer = layer_of("Split", &s);
        int64_t size = s.dim[random_axis(layer, s.rank)];
        if (round % 3 == 0 && size > 1) {
            ig_set_int(layer->node, "num_outputs", 2);
            layer_set_outputs(layer, 2);
        } else {
            int64_t first = random_between(0, size), second = random_between(0, size - first);
            layer_ints(layer, LAYER_DIMS(first, second, size - first - second));
            layer_set_outputs(layer, 3);
        }
        check_tactics(layer);
    }
}

static void slices_with_any_step(void **state) {
    (void)state;
    static const int64_t choices[] = {1, 1, 1, 2, 3, -1, -2};
    for (int round = 0; round < ROUNDS; round++) {
        shape s = random_shape();
        int64_t starts[MOST_RANK], ends[MOST_RANK], steps[MOST_RANK];
        for (int i = 0; i < s.rank; i++) {
            steps[i] = choices[random_between(0, IG_COUNT_OF(choices) - 1)];
            int64_t skipped = random_between(0, s.dim[i] / 3);
            starts[i] = steps[i] > 0 ? skipped : -1 - skipped;
            ends[i] = steps[i] > 0 ? random_between(skipped + 1, 2 * s.dim[i]) : INT64_MIN;
        }
        test_layer *layer = layer_of("Slice", &s);
        layer_ints(layer, s.rank, starts);
        layer_ints(layer, s.rank, ends);
        layer_skip_input(layer);
        layer_ints(layer, s.rank, steps);
        check_tactics(layer);
    }
}

static void expands_and_tiles(void **state) {
    (void)state;
    for (int round = 0; round < 2 * ROUNDS; round++) {
        shape whole = random_shape(), part = whole;
        int64_t repeats[MOST_RANK];
        for (int i = 0; i < whole.rank; i++) {
            if (random_between(0, 1)) part.dim[i] = 1;
            repeats[i] = random_between(1, 2) + (part.dim[i] == 1);
        }
        test_layer *layer = layer_of(round % 2 ? "Tile" : "Expand", &part);
        layer_ints(layer, whole.rank, round % 2 ? repeats : whole.dim);
        check_tactics(layer);
    }
}

static void pads_and_crops(void **state) {
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        shape s = random_shape();
        int64_t pads[2 * MOST_RANK];
        for (int i = 0; i < 2 * s.rank; i++)
            pads[i] = random_between(0, 1) * random_between(-(s.dim[i % s.rank] - 1) / 2, 2);
        test_layer *layer = layer_of("Pad", &s);
        layer_ints(layer, 2 * s.rank, pads);
        if (round % 2) layer_input(layer, s.dtype, 0, s.dim);
        check_tactics(layer);
    }
    test_layer *cropped_away = layer_of("Pad", &(shape){IG_FLOAT32, 2, {3, 4}});
    layer_ints(cropped_away, LAYER_DIMS(1, -4, 0, 6));
    check_tactics(cropped_away);
}

static void pads_by_repeating(void **state) {
    (void)state;
    static const char *const modes[] = {"edge", "reflect", "wrap"};
    for (int round = 0; round < ROUNDS; round++) {
        shape s = random_shape();
        int64_t pads[2 * MOST_RANK];
        for (int i = 0; i < 2 * s.rank; i++) {
            int64_t most = s.rank < 3 ? 20 : 2;
            pads[i] = random_between(0, 1) * random_between(-(s.dim[i % s.rank] - 1) / 2, most);
        }
        test_layer *layer = layer_of("Pad", &s);
        layer_ints(layer, 2 * s.rank, pads);
        ig_set_string(layer->node, "mode", modes[round % 3]);
        check_tactics(layer);
    }
    test_layer *cropped_away = layer_of("Pad", &(shape){IG_FLOAT32, 2, {3, 4}});
    layer_ints(cropped_away, LAYER_DIMS(1, -4, 0, 6));
    ig_set_string(cropped_away->node, "mode", "edge");
    check_tactics_fail(cropped_away, "nothing to repeat: axis 1");
}

static void moves_blocks_between_depth_and_space(void **state) {
    (void)state;
    for (int round = 0; round < 16; round++) {
        bool to_space = round % 2;
        int64_t block = random_between(1, 4);
        int64_t deep = to_space ? block * block : 1, wide = to_space ? 1 : block;
        shape s = {IG_FLOAT32,
                   4,
                   {random_between(1, 2), random_between(1, 3) * deep, random_between(1, 9) * wide,
                    random_between(1, 40) * wide}};
        test_layer *layer = layer_of(to_space ? "DepthToSpace" : "SpaceToDepth", &s);
        ig_set_int(layer->node, "blocksize", block);
        ig_set_string(layer->node, "mode", round / 2 % 2 ? "CRD" : "DCR");
        check_tactics(layer);
    }
}

static void gathers(void **state) {
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        shape s = random_shape();
        test_layer *layer = layer_of("Gather", &s);
        double size = (double)s.dim[random_axis(layer, s.rank)];
        int64_t dims[] = {random_between(1, 4), random_between(1, 3)};
        fill_random(layer_input(layer, round % 2 ? IG_INT32 : IG_INT64, round % 3, dims), -size,
                    size - 1);
        check_tactics(layer);
    }
}

static void gather_refuses_an_index_out_of_range(void **state) {
    (void)state;
    test_layer *layer = layer_of("Gather", &(shape){IG_FLOAT32, 2, {5, 4}});
    fill_random(layer_input(layer, IG_INT64, LAYER_DIMS(3)), 5, 5);
    check_tactics_fail(layer, "index 5 is out of range for an axis of size 5");
}

static void packed_types_are_left_to_the_reference(void **state) {
    (void)state;
    check_no_tactic_fits(layer_of("Transpose", &(shape){IG_UINT4, 2, {5, 4}}));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(transposes_any_permutation),
        cmocka_unit_test(transposes_between_image_layouts),
        cmocka_unit_test(concatenates),
        cmocka_unit_test(splits),
        cmocka_unit_test(slices_with_any_step),
        cmocka_unit_test(expands_and_tiles),
        cmocka_unit_test(pads_and_crops),
        cmocka_unit_test(pads_by_repeating),
        cmocka_unit_test(moves_blocks_between_depth_and_space),
        cmocka_unit_test(gathers),
        cmocka_unit_test(gather_refuses_an_index_out_of_range),
        cmocka_unit_test(packed_types_are_left_to_the_reference),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
