/* RoiAlign and MaxRoiPool. Where a region's geometry is rounded to whole numbers it is computed in
 * float32, as in the frameworks that these operators come from. */
#include "ops/checks.h"
#include "ops/math/stream.h"
#include "ops/nn/product.h"
#include "ops/nn/stencil.h"

#include <inttypes.h>
#include <math.h>

enum { X, ROIS, BATCH_INDICES };
enum { MOST_SAMPLES = 1 << 16 }; /* along one side of a bin */

static const char *const modes[] = {"avg", "max", NULL};
static const char *const transformations[] = {"half_pixel", "output_half_pixel", NULL};

static ig_status pooled_shape(const ig_shape_call *s, int64_t columns, int64_t height,
                              int64_t width) {
    const ig_type *x = &s->in[X]->type;
    IG_TRY(ig_expect_rank(s->in[X], "input X", 4, 4));
    IG_TRY(ig_expect_shape(s->in[ROIS], "input rois", IG_DIMS(IG_DIM_UNKNOWN, ig_dim_of(columns))));
    s->out[0].type = ig_tensor_type(x->dtype, IG_DIMS(s->in[ROIS]->type.dim[0], x->dim[1],
                                                      ig_dim_of(height), ig_dim_of(width)));
    return IG_OK;
}

static ig_status check_image(const ig_tensor *x, double image) {
    if (image >= 0 && image < (double)x->dim[0]) return IG_OK;
    return IG_INVALID("a region is in image %g, but the batch has %" PRId64, image, x->dim[0]);
}

/* ---- RoiAlign ---- */

static ig_status align_shape(const ig_shape_call *s) {
    int64_t height, width, samples;
    IG_TRY(ig_check_choice(s->node, "mode", modes));
    IG_TRY(ig_check_choice(s->node, "coordinate_transformation_mode", transformations));
    IG_TRY(ig_attr_count(s->node, "output_height", &height));
    IG_TRY(ig_attr_count(s->node, "output_width", &width));
    IG_TRY(ig_attr_between(s->node, "sampling_ratio", INT64_MIN, MOST_SAMPLES, &samples));
    IG_TRY(pooled_shape(s, 4, height, width));
    return ig_expect_shape(s->in[BATCH_INDICES], "input batch_indices", 1, s->in[ROIS]->type.dim);
}

/* One side of a region. Only the samples that fall on the image are listed. */
typedef struct side {
    int64_t samples; /* in each bin */
    IG_LIST(ig_neighbours) inside;
    ig_span *bins; /* ranges of that list */
} side;

static ig_status sample_side(const ig_call *c, int64_t region, int axis, side *s) {
    bool half_pixel = ig_attr_is(c->node, "coordinate_transformation_mode", "half_pixel");
    float scale = ig_attr_float(c->node, "spatial_scale"), shift = half_pixel ? 0.5F : 0;
    int64_t corner = region * 4 + 3 - axis, size = c->in[X]->dim[axis], bins = c->out[0]->dim[axis];
    double start = ig_get(c->in[ROIS], corner) * scale - shift;
    double end = ig_get(c->in[ROIS], corner + 2) * scale - shift;
    double length = half_pixel ? end - start : fmax(end - start, 1);
    float rounded = half_pixel ? (float)end - (float)start : fmaxf((float)end - (float)start, 1);
    float adaptive = ceilf(rounded / (float)bins);
    s->samples = ig_attr_int(c->node, "sampling_ratio");
    if (s->samples <= 0 && !(adaptive <= MOST_SAMPLES))
        return IG_INVALID("region %" PRId64 " is %g pixels long, too many to sample", region,
                          length);
    if (s->samples <= 0) s->samples = (int64_t)fmaxf(adaptive, 0);
    s->inside.count = 0;
    for (int64_t bin = 0; bin < bins; bin++) {
        s->bins[bin].first = (int64_t)s->inside.count;
        for (int64_t i = 0; i < s->samples && size; i++) {
            double at = start + ((double)bin + ((double)i + 0.5) / (double)s->samples) * length /
                                    (double)bins;
            if (!(at >= -1 && at <= (double)size)) continue;
            ig_neighbours n = ig_neighbours_of(fmin(fmax(at, 0), (double)(size - 1)), 2);
            n.index[1] = ig_min(n.index[1], size - 1);
            IG_PUSH(c->scratch, s->inside, n);
        }
        s->bins[bin].end = (int64_t)s->inside.count;
    }
    return IG_OK;
}

/* ONNX's maximum is over the weighted neighbours, not over their sums. */
static double pool_bin(const double *plane, int64_t width, const side *down, int64_t row,
                       const side *across, int64_t column, bool maximum) {
    ig_span rows = down->bins[row], columns = across->bins[column];
    int64_t samples = down->samples * across->samples;
    bool all_inside = samples && (rows.end - rows.first) * (columns.end - columns.first) == samples;
    double sum = 0, largest = all_inside ? -INFINITY : 0;
    for (int64_t i = rows.first; i < rows.end; i++) {
        for (int64_t j = columns.first; j < columns.end; j++) {
            const ig_neighbours *y = &down->inside.items[i], *x = &across->inside.items[j];
            for (int k = 0; k < 4; k++) {
                double value = y->weight[k / 2] * x->weight[k % 2] *
                               plane[y->index[k / 2] * width + x->index[k % 2]];
                sum += value;
                if (value > largest) largest = value;
            }
        }
    }
    return maximum ? largest : sum / (double)ig_max(samples, 1);
}

static ig_status align_reference(const ig_call *c) {
    const ig_tensor *x = c->in[X];
    ig_tensor *y = c->out[0];
    if (!ig_count(y)) return IG_OK;
    const double *values = ig_all_reals(c->scratch, x);
    bool maximum = ig_attr_is(c->node, "mode", "max");
    side down = {.bins = IG_NEW(c->scratch, ig_span, y->dim[2])};
    side across = {.bins = IG_NEW(c->scratch, ig_span, y->dim[3])};
    for (int64_t region = 0, at = 0; region < y->dim[0]; region++) {
        int64_t image = ig_get_int(c->in[BATCH_INDICES], region);
        IG_TRY(check_image(x, (double)image));
        IG_TRY(sample_side(c, region, 2, &down));
        IG_TRY(sample_side(c, region, 3, &across));
        for (int64_t channel = 0; channel < x->dim[1]; channel++) {
            const double *plane = values + (image * x->dim[1] + channel) * ig_count_from(x, 2);
            for (int64_t row = 0; row < y->dim[2]; row++)
                for (int64_t column = 0; column < y->dim[3]; column++)
                    ig_put(y, at++,
                           pool_bin(plane, x->dim[3], &down, row, &across, column, maximum));
        }
    }
    return IG_OK;
}

/* ---- MaxRoiPool ---- */

static ig_status max_pool_shape(const ig_shape_call *s) {
    ig_ints shape = ig_attr_ints(s->node, "pooled_shape");
    if (shape.count != 2 || shape.items[0] < 1 || shape.items[1] < 1)
        return IG_INVALID("attribute 'pooled_shape' is not two positive sizes");
    return pooled_shape(s, 5, shape.items[0], shape.items[1]);
}

static int64_t clamped(float position, int64_t size) {
    return (int64_t)fmin(fmax(position, 0), (double)size);
}

static void split_side(const ig_call *c, int64_t region, int axis, ig_span *bins) {
    float scale = ig_attr_float(c->node, "spatial_scale");
    int64_t corner = region * 5 + 4 - axis, size = c->in[X]->dim[axis],
            count = c->out[0]->dim[axis];
    float start = roundf((float)ig_get(c->in[ROIS], corner) * scale);
    float end = roundf((float)ig_get(c->in[ROIS], corner + 2) * scale);
    float length = fmaxf(end - start + 1, 1) / (float)count;
    for (int64_t bin = 0; bin < count; bin++)
        bins[bin] = (ig_span){clamped(start + floorf((float)bin * length), size),
                              clamped(start + ceilf((float)(bin + 1) * length), size)};
}

static double largest_in(const double *plane, int64_t width, ig_span rows, ig_span columns) {
    /* An image with no columns may have any number of rows, so those must not be walked. */
    if (rows.first >= rows.end || columns.first >= columns.end) return 0;
    double largest = -INFINITY;
    for (int64_t i = rows.first; i < rows.end; i++)
        for (int64_t j = columns.first; j < columns.end; j++)
            largest = fmax(largest, plane[i * width + j]);
    return largest;
}

static ig_status max_pool_reference(const ig_call *c) {
    const ig_tensor *x = c->in[X];
    ig_tensor *y = c->out[0];
    if (!ig_count(y)) return IG_OK;
    const double *values = ig_all_reals(c->scratch, x);
    ig_span *rows = IG_NEW(c->scratch, ig_span, y->dim[2]);
    ig_span *columns = IG_NEW(c->scratch, ig_span, y->dim[3]);
    for (int64_t region = 0, at = 0; region < y->dim[0]; region++) {
        double image = ig_get(c->in[ROIS], region * 5);
        IG_TRY(check_image(x, image));
        split_side(c, region, 2, rows);
        split_side(c, region, 3, columns);
        for (int64_t channel = 0; channel < x->dim[1]; channel++) {
            const double *plane =
                values + ((int64_t)image * x->dim[1] + channel) * ig_count_from(x, 2);
            for (int64_t row = 0; row < y->dim[2]; row++)
                for (int64_t column = 0; column < y->dim[3]; column++)
                    ig_put(y, at++, largest_in(plane, x->dim[3], rows[row], columns[column]));
        }
    }
    return IG_OK;
}

const ig_op ig_roi_ops[] = {
    {.name = "RoiAlign",
     .since = 10,
     .inputs = "T T l",
     .T = IG_FLOATS,
     .attrs =
         IG_ATTRS(IG_TEXT("coordinate_transformation_mode", "half_pixel"), IG_TEXT("mode", "avg"),
                  IG_INT("output_height", 1), IG_INT("output_width", 1),
                  IG_INT("sampling_ratio", 0), IG_FLOAT("spatial_scale", 1)),
     .shape = align_shape,
     .reference = align_reference},
    {.name = "MaxRoiPool",
     .since = 1,
     .inputs = "T T",
     .T = IG_FLOATS,
     .attrs = IG_ATTRS(IG_REQUIRED("pooled_shape", IG_ATTR_INTS), IG_FLOAT("spatial_scale", 1)),
     .shape = max_pool_shape,
     .reference = max_pool_reference},
    {0},
};
