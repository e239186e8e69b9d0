/* Fused attention over heads that lie side by side in each row. */
#include "ops/fused/quantized.h"
#include "ops/nn/attention_core.h"
#include "ops/nn/checks.h"

#include <math.h>

enum { Q, K, V, MASK };

ig_columns ig_attention_columns(const ig_node *node, int input, int64_t width) {
    ig_ints columns = ig_attr_ints(node, "columns");
    if (!columns.count) return (ig_columns){0, width};
    const int64_t *pair = columns.items + 2 * (size_t)input;
    return (ig_columns){pair[0], pair[1]};
}

/* The fact of the part that is read of Q, K or V. */
static ig_status read_operand(const ig_shape_call *s, int input, ig_fact *part) {
    static const char *const names[] = {"input Q", "input K", "input V"};
    IG_TRY(ig_expect_rank(s->in[input], names[input], 3, 3));
    *part = (ig_fact){.type = s->in[input]->type};
    size_t count = ig_attr_ints(s->node, "columns").count;
    if (!count) return IG_OK;
    if (count != 6) return IG_INVALID("attribute 'columns' has %zu entries, expected 6", count);
    ig_dim width = part->type.dim[2];
    ig_columns columns = ig_attention_columns(s->node, input, width.value);
    if (!ig_dim_is_const(width) || columns.first < 0 || columns.count < 0 ||
        columns.count > width.value - columns.first)
        return IG_INVALID("attribute 'columns' reaches outside %s", names[input]);
    part->type.dim[2] = ig_dim_of(columns.count);
    return IG_OK;
}

static ig_status attention_shape(const ig_shape_call *s) {
    int64_t heads;
    ig_dim size;
    IG_TRY(ig_attr_count(s->node, "heads", &heads));
    ig_fact parts[V + 1];
    for (int i = Q; i <= V; i++) IG_TRY(read_operand(s, i, &parts[i]));
    const ig_dim *q = parts[Q].type.dim, *k = parts[K].type.dim, *v = parts[V].type.dim;
    IG_TRY(ig_expect_shape(&parts[K], "input K", IG_DIMS(q[0], IG_DIM_UNKNOWN, q[2])));
    IG_TRY(ig_expect_shape(&parts[V], "input V", IG_DIMS(q[0], k[1], IG_DIM_UNKNOWN)));
    IG_TRY(ig_divide_evenly(q[2], heads, "the last dimension of Q", &size));
    IG_TRY(ig_divide_evenly(v[2], heads, "the last dimension of V", &size));
    s->out[0].type = ig_tensor_type(parts[Q].type.dtype, IG_DIMS(q[0], q[1], v[2]));
    ig_type scores = ig_tensor_type(IG_FLOAT32, IG_DIMS(q[0], ig_dim_of(heads), q[1], k[1]));
    return s->in[MASK] ? ig_expect_broadcasts_to(&s->in[MASK]->type, &scores, "the mask") : IG_OK;
}

static void weigh(const void *mask, ig_scores *scores) {
    ig_add_to_scores(scores, mask);
    ig_softmax_scores(scores, -INFINITY);
}

static void weigh_without_nan(const void *mask, ig_scores *scores) {
    weigh(mask, scores);
    for (int64_t i = 0; i < scores->count; i++)
        if (isnan(scores->values[i])) scores->values[i] = 0;
}

static ig_heads heads_of_input(const ig_call *c, int input, int64_t heads) {
    ig_columns columns = ig_attention_columns(c->node, input, c->in[input]->dim[2]);
    return ig_heads_in_columns(c->in[input], columns.first, heads, columns.count / heads);
}

static ig_attention operands_of(const ig_call *c) {
    int64_t heads = ig_attr_int(c->node, "heads");
    return (ig_attention){.q = heads_of_input(c, Q, heads),
                          .k = heads_of_input(c, K, heads),
                          .v = heads_of_input(c, V, heads),
                          .y = ig_heads_of(c->out[0], heads)};
}

static ig_status attention_reference(const ig_call *c) {
    ig_attention a = operands_of(c);
    a.scale = ig_attr_float(c->node, "scale");
    a.weigh = ig_attr_int(c->node, "zero_nan_rows") ? weigh_without_nan : weigh;
    a.self = c->in[MASK];
    ig_attend(&a, c->scratch);
    return IG_OK;
}

/* ---- RoundedAttention ---- */

/* Moves the instruction to a program whose numbers are higher by `offset`. False if one of its
 * operands would lie before the start. */
static bool renumber(ig_instruction *step, int offset) {
    int *operands[] = {&step->a, &step->b, &step->c};
    bool valid = true;
    for (int k = 0; k < ig_opcode_arity(step->op); k++) valid &= (*operands[k] += offset) >= 0;
    return valid;
}

bool ig_set_attention_programs(ig_node *node, const ig_attention_programs *programs) {
    ig_program whole = programs->scores;
    if (whole.count + programs->weights.count > IG_MAX_INSTRUCTIONS) return false;
    for (int i = 0; i < programs->weights.count; i++) {
        ig_instruction step = programs->weights.code[i];
        if (step.op == IG_P_INPUT) step.a = IG_SOFTMAX_INPUT;
        renumber(&step, programs->scores.count);
        whole.code[whole.count++] = step;
    }
    ig_set_program(node, &whole);
    return true;
}

bool ig_get_attention_programs(const ig_node *node, ig_attention_programs *programs) {
    ig_program whole, *scores = &programs->scores, *weights = &programs->weights;
    ig_get_program(node, &whole);
    scores->count = weights->count = 0;
    for (int i = 0; i < whole.count; i++) {
        ig_instruction step = whole.code[i];
        bool is_input = step.op == IG_P_INPUT;
        if (!weights->count && !(is_input && step.a == IG_SOFTMAX_INPUT)) {
            if (is_input && step.a == 1 && !ig_input(node, MASK)) return false;
            scores->code[scores->count++] = step;
            continue;
        }
        if ((is_input && step.a != IG_SOFTMAX_INPUT) || !renumber(&step, -scores->count))
            return false;
        if (is_input) step.a = 0;
        weights->code[weights->count++] = step;
    }
    return true;
}

static ig_status rounded_shape(const ig_shape_call *s) {
    ig_attention_programs programs;
    IG_TRY(ig_check_program(s->node, IG_SOFTMAX_INPUT + 1));
    if (!ig_get_attention_programs(s->node, &programs))
        return IG_INVALID("the program is not one for scores followed by one for weights");
    return attention_shape(s);
}

typedef struct rounding {
    ig_attention_programs programs;
    const ig_tensor *mask;
} rounding;

static void weigh_by_programs(const void *self, ig_scores *scores) {
    const rounding *r = self;
    int64_t row = r->mask ? ig_mask_row(r->mask, scores) : 0;
    int64_t step = r->mask && ig_row_stride(r->mask) > 1;
    double *values = scores->values;
    for (int64_t i = 0; i < scores->count; i++) {
        float inputs[] = {(float)values[i], r->mask ? (float)ig_get(r->mask, row + i * step) : 0};
        values[i] = ig_run_program(&r->programs.scores, inputs);
    }
    ig_softmax_scores(scores, -INFINITY);
    for (int64_t i = 0; i < scores->count; i++)
        values[i] = ig_run_program(&r->programs.weights, &(float){(float)values[i]});
}

static ig_status rounded_reference(const ig_call *c) {
    rounding r = {.mask = c->in[MASK]};
    ig_get_attention_programs(c->node, &r.programs);
    ig_attention a = operands_of(c);
    a.scale = 1;
    a.weigh = weigh_by_programs;
    a.self = &r;
    ig_attend(&a, c->scratch);
    return IG_OK;
}

/* ---- Both ---- */

static double attention_arithmetic(const ig_call *c) {
    const ig_tensor *y = c->out[0];
    int64_t width = ig_attention_columns(c->node, Q, c->in[Q]->dim[2]).count + y->dim[2];
    return 2 * (double)(y->dim[0] * y->dim[1]) * (double)c->in[K]->dim[1] * (double)width;
}

const ig_op ig_fused_attention_ops[] = {
    {.name = "Attention",
     .domain = IG_INGOT_DOMAIN,
     .since = 1,
     .inputs = "T T T U?",
     .T = IG_LAYER_TYPES,
     .U = IG_LAYER_TYPES,
     .attrs = IG_ATTRS(IG_REQUIRED("heads", IG_ATTR_INT), IG_FLOAT("scale", 1),
                       IG_INT("zero_nan_rows", 0), IG_INTS("columns")),
     .arithmetic = attention_arithmetic,
     .shape = attention_shape,
     .reference = attention_reference},
    {.name = "RoundedAttention",
     .domain = IG_INGOT_DOMAIN,
     .since = 1,
     .inputs = "T T T U?",
     .T = IG_ONLY(IG_FLOAT32),
     .U = IG_ONLY(IG_FLOAT32) | IG_ONLY(IG_BOOL),
     .attrs = IG_ATTRS(IG_REQUIRED("heads", IG_ATTR_INT), IG_INTS("program")),
     .arithmetic = attention_arithmetic,
     .shape = rounded_shape,
     .reference = rounded_reference},
    {0},
};
