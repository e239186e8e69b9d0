/* Compares a result with what was expected. */
#include "tools/compare.h"

#include "tools/values.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { SHOWN_DIGITS = 9, SHOWN_BYTES = 200 };

static ig_status compare_strings(const ig_tensor *actual, const ig_tensor *expected) {
    const ig_string *got = actual->data, *want = expected->data;
    for (int64_t i = 0, count = ig_count(expected); i < count; i++) {
        size_t size = want[i].size;
        if (got[i].size == size && (!size || memcmp(got[i].data, want[i].data, size) == 0))
            continue;
        return ig_fail(IG_BAD_ARGUMENT, "element %" PRId64 " is '%.*s', expected '%.*s'", i,
                       (int)ig_min((int64_t)got[i].size, SHOWN_BYTES),
                       got[i].size ? got[i].data : "", (int)ig_min((int64_t)size, SHOWN_BYTES),
                       size ? want[i].data : "");
    }
    return IG_OK;
}

static ig_status mismatch(const ig_tensor *actual, const ig_tensor *expected, int64_t index) {
    return ig_fail(IG_BAD_ARGUMENT, "element %" PRId64 " is %s, expected %s", index,
                   ig_format_element(actual, index, SHOWN_DIGITS).text,
                   ig_format_element(expected, index, SHOWN_DIGITS).text);
}

static ig_status compare_integers(const ig_tensor *actual, const ig_tensor *expected) {
    for (int64_t i = 0, count = ig_count(expected); i < count; i++)
        if (ig_get_int(actual, i) != ig_get_int(expected, i)) return mismatch(actual, expected, i);
    return IG_OK;
}

static double largest_finite(const ig_tensor *tensor) {
    double largest = 0;
    for (int64_t i = 0, count = ig_count(tensor); i < count; i++) {
        double magnitude = fabs(ig_get(tensor, i));
        if (isfinite(magnitude) && magnitude > largest) largest = magnitude;
    }
    return largest;
}

static ig_status compare_floats(const ig_tensor *actual, const ig_tensor *expected,
                                ig_tolerance tolerance, double *worst) {
    double bound = tolerance.relative * largest_finite(expected) + tolerance.absolute;
    for (int64_t i = 0, count = ig_count(expected); i < count; i++) {
        double got = ig_get(actual, i), want = ig_get(expected, i);
        if (got == want || (isnan(got) && isnan(want))) continue;
        double error = fabs(got - want);
        if (isnan(error) || error > bound) return mismatch(actual, expected, i);
        *worst = fmax(*worst, error / bound);
    }
    return IG_OK;
}

static ig_status compare_tensors(const ig_tensor *actual, const ig_tensor *expected,
                                 ig_tolerance tolerance, double *worst) {
    if (!ig_same_layout(actual, expected))
        return ig_fail(IG_BAD_ARGUMENT, "the result is %s%s, expected %s%s",
                       ig_dtype_name(actual->dtype), IG_SHAPE_TEXT(actual),
                       ig_dtype_name(expected->dtype), IG_SHAPE_TEXT(expected));
    if (expected->dtype == IG_STRING) return compare_strings(actual, expected);
    ig_tensor got = ig_real_view(actual), want = ig_real_view(expected);
    return ig_is_float(want.dtype) ? compare_floats(&got, &want, tolerance, worst)
                                   : compare_integers(&got, &want);
}

ig_status ig_compare_values(const ig_tensor *actual, const ig_tensor *expected,
                            ig_tolerance tolerance, double *worst) {
    static const char *const kinds[] = {
        [IG_TENSOR] = "a tensor", [IG_SEQUENCE] = "a sequence", [IG_NONE] = "absent"};
    if (actual->kind != expected->kind)
        return ig_fail(IG_BAD_ARGUMENT, "the result is %s, expected %s", kinds[actual->kind],
                       kinds[expected->kind]);
    if (expected->kind == IG_NONE) return IG_OK;
    if (expected->kind == IG_TENSOR) return compare_tensors(actual, expected, tolerance, worst);
    if (actual->dim[0] != expected->dim[0])
        return ig_fail(IG_BAD_ARGUMENT, "the sequence has %" PRId64 " items, expected %" PRId64,
                       actual->dim[0], expected->dim[0]);
    for (size_t i = 0; i < (size_t)expected->dim[0]; i++) {
        ig_status status = compare_tensors(ig_tensor_item(actual, i), ig_tensor_item(expected, i),
                                           tolerance, worst);
        if (status) return ig_where(status, "item %zu", i);
    }
    return IG_OK;
}
