/* Runs one input, within bounds that keep a valid but enormous model from stalling the search. */
#include "support/fuzzer.h"

#include <ingot/precision.h>
#include <ingot/tuning.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/os.h"
#include "cuda/card.h"
#include "ops/tensor/body.h"

enum { LARGEST_BLOCK = 3 << 19, MOST_TRIPS = 200 };

static int trips_left;

/* The linker sends the library's calls here. */
void *__real_ig_os_alloc(size_t size);
void *__wrap_ig_os_alloc(size_t size);
void *__wrap_ig_grow_pages(void *block, size_t size, size_t new_size);
ig_status __real_ig_run_trip(ig_trips *trips, int64_t trip);
ig_status __wrap_ig_run_trip(ig_trips *trips, int64_t trip);
__typeof__(ig_card_compile) __wrap_ig_card_compile;

void *__wrap_ig_os_alloc(size_t size) {
    return size > LARGEST_BLOCK ? NULL : __real_ig_os_alloc(size);
}

void *__wrap_ig_grow_pages(void *block, size_t size, size_t new_size) {
    (void)block, (void)size, (void)new_size;
    return NULL;
}

ig_status __wrap_ig_run_trip(ig_trips *trips, int64_t trip) {
    if (trips_left-- <= 0) return ig_fail(IG_CANCELLED, "too many trips");
    return __real_ig_run_trip(trips, trip);
}

/* A GPU's kernels are written, but compiling them would take far longer than all the rest. */
ig_status __wrap_ig_card_compile(const ig_backend *backend, const char *const *sources,
                                 size_t count, int threads, ig_arena *arena,
                                 ig_compiled *compiled) {
    (void)backend, (void)threads, (void)arena, (void)compiled;
    for (size_t i = 0; i < count; i++) touch_text(sources[i]);
    return ig_fail(IG_CANCELLED, "kernels are not compiled");
}

typedef struct attempt {
    ig_arena arena;
    ig_bytes input;
} attempt;

static ig_status try_input(void *argument) {
    attempt *a = argument;
    return fuzz(&a->arena, a->input);
}

/* Coverage varies with addresses and clocks. So in a short run each seed seems to cover something
 * of its own and no other input anything: the mutations then follow from the seeds alone. */
static void hide_coverage(void) {
    extern char __start___sancov_cntrs[], __stop___sancov_cntrs[];
    static size_t runs;
    const char *seeds = getenv("INGOT_FUZZ_SEEDS");
    if (!seeds) return;
    memset(__start___sancov_cntrs, 0,
           (uintptr_t)__stop___sancov_cntrs - (uintptr_t)__start___sancov_cntrs);
    if (runs <= strtoul(seeds, NULL, 10)) __start___sancov_cntrs[runs++] = 1;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    attempt a = {.input = {data, size}};
    trips_left = MOST_TRIPS;
    ig_status status = ig_protect(try_input, &a);
    if (status && !*ig_status_message(status)) abort();
    ig_status_free(status);
    ig_arena_free(&a.arena);
    hide_coverage();
    return 0;
}

size_t apply_mutation(ig_status (*change)(void *), mutation m, uint8_t *out, size_t capacity) {
    ig_status status = ig_protect(change, &m);
    size_t size = status || m.result.size > capacity ? 0 : m.result.size;
    if (size) memmove(out, m.result.data, size);
    ig_status_free(status);
    ig_arena_free(&m.arena);
    return size;
}

const char *file_with(ig_arena *arena, ig_bytes contents) {
    const char *path;
    if (ig_temporary_file(arena, &path)) abort();
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(contents.data, 1, contents.size, file) != contents.size || fclose(file))
        abort();
    return path;
}

void touch(const void *data, size_t size) {
    static char copy[4096];
    for (size_t at = 0; at < size; at += sizeof copy)
        memcpy(copy, (const char *)data + at, (size_t)ig_min(sizeof copy, (int64_t)(size - at)));
    __asm__ volatile("" : : "r"(copy) : "memory");
}

void touch_text(const char *text) {
    if (text) touch(text, strlen(text));
}

void touch_tensor(const ig_tensor *tensor) {
    touch(tensor->data, ig_tensor_bytes(tensor));
    for (size_t i = 0; ig_tensor_item(tensor, i); i++) touch_tensor(ig_tensor_item(tensor, i));
    if (tensor->kind != IG_TENSOR || tensor->dtype != IG_STRING) return;
    const ig_string *strings = tensor->data;
    for (int64_t i = 0; i < ig_count(tensor); i++) touch(strings[i].data, strings[i].size);
}

static void touch_port(const ig_port *port) {
    touch_text(ig_port_name(port));
    touch_text(ig_dtype_name(ig_port_dtype(port)));
    for (int axis = 0; axis < ig_port_rank(port); axis++)
        if (ig_port_dim(port, axis) < 0) touch_text(ig_port_dim_name(port, axis));
}

static void touch_layer(const ig_layer *layer) {
    touch_text(ig_layer_name(layer));
    touch_text(ig_layer_type(layer));
    touch_text(ig_layer_tactic(layer));
    touch_text(ig_dtype_name(ig_layer_precision(layer)));
    ig_layer_has_shared_scale(layer);
    for (size_t i = 0; ig_layer_origin(layer, i); i++) touch_text(ig_layer_origin(layer, i));
    for (size_t i = 0; ig_layer_input(layer, i); i++) touch_port(ig_layer_input(layer, i));
    for (size_t i = 0; ig_layer_output(layer, i); i++) touch_port(ig_layer_output(layer, i));
}

void touch_engine(const ig_engine *engine) {
    for (size_t i = 0; ig_engine_input(engine, i); i++) {
        const ig_port *port = ig_engine_input(engine, i);
        const int64_t *shape = ig_engine_profile_shape(engine, 0, i, IG_SHAPE_OPT);
        touch_port(port);
        if (shape) touch(shape, (size_t)ig_port_rank(port) * sizeof *shape);
    }
    for (size_t i = 0; ig_engine_output(engine, i); i++) {
        touch_port(ig_engine_output(engine, i));
        ig_engine_output_error(engine, i);
    }
    for (size_t i = 0; ig_engine_layer(engine, i); i++) touch_layer(ig_engine_layer(engine, i));
    for (size_t i = 0; i < ig_engine_metadata_count(engine); i++)
        touch_text(ig_engine_metadata_value(engine, i));
}

static void free_options(void *slot) {
    ig_options_free(*(ig_options **)slot);
}

ig_options *steady_options(ig_arena *arena) {
    ig_options **slot = IG_NEW(arena, ig_options *, 1);
    ig_arena_defer(arena, free_options, (void *)slot);
    if (ig_options_create(slot) || ig_options_set_device(*slot, "cpu") ||
        ig_options_set_threads(*slot, 1) || ig_options_set_optimization_level(*slot, 0))
        abort();
    return *slot;
}

static void free_engine(void *slot) {
    ig_engine_free(*(ig_engine **)slot);
}

ig_engine **engine_slot(ig_arena *arena) {
    ig_engine **slot = IG_NEW(arena, ig_engine *, 1);
    ig_arena_defer(arena, free_engine, (void *)slot);
    return slot;
}
