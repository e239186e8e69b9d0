/* Loads NVIDIA's driver, and words its errors. */
#include "cuda/driver.h"

#include <pthread.h>
#include <string.h>

#include "base/conventions.h"
#include "base/os.h"
#include "cuda/cuda.h"

enum { LEAST_VERSION = 11040 };
#define LEAST_DRIVER "NVIDIA's driver 470 (CUDA 11.4) or later is needed"

ig_cuda_calls ig_cu;

#define SYMBOL(field, symbol, type, parameters) {#symbol, offsetof(ig_cuda_calls, field)},
static const ig_symbol symbols[] = {IG_CUDA_SYMBOLS(SYMBOL)};

static int driver_version;
static ig_status failure;
static bool is_inherited;

static ig_status initialize(void) {
    cu_result result = ig_cu.init(0);
    if (result == IG_CU_STUB_LIBRARY)
        return ig_fail(IG_UNSUPPORTED, "%s is the toolkit's stub: " LEAST_DRIVER,
                       ig_conventions.cuda_driver);
    if (result == IG_CU_NO_DEVICE)
        return ig_fail(IG_UNSUPPORTED, "NVIDIA's driver is installed, but finds no GPU");
    return ig_recode(ig_cuda_check(result, "start NVIDIA's driver"), IG_IO_ERROR, IG_UNSUPPORTED);
}

static ig_status load(void) {
    void *library;
    IG_TRY(ig_where(ig_open_library(ig_conventions.cuda_driver, &library), LEAST_DRIVER));
    const char *missing = ig_bind_symbols(library, symbols, IG_COUNT_OF(symbols), &ig_cu);
    if (ig_cu.version && !ig_cu.version(&driver_version) && driver_version < LEAST_VERSION)
        return ig_fail(IG_UNSUPPORTED, "the driver is for CUDA %d.%d: " LEAST_DRIVER,
                       driver_version / 1000, driver_version % 1000 / 10);
    if (missing)
        return ig_fail(IG_UNSUPPORTED, "%s lacks %s: " LEAST_DRIVER, ig_conventions.cuda_driver,
                       missing);
    IG_TRY(initialize());
    return ig_cuda_check(ig_cu.version(&driver_version), "read the driver's version");
}

static void note_fork(void) {
    is_inherited = true;
}

static void load_once(void) {
    failure = load();
    if (!failure) ig_on_fork(note_fork);
}

bool ig_cuda_is_inherited(void) {
    return is_inherited;
}

ig_status ig_cuda_expect_own_process(void) {
    if (!is_inherited) return IG_OK;
    return ig_fail(IG_UNSUPPORTED,
                   "CUDA does not work in the fork of a process that has started it: "
                   "fork before the first engine is opened, or spawn the process");
}

ig_status ig_cuda_load_driver(int *version) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    *version = driver_version;
    if (failure) return ig_fail(ig_status_code(failure), "%s", ig_status_message(failure));
    return ig_cuda_expect_own_process();
}

ig_status ig_cuda_check(cu_result result, const char *doing) {
    if (result == IG_CU_SUCCESS) return IG_OK;
    IG_TRY(ig_cuda_expect_own_process());
    ig_code code = result == IG_CU_OUT_OF_MEMORY ? IG_NO_MEMORY : IG_IO_ERROR;
    const char *name, *text;
    if (ig_cu.error_name(result, &name) || ig_cu.error_text(result, &text))
        return ig_fail(code, "cannot %s: the driver's error %u", doing, result);
    return ig_fail(code, "cannot %s: %s (%s)", doing, text, name);
}
