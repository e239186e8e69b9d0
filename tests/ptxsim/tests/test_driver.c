// The driver API: its order of work, and each misuse that it refuses. These need no NVRTC.
#include "harness.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define PTX_HEADER ".version 7.0\n.target sm_75\n.address_size 64\n"

static const char increment_ptx[] =
    PTX_HEADER ".visible .entry increment(.param .u64 counter) .maxntid 256, 1, 1 {\n"
               "  .reg .b64 address;\n"
               "  ld.param.u64 address, [counter];\n"
               "  red.global.add.u32 [address], 1;\n"
               "}\n";

static CUresult increment(CUfunction kernel, CUdeviceptr counter, CUstream stream) {
    return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&counter}, NULL);
}

static CUstream new_stream(unsigned flags) {
    CUstream stream;
    assert_cuda(cuStreamCreate(&stream, flags));
    return stream;
}

static uint32_t read_word(CUdeviceptr address, CUstream stream) {
    uint32_t word;
    assert_cuda(cuMemcpyDtoHAsync_v2(&word, address, sizeof word, stream));
    assert_cuda(cuStreamSynchronize(stream));
    return word;
}

static void test_calls_need_a_current_context(void **state) {
    CUdeviceptr address;
    assert_cuda(cuCtxPopCurrent_v2(NULL));
    assert_refused(cuMemAlloc_v2(&address, 4), INVALID_CONTEXT, "without a current context");
    assert_refused(cuCtxPopCurrent_v2(NULL), INVALID_CONTEXT, "no context to pop");
    assert_cuda(cuCtxPushCurrent_v2(*state));
    assert_cuda(cuMemAlloc_v2(&address, 4));
}

static void test_stale_handles(void **state) {
    (void)state;
    CUstream stream = new_stream(0);
    CUevent event;
    CUmodule module;
    CUfunction kernel;
    assert_cuda(cuEventCreate(&event, 0));
    assert_refused(cuStreamSynchronize((CUstream)event), INVALID_HANDLE, "not a live stream");
    assert_cuda(cuEventRecord(event, stream));
    assert_cuda(cuEventDestroy_v2(event));
    assert_refused(cuEventSynchronize(event), INVALID_HANDLE, "destroyed");
    assert_cuda(cuStreamDestroy_v2(stream));
    assert_refused(cuStreamDestroy_v2(stream), INVALID_HANDLE, "not a live stream");
    assert_cuda(cuModuleLoadData(&module, increment_ptx));
    assert_int_equal(cuModuleGetFunction(&kernel, module, "decrement"), CUDA_ERROR_NOT_FOUND);
    assert_cuda(cuModuleGetFunction(&kernel, module, "increment"));
    assert_cuda(cuModuleUnload(module));
    assert_refused(increment(kernel, 0, NULL), INVALID_HANDLE, "not a live function");
}

static void test_memory_misuse(void **state) {
    (void)state;
    char host[32];
    CUdeviceptr address = zeros(16);
    assert_refused(cuMemcpyHtoD_v2(address + 8, host, 9), INVALID_VALUE,
                   "not within one allocation");
    assert_refused(cuMemcpyDtoH_v2(host, address - 1, 4), INVALID_VALUE,
                   "not within one allocation");
    assert_refused(cuMemsetD32_v2(address, 0, 5), INVALID_VALUE, "not within one allocation");
    assert_refused(cuMemcpyDtoD_v2(address, address + 4, 8), INVALID_VALUE, "overlaps");
    assert_refused(cuMemcpyDtoH_v2((void *)(uintptr_t)address, address, 4), INVALID_VALUE,
                   "not host memory");
    assert_refused(cuMemFree_v2(address + 4), INVALID_VALUE, "not a live allocation");
    assert_cuda(cuMemFree_v2(address));
    assert_refused(cuMemFree_v2(address), INVALID_VALUE, "not a live allocation");
    assert_refused(cuMemAlloc_v2(&address, 0), INVALID_VALUE, "no bytes");
}

static void test_device_memory_is_garbage_and_out_of_reach(void **state) {
    (void)state;
    CUdeviceptr address;
    assert_cuda(cuMemAlloc_v2(&address, 4));
    assert_int_equal(read_word(address, NULL), UINT32_MAX);
    unsigned type;
    assert_cuda(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address));
    assert_int_equal(type, CU_MEMORYTYPE_DEVICE);
    assert_int_equal(
        cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (uintptr_t)&type),
        CUDA_ERROR_INVALID_VALUE);
    // A system call reports the fault that reading it here would die of.
    assert_int_equal(access((const char *)(uintptr_t)address, F_OK), -1);
    assert_int_equal(errno, EFAULT);
}

static void test_out_of_memory(void **state) {
    (void)state;
    setenv("INGOT_SIM_MEMORY_MB", "1", 1);
    assert_cuda(cuInit(0));
    unsetenv("INGOT_SIM_MEMORY_MB");
    CUdeviceptr first = zeros(600000), second;
    assert_int_equal(cuMemAlloc_v2(&second, 600000), CUDA_ERROR_OUT_OF_MEMORY);
    assert_cuda(cuMemFree_v2(first));
    assert_cuda(cuMemAlloc_v2(&second, 600000));
}

static CUresult launch(CUfunction kernel, unsigned grid_y, unsigned threads,
                       unsigned shared_bytes) {
    CUdeviceptr counter = zeros(4);
    return cuLaunchKernel(kernel, 1, grid_y, 1, threads, 1, 1, shared_bytes, NULL,
                          (void *[]){&counter}, NULL);
}

static void test_launch_limits(void **state) {
    (void)state;
    CUfunction kernel = load_kernel(increment_ptx, "increment");
    unsigned opt_in = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    assert_cuda(launch(kernel, 1, 256, 48 << 10));
    assert_refused(launch(kernel, 0, 1, 0), INVALID_VALUE, "grid of 1 x 0 x 1");
    assert_refused(launch(kernel, 65536, 1, 0), INVALID_VALUE, "grid of 1 x 65536 x 1");
    assert_refused(launch(kernel, 1, 257, 0), INVALID_VALUE, "block of 257");
    assert_refused(launch(kernel, 1, 1, 64 << 10), INVALID_VALUE, "may have 49152");
    assert_refused(cuFuncSetAttribute(kernel, opt_in, 65 << 10), INVALID_VALUE,
                   "sm_75 leaves it 65536");
    assert_cuda(cuFuncSetAttribute(kernel, opt_in, 64 << 10));
    assert_cuda(launch(kernel, 1, 1, 64 << 10));
}

static void test_argument_buffer(void **state) {
    (void)state;
    CUfunction kernel = load_kernel(increment_ptx, "increment");
    CUdeviceptr counter = zeros(4);
    size_t size = sizeof counter;
    void *extra[] = {(void *)CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, &counter,
                     (void *)CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT, &size, NULL};
    assert_cuda(cuLaunchKernel(kernel, 2, 1, 1, 40, 1, 1, 0, NULL, NULL, extra));
    assert_int_equal(read_word(counter, NULL), 80);
    size = 4;
    assert_refused(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, extra), INVALID_VALUE,
                   "takes 8 bytes");
}

static CUresult decode(const char *ptx) {
    CUmodule module;
    CUfunction kernel;
    CUresult result = cuModuleLoadData(&module, ptx);
    return result ? result : cuModuleGetFunction(&kernel, module, "k");
}

#define KERNEL(body) PTX_HEADER ".entry k() {\n.reg .b32 r;\n" body ";\n}\n"

static void test_unknown_ptx_is_named(void **state) {
    (void)state;
    assert_cuda(decode(KERNEL("add.s32 r, r, 1")));
    assert_refused(decode(KERNEL("vadd.s32.s32.s32 r, r, r")), INVALID_PTX,
                   "unknown form vadd.s32");
    assert_refused(decode(KERNEL("prmt.b32.f4e r, r, r, r")), INVALID_PTX, "no rule for .f4e");
    assert_refused(decode(KERNEL("add.s32 r, r")), INVALID_PTX, "add.s32 with 2 operands");
    assert_refused(decode(KERNEL("mov.u32 r, %smid")), INVALID_PTX, "line 6: mov.u32 r, %smid");
    assert_refused(decode(KERNEL("cp.async.wait_all")), INVALID_PTX, "needs sm_80");
    assert_refused(decode(".version 7.0\n.target sm_80\n"), INVALID_PTX, "cannot run on sm_75");
    assert_refused(decode(PTX_HEADER ".entry k() {"), INVALID_PTX, "ends early");
}

static void test_only_events_order_streams(void **state) {
    (void)state;
    CUfunction kernel = load_kernel(increment_ptx, "increment");
    CUstream producer = new_stream(CU_STREAM_NON_BLOCKING),
             consumer = new_stream(CU_STREAM_NON_BLOCKING);
    CUdeviceptr counter = zeros(4);
    CUevent start, done;
    float elapsed;
    assert_cuda(cuEventCreate(&start, 0));
    assert_cuda(cuEventCreate(&done, 0));
    assert_cuda(cuEventRecord(start, producer));
    assert_cuda(increment(kernel, counter, producer));
    assert_cuda(cuEventRecord(done, producer));
    assert_cuda(increment(kernel, counter, producer));
    assert_int_equal(read_word(counter, consumer), 0);
    assert_int_equal(read_word(counter, NULL), 0);
    assert_int_equal(cuEventElapsedTime(&elapsed, start, done), CUDA_ERROR_NOT_READY);
    assert_cuda(cuStreamWaitEvent(consumer, done, 0));
    assert_int_equal(read_word(counter, consumer), 1);
    assert_cuda(cuEventElapsedTime(&elapsed, start, done));
    assert_true(elapsed > 0);
    assert_int_equal(cuStreamQuery(producer), CUDA_ERROR_NOT_READY);
    assert_int_equal(read_word(counter, producer), 2);
    assert_cuda(increment(kernel, counter, new_stream(0)));
    assert_int_equal(read_word(counter, NULL), 3);
}

static void test_copies_happen_late(void **state) {
    (void)state;
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    CUdeviceptr words = zeros(8);
    uint32_t pageable = 1, *pinned, results[2] = {0};
    assert_cuda(cuMemHostAlloc((void **)&pinned, 4, 0));
    *pinned = 1;
    assert_cuda(cuMemcpyHtoDAsync_v2(words, &pageable, 4, stream));
    assert_cuda(cuMemcpyHtoDAsync_v2(words + 4, pinned, 4, stream));
    assert_cuda(cuMemcpyDtoHAsync_v2(results, words, 8, stream));
    *pinned = pageable = 2;
    assert_int_equal(results[0], 0);
    assert_cuda(cuStreamSynchronize(stream));
    assert_int_equal(results[0], 1);
    assert_int_equal(results[1], 2);
}

static void test_graphs_replay(void **state) {
    (void)state;
    CUfunction kernel = load_kernel(increment_ptx, "increment");
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    CUdeviceptr counter = zeros(4);
    CUgraph graph;
    CUgraphExec executable;
    assert_cuda(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    assert_cuda(increment(kernel, counter, stream));
    assert_cuda(cuStreamEndCapture(stream, &graph));
    assert_cuda(cuGraphInstantiateWithFlags(&executable, graph, 0));
    assert_cuda(cuGraphDestroy(graph));
    assert_int_equal(read_word(counter, stream), 0);
    for (int i = 0; i < 3; i++) assert_cuda(cuGraphLaunch(executable, stream));
    assert_int_equal(read_word(counter, stream), 3);
    assert_cuda(cuMemFree_v2(counter));
    assert_cuda(cuGraphLaunch(executable, stream));
    assert_refused(cuStreamSynchronize(stream), ILLEGAL_ADDRESS, "no live allocation");
}

typedef struct {
    CUcontext context;
    CUstream stream;
    CUfunction kernel;
    CUdeviceptr counter;
    CUresult result;
} job;

static void *end_capture(void *argument) {
    job *work = argument;
    CUgraph graph;
    cuCtxSetCurrent(work->context);
    work->result = cuStreamEndCapture(work->stream, &graph);
    return NULL;
}

static CUresult end_capture_elsewhere(job work) {
    pthread_t thread;
    pthread_create(&thread, NULL, end_capture, &work);
    pthread_join(thread, NULL);
    return work.result;
}

static void test_capture_misuse(void **state) {
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    CUdeviceptr address;
    CUgraph graph;
    unsigned mode = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
    assert_refused(cuStreamBeginCapture_v2(NULL, mode), STREAM_CAPTURE_UNSUPPORTED, "legacy");
    assert_refused(cuStreamEndCapture(stream, &graph), ILLEGAL_STATE, "not being captured");
    assert_cuda(cuStreamBeginCapture_v2(stream, mode));
    assert_refused(cuMemAlloc_v2(&address, 4), STREAM_CAPTURE_UNSUPPORTED, "cuMemAlloc_v2 during");
    assert_int_equal(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    assert_cuda(cuStreamBeginCapture_v2(stream, mode));
    assert_refused(cuStreamSynchronize(stream), STREAM_CAPTURE_UNSUPPORTED,
                   "cuStreamSynchronize during");
    assert_int_equal(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    assert_cuda(cuStreamBeginCapture_v2(stream, mode));
    assert_refused(end_capture_elsewhere((job){.context = *state, .stream = stream}),
                   STREAM_CAPTURE_WRONG_THREAD, "another thread");
}

enum { THREAD_COUNT = 4, LAUNCHES = 500 };

static void *launch_many(void *argument) {
    job *work = argument;
    work->result = cuCtxSetCurrent(work->context);
    for (int i = 0; i < LAUNCHES && !work->result; i++) {
        work->result = increment(work->kernel, work->counter, work->stream);
        if (!work->result) work->result = cuStreamSynchronize(work->stream);
    }
    return NULL;
}

static void test_threads(void **state) {
    CUfunction kernel = load_kernel(increment_ptx, "increment");
    CUdeviceptr counter = zeros(4);
    pthread_t threads[THREAD_COUNT];
    job jobs[THREAD_COUNT];
    for (int i = 0; i < THREAD_COUNT; i++) {
        jobs[i] = (job){*state, new_stream(0), kernel, counter, CUDA_SUCCESS};
        pthread_create(&threads[i], NULL, launch_many, &jobs[i]);
    }
    for (int i = 0; i < THREAD_COUNT; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < THREAD_COUNT; i++) assert_cuda(jobs[i].result);
    assert_int_equal(read_word(counter, NULL), THREAD_COUNT * LAUNCHES);
}

int main(void) {
    setenv("INGOT_SIM_SM", "75", 1);
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(test_calls_need_a_current_context),
        CONTEXT_TEST(test_stale_handles),
        CONTEXT_TEST(test_memory_misuse),
        CONTEXT_TEST(test_device_memory_is_garbage_and_out_of_reach),
        CONTEXT_TEST(test_out_of_memory),
        CONTEXT_TEST(test_launch_limits),
        CONTEXT_TEST(test_argument_buffer),
        CONTEXT_TEST(test_unknown_ptx_is_named),
        CONTEXT_TEST(test_only_events_order_streams),
        CONTEXT_TEST(test_copies_happen_late),
        CONTEXT_TEST(test_graphs_replay),
        CONTEXT_TEST(test_capture_misuse),
        CONTEXT_TEST(test_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
