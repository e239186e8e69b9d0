/* The fused convolutions and matrix product, with their epilogues. */
#include "ops/fused/layers.h"

#include "graph/program.h"
#include "ops/arithmetic.h"
#include "ops/checks.h"
#include "ops/fused/conv_pool.h"
#include "ops/fused/fused.h"
#include "ops/nn/conv.h"
#include "ops/nn/matmul.h"
#include "ops/nn/numbers.h"

static int extra_count(const ig_node *node, int in_count) {
    return (int)ig_max(0, in_count - ig_first_extra(node));
}

static ig_status check_extra(const ig_fact *extra, const ig_type *y) {
    if (!extra) return IG_INVALID("an input of the epilogue is left out");
    const ig_type *type = &extra->type;
    IG_TRY(ig_expect_rank(extra, "an input of the epilogue", 1, IG_MAX_RANK));
    bool may_be_vector = true;
    for (int i = 0; i < type->rank - 1; i++)
        if (ig_dim_differs(type->dim[i], ig_dim_of(1))) may_be_vector = false;
    if (!may_be_vector) return ig_expect_shape(extra, "an input of the epilogue", y->rank, y->dim);
    ig_dim length = type->dim[type->rank - 1];
    return ig_expect_dim(&length, y->dim[y->rank - 1],
                         "the last dimension of the output and of an input of the epilogue");
}

static ig_status check_epilogue(const ig_shape_call *s) {
    int extras = extra_count(s->node, s->in_count);
    if (extras >= IG_MAX_OPERANDS)
        return IG_INVALID("the epilogue has %d inputs, expected at most %d", extras,
                          IG_MAX_OPERANDS - 1);
    for (int i = 0; i < extras; i++)
        IG_TRY(check_extra(s->in[ig_first_extra(s->node) + i], &s->out[0].type));
    return ig_find_attr(s->node, "program") ? ig_check_program(s->node, extras + 1) : IG_OK;
}

size_t ig_rename_attrs(const ig_node *node, const char *const *names, const char *const *new_names,
                       int count, ig_attr *to) {
    size_t found = 0;
    for (int i = 0; i < count; i++) {
        const ig_attr *attr = ig_find_attr(node, names[i]);
        if (!attr) continue;
        to[found] = *attr;
        to[found++].name = new_names[i];
    }
    return found;
}

ig_tensor *ig_layer_result(const ig_call *c) {
    bool is_final = c->out[0]->dtype == IG_FLOAT32 || !ig_find_attr(c->node, "program");
    return is_final ? c->out[0] : ig_tensor_like(c->scratch, IG_FLOAT32, c->out[0]);
}

void ig_run_epilogue(const ig_call *c, const ig_tensor *result) {
    ig_program program;
    ig_get_program(c->node, &program);
    if (!program.count || c->first >= c->end) return;
    /* An extra is as long as the output or as one of its rows, so its position wraps around. */
    const ig_tensor *const *extras = c->in + ig_first_extra(c->node);
    int count = extra_count(c->node, c->in_count);
    int64_t position[IG_MAX_OPERANDS], length[IG_MAX_OPERANDS];
    for (int k = 0; k < count; k++) {
        length[k] = ig_count(extras[k]);
        position[k] = c->first % length[k];
    }
    for (int64_t i = c->first; i < c->end; i++) {
        float inputs[IG_MAX_OPERANDS] = {(float)ig_get(result, i)};
        for (int k = 0; k < count; k++) {
            inputs[k + 1] = (float)ig_get(extras[k], position[k]);
            if (++position[k] == length[k]) position[k] = 0;
        }
        ig_put(c->out[0], i, ig_run_program(&program, inputs));
    }
}

ig_status ig_fused_conv_shape(const ig_shape_call *s) {
    IG_TRY(ig_conv_shape(s->node, s->in[0], s->in[1], s->in[2], &s->out[0].type));
    return check_epilogue(s);
}

static bool is_filled_with(const ig_node *node, const char *name, int64_t value) {
    ig_ints list = ig_attr_ints(node, name);
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i] != value) return false;
    return true;
}

static bool has_pointwise_window(const ig_node *conv, const ig_type *w) {
    for (int axis = 2; axis < w->rank; axis++)
        if (!ig_dim_is(w->dim[axis], 1)) return false;
    return ig_attr_int(conv, "group") == 1 && is_filled_with(conv, "strides", 1) &&
           is_filled_with(conv, "pads", 0);
}

bool ig_is_pointwise_conv(const ig_node *conv) {
    const ig_type *w = &conv->in[1]->fact.type;
    return w->rank != IG_UNKNOWN_RANK && has_pointwise_window(conv, w);
}

ig_status ig_pointwise_conv_shape(const ig_shape_call *s, const ig_fact *x) {
    IG_TRY(ig_conv_shape(s->node, x, s->in[1], s->in[2], &s->out[0].type));
    if (!has_pointwise_window(s->node, &s->in[1]->type))
        return IG_INVALID("expected one tap and one group, with no stride or padding");
    return check_epilogue(s);
}

static ig_status conv_shape(const ig_shape_call *s) {
    IG_TRY(ig_fused_conv_shape(s));
    return ig_has_pool(s->node) ? ig_conv_pool_shape(s) : IG_OK;
}

static ig_status conv_reference(const ig_call *c) {
    ig_tensor *result = ig_layer_result(c);
    ig_convolve(c->node, c->in[0], c->in[1], c->in[2], result, (ig_span){c->first, c->end},
                c->scratch);
    ig_run_epilogue(c, result);
    return ig_has_pool(c->node) ? ig_conv_pool_reference(c) : IG_OK;
}

ig_status ig_fused_matmul_shape(const ig_shape_call *s) {
    ig_type *y = &s->out[0].type;
    IG_TRY(ig_expect_rank(s->in[0], "input A", 2, IG_MAX_RANK));
    IG_TRY(ig_expect_rank(s->in[1], "input B", 2, IG_MAX_RANK));
    IG_TRY(ig_matmul_shape(s->in[0], s->in[1], false, ig_attr_int(s->node, "transB"), y));
    if (s->in[2]) {
        ig_dim length = ig_type_count(&s->in[2]->type);
        IG_TRY(ig_expect_dim(&length, y->dim[y->rank - 1],
                             "the length of the bias and of the output's rows"));
    }
    return check_epilogue(s);
}

static ig_status matmul_reference(const ig_call *c) {
    ig_matmul m = {.a = c->in[0],
                   .b = c->in[1],
                   .bias = c->in[2],
                   .y = ig_layer_result(c),
                   .transpose_b = ig_attr_int(c->node, "transB")};
    ig_multiply_range(&m, (ig_span){c->first, c->end}, c->scratch);
    ig_run_epilogue(c, m.y);
    return IG_OK;
}

const ig_op ig_fused_layer_ops[] = {
    {.name = "Conv",
     .domain = IG_INGOT_DOMAIN,
     .since = 1,
     .inputs = "T T T? T*",
     .T = IG_LAYER_TYPES,
     .min_outputs = 1,
     .max_outputs = 2,
     .attrs = IG_ATTRS(IG_CONV_ATTRS, IG_CONV_POOL_ATTRS, IG_INTS("program")),
     .flags = IG_OP_RANGED,
     .variant = IG_CONV_CHANNELS_LAST,
     .arithmetic = ig_conv_arithmetic,
     .shape = conv_shape,
     .reference = conv_reference},
    {.name = "ConvTranspose",
     .domain = IG_INGOT_DOMAIN,
     .since = 1,
     .inputs = "T T T? T*",
     .T = IG_LAYER_TYPES,
     .attrs = IG_ATTRS(IG_CONV_TRANSPOSE_ATTRS, IG_INTS("program")),
     .flags = IG_OP_RANGED,
     .variant = IG_CONV_CHANNELS_LAST | IG_CONV_TRANSPOSED,
     .arithmetic = ig_conv_transpose_arithmetic,
     .shape = ig_fused_conv_shape,
     .reference = conv_reference},
    {.name = "MatMul",
     .domain = IG_INGOT_DOMAIN,
     .since = 1,
     .inputs = "T U T? T*",
     .T = IG_LAYER_TYPES,
     .U = IG_LAYER_TYPES,
     .attrs = IG_ATTRS(IG_INT("transB", 0), IG_INTS("program")),
     .flags = IG_OP_RANGED,
     .arithmetic = ig_matmul_arithmetic,
     .shape = ig_fused_matmul_shape,
     .reference = matmul_reference},
    {0},
};
