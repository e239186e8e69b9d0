/* The part of ONNX Runtime's binary interface that the provider uses, as of its version 24.
 *
 * ONNX Runtime only ever appends to it. tests/integrations/onnxruntime/abi.c checks every
 * position, type and number here against the real headers. */
#ifndef IG_ORT_ABI_H
#define IG_ORT_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { IG_ORT_VERSION = 24 };

/* Any of its enumerations. */
typedef unsigned ig_ort_enum;

enum { IG_ORT_FAIL = 1, IG_ORT_INVALID_ARGUMENT = 2 };
enum { IG_ORT_LOG_VERBOSE, IG_ORT_LOG_INFO, IG_ORT_LOG_WARNING };
enum { IG_ORT_CPU = 0 };
enum { IG_ORT_TENSOR = 1 };
/* Its element types have ONNX's numbers as far as the first of these. */
enum { IG_ORT_FLOAT4E2M1 = 23, IG_ORT_UINT2, IG_ORT_INT2 };
enum {
    IG_ORT_INT = 1,
    IG_ORT_INTS,
    IG_ORT_FLOAT,
    IG_ORT_FLOATS,
    IG_ORT_STRING,
    IG_ORT_STRINGS,
    IG_ORT_GRAPH,
    IG_ORT_TENSOR_ATTRIBUTE
};

#define IG_ORT_HANDLE(name) typedef struct Ort##name Ort##name
IG_ORT_HANDLE(Allocator);
IG_ORT_HANDLE(Api);
IG_ORT_HANDLE(ApiBase);
IG_ORT_HANDLE(DataTransferImpl);
IG_ORT_HANDLE(Ep);
IG_ORT_HANDLE(EpApi);
IG_ORT_HANDLE(EpDevice);
IG_ORT_HANDLE(EpFactory);
IG_ORT_HANDLE(EpGraphSupportInfo);
IG_ORT_HANDLE(Graph);
IG_ORT_HANDLE(HardwareDevice);
IG_ORT_HANDLE(KernelContext);
IG_ORT_HANDLE(KeyValuePairs);
IG_ORT_HANDLE(Logger);
IG_ORT_HANDLE(MemoryInfo);
IG_ORT_HANDLE(ModelEditorApi);
IG_ORT_HANDLE(Node);
IG_ORT_HANDLE(NodeComputeContext);
IG_ORT_HANDLE(NodeComputeInfo);
IG_ORT_HANDLE(NodeFusionOptions);
IG_ORT_HANDLE(OpAttr);
IG_ORT_HANDLE(SessionOptions);
IG_ORT_HANDLE(Status);
IG_ORT_HANDLE(TensorTypeAndShapeInfo);
IG_ORT_HANDLE(TypeInfo);
IG_ORT_HANDLE(Value);
IG_ORT_HANDLE(ValueInfo);

/* ---- What the provider calls ----
 * ONNX Runtime gives tables of functions. Each row is X(position, result, name, parameters...). */

/* clang-format off */
#define IG_ORT_CORE_CALLS(X) \
    X(0, OrtStatus *, CreateStatus, ig_ort_enum, const char *) \
    X(2, const char *, GetErrorMessage, const OrtStatus *) \
    X(51, OrtStatus *, GetTensorMutableData, OrtValue *, void **) \
    X(53, OrtStatus *, GetStringTensorDataLength, const OrtValue *, size_t *) \
    X(54, OrtStatus *, GetStringTensorContent, const OrtValue *, void *, size_t, size_t *, size_t) \
    X(55, OrtStatus *, CastTypeInfoToTensorInfo, const OrtTypeInfo *, \
      const OrtTensorTypeAndShapeInfo **) \
    X(56, OrtStatus *, GetOnnxTypeFromTypeInfo, const OrtTypeInfo *, ig_ort_enum *) \
    X(60, OrtStatus *, GetTensorElementType, const OrtTensorTypeAndShapeInfo *, ig_ort_enum *) \
    X(61, OrtStatus *, GetDimensionsCount, const OrtTensorTypeAndShapeInfo *, size_t *) \
    X(62, OrtStatus *, GetDimensions, const OrtTensorTypeAndShapeInfo *, int64_t *, size_t) \
    X(63, OrtStatus *, GetSymbolicDimensions, const OrtTensorTypeAndShapeInfo *, const char **, \
      size_t) \
    X(90, OrtStatus *, KernelContext_GetInput, const OrtKernelContext *, size_t, \
      const OrtValue **) \
    X(91, OrtStatus *, KernelContext_GetOutput, OrtKernelContext *, size_t, const int64_t *, \
      size_t, OrtValue **) \
    X(93, void, ReleaseStatus, OrtStatus *) \
    X(96, void, ReleaseValue, OrtValue *) \
    X(211, OrtStatus *, CreateOpAttr, const char *, const void *, int, ig_ort_enum, OrtOpAttr **) \
    X(212, void, ReleaseOpAttr, OrtOpAttr *) \
    X(247, OrtStatus *, Logger_LogMessage, const OrtLogger *, ig_ort_enum, const char *, \
      const char *, int, const char *) \
    X(252, OrtStatus *, GetResizedStringTensorElementBuffer, OrtValue *, size_t, size_t, char **) \
    X(272, OrtStatus *, ReadOpAttr, const OrtOpAttr *, ig_ort_enum, void *, size_t, size_t *) \
    X(289, OrtStatus *, GetValueInfoName, const OrtValueInfo *, const char **) \
    X(290, OrtStatus *, GetValueInfoTypeInfo, const OrtValueInfo *, const OrtTypeInfo **) \
    X(291, const OrtModelEditorApi *, GetModelEditorApi, void) \
    X(298, void, GetKeyValuePairs, const OrtKeyValuePairs *, const char *const **, \
      const char *const **, size_t *) \
    X(300, void, ReleaseKeyValuePairs, OrtKeyValuePairs *) \
    X(307, ig_ort_enum, HardwareDevice_Type, const OrtHardwareDevice *) \
    X(317, const OrtEpApi *, GetEpApi, void) \
    X(326, OrtStatus *, ValueInfo_GetInitializerValue, const OrtValueInfo *, const OrtValue **) \
    X(330, OrtStatus *, ValueInfo_IsGraphOutput, const OrtValueInfo *, bool *) \
    X(331, OrtStatus *, ValueInfo_IsConstantInitializer, const OrtValueInfo *, bool *) \
    X(336, OrtStatus *, Graph_GetNumOperatorSets, const OrtGraph *, size_t *) \
    X(337, OrtStatus *, Graph_GetOperatorSets, const OrtGraph *, const char **, int64_t *, size_t) \
    X(338, OrtStatus *, Graph_GetNumInputs, const OrtGraph *, size_t *) \
    X(339, OrtStatus *, Graph_GetInputs, const OrtGraph *, const OrtValueInfo **, size_t) \
    X(340, OrtStatus *, Graph_GetNumOutputs, const OrtGraph *, size_t *) \
    X(341, OrtStatus *, Graph_GetOutputs, const OrtGraph *, const OrtValueInfo **, size_t) \
    X(342, OrtStatus *, Graph_GetNumInitializers, const OrtGraph *, size_t *) \
    X(343, OrtStatus *, Graph_GetInitializers, const OrtGraph *, const OrtValueInfo **, size_t) \
    X(344, OrtStatus *, Graph_GetNumNodes, const OrtGraph *, size_t *) \
    X(345, OrtStatus *, Graph_GetNodes, const OrtGraph *, const OrtNode **, size_t) \
    X(346, OrtStatus *, Graph_GetParentNode, const OrtGraph *, const OrtNode **) \
    X(349, OrtStatus *, Node_GetName, const OrtNode *, const char **) \
    X(350, OrtStatus *, Node_GetOperatorType, const OrtNode *, const char **) \
    X(351, OrtStatus *, Node_GetDomain, const OrtNode *, const char **) \
    X(353, OrtStatus *, Node_GetNumInputs, const OrtNode *, size_t *) \
    X(354, OrtStatus *, Node_GetInputs, const OrtNode *, const OrtValueInfo **, size_t) \
    X(355, OrtStatus *, Node_GetNumOutputs, const OrtNode *, size_t *) \
    X(356, OrtStatus *, Node_GetOutputs, const OrtNode *, const OrtValueInfo **, size_t) \
    X(357, OrtStatus *, Node_GetNumImplicitInputs, const OrtNode *, size_t *) \
    X(358, OrtStatus *, Node_GetImplicitInputs, const OrtNode *, const OrtValueInfo **, size_t) \
    X(359, OrtStatus *, Node_GetNumAttributes, const OrtNode *, size_t *) \
    X(360, OrtStatus *, Node_GetAttributes, const OrtNode *, const OrtOpAttr **, size_t) \
    X(362, OrtStatus *, OpAttr_GetTensorAttributeAsOrtValue, const OrtOpAttr *, OrtValue **) \
    X(363, OrtStatus *, OpAttr_GetType, const OrtOpAttr *, ig_ort_enum *) \
    X(364, OrtStatus *, OpAttr_GetName, const OrtOpAttr *, const char **) \
    X(365, OrtStatus *, Node_GetNumSubgraphs, const OrtNode *, size_t *) \
    X(366, OrtStatus *, Node_GetSubgraphs, const OrtNode *, const OrtGraph **, size_t, \
      const char **) \
    X(368, OrtStatus *, Node_GetEpName, const OrtNode *, const char **) \
    X(378, OrtStatus *, GetTensorData, const OrtValue *, const void **) \
    X(379, OrtStatus *, GetSessionOptionsConfigEntries, const OrtSessionOptions *, \
      OrtKeyValuePairs **) \
    X(390, bool, TensorTypeAndShape_HasShape, const OrtTensorTypeAndShapeInfo *) \
    X(414, OrtStatus *, GetTensorElementTypeAndShapeDataReference, const OrtValue *, \
      ig_ort_enum *, const int64_t **, size_t *)

#define IG_ORT_PROVIDER_CALLS(X) \
    X(0, OrtStatus *, CreateEpDevice, OrtEpFactory *, const OrtHardwareDevice *, \
      const OrtKeyValuePairs *, const OrtKeyValuePairs *, OrtEpDevice **) \
    X(2, OrtStatus *, EpGraphSupportInfo_AddNodesToFuse, OrtEpGraphSupportInfo *, \
      const OrtNode *const *, size_t, const OrtNodeFusionOptions *)

#define IG_ORT_EDITOR_CALLS(X) \
    X(6, OrtStatus *, CreateNode, const char *, const char *, const char *, const char *const *, \
      size_t, const char *const *, size_t, OrtOpAttr **, size_t, OrtNode **)
/* clang-format on */

typedef void (*ig_ort_slot)(void);

#define IG_ORT_MEMBER(position, result, name, ...) result (*name)(__VA_ARGS__);
typedef struct ig_ort_calls {
    IG_ORT_CORE_CALLS(IG_ORT_MEMBER)
    IG_ORT_PROVIDER_CALLS(IG_ORT_MEMBER)
    IG_ORT_EDITOR_CALLS(IG_ORT_MEMBER)
} ig_ort_calls;

typedef struct ig_ort_api_base {
    const OrtApi *(*GetApi)(uint32_t);
    const char *(*GetVersionString)(void);
} ig_ort_api_base;

typedef struct ig_ort_fusion {
    uint32_t ort_version_supported;
    bool drop_constant_initializers;
} ig_ort_fusion;

/* ---- What ONNX Runtime calls ----
 * An ig_ort_slot stands for an optional function that the provider leaves null. */

typedef struct ig_ort_factory {
    uint32_t ort_version_supported;
    const char *(*GetName)(const OrtEpFactory *);
    const char *(*GetVendor)(const OrtEpFactory *);
    OrtStatus *(*GetSupportedDevices)(OrtEpFactory *, const OrtHardwareDevice *const *, size_t,
                                      OrtEpDevice **, size_t, size_t *);
    OrtStatus *(*CreateEp)(OrtEpFactory *, const OrtHardwareDevice *const *,
                           const OrtKeyValuePairs *const *, size_t, const OrtSessionOptions *,
                           const OrtLogger *, OrtEp **);
    void (*ReleaseEp)(OrtEpFactory *, OrtEp *);
    uint32_t (*GetVendorId)(const OrtEpFactory *);
    const char *(*GetVersion)(const OrtEpFactory *);
    ig_ort_slot unused_validation;
    OrtStatus *(*CreateAllocator)(OrtEpFactory *, const OrtMemoryInfo *, const OrtKeyValuePairs *,
                                  OrtAllocator **);
    ig_ort_slot unused_release;
    OrtStatus *(*CreateDataTransfer)(OrtEpFactory *, OrtDataTransferImpl **);
    bool (*IsStreamAware)(const OrtEpFactory *);
    ig_ort_slot unused[5];
} ig_ort_factory;

typedef struct ig_ort_ep {
    uint32_t ort_version_supported;
    const char *(*GetName)(const OrtEp *);
    OrtStatus *(*GetCapability)(OrtEp *, const OrtGraph *, OrtEpGraphSupportInfo *);
    OrtStatus *(*Compile)(OrtEp *, const OrtGraph **, const OrtNode **, size_t,
                          OrtNodeComputeInfo **, OrtNode **);
    void (*ReleaseNodeComputeInfos)(OrtEp *, OrtNodeComputeInfo **, size_t);
    ig_ort_slot unused[10];
} ig_ort_ep;

typedef struct ig_ort_compute {
    uint32_t ort_version_supported;
    OrtStatus *(*CreateState)(OrtNodeComputeInfo *, OrtNodeComputeContext *, void **);
    OrtStatus *(*Compute)(OrtNodeComputeInfo *, void *, OrtKernelContext *);
    void (*ReleaseState)(OrtNodeComputeInfo *, void *);
} ig_ort_compute;

/* ONNX Runtime looks these up by name. */
__attribute__((visibility("default"))) OrtStatus *
CreateEpFactories(const char *registered_name, const OrtApiBase *api_base, const OrtLogger *logger,
                  OrtEpFactory **factories, size_t capacity, size_t *count);
__attribute__((visibility("default"))) OrtStatus *ReleaseEpFactory(OrtEpFactory *factory);

#endif
