/* The part of NVIDIA's driver API that ingot calls. Every symbol is in libcuda.so.1 from CUDA 11.4
 * to 13, with one meaning throughout. */
#ifndef IG_CUDA_DRIVER_H
#define IG_CUDA_DRIVER_H

#include "base/status.h"

#include <stddef.h>

/* Handles are pointers to the driver's own struct tags, so that a test can compare these types
 * with the toolkit's. */
typedef unsigned cu_result;
typedef unsigned long long cu_address;
typedef struct CUctx_st *cu_context;
typedef struct CUstream_st *cu_stream;
typedef struct CUevent_st *cu_event;
typedef struct CUmod_st *cu_module;
typedef struct CUfunc_st *cu_function;
typedef struct CUgraph_st *cu_graph;
typedef struct CUgraphExec_st *cu_graph_exec;

/* X(our name, value, the toolkit's name) */
#define IG_CUDA_CONSTANTS(X)                                                                       \
    X(IG_CU_SUCCESS, 0, CUDA_SUCCESS)                                                              \
    X(IG_CU_OUT_OF_MEMORY, 2, CUDA_ERROR_OUT_OF_MEMORY)                                            \
    X(IG_CU_STUB_LIBRARY, 34, CUDA_ERROR_STUB_LIBRARY)                                             \
    X(IG_CU_NO_DEVICE, 100, CUDA_ERROR_NO_DEVICE)                                                  \
    X(IG_CU_BAD_IMAGE, 200, CUDA_ERROR_INVALID_IMAGE)                                              \
    X(IG_CU_NO_BINARY, 209, CUDA_ERROR_NO_BINARY_FOR_GPU)                                          \
    X(IG_CU_NEWER_PTX, 222, CUDA_ERROR_UNSUPPORTED_PTX_VERSION)                                    \
    X(IG_CU_NOT_FOUND, 500, CUDA_ERROR_NOT_FOUND)                                                  \
    X(IG_CU_MULTIPROCESSORS, 16, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)                         \
    X(IG_CU_INTEGRATED, 18, CU_DEVICE_ATTRIBUTE_INTEGRATED)                                        \
    X(IG_CU_MAJOR, 75, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)                               \
    X(IG_CU_MINOR, 76, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)                               \
    X(IG_CU_SHARED_OPT_IN, 97, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)              \
    X(IG_CU_STATIC_SHARED, 1, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)                                 \
    X(IG_CU_DYNAMIC_SHARED, 8, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)                    \
    X(IG_CU_PORTABLE, 1, CU_MEMHOSTALLOC_PORTABLE)                                                 \
    X(IG_CU_MAPPED, 2, CU_MEMHOSTALLOC_DEVICEMAP)                                                  \
    X(IG_CU_NON_BLOCKING, 1, CU_STREAM_NON_BLOCKING)                                               \
    X(IG_CU_BLOCKING_EVENT, 1, CU_EVENT_BLOCKING_SYNC)                                             \
    X(IG_CU_CAPTURE_THREAD_LOCAL, 1, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)

/* X(field, symbol, the version of its type in cudaTypedefs.h, parameters) */
#define IG_CUDA_SYMBOLS(X)                                                                         \
    X(init, cuInit, cuInit_v2000, (unsigned))                                                      \
    X(version, cuDriverGetVersion, cuDriverGetVersion_v2020, (int *))                              \
    X(error_name, cuGetErrorName, cuGetErrorName_v6000, (cu_result, const char **))                \
    X(error_text, cuGetErrorString, cuGetErrorString_v6000, (cu_result, const char **))            \
    X(device_count, cuDeviceGetCount, cuDeviceGetCount_v2000, (int *))                             \
    X(device, cuDeviceGet, cuDeviceGet_v2000, (int *, int))                                        \
    X(device_name, cuDeviceGetName, cuDeviceGetName_v2000, (char *, int, int))                     \
    X(device_attribute, cuDeviceGetAttribute, cuDeviceGetAttribute_v2000, (int *, unsigned, int))  \
    X(device_memory, cuDeviceTotalMem_v2, cuDeviceTotalMem_v3020, (size_t *, int))                 \
    X(retain_context, cuDevicePrimaryCtxRetain, cuDevicePrimaryCtxRetain_v7000,                    \
      (cu_context *, int))                                                                         \
    X(push_context, cuCtxPushCurrent_v2, cuCtxPushCurrent_v4000, (cu_context))                     \
    X(pop_context, cuCtxPopCurrent_v2, cuCtxPopCurrent_v4000, (cu_context *))                      \
    X(allocate, cuMemAlloc_v2, cuMemAlloc_v3020, (cu_address *, size_t))                           \
    X(release, cuMemFree_v2, cuMemFree_v3020, (cu_address))                                        \
    X(allocate_pinned, cuMemHostAlloc, cuMemHostAlloc_v2020, (void **, size_t, unsigned))          \
    X(release_pinned, cuMemFreeHost, cuMemFreeHost_v2000, (void *))                                \
    X(copy_to_device, cuMemcpyHtoDAsync_v2, cuMemcpyHtoDAsync_v3020,                               \
      (cu_address, const void *, size_t, cu_stream))                                               \
    X(copy_to_host, cuMemcpyDtoHAsync_v2, cuMemcpyDtoHAsync_v3020,                                 \
      (void *, cu_address, size_t, cu_stream))                                                     \
    X(copy_within, cuMemcpyDtoDAsync_v2, cuMemcpyDtoDAsync_v3020,                                  \
      (cu_address, cu_address, size_t, cu_stream))                                                 \
    X(create_stream, cuStreamCreate, cuStreamCreate_v2000, (cu_stream *, unsigned))                \
    X(destroy_stream, cuStreamDestroy_v2, cuStreamDestroy_v4000, (cu_stream))                      \
    X(synchronize, cuStreamSynchronize, cuStreamSynchronize_v2000, (cu_stream))                    \
    X(wait_for_event, cuStreamWaitEvent, cuStreamWaitEvent_v3020, (cu_stream, cu_event, unsigned)) \
    X(create_event, cuEventCreate, cuEventCreate_v2000, (cu_event *, unsigned))                    \
    X(destroy_event, cuEventDestroy_v2, cuEventDestroy_v4000, (cu_event))                          \
    X(record_event, cuEventRecord, cuEventRecord_v2000, (cu_event, cu_stream))                     \
    X(synchronize_event, cuEventSynchronize, cuEventSynchronize_v2000, (cu_event))                 \
    X(elapsed, cuEventElapsedTime, cuEventElapsedTime_v2000, (float *, cu_event, cu_event))        \
    X(load_module, cuModuleLoadData, cuModuleLoadData_v2000, (cu_module *, const void *))          \
    X(unload_module, cuModuleUnload, cuModuleUnload_v2000, (cu_module))                            \
    X(find_function, cuModuleGetFunction, cuModuleGetFunction_v2000,                               \
      (cu_function *, cu_module, const char *))                                                    \
    X(function_attribute, cuFuncGetAttribute, cuFuncGetAttribute_v2020,                            \
      (int *, unsigned, cu_function))                                                              \
    X(set_function_attribute, cuFuncSetAttribute, cuFuncSetAttribute_v9000,                        \
      (cu_function, unsigned, int))                                                                \
    X(launch, cuLaunchKernel, cuLaunchKernel_v4000,                                                \
      (cu_function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,          \
       cu_stream, void **, void **))                                                               \
    X(begin_capture, cuStreamBeginCapture_v2, cuStreamBeginCapture_v10010, (cu_stream, unsigned))  \
    X(end_capture, cuStreamEndCapture, cuStreamEndCapture_v10000, (cu_stream, cu_graph *))         \
    X(instantiate, cuGraphInstantiateWithFlags, cuGraphInstantiateWithFlags_v11040,                \
      (cu_graph_exec *, cu_graph, unsigned long long))                                             \
    X(launch_graph, cuGraphLaunch, cuGraphLaunch_v10000, (cu_graph_exec, cu_stream))               \
    X(destroy_graph, cuGraphDestroy, cuGraphDestroy_v10000, (cu_graph))                            \
    X(destroy_graph_exec, cuGraphExecDestroy, cuGraphExecDestroy_v10000, (cu_graph_exec))

/* The tags in cuLaunchKernel's last argument. */
#define IG_CU_ARGUMENTS ((void *)1)
#define IG_CU_ARGUMENTS_SIZE ((void *)2)

#define IG_CUDA_ENUMERATOR(name, value, theirs) name = (value),
enum { IG_CUDA_CONSTANTS(IG_CUDA_ENUMERATOR) };

#define IG_CUDA_FIELD(field, symbol, type, parameters) cu_result(*field) parameters;
typedef struct ig_cuda_calls {
    IG_CUDA_SYMBOLS(IG_CUDA_FIELD)
} ig_cuda_calls;

/* Filled in once ig_cuda_load_driver has succeeded. */
extern ig_cuda_calls ig_cu;

/* Loads and initialises the driver, once. `*version` is like 12040, for CUDA 12.4. */
ig_status ig_cuda_load_driver(int *version);
/* Fails in the child of a process that had started the driver. */
ig_status ig_cuda_expect_own_process(void);
/* Turns a failed call into an error that starts "cannot " `doing`. */
ig_status ig_cuda_check(cu_result result, const char *doing);

#endif
