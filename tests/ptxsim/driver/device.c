// Initialisation, the simulated device's properties, and the names of errors.
#include <stdio.h>
#include <stdlib.h>

#include "driver/driver.h"

sim_device_info sim_device;

static long setting(const char *name, long otherwise) {
    const char *text = getenv(name);
    return text && *text ? strtol(text, NULL, 10) : otherwise;
}

static int driver_version(void) {
    return (int)setting("INGOT_SIM_DRIVER", 13000);
}

// The most shared memory that a block can have, or 0 for an architecture that does not exist.
static uint32_t shared_kilobytes(int sm) {
    switch (sm) {
    case 50:
    case 52:
    case 53:
    case 60:
    case 61:
    case 62: return 48;
    case 70:
    case 72: return 96;
    case 75: return 64;
    case 80:
    case 87: return 163;
    case 86:
    case 88:
    case 89:
    case 120:
    case 121: return 99;
    case 90:
    case 100:
    case 101:
    case 103:
    case 110: return 227;
    default: return 0;
    }
}

// Each call reads the settings again, so that one test program can try several devices.
CUresult cuInit(unsigned flags) {
    SIM_ENTER(SIM_NEEDS_NOTHING);
    if (flags) return SIM_REFUSE(INVALID_VALUE, "cuInit takes no flags");
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible && !*visible) return SIM_REFUSE(NO_DEVICE, "CUDA_VISIBLE_DEVICES is empty");
    int sm = (int)setting("INGOT_SIM_SM", 90);
    if (!shared_kilobytes(sm))
        return SIM_REFUSE(NO_DEVICE, "INGOT_SIM_SM=%d is no architecture", sm);
    sim_device = (sim_device_info){
        .sm = sm,
        .version = driver_version(),
        .is_integrated = setting("INGOT_SIM_INTEGRATED", 0) != 0,
        .is_traced = setting("INGOT_SIM_TRACE", 0) != 0,
        .memory_bytes = (size_t)setting("INGOT_SIM_MEMORY_MB", 4096) << 20,
        .shared_limit = shared_kilobytes(sm) * 1024,
    };
    sim_watch_forks();
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
    *version = driver_version();
    return CUDA_SUCCESS;
}

static CUresult describe(CUresult error, const char **text, bool by_name) {
#define ENTRY(name, value, description) {name, #name, description},
    static const struct {
        CUresult error;
        const char *name, *description;
    } errors[] = {SIM_ERRORS(ENTRY)};
    *text = NULL;
    for (size_t i = 0; i < SIM_COUNT(errors); i++)
        if (errors[i].error == error) *text = by_name ? errors[i].name : errors[i].description;
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
    return describe(error, name, true);
}

CUresult cuGetErrorString(CUresult error, const char **description) {
    return describe(error, description, false);
}

CUresult sim_check_device(int device) {
    return device == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetCount(int *count) {
    SIM_ENTER(SIM_NEEDS_INIT);
    *count = 1;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(int *device, int ordinal) {
    SIM_ENTER(SIM_NEEDS_INIT);
    SIM_TRY(sim_check_device(ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, int device) {
    SIM_ENTER(SIM_NEEDS_INIT);
    SIM_TRY(sim_check_device(device));
    if (size <= 0) return CUDA_ERROR_INVALID_VALUE;
    snprintf(name, (size_t)size, "Simulated sm_%d", sim_device.sm);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, int device) {
    SIM_ENTER(SIM_NEEDS_INIT);
    SIM_TRY(sim_check_device(device));
    *bytes = sim_device.memory_bytes;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, unsigned attribute, int device) {
    SIM_ENTER(SIM_NEEDS_INIT);
    SIM_TRY(sim_check_device(device));
    const struct {
        unsigned attribute;
        int value;
    } attributes[] = {
        {1, SIM_MAX_THREADS},          // Threads in a block,
        {2, SIM_MAX_THREADS},          // along x,
        {3, SIM_MAX_THREADS},          // y
        {4, SIM_MAX_BLOCK_Z},          // and z.
        {5, INT32_MAX},                // Blocks along x,
        {6, SIM_MAX_GRID_YZ},          // y
        {7, SIM_MAX_GRID_YZ},          // and z.
        {8, SIM_DEFAULT_SHARED_LIMIT}, // Shared memory without opting in.
        {10, 32},                      // The size of a warp.
        {16, 4},                       // Multiprocessors: few, so that small tests fill them.
        {18, sim_device.is_integrated},
        {19, 1}, // Host memory can be mapped.
        {41, 1}, // Addressing is unified.
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, sim_device.sm / 10},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, sim_device.sm % 10},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, (int)sim_device.shared_limit},
    };
    for (size_t i = 0; i < SIM_COUNT(attributes); i++) {
        if (attributes[i].attribute != attribute) continue;
        *value = attributes[i].value;
        return CUDA_SUCCESS;
    }
    return SIM_REFUSE(INVALID_VALUE, "device attribute %u is not simulated", attribute);
}
