/* Finding operators in the families' tables. */
#include "ops/registry.h"

#include <string.h>

#include "ops/plugins.h"

static const ig_op *const *const folders[] = {
    ig_tensor_families, ig_math_families,    ig_nn_families,
    ig_fused_families,  ig_contrib_families, ig_ml_families,
};

/* The first row that `matches` accepts, or NULL. */
static const ig_op *search(bool (*matches)(const ig_op *, void *), void *argument) {
    for (size_t i = 0; i < IG_COUNT_OF(folders); i++)
        for (const ig_op *const *family = folders[i]; *family; family++)
            for (const ig_op *op = *family; op->name; op++)
                if (matches(op, argument)) return op;
    return NULL;
}

static bool is_named(const ig_op *op, void *argument) {
    const ig_op *wanted = argument;
    return op->name[0] == wanted->name[0] && ig_op_is(op, wanted->domain, wanted->name);
}

static bool is_reached(const ig_op *op, void *rows_to_skip) {
    (void)op;
    return (*(size_t *)rows_to_skip)-- == 0;
}

const ig_op *ig_find_op(const char *domain, const char *name) {
    const ig_op *own = search(is_named, &(ig_op){.name = name, .domain = domain});
    return own ? own : ig_find_plugin_op(domain, name);
}

const ig_op *ig_op_at(size_t index) {
    return search(is_reached, &index);
}
