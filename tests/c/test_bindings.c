/* Who owns a context's memory, and what is left of it after a failure. */
#include <ingot/network.h>
#include <string.h>

#include "onnx/schema.h"
#include "onnx/wire.h"
#include "support/check.h"

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define DIMS(...) ((const int64_t[]){__VA_ARGS__})

enum { LENGTH = 8 };

typedef struct fixture {
    ig_network *network;
    ig_engine *engine;
    ig_context *context;
} fixture;

static int set_up(void **state) {
    static fixture f;
    f = (fixture){0};
    assert_ok(ig_network_create(21, &f.network));
    *state = &f;
    return 0;
}

static int tear_down(void **state) {
    fixture *f = *state;
    ig_context_free(f->context);
    ig_engine_free(f->engine);
    ig_network_free(f->network);
    return 0;
}

static void add(const fixture *f, const char *op, const char *const *inputs, const char *output) {
    assert_ok(ig_network_add_node(f->network, op, NULL, inputs, NAMES(output)));
}

static void add_vector(const fixture *f, ig_dtype dtype) {
    assert_ok(ig_network_add_input(f->network, "x", dtype, 1, DIMS(LENGTH), NULL));
}

static void open_context(fixture *f, const char *const *outputs) {
    const void *onnx;
    size_t size;
    ig_options *options;
    for (; *outputs; outputs++) assert_ok(ig_network_add_output(f->network, *outputs));
    assert_ok(ig_network_model(f->network, &onnx, &size));
    assert_ok(ig_options_create(&options));
    assert_ok(ig_options_set_device(options, "cpu"));
    assert_ok(ig_options_set_optimization_level(options, 0));
    assert_ok(ig_engine_build_memory(onnx, size, NULL, options, &f->engine));
    ig_options_free(options);
    assert_ok(ig_context_create(f->engine, &f->context));
}

static ig_status bind_vector(const fixture *f, ig_dtype dtype, const void *data) {
    return ig_context_set_input(f->context, 0, dtype, 1, DIMS(LENGTH), data);
}

static const void *output_data(const fixture *f, size_t index) {
    return ig_tensor_data(ig_context_output(f->context, index));
}

static const float counting[LENGTH] = {1, 2, 3, 4, 5, 6, 7, 8};

static void an_unbound_output_is_not_left_in_a_bound_one(void **state) {
    fixture *f = *state;
    add_vector(f, IG_FLOAT32);
    assert_ok(ig_network_add_weight(f->network, "shape", IG_INT64, 1, DIMS(2), DIMS(2, 4)));
    add(f, "Abs", NAMES("x"), "whole");
    add(f, "Reshape", NAMES("whole", "shape"), "view");
    open_context(f, NAMES("view", "whole"));
    assert_ok(bind_vector(f, IG_FLOAT32, counting));
    for (size_t bound = 0; bound < 2; bound++) {
        float mine[LENGTH];
        assert_ok(ig_context_set_output(f->context, bound, mine, sizeof mine));
        assert_ok(ig_context_set_output(f->context, !bound, NULL, 0));
        assert_ok(ig_context_run(f->context));
        assert_memory_equal(mine, counting, sizeof mine);
        memset(mine, 0, sizeof mine);
        assert_memory_equal(output_data(f, !bound), counting, sizeof mine);
    }
}

/* s = [-x, x], and y = x. */
static void open_sequence_maker(fixture *f) {
    add_vector(f, IG_FLOAT32);
    add(f, "Neg", NAMES("x"), "negated");
    add(f, "SequenceConstruct", NAMES("negated", "x"), "s");
    open_context(f, NAMES("s"));
    assert_ok(bind_vector(f, IG_FLOAT32, counting));
}

static const float *item_data(const fixture *f, size_t item) {
    return ig_tensor_data(ig_tensor_item(ig_context_output(f->context, 0), item));
}

static void an_item_of_an_output_may_be_fed_back(void **state) {
    fixture *f = *state;
    open_sequence_maker(f);
    assert_ok(ig_context_run(f->context));
    assert_ok(bind_vector(f, IG_FLOAT32, item_data(f, 0)));
    for (int run = 0; run < 2; run++) {
        assert_ok(ig_context_run(f->context));
        assert_memory_equal(item_data(f, 0), counting, sizeof counting);
    }
}

static void open_doubler(fixture *f, ig_string words[LENGTH]) {
    for (int i = 0; i < LENGTH; i++) words[i] = (ig_string){"ab", 2};
    add_vector(f, IG_STRING);
    add(f, "StringConcat", NAMES("x", "x"), "y");
    open_context(f, NAMES("y"));
    assert_ok(bind_vector(f, IG_STRING, words));
}

static void strings_may_not_be_fed_back(void **state) {
    fixture *f = *state;
    ig_string words[LENGTH];
    open_doubler(f, words);
    assert_ok(ig_context_run(f->context));
    assert_fails(bind_vector(f, IG_STRING, output_data(f, 0)), "which the next run overwrites");
}

/* Writes nested messages, of which the innermost has one number. */
static void write_nested(ig_writer *out, const uint32_t *fields, int64_t value) {
    if (!fields[1]) {
        ig_write_int(out, fields[0], value);
        return;
    }
    size_t begun = ig_begin_message(out, fields[0]);
    write_nested(out, fields + 1, value);
    ig_end_message(out, begun);
}

/* A network's inputs are all tensors. This model returns the sequence that it is given. */
static ig_bytes sequence_model(ig_arena *arena) {
    static const uint32_t type[] = {IG_INFO_TYPE,   IG_TYPE_SEQUENCE, IG_TYPE_ELEMENT,
                                    IG_TYPE_TENSOR, IG_TYPE_ELEMENT,  0};
    ig_writer out = {.arena = arena};
    ig_write_int(&out, IG_MODEL_IR_VERSION, 10);
    write_nested(&out, (const uint32_t[]){IG_MODEL_OPSET, IG_OPSET_VERSION, 0}, 21);
    size_t graph = ig_begin_message(&out, IG_MODEL_GRAPH);
    for (int side = 0; side < 2; side++) {
        size_t info = ig_begin_message(&out, side ? IG_GRAPH_OUTPUT : IG_GRAPH_INPUT);
        ig_write_text(&out, IG_INFO_NAME, "s");
        write_nested(&out, type, IG_FLOAT32);
        ig_end_message(&out, info);
    }
    ig_end_message(&out, graph);
    return ig_written(&out);
}

static ig_status bind_item(const fixture *f, const float *data) {
    return ig_context_set_input_item(f->context, 0, 0, IG_FLOAT32, 1, DIMS(LENGTH), data);
}

static void open_sequence_returner(fixture *f) {
    ig_arena arena = {0};
    ig_bytes model = sequence_model(&arena);
    assert_ok(ig_engine_build_memory(model.data, model.size, NULL, NULL, &f->engine));
    ig_arena_free(&arena);
    assert_ok(ig_context_create(f->engine, &f->context));
    assert_ok(ig_context_set_input_sequence(f->context, 0, 1));
    assert_ok(bind_item(f, counting));
}

static void a_prepared_sequence_has_no_items_yet(void **state) {
    fixture *f = *state;
    open_sequence_returner(f);
    assert_ok(ig_context_prepare(f->context));
    const ig_tensor *sequence = ig_context_output(f->context, 0);
    assert_non_null(sequence);
    assert_int_equal(ig_tensor_dims(sequence)[0], 1);
    assert_null(ig_tensor_item(sequence, 0));
}

static void an_output_may_not_be_fed_back_as_an_item(void **state) {
    fixture *f = *state;
    open_sequence_returner(f);
    assert_ok(ig_context_run(f->context));
    assert_fails(bind_item(f, item_data(f, 0)), "which the next run overwrites");
    assert_fails(ig_context_run(f->context), "item 0 of input 's' was not given");
}

static void the_callers_former_output_buffer_is_its_own(void **state) {
    fixture *f = *state;
    ig_string words[LENGTH], mine[LENGTH];
    open_doubler(f, words);
    assert_ok(ig_context_set_output(f->context, 0, mine, sizeof mine));
    assert_ok(ig_context_run(f->context));
    assert_ok(ig_context_set_output(f->context, 0, NULL, 0));
    assert_ok(bind_vector(f, IG_STRING, memcpy(mine, words, sizeof mine)));
}

static void a_rank_out_of_range_is_a_bad_argument(void **state) {
    fixture *f = *state;
    static const int64_t dims[13];
    ig_options *options;
    open_sequence_maker(f);
    assert_ok(ig_options_create(&options));
    for (int rank = -1; rank <= 13; rank += 14) {
        ig_status statuses[] = {
            ig_context_set_input(f->context, 0, IG_FLOAT32, rank, dims, counting),
            ig_options_set_shape(options, "x", IG_SHAPE_OPT, rank, dims)};
        for (int i = 0; i < 2; i++) {
            assert_int_equal(ig_status_code(statuses[i]), IG_BAD_ARGUMENT);
            assert_fails(statuses[i], "expected 0 to 12");
        }
    }
    ig_options_free(options);
}

/* Both convolutions work in the context's scratch, and the second has it grow while running. */
static void a_context_works_after_any_failure_to_grow(void **state) {
    enum { CHANNELS = 32, SIDE = 8, PIXELS = SIDE * SIDE, STEP = 8 << 10 };
    static float image[CHANNELS * PIXELS], filters[CHANNELS * CHANNELS * 9];
    fixture *f = *state;
    for (int i = 0; i < CHANNELS * PIXELS; i++) image[i] = 1;
    filters[0] = 3;
    const int64_t dims[] = {1, CHANNELS, SIDE, SIDE};
    int64_t repeats[] = {1, 1, 1, 1};
    assert_ok(ig_network_add_input(f->network, "x", IG_FLOAT32, 4, dims, NULL));
    assert_ok(ig_network_add_input(f->network, "repeats", IG_INT64, 1, DIMS(4), NULL));
    assert_ok(ig_network_add_weight(f->network, "w", IG_FLOAT32, 4, DIMS(CHANNELS, CHANNELS, 3, 3),
                                    filters));
    add(f, "Conv", NAMES("x", "w"), "planned");
    add(f, "Tile", NAMES("planned", "repeats"), "tiled");
    add(f, "Conv", NAMES("tiled", "w"), "y");
    open_context(f, NAMES("y"));
    ig_code code = IG_NO_MEMORY;
    for (size_t limit = STEP; code == IG_NO_MEMORY; limit += STEP) {
        ig_context_free(f->context);
        assert_ok(ig_context_create(f->engine, &f->context));
        assert_ok(ig_context_set_input(f->context, 0, IG_FLOAT32, 4, dims, image));
        assert_ok(ig_context_set_input(f->context, 1, IG_INT64, 1, DIMS(4), repeats));
        repeats[2] = repeats[3] = 4;
        ig_context_set_memory_limit(f->context, limit);
        ig_status status = ig_context_run(f->context);
        code = ig_status_code(status);
        ig_status_free(status);
        repeats[2] = repeats[3] = 1;
        ig_context_set_memory_limit(f->context, 0);
        assert_ok(ig_context_run(f->context));
        assert_float_equal(*(const float *)output_data(f, 0), 9, 1e-3);
    }
    assert_int_equal(code, IG_SUCCESS);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(an_unbound_output_is_not_left_in_a_bound_one),
        TEST(a_prepared_sequence_has_no_items_yet),
        TEST(an_item_of_an_output_may_be_fed_back),
        TEST(strings_may_not_be_fed_back),
        TEST(an_output_may_not_be_fed_back_as_an_item),
        TEST(the_callers_former_output_buffer_is_its_own),
        TEST(a_rank_out_of_range_is_a_bad_argument),
        TEST(a_context_works_after_any_failure_to_grow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
