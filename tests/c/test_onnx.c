/* Plans survive a round trip, and no damage to a model upsets the readers. Import itself is tested
 * from Python. */
#include "cpu/cpu.h"
#include "graph/infer.h"
#include "onnx/messages.h"
#include "ops/registry.h"
#include "runtime/plan.h"
#include "support/check.h"

#include <stdlib.h>
#include <string.h>

static ig_tensor *counting(ig_arena *arena, ig_dtype dtype, int64_t count) {
    ig_tensor *tensor = ig_new_tensor(arena, dtype, 1, &count);
    for (int64_t i = 0; i < count; i++) ig_put_int(tensor, i, i % 7);
    return tensor;
}

static ig_attr branch(ig_graph *outer, const char *name, const char *op) {
    ig_graph *g = ig_new_graph(outer->arena, outer->symbols);
    ig_value *captured = ig_add_input(g, "captured", ig_unknown_type());
    ig_add_output(g, name, ig_add_node(g, NULL, ig_onnx_op(op), IG_VALUES(captured), 1)->out[0]);
    return (ig_attr){.name = name, .kind = IG_ATTR_GRAPH, .graph = g};
}

static ig_model *model_of(ig_graph *g) {
    ig_model *model = IG_NEW(g->arena, ig_model, 1);
    *model = (ig_model){g, "maker", "org.example", "about", "", 7, {0}};
    IG_PUSH(g->arena, model->metadata, ((ig_property){"key", "value"}));
    return model;
}

static ig_value *apply(ig_graph *g, const char *op, ig_value *const *inputs, int count) {
    return ig_add_node(g, NULL, ig_onnx_op(op), inputs, count, 1)->out[0];
}

/* y = If(flag, Relu, Neg)(Clip(x * weights + weights, none, 6)) */
static ig_model *sample_model(ig_arena *arena) {
    ig_graph *g = ig_new_graph(arena, NULL);
    ig_dim dims[] = {ig_dim_symbol(g->symbols, "batch", true), ig_dim_of(256)};
    ig_value *x = ig_add_input(g, "x", ig_tensor_type(IG_FLOAT32, 2, dims));
    ig_value *flag = ig_add_input(g, "flag", ig_tensor_type(IG_BOOL, 0, NULL));
    const ig_tensor *weights = counting(arena, IG_FLOAT32, 256);
    x = apply(g, "Mul", IG_VALUES(x, ig_add_constant(g, "w", weights)));
    x = apply(g, "Add", IG_VALUES(x, ig_add_constant(g, "w", weights)));
    x = apply(g, "Clip", IG_VALUES(x, NULL, ig_add_scalar(g, IG_FLOAT32, 6)));
    ig_node *choice = ig_add_node(g, NULL, ig_onnx_op("If"), IG_VALUES(flag, x), 1);
    choice->captures = 1;
    ig_set_attr(choice, branch(g, "then_branch", "Relu"));
    ig_set_attr(choice, branch(g, "else_branch", "Neg"));
    ig_add_output(g, "y", choice->out[0])->declared = ig_tensor_type(IG_FLOAT32, 2, dims);
    assert_ok(ig_infer_graph(g));
    return model_of(g);
}

/* Also checks that writing what was read gives the same bytes. */
static ig_model *round_trip(ig_arena *arena, const ig_model *model, size_t blob_count) {
    ig_bytes first, second;
    ig_blobs blobs = {0};
    ig_model *read;
    ig_onnx_write_plan(arena, model, &first, &blobs);
    assert_int_equal(blobs.count, blob_count);
    assert_ok(ig_onnx_read_plan(arena, first, &blobs, &read));
    ig_onnx_write_plan(arena, read, &second, &(ig_blobs){0});
    assert_int_equal(first.size, second.size);
    assert_memory_equal(first.data, second.data, first.size);
    return read;
}

static void plan_keeps_graph_and_properties(void **state) {
    const ig_model *model = sample_model(*state), *read = round_trip(*state, model, 1);
    assert_string_equal(read->producer_name, "maker");
    assert_string_equal(read->metadata.items[0].value, "value");
    assert_int_equal(read->version, 7);

    const ig_node *mul = read->graph->first, *clip = mul->next->next, *choice = read->graph->last;
    assert_ptr_equal(mul->in[1]->fact.constant->data,
                     model->graph->first->in[1]->fact.constant->data);
    assert_null(clip->in[1]);
    assert_true(ig_get(clip->in[2]->fact.constant, 0) == 6);
    assert_int_equal(choice->captures, 1);
    assert_true(ig_is_op(ig_attr_graph(choice, "else_branch")->first, "Neg"));
    assert_string_equal(read->graph->outputs.items[0].name, "y");
    assert_string_equal(ig_type_text(*state, &clip->out[0]->fact.type), "float32[batch,256]");
    assert_true(ig_same_shape(&read->graph->outputs.items[0].declared, &mul->in[0]->fact.type));
}

static void plan_keeps_what_the_builder_adds(void **state) {
    ig_model *model = sample_model(*state);
    ig_node *mul = model->graph->first;
    mul->tactic = "fast";
    mul->packed = (ig_bytes){"packed", 6};
    IG_PUSH(*state, mul->origins, "one");
    IG_PUSH(*state, mul->origins, "two");
    ig_tensor shape_only = ig_tensor_of(IG_FLOAT32, 1, &(int64_t){256});
    mul->in[1]->fact.constant = &shape_only;
    mul->out[0]->place = IG_DEVICE;
    mul->out[0]->quantization = &(ig_quantization){counting(*state, IG_FLOAT32, 3), NULL, -1};

    const ig_node *read = round_trip(*state, model, 2)->graph->first;
    assert_string_equal(read->tactic, "fast");
    assert_null(read->next->tactic);
    assert_ptr_equal(read->packed.data, mul->packed.data);
    assert_int_equal(read->origins.count, 2);
    assert_string_equal(read->origins.items[1], "two");
    assert_null(read->in[1]->fact.constant->data);
    assert_int_equal(read->out[0]->place, IG_DEVICE);
    assert_int_equal(read->out[0]->quantization->axis, -1);
    assert_true(ig_get(read->out[0]->quantization->scale, 2) == 2);
}

static void plan_keeps_constants_of_every_kind(void **state) {
    ig_graph *g = ig_new_graph(*state, NULL);
    const ig_tensor *items[] = {counting(*state, IG_INT4, 3), counting(*state, IG_INT4, 0)};
    const ig_tensor constants[] = {
        {.kind = IG_SEQUENCE, .dtype = IG_INT4, .rank = 1, .dim = {2}, .data = (void *)items},
        {.kind = IG_NONE, .dtype = IG_FLOAT16},
        {.dtype = IG_STRING, .data = &(ig_string){"a\0b", 3}},
    };
    for (size_t i = 0; i < IG_COUNT_OF(constants); i++)
        ig_add_output(g, "out", ig_add_constant(g, NULL, &constants[i]));

    const ig_output *outputs = round_trip(*state, model_of(g), 0)->graph->outputs.items;
    for (size_t i = 0; i < IG_COUNT_OF(constants); i++) {
        assert_true(ig_same_layout(outputs[i].value->fact.constant, &constants[i]));
        assert_int_equal(outputs[i].value->fact.type.kind, ig_type_of(&constants[i]).kind);
    }
    assert_int_equal(ig_get_int(ig_items(outputs[0].value->fact.constant)[0], 2), 2);
    const ig_string *text = outputs[2].value->fact.constant->data;
    assert_memory_equal(text->data, "a\0b", 3);
}

/* A model as a user's file has it: a graph without subgraphs is written in plain ONNX. */
static ig_bytes small_model_file(ig_arena *arena) {
    ig_graph *g = ig_new_graph(arena, NULL);
    ig_value *x = ig_add_input(g, "x", ig_tensor_type(IG_FLOAT32, 1, &(ig_dim){NULL, 4}));
    ig_value *bias = ig_add_constant(g, "bias", counting(arena, IG_FLOAT32, 4));
    ig_node *add = ig_add_node(g, NULL, ig_onnx_op("Add"), IG_VALUES(x, bias), 1);
    ig_node *transpose = ig_add_node(g, NULL, ig_onnx_op("Transpose"), add->out, 1, 1);
    ig_set_ints(transpose, "perm", &(int64_t){0}, 1);
    ig_add_output(g, "y", transpose->out[0]);
    ig_bytes file;
    ig_onnx_write_plan(arena, model_of(g), &file, &(ig_blobs){0});
    return file;
}

/* Reads a copy of exactly that size, so that a sanitizer sees any read past its end. */
static ig_code import_copy(const void *data, size_t size) {
    ig_arena arena = {0};
    ig_bytes file = {memcpy(malloc(size ? size : 1), data, size), size}, skeleton;
    ig_blobs blobs = {0};
    ig_model *model;
    ig_status status = ig_onnx_split(&arena, file, NULL, &skeleton, &blobs);
    if (!status) status = ig_onnx_import(&arena, skeleton, &blobs, true, &model);
    ig_code code = ig_status_code(status);
    ig_status_free(status);
    ig_arena_free(&arena);
    free((void *)file.data);
    return code;
}

static void import_refuses_every_truncation(void **state) {
    ig_bytes file = small_model_file(*state);
    assert_int_equal(import_copy(file.data, file.size), IG_SUCCESS);
    for (size_t size = 0; size < file.size; size++)
        assert_int_equal(import_copy(file.data, size), IG_BAD_MODEL);
}

static void import_survives_any_changed_bit(void **state) {
    ig_bytes file = small_model_file(*state);
    uint8_t *bytes = ig_duplicate(*state, file.data, file.size);
    for (size_t bit = 0; bit < 8 * file.size; bit++) {
        bytes[bit / 8] ^= 1 << bit % 8;
        ig_code code = import_copy(bytes, file.size);
        assert_true(code == IG_SUCCESS || code == IG_BAD_MODEL || code == IG_UNSUPPORTED);
        bytes[bit / 8] ^= 1 << bit % 8;
    }
}

static void reads_packed_and_unpacked_numbers_alike(void **state) {
    static const char dims_2_3[] = "\x08\x02\x0A\x01\x03";
    static const char int64s[] = "\x10\x07\x38\x01\x3A\x04\x02\x03\x84\x01\x38\x05\x38\x06";
    const char *message = ig_format(*state, "%s%s", dims_2_3, int64s), *name;
    const ig_tensor *tensor;
    assert_ok(ig_onnx_read_value(*state, (ig_bytes){message, strlen(message)}, IG_TENSOR, false,
                                 &name, &tensor));
    assert_string_equal(IG_SHAPE_TEXT(tensor), "[2,3]");
    const int64_t expected[] = {1, 2, 3, 132, 5, 6};
    assert_memory_equal(tensor->data, expected, sizeof expected);
}

static ig_status reopen(ig_graph *g, ig_model **read) {
    ig_bytes skeleton;
    ig_blobs blobs = {0};
    ig_plan *plan;
    ig_onnx_write_plan(g->arena, model_of(g), &skeleton, &blobs);
    IG_TRY(ig_onnx_read_plan(g->arena, skeleton, &blobs, read));
    return ig_make_plan(g->arena, (*read)->graph, ig_cpu_backend(0), &plan);
}

static void plans_that_lack_a_part_are_mended_or_refused(void **state) {
    ig_graph *g = ig_new_graph(*state, NULL);
    ig_value *x = ig_add_input(g, "x", ig_tensor_type(IG_FLOAT32, 0, NULL));
    ig_model *read = NULL;
    ig_add_output(g, NULL, x);
    assert_ok(reopen(g, &read));
    assert_string_equal(read->graph->outputs.items[0].name, "");

    const ig_op *ops[] = {ig_onnx_op("Flatten"), ig_fused_op("Copy")};
    for (int i = 0; i < 4; i++) {
        ig_node *node = ig_add_node(g, NULL, ops[i / 2], &x, i % 2, 1 - i % 2);
        assert_fails(reopen(g, &read), "lacks its input or its output");
        ig_remove_node(node);
    }
}

static int set_up(void **state) {
    *state = calloc(1, sizeof(ig_arena));
    return !*state;
}

static int tear_down(void **state) {
    ig_arena_free(*state);
    free(*state);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plan_keeps_graph_and_properties),
        cmocka_unit_test(plan_keeps_what_the_builder_adds),
        cmocka_unit_test(plan_keeps_constants_of_every_kind),
        cmocka_unit_test(plans_that_lack_a_part_are_mended_or_refused),
        cmocka_unit_test(import_refuses_every_truncation),
        cmocka_unit_test(import_survives_any_changed_bit),
        cmocka_unit_test(reads_packed_and_unpacked_numbers_alike),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
