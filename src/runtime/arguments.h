/* Checking the tensors that callers pass. */
#ifndef IG_RUNTIME_ARGUMENTS_H
#define IG_RUNTIME_ARGUMENTS_H

#include "base/tensor.h"

/* Leaves the sizes unchecked. */
ig_status ig_check_type(ig_dtype dtype, int rank, const int64_t *dims);
ig_status ig_check_shape(int rank, const int64_t *dims);
ig_status ig_borrow_tensor(ig_dtype dtype, int rank, const int64_t *dims, const void *data,
                           ig_tensor *tensor);

#endif
