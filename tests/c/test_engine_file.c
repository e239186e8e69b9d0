/* The engine file's container: round trips, sharing, and every kind of damage. */
#define _POSIX_C_SOURCE 200809L

#include "base/os.h"
#include "runtime/engine_file.h"
#include "support/check.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { HEADER_VERSION = 8, HEADER_CHECKSUM = 40 };

typedef struct fixture {
    ig_arena arena;
    char path[32];
    ig_plan_image plans[2];
    ig_engine_image image;
} fixture;

static ig_bytes pattern(ig_arena *arena, size_t size, unsigned seed) {
    uint8_t *bytes = ig_alloc_data(arena, size);
    for (size_t i = 0; i < size; i++) bytes[i] = (uint8_t)(1 + (i * 7 + seed) % 251);
    return (ig_bytes){bytes, size};
}

static int set_up(void **state) {
    fixture *f = *state = calloc(1, sizeof *f);
    ig_arena *arena = &f->arena;
    *f = (fixture){.path = "/tmp/ingot-engine-XXXXXX"};
    close(mkstemp(f->path));
    f->plans[0] = (ig_plan_image){"cpu-avx2", "1.2.3", .skeleton = pattern(arena, 70, 1)};
    f->plans[1] = (ig_plan_image){"cpu-neon", "1.2.4", .skeleton = pattern(arena, 64, 2)};
    f->image = (ig_engine_image){.source = pattern(arena, 33, 3),
                                 .options = pattern(arena, 9, 4),
                                 .plans = f->plans,
                                 .plan_count = 2};
    IG_PUSH(arena, f->image.source_blobs, pattern(arena, 100, 5));
    IG_PUSH(arena, f->image.source_blobs, pattern(arena, 129, 6));
    IG_PUSH(arena, f->plans[0].blobs, pattern(arena, 0, 0));
    IG_PUSH(arena, f->plans[0].blobs, pattern(arena, 129, 6));
    IG_PUSH(arena, f->plans[1].blobs, pattern(arena, 50, 7));
    return 0;
}

static int tear_down(void **state) {
    fixture *f = *state;
    ig_arena_free(&f->arena);
    remove(f->path);
    free(f);
    return 0;
}

/* Writes the image, and returns a copy of the file that the test may change. */
static ig_bytes saved(fixture *f, const ig_engine_image *image) {
    ig_bytes file;
    assert_ok(ig_write_engine_file(image, f->path));
    assert_ok(ig_map_file(&f->arena, f->path, &file));
    file.data = memcpy(ig_alloc_data(&f->arena, file.size + 1), file.data, file.size);
    return file;
}

static void flip(const void *bytes, size_t at) {
    ((uint8_t *)bytes)[at] ^= 0x10;
}

static void assert_same(ig_bytes found, ig_bytes expected) {
    assert_int_equal(found.size, expected.size);
    assert_memory_equal(found.data, expected.data, found.size);
}

static void assert_same_blobs(const ig_blobs *found, const ig_blobs *expected) {
    assert_int_equal(found->count, expected->count);
    for (size_t i = 0; i < found->count; i++) {
        assert_same(found->items[i], expected->items[i]);
        assert_int_equal((uintptr_t)found->items[i].data % IG_ALIGNMENT, 0);
    }
}

static ig_status read_and_verify(ig_arena *arena, ig_bytes file) {
    ig_engine_image image;
    IG_TRY(ig_read_engine_file(arena, file, &image));
    for (size_t i = 0; i < image.plan_count; i++)
        IG_TRY(ig_verify_plan(&image, &image.plans[i], 1));
    return ig_verify_source(&image, 1);
}

static void reads_back_what_it_wrote(void **state) {
    fixture *f = *state;
    ig_bytes file = saved(f, &f->image);
    ig_engine_image read;
    assert_true(ig_is_engine(file.data, 8));
    assert_ok(ig_read_engine_file(&f->arena, file, &read));
    assert_same(read.source, f->image.source);
    assert_same(read.options, f->image.options);
    assert_same_blobs(&read.source_blobs, &f->image.source_blobs);
    assert_int_equal(read.plan_count, 2);
    for (size_t i = 0; i < 2; i++) {
        assert_string_equal(read.plans[i].target, f->plans[i].target);
        assert_string_equal(read.plans[i].release, f->plans[i].release);
        assert_same(read.plans[i].skeleton, f->plans[i].skeleton);
        assert_same_blobs(&read.plans[i].blobs, &f->plans[i].blobs);
    }
    assert_ptr_equal(read.plans[0].blobs.items[1].data, read.source_blobs.items[1].data);
    assert_same(saved(f, &read), file);
}

static void refuses_every_truncation(void **state) {
    fixture *f = *state;
    ig_bytes file = saved(f, &f->image);
    assert_fails(read_and_verify(&f->arena, (ig_bytes){file.data, 0}), "empty");
    for (size_t size = 1; size < file.size; size++)
        assert_fails(read_and_verify(&f->arena, (ig_bytes){file.data, size}), "truncated");
    assert_fails(read_and_verify(&f->arena, (ig_bytes){file.data, file.size + 1}), "damaged");
}

static void notices_any_changed_byte_but_padding(void **state) {
    fixture *f = *state;
    ig_bytes file = saved(f, &f->image);
    ig_engine_image read;
    assert_ok(ig_read_engine_file(&f->arena, file, &read));
    size_t first_block =
        (size_t)((const char *)read.plans[0].skeleton.data - (const char *)file.data);
    for (size_t at = 0; at < file.size; at++) {
        /* The patterns hold no zeros, and padding is shorter than the alignment. */
        if (at + IG_ALIGNMENT > first_block && !((const uint8_t *)file.data)[at]) continue;
        flip(file.data, at);
        ig_status status = read_and_verify(&f->arena, file);
        assert_int_equal(ig_status_code(status), IG_BAD_ENGINE);
        ig_status_free(status);
        flip(file.data, at);
    }
}

static void verifies_only_what_is_asked_for(void **state) {
    fixture *f = *state;
    size_t size = (3 << 20) + 5;
    IG_PUSH(&f->arena, f->plans[1].blobs, pattern(&f->arena, size, 8));
    ig_engine_image read;
    assert_ok(ig_read_engine_file(&f->arena, saved(f, &f->image), &read));
    for (size_t at = 4; at < size; at += 1 << 20) {
        flip(read.plans[1].blobs.items[1].data, at);
        assert_ok(ig_verify_plan(&read, &read.plans[0], 2));
        assert_ok(ig_verify_source(&read, 2));
        assert_fails(ig_verify_plan(&read, &read.plans[1], 2), "fails its checksum");
        assert_fails(ig_write_engine_file(&read, f->path), "fails its checksum");
        flip(read.plans[1].blobs.items[1].data, at);
    }
    assert_ok(ig_verify_plan(&read, &read.plans[1], 2));
}

static void names_a_newer_format(void **state) {
    fixture *f = *state;
    ig_bytes file = saved(f, &f->image);
    uint8_t *bytes = (uint8_t *)file.data;
    bytes[HEADER_VERSION] = 2;
    memcpy(bytes + HEADER_CHECKSUM, &(uint64_t){ig_hash(bytes, HEADER_CHECKSUM)}, sizeof(uint64_t));
    assert_fails(read_and_verify(&f->arena, file), "format version 2");
}

static void names_an_onnx_model(void **state) {
    fixture *f = *state;
    ig_bytes model = {"\x08\x07\x12\x07pytorch", 11};
    assert_false(ig_is_engine(model.data, model.size));
    assert_fails(read_and_verify(&f->arena, model), "the file is an ONNX model");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(reads_back_what_it_wrote, set_up, tear_down),
        cmocka_unit_test_setup_teardown(refuses_every_truncation, set_up, tear_down),
        cmocka_unit_test_setup_teardown(notices_any_changed_byte_but_padding, set_up, tear_down),
        cmocka_unit_test_setup_teardown(verifies_only_what_is_asked_for, set_up, tear_down),
        cmocka_unit_test_setup_teardown(names_a_newer_format, set_up, tear_down),
        cmocka_unit_test_setup_teardown(names_an_onnx_model, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
