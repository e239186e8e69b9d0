// Copies and fills. Each happens as late as CUDA's documentation allows.
#include "driver/driver.h"
#include "heap.h"

static CUresult check_device_range(CUdeviceptr address, size_t size) {
    if (sim_heap_resolve(address, size)) return CUDA_SUCCESS;
    return SIM_REFUSE(INVALID_VALUE, "the %zu bytes at %#llx are not within one allocation", size,
                      address);
}

static bool is_pinned(const void *pointer) {
    return sim_heap_find((uintptr_t)pointer);
}

static CUresult check_host_range(const void *pointer, size_t size) {
    if (!pointer || sim_is_device_address((uintptr_t)pointer))
        return SIM_REFUSE(INVALID_VALUE, "%p is not host memory", pointer);
    return is_pinned(pointer) ? check_device_range((uintptr_t)pointer, size) : CUDA_SUCCESS;
}

static CUresult copy_to_device(CUdeviceptr to, const void *from, size_t size, CUstream handle) {
    const sim_stream *stream = sim_stream_find(handle);
    if (!stream) return CUDA_ERROR_INVALID_HANDLE;
    if (!size) return CUDA_SUCCESS;
    SIM_TRY(check_device_range(to, size));
    SIM_TRY(check_host_range(from, size));
    sim_work work = {.kind = SIM_COPY, .to = to, .from = (uintptr_t)from, .size = size};
    // Pageable memory is staged before the call returns; a graph reads it at each launch.
    if (!is_pinned(from) && !stream->capture) {
        work.payload = (uint8_t *)from;
        work.payload_size = size;
    }
    return sim_stream_submit(handle, &work);
}

static CUresult copy_to_host(void *to, CUdeviceptr from, size_t size, CUstream stream) {
    if (!size) return CUDA_SUCCESS;
    SIM_TRY(check_device_range(from, size));
    SIM_TRY(check_host_range(to, size));
    sim_work work = {.kind = SIM_COPY, .to = (uintptr_t)to, .from = from, .size = size};
    return sim_stream_submit(stream, &work);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    return copy_to_device(to, from, size, stream);
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, CUstream stream) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    return copy_to_host(to, from, size, stream);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    if (!size) return CUDA_SUCCESS;
    SIM_TRY(check_device_range(to, size));
    SIM_TRY(check_device_range(from, size));
    if (to < from + size && from < to + size)
        return SIM_REFUSE(INVALID_VALUE, "a copy from %#llx to %#llx overlaps itself", from, to);
    sim_work work = {.kind = SIM_COPY, .to = to, .from = from, .size = size};
    return sim_stream_submit(stream, &work);
}

// From pageable memory this returns once the data is staged, not once it has arrived.
CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    SIM_TRY(sim_check_not_capturing(__func__));
    SIM_TRY(sim_stream_finish(NULL));
    SIM_TRY(copy_to_device(to, from, size, NULL));
    return is_pinned(from) ? sim_stream_finish(NULL) : CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    SIM_TRY(sim_check_not_capturing(__func__));
    SIM_TRY(copy_to_host(to, from, size, NULL));
    return sim_stream_finish(NULL);
}

CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t size) {
    return cuMemcpyDtoDAsync_v2(to, from, size, NULL);
}

static CUresult fill(CUdeviceptr to, uint32_t pattern, size_t size, CUstream stream) {
    if (!size) return CUDA_SUCCESS;
    SIM_TRY(check_device_range(to, size));
    sim_work work = {.kind = SIM_FILL, .to = to, .pattern = pattern, .size = size};
    return sim_stream_submit(stream, &work);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    return fill(to, value * 0x01010101u, count, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    if (to % sizeof value) return SIM_REFUSE(INVALID_VALUE, "%#llx is not aligned for words", to);
    return fill(to, value, count * sizeof value, stream);
}

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t count) {
    return cuMemsetD8Async(to, value, count, NULL);
}

CUresult cuMemsetD32_v2(CUdeviceptr to, unsigned value, size_t count) {
    return cuMemsetD32Async(to, value, count, NULL);
}
