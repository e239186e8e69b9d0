/* Running an engine in the place of a fused node. */
#ifndef IG_ORT_KERNEL_H
#define IG_ORT_KERNEL_H

#include <ingot/ingot.h>

#include "reading.h"

typedef struct ig_ort_kernel ig_ort_kernel;

/* It is also an OrtNodeComputeInfo. */
ig_ort_kernel *ig_ort_new_kernel(ig_ort_job *job);
/* Accepts NULL. */
void ig_ort_free_kernel(ig_ort_kernel *kernel);
/* The kernel takes over the engine, even if this fails. The values are in the engine's order. */
void ig_ort_set_engine(ig_ort_job *job, ig_ort_kernel *kernel, ig_engine *engine,
                       const OrtNode *fused, ig_ort_values inputs, ig_ort_values outputs);

#endif
