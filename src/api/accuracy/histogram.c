/* Streaming histograms of magnitudes, and where to clip them. */
#include "api/accuracy/histogram.h"

#include <math.h>
#include <string.h>

enum { CODES = 256, ENTROPY_STRIDE = 16 };

void ig_extend_range(const ig_tensor *tensor, float *low, float *high) {
    const float *x = tensor->data;
    float least = *low, most = *high;
    for (int64_t i = 0, count = ig_count(tensor); i < count; i++) {
        if (x[i] < least && isfinite(x[i])) least = x[i];
        if (x[i] > most && isfinite(x[i])) most = x[i];
    }
    *low = least;
    *high = most;
}

static float peak_of(const ig_histogram *h) {
    return fmaxf(-h->low, h->high);
}

static void double_limit(ig_histogram *h) {
    for (size_t i = 0; i < IG_BINS / 2; i++) h->bins[i] = h->bins[2 * i] + h->bins[2 * i + 1];
    memset(h->bins + IG_BINS / 2, 0, sizeof h->bins / 2);
    h->limit *= 2;
}

void ig_add_to_histogram(ig_histogram *h, const ig_tensor *tensor) {
    ig_extend_range(tensor, &h->low, &h->high);
    double peak = peak_of(h);
    if (h->limit == 0 && peak > 0) h->limit = ldexp(1, ilogb(peak) + 1);
    while (peak > 0 && h->limit <= peak) double_limit(h);
    double bins_per_unit = peak > 0 ? IG_BINS / h->limit : 0;
    const float *x = tensor->data;
    for (int64_t i = 0, count = ig_count(tensor); i < count; i++) {
        /* Half of a Relu's results are 0, at random, so a branch on that would be slow. */
        if (isfinite(x[i])) h->bins[(int)(fabsf(x[i]) * bins_per_unit)] += x[i] != 0;
    }
}

static int64_t sum_bins(const ig_histogram *h, int first, int end) {
    int64_t sum = 0;
    for (int i = first; i < end; i++) sum += h->bins[i];
    return sum;
}

/* These two return how many bins to keep. Zeros are exact at any scale, so they have no say. */
static int bins_by_percentile(const ig_histogram *h, double percentile) {
    double may_clip = (double)sum_bins(h, 0, IG_BINS) * (1 - percentile / 100);
    int kept = IG_BINS;
    for (int64_t clipped = 0; kept > 1; kept--) {
        clipped += h->bins[kept - 1];
        if ((double)clipped > may_clip) break;
    }
    return kept;
}

/* The Kullback-Leibler divergence of the first `kept` bins, merged into `levels`, from the same
 * bins with all that is clipped added to the last. */
static double divergence(const ig_histogram *h, int kept, int levels) {
    double inside = (double)sum_bins(h, 0, kept), clipped = (double)sum_bins(h, kept, IG_BINS);
    double sum = 0;
    for (int level = 0; level < levels; level++) {
        int first = level * kept / levels, end = (level + 1) * kept / levels, filled = 0;
        for (int i = first; i < end; i++) filled += h->bins[i] > 0;
        double mass = (double)sum_bins(h, first, end);
        for (int i = first; i < end; i++) {
            double p = ((double)h->bins[i] + (i == kept - 1 ? clipped : 0)) / (inside + clipped);
            if (p == 0) continue;
            if (!filled) return INFINITY;
            sum += p * log(p / (mass / filled / inside));
        }
    }
    return sum;
}

static int bins_by_entropy(const ig_histogram *h) {
    int levels = -h->low > h->high / 2 && h->high > -h->low / 2 ? CODES / 2 : CODES;
    int best = (int)(peak_of(h) * (IG_BINS / h->limit)) + 1;
    double least = divergence(h, best, levels);
    for (int kept = best - ENTROPY_STRIDE; kept >= levels; kept -= ENTROPY_STRIDE) {
        /* With only a few values left, as of a mask, the divergence would say nothing. */
        if (sum_bins(h, kept, IG_BINS) > sum_bins(h, 0, kept) / 10) break;
        double found = divergence(h, kept, levels);
        if (found >= least) continue;
        least = found;
        best = kept;
    }
    return best;
}

float ig_clipping_point(const ig_histogram *h, ig_calibration method, double percentile) {
    if (method == IG_CALIBRATE_MIN_MAX || h->limit == 0) return peak_of(h);
    int kept =
        method == IG_CALIBRATE_ENTROPY ? bins_by_entropy(h) : bins_by_percentile(h, percentile);
    return (float)fmin(kept * h->limit / IG_BINS, peak_of(h));
}

double ig_rounding_noise(const ig_histogram *h, float clip) {
    double step = ((double)fminf(h->high, clip) + fminf(-h->low, clip)) / (CODES - 1);
    double noise = 0, energy = 0;
    for (int i = 0; i < IG_BINS; i++) {
        double x = (i + 0.5) * h->limit / IG_BINS, count = (double)h->bins[i];
        noise += count * (x > clip ? (x - clip) * (x - clip) : fmin(x * x, step * step / 12));
        energy += count * x * x;
    }
    return energy > 0 ? noise / energy : 0;
}
