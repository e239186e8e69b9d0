/* Memory on a card and pinned on the host, and copies between them. */
#include "cuda/card.h"

ig_status ig_card_allocate(const ig_backend *backend, ig_memory_kind kind, size_t size,
                           void **memory) {
    const ig_card *card = ig_card_of(backend);
    size_t bytes = size ? size : 1;
    cu_result result;
    *memory = NULL;
    if (kind == IG_PINNED_MEMORY) {
        /* Under unified addressing, which every 64-bit system has, kernels use the same address. */
        unsigned flags = IG_CU_PORTABLE | IG_CU_MAPPED;
        result = IG_ON_CARD(card, ig_cu.allocate_pinned(memory, bytes, flags));
    } else {
        cu_address address = 0;
        result = IG_ON_CARD(card, ig_cu.allocate(&address, bytes));
        *memory = (void *)(uintptr_t)address;
    }
    const char *doing = kind == IG_PINNED_MEMORY ? "pin memory" : "allocate GPU memory";
    return ig_where(ig_cuda_check(result, doing), "%zu bytes", size);
}

void ig_card_release(const ig_backend *backend, ig_memory_kind kind, void *memory) {
    if (!memory) return;
    (void)IG_ON_CARD(ig_card_of(backend), kind == IG_PINNED_MEMORY
                                              ? ig_cu.release_pinned(memory)
                                              : ig_cu.release((uintptr_t)memory));
}

static cu_result start_copy(cu_stream stream, ig_direction direction, void *to, const void *from,
                            size_t size) {
    switch (direction) {
    case IG_TO_DEVICE: return ig_cu.copy_to_device((uintptr_t)to, from, size, stream);
    case IG_TO_HOST: return ig_cu.copy_to_host(to, (uintptr_t)from, size, stream);
    default: return ig_cu.copy_within((uintptr_t)to, (uintptr_t)from, size, stream);
    }
}

ig_status ig_card_copy(void *stream, ig_direction direction, void *to, const void *from,
                       size_t size) {
    const ig_card_stream *s = stream;
    if (!size) return IG_OK;
    return ig_cuda_check(IG_ON_CARD(s->card, start_copy(s->handle, direction, to, from, size)),
                         "copy on the GPU");
}
