/* Prepares B for the paired product: scales it, judges each panel, and sums its corrections. */
#include "cpu/kernels/paired.h"

/* A column is dense if this share of it is over this fraction of its mean size. */
#define DENSE_SHARE 0.6F
#define DENSE_FRACTION 0.125F

/* The leading panels, which have the usual width. */
static int64_t regular_panels(int64_t columns) {
    return ig_panel_count(columns) - (columns % IG_PANEL != 0);
}

static float *panel_of(const ig_paired *b, int64_t panel) {
    return b->panels + panel * IG_PANEL * b->depth;
}

/* Signs alternate from one step to the next, so that the sums of a0 a1 stay small even when A has
 * no negative element. A row of zeros gets 0. */
static void find_row_scales(const ig_paired *b) {
    int64_t panels = regular_panels(b->columns);
    for (int64_t k = 0; k < b->depth; k++) b->row_scales[k] = 0;
    for (int64_t panel = 0; panel < panels; panel++) {
        const float *row = panel_of(b, panel);
        for (int64_t k = 0; k < b->depth; k++, row += IG_PANEL) {
            ig_vec sum = ig_zero();
            IG_EACH (j, IG_PANEL_VECTORS) sum += ig_vabs(ig_load(row + j * IG_LANES));
            b->row_scales[k] += ig_sum_lanes(sum);
        }
    }
    for (int64_t k = 0; k < b->depth; k++) {
        float mean = b->row_scales[k] / (float)(panels * IG_PANEL);
        float scale = b->row_scales[k] == 0 ? 0
                      : isfinite(mean)      ? ig_nearest_power_of_two(mean)
                                            : 1;
        b->row_scales[k] = k % 2 || k / IG_PAIRED_STEP % 2 ? scale : -scale;
    }
}

static float inverse(float scale) {
    return scale == 0 ? 0 : 1 / scale;
}

/* Whether the panel ignores a column of A that others use, whose size must then not matter. */
static bool has_masked_row(const ig_paired *b, const float *panel) {
    for (int64_t k = 0; k < b->depth; k++) {
        ig_ivec used = {0};
        IG_EACH (j, IG_PANEL_VECTORS) used |= ig_load(panel + k * IG_PANEL + j * IG_LANES) != 0;
        if (!ig_any(used) && b->row_scales[k] != 0) return true;
    }
    return false;
}

/* The mean sizes of a panel's columns, once its rows are scaled. False unless all are dense. */
static bool measure_panel(const ig_paired *b, const float *panel, ig_vec *means) {
    ig_vec sums[IG_PANEL_VECTORS] = {0};
    ig_ivec large[IG_PANEL_VECTORS] = {0};
    for (int64_t k = 0; k < b->depth; k++) {
        float factor = inverse(b->row_scales[k]);
        IG_EACH (j, IG_PANEL_VECTORS)
            sums[j] += ig_vabs(ig_load(panel + k * IG_PANEL + j * IG_LANES) * factor);
    }
    IG_EACH (j, IG_PANEL_VECTORS) sums[j] /= (float)b->depth;
    for (int64_t k = 0; k < b->depth; k++) {
        float factor = inverse(b->row_scales[k]);
        IG_EACH (j, IG_PANEL_VECTORS)
            large[j] -= ig_vabs(ig_load(panel + k * IG_PANEL + j * IG_LANES) * factor) >=
                        sums[j] * DENSE_FRACTION;
    }
    bool dense = true;
    IG_EACH (j, IG_PANEL_VECTORS) {
        means[j] = sums[j];
        dense &= ig_sum_lanes(sums[j]) < INFINITY &&
                 !ig_any(ig_to_float(large[j]) < DENSE_SHARE * (float)b->depth);
    }
    return dense && !has_masked_row(b, panel);
}

/* Scales one step of a panel, and takes its b0 b1 from the corrections. Even vectors pair the first
 * two rows, and odd ones the last two. */
IG_INLINE void pair_step(float *rows, const float *row_scales, const ig_vec *factors,
                         ig_vec *corrections) {
    ig_vec scaled[IG_PAIRED_STEP][IG_PANEL_VECTORS];
    IG_EACH (k, IG_PAIRED_STEP) {
        float factor = inverse(row_scales[k]);
        IG_EACH (j, IG_PANEL_VECTORS) {
            float *at = rows + k * IG_PANEL + j * IG_LANES;
            scaled[k][j] = ig_load(at) * factor * factors[j];
            ig_store(at, scaled[k][j]);
        }
    }
    IG_EACH (j, IG_PANEL_VECTORS)
        corrections[j] = ig_fma(-scaled[j % 2 * 2][j], scaled[j % 2 * 2 + 1][j], corrections[j]);
}

static void pair_panel(const ig_paired *b, int64_t panel, const ig_vec *means) {
    ig_vec factors[IG_PANEL_VECTORS];
    for (int i = 0; i < IG_PANEL; i++) {
        float mean = means[i / IG_LANES][i % IG_LANES];
        float scale = mean == 0 ? 0 : ig_nearest_power_of_two(mean);
        b->column_scales[panel * IG_PANEL + i] = scale;
        factors[i / IG_LANES][i % IG_LANES] = inverse(scale);
    }
    float *to = b->corrections + panel * IG_PANEL;
    for (int64_t start = 0; start < b->depth; start += b->block_depth) {
        ig_vec corrections[IG_PANEL_VECTORS] = {0};
        for (int64_t k = start; k < ig_min(b->depth, start + b->block_depth); k += IG_PAIRED_STEP)
            pair_step(panel_of(b, panel) + k * IG_PANEL, b->row_scales + k, factors, corrections);
        IG_EACH (j, IG_PANEL_VECTORS) ig_store(to + j * IG_LANES, corrections[j]);
        to += ig_packed_floats(1, b->columns);
    }
}

void ig_pair_weights(float *packed, int64_t depth, int64_t columns) {
    ig_paired b = ig_paired_at(packed, depth, columns);
    find_row_scales(&b);
    for (int64_t panel = 0; panel < ig_panel_count(columns); panel++) {
        ig_vec means[IG_PANEL_VECTORS];
        if (panel < regular_panels(columns) && measure_panel(&b, panel_of(&b, panel), means))
            pair_panel(&b, panel, means);
        else
            b.column_scales[panel * IG_PANEL] = -1;
    }
}
