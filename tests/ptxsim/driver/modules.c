// Modules, their functions, and the checks on a launch.
#include <stdlib.h>
#include <string.h>

#include "driver/driver.h"

// The limit before sm_70 and before CUDA 12.1.
enum { MAX_PARAMETER_BYTES = 4096 };

typedef struct {
    char *name;
    CUfunction handle;
    sim_kernel *kernel;
    uint32_t dynamic_shared_limit;
    uint32_t registers; // 0 if it came from plain PTX.
} sim_function;

typedef struct {
    sim_module *source;
    sim_function **functions;
    size_t function_count;
    sim_register_count *register_counts;
    size_t counted_kernels;
} loaded_module;

static void destroy_function(void *object) {
    sim_function *function = object;
    sim_kernel_free(function->kernel);
    free(function->name);
    free(function);
}

static const sim_class function_class = {"function", destroy_function};

static void destroy_module(void *object) {
    loaded_module *module = object;
    for (size_t i = 0; i < module->function_count; i++)
        sim_handle_destroy(&function_class, module->functions[i]->handle);
    sim_module_free(module->source);
    for (size_t i = 0; i < module->counted_kernels; i++) free(module->register_counts[i].kernel);
    free(module->register_counts);
    free(module->functions);
    free(module);
}

static const sim_class module_class = {"module", destroy_module};

static CUresult find_ptx(const void *image, const char **text, size_t *size) {
    if (!sim_is_cubin(image)) {
        *text = image;
        *size = strlen(image);
        return CUDA_SUCCESS;
    }
    int sm = sim_cubin_architecture(image);
    if (sm / 10 != sim_device.sm / 10 || sm > sim_device.sm)
        return SIM_REFUSE(NO_BINARY_FOR_GPU, "a cubin for sm_%d cannot run on sm_%d", sm,
                          sim_device.sm);
    *text = sim_cubin_ptx(image, size);
    if (*text) return CUDA_SUCCESS;
    return SIM_REFUSE(INVALID_IMAGE,
                      "the cubin holds no PTX: compile it with -lineinfo (INGOT_CUDA_LINEINFO=1)");
}

// PTX 7 came with CUDA 11, 8 with 12 and 9 with 13. Minor versions are not compared.
static CUresult check_origin(const sim_module *source, bool is_cubin) {
    int target = sim_module_target(source), toolkit = sim_module_version(source) + 4;
    if (toolkit > sim_device.version / 1000)
        return is_cubin ? SIM_REFUSE(INVALID_IMAGE, "a cubin of CUDA %d is too new", toolkit)
                        : SIM_REFUSE(UNSUPPORTED_PTX_VERSION, "PTX of CUDA %d is too new", toolkit);
    if (target > sim_device.sm)
        return SIM_REFUSE(INVALID_PTX, "PTX for sm_%d cannot run on sm_%d", target, sim_device.sm);
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *handle, const void *image) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    SIM_TRY(sim_check_not_capturing(__func__));
    if (!image) return CUDA_ERROR_INVALID_VALUE;
    const char *text = NULL;
    size_t size = 0;
    SIM_TRY(find_ptx(image, &text, &size));
    loaded_module module = {.source = sim_module_parse(text, size)};
    if (!module.source) return CUDA_ERROR_INVALID_PTX;
    CUresult refusal = check_origin(module.source, sim_is_cubin(image));
    if (refusal) {
        sim_module_free(module.source);
        return refusal;
    }
    if (sim_is_cubin(image))
        module.counted_kernels = sim_cubin_register_counts(image, &module.register_counts);
    *handle = sim_handle_create(&module_class, sim_duplicate(&module, sizeof module));
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule handle) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    SIM_TRY(sim_check_not_capturing(__func__));
    SIM_TRY(sim_finish_all());
    return sim_handle_destroy(&module_class, handle);
}

static uint32_t registers_of(const loaded_module *module, const char *name) {
    for (size_t i = 0; i < module->counted_kernels; i++)
        if (strcmp(module->register_counts[i].kernel, name) == 0)
            return module->register_counts[i].registers;
    return 0;
}

CUresult cuModuleGetFunction(CUfunction *handle, CUmodule module_handle, const char *name) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    loaded_module *module = sim_handle_find(&module_class, module_handle);
    if (!module) return CUDA_ERROR_INVALID_HANDLE;
    for (size_t i = 0; i < module->function_count; i++) {
        if (strcmp(module->functions[i]->name, name) != 0) continue;
        *handle = module->functions[i]->handle;
        return CUDA_SUCCESS;
    }
    if (!sim_module_has_kernel(module->source, name)) return CUDA_ERROR_NOT_FOUND;
    sim_kernel *kernel = sim_kernel_decode(module->source, name);
    if (!kernel) return CUDA_ERROR_INVALID_PTX;
    sim_function *function = sim_zeroed(sizeof *function);
    *handle = sim_handle_create(&function_class, function);
    uint32_t limit =
        SIM_DEFAULT_SHARED_LIMIT - (uint32_t)sim_kernel_signature(kernel)->shared_bytes;
    *function = (sim_function){sim_duplicate(name, strlen(name) + 1), *handle, kernel, limit,
                               registers_of(module, name)};
    *SIM_APPEND(module->functions, module->function_count) = function;
    return CUDA_SUCCESS;
}

const sim_kernel *sim_function_kernel(CUfunction handle) {
    const sim_function *function = sim_handle_find(&function_class, handle);
    return function ? function->kernel : NULL;
}

static uint32_t max_threads(const sim_signature *signature) {
    return signature->max_threads ? signature->max_threads : SIM_MAX_THREADS;
}

// A block has 64K registers, or 32K on two Jetsons, handed out by 8 for each thread and by 4 warps.
static uint32_t threads_that_fit(const sim_function *function) {
    enum { REGISTER_STEP = 8, THREAD_STEP = 128 };
    uint32_t registers = (sim_device.sm == 53 || sim_device.sm == 62 ? 32 : 64) * 1024;
    uint32_t allowed = max_threads(sim_kernel_signature(function->kernel));
    if (!function->registers) return allowed;
    uint32_t fitting = registers / (uint32_t)sim_round_up(function->registers, REGISTER_STEP);
    fitting -= fitting % THREAD_STEP;
    return fitting < allowed ? fitting : allowed;
}

CUresult cuFuncGetAttribute(int *value, unsigned attribute, CUfunction handle) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    const sim_function *function = sim_handle_find(&function_class, handle);
    if (!function) return CUDA_ERROR_INVALID_HANDLE;
    const sim_signature *signature = sim_kernel_signature(function->kernel);
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = (int)threads_that_fit(function); break;
    case CU_FUNC_ATTRIBUTE_NUM_REGS: *value = (int)function->registers; break;
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: *value = (int)signature->shared_bytes; break;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: *value = (int)signature->local_bytes; break;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
        *value = (int)function->dynamic_shared_limit;
        break;
    default: return SIM_REFUSE(INVALID_VALUE, "function attribute %u is not simulated", attribute);
    }
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction handle, unsigned attribute, int value) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    sim_function *function = sim_handle_find(&function_class, handle);
    if (!function) return CUDA_ERROR_INVALID_HANDLE;
    if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) return CUDA_SUCCESS;
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        return SIM_REFUSE(INVALID_VALUE, "function attribute %u cannot be set", attribute);
    size_t limit = sim_device.shared_limit - sim_kernel_signature(function->kernel)->shared_bytes;
    if (value < 0 || (size_t)value > limit)
        return SIM_REFUSE(INVALID_VALUE,
                          "%s asks for %d bytes of dynamic shared memory; sm_%d leaves it %zu",
                          function->name, value, sim_device.sm, limit);
    function->dynamic_shared_limit = (uint32_t)value;
    return CUDA_SUCCESS;
}

static bool is_within(const uint32_t extents[3], uint32_t x, uint32_t y, uint32_t z) {
    return extents[0] - 1 < x && extents[1] - 1 < y && extents[2] - 1 < z;
}

static CUresult check_launch(const sim_function *function, const sim_launch *launch) {
    const sim_signature *signature = sim_kernel_signature(function->kernel);
    const uint32_t *grid = launch->grid, *block = launch->block,
                   *required = signature->required_block;
    if (!is_within(grid, INT32_MAX, SIM_MAX_GRID_YZ, SIM_MAX_GRID_YZ))
        return SIM_REFUSE(INVALID_VALUE, "%s cannot have a grid of %u x %u x %u", function->name,
                          grid[0], grid[1], grid[2]);
    if (!is_within(block, SIM_MAX_THREADS, SIM_MAX_THREADS, SIM_MAX_BLOCK_Z) ||
        block[0] * block[1] * block[2] > max_threads(signature) ||
        (required[0] && memcmp(required, block, sizeof launch->block) != 0))
        return SIM_REFUSE(INVALID_VALUE, "%s cannot have a block of %u x %u x %u", function->name,
                          block[0], block[1], block[2]);
    if (block[0] * block[1] * block[2] > threads_that_fit(function))
        return SIM_REFUSE(LAUNCH_OUT_OF_RESOURCES,
                          "%s uses %u registers, so a block holds only %u threads", function->name,
                          function->registers, threads_that_fit(function));
    if (launch->dynamic_shared_bytes > function->dynamic_shared_limit)
        return SIM_REFUSE(
            INVALID_VALUE, "%s is given %u bytes of dynamic shared memory, but may have %u",
            function->name, launch->dynamic_shared_bytes, function->dynamic_shared_limit);
    if (signature->parameter_bytes > MAX_PARAMETER_BYTES)
        return SIM_REFUSE(INVALID_VALUE, "%s has %zu bytes of parameters", function->name,
                          signature->parameter_bytes);
    return CUDA_SUCCESS;
}

static CUresult read_argument_buffer(const sim_function *function, void **extra, sim_work *work) {
    const void *buffer = NULL;
    size_t size = 0;
    for (; extra && *extra; extra += 2) {
        if ((uintptr_t)*extra == CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT)
            buffer = extra[1];
        else if ((uintptr_t)*extra == CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT)
            size = *(size_t *)extra[1];
        else
            return SIM_REFUSE(INVALID_VALUE, "unknown launch option %p", *extra);
    }
    if (size != work->payload_size || (size && !buffer))
        return SIM_REFUSE(INVALID_VALUE, "%s takes %zu bytes of arguments, but is given %zu",
                          function->name, work->payload_size, size);
    if (size) memcpy(work->payload, buffer, size);
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **arguments, void **extra) {
    SIM_ENTER(SIM_NEEDS_CONTEXT);
    const sim_function *function = sim_handle_find(&function_class, handle);
    if (!function) return CUDA_ERROR_INVALID_HANDLE;
    const sim_signature *signature = sim_kernel_signature(function->kernel);
    uint8_t parameters[MAX_PARAMETER_BYTES];
    sim_work work = {
        .kind = SIM_LAUNCH,
        .function = handle,
        .launch = {.grid = {grid_x, grid_y, grid_z},
                   .block = {block_x, block_y, block_z},
                   .dynamic_shared_bytes = shared_bytes},
        .payload = parameters,
        .payload_size = signature->parameter_bytes,
    };
    SIM_TRY(check_launch(function, &work.launch));
    if (arguments && extra)
        return SIM_REFUSE(INVALID_VALUE, "%s is given arguments twice", function->name);
    if (!arguments) SIM_TRY(read_argument_buffer(function, extra, &work));
    for (size_t i = 0; arguments && i < signature->parameter_count; i++)
        memcpy(parameters + signature->parameters[i].offset, arguments[i],
               signature->parameters[i].size);
    return sim_stream_submit(stream, &work);
}
