/* Checking the tensors that callers pass. */
#include "runtime/arguments.h"

static ig_status check_dtype(ig_dtype dtype) {
    if (ig_dtype_bits(dtype)) return IG_OK;
    return ig_fail(IG_BAD_ARGUMENT, "%d is not an element type", (int)dtype);
}

static ig_status check_rank(int rank, const int64_t *dims) {
    if (rank < 0 || rank > IG_MAX_RANK)
        return ig_fail(IG_BAD_ARGUMENT, "the rank is %d, expected 0 to %d", rank, IG_MAX_RANK);
    return rank && !dims ? ig_fail(IG_BAD_ARGUMENT, "the dimensions are NULL") : IG_OK;
}

ig_status ig_check_type(ig_dtype dtype, int rank, const int64_t *dims) {
    IG_TRY(check_dtype(dtype));
    return check_rank(rank, dims);
}

ig_status ig_check_shape(int rank, const int64_t *dims) {
    IG_TRY(check_rank(rank, dims));
    return ig_recode(ig_check_dims(rank, dims), IG_BAD_MODEL, IG_BAD_ARGUMENT);
}

ig_status ig_borrow_tensor(ig_dtype dtype, int rank, const int64_t *dims, const void *data,
                           ig_tensor *tensor) {
    IG_TRY(check_dtype(dtype));
    IG_TRY(ig_check_shape(rank, dims));
    *tensor = ig_tensor_of(dtype, rank, dims);
    tensor->data = (void *)data;
    return !data && ig_count(tensor) ? ig_fail(IG_BAD_ARGUMENT, "the data is NULL") : IG_OK;
}
