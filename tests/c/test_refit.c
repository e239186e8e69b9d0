/* One refitter, used again and again, as a training loop would. */
#include <ingot/network.h>
#include <ingot/refit.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/check.h"

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

enum { LENGTH = 1000 };

static const int64_t length = LENGTH;
static char path[] = "/tmp/ingot-refit-XXXXXX";

/* Writes y = -w into the file, which stays the same file. */
static void write_model(const char *name, float first) {
    const float weights[LENGTH] = {first};
    ig_network *network;
    const void *onnx;
    size_t size;
    assert_ok(ig_network_create(21, &network));
    assert_ok(ig_network_add_weight(network, name, IG_FLOAT32, 1, &length, weights));
    assert_ok(ig_network_add_node(network, "Neg", NULL, NAMES(name), NAMES("y")));
    assert_ok(ig_network_add_output(network, "y"));
    assert_ok(ig_network_model(network, &onnx, &size));
    FILE *file = fopen(path, "wb");
    assert_int_equal(fwrite(onnx, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
    ig_network_free(network);
}

static void assert_refits_to(const ig_refitter *refitter, float first) {
    ig_engine *engine;
    ig_context *context;
    assert_ok(ig_refitter_build(refitter, NULL, &engine));
    assert_ok(ig_context_create(engine, &context));
    assert_ok(ig_context_run(context));
    assert_float_equal(*(const float *)ig_tensor_data(ig_context_output(context, 0)), -first, 0);
    ig_context_free(context);
    ig_engine_free(engine);
}

static ig_engine *original;

static int open_refitter(void **state) {
    ig_engine *built;
    write_model("w", 1);
    assert_ok(ig_engine_build_file(path, NULL, &built));
    assert_ok(ig_engine_save(built, path));
    assert_ok(ig_engine_load_file(path, NULL, &original));
    assert_int_equal(unlink(path), 0);
    ig_engine_free(built);
    assert_ok(ig_refitter_create(original, (ig_refitter **)state));
    return 0;
}

static int close_refitter(void **state) {
    ig_refitter_free(*state);
    ig_engine_free(original);
    unlink(path);
    return 0;
}

static void a_file_may_be_rewritten_once_it_is_read(void **state) {
    write_model("another", 2);
    assert_fails(ig_refitter_read_model(*state, path), "no weight 'another'");
    assert_refits_to(*state, 1);
    for (int step = 3; step < 5; step++) {
        write_model("w", (float)step);
        assert_ok(ig_refitter_read_model(*state, path));
        write_model("w", 0);
        assert_refits_to(*state, (float)step);
    }
}

int main(void) {
    if (close(mkstemp(path))) return 1;
    const struct CMUnitTest tests[] = {cmocka_unit_test_setup_teardown(
        a_file_may_be_rewritten_once_it_is_read, open_refitter, close_refitter)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
