/* What a tensor has held over any number of samples, in a fixed amount of memory, and the range
 * that each method of calibration makes of it. */
#ifndef IG_API_ACCURACY_HISTOGRAM_H
#define IG_API_ACCURACY_HISTOGRAM_H

#include <ingot/precision.h>

#include "base/tensor.h"

enum { IG_BINS = 4096 };

/* Starts as {0}. Elements that are not finite are left out. */
typedef struct ig_histogram {
    float low, high; /* both include 0 */
    /* The bins divide the magnitudes below this power of two. It doubles as it must, so the order
     * of the samples makes no difference. */
    double limit;
    int64_t bins[IG_BINS]; /* zeros are not counted */
} ig_histogram;

/* Widens `low` and `high` to take in the finite elements of a float32 tensor. */
void ig_extend_range(const ig_tensor *tensor, float *low, float *high);
void ig_add_to_histogram(ig_histogram *h, const ig_tensor *tensor);
/* The magnitude beyond which the method clips. */
float ig_clipping_point(const ig_histogram *h, ig_calibration method, double percentile);
/* The energy of the error that 8 bits would make, clipping there, over that of the values. */
double ig_rounding_noise(const ig_histogram *h, float clip);

#endif
