/* One row by 4-bit weights, in integers: turning each code into a float is slower than memory.
 *
 * A chunk of the row becomes integers with one scale. Each is written as signed bytes, of which x86
 * multiplies a whole vector at once. Three such digits are as fine as float32's own sums. */
#include "cpu/bytes.h"
#include "cpu/kernels/panels.h"
#include "cpu/loops.h"

enum {
    MOST_DIGITS = 3,
    WORD_CODES = 8,
    CHUNK = 32 /* the products of a chunk, two to each half of a lane, add up within 16 bits */
};

typedef struct row_chunk {
    /* For each word of codes: the terms of its low nibbles, and then those of its high ones. */
    uint8_t digits[CHUNK / WORD_CODES][MOST_DIGITS][2][IG_QUAD];
    float scale, negated_sum;
} row_chunk;

size_t ig_nibble_row_bytes(const ig_panels *b, int64_t depth) {
    return (size_t)ig_ceil_div(depth, ig_min(b->block_depth, CHUNK)) * sizeof(row_chunk);
}

#ifdef IG_X86

/* False if the elements are not finite, or too small for their scale to be inverted. */
static bool split_chunk(row_chunk *to, const float *a, int64_t count, bool coarse) {
    enum { VECTORS = CHUNK / IG_LANES, DIGIT_BIAS = 0x808080 };
    ig_vec v[VECTORS], sizes = ig_zero(), sums = ig_zero();
    IG_EACH (i, VECTORS) {
        v[i] =
            i * IG_LANES < count ? ig_load_upto(a + i * IG_LANES, count - i * IG_LANES) : ig_zero();
        sizes = ig_vmax(sizes, ig_vabs(v[i]));
        sums += v[i];
    }
    float largest = ig_max_lanes(sizes);
    to->scale = largest * (coarse ? 0x1p-14F : 0x1p-22F);
    to->negated_sum = -ig_sum_lanes(sums);
    if (!isfinite(to->negated_sum) || (largest != 0 && largest < 0x1p-100F)) return false;
    float factor = largest == 0 ? 0 : 1 / to->scale;
    uint8_t bytes[CHUNK][sizeof(int32_t)];
    IG_EACH (i, VECTORS) {
        ig_ivec digits = (ig_nearest_int(v[i] * factor) + DIGIT_BIAS) ^ DIGIT_BIAS;
        ig_store_bytes(bytes[i * IG_LANES], (ig_bvec)digits);
    }
    IG_EACH (k, CHUNK)
        IG_EACH (d, MOST_DIGITS)
            to->digits[k / WORD_CODES][d][k % 2][k % WORD_CODES / 2] = bytes[k][d];
    return true;
}

/* The addition is spelled out for the reason that ig_accumulate is. */
IG_INLINE ig_svec add_products(ig_svec sums, ig_bvec codes, ig_bvec terms) {
    ig_x86 products = IG_X86(maddubs_epi16)((ig_x86)codes, (ig_x86)terms);
    __asm__("vpaddw %1, %0, %0" : "+v"(sums) : "v"(products));
    return sums;
}

IG_INLINE ig_ivec join_halves(ig_svec sums, int16_t factor) {
    return (ig_ivec)IG_X86(madd_epi16)((ig_x86)sums, IG_X86(set1_epi16)(factor));
}

/* Adds a chunk times one panel, whose words start `at` bytes into the block. */
IG_INLINE void add_chunk(float *totals, const row_chunk *a, const ig_panels *b, const char *block,
                         int64_t at, const int words, const int digits) {
    ig_svec sums[IG_PANEL_VECTORS][MOST_DIGITS] = {0};
    IG_EACH (word, words) {
        const char *row = block + at + word * IG_PANEL_WORD_BYTES;
        ig_prefetch_stream(row, IG_PANEL_WORD_BYTES);
        IG_EACH (half, 2) {
            ig_bvec codes[IG_PANEL_VECTORS];
            IG_EACH (j, IG_PANEL_VECTORS)
                codes[j] =
                    (ig_bvec)((ig_uvec)ig_load_bytes(row + j * IG_BYTE_LANES) >> 4 * half) & 15;
            IG_EACH (d, digits) {
                ig_bvec terms = ig_splat_quad(a->digits[word][d][half]);
                IG_EACH (j, IG_PANEL_VECTORS)
                    sums[j][d] = add_products(sums[j][d], codes[j], terms);
            }
        }
    }
    ig_prefetch_stream(block + at + words * IG_PANEL_WORD_BYTES, IG_PANEL_WORD_BYTES);
    IG_EACH (j, IG_PANEL_VECTORS) {
        ig_vec sum = ig_to_float(join_halves(sums[j][0], 1) + join_halves(sums[j][1], 256));
        if (digits > 2) sum = ig_fma(ig_to_float(join_halves(sums[j][2], 256)), ig_splat(256), sum);
        sum = ig_fma(sum, ig_splat(a->scale), ig_block_zero_points(b, block, j) * a->negated_sum);
        float *total = totals + j * IG_LANES;
        ig_store(total, ig_fma(sum, ig_block_scales(block, j), ig_load(total)));
    }
}

IG_INLINE void multiply_group(const ig_few_rows *layer, int64_t column, const int chunk,
                              const int digits) {
    const ig_panels b = layer->b;
    const row_chunk *a = layer->launch->scratch;
    int64_t columns = ig_min(IG_STREAMED_COLUMNS, layer->extent.columns - column);
    const char *panels = b.data + column / IG_PANEL * b.panel_bytes;
    float totals[IG_STREAMED_COLUMNS] = {0};
    for (int64_t k = 0, depth = layer->extent.depth; k < depth; k += chunk, a++) {
        const char *block = panels + ig_block_offset(&b, k);
        int64_t at = ig_word_offset(&b, k, 4);
        for (int64_t first = 0; first < columns; first += IG_PANEL, block += b.panel_bytes)
            add_chunk(totals + first, ig_opaque(a), &b, block, at, chunk / WORD_CODES, digits);
    }
    const ig_tensor *bias = layer->launch->in[2];
    float *out = layer->launch->out[0]->data;
    for (int64_t i = 0; i < columns; i++)
        out[column + i] = totals[i] + (bias ? ((const float *)bias->data)[column + i] : 0);
}

IG_INLINE void multiply_groups(const ig_few_rows *layer, int64_t first, int64_t end,
                               const int digits) {
    for (int64_t group = first; group < end; group++) {
        if (layer->b.block_depth < CHUNK)
            multiply_group(layer, group * IG_STREAMED_COLUMNS, CHUNK / 2, digits);
        else
            multiply_group(layer, group * IG_STREAMED_COLUMNS, CHUNK, digits);
    }
}

static void multiply_finely(const void *layer, int64_t first, int64_t end, int worker) {
    (void)worker;
    multiply_groups(layer, first, end, MOST_DIGITS);
}

static void multiply_coarsely(const void *layer, int64_t first, int64_t end, int worker) {
    (void)worker;
    multiply_groups(layer, first, end, MOST_DIGITS - 1);
}

bool ig_multiply_nibble_row(const ig_few_rows *layer, bool coarse) {
    const ig_launch *launch = layer->launch;
    int64_t depth = layer->extent.depth, chunk = ig_min(layer->b.block_depth, CHUNK);
    const float *a = launch->in[0]->data;
    row_chunk *chunks = launch->scratch;
    for (int64_t k = 0; k < depth; k += chunk)
        if (!split_chunk(chunks++, a + k, ig_min(chunk, depth - k), coarse)) return false;
    ig_parallel_ranges(launch->threads, ig_ceil_div(layer->extent.columns, IG_STREAMED_COLUMNS),
                       depth * IG_STREAMED_COLUMNS / 4,
                       coarse ? multiply_coarsely : multiply_finely, layer);
    return true;
}

#else

bool ig_multiply_nibble_row(const ig_few_rows *layer, bool coarse) {
    (void)layer;
    (void)coarse;
    return false;
}

#endif
