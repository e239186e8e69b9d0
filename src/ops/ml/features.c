/* Preparing features: ArrayFeatureExtractor, Binarizer and LabelEncoder. */
#include "ops/tensor/copy.h"
#include "ops/tensor/indices.h"
#include "ops/tensor/rules.h"

#include <math.h>
#include <string.h>

#define NUMERIC_FEATURES (IG_ONLY(IG_FLOAT32) | IG_ONLY(IG_FLOAT64) | IG_INDEX_TYPES)
#define LABELS (NUMERIC_FEATURES | IG_ONLY(IG_INT16) | IG_ONLY(IG_STRING))

/* A vector is taken as a matrix of one row. */
static ig_status extractor_shape(const ig_shape_call *s) {
    ig_type *output = &s->out[0].type;
    IG_TRY(ig_expect_rank(s->in[0], "input X", 1, IG_MAX_RANK));
    *output = s->in[0]->type;
    output->dim[output->rank - 1] = ig_type_count(&s->in[1]->type);
    return output->rank == 1 ? ig_insert_dim(output, 0, ig_dim_of(1)) : IG_OK;
}

static ig_status extractor_reference(const ig_call *c) {
    int64_t size = c->in[0]->dim[c->in[0]->rank - 1], *positions;
    IG_TRY(ig_axis_positions(c, size, &positions));
    ig_gather_positions(c->out[0], c->in[0], size, 1, positions, ig_count(c->in[1]), c->scratch);
    return IG_OK;
}

static ig_status binarizer_reference(const ig_call *c) {
    const ig_tensor *input = c->in[0];
    long double threshold = ig_attr_float(c->node, "threshold");
    for (int64_t i = 0, count = ig_count(input); i < count; i++)
        ig_put(c->out[0], i,
               ig_is_float(input->dtype) ? ig_get(input, i) > threshold
                                         : ig_get_int(input, i) > threshold);
    return IG_OK;
}

/* ---- LabelEncoder ---- */

static ig_tensor vector_of(ig_dtype dtype, const void *items, size_t count) {
    return (ig_tensor){.dtype = dtype, .rank = 1, .dim = {(int64_t)count}, .data = (void *)items};
}

/* The one attribute whose name starts with `prefix`, as a tensor. */
static ig_status read_table(const ig_node *node, const char *prefix, ig_tensor *table) {
    int found = 0;
    for (size_t i = 0; i < node->attrs.count; i++) {
        const ig_attr *attr = &node->attrs.items[i];
        if (strncmp(attr->name, prefix, strlen(prefix)) != 0) continue;
        found++;
        if (attr->kind == IG_ATTR_INTS)
            *table = vector_of(IG_INT64, attr->ints.items, attr->ints.count);
        else if (attr->kind == IG_ATTR_FLOATS)
            *table = vector_of(IG_FLOAT32, attr->floats.items, attr->floats.count);
        else if (attr->kind == IG_ATTR_STRINGS)
            *table = vector_of(IG_STRING, attr->strings.items, attr->strings.count);
        else
            *table = *attr->tensor;
    }
    if (found != 1) return IG_INVALID("the node has %d %s* attributes, expected 1", found, prefix);
    return ig_expect_value(table, "a table of labels", IG_TENSOR, LABELS);
}

static ig_status encoder_shape(const ig_shape_call *s) {
    ig_tensor keys = {0}, values = {0};
    IG_TRY(read_table(s->node, "keys_", &keys));
    IG_TRY(read_table(s->node, "values_", &values));
    IG_TRY(ig_expect_value(&keys, "the table of keys", IG_TENSOR, IG_ONLY(s->in[0]->type.dtype)));
    if (ig_count(&keys) != ig_count(&values))
        return IG_INVALID("there are %" PRId64 " keys, but %" PRId64 " values", ig_count(&keys),
                          ig_count(&values));
    const ig_tensor *fallback = ig_attr_tensor(s->node, "default_tensor");
    if (fallback && (fallback->dtype != values.dtype || ig_count(fallback) != 1))
        return IG_INVALID("default_tensor is %s%s, expected one %s", ig_dtype_name(fallback->dtype),
                          IG_SHAPE_TEXT(fallback), ig_dtype_name(values.dtype));
    s->out[0].type = ig_tensor_type(values.dtype, s->in[0]->type.rank, s->in[0]->type.dim);
    return IG_OK;
}

/* Bytes that are the same for equal labels, NaNs included. Those of a number go in `storage`. */
static ig_string key_of(const ig_tensor *labels, int64_t index, int64_t *storage) {
    if (labels->dtype == IG_STRING) return ((const ig_string *)labels->data)[index];
    if (ig_is_float(labels->dtype)) {
        double value = ig_get(labels, index);
        value = isnan(value) ? NAN : value + 0.0; /* The sum turns -0 into 0. */
        memcpy(storage, &value, sizeof value);
    } else {
        *storage = ig_get_int(labels, index);
    }
    return (ig_string){(const char *)storage, sizeof *storage};
}

static const ig_tensor *default_label(const ig_call *c) {
    const ig_tensor *given = ig_attr_tensor(c->node, "default_tensor");
    if (given) return given;
    ig_tensor *label = ig_new_tensor(c->scratch, c->out[0]->dtype, 0, NULL);
    const char *text = ig_attr_string(c->node, "default_string");
    if (label->dtype == IG_STRING)
        *(ig_string *)label->data = (ig_string){text, strlen(text)};
    else if (ig_is_float(label->dtype))
        ig_put(label, 0, ig_attr_float(c->node, "default_float"));
    else
        ig_put_int(label, 0, ig_attr_int(c->node, "default_int64"));
    return label;
}

static ig_status encoder_reference(const ig_call *c) {
    ig_tensor keys = {0}, values = {0};
    IG_TRY(read_table(c->node, "keys_", &keys));
    IG_TRY(read_table(c->node, "values_", &values));
    /* Each key leads to its own place in `storage`, which gives its position. */
    int64_t *storage = IG_NEW(c->scratch, int64_t, ig_count(&keys));
    ig_map places = {0};
    for (int64_t i = 0; i < ig_count(&keys); i++) {
        ig_string key = key_of(&keys, i, &storage[i]);
        ig_map_put(c->scratch, &places, key.data, key.size, &storage[i]);
    }
    ig_fill(c->out[0], default_label(c), 0);
    for (int64_t i = 0, count = ig_count(c->in[0]); i < count; i++) {
        int64_t number;
        ig_string key = key_of(c->in[0], i, &number);
        const int64_t *place = ig_map_get(&places, key.data, key.size);
        if (place) ig_copy_elements(c->out[0], i, &values, place - storage, 1);
    }
    return IG_OK;
}

const ig_op ig_feature_ops[] = {
    {.name = "ArrayFeatureExtractor",
     .domain = IG_ML_DOMAIN,
     .since = 1,
     .inputs = "T l",
     .T = NUMERIC_FEATURES | IG_ONLY(IG_STRING),
     .shape = extractor_shape,
     .reference = extractor_reference},
    {.name = "Binarizer",
     .domain = IG_ML_DOMAIN,
     .since = 1,
     .inputs = "T",
     .T = NUMERIC_FEATURES,
     .attrs = IG_ATTRS(IG_FLOAT("threshold", 0)),
     .shape = ig_shape_like_input,
     .reference = binarizer_reference},
    {.name = "LabelEncoder",
     .domain = IG_ML_DOMAIN,
     .since = 2,
     .inputs = "T",
     .T = LABELS,
     .attrs = IG_ATTRS(IG_INTS("keys_int64s"), IG_OPTIONAL("keys_floats", IG_ATTR_FLOATS),
                       IG_OPTIONAL("keys_strings", IG_ATTR_STRINGS),
                       IG_OPTIONAL("keys_tensor", IG_ATTR_TENSOR), IG_INTS("values_int64s"),
                       IG_OPTIONAL("values_floats", IG_ATTR_FLOATS),
                       IG_OPTIONAL("values_strings", IG_ATTR_STRINGS),
                       IG_OPTIONAL("values_tensor", IG_ATTR_TENSOR), IG_INT("default_int64", -1),
                       IG_FLOAT("default_float", -0.0f), IG_TEXT("default_string", "_Unused"),
                       IG_OPTIONAL("default_tensor", IG_ATTR_TENSOR)),
     .flags = IG_OP_ANY_RANK,
     .shape = encoder_shape,
     .reference = encoder_reference},
    {0},
};
