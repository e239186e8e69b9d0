/* Reads an ONNX model, builds it and runs it; or gives it to one of the tools. */
#include <ingot/precision.h>
#include <math.h>
#include <stdlib.h>

#include "support/fuzzer.h"
#include "support/tree.h"
#include "tools/check.h"
#include "tools/inspect.h"
#include "tools/simplify/simplify.h"

/* By the model's version. Any other builds an optimised engine. */
enum {
    CHECK = 1,
    INSPECT,
    SIMPLIFY,
    SIMPLIFY_FOR_TENSORRT,
    FLOAT16,
    INT8,
    GPU,
    GPU_FLOAT16,
    TUNED,
    FIRST_REFERENCE = 12
};

static ig_status simplify(ig_arena *arena, ig_bytes model, const char *runtime) {
    ig_simplification job = {.path = file_with(arena, model), .runtime = runtime};
    return ig_simplify(arena, &job);
}

static ig_status choose_options(ig_options *options, int64_t version) {
    ig_options_set_reference(options, version >= FIRST_REFERENCE);
    ig_options_set_fp16(options, version == FLOAT16 || version == GPU_FLOAT16);
    ig_options_set_int8(options, version == INT8);
    /* Timing and threads make a run unrepeatable, so the short one has neither. */
    if (version == TUNED && getenv("INGOT_FUZZ_TIMING")) {
        IG_TRY(ig_options_set_threads(options, 3));
        return ig_options_set_optimization_level(options, 3);
    }
    if (version < FLOAT16 || version > GPU_FLOAT16) return IG_OK;
    /* Meeting a budget would time layers. */
    IG_TRY(ig_options_set_max_error(options, INFINITY));
    return version < GPU ? IG_OK : ig_options_add_target(options, "sm_90");
}

ig_status fuzz(ig_arena *arena, ig_bytes input) {
    ig_options *options = steady_options(arena);
    int64_t version = ig_int_field(input, IG_MODEL_VERSION);
    switch (version) {
    case CHECK: return ig_check_model(arena, file_with(arena, input), options, &(ig_remarks){0});
    case INSPECT: return ig_inspect_file(arena, file_with(arena, input), &(ig_contents){0});
    case SIMPLIFY: return simplify(arena, input, NULL);
    case SIMPLIFY_FOR_TENSORRT: return simplify(arena, input, "tensorrt-7");
    default: break;
    }
    IG_TRY(choose_options(options, version));
    ig_engine **engine = engine_slot(arena);
    IG_TRY(ig_engine_build_memory(input.data, input.size, NULL, options, engine));
    touch_engine(*engine);
    return run_engine(arena, *engine, input);
}

static ig_status change(void *argument) {
    mutation *m = argument;
    m->result = m->seed % 64 ? mutate_model(&m->arena, m->input, m->donor, m->seed)
                             : mutate_bytes(&m->arena, m->input);
    return IG_OK;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    return apply_mutation(change, (mutation){.input = {data, size}, .seed = seed}, data, capacity);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t capacity, unsigned seed) {
    mutation m = {.input = {data, size}, .donor = {other, other_size}, .seed = seed};
    /* libFuzzer would choose this half of the time. */
    if (seed % 8 != 1) m.donor.size = 0;
    return apply_mutation(change, m, out, capacity);
}
