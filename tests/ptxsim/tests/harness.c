// Contexts, compilation, launches and captured reports for the simulator's tests.
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cuda/nvrtc.h"

static ig_arena lasting;

int open_context(void **state) {
    CUcontext context;
    if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0)) return 1;
    *state = context;
    return cuCtxSetCurrent(context);
}

int close_context(void **state) {
    (void)state;
    return cuCtxSetCurrent(NULL) || cuDevicePrimaryCtxRelease_v2(0);
}

int device_architecture(void) {
    int major, minor;
    assert_cuda(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0));
    assert_cuda(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0));
    return 10 * major + minor;
}

const void *compile_text(const char *text) {
    ig_nvrtc nvrtc;
    ig_status absence = ig_find_nvrtc(device_architecture(), 0, &nvrtc);
    if (absence && !getenv("INGOT_TEST_NEEDS_NVRTC")) {
        print_message("%s\n", ig_status_message(absence));
        ig_status_free(absence);
        skip();
    }
    assert_ok(absence);
    setenv("INGOT_CUDA_LINEINFO", "1", 1);
    ig_bytes cubin;
    assert_ok(ig_nvrtc_compile(&nvrtc, text, &lasting, &cubin));
    return cubin.data;
}

const void *compile_file(const char *name) {
    static const char *compiled_name;
    static const void *cubin;
    if (compiled_name && strcmp(name, compiled_name) == 0) return cubin;
    static char text[1 << 16];
    snprintf(text, sizeof text, "tests/ptxsim/tests/%s", name);
    FILE *file = fopen(text, "r");
    assert_non_null(file);
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    cubin = compile_text(text);
    compiled_name = name;
    return cubin;
}

CUfunction load_kernel(const void *image, const char *name) {
    CUmodule module;
    CUfunction kernel;
    assert_cuda(cuModuleLoadData(&module, image));
    assert_cuda(cuModuleGetFunction(&kernel, module, name));
    return kernel;
}

CUdeviceptr zeros(size_t size) {
    CUdeviceptr address;
    assert_cuda(cuMemAlloc_v2(&address, size));
    assert_cuda(cuMemsetD8_v2(address, 0, size));
    assert_cuda(cuCtxSynchronize());
    return address;
}

CUdeviceptr upload(const void *data, size_t size) {
    CUdeviceptr address = zeros(size);
    assert_cuda(cuMemcpyHtoD_v2(address, data, size));
    assert_cuda(cuCtxSynchronize());
    return address;
}

CUresult run_kernel(CUfunction kernel, unsigned blocks, unsigned threads, CUdeviceptr in,
                    CUdeviceptr out, int n) {
    void *arguments[] = {&in, &out, &n};
    CUresult result = cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, NULL, arguments, NULL);
    return result ? result : cuCtxSynchronize();
}

uint64_t next_random(void) {
    static uint64_t state = 1;
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    return state * 0x9e3779b97f4a7c15u;
}

static FILE *report;
static int saved_stderr;

void begin_report(void) {
    report = tmpfile();
    assert_non_null(report);
    saved_stderr = dup(STDERR_FILENO);
    dup2(fileno(report), STDERR_FILENO);
}

void check_report(CUresult result, CUresult expected, const char *text, const char *file,
                  int line) {
    dup2(saved_stderr, STDERR_FILENO);
    close(saved_stderr);
    char printed[2048];
    rewind(report);
    printed[fread(printed, 1, sizeof printed - 1, report)] = '\0';
    fclose(report);
    if (result == expected && strstr(printed, text)) return;
    print_error("expected error %d and \"%s\", got %d and \"%s\"\n", expected, text, result,
                printed);
    _fail(file, line);
}
