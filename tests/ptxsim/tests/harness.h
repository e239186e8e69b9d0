// What the simulator's tests share. It uses only the driver API and NVRTC.
#ifndef SIM_HARNESS_H
#define SIM_HARNESS_H

#include "api.h"
#include "support/check.h"

#include <stdbool.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define assert_cuda(call) assert_int_equal(call, CUDA_SUCCESS)
// The call gives the error, and prints a report that holds `text`.
#define assert_refused(call, error, text)                                                          \
    (begin_report(), check_report(call, CUDA_ERROR_##error, text, __FILE__, __LINE__))

// cmocka fixtures: a fresh context is current during the test.
int open_context(void **state);
int close_context(void **state);
#define CONTEXT_TEST(test) cmocka_unit_test_setup_teardown(test, open_context, close_context)

// Like 90.
int device_architecture(void);

// A cubin for the device, kept until the program ends. Skips the test if there is no NVRTC.
const void *compile_text(const char *text);
// The same for a file in this folder, which is compiled once.
const void *compile_file(const char *name);

CUfunction load_kernel(const void *image, const char *name);
CUdeviceptr upload(const void *data, size_t size);
CUdeviceptr zeros(size_t size);
// Launches kernel(in, out, n) and waits for it.
CUresult run_kernel(CUfunction kernel, unsigned blocks, unsigned threads, CUdeviceptr in,
                    CUdeviceptr out, int n);

uint64_t next_random(void);

void begin_report(void);
void check_report(CUresult result, CUresult expected, const char *text, const char *file, int line);

#endif
