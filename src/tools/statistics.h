/* Summaries of timings, as trtexec defines them. */
#ifndef IG_TOOLS_STATISTICS_H
#define IG_TOOLS_STATISTICS_H

#include <stddef.h>

typedef struct ig_summary {
    double min, max, mean, median, total;
} ig_summary;

/* Sorts the samples, of which there is at least one. */
ig_summary ig_summarise(double *samples, size_t count);
/* One of the sorted samples, never a blend of two. `percent` is from 0 to 100. */
double ig_percentile(const double *sorted, size_t count, double percent);

#endif
