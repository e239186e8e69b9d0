/* The DLL, in a program whose code page is not UTF-8. */
#include <stdio.h>
#include <windows.h>

#include "support/check.h"

enum { PIXELS = 64, CLASSES = 10, CONTEXTS = 4 };

typedef struct reading {
    const ig_engine *engine;
    float scores[CLASSES];
} reading;

static ig_status read_digit(reading *r, ig_context *context) {
    float pixels[PIXELS];
    for (int i = 0; i < PIXELS; i++) pixels[i] = (float)(i * 7 % 17);
    const int64_t shape[] = {1, 1, 8, 8};
    ig_status status = ig_context_set_input(context, 0, IG_FLOAT32, 4, shape, pixels);
    if (!status) status = ig_context_set_output(context, 0, r->scores, sizeof r->scores);
    return status ? status : ig_context_run(context);
}

static DWORD WINAPI classify(void *argument) {
    reading *r = argument;
    ig_context *context = NULL;
    ig_status status = ig_context_create(r->engine, &context);
    if (!status) status = read_digit(r, context);
    ig_context_free(context);
    return status != IG_OK;
}

static int build(void **state) {
    return ig_engine_build_file("examples/digits/model.onnx", NULL, (ig_engine **)state) != IG_OK;
}

static int release(void **state) {
    ig_engine_free(*state);
    return 0;
}

static void paths_are_utf8(void **state) {
    assert_int_not_equal(GetACP(), CP_UTF8);
    char home[MAX_PATH], temporary[MAX_PATH];
    assert_true(GetCurrentDirectoryA(MAX_PATH, home) && GetTempPathA(MAX_PATH, temporary));
    assert_true(SetCurrentDirectoryA(temporary));
    ig_engine *loaded;
    assert_ok(ig_engine_save(*state, "é模型🙂.engine"));
    assert_ok(ig_engine_load_file("é模型🙂.engine", NULL, &loaded));
    reading expected = {.engine = *state}, found = {.engine = loaded};
    assert_int_equal(classify(&expected) | classify(&found), 0);
    assert_memory_equal(found.scores, expected.scores, sizeof found.scores);
    ig_engine_free(loaded);
    assert_true(DeleteFileW(L"é模型🙂.engine"));
    assert_fails(ig_engine_load_file("\xe9.engine", NULL, &loaded), "error 1113");
    assert_true(SetCurrentDirectoryA(home));
}

static void the_programs_own_threads_share_an_engine(void **state) {
    reading expected = {.engine = *state}, found[CONTEXTS];
    assert_int_equal(classify(&expected), 0);
    HANDLE threads[CONTEXTS];
    for (int i = 0; i < CONTEXTS; i++) {
        found[i] = (reading){.engine = *state};
        threads[i] = CreateThread(NULL, 0, classify, &found[i], 0, NULL);
    }
    assert_int_equal(WaitForMultipleObjects(CONTEXTS, threads, TRUE, INFINITE), WAIT_OBJECT_0);
    for (int i = 0; i < CONTEXTS; i++) {
        CloseHandle(threads[i]);
        assert_memory_equal(found[i].scores, expected.scores, sizeof expected.scores);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(paths_are_utf8),
                                       cmocka_unit_test(the_programs_own_threads_share_an_engine)};
    return cmocka_run_group_tests(tests, build, release);
}
