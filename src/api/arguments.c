/* Checking the tensors that callers pass. */
#include "api/arguments.h"

ig_status ig_check_type(ig_dtype dtype, int rank, const int64_t *dims) {
    if (!ig_dtype_bits(dtype))
        return ig_fail(IG_BAD_ARGUMENT, "%d is not an element type", (int)dtype);
    if (rank < 0 || rank > IG_MAX_RANK)
        return ig_fail(IG_BAD_ARGUMENT, "the rank is %d, expected 0 to %d", rank, IG_MAX_RANK);
    return rank && !dims ? ig_fail(IG_BAD_ARGUMENT, "no dimensions were given") : IG_OK;
}

ig_status ig_borrow_tensor(ig_dtype dtype, int rank, const int64_t *dims, const void *data,
                           ig_tensor *tensor) {
    IG_TRY(ig_check_type(dtype, rank, dims));
    IG_TRY(ig_recode(ig_check_dims(rank, dims), IG_BAD_MODEL, IG_BAD_ARGUMENT));
    *tensor = ig_tensor_of(dtype, rank, dims);
    tensor->data = (void *)data;
    return !data && ig_count(tensor) ? ig_fail(IG_BAD_ARGUMENT, "no data was given") : IG_OK;
}
