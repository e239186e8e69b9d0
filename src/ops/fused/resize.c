/* ingot.Resize: ONNX's, followed by a program. */
#include "ops/nn/resize.h"

#include "graph/program.h"
#include "ops/fused/fused.h"
#include "ops/nn/numbers.h"
#include "ops/registry.h"

static int operand_count(int in_count) {
    return 1 + (int)ig_max(0, in_count - IG_FIRST_RESIZE_EXTRA);
}

static ig_status resize_shape(const ig_shape_call *s) {
    IG_TRY(ig_onnx_op("Resize")->shape(s));
    int operands = operand_count(s->in_count);
    if (operands > IG_MAX_OPERANDS)
        return IG_INVALID("the program has %d inputs, expected at most %d", operands,
                          IG_MAX_OPERANDS);
    for (int i = IG_FIRST_RESIZE_EXTRA; i < s->in_count; i++) {
        if (!s->in[i]) return IG_INVALID("an input of the program is left out");
        IG_TRY(ig_expect_broadcasts_to(&s->in[i]->type, &s->out[0].type, "an extra input"));
    }
    return ig_check_program(s->node, operands);
}

static ig_status resize_reference(const ig_call *c) {
    ig_tensor *resized = ig_tensor_like(c->scratch, IG_FLOAT32, c->out[0]);
    ig_call step = *c;
    step.out = &resized;
    IG_TRY(ig_onnx_op("Resize")->reference(&step));

    const ig_tensor *operands[IG_MAX_OPERANDS] = {resized};
    step.in = operands;
    step.in_count = operand_count(c->in_count);
    for (int k = 1; k < step.in_count; k++) operands[k] = c->in[IG_FIRST_RESIZE_EXTRA + k - 1];
    step.out = c->out;
    step.first = 0;
    step.end = ig_count(resized);
    return step.end ? ig_fused_op("Elementwise")->reference(&step) : IG_OK;
}

const ig_op ig_fused_resize_ops[] = {
    {.name = "Resize",
     .domain = IG_INGOT_DOMAIN,
     .since = 1,
     .inputs = "T f? T? l? T*",
     .T = IG_ONLY(IG_FLOAT32),
     .attrs = IG_ATTRS(IG_RESIZE_ATTRS, IG_INTS("program")),
     .value_inputs = IG_RESIZE_SETTINGS,
     .shape = resize_shape,
     .reference = resize_reference},
    {0},
};
