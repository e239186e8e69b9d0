/* Reads a .npy file as each element type. */
#include "tools/npy.h"
#include "base/tensor.h"
#include "support/fuzzer.h"

ig_status fuzz(ig_arena *arena, ig_bytes input) {
    for (int dtype = IG_FLOAT32; dtype < IG_DTYPE_COUNT; dtype++) {
        ig_tensor *tensor;
        ig_status status = ig_read_npy(arena, input, (ig_dtype)dtype, &tensor);
        if (!status) touch_tensor(tensor);
        ig_status_free(status);
    }
    return IG_OK;
}
