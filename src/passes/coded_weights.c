/* A product whose weights come from a DequantizeLinear of 2 or 4 bits, or of 8 in blocks, becomes
 * a MatMulNBits, so that they never exist as floats. */
#include "passes/precision.h"
#include "passes/rules.h"

enum {
    LEAST_BLOCK = 16,
    MOST_BLOCK = 256 /* longer ones save nothing more, and pad the depth further */
};

typedef struct coded {
    const ig_tensor *codes, *scales, *zero_points; /* the last may be NULL */
    int64_t depth, columns;
    int64_t depth_step, column_step; /* between codes */
    /* The scale of a code is at (k / run) * run_step + column * scale_step. */
    int64_t run, run_step, scale_step;
    int64_t block, blocks; /* of the MatMulNBits */
    int bits;
    uint32_t sign; /* the top bit of a signed code, else 0 */
} coded;

/* Fills in where the scales are. `depth_axis` is that of the codes. */
static bool match_scales(const ig_node *dequantize, int depth_axis, coded *c) {
    int64_t block = ig_attr_int(dequantize, "block_size");
    c->run = c->depth;
    if (ig_count(c->scales) == 1) return c->bits < 8;
    bool along_depth = ig_axis(ig_attr_int(dequantize, "axis"), 2) == depth_axis;
    c->scale_step = 1;
    if (!block) return c->bits < 8 && !along_depth;
    c->run = ig_min(block, c->depth);
    c->run_step = depth_axis == 0 ? c->columns : 1;
    c->scale_step = depth_axis == 0 ? 1 : c->scales->dim[1];
    return along_depth;
}

static bool match_weights(const ig_value *weights, bool transposed, coded *c) {
    ig_axes perm;
    const ig_node *transpose = ig_transposed_by(weights, &perm);
    if (transpose) {
        transposed ^= !ig_is_identity_perm(&perm);
        weights = transpose->in[0];
    }
    if (ig_is_region_edge(weights->producer)) weights = weights->producer->in[0];
    const ig_node *dequantize = ig_made_by(weights, "DequantizeLinear");
    if (!dequantize) return false;
    const ig_value *zero_points = ig_input(dequantize, 2);
    const ig_tensor *codes = dequantize->in[0]->fact.constant;
    *c = (coded){codes, dequantize->in[1]->fact.constant,
                 .zero_points = zero_points ? zero_points->fact.constant : NULL};
    if (!codes || !c->scales || (zero_points && !c->zero_points) || codes->rank != 2 ||
        !ig_count(codes) || !ig_dtype_in(codes->dtype, IG_NARROW_INTEGERS | IG_BYTE_INTEGERS))
        return false;
    c->bits = ig_dtype_bits(codes->dtype);
    bool is_signed = codes->dtype == IG_INT2 || codes->dtype == IG_INT4 || codes->dtype == IG_INT8;
    c->sign = is_signed ? 1U << (c->bits - 1) : 0;
    c->depth = codes->dim[transposed];
    c->columns = codes->dim[!transposed];
    c->depth_step = transposed ? 1 : c->columns;
    c->column_step = transposed ? c->depth : 1;
    if (!match_scales(dequantize, transposed, c)) return false;
    /* The largest power of two that no run ends within. */
    int64_t padded = c->run == c->depth ? ig_round_up(c->depth, LEAST_BLOCK) : c->run;
    c->block = ig_min(padded & -padded, MOST_BLOCK);
    c->blocks = ig_ceil_div(c->depth, c->block);
    return c->block >= LEAST_BLOCK;
}

/* Unsigned, and a column after another. */
static ig_value *repack_codes(ig_patch *p, const coded *c) {
    uint64_t bits = (uint64_t)c->bits;
    int64_t dims[] = {c->columns, c->blocks, c->block * c->bits / 8};
    ig_tensor *packed = ig_new_tensor(p->graph->arena, IG_UINT8, 3, dims);
    const uint8_t *from = c->codes->data;
    uint8_t *to = packed->data;
    for (int64_t first = 0; first < c->depth; first += c->block) {
        for (int64_t column = 0; column < c->columns; column++) {
            for (int64_t k = first; k < ig_min(c->depth, first + c->block); k++) {
                uint64_t source = (uint64_t)(k * c->depth_step + column * c->column_step) * bits;
                uint64_t target = (uint64_t)(column * c->blocks * c->block + k) * bits;
                uint32_t code = (uint32_t)from[source / 8] >> source % 8 & ((1U << bits) - 1);
                to[target / 8] |= (uint8_t)((code ^ c->sign) << target % 8);
            }
        }
    }
    return ig_add_constant(p->graph, NULL, packed);
}

/* A float for each block of each column: `offset`, plus its element of `given` if there is one. */
static ig_value *per_block(ig_patch *p, const coded *c, const ig_tensor *given, float offset) {
    float *to;
    ig_value *vector = ig_patch_vector(p, c->columns * c->blocks, &to);
    for (int64_t column = 0; column < c->columns; column++) {
        for (int64_t k = 0; k < c->depth; k += c->block) {
            int64_t at = k / c->run * c->run_step + column * c->scale_step;
            *to++ = offset + (given ? (float)ig_get(given, at) : 0);
        }
    }
    return vector;
}

static ig_value *multiply_codes(ig_patch *p, ig_value *a, const coded *c) {
    ig_node *product =
        ig_patch_node(p, "com.microsoft.MatMulNBits",
                      IG_VALUES(a, repack_codes(p, c), per_block(p, c, c->scales, 0)));
    if (c->zero_points || !c->sign)
        ig_set_input(product, 3, per_block(p, c, c->zero_points, (float)c->sign));
    ig_set_int(product, "K", c->depth);
    ig_set_int(product, "N", c->columns);
    ig_set_int(product, "bits", c->bits);
    ig_set_int(product, "block_size", c->block);
    return ig_patch_infer(p, product);
}

static bool is_plain_gemm(const ig_node *gemm) {
    return !ig_attr_int(gemm, "transA") && ig_attr_float(gemm, "alpha") == 1 &&
           ig_attr_float(gemm, "beta") == 1;
}

static void keep_codes(ig_patch *p, ig_node *product) {
    bool is_gemm = ig_is_op(product, "Gemm");
    coded c;
    if (!ig_is_float32(product->out[0]) || !ig_has_rank(product->in[0]) ||
        (is_gemm && !is_plain_gemm(product)) ||
        !match_weights(product->in[1], is_gemm && ig_attr_int(product, "transB"), &c))
        return;
    ig_value *y = multiply_codes(p, product->in[0], &c);
    if (ig_input(product, 2)) y = ig_patch_op(p, "Add", IG_VALUES(y, product->in[2]));
    ig_patch_replace(p, product->out[0], y);
}

const ig_rule ig_coded_weight_rules[] = {
    {"coded-weights", "MatMul Gemm", keep_codes},
    {0},
};
