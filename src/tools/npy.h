/* NumPy's .npy files: formats 1 to 3, either byte order, C or Fortran order. */
#ifndef IG_TOOLS_NPY_H
#define IG_TOOLS_NPY_H

#include "tools/common.h"

bool ig_is_npy(ig_bytes file);
/* Fails unless the elements are of `dtype`. The result does not borrow from the file. */
ig_status ig_read_npy(ig_arena *arena, ig_bytes file, ig_dtype dtype, ig_tensor **tensor);
/* Not for strings. An element that is narrower than a byte gets a whole one, as in ml_dtypes. */
ig_status ig_write_npy(ig_arena *arena, const char *path, const ig_tensor *tensor);

#endif
