/* What the libFuzzer targets share. */
#ifndef IG_FUZZERS_FUZZER_H
#define IG_FUZZERS_FUZZER_H

#include <ingot/ingot.h>

#include "base/arena.h"

/* What the caches are for. Targets run in the root of the repository. */
#define CACHED_MODEL "tests/releases/0.1.0/model.onnx"

/* Each target defines this. It runs under ig_protect, and may fail in any orderly way. */
ig_status fuzz(ig_arena *arena, ig_bytes input);

/* A file that holds `contents` for the life of the arena. */
const char *file_with(ig_arena *arena, ig_bytes contents);
/* Has the sanitizers look at these bytes, or at a text that may be NULL. */
void touch(const void *data, size_t size);
void touch_text(const char *text);
void touch_tensor(const ig_tensor *tensor);
/* Reads all that an engine says of itself. */
void touch_engine(const ig_engine *engine);

/* For the CPU, on one thread, with nothing timed: the same input then takes the same path. */
ig_options *steady_options(ig_arena *arena);
/* Frees `*engine` along with the arena. */
ig_engine **engine_slot(ig_arena *arena);

/* inputs.c: runs an engine at two sets of shapes, on inputs that `model` suggests. */
ig_status run_engine(ig_arena *arena, const ig_engine *engine, ig_bytes model);

typedef struct mutation {
    ig_arena arena;
    ig_bytes input, donor; /* the donor is empty outside a crossover */
    unsigned seed;
    ig_bytes result;
} mutation;

/* Runs `change` on the mutation, and copies its result out. Returns the size, or 0 on failure. */
size_t apply_mutation(ig_status (*change)(void *), mutation m, uint8_t *out, size_t capacity);

/* libFuzzer's interface. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t capacity, unsigned seed);

#endif
