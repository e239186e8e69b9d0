/* ingot.Elementwise: an expression program over broadcast operands. */
#include "graph/op.h"
#include "graph/program.h"
#include "ops/fused/quantized.h"
#include "ops/math/stream.h"

#define OPERAND_TYPES (IG_LAYER_TYPES | IG_ONLY(IG_BOOL) | IG_BYTE_INTEGERS)

static ig_status elementwise_shape(const ig_shape_call *s) {
    if (s->in_count > IG_MAX_OPERANDS)
        return IG_INVALID("has %d operands, expected at most %d", s->in_count, IG_MAX_OPERANDS);
    IG_TRY(ig_check_program(s->node, s->in_count));
    int64_t to = ig_attr_int(s->node, "to");
    if (to != IG_FLOAT32 && to != IG_FLOAT16 && to != IG_BFLOAT16 && to != IG_BOOL &&
        to != IG_UINT8)
        return IG_INVALID(
            "attribute 'to' is %lld, expected float32, float16, bfloat16, bool or uint8",
            (long long)to);
    if (to == IG_UINT8 && !ig_gives_codes(s->node))
        return IG_INVALID("the output is uint8, but the program does not end in Quantize");

    ig_type type = ig_tensor_type((ig_dtype)to, 0, NULL);
    for (int i = 0; i < s->in_count; i++) {
        const ig_type *operand = &s->in[i]->type;
        if (operand->dtype != IG_UNDEFINED && !ig_dtype_in(operand->dtype, OPERAND_TYPES))
            return IG_INVALID(
                "operand %d is %s, expected float32, float16, bfloat16, bool, uint8 or int8", i,
                ig_dtype_name(operand->dtype));
        IG_TRY(ig_broadcast(&type, operand));
    }
    s->out[0].type = type;
    return IG_OK;
}

static ig_status elementwise_reference(const ig_call *c) {
    ig_program program;
    ig_get_program(c->node, &program);
    ig_stream operands[IG_MAX_OPERANDS];
    for (int k = 0; k < c->in_count; k++)
        operands[k] = ig_broadcast_stream(c->in[k], c->out[0], c->first);
    ig_stream out = ig_broadcast_stream(c->out[0], c->out[0], c->first);

    for (int64_t first = c->first; first < c->end; first += IG_RUN) {
        int count = ig_run_length(first, c->end);
        double run[IG_RUN];
        float inputs[IG_RUN][IG_MAX_OPERANDS];
        for (int k = 0; k < c->in_count; k++) {
            ig_read_reals(&operands[k], run, count);
            for (int i = 0; i < count; i++) inputs[i][k] = (float)run[i];
        }
        for (int i = 0; i < count; i++) run[i] = ig_run_program(&program, inputs[i]);
        ig_write_reals(&out, run, count);
    }
    return IG_OK;
}

const ig_op ig_fused_elementwise_ops[] = {
    {.name = "Elementwise",
     .domain = IG_INGOT_DOMAIN,
     .since = 1,
     .inputs = "t+",
     .attrs = IG_ATTRS(IG_REQUIRED("program", IG_ATTR_INTS), IG_INT("to", IG_FLOAT32)),
     .flags = IG_OP_ANY_RANK | IG_OP_RANGED | IG_OP_ELEMENTWISE,
     .shape = elementwise_shape,
     .reference = elementwise_reference},
    {0},
};
