/* Compiles only if the provider's declarations agree with ONNX Runtime's own headers. */
#include <onnxruntime_c_api.h>

#include <assert.h>
#include <ingot/types.h>

#include "abi.h"

#define TYPE_OF(holder, member) __typeof__(((holder *)0)->member)
#define SAME_TYPE(a, b) __builtin_types_compatible_p(a, b)

#define CALL(table, position, name)                                                                \
    static_assert(offsetof(table, name) == position * sizeof(ig_ort_slot), #name " has moved");    \
    static_assert(SAME_TYPE(TYPE_OF(table, name), TYPE_OF(ig_ort_calls, name)), #name " differs");
#define CORE_CALL(position, result, name, ...) CALL(OrtApi, position, name)
#define PROVIDER_CALL(position, result, name, ...) CALL(OrtEpApi, position, name)
#define EDITOR_CALL(position, result, name, ...) CALL(OrtModelEditorApi, position, name)

IG_ORT_CORE_CALLS(CORE_CALL)
IG_ORT_PROVIDER_CALLS(PROVIDER_CALL)
IG_ORT_EDITOR_CALLS(EDITOR_CALL)

#define MEMBER(ours, theirs, name)                                                                 \
    static_assert(offsetof(ours, name) == offsetof(theirs, name), #name " has moved");             \
    static_assert(SAME_TYPE(TYPE_OF(ours, name), TYPE_OF(theirs, name)), #name " differs")

MEMBER(ig_ort_api_base, OrtApiBase, GetApi);
MEMBER(ig_ort_api_base, OrtApiBase, GetVersionString);
MEMBER(ig_ort_fusion, OrtNodeFusionOptions, ort_version_supported);
MEMBER(ig_ort_fusion, OrtNodeFusionOptions, drop_constant_initializers);
MEMBER(ig_ort_factory, OrtEpFactory, ort_version_supported);
MEMBER(ig_ort_factory, OrtEpFactory, GetName);
MEMBER(ig_ort_factory, OrtEpFactory, GetVendor);
MEMBER(ig_ort_factory, OrtEpFactory, GetSupportedDevices);
MEMBER(ig_ort_factory, OrtEpFactory, CreateEp);
MEMBER(ig_ort_factory, OrtEpFactory, ReleaseEp);
MEMBER(ig_ort_factory, OrtEpFactory, GetVendorId);
MEMBER(ig_ort_factory, OrtEpFactory, GetVersion);
MEMBER(ig_ort_factory, OrtEpFactory, CreateAllocator);
MEMBER(ig_ort_factory, OrtEpFactory, CreateDataTransfer);
MEMBER(ig_ort_factory, OrtEpFactory, IsStreamAware);
MEMBER(ig_ort_ep, OrtEp, ort_version_supported);
MEMBER(ig_ort_ep, OrtEp, GetName);
MEMBER(ig_ort_ep, OrtEp, GetCapability);
MEMBER(ig_ort_ep, OrtEp, Compile);
MEMBER(ig_ort_ep, OrtEp, ReleaseNodeComputeInfos);
MEMBER(ig_ort_compute, OrtNodeComputeInfo, ort_version_supported);
MEMBER(ig_ort_compute, OrtNodeComputeInfo, CreateState);
MEMBER(ig_ort_compute, OrtNodeComputeInfo, Compute);
MEMBER(ig_ort_compute, OrtNodeComputeInfo, ReleaseState);

static_assert(SAME_TYPE(__typeof__(&CreateEpFactories), CreateEpApiFactoriesFn), "entry point");
static_assert(SAME_TYPE(__typeof__(&ReleaseEpFactory), ReleaseEpApiFactoryFn), "entry point");

#define EQUAL(ours, theirs) static_assert((size_t)(ours) == (size_t)(theirs), #ours " differs")

EQUAL(IG_ORT_VERSION, ORT_API_VERSION);
EQUAL(sizeof(ig_ort_fusion), sizeof(OrtNodeFusionOptions));
EQUAL(sizeof(ig_ort_factory), sizeof(OrtEpFactory));
EQUAL(sizeof(ig_ort_ep), sizeof(OrtEp));
EQUAL(sizeof(ig_ort_compute), sizeof(OrtNodeComputeInfo));

EQUAL(IG_ORT_FAIL, ORT_FAIL);
EQUAL(IG_ORT_INVALID_ARGUMENT, ORT_INVALID_ARGUMENT);
EQUAL(IG_ORT_LOG_VERBOSE, ORT_LOGGING_LEVEL_VERBOSE);
EQUAL(IG_ORT_LOG_INFO, ORT_LOGGING_LEVEL_INFO);
EQUAL(IG_ORT_LOG_WARNING, ORT_LOGGING_LEVEL_WARNING);
EQUAL(IG_ORT_CPU, OrtHardwareDeviceType_CPU);
EQUAL(IG_ORT_TENSOR, ONNX_TYPE_TENSOR);
EQUAL(IG_ORT_INT, ORT_OP_ATTR_INT);
EQUAL(IG_ORT_INTS, ORT_OP_ATTR_INTS);
EQUAL(IG_ORT_FLOAT, ORT_OP_ATTR_FLOAT);
EQUAL(IG_ORT_FLOATS, ORT_OP_ATTR_FLOATS);
EQUAL(IG_ORT_STRING, ORT_OP_ATTR_STRING);
EQUAL(IG_ORT_STRINGS, ORT_OP_ATTR_STRINGS);
EQUAL(IG_ORT_GRAPH, ORT_OP_ATTR_GRAPH);
EQUAL(IG_ORT_TENSOR_ATTRIBUTE, ORT_OP_ATTR_TENSOR);
EQUAL(IG_ORT_FLOAT4E2M1, IG_FLOAT4E2M1);
EQUAL(IG_ORT_FLOAT4E2M1, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT4E2M1);
EQUAL(IG_ORT_UINT2, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2);
EQUAL(IG_ORT_INT2, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2);
