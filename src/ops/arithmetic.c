/* Counting the arithmetic of the common kinds of layer. */
#include "ops/arithmetic.h"

double ig_filter_operations(const ig_tensor *side, const ig_tensor *weights) {
    return 2 * (double)ig_count(side) * (double)ig_count_from(weights, 1);
}

double ig_conv_arithmetic(const ig_call *c) {
    return ig_filter_operations(c->out[0], c->in[1]);
}

double ig_conv_transpose_arithmetic(const ig_call *c) {
    return ig_filter_operations(c->in[0], c->in[1]);
}

double ig_matmul_arithmetic(const ig_call *c) {
    return 2 * (double)ig_count(c->out[0]) * (double)c->in[0]->dim[c->in[0]->rank - 1];
}

double ig_gemm_arithmetic(const ig_call *c) {
    return 2 * (double)ig_count(c->in[0]) * (double)c->out[0]->dim[1];
}

double ig_recurrent_arithmetic(const ig_call *c) {
    double rows = (double)ig_count_between(c->in[0], 0, 2);
    return 2 * rows * (double)(ig_count(c->in[1]) + ig_count(c->in[2]));
}
