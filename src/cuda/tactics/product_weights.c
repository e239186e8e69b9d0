/* The layouts of a product's weights, and packing them. */
#include <string.h>

#include "cuda/tactics/product.h"

/* Elements, which make whole vectors of any float, and of bytes. */
enum { COLUMN_ALIGNMENT = 8, CODED_COLUMN_ALIGNMENT = 16 };
/* The channels that are copied together, so that a transposition stays in the cache. */
enum { CHANNEL_BLOCK = 32 };

ig_weight_steps ig_given_weight_steps(const ig_gpu_product *p, const ig_tensor *b) {
    int64_t taps = p->kernel_taps, channels = p->sizes.channels.value, columns = p->sizes.columns;
    int64_t group = channels * columns * taps;
    if (p->transposed) return (ig_weight_steps){group, taps, 1, columns * taps};
    if (p->convolves) return (ig_weight_steps){group, channels * taps, 1, taps};
    int64_t stride = ig_row_stride(b), matrix = b->dim[b->rank - 2] * stride;
    return (ig_weight_steps){matrix, p->swaps_b ? stride : 1, 0, p->swaps_b ? 1 : stride};
}

ig_weight_steps ig_packed_weight_steps(const ig_gpu_product *p) {
    int64_t channels = p->sizes.channels.value;
    int64_t column = ig_round_up(channels * p->kernel_taps,
                                 p->coded ? CODED_COLUMN_ALIGNMENT : COLUMN_ALIGNMENT);
    return (ig_weight_steps){column * p->sizes.columns, column, channels, 1};
}

static int64_t matrix_count(const ig_gpu_product *p, const ig_tensor *b) {
    return p->convolves ? p->sizes.groups.value : ig_count_between(b, 0, b->rank - 2);
}

static int64_t weight_offset(ig_weight_steps steps, int64_t matrix, int64_t column, int64_t tap,
                             int64_t channel) {
    return matrix * steps.matrix + column * steps.column + tap * steps.tap +
           channel * steps.channel;
}

static void copy_channels(char *to, const char *from, int64_t from_step, int64_t count, int size) {
    for (int64_t i = 0; i < count; i++, from += from_step * size, to += size) {
        if (size == sizeof(float))
            memcpy(to, from, sizeof(float));
        else if (size == sizeof(uint16_t))
            memcpy(to, from, sizeof(uint16_t));
        else
            *to = *from;
    }
}

void ig_lay_out_weights(const ig_gpu_product *p, const ig_tensor *b, ig_weight_steps to_steps,
                        void *to) {
    ig_weight_steps steps = ig_given_weight_steps(p, b);
    int64_t channels = p->sizes.channels.value, matrices = matrix_count(p, b);
    int size = p->element_bytes;
    for (int64_t m = 0; m < matrices; m++)
        for (int64_t c = 0; c < channels; c += CHANNEL_BLOCK)
            for (int64_t n = 0; n < p->sizes.columns; n++)
                for (int64_t tap = 0; tap < p->kernel_taps; tap++)
                    copy_channels((char *)to + weight_offset(to_steps, m, n, tap, c) * size,
                                  (const char *)b->data + weight_offset(steps, m, n, tap, c) * size,
                                  steps.channel, ig_min(CHANNEL_BLOCK, channels - c), size);
}

size_t ig_packed_weight_bytes(const ig_tactic *tactic, const ig_node *node) {
    (void)tactic;
    ig_gpu_product p = ig_known_product(node, 0);
    if (p.coded) return ig_coded_weight_bytes(&p);
    int64_t matrices = matrix_count(&p, node->in[1]->fact.constant);
    return (size_t)(matrices * ig_packed_weight_steps(&p).matrix * p.element_bytes);
}

/* To nearest with ties away from zero, as the kernels round. The tensor cores ignore the low bits,
 * so a NaN needs a high one. */
static uint32_t round_to_tf32(uint32_t bits) {
    const uint32_t dropped = 0x1fff, infinity = 0x7f800000, quiet = 0x00400000;
    bool is_nan = (bits & INT32_MAX) > infinity;
    return (is_nan ? bits | quiet : bits + (dropped + 1) / 2) & ~dropped;
}

void ig_pack_gpu_weights(const ig_tactic *tactic, const ig_node *node, const ig_tensor *const *in,
                         void *packed) {
    ig_gpu_product p = ig_known_product(node, 0);
    ig_lay_out_weights(&p, in[1], ig_packed_weight_steps(&p), packed);
    if (p.coded) ig_pack_codes(&p, node, packed);
    if (!tactic->uses_tf32) return;
    uint32_t *words = packed;
    size_t count = ig_packed_weight_bytes(tactic, node) / sizeof *words;
    for (size_t i = 0; i < count; i++) words[i] = round_to_tf32(words[i]);
}
