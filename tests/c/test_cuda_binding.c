/* Our declarations of the driver and NVRTC against the CUDA toolkit's, where that is installed. The
 * simulator would only repeat our mistakes. */
#include <string.h>

#include "base/os.h"
#include "cuda/driver.h"
#include "cuda/nvrtc.h"
#include "support/check.h"

#ifdef IG_CUDA_STUB
#include <cuda.h>
#include <cudaTypedefs.h>
#include <nvrtc.h>

#define SAME_TYPE(a, b) __builtin_types_compatible_p(__typeof__(a), __typeof__(b))
#define CHECK_TYPE(field, symbol, type, parameters)                                                \
    _Static_assert(SAME_TYPE(ig_cu.field, PFN_##type) && SAME_TYPE(ig_cu.field, &symbol), #symbol);
#define CHECK_VALUE(name, value, theirs) _Static_assert((value) == (int)(theirs), #theirs);
IG_CUDA_SYMBOLS(CHECK_TYPE)
IG_CUDA_CONSTANTS(CHECK_VALUE)

#define CHECK_NVRTC_TYPE(field, symbol, result, parameters)                                        \
    _Static_assert(SAME_TYPE((ig_nvrtc_calls){0}.field, &symbol), #symbol);
IG_NVRTC_SYMBOLS(CHECK_NVRTC_TYPE)
_Static_assert(NVRTC_SUCCESS == 0, "NVRTC_SUCCESS");

/* cuda.h turns a call's plain name into that of its newest symbol, whose meaning is what we want.
 * The one exception is newer than CUDA 11.4. */
#define QUOTE(name) #name
#define NAMES(field, symbol, type, parameters) {#symbol, QUOTE(symbol)},
static const char *const names[][2] = {IG_CUDA_SYMBOLS(NAMES)};
#define NEWER_SYMBOL "cuEventElapsedTime_v2"

static void the_symbols_are_the_toolkits(void **state) {
    (void)state;
    void *stub;
    assert_ok(ig_open_library(IG_CUDA_STUB, &stub));
    for (size_t i = 0; i < IG_COUNT_OF(names); i++) {
        void *address;
        assert_null(ig_bind_symbols(stub, &(ig_symbol){names[i][0], 0}, 1, &address));
        if (strcmp(names[i][1], NEWER_SYMBOL) != 0) assert_string_equal(names[i][0], names[i][1]);
    }
    assert_ptr_equal(IG_CU_ARGUMENTS, CU_LAUNCH_PARAM_BUFFER_POINTER);
    assert_ptr_equal(IG_CU_ARGUMENTS_SIZE, CU_LAUNCH_PARAM_BUFFER_SIZE);

    /* Now that it is loaded, the stub is what the name libcuda.so.1 finds. */
    int version;
    assert_fails(ig_cuda_load_driver(&version), "the toolkit's stub");
}
#else
static void the_symbols_are_the_toolkits(void **state) {
    (void)state;
    print_message("the CUDA toolkit is not installed\n");
    skip();
}
#endif

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_symbols_are_the_toolkits)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
