/* Engines that are saved in a model, as EPContext nodes. */
#ifndef IG_ORT_SAVED_H
#define IG_ORT_SAVED_H

#include <ingot/ingot.h>

#include "reading.h"

/* Whether it is an EPContext node of this provider. */
bool ig_ort_is_saved(ig_ort_job *job, const OrtNode *node);
/* The caller frees the engine, whose inputs and outputs are in the node's order. */
ig_engine *ig_ort_load(ig_ort_job *job, const OrtNode *node, const ig_options *options);
/* A node that holds the engine, for ONNX Runtime to own. The values are in the engine's order. */
OrtNode *ig_ort_save(ig_ort_job *job, const ig_engine *engine, const char *name,
                     ig_ort_values inputs, ig_ort_values outputs);

#endif
