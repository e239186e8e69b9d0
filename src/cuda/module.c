/* Loading compiled modules, and launching their kernels. */
#include <stdio.h>
#include <string.h>

#include "cuda/card.h"

enum { DEFAULT_SHARED_BYTES = 48 << 10, MAX_BLOCKS_ON_LATER_AXES = 65535 };

typedef struct loaded_module {
    const ig_card *card;
    cu_module handle;
} loaded_module;

/* Those of one source; NULL for a number that it does not use. */
typedef struct kernel_set {
    cu_function at[IG_MAX_KERNELS];
} kernel_set;

static void unload(void *argument) {
    const loaded_module *module = argument;
    if (module->handle) (void)IG_ON_CARD(module->card, ig_cu.unload_module(module->handle));
}

/* A driver takes no code of a later major version, and says only that it is invalid. */
static ig_status check_loading(const ig_card *card, cu_result result) {
    ig_status status = ig_cuda_check(result, "load the kernels");
    if (result != IG_CU_BAD_IMAGE && result != IG_CU_NO_BINARY && result != IG_CU_NEWER_PTX)
        return status;
    return ig_where(status, "the driver is for CUDA %d.%d, so build with no later NVRTC",
                    card->driver_version / 1000, card->driver_version % 1000 / 10);
}

ig_status ig_card_load_module(const ig_backend *backend, ig_arena *arena, ig_bytes bytes,
                              void **module) {
    loaded_module *loaded = IG_NEW(arena, loaded_module, 1);
    loaded->card = ig_card_of(backend);
    ig_arena_defer(arena, unload, loaded);
    *module = loaded;
    /* The driver is given no size, and reads a cubin's headers in place and PTX to its end. */
    char *image = IG_NEW(arena, char, bytes.size + 1);
    memcpy(image, bytes.data, bytes.size);
    return check_loading(loaded->card,
                         IG_ON_CARD(loaded->card, ig_cu.load_module(&loaded->handle, image)));
}

static cu_result allow_all_shared_memory(const ig_card *card, cu_function kernel) {
    int fixed = 0;
    if (card->shared_limit <= DEFAULT_SHARED_BYTES) return IG_CU_SUCCESS;
    cu_result result = ig_cu.function_attribute(&fixed, IG_CU_STATIC_SHARED, kernel);
    if (result) return result;
    return ig_cu.set_function_attribute(kernel, IG_CU_DYNAMIC_SHARED,
                                        (int)card->shared_limit - fixed);
}

static cu_result find_kernels(const loaded_module *module, int entry, kernel_set *kernels) {
    bool any = false;
    for (int i = 0; i < IG_MAX_KERNELS; i++) {
        char name[32];
        cu_function kernel;
        snprintf(name, sizeof name, "ig_%d_%d", entry, i);
        cu_result result = ig_cu.find_function(&kernel, module->handle, name);
        if (result == IG_CU_NOT_FOUND) continue;
        if (!result) result = allow_all_shared_memory(module->card, kernel);
        if (result) return result;
        kernels->at[i] = kernel;
        any = true;
    }
    return any ? IG_CU_SUCCESS : IG_CU_NOT_FOUND;
}

ig_status ig_card_find_code(const ig_backend *backend, ig_arena *arena, void *module, int entry,
                            const void **code) {
    kernel_set *kernels = IG_NEW(arena, kernel_set, 1);
    *code = kernels;
    return ig_cuda_check(IG_ON_CARD(ig_card_of(backend), find_kernels(module, entry, kernels)),
                         "find a layer's kernels");
}

static ig_status count_blocks(const ig_grid *grid, unsigned blocks[3]) {
    for (int axis = 0; axis < 3; axis++) {
        long long count = grid->blocks[axis], most = axis ? MAX_BLOCKS_ON_LATER_AXES : INT32_MAX;
        if (count < 0 || count > most)
            return ig_fail(IG_UNSUPPORTED, "it needs %lld blocks on axis %d, and a GPU allows %lld",
                           count, axis, most);
        blocks[axis] = count ? (unsigned)count : 1;
    }
    return IG_OK;
}

ig_status ig_cuda_launch(const ig_launch *launch, int kernel, ig_grid grid, const void *arguments,
                         size_t size) {
    const ig_card_stream *s = launch->stream;
    const kernel_set *kernels = launch->code;
    unsigned blocks[3];
    IG_TRY(count_blocks(&grid, blocks));
    if (!kernels || !kernels->at[kernel])
        return ig_fail(IG_BAD_ENGINE, "the layer's code has no kernel %d", kernel);
    if (grid.shared_bytes > s->card->shared_limit)
        return ig_fail(IG_UNSUPPORTED, "it needs %zu bytes of shared memory, and %s allows %zu",
                       grid.shared_bytes, s->card->target, s->card->shared_limit);
    void *buffer[] = {IG_CU_ARGUMENTS, (void *)arguments, IG_CU_ARGUMENTS_SIZE, &size, NULL};
    cu_result result =
        IG_ON_CARD(s->card, ig_cu.launch(kernels->at[kernel], blocks[0], blocks[1], blocks[2],
                                         (unsigned)grid.threads, 1, 1, (unsigned)grid.shared_bytes,
                                         s->handle, NULL, buffer));
    return ig_cuda_check(result, "launch a kernel");
}

ig_divisor ig_cuda_divisor(int64_t value) {
    /* Any divisor from 2^31 up gives 0, and nothing is divided by the size of an empty axis. */
    uint64_t divisor = (uint64_t)ig_min(ig_max(value, 1), (int64_t)1 << 31);
    uint32_t shift = 0;
    while ((uint64_t)1 << shift < divisor) shift++;
    uint64_t excess = ((uint64_t)1 << shift) - divisor;
    return (ig_divisor){(uint32_t)divisor, (uint32_t)((excess << 32) / divisor + 1), shift};
}
