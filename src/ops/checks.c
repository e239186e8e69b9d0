/* Checks of inputs and attributes, with messages that say what was expected. */
#include "ops/checks.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

ig_status ig_expect_shape(const ig_fact *fact, const char *what, int rank, const ig_dim *dims) {
    if (!fact) return IG_OK;
    IG_TRY(ig_expect_rank(fact, what, rank, rank));
    for (int i = 0; i < rank; i++) {
        ig_dim found = fact->type.dim[i];
        if (ig_dim_is_const(found) && ig_dim_differs(found, dims[i]))
            return IG_INVALID("%s has size %" PRId64 " along axis %d, expected %" PRId64, what,
                              found.value, i, dims[i].value);
    }
    return IG_OK;
}

ig_status ig_expect_count(const ig_fact *fact, const char *what, int64_t count) {
    if (!fact) return IG_OK;
    ig_dim found = ig_type_count(&fact->type);
    if (!ig_dim_differs(found, ig_dim_of(count))) return IG_OK;
    return IG_INVALID("%s has %" PRId64 " elements, expected %" PRId64, what, found.value, count);
}

ig_status ig_divide_evenly(ig_dim whole, int64_t parts, const char *what, ig_dim *part) {
    if (ig_dim_is_const(whole) && whole.value % parts)
        return IG_INVALID("%s is %" PRId64 ", expected a multiple of %" PRId64, what, whole.value,
                          parts);
    *part = ig_dim_div(whole, ig_dim_of(parts));
    return IG_OK;
}

ig_status ig_attr_between(const ig_node *node, const char *name, int64_t least, int64_t most,
                          int64_t *value) {
    *value = ig_attr_int(node, name);
    if (*value >= least && *value <= most) return IG_OK;
    return IG_INVALID("attribute '%s' is %" PRId64 ", expected %" PRId64 " to %" PRId64, name,
                      *value, least, most);
}

ig_status ig_attr_count(const ig_node *node, const char *name, int64_t *value) {
    return ig_attr_between(node, name, 1, INT32_MAX, value);
}

int ig_attr_choice(const ig_node *node, const char *name, const char *const *choices) {
    for (int i = 0; choices[i]; i++)
        if (ig_attr_is(node, name, choices[i])) return i;
    return -1;
}

ig_status ig_check_choice(const ig_node *node, const char *name, const char *const *choices) {
    if (ig_attr_choice(node, name, choices) >= 0) return IG_OK;
    char list[256] = "";
    for (int i = 0; choices[i]; i++) {
        size_t used = strlen(list);
        snprintf(list + used, sizeof list - used, "%s%s", i ? ", " : "", choices[i]);
    }
    return IG_INVALID("attribute '%s' is '%s', expected one of %s", name,
                      ig_attr_string(node, name), list);
}

ig_status ig_refuse_attr(const ig_node *node, const char *name) {
    if (!ig_attr_int(node, name)) return IG_OK;
    return ig_fail(IG_UNSUPPORTED, "attribute '%s' is %" PRId64 ", but only 0 is supported", name,
                   ig_attr_int(node, name));
}

ig_status ig_refuse_input(const ig_node *node, int index, const char *name) {
    if (!ig_input(node, index)) return IG_OK;
    return ig_fail(IG_UNSUPPORTED, "input %s is not supported", name);
}

ig_status ig_read_single(const ig_fact *fact, const char *what, int64_t least, ig_dim *value) {
    int count;
    *value = IG_DIM_UNKNOWN;
    IG_TRY(ig_expect_single(fact, what));
    IG_TRY(ig_read_elements(fact, what, value, 1, &count));
    if (ig_dim_is_const(*value) && value->value < least)
        return IG_INVALID("%s is %lld, expected %lld or more", what, (long long)value->value,
                          (long long)least);
    return IG_OK;
}

ig_status ig_dtype_attribute(const ig_node *node, const char *name, ig_dtypes allowed,
                             ig_dtype fallback, ig_dtype *dtype) {
    int64_t number = ig_attr_int(node, name);
    *dtype = fallback;
    if (number == 0) return IG_OK;
    if (number < 0 || number >= IG_DTYPE_COUNT)
        return IG_INVALID("attribute '%s' is %lld, which is not an element type", name,
                          (long long)number);
    *dtype = (ig_dtype)number;
    if (!ig_dtype_in(*dtype, allowed))
        return IG_INVALID("attribute '%s' is %s, which this operator does not allow", name,
                          ig_dtype_name(*dtype));
    return IG_OK;
}
