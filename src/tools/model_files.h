/* The files that make up a model. */
#ifndef IG_TOOLS_MODEL_FILES_H
#define IG_TOOLS_MODEL_FILES_H

#include "tools/common.h"

/* Whether the ONNX file `model` keeps external data in the file `path`. False if it cannot be read,
 * which whoever uses it will report. */
bool ig_is_external_data(ig_arena *arena, const char *model, const char *path);

#endif
