/* A run's tensors share one block, in which AddressSanitizer cannot see one overrun another. Here
 * each has a place of its own, and what lies between them is poisoned. */
#include <sanitizer/asan_interface.h>

#include "runtime/offsets.h"

/* The linker sends the library's calls here. */
__typeof__(ig_assign_offsets) __wrap_ig_assign_offsets;
__typeof__(ig_lay_out_memory) __real_ig_lay_out_memory, __wrap_ig_lay_out_memory;

/* Those of the layout that is being made. */
static _Thread_local ig_slot *const *placed;
static _Thread_local size_t placed_count;

size_t __wrap_ig_assign_offsets(ig_arena *scratch, ig_slot *const *roots, size_t count,
                                int alignment) {
    (void)scratch;
    placed = roots;
    placed_count = count;
    size_t total = 0, unit = (size_t)alignment;
    for (size_t i = 0; i < count && total < SIZE_MAX / 4; i++) {
        roots[i]->offset = total + unit;
        total += (ig_tensor_bytes(&roots[i]->tensor) / unit + 2) * unit;
    }
    return total;
}

ig_status __wrap_ig_lay_out_memory(ig_frame *frame) {
    IG_TRY(__real_ig_lay_out_memory(frame));
    ASAN_POISON_MEMORY_REGION(frame->memory.data, frame->memory.capacity);
    for (size_t i = 0; i < placed_count; i++)
        ASAN_UNPOISON_MEMORY_REGION(placed[i]->home, ig_tensor_bytes(&placed[i]->tensor));
    return IG_OK;
}
