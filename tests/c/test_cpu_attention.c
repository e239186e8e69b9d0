/* The tactics for attention and rotary embedding. */
#include <float.h>
#include <math.h>

#include "ops/fused/quantized.h"
#include "support/tactics.h"

static test_layer *attention_layer(int64_t batch, int64_t heads, int64_t queries, int64_t keys) {
    test_layer *layer = new_layer(ig_fused_op("Attention"));
    int64_t size = random_between(1, 40), value_size = random_between(1, 70);
    layer_input(layer, IG_FLOAT32, LAYER_DIMS(batch, queries, heads * size));
    layer_input(layer, IG_FLOAT32, LAYER_DIMS(batch, keys, heads * size));
    layer_input(layer, IG_FLOAT32, LAYER_DIMS(batch, keys, heads * value_size));
    ig_set_int(layer->node, "heads", heads);
    ig_set_float(layer->node, "scale", random_between(0, 3) ? 0.7F : -0.7F);
    return layer;
}

static void attends_with_any_mask(void **state) {
    (void)state;
    for (int round = 0; round < 48; round++) {
        int64_t dims[] = {random_between(1, 2), random_between(1, 3),
                          random_between(1, round % 2 ? 5 : 110),
                          random_between(1, round % 4 ? 70 : 400)};
        test_layer *layer = attention_layer(dims[0], dims[1], dims[2], dims[3]);
        if (round % 3) {
            for (int i = 0; i < 4; i++)
                if (!random_between(0, 2)) dims[i] = 1;
            int dropped = (int)random_between(0, 2);
            fill_random(layer_input(layer, IG_FLOAT32, 4 - dropped, dims + dropped), -5, 5);
        }
        check_tactics(layer);
    }
}

/* The programs do not round, so that no result falls either way. */
static void attends_through_programs(void **state) {
    (void)state;
    static const ig_attention_programs programs = {
        {4, {{.op = IG_P_INPUT}, {IG_P_TANH, .a = 0}, {IG_P_INPUT, .a = 1}, {IG_P_ADD, 1, .b = 2}}},
        {2, {{.op = IG_P_INPUT}, {IG_P_SQRT, .a = 0}}}};
    for (int round = 0; round < 8; round++) {
        int64_t queries = random_between(1, round % 2 ? 3 : 70), keys = random_between(1, 300);
        test_layer *layer = attention_layer(2, 3, queries, keys);
        layer->node->op = ig_fused_op("RoundedAttention");
        ig_remove_attr(layer->node, "scale");
        if (round > 1) {
            layer_input(layer, round % 4 < 2 ? IG_BOOL : IG_FLOAT32,
                        LAYER_DIMS(2, 1, round % 3 ? queries : 1, keys));
            assert_true(ig_set_attention_programs(layer->node, &programs));
        }
        check_tactics(layer);
    }
}

static void attends_with_rows_that_are_not_finite(void **state) {
    (void)state;
    enum { KEYS = 13 };
    for (int round = 0; round < 4; round++) {
        int64_t queries = round % 2 ? 3 : 9;
        test_layer *layer = attention_layer(1, 2, queries, KEYS);
        ig_tensor *mask = layer_input(layer, IG_FLOAT32, LAYER_DIMS(queries, KEYS));
        for (int key = 0; key < KEYS + 4; key++) ig_put(mask, key, -INFINITY);
        ig_put(mask, 2 * KEYS + 1, round % 2 ? NAN : INFINITY);
        ig_set_int(layer->node, "zero_nan_rows", round / 2);
        check_tactics(layer);
    }
}

/* Causal masks, and padding at the end of the keys. In turn: a NaN key, an infinite value and a
 * huge query that the mask hides or would hide, and a query that sees nothing. */
static void skips_only_hidden_keys_that_cannot_matter(void **state) {
    (void)state;
    for (int round = 0; round < 30; round++) {
        int64_t queries = random_between(4, 110), keys = queries + random_between(70, 200);
        int64_t rows = round % 2 ? queries : 1, first_hidden = random_between(1, keys - queries);
        test_layer *layer = attention_layer(1, 2, queries, keys);
        ig_tensor *mask = layer_input(layer, IG_FLOAT32, LAYER_DIMS(rows, keys));
        for (int64_t i = 0; i < rows * keys; i++)
            if (i % keys >= first_hidden + i / keys)
                ig_put(mask, i, round % 3 ? -FLT_MAX : -INFINITY);
        int input = round % 5;
        static const float extremes[] = {1e33F, NAN, INFINITY};
        if (input < 3)
            ((float *)layer->inputs[input]->data)[ig_count(layer->inputs[input]) - 1] =
                extremes[input];
        ig_set_int(layer->node, "mask_replaces", round / 15);
        for (int64_t key = 0; input == 3 && key < keys; key++) ig_put(mask, key, -FLT_MAX);
        check_tactics(layer);
    }
}

static void add_operand(test_layer *layer, bool apart, int64_t batch, int64_t heads,
                        int64_t length) {
    enum { SIZE = 20 };
    if (apart)
        layer_input(layer, IG_FLOAT32, LAYER_DIMS(batch, heads, length, SIZE));
    else if (ig_attr_int(layer->node, "sequence_first"))
        layer_input(layer, IG_FLOAT32, LAYER_DIMS(length, batch, heads * SIZE));
    else
        layer_input(layer, IG_FLOAT32, LAYER_DIMS(batch, length, heads * SIZE));
}

static void attends_to_heads_in_any_layout(void **state) {
    (void)state;
    enum { HEADS = 6 };
    for (int round = 0; round < 32; round++) {
        test_layer *layer = new_layer(ig_fused_op("Attention"));
        int64_t batch = random_between(1, 3), keys = random_between(1, 150);
        int64_t key_heads = (round & 6) == 6 ? random_between(1, 3) : HEADS;
        ig_set_int(layer->node, "heads", HEADS);
        ig_set_int(layer->node, "sequence_first", round / 8 % 2);
        add_operand(layer, round & 1, batch, HEADS, random_between(1, round < 16 ? 3 : 60));
        add_operand(layer, round & 2, batch, key_heads, keys);
        add_operand(layer, round & 4, batch, key_heads, keys);
        layer_input(layer, IG_FLOAT32, LAYER_DIMS(batch, HEADS, 1, keys));
        check_tactics(layer);
    }
}

/* ---- Rotary embedding ---- */

enum { TABLE_ROWS = 300 };

static test_layer *rotary_layer(const char *domain, int64_t batch, int64_t length, int64_t *pairs) {
    test_layer *layer = new_layer(ig_find_op(domain, "RotaryEmbedding"));
    *pairs = random_between(1, 40);
    int64_t heads = random_between(1, 5), size = 2 * *pairs + 2 * random_between(0, 1);
    if (random_between(0, 1))
        layer_input(layer, IG_FLOAT32, LAYER_DIMS(batch, heads, length, size));
    else
        layer_input(layer, IG_FLOAT32, LAYER_DIMS(batch, length, heads * size));
    ig_set_int(layer->node, "num_heads", heads);
    ig_set_int(layer->node, "interleaved", random_between(0, 1));
    if (size > 2 * *pairs) ig_set_int(layer->node, "rotary_embedding_dim", 2 * *pairs);
    return layer;
}

static void add_tables(test_layer *layer, int rank, const int64_t *dims) {
    for (int i = 0; i < 2; i++) layer_input(layer, IG_FLOAT32, rank, dims);
}

static void rotates_heads(void **state) {
    (void)state;
    for (int round = 0; round < 40; round++) {
        int64_t batch = random_between(1, 3), length = random_between(1, 40), pairs;
        bool contrib = round % 4 >= 2;
        test_layer *layer =
            rotary_layer(contrib ? IG_MICROSOFT_DOMAIN : IG_ONNX_DOMAIN, batch, length, &pairs);
        int64_t tokens[] = {contrib || random_between(0, 1) ? batch : 1, length};
        if (contrib) layer_input(layer, IG_INT64, round % 2 ? 2 : 0, tokens);
        if (round % 4 == 0)
            add_tables(layer, LAYER_DIMS(tokens[0], length, pairs * random_between(1, 2)));
        else
            add_tables(layer, LAYER_DIMS(TABLE_ROWS, pairs));
        if (round % 4 == 1) layer_input(layer, IG_INT64, 2, tokens);
        check_tactics(layer);
    }
}

static void a_position_outside_the_tables_is_refused(void **state) {
    (void)state;
    int64_t pairs;
    test_layer *layer = rotary_layer(IG_ONNX_DOMAIN, 1, 2, &pairs);
    add_tables(layer, LAYER_DIMS(TABLE_ROWS, pairs));
    ig_put_int(layer_input(layer, IG_INT64, LAYER_DIMS(1, 2)), 1, TABLE_ROWS);
    check_tactics_fail(layer, "position 300 is outside cos_cache");
}

/* ---- GroupQueryAttention ---- */

enum { BATCH = 2 };

/* Up to total_sequence_length. The second item has `shortfall` tokens fewer than the first. */
static test_layer *group_query_layer(int64_t added, int64_t past, int64_t shortfall) {
    enum { HEADS = 4, KEY_HEADS = 2, SIZE = 24 };
    test_layer *layer = new_layer(ig_find_op(IG_MICROSOFT_DOMAIN, "GroupQueryAttention"));
    bool packed = random_between(0, 1);
    layer_input(layer, IG_FLOAT32,
                LAYER_DIMS(BATCH, added, (packed ? HEADS + 2 * KEY_HEADS : HEADS) * SIZE));
    for (int i = 0; i < 2; i++) {
        if (packed)
            layer_skip_input(layer);
        else
            layer_input(layer, IG_FLOAT32, LAYER_DIMS(BATCH, added, KEY_HEADS * SIZE));
    }
    int64_t room = random_between(0, 1) ? past : past + added + 5;
    for (int i = 0; i < 2; i++)
        layer_input(layer, IG_FLOAT32, LAYER_DIMS(BATCH, KEY_HEADS, room, SIZE));
    ig_tensor *last = layer_input(layer, IG_INT32, LAYER_DIMS(BATCH));
    for (int b = 0; b < BATCH; b++) ig_put_int(last, b, past + added - 1 - b * shortfall);
    ig_put_int(layer_constant(layer, IG_INT32, LAYER_DIMS(1)), 0, past + added);
    ig_set_int(layer->node, "num_heads", HEADS);
    ig_set_int(layer->node, "kv_num_heads", KEY_HEADS);
    layer_set_outputs(layer, 3);
    return layer;
}

static void attends_to_a_cache_of_uneven_lengths(void **state) {
    (void)state;
    for (int round = 0; round < 36; round++) {
        int64_t added = random_between(1, round % 2 ? 3 : 100);
        int64_t past = round % 3 ? random_between(1, 160) : 0;
        test_layer *layer = group_query_layer(added, past, random_between(0, past ? past : added));
        if (random_between(0, 1))
            ig_set_int(layer->node, "local_window_size", random_between(1, 50));
        if (random_between(0, 2)) {
            ig_set_int(layer->node, "do_rotary", 1);
            ig_set_int(layer->node, "rotary_interleaved", random_between(0, 1));
            add_tables(layer, LAYER_DIMS(TABLE_ROWS, random_between(1, 12)));
            if (random_between(0, 1)) layer_input(layer, IG_INT64, LAYER_DIMS(BATCH, added));
        }
        check_tactics(layer);
    }
    check_tactics_fail(group_query_layer(2, 3, 4), "seqlens_k holds 0, expected 1 to 4");
    test_layer *capped = group_query_layer(2, 3, 0);
    ig_set_float(capped->node, "softcap", 30);
    check_no_tactic_fits(capped);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attends_with_any_mask),
        cmocka_unit_test(attends_through_programs),
        cmocka_unit_test(attends_with_rows_that_are_not_finite),
        cmocka_unit_test(skips_only_hidden_keys_that_cannot_matter),
        cmocka_unit_test(attends_to_heads_in_any_layout),
        cmocka_unit_test(rotates_heads),
        cmocka_unit_test(a_position_outside_the_tables_is_refused),
        cmocka_unit_test(attends_to_a_cache_of_uneven_lengths),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
