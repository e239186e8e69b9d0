// Allocating memory, and asking about pointers.
#include "driver/driver.h"
#include "heap.h"

static size_t available_bytes(void) {
    size_t used = sim_heap_used();
    return used < sim_device.memory_bytes ? sim_device.memory_bytes - used : 0;
}

CUresult cuMemGetInfo_v2(size_t *available, size_t *total) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    *available = available_bytes();
    *total = sim_device.memory_bytes;
    return CUDA_SUCCESS;
}

static CUresult check_allocation(const char *function, size_t size, size_t limit) {
    SIM_TRY(sim_check_not_capturing(function));
    if (!size) return SIM_REFUSE(INVALID_VALUE, "%s of no bytes", function);
    return size <= limit ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    SIM_TRY(check_allocation(__func__, size, available_bytes()));
    *address = sim_heap_allocate(size);
    return *address ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemHostAlloc(void **pointer, size_t size, unsigned flags) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    if (flags > 7) return SIM_REFUSE(INVALID_VALUE, "unknown flags %#x for pinned memory", flags);
    SIM_TRY(check_allocation(__func__, size, sim_device.memory_bytes));
    *pointer = (void *)(uintptr_t)sim_heap_allocate_pinned(size);
    return *pointer ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

// As on a card, freeing waits for all pending work.
static CUresult release(const char *function, uint64_t address, bool is_pinned) {
    if (!address) return CUDA_SUCCESS;
    SIM_TRY(sim_check_not_capturing(function));
    const sim_allocation *allocation = sim_heap_find(address);
    if (!allocation || allocation->address != address || allocation->is_pinned != is_pinned)
        return SIM_REFUSE(INVALID_VALUE, "%s of %#llx, which is not a live allocation of that kind",
                          function, (CUdeviceptr)address);
    CUresult result = sim_finish_all();
    sim_heap_free(address);
    return result;
}

CUresult cuMemFree_v2(CUdeviceptr address) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    return release(__func__, address, false);
}

CUresult cuMemFreeHost(void *pointer) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    return release(__func__, (uintptr_t)pointer, true);
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *pointer, unsigned flags) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    const sim_allocation *allocation = sim_heap_find((uintptr_t)pointer);
    if (flags || !allocation || !allocation->is_pinned)
        return SIM_REFUSE(INVALID_VALUE, "%p is not pinned memory", pointer);
    *address = (uintptr_t)pointer;
    return CUDA_SUCCESS;
}

// Memory that the driver does not know has zero for every attribute.
static CUresult pointer_attribute(void *value, unsigned attribute, CUdeviceptr address) {
    bool is_known = sim_heap_resolve(address, 1);
    sim_allocation allocation = is_known ? *sim_heap_find(address) : (sim_allocation){0};
    unsigned type = allocation.is_pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: *(unsigned *)value = is_known ? type : 0; break;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: *(CUdeviceptr *)value = is_known ? address : 0; break;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        *(void **)value = allocation.is_pinned ? (void *)(uintptr_t)address : NULL;
        break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: *(int *)value = 0; break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: *(CUdeviceptr *)value = allocation.address; break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: *(size_t *)value = allocation.size; break;
    default: return SIM_REFUSE(INVALID_VALUE, "pointer attribute %u is not simulated", attribute);
    }
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *value, unsigned attribute, CUdeviceptr address) {
    SIM_ENTER(SIM_NEEDS_INIT);
    if (!sim_heap_resolve(address, 1)) return CUDA_ERROR_INVALID_VALUE;
    return pointer_attribute(value, attribute, address);
}

CUresult cuPointerGetAttributes(unsigned count, const unsigned *attributes, void **values,
                                CUdeviceptr address) {
    SIM_ENTER(SIM_NEEDS_INIT);
    for (unsigned i = 0; i < count; i++)
        SIM_TRY(pointer_attribute(values[i], attributes[i], address));
    return CUDA_SUCCESS;
}
