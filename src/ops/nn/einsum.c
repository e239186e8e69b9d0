/* Einsum: operands are contracted two at a time, each pair as one batched matrix product. */
#include "ops/checks.h"
#include "ops/nn/matmul.h"

#include <inttypes.h>

/* Labels are the axes of the ellipsis, aligned at their end, and then the letters in ASCII order:
 * the order of an implicit output. */
enum { FIRST_LETTER = IG_MAX_RANK, LABEL_COUNT = FIRST_LETTER + 52 };
_Static_assert(LABEL_COUNT <= 64, "a set of labels is one word");

typedef uint64_t labels;
#define LABEL(label) ((labels)1 << (label))

typedef struct term {
    int rank;
    int label[IG_MAX_RANK];
} term;

typedef struct equation {
    term *inputs;
    term output;
} equation;

static int label_of(char letter) {
    if (letter >= 'A' && letter <= 'Z') return FIRST_LETTER + letter - 'A';
    return letter >= 'a' && letter <= 'z' ? FIRST_LETTER + 26 + letter - 'a' : -1;
}

/* A term as it is written. */
typedef struct subscripts {
    term letters;
    int ellipsis; /* how many letters come before it; -1 if there is none */
} subscripts;

static ig_status read_subscripts(const char **text, subscripts *to) {
    *to = (subscripts){.ellipsis = -1};
    for (const char *at = *text;; at++) {
        if (at[0] == '.' && at[1] == '.' && at[2] == '.' && to->ellipsis < 0) {
            to->ellipsis = to->letters.rank;
            at += 2;
        } else if (label_of(*at) >= 0) {
            if (to->letters.rank == IG_MAX_RANK)
                return IG_INVALID("a term has more than %d letters", IG_MAX_RANK);
            to->letters.label[to->letters.rank++] = label_of(*at);
        } else if (*at != ' ') {
            *text = at;
            return IG_OK;
        }
    }
}

/* Puts `span` labels in the place of the ellipsis. */
static term expanded(const subscripts *s, int span) {
    term t = {0};
    for (int i = 0; i <= s->letters.rank; i++) {
        for (int k = span; i == s->ellipsis && k > 0; k--) t.label[t.rank++] = FIRST_LETTER - k;
        if (i < s->letters.rank) t.label[t.rank++] = s->letters.label[i];
    }
    return t;
}

static ig_status parse_output(const char *text, const int *uses, int span, term *output) {
    subscripts s = {0};
    if (text[0] == '-' && text[1] == '>') {
        text += 2;
        IG_TRY(read_subscripts(&text, &s));
    } else {
        for (int label = FIRST_LETTER; label < LABEL_COUNT; label++) {
            if (uses[label] != 1) continue;
            if (s.letters.rank == IG_MAX_RANK) return IG_INVALID("the output has too many axes");
            s.letters.label[s.letters.rank++] = label;
        }
    }
    if (*text) return IG_INVALID("found '%s' after the term of the last input", text);
    if (s.ellipsis >= 0 && s.letters.rank + span > IG_MAX_RANK)
        return IG_INVALID("the output has too many axes");
    *output = expanded(&s, span);
    labels seen = 0;
    for (int i = 0; i < output->rank; i++) {
        int label = output->label[i];
        if (!uses[label]) return IG_INVALID("the output has a letter that no input has");
        if (seen & LABEL(label)) return IG_INVALID("the output repeats a letter");
        seen |= LABEL(label);
    }
    return IG_OK;
}

/* The terms in e->inputs arrive with their ranks. */
static ig_status parse(const char *text, int count, equation *e) {
    int uses[LABEL_COUNT] = {0}, widest = 0;
    for (int i = 0; i < count; i++) {
        subscripts s;
        if (i && *text++ != ',') return IG_INVALID("found %d terms for %d inputs", i, count);
        IG_TRY(read_subscripts(&text, &s));
        int rank = e->inputs[i].rank, span = rank - s.letters.rank;
        if (span < 0 || (span > 0 && s.ellipsis < 0))
            return IG_INVALID("term %d has %d letters, but its input has rank %d", i,
                              s.letters.rank, rank);
        e->inputs[i] = expanded(&s, span);
        for (int axis = 0; axis < rank; axis++) uses[e->inputs[i].label[axis]]++;
        widest = (int)ig_max(widest, span);
    }
    return parse_output(text, uses, widest, &e->output);
}

/* Sizes broadcast between operands, but a label that one operand repeats has one size there. */
static ig_status merge_sizes(const term *t, const ig_dim *dims, ig_dim *sizes) {
    for (int axis = 0; axis < t->rank; axis++) {
        ig_dim size = dims[axis], *known = &sizes[t->label[axis]];
        for (int earlier = 0; earlier < axis; earlier++)
            if (t->label[earlier] == t->label[axis])
                IG_TRY(ig_expect_dim(&size, dims[earlier], "the axes of a diagonal"));
        if (ig_dim_is_const(size) && size.value != 1 && known->value != 1 &&
            ig_dim_differs(size, *known))
            return IG_INVALID("one subscript has the sizes %" PRId64 " and %" PRId64, known->value,
                              size.value);
        *known = ig_dim_broadcast(*known, size);
    }
    return IG_OK;
}

static ig_status einsum_shape(const ig_shape_call *s) {
    const char *text = ig_attr_string(s->node, "equation");
    equation e = {.inputs = IG_NEW(s->arena, term, s->in_count)};
    for (int i = 0; i < s->in_count; i++) e.inputs[i].rank = s->in[i]->type.rank;
    IG_TRY(ig_where(parse(text, s->in_count, &e), "equation '%s'", text));
    ig_dim sizes[LABEL_COUNT];
    for (int label = 0; label < LABEL_COUNT; label++) sizes[label] = ig_dim_of(1);
    for (int i = 0; i < s->in_count; i++)
        IG_TRY(merge_sizes(&e.inputs[i], s->in[i]->type.dim, sizes));
    ig_type *y = &s->out[0].type;
    y->rank = e.output.rank;
    for (int axis = 0; axis < y->rank; axis++) y->dim[axis] = sizes[e.output.label[axis]];
    return IG_OK;
}

/* An input or a partial result. It has only the labels along which it is longer than 1. */
typedef struct factor {
    const ig_tensor *values;
    labels has;
    int64_t stride[LABEL_COUNT];
} factor;

typedef struct summation {
    int64_t size[LABEL_COUNT];
    ig_dtype wide;
    ig_arena *scratch;
} summation;

static factor factor_of(summation *v, const ig_tensor *t, const term *axes) {
    factor f = {.values = t};
    int64_t strides[IG_MAX_RANK];
    ig_strides(t, strides);
    for (int axis = 0; axis < t->rank; axis++) {
        if (t->dim[axis] == 1) continue;
        f.has |= LABEL(axes->label[axis]);
        f.stride[axes->label[axis]] += strides[axis];
        v->size[axes->label[axis]] = t->dim[axis];
    }
    return f;
}

static int64_t volume(const summation *v, labels set) {
    int64_t count = 1;
    for (int label = 0; label < LABEL_COUNT; label++)
        if (set & LABEL(label)) count = ig_saturating_mul(count, v->size[label]);
    return count;
}

/* Zeros, with one axis for each of three sets of labels. */
static ig_status new_factor(const summation *v, const labels *groups, factor *f,
                            ig_tensor **values) {
    int64_t dims[3], pitch = 1;
    for (int g = 0; g < 3; g++) dims[g] = volume(v, groups[g]);
    IG_TRY(ig_check_dims(3, dims));
    *values = ig_new_tensor(v->scratch, v->wide, 3, dims);
    *f = (factor){.values = *values, .has = groups[0] | groups[1] | groups[2]};
    for (int g = 2; g >= 0; g--) {
        for (int label = LABEL_COUNT - 1; label >= 0; label--) {
            if (!(groups[g] & LABEL(label))) continue;
            f->stride[label] = pitch;
            pitch *= v->size[label];
        }
    }
    return IG_OK;
}

/* Adds each element of `from` to its place in `to`, which sums over the labels that `to` lacks. */
static void accumulate(const summation *v, const factor *from, const factor *to) {
    int64_t dims[LABEL_COUNT], source[LABEL_COUNT], target[LABEL_COUNT], index[LABEL_COUNT] = {0};
    int64_t length = 1, source_step = 0, target_step = 0;
    int rank = 0;
    for (int label = 0; label < LABEL_COUNT; label++) {
        if (!(from->has & LABEL(label))) continue;
        dims[rank] = length = v->size[label];
        source[rank] = source_step = from->stride[label];
        target[rank++] = target_step = to->stride[label];
    }
    int outer = rank ? rank - 1 : 0;
    ig_number *row = IG_NEW(v->scratch, ig_number, length);
    do {
        ig_widen_numbers(from->values, ig_offset(outer, index, source), source_step, length, row);
        ig_number *sum = (ig_number *)to->values->data + ig_offset(outer, index, target);
        for (int64_t i = 0; i < length; i++)
            sum[i * target_step] =
                ig_add_numbers(v->wide == IG_INT64, sum[i * target_step], row[i]);
    } while (ig_next_index(outer, dims, index));
}

/* Replaces `a` with its product with `b`, summed over all labels but the `needed`. */
static ig_status contract(const summation *v, factor *a, const factor *b, labels needed) {
    labels shared = a->has & b->has, batch = shared & needed, depth = shared & ~needed;
    labels rows = a->has & needed & ~shared, columns = b->has & needed & ~shared;
    factor left, right;
    ig_tensor *left_values, *right_values, *product;
    IG_TRY(new_factor(v, (labels[]){batch, rows, depth}, &left, &left_values));
    IG_TRY(new_factor(v, (labels[]){batch, columns, depth}, &right, &right_values));
    accumulate(v, a, &left);
    accumulate(v, b, &right);
    IG_TRY(new_factor(v, (labels[]){batch, rows, columns}, a, &product));
    ig_multiply(
        &(ig_matmul){.a = left_values, .b = right_values, .y = product, .transpose_b = true},
        v->scratch);
    return IG_OK;
}

/* Folds all factors into the first, each time taking the one that leaves the smallest result. */
static ig_status contract_all(const summation *v, factor *factors, int count, labels output) {
    for (; count > 1; count--) {
        labels once = output, twice = output, best_needed = 0;
        for (int i = 1; i < count; i++) {
            twice |= once & factors[i].has;
            once |= factors[i].has;
        }
        int best = 0;
        int64_t smallest = 0;
        for (int i = 1; i < count; i++) {
            labels needed = twice | (once & ~factors[i].has);
            int64_t size = volume(v, (factors[0].has | factors[i].has) & needed);
            if (best && size >= smallest) continue;
            best = i;
            smallest = size;
            best_needed = needed;
        }
        IG_TRY(contract(v, &factors[0], &factors[best], best_needed));
        factors[best] = factors[count - 1];
    }
    return IG_OK;
}

static ig_status einsum_reference(const ig_call *c) {
    ig_tensor *y = c->out[0];
    equation e = {.inputs = IG_NEW(c->scratch, term, c->in_count)};
    ig_zero_tensor(y);
    for (int i = 0; i < c->in_count; i++) {
        if (!ig_count(c->in[i])) return IG_OK;
        e.inputs[i].rank = c->in[i]->rank;
    }
    IG_TRY(parse(ig_attr_string(c->node, "equation"), c->in_count, &e));
    summation v = {.wide = ig_is_integer(y->dtype) ? IG_INT64 : IG_FLOAT64, .scratch = c->scratch};
    factor *factors = IG_NEW(c->scratch, factor, c->in_count);
    for (int i = 0; i < c->in_count; i++) factors[i] = factor_of(&v, c->in[i], &e.inputs[i]);
    factor result = factor_of(&v, ig_tensor_like(c->scratch, v.wide, y), &e.output);
    IG_TRY(contract_all(&v, factors, c->in_count, result.has));
    accumulate(&v, &factors[0], &result);
    const ig_number *sums = result.values->data;
    for (int64_t i = 0, count = ig_count(y); i < count; i++) ig_put_number(y, i, sums[i]);
    return IG_OK;
}

const ig_op ig_einsum_ops[] = {
    {.name = "Einsum",
     .since = 12,
     .inputs = "T+",
     .T = IG_NUMBERS,
     .attrs = IG_ATTRS(IG_REQUIRED("equation", IG_ATTR_STRING)),
     .shape = einsum_shape,
     .reference = einsum_reference},
    {0},
};
