/* StringConcat, StringSplit, StringNormalizer and RegexFullMatch. Text never changes during a run,
 * so an output may point into an input's. */
#include "ops/tensor/copy.h"
#include "ops/tensor/regex.h"
#include "ops/tensor/rules.h"

#include <string.h>

typedef IG_LIST(ig_string) string_list;

/* ---- StringConcat ---- */

static ig_status concat_shape(const ig_shape_call *s) {
    s->out[0].type = s->in[0]->type;
    return ig_broadcast(&s->out[0].type, &s->in[1]->type);
}

static const ig_string *broadcast_like(const ig_tensor *output, const ig_tensor *input,
                                       ig_arena *scratch) {
    int64_t strides[IG_MAX_RANK];
    ig_tensor *expanded = ig_new_tensor(scratch, IG_STRING, output->rank, output->dim);
    ig_broadcast_strides(input, output->rank, strides);
    ig_copy_view(expanded, input, 0, output->rank, output->dim, strides);
    return expanded->data;
}

static ig_status concat_reference(const ig_call *c) {
    const ig_string *left = broadcast_like(c->out[0], c->in[0], c->scratch);
    const ig_string *right = broadcast_like(c->out[0], c->in[1], c->scratch);
    ig_string *joined = c->out[0]->data;
    for (int64_t i = 0, count = ig_count(c->out[0]); i < count; i++) {
        size_t size = left[i].size + right[i].size;
        char *text = IG_NEW(c->lasting, char, size + 1);
        if (left[i].size) memcpy(text, left[i].data, left[i].size);
        if (right[i].size) memcpy(text + left[i].size, right[i].data, right[i].size);
        joined[i] = (ig_string){text, size};
    }
    return IG_OK;
}

/* ---- StringSplit ---- */

/* The bytes of the separator at `at`, or 0. With no delimiter, it is a run of white space. */
static size_t separator_size(ig_string text, size_t at, ig_string delimiter) {
    if (delimiter.size) {
        bool fits = delimiter.size <= text.size - at;
        return fits && !memcmp(text.data + at, delimiter.data, delimiter.size) ? delimiter.size : 0;
    }
    size_t end = at;
    for (size_t next = at; next < text.size && ig_is_white_space(ig_next_character(text, &next));)
        end = next;
    return end - at;
}

/* A negative `splits` is no limit. */
static void split_text(ig_arena *arena, ig_string text, ig_string delimiter, int64_t splits,
                       string_list *parts) {
    size_t start = delimiter.size ? 0 : separator_size(text, 0, delimiter);
    for (size_t at = start; splits && at < text.size;) {
        size_t size = separator_size(text, at, delimiter);
        if (!size) {
            at++;
            continue;
        }
        IG_PUSH(arena, *parts, ((ig_string){text.data + start, at - start}));
        start = at += size;
        splits -= splits > 0;
    }
    if (start < text.size)
        IG_PUSH(arena, *parts, ((ig_string){text.data + start, text.size - start}));
    else if (delimiter.size)
        IG_PUSH(arena, *parts, ((ig_string){"", 0}));
}

static ig_status split_shape(const ig_shape_call *s) {
    const ig_type *input = &s->in[0]->type;
    s->out[0].type = ig_tensor_type(IG_STRING, input->rank, input->dim);
    s->out[1].type = ig_tensor_type(IG_INT64, input->rank, input->dim);
    if (input->rank == IG_UNKNOWN_RANK) return IG_OK;
    return ig_insert_dim(&s->out[0].type, input->rank, IG_DIM_UNKNOWN);
}

static ig_status split_reference(const ig_call *c) {
    const ig_tensor *input = c->in[0];
    const char *delimiter = ig_attr_string(c->node, "delimiter");
    int64_t count = ig_count(input), widest = 0, splits = ig_attr_int(c->node, "maxsplit");
    IG_TRY(ig_expect_output_rank(input->rank + 1));
    ig_tensor layout = ig_tensor_of(IG_INT64, input->rank, input->dim);
    IG_TRY(ig_allocate(c, 1, &layout));
    int64_t *lengths = c->out[1]->data;
    string_list parts = {0};
    for (int64_t i = 0; i < count; i++) {
        size_t before = parts.count;
        split_text(c->scratch, ((const ig_string *)input->data)[i],
                   (ig_string){delimiter, strlen(delimiter)}, splits, &parts);
        lengths[i] = (int64_t)(parts.count - before);
        widest = ig_max(widest, lengths[i]);
    }
    layout.dtype = IG_STRING;
    layout.dim[layout.rank++] = widest;
    IG_TRY(ig_allocate(c, 0, &layout));
    ig_zero_tensor(c->out[0]);
    ig_string *rows = c->out[0]->data;
    for (int64_t i = 0, next = 0; parts.items && i < count; i++)
        for (int64_t j = 0; j < lengths[i]; j++) rows[i * widest + j] = parts.items[next++];
    return IG_OK;
}

/* ---- StringNormalizer ---- */

enum { KEEP_CASE, TO_LOWER, TO_UPPER };

static ig_status read_case_action(const ig_node *node, int *action) {
    static const char *const actions[] = {"NONE", "LOWER", "UPPER", NULL};
    const char *locale = ig_attr_string(node, "locale");
    if (!strncmp(locale, "tr", 2) || !strncmp(locale, "az", 2))
        return ig_fail(IG_UNSUPPORTED, "the case rules of locale '%s' are not supported", locale);
    *action = ig_attr_choice(node, "case_change_action", actions);
    return ig_check_choice(node, "case_change_action", actions);
}

static ig_status normalizer_shape(const ig_shape_call *s) {
    int action;
    ig_type *output = &s->out[0].type;
    *output = s->in[0]->type;
    if (output->rank > 0) output->dim[output->rank - 1] = IG_DIM_UNKNOWN;
    return read_case_action(s->node, &action);
}

static ig_status normalizer_reference(const ig_call *c) {
    ig_tensor kept = *c->in[0];
    if (kept.rank != 1 && (kept.rank != 2 || kept.dim[0] != 1))
        return IG_INVALID("the input has shape %s, expected [C] or [1,C]", IG_SHAPE_TEXT(&kept));
    int action = KEEP_CASE;
    const ig_cases *cases;
    IG_TRY(read_case_action(c->node, &action));
    IG_TRY(ig_load_cases(c->scratch, &cases));
    ig_strings stopwords = ig_attr_strings(c->node, "stopwords");
    bool any_case = stopwords.count && !ig_attr_int(c->node, "is_case_sensitive");
    ig_map stops = {0};
    for (size_t i = 0; i < stopwords.count; i++) {
        ig_string word = stopwords.items[i];
        if (any_case) word = ig_text_case(c->scratch, cases, word, false);
        ig_map_put(c->scratch, &stops, word.data, word.size, &stops);
    }
    string_list words = {0};
    for (int64_t i = 0; i < ig_count(&kept); i++) {
        ig_string word = ((const ig_string *)kept.data)[i];
        ig_string key = any_case ? ig_text_case(c->scratch, cases, word, false) : word;
        if (ig_map_get(&stops, key.data, key.size)) continue;
        if (action != KEEP_CASE) word = ig_text_case(c->lasting, cases, word, action == TO_UPPER);
        IG_PUSH(c->scratch, words, word);
    }
    if (!words.count) IG_PUSH(c->scratch, words, ((ig_string){"", 0}));
    kept.dim[kept.rank - 1] = (int64_t)words.count;
    kept.data = words.items;
    return ig_emit_copy(c, 0, &kept);
}

/* ---- RegexFullMatch ---- */

static ig_status match_shape(const ig_shape_call *s) {
    ig_regex regex;
    s->out[0].type = ig_tensor_type(IG_BOOL, s->in[0]->type.rank, s->in[0]->type.dim);
    return ig_compile_regex(s->arena, ig_attr_string(s->node, "pattern"), &regex);
}

static ig_status match_reference(const ig_call *c) {
    ig_regex regex;
    IG_TRY(ig_compile_regex(c->scratch, ig_attr_string(c->node, "pattern"), &regex));
    ig_match_regex(c->scratch, &regex, c->in[0]->data, ig_count(c->in[0]), c->out[0]->data);
    return IG_OK;
}

const ig_op ig_string_ops[] = {
    {.name = "StringConcat",
     .since = 20,
     .inputs = "s s",
     .flags = IG_OP_ANY_RANK,
     .shape = concat_shape,
     .reference = concat_reference},
    {.name = "StringSplit",
     .since = 20,
     .inputs = "s",
     .min_outputs = 2,
     .max_outputs = 2,
     .attrs = IG_ATTRS(IG_TEXT("delimiter", ""), IG_INT("maxsplit", -1)),
     .flags = IG_OP_DYNAMIC,
     .shape = split_shape,
     .reference = split_reference},
    {.name = "StringNormalizer",
     .since = 10,
     .inputs = "s",
     .attrs = IG_ATTRS(IG_TEXT("case_change_action", "NONE"), IG_INT("is_case_sensitive", 0),
                       IG_TEXT("locale", ""), IG_OPTIONAL("stopwords", IG_ATTR_STRINGS)),
     .flags = IG_OP_DYNAMIC,
     .shape = normalizer_shape,
     .reference = normalizer_reference},
    {.name = "RegexFullMatch",
     .since = 20,
     .inputs = "s",
     .attrs = IG_ATTRS(IG_TEXT("pattern", "")),
     .flags = IG_OP_ANY_RANK,
     .shape = match_shape,
     .reference = match_reference},
    {0},
};
