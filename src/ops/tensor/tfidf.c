/* TfIdfVectorizer. */
#include "ops/tensor/rules.h"

enum { TF, IDF, TFIDF };

/* The n-grams of the pool form a trie, whose edges are keyed by the bytes of a token. */
typedef struct gram {
    ig_map longer;
    bool in_pool;
    int64_t column;
} gram;

typedef struct vectorizer {
    int mode;
    int64_t shortest, longest, most_skipped, columns;
    ig_tensor pool; /* a vector of int64 or strings */
    ig_ints starts; /* where the n-grams of each length begin in the pool */
    ig_ints indexes;
    ig_floats weights;
} vectorizer;

static int64_t pool_end(const vectorizer *v, size_t group) {
    return group + 1 < v->starts.count ? v->starts.items[group + 1] : v->pool.dim[0];
}

static ig_status check_pool(vectorizer *v) {
    size_t grams = 0;
    for (size_t i = 0; i < v->starts.count; i++) {
        int64_t start = v->starts.items[i], end = pool_end(v, i), length = (int64_t)i + 1;
        if (start < 0 || end < start || end > v->pool.dim[0] || (end - start) % length)
            return IG_INVALID("ngram_counts does not divide the pool into whole %" PRId64 "-grams",
                              length);
        grams += (size_t)((end - start) / length);
    }
    if (grams != v->indexes.count || (v->weights.count && grams != v->weights.count))
        return IG_INVALID("ngram_indexes has %zu entries and weights has %zu, for %zu n-grams",
                          v->indexes.count, v->weights.count, grams);
    for (size_t i = 0; i < grams; i++) {
        IG_TRY(ig_expect_size(ig_dim_of(v->indexes.items[i]), "an entry of ngram_indexes"));
        v->columns = ig_max(v->columns, ig_saturating_add(v->indexes.items[i], 1));
    }
    return IG_OK;
}

static ig_status read_vectorizer(const ig_node *node, ig_dtype input, vectorizer *v) {
    static const char *const modes[] = {"TF", "IDF", "TFIDF", NULL};
    ig_ints numbers = ig_attr_ints(node, "pool_int64s");
    ig_strings words = ig_attr_strings(node, "pool_strings");
    bool textual = input == IG_STRING;
    *v = (vectorizer){.shortest = ig_attr_int(node, "min_gram_length"),
                      .longest = ig_attr_int(node, "max_gram_length"),
                      .most_skipped = ig_attr_int(node, "max_skip_count"),
                      .pool = {.dtype = textual ? IG_STRING : IG_INT64,
                               .rank = 1,
                               .dim = {(int64_t)(textual ? words.count : numbers.count)},
                               .data = textual ? (void *)words.items : (void *)numbers.items},
                      .starts = ig_attr_ints(node, "ngram_counts"),
                      .indexes = ig_attr_ints(node, "ngram_indexes"),
                      .weights = ig_attr_floats(node, "weights")};
    IG_TRY(ig_check_choice(node, "mode", modes));
    v->mode = ig_attr_choice(node, "mode", modes);
    if (textual ? numbers.count : words.count)
        return IG_INVALID("the input is %s, so the pool must be in %s alone", ig_dtype_name(input),
                          textual ? "pool_strings" : "pool_int64s");
    if (v->shortest < 1 || v->longest < v->shortest)
        return IG_INVALID("the gram lengths run from %" PRId64 " to %" PRId64
                          ", expected a rising range from 1 or more",
                          v->shortest, v->longest);
    IG_TRY(ig_expect_size(ig_dim_of(v->most_skipped), "max_skip_count"));
    return check_pool(v);
}

static ig_status tfidf_shape(const ig_shape_call *s) {
    const ig_type *input = &s->in[0]->type;
    vectorizer v;
    IG_TRY(read_vectorizer(s->node, input->dtype, &v));
    IG_TRY(ig_expect_rank(s->in[0], "the input", 1, 2));
    s->out[0].type = ig_tensor_type(IG_FLOAT32, input->rank, input->dim);
    s->out[0].type.dim[input->rank - 1] = ig_dim_of(v.columns);
    return IG_OK;
}

/* The keys of a tensor's tokens: strings themselves, and the bytes of integers as int64. */
static const ig_string *keys_of(ig_arena *arena, const ig_tensor *tokens) {
    if (tokens->dtype == IG_STRING) return tokens->data;
    int64_t count = ig_count(tokens), *numbers = IG_NEW(arena, int64_t, count);
    ig_string *keys = IG_NEW(arena, ig_string, count);
    for (int64_t i = 0; i < count; i++) {
        numbers[i] = ig_get_int(tokens, i);
        keys[i] = (ig_string){(const char *)&numbers[i], sizeof numbers[i]};
    }
    return keys;
}

static gram *extend(ig_arena *arena, gram *prefix, ig_string key) {
    gram *next = ig_map_get(&prefix->longer, key.data, key.size);
    if (next) return next;
    next = IG_NEW(arena, gram, 1);
    ig_map_put(arena, &prefix->longer, key.data, key.size, next);
    return next;
}

static const gram *build_trie(ig_arena *arena, const vectorizer *v) {
    const ig_string *keys = keys_of(arena, &v->pool);
    const int64_t *column = v->indexes.items;
    gram *root = IG_NEW(arena, gram, 1);
    for (size_t group = 0; group < v->starts.count; group++) {
        int64_t length = (int64_t)group + 1;
        for (int64_t at = v->starts.items[group]; at < pool_end(v, group); at += length, column++) {
            if (length < v->shortest || length > v->longest) continue;
            gram *g = root;
            for (int64_t i = 0; i < length; i++) g = extend(arena, g, keys[at + i]);
            g->in_pool = true;
            g->column = *column;
        }
    }
    return root;
}

static void count_grams(const vectorizer *v, const gram *root, const ig_string *keys,
                        int64_t length, float *counts) {
    for (int64_t start = 0; start < length; start++) {
        const gram *first = ig_map_get(&root->longer, keys[start].data, keys[start].size);
        if (!first) continue;
        if (first->in_pool) counts[first->column]++;
        int64_t widest = first->longer.count ? ig_min(v->most_skipped, length - start) + 1 : 0;
        for (int64_t stride = 1; stride <= widest; stride++) {
            const gram *g = first;
            for (int64_t at = start + stride; g && at < length; at += stride) {
                g = ig_map_get(&g->longer, keys[at].data, keys[at].size);
                if (g && g->in_pool) counts[g->column]++;
            }
        }
    }
}

/* As in ONNX Runtime, which the converters target, weights are looked up by output column. */
static void weigh(const vectorizer *v, float *counts) {
    for (int64_t i = 0; v->mode != TF && i < v->columns; i++) {
        if (counts[i] == 0) continue;
        float weight = (size_t)i < v->weights.count ? v->weights.items[i] : 1;
        counts[i] = v->mode == IDF ? weight : counts[i] * weight;
    }
}

static ig_status tfidf_reference(const ig_call *c) {
    const ig_tensor *input = c->in[0];
    vectorizer v;
    IG_TRY(read_vectorizer(c->node, input->dtype, &v));
    ig_zero_tensor(c->out[0]);
    if (!ig_count(input) || !v.columns) return IG_OK;
    const gram *root = build_trie(c->scratch, &v);
    const ig_string *keys = keys_of(c->scratch, input);
    int64_t length = input->dim[input->rank - 1];
    for (int64_t row = 0; row < ig_count(input) / length; row++) {
        float *counts = (float *)c->out[0]->data + row * v.columns;
        count_grams(&v, root, keys + row * length, length, counts);
        weigh(&v, counts);
    }
    return IG_OK;
}

const ig_op ig_tfidf_ops[] = {
    {.name = "TfIdfVectorizer",
     .since = 9,
     .inputs = "T",
     .T = IG_INDEX_TYPES | IG_ONLY(IG_STRING),
     .attrs = IG_ATTRS(
         IG_REQUIRED("max_gram_length", IG_ATTR_INT), IG_REQUIRED("max_skip_count", IG_ATTR_INT),
         IG_REQUIRED("min_gram_length", IG_ATTR_INT), IG_REQUIRED("mode", IG_ATTR_STRING),
         IG_REQUIRED("ngram_counts", IG_ATTR_INTS), IG_REQUIRED("ngram_indexes", IG_ATTR_INTS),
         IG_INTS("pool_int64s"), IG_OPTIONAL("pool_strings", IG_ATTR_STRINGS),
         IG_OPTIONAL("weights", IG_ATTR_FLOATS)),
     .shape = tfidf_shape,
     .reference = tfidf_reference},
    {0},
};
