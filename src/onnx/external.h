/* The files beside a model that hold its tensors' data. */
#ifndef IG_ONNX_EXTERNAL_H
#define IG_ONNX_EXTERNAL_H

#include "onnx/onnx.h"

typedef struct ig_external_files {
    ig_arena *arena;  /* maps them */
    const char *path; /* as for ig_onnx_split */
    ig_map mapped;    /* location -> its ig_bytes */
} ig_external_files;

/* The `size` bytes that an external TensorProto names. Leaves `data` alone if there are none. */
ig_status ig_find_external_data(ig_external_files *from, ig_bytes proto, size_t size,
                                ig_bytes *data);

#endif
