/* The back end for NVIDIA GPUs. The driver and NVRTC are loaded when they are first needed. Back
 * ends live until the process ends, and any thread may ask for one. */
#ifndef IG_CUDA_CUDA_H
#define IG_CUDA_CUDA_H

#include "backend/device.h"

/* Fails if there is no driver, or one too old, naming what is missing and the least that would
 * do. The same holds for the functions below. */
ig_status ig_cuda_device_count(int *count);
/* Its device is "cuda", and its target "sm_90" or the like. */
ig_status ig_cuda_backend(int device, const ig_backend **backend);
/* One that only builds, for a card that need not be here. `target` is "sm_50" or later. */
ig_status ig_cuda_target(const char *target, const ig_backend **backend);
/* Whether NVRTC is here, and compiles for this back end. */
ig_status ig_cuda_can_compile(const ig_backend *backend);

/* Whether this is the fork of a process that had started the driver, and so has lost its GPUs. */
bool ig_cuda_is_inherited(void);

#endif
