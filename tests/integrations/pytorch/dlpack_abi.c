/* Compiles only if the extension's declarations agree with DLPack's own header. */
#include <ATen/dlpack.h>

#include <assert.h>

#include "dlpack_abi.h"

#define EQUAL(ours, theirs) static_assert((size_t)(ours) == (size_t)(theirs), #ours " differs")
#define MEMBER(ours, name, theirs, their_name)                                                     \
    EQUAL(offsetof(ours, name), offsetof(theirs, their_name));                                     \
    EQUAL(sizeof((ours *)0)->name, sizeof((theirs *)0)->their_name)

MEMBER(dl_tensor, data, DLTensor, data);
MEMBER(dl_tensor, device_type, DLTensor, device.device_type);
MEMBER(dl_tensor, device_id, DLTensor, device.device_id);
MEMBER(dl_tensor, rank, DLTensor, ndim);
MEMBER(dl_tensor, code, DLTensor, dtype.code);
MEMBER(dl_tensor, bits, DLTensor, dtype.bits);
MEMBER(dl_tensor, lanes, DLTensor, dtype.lanes);
MEMBER(dl_tensor, shape, DLTensor, shape);
MEMBER(dl_tensor, strides, DLTensor, strides);
MEMBER(dl_tensor, byte_offset, DLTensor, byte_offset);
MEMBER(managed_tensor, tensor, DLManagedTensor, dl_tensor);
MEMBER(managed_tensor, owner, DLManagedTensor, manager_ctx);
MEMBER(managed_tensor, deleter, DLManagedTensor, deleter);
MEMBER(versioned_tensor, major, struct DLManagedTensorVersioned, version.major);
MEMBER(versioned_tensor, minor, struct DLManagedTensorVersioned, version.minor);
MEMBER(versioned_tensor, owner, struct DLManagedTensorVersioned, manager_ctx);
MEMBER(versioned_tensor, deleter, struct DLManagedTensorVersioned, deleter);
MEMBER(versioned_tensor, flags, struct DLManagedTensorVersioned, flags);
MEMBER(versioned_tensor, tensor, struct DLManagedTensorVersioned, dl_tensor);

EQUAL(sizeof(managed_tensor), sizeof(DLManagedTensor));
EQUAL(MAJOR_VERSION, DLPACK_MAJOR_VERSION);
EQUAL(CUDA_DEVICE, kDLCUDA);
EQUAL(READ_ONLY, DLPACK_FLAG_BITMASK_READ_ONLY);
EQUAL(IS_COPY, DLPACK_FLAG_BITMASK_IS_COPIED);
EQUAL(INT, kDLInt);
EQUAL(UINT, kDLUInt);
EQUAL(FLOAT, kDLFloat);
EQUAL(BFLOAT, kDLBfloat);
EQUAL(COMPLEX, kDLComplex);
EQUAL(BOOL, kDLBool);
EQUAL(E4M3FN, kDLFloat8_e4m3fn);
EQUAL(E4M3FNUZ, kDLFloat8_e4m3fnuz);
EQUAL(E5M2, kDLFloat8_e5m2);
EQUAL(E5M2FNUZ, kDLFloat8_e5m2fnuz);
EQUAL(E8M0, kDLFloat8_e8m0fnu);
