/* Targets, finding NVRTC, compiling, and the cache of modules. None of it needs a driver. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os.h"
#include "cuda/cuda.h"
#include "cuda/nvrtc.h"
#include "support/gpu.h"
#include "support/gpu_targets.h"

static ig_arena arena;

static const char plain[] = "IG_KERNEL(0, 32)(float *const out) { *out = 1; }";

static const ig_backend *target(const char *name) {
    const ig_backend *backend;
    assert_ok(ig_cuda_target(name, &backend));
    require_nvrtc(backend);
    return backend;
}

static ig_status compile(const char *name, const char *source, ig_bytes *module) {
    const ig_backend *backend = target(name);
    ig_compiled compiled = {0};
    ig_status status = backend->calls->compile(backend, &source, 1, 1, &arena, &compiled);
    *module = compiled.module;
    return status;
}

static void assert_same_bytes(ig_bytes a, ig_bytes b) {
    assert_int_equal(a.size, b.size);
    assert_memory_equal(a.data, b.data, a.size);
}

static void targets_are_architectures_from_sm_50(void **state) {
    (void)state;
    static const char *const wrong[] = {"",   "sm_",    "sm_35",         "sm_77",
                                        "90", "sm_90a", "sm_99999999999"};
    const ig_backend *backend, *again;
    for (size_t i = 0; i < IG_COUNT_OF(wrong); i++)
        assert_fails(ig_cuda_target(wrong[i], &backend), "expected sm_50 or a later");
    assert_ok(ig_cuda_target("sm_87", &backend));
    assert_ok(ig_cuda_target("sm_87", &again));
    assert_ptr_equal(backend, again);
    assert_int_equal(backend->version, 87);
    assert_false(backend->calls->describe(backend).present);
}

static void a_missing_nvrtc_is_named_with_the_release_that_would_do(void **state) {
    (void)state;
    const char *places = getenv("INGOT_NVRTC");
    places = ig_format(&arena, "%s", places ? places : "");
    ig_nvrtc nvrtc;
    setenv("INGOT_NVRTC", "tests/c", 1);
    assert_fails(ig_find_nvrtc(90, 13000, &nvrtc), "install nvidia-cuda-nvrtc`");
    assert_fails(ig_find_nvrtc(90, 12040, &nvrtc), "nvidia-cuda-nvrtc-cu12");
    assert_fails(ig_find_nvrtc(61, 13000, &nvrtc), "nvidia-cuda-nvrtc-cu12");
    setenv("INGOT_NVRTC", "libm.so.6", 1);
    assert_fails(ig_find_nvrtc(86, 11040, &nvrtc), "libm.so.6 is not NVRTC");
    setenv("INGOT_NVRTC", places, 1);
    target("sm_80");
    assert_fails(ig_find_nvrtc(80, 10020, &nvrtc), "too new for the driver");
}

static void only_a_card_newer_than_nvrtc_gets_ptx(void **state) {
    (void)state;
    ig_bytes module;
    assert_ok(compile("sm_80", plain, &module));
    assert_memory_equal(module.data, "\177ELF", 4);
    assert_ok(compile("sm_990", plain, &module));
    assert_non_null(strstr(module.data, ".entry ig_0_0"));
}

static void an_error_holds_the_log(void **state) {
    (void)state;
    ig_bytes module;
    assert_fails(compile("sm_80", "IG_KERNEL(0, 32)(int a) { misspelt(a); }", &module),
                 "\"misspelt\" is undefined");
}

static void grouped_sources_stay_apart_and_ignore_the_threads(void **state) {
    (void)state;
    enum { COUNT = 14 };
    const char *sources[COUNT];
    for (int i = 0; i < COUNT; i++)
        sources[i] = ig_format(&arena,
                               "#if defined VALUE || defined TWICE\n#error leaked\n#endif\n"
                               "#define VALUE %d\n#define TWICE(x) (2 * (x))\n"
                               "struct arguments { int *out; };\n"
                               "IG_KERNEL(0, 32)(const arguments a) { *a.out = TWICE(VALUE); }",
                               i);
    const ig_backend *backend = target("sm_80");
    ig_compiled alone[COUNT], threaded[COUNT];
    assert_ok(backend->calls->compile(backend, sources, COUNT, 1, &arena, alone));
    assert_ok(backend->calls->compile(backend, sources, COUNT, 3, &arena, threaded));
    assert_ptr_equal(alone[0].module.data, alone[1].module.data);
    assert_ptr_not_equal(alone[0].module.data, alone[COUNT - 1].module.data);
    for (int i = 0; i < COUNT; i++) {
        assert_int_equal(alone[i].entry, threaded[i].entry);
        assert_same_bytes(alone[i].module, threaded[i].module);
    }
}

static ino_t inode_of(const char *path) {
    struct stat found;
    assert_int_equal(stat(path, &found), 0);
    return found.st_ino;
}

/* Compiles again, and says whether that replaced the entry. */
static bool is_compiled_anew(const char *entry, ig_bytes expected) {
    ino_t before = inode_of(entry);
    ig_bytes module;
    assert_ok(compile("sm_80", plain, &module));
    assert_same_bytes(module, expected);
    return inode_of(entry) != before;
}

static void the_cache_is_used_and_harmless_when_damaged(void **state) {
    (void)state;
    target("sm_80");
    char folder[] = "/tmp/ingot-cache-XXXXXX";
    assert_non_null(mkdtemp(folder));
    const char *cache = ig_format(&arena, "%s/new", folder);
    setenv("INGOT_CACHE_DIR", cache, 1);
    ig_bytes module, whole;
    assert_ok(compile("sm_80", plain, &module));
    glob_t entries;
    assert_int_equal(glob(ig_format(&arena, "%s/*", cache), 0, NULL, &entries), 0);
    assert_int_equal(entries.gl_pathc, 1);
    const char *entry = entries.gl_pathv[0];
    assert_false(is_compiled_anew(entry, module));

    assert_ok(ig_map_file(&arena, entry, &whole));
    const char *bytes = whole.data;
    const ig_bytes damaged[][3] = {
        {{bytes, 0}},
        {{bytes, whole.size - 1}},
        {{bytes, 20}, {"\1", 1}, {bytes + 21, whole.size - 21}},
        {{bytes, whole.size - 1}, {"\xa5", 1}},
    };
    for (size_t i = 0; i < IG_COUNT_OF(damaged); i++) {
        assert_ok(ig_write_file(entry, damaged[i], 3));
        assert_true(is_compiled_anew(entry, module));
    }

    /* No folder can be made inside a file. */
    setenv("INGOT_CACHE_DIR", ig_format(&arena, "%s/below", entry), 1);
    assert_false(is_compiled_anew(entry, module));
    setenv("INGOT_CACHE_DIR", "", 1);
    assert_int_equal(unlink(entry) | rmdir(cache) | rmdir(folder), 0);
    globfree(&entries);
}

static void spilled_registers_are_seen(void **state) {
    (void)state;
    /* Two blocks of 1024 threads leave each thread 32 registers. */
    static const char crowded[] = "IG_KERNEL(0, 1024, 2)(volatile float *const data) {\n"
                                  "    float held[48];\n"
                                  "#pragma unroll\n"
                                  "    for (int i = 0; i < 48; i++) held[i] = data[i];\n"
                                  "#pragma unroll\n"
                                  "    for (int i = 0; i < 48; i++) data[i] = held[47 - i];\n"
                                  "}";
    ig_bytes module;
    assert_ok(compile("sm_80", crowded, &module));
    assert_true(local_bytes(module) > 0);
    assert_ok(compile("sm_80", plain, &module));
    assert_int_equal(local_bytes(module), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(targets_are_architectures_from_sm_50),
        cmocka_unit_test(a_missing_nvrtc_is_named_with_the_release_that_would_do),
        cmocka_unit_test(only_a_card_newer_than_nvrtc_gets_ptx),
        cmocka_unit_test(an_error_holds_the_log),
        cmocka_unit_test(grouped_sources_stay_apart_and_ignore_the_threads),
        cmocka_unit_test(the_cache_is_used_and_harmless_when_damaged),
        cmocka_unit_test(spilled_registers_are_seen),
    };
    setenv("INGOT_CACHE_DIR", "", 1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
