/* Fused attention. */
#include "ops/fused/attention.h"

#include "ops/checks.h"
#include "ops/fused/quantized.h"

#include <math.h>

enum { Q, K, V, MASK };

ig_columns ig_attention_columns(const ig_node *node, int input, int64_t width) {
    ig_ints columns = ig_attr_ints(node, "columns");
    if (!columns.count) return (ig_columns){0, width};
    const int64_t *pair = columns.items + 2 * (size_t)input;
    return (ig_columns){pair[0], pair[1]};
}

static ig_status narrow_to_columns(const ig_node *node, int input, const char *name,
                                   ig_type *type) {
    size_t count = ig_attr_ints(node, "columns").count;
    if (!count) return IG_OK;
    if (count != 6) return IG_INVALID("attribute 'columns' has %zu entries, expected 6", count);
    ig_dim width = type->dim[2];
    ig_columns columns = ig_attention_columns(node, input, width.value);
    if (type->rank != 3 || !ig_dim_is_const(width) || columns.first < 0 || columns.count < 0 ||
        columns.count > width.value - columns.first)
        return IG_INVALID("attribute 'columns' reaches outside %s", name);
    type->dim[2] = ig_dim_of(columns.count);
    return IG_OK;
}

/* Swaps the batch and the length of a type of rank 3, if the node has them the other way round. */
static void order_axes(const ig_node *node, ig_type *type) {
    if (type->rank != 3 || !ig_attr_int(node, "sequence_first")) return;
    ig_dim first = type->dim[0];
    type->dim[0] = type->dim[1];
    type->dim[1] = first;
}

static ig_status operand_dims(const ig_shape_call *s, int input, ig_dim *dims) {
    static const char *const names[] = {"input Q", "input K", "input V"};
    ig_fact part = {.type = s->in[input]->type};
    IG_TRY(ig_expect_rank(&part, names[input], 3, 4));
    IG_TRY(narrow_to_columns(s->node, input, names[input], &part.type));
    order_axes(s->node, &part.type);
    return ig_head_dims(s->node, &part, names[input], "heads", dims);
}

static ig_status attention_shape(const ig_shape_call *s) {
    int64_t heads;
    ig_dim q[4], k[4], v[4];
    IG_TRY(ig_attr_count(s->node, "heads", &heads));
    IG_TRY(operand_dims(s, Q, q));
    IG_TRY(operand_dims(s, K, k));
    IG_TRY(operand_dims(s, V, v));
    IG_TRY(ig_expect_dim(&q[IG_HEAD], ig_dim_of(heads), "the heads of Q and attribute 'heads'"));
    IG_TRY(ig_check_heads(q, k, v));
    ig_dim width = s->in[V]->type.rank == 3 && !ig_find_attr(s->node, "columns")
                       ? s->in[V]->type.dim[2]
                       : ig_dim_mul(q[IG_HEAD], v[IG_FEATURE]);
    s->out[0].type =
        ig_tensor_type(s->in[Q]->type.dtype, IG_DIMS(q[IG_BATCH], q[IG_POSITION], width));
    order_axes(s->node, &s->out[0].type);
    ig_type scores = ig_tensor_type(
        IG_FLOAT32, IG_DIMS(q[IG_BATCH], q[IG_HEAD], q[IG_POSITION], k[IG_POSITION]));
    return s->in[MASK] ? ig_expect_broadcasts_to(&s->in[MASK]->type, &scores, "the mask") : IG_OK;
}

static void clear_replaced_scores(ig_scores *scores, const ig_tensor *mask) {
    int64_t row = ig_mask_row(mask, scores), step = ig_row_stride(mask) > 1;
    for (int64_t i = 0; i < scores->count; i++)
        if (ig_get(mask, row + i * step) <= IG_REPLACING_MASK) scores->values[i] = 0;
}

typedef struct masking {
    const ig_tensor *mask;
    bool replaces, zero_nan_rows;
} masking;

static void weigh(const void *self, ig_scores *scores) {
    const masking *m = self;
    if (m->mask && m->replaces) clear_replaced_scores(scores, m->mask);
    ig_add_to_scores(scores, m->mask);
    ig_softmax_scores(scores, -INFINITY);
    for (int64_t i = 0; m->zero_nan_rows && i < scores->count; i++)
        if (isnan(scores->values[i])) scores->values[i] = 0;
}

static ig_heads heads_in(const ig_node *node, const ig_tensor *t, ig_columns columns) {
    int64_t count = ig_attr_int(node, "heads");
    ig_heads found = ig_heads_in_columns(t, columns.first, count, columns.count / count);
    if (!ig_attr_int(node, "sequence_first")) return found;
    ig_heads swapped = found;
    swapped.batch = found.length;
    swapped.length = found.batch;
    swapped.batch_step = found.position_step;
    swapped.position_step = found.batch_step;
    return swapped;
}

ig_heads ig_attention_operand(const ig_node *node, int input, const ig_tensor *tensor) {
    if (tensor->rank == 4) return ig_heads_of(tensor, 0);
    return heads_in(node, tensor, ig_attention_columns(node, input, tensor->dim[2]));
}

static ig_attention operands_of(const ig_call *c) {
    return (ig_attention){.q = ig_attention_operand(c->node, Q, c->in[Q]),
                          .k = ig_attention_operand(c->node, K, c->in[K]),
                          .v = ig_attention_operand(c->node, V, c->in[V]),
                          .y = heads_in(c->node, c->out[0], (ig_columns){0, c->out[0]->dim[2]})};
}

static ig_status attention_reference(const ig_call *c) {
    ig_attention a = operands_of(c);
    a.scale = ig_attr_float(c->node, "scale");
    a.weigh = weigh;
    a.self = &(masking){c->in[MASK], ig_attr_int(c->node, "mask_replaces"),
                        ig_attr_int(c->node, "zero_nan_rows")};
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
    ig_heads q = ig_attention_operand(c->node, Q, c->in[Q]);
    ig_heads v = ig_attention_operand(c->node, V, c->in[V]);
    return 2 * (double)q.batch * (double)q.heads * (double)q.length * (double)v.length *
           (double)(q.size + v.size);
}

const ig_op ig_fused_attention_ops[] = {
    {.name = "Attention",
     .domain = IG_INGOT_DOMAIN,
     .since = 1,
     .inputs = "T T T U?",
     .T = IG_LAYER_TYPES,
     .U = IG_LAYER_TYPES,
     .attrs = IG_ATTRS(IG_REQUIRED("heads", IG_ATTR_INT), IG_FLOAT("scale", 1),
                       IG_INT("zero_nan_rows", 0), IG_INT("mask_replaces", 0),
                       IG_INT("sequence_first", 0), IG_INTS("columns")),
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
