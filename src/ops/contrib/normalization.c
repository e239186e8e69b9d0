/* ONNX Runtime's normalizations for transformers, as the standard operators. */
#include "ops/contrib/expansion.h"

/* The outputs of the Skip operators. */
enum { Y, MEAN, INVERSE_DEVIATION, SUM };

static ig_value *add_optional(ig_node *node, ig_value *x, ig_value *addend) {
    return addend ? IG_INSERT(node, "Add", x, addend) : x;
}

static ig_value *integer(ig_node *node, int64_t value) {
    return ig_add_scalar(node->graph, IG_INT64, (double)value);
}

static ig_value *layer_norm(ig_node *node, ig_value *x, ig_value *gamma, ig_value *beta) {
    ig_value *y = IG_INSERT(node, "LayerNormalization", x, gamma, beta);
    ig_set_float(y->producer, "epsilon", ig_attr_float(node, "epsilon"));
    return y;
}

static ig_value *rms_norm(ig_node *node, ig_value *x, ig_value *scale, int64_t axis) {
    ig_value *y = IG_INSERT(node, "RMSNormalization", x, scale);
    ig_set_float(y->producer, "epsilon", ig_attr_float(node, "epsilon"));
    ig_set_int(y->producer, "axis", axis);
    return y;
}

/* The statistic that RMSNormalization does not give out. */
static ig_value *inverse_rms(ig_node *node, ig_value *x, int64_t axis, ig_dtype precision) {
    ig_value *end =
        axis < 0 ? integer(node, 0) : IG_INSERT(node, "Size", IG_INSERT(node, "Shape", x));
    ig_value *axes =
        IG_INSERT(node, "Range", integer(node, ig_max(axis, -IG_MAX_RANK)), end, integer(node, 1));
    ig_value *wide = ig_insert_cast(node, x, precision);
    ig_value *mean = IG_INSERT(node, "ReduceMean", IG_INSERT(node, "Mul", wide, wide), axes);
    ig_value *epsilon = ig_add_scalar(node->graph, precision, ig_attr_float(node, "epsilon"));
    return IG_INSERT(node, "Reciprocal",
                     IG_INSERT(node, "Sqrt", IG_INSERT(node, "Add", mean, epsilon)));
}

static ig_status expand_simplified(ig_node *node) {
    int64_t axis = ig_attr_int(node, "axis"), stash = ig_attr_int(node, "stash_type");
    if (ig_output_is_read(node, 1))
        ig_replace_output(
            node, 1,
            inverse_rms(node, node->in[0], axis, stash == IG_FLOAT64 ? IG_FLOAT64 : IG_FLOAT32));
    ig_value *y = rms_norm(node, node->in[0], node->in[1], axis);
    ig_set_int(y->producer, "stash_type", stash);
    return ig_finish_expansion(node, y);
}

/* The bias goes first, where it can join the product that made the input. */
static ig_value *skip_sum(ig_node *node, ig_value *bias) {
    ig_value *sum = IG_INSERT(node, "Add", add_optional(node, node->in[0], bias), node->in[1]);
    ig_replace_output(node, SUM, sum);
    return sum;
}

static ig_status expand_skip(ig_node *node) {
    ig_value *y =
        layer_norm(node, skip_sum(node, ig_input(node, 4)), node->in[2], ig_input(node, 3));
    for (int i = MEAN; i <= INVERSE_DEVIATION; i++) {
        if (!ig_output_is_read(node, i)) continue;
        ig_value *statistic = ig_new_value(node->graph, NULL);
        ig_set_output(y->producer, i, statistic);
        ig_replace_output(node, i, statistic);
    }
    return ig_finish_expansion(node, y);
}

static ig_status expand_skip_simplified(ig_node *node) {
    if (ig_output_is_read(node, MEAN))
        return ig_fail(IG_UNSUPPORTED, "output mean is not supported");
    ig_value *sum = skip_sum(node, ig_input(node, 3));
    if (ig_output_is_read(node, INVERSE_DEVIATION))
        ig_replace_output(node, INVERSE_DEVIATION, inverse_rms(node, sum, -1, IG_FLOAT32));
    return ig_finish_expansion(node, rms_norm(node, sum, node->in[2], -1));
}

enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };
enum { MASK_INDEX = 1, EMBEDDING_SUM };

/* The number of ones in each row of the mask; zeros if there is none. */
static ig_value *mask_index(ig_node *node) {
    ig_value *mask = ig_input(node, MASK);
    if (!mask) mask = IG_INSERT(node, "Sub", node->in[IDS], node->in[IDS]);
    ig_value *ones = IG_INSERT(node, "Equal", mask, ig_add_scalar(node->graph, IG_INT32, 1));
    ig_value *counts = IG_INSERT(node, "ReduceSum", ig_insert_cast(node, ones, IG_INT32),
                                 ig_add_ints(node->graph, (int64_t[]){1}, 1));
    ig_set_int(counts->producer, "keepdims", 0);
    return counts;
}

static ig_status expand_embedding(ig_node *node) {
    if (!node->in[SEGMENT_IDS] != !node->in[SEGMENTS])
        return IG_INVALID("expected both segment_ids and segment_embedding, or neither");
    ig_value *positions = ig_input(node, POSITION_IDS);
    if (!positions) {
        ig_value *length =
            IG_INSERT(node, "Gather", IG_INSERT(node, "Shape", node->in[IDS]), integer(node, 1));
        positions = IG_INSERT(node, "Range", integer(node, 0), length, integer(node, 1));
    }
    ig_value *words = IG_INSERT(node, "Gather", node->in[WORDS], node->in[IDS]);
    ig_value *sum =
        IG_INSERT(node, "Add", words, IG_INSERT(node, "Gather", node->in[POSITIONS], positions));
    if (node->in[SEGMENTS])
        sum = IG_INSERT(node, "Add", sum,
                        IG_INSERT(node, "Gather", node->in[SEGMENTS], node->in[SEGMENT_IDS]));
    ig_replace_output(node, EMBEDDING_SUM, sum);
    if (ig_output_is_read(node, MASK_INDEX)) ig_replace_output(node, MASK_INDEX, mask_index(node));
    return ig_finish_expansion(node, layer_norm(node, sum, node->in[GAMMA], node->in[BETA]));
}

const ig_op ig_contrib_normalization_ops[] = {
    {.name = "SimplifiedLayerNormalization",
     .since = 1,
     .inputs = "T U",
     .T = IG_FLOATS,
     .U = IG_FLOATS,
     .min_outputs = 1,
     .max_outputs = 2,
     .attrs =
         IG_ATTRS(IG_INT("axis", -1), IG_FLOAT("epsilon", 1e-5F), IG_INT("stash_type", IG_FLOAT32)),
     .expand = expand_simplified},
    {.name = "SkipLayerNormalization",
     .domain = IG_MICROSOFT_DOMAIN,
     .since = 1,
     .inputs = "T T T T? T?",
     .T = IG_FLOATS,
     .min_outputs = 1,
     .max_outputs = 4,
     .attrs = IG_ATTRS(IG_FLOAT("epsilon", 1e-12F)),
     .expand = expand_skip},
    {.name = "SkipSimplifiedLayerNormalization",
     .domain = IG_MICROSOFT_DOMAIN,
     .since = 1,
     .inputs = "T T T T?",
     .T = IG_FLOATS,
     .min_outputs = 1,
     .max_outputs = 4,
     .attrs = IG_ATTRS(IG_FLOAT("epsilon", 1e-12F)),
     .expand = expand_skip_simplified},
    {.name = "EmbedLayerNormalization",
     .domain = IG_MICROSOFT_DOMAIN,
     .since = 1,
     .inputs = "U U? T T T? T T U? U?",
     .T = IG_FLOATS,
     .U = IG_ONLY(IG_INT32),
     .min_outputs = 1,
     .max_outputs = 3,
     .attrs = IG_ATTRS(IG_FLOAT("epsilon", 1e-12F), IG_OPTIONAL("mask_index_type", IG_ATTR_INT)),
     .expand = expand_embedding},
    {0},
};
