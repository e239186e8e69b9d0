// Each planted fault is caught, and the same kernel without it passes.
#include "harness.h"

#include <stdlib.h>

enum { THREADS = 64, BYTES = THREADS * sizeof(int) };

typedef struct {
    const char *kernel;
    CUresult error;
    const char *report;
} planted_fault;

static const planted_fault faults[] = {
    {"read_after_write", CUDA_ERROR_LAUNCH_FAILED, "thread 0 wrote with no barrier"},
    {"write_after_read", CUDA_ERROR_LAUNCH_FAILED, "read with no barrier"},
    {"two_writers", CUDA_ERROR_LAUNCH_FAILED, "thread 0 wrote with no barrier"},
    {"within_a_warp", CUDA_ERROR_LAUNCH_FAILED, "thread 1 wrote with no barrier"},
    {"reads_then_update", CUDA_ERROR_LAUNCH_FAILED, "several threads read"},
    {"broadcast_vector", CUDA_ERROR_LAUNCH_FAILED, "several threads read"},
    {"atomic_and_read", CUDA_ERROR_LAUNCH_FAILED, "several threads wrote"},
    {"uninitialised", CUDA_ERROR_LAUNCH_FAILED, "is uninitialised"},
    {"global_overrun", CUDA_ERROR_ILLEGAL_ADDRESS, "4 bytes at offset 256 of 256"},
    {"global_underrun", CUDA_ERROR_ILLEGAL_ADDRESS, "4 bytes at offset -4 of 256"},
    {"shared_overrun", CUDA_ERROR_ILLEGAL_ADDRESS, "offset 256 in a variable of 256 bytes"},
    {"local_overrun", CUDA_ERROR_ILLEGAL_ADDRESS, "local address 0x10 is out of bounds"},
    {"misaligned_store", CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned for 16 bytes"},
    {"warps_diverge", CUDA_ERROR_LAUNCH_FAILED, "barrier divergence"},
    {"named_barrier", CUDA_ERROR_LAUNCH_FAILED, "barrier divergence"},
    {"lanes_diverge", CUDA_ERROR_LAUNCH_FAILED, "deadlock"},
    {"wrong_mask", CUDA_ERROR_ILLEGAL_INSTRUCTION, "omits this lane"},
    {"traps", CUDA_ERROR_LAUNCH_FAILED,
     "in kernel traps, block (1, 0, 0), thread 37\n  at PTX line"},
    {"partial_warp", CUDA_ERROR_ILLEGAL_INSTRUCTION, "needs a whole warp"},
    {"short_wait", CUDA_ERROR_LAUNCH_FAILED, "has not waited for its cp.async"},
    {"wait_without_barrier", CUDA_ERROR_LAUNCH_FAILED, "thread 1 wrote with no barrier"},
};

static void test_planted_faults(void **state) {
    (void)state;
    for (const planted_fault *fault = faults; fault < faults + COUNT(faults); fault++) {
        CUfunction kernel = load_kernel(compile_file("faults.cu"), fault->kernel);
        CUdeviceptr in = zeros(BYTES), out = zeros(BYTES);
        assert_cuda(run_kernel(kernel, 2, THREADS, in, out, 0));
        begin_report();
        check_report(run_kernel(kernel, 2, THREADS, in, out, 1), fault->error, fault->report,
                     fault->kernel, 0);
        assert_int_equal(cuMemAlloc_v2(&in, BYTES), fault->error);
        assert_cuda(cuDevicePrimaryCtxReset_v2(0));
    }
}

static void test_only_pinned_host_memory_reaches_kernels(void **state) {
    (void)state;
    CUfunction copy = load_kernel(compile_file("faults.cu"), "global_overrun");
    int pageable[THREADS] = {0}, *pinned;
    CUdeviceptr mapped, in = zeros(BYTES);
    assert_cuda(cuMemHostAlloc((void **)&pinned, BYTES, 0));
    assert_cuda(cuMemHostGetDevicePointer_v2(&mapped, pinned, 0));
    assert_cuda(run_kernel(copy, 1, THREADS, in, mapped, 0));
    assert_memory_equal(pinned, pageable, BYTES);
    assert_refused(run_kernel(copy, 1, THREADS, (uintptr_t)pageable, mapped, 0), ILLEGAL_ADDRESS,
                   "neither device memory nor pinned");
}

static void test_use_after_free(void **state) {
    (void)state;
    CUfunction copy = load_kernel(compile_file("faults.cu"), "global_overrun");
    CUdeviceptr in = zeros(BYTES);
    assert_cuda(cuMemFree_v2(in));
    assert_refused(run_kernel(copy, 1, THREADS, in, zeros(BYTES), 0), ILLEGAL_ADDRESS,
                   "no live allocation");
}

static void test_registers_limit_a_block(void **state) {
    (void)state;
    CUfunction kernel = load_kernel(compile_file("faults.cu"), "many_registers");
    CUdeviceptr in = zeros(BYTES), out = zeros(BYTES);
    assert_cuda(run_kernel(kernel, 1, 256, in, out, 0));
    assert_refused(run_kernel(kernel, 1, 1024, in, out, 0), LAUNCH_OUT_OF_RESOURCES, "registers");
}

static void test_cubins_need_their_architecture(void **state) {
    (void)state;
    const void *cubin = compile_file("faults.cu");
    CUmodule module;
    setenv("INGOT_SIM_SM", "120", 1);
    assert_cuda(cuInit(0));
    assert_refused(cuModuleLoadData(&module, cubin), NO_BINARY_FOR_GPU,
                   "sm_90 cannot run on sm_120");
}

int main(void) {
    setenv("INGOT_SIM_SM", "90", 1);
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(test_planted_faults),
        CONTEXT_TEST(test_only_pinned_host_memory_reaches_kernels),
        CONTEXT_TEST(test_use_after_free),
        CONTEXT_TEST(test_registers_limit_a_block),
        CONTEXT_TEST(test_cubins_need_their_architecture),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
