/* MatMulNBits on weights that stay codes. Those of 2 bits are kept in 4. */
#include "cpu/kernels/fits.h"
#include "cpu/kernels/panels.h"

enum { A, B, SCALES, ZERO_POINTS, BLOCK_INDICES, BIAS };
enum { COARSE_VARIANT };
enum { FLOAT16_ACCURACY = 2 }; /* the first accuracy_level that lets A be rounded */

static bool is_constant(const ig_value *value) {
    return value->fact.constant && ig_count(value->fact.constant) > 0;
}

static bool fits(const ig_tactic *tactic, const ig_node *node) {
    bool may_round = ig_attr_int(node, "accuracy_level") >= FLOAT16_ACCURACY;
    if (may_round != tactic->variant[COARSE_VARIANT]) return false;
    const ig_value *zero_points = ig_input(node, ZERO_POINTS);
    /* The shape rule has not seen the weights if the rank of A is unknown. */
    return ig_is_tensor_of(node->in[A], IG_ONLY(IG_FLOAT32)) && node->in[A]->fact.type.rank > 0 &&
           is_constant(node->in[B]) && is_constant(node->in[SCALES]) &&
           (!zero_points || is_constant(zero_points)) && !ig_input(node, BLOCK_INDICES);
}

static ig_panels panels_of(const ig_node *node, const void *data) {
    int64_t bits = ig_attr_int(node, "bits");
    ig_panels b = {.storage = bits == 8 ? IG_AS_BYTES : IG_AS_NIBBLES,
                   .data = data,
                   .block_depth = ig_attr_int(node, "block_size"),
                   .header_bytes = (ig_input(node, ZERO_POINTS) ? 2 : 1) * IG_PANEL_WORD_BYTES,
                   .zero_point = ig_splat((float)(1 << (bits - 1)))};
    b.block_bytes = b.header_bytes + b.block_depth * IG_PANEL * ig_storage_bits(b.storage) / 8;
    b.panel_bytes = ig_ceil_div(ig_attr_int(node, "K"), b.block_depth) * b.block_bytes;
    return b;
}

static size_t packed_bytes(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    ig_panels b = panels_of(node, NULL);
    return (size_t)ig_panels_bytes(&b, ig_attr_int(node, "N"));
}

static uint32_t code_at(const uint8_t *bytes, int64_t index, int64_t bits) {
    return (uint32_t)bytes[index * bits / 8] >> (index * bits % 8) & ((1U << bits) - 1);
}

static uint32_t word_at(const uint8_t *codes, int64_t index, int64_t bits) {
    uint32_t word = 0;
    if (bits == 2)
        for (int i = 0; i < 8; i++) word |= code_at(codes, 8 * index + i, 2) << 4 * i;
    else
        memcpy(&word, codes + index * (int64_t)sizeof word, sizeof word);
    return word;
}

/* Integer zero points are packed like the codes, with each column's starting on a byte. */
static float zero_point_at(const ig_tensor *given, int64_t column, int64_t blocks, int64_t block,
                           int64_t bits) {
    if (given->dtype != IG_UINT8) return (float)ig_get(given, column * blocks + block);
    const uint8_t *own = (const uint8_t *)given->data + column * ig_ceil_div(blocks * bits, 8);
    return (float)code_at(own, block, bits);
}

static void pack(const ig_tactic *tactic, const ig_node *node, const ig_tensor *const *in,
                 void *packed) {
    (void)tactic;
    ig_panels b = panels_of(node, packed);
    int64_t bits = ig_attr_int(node, "bits"), columns = ig_attr_int(node, "N");
    int64_t blocks = b.panel_bytes / b.block_bytes;
    int64_t words = (b.block_bytes - b.header_bytes) / IG_PANEL_WORD_BYTES;
    const float *scales = in[SCALES]->data;
    const uint8_t *codes = in[B]->data;
    for (int64_t column = 0; column < columns; column++) {
        char *to = (char *)packed + column / IG_PANEL * b.panel_bytes;
        int64_t lane = column % IG_PANEL;
        for (int64_t block = 0; block < blocks; block++, to += b.block_bytes) {
            float *header = (float *)to + lane;
            header[0] = *scales++;
            if (ig_input(node, ZERO_POINTS))
                header[IG_PANEL] = zero_point_at(in[ZERO_POINTS], column, blocks, block, bits);
            uint32_t *body = (uint32_t *)(to + b.header_bytes) + lane;
            for (int64_t i = 0; i < words; i++) body[i * IG_PANEL] = word_at(codes, i, bits);
            codes += b.block_depth * bits / 8;
        }
    }
}

static bool is_nibble_row(const ig_panel_layer *layer) {
    return layer->blocks.extent.rows == 1 && layer->b.storage == IG_AS_NIBBLES;
}

static void prepare(ig_launch *launch, ig_arena *arena) {
    const ig_tensor *a = launch->in[A];
    ig_extent e = {1, ig_count_between(a, 0, a->rank - 1), a->dim[a->rank - 1],
                   ig_attr_int(launch->node, "N")};
    ig_panel_layer *layer = launch->state = IG_NEW(arena, ig_panel_layer, 1);
    *layer = (ig_panel_layer){ig_plan_panel_blocks(e, launch->threads),
                              {.activation = IG_P_INPUT},
                              panels_of(launch->node, launch->packed)};
    if (is_nibble_row(layer)) launch->scratch_bytes = ig_nibble_row_bytes(&layer->b, e.depth);
}

/* With the inputs where the fused MatMul has them. */
static ig_status run(const ig_launch *launch) {
    const ig_tensor *in[] = {launch->in[A], launch->in[B], launch->in[BIAS]};
    ig_launch product = *launch;
    product.in = in;
    product.in_count = IG_COUNT_OF(in);
    const ig_panel_layer *layer = launch->state;
    ig_few_rows row = {&product, &layer->epilogue, layer->blocks.extent, layer->b, false};
    if (is_nibble_row(layer) &&
        ig_multiply_nibble_row(&row, launch->tactic->variant[COARSE_VARIANT]))
        return IG_OK;
    return ig_run_panel_layer(&product);
}

#define NBITS(name_)                                                                               \
    .name = (name_), .op = "MatMulNBits", .domain = IG_MICROSOFT_DOMAIN,                           \
    .strided_inputs = IG_INPUT(A), .strided_outputs = IG_ALL_PORTS,                                \
    .packed_inputs = IG_INPUT(B) | IG_INPUT(SCALES) | IG_INPUT(ZERO_POINTS), .fits = fits,         \
    .packed_bytes = packed_bytes, .pack = pack, .prepare = prepare, .run = run

const ig_tactic IG_ISA(ig_nbits_tactics)[] = {
    {NBITS("matmul_nbits")},
    {NBITS("matmul_nbits_coarse"), .variant = {true}, .tolerance = 2e-4F},
    {0},
};
