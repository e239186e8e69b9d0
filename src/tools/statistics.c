/* Summarises timings. */
#include "tools/statistics.h"

#include <stdlib.h>

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

ig_summary ig_summarise(double *samples, size_t count) {
    qsort(samples, count, sizeof(double), ascending);
    ig_summary summary = {.min = samples[0], .max = samples[count - 1]};
    for (size_t i = 0; i < count; i++) summary.total += samples[i];
    summary.mean = summary.total / (double)count;
    summary.median = (samples[(count - 1) / 2] + samples[count / 2]) / 2;
    return summary;
}

double ig_percentile(const double *sorted, size_t count, double percent) {
    /* In float32, whose rounding decides which sample trtexec reports. */
    size_t above = (size_t)((1 - (float)percent / 100) * (float)count);
    return sorted[above < count ? count - 1 - above : 0];
}
