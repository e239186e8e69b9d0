/* A tensor's error: that of the whole, of its spread and range, and of each band of small slices.
 *
 * A band is the slices along one axis that are far smaller than the rest, as a detector's scores
 * are beside its coordinates. It is judged as a tensor of its own. A slice that is small by chance
 * would show a huge relative error that means nothing, so a band must be too small for chance. */
#include "api/accuracy/gauge.h"

#include <math.h>

#include "passes/match.h"

/* How many times smaller than the others a slice must be. */
#define SMALLER 8.0
/* Float32's own noise: a band is taken to be at least this much of the whole. */
#define RESOLUTION 1e-6
/* Among n numbers around 0, about n * t are t times the usual size or less. */
#define RARER_THAN_CHANCE 100.0
/* A longer axis holds positions or words, not fields. */
enum { LONGEST_AXIS = 4096, MOST_BANDS_PER_AXIS = 3 };
enum { FEWEST_FOR_SPREAD = 8, FEWEST_FOR_RANGE = 16 };

typedef struct moments {
    double count, sum, squares, low, high;
} moments;

static const moments no_moments = {.low = INFINITY, .high = -INFINITY};

/* An axis of the tensor, or one that it had before it was reshaped. */
typedef struct slicing {
    int axis;
    int64_t length;
    int64_t stride; /* of the latter; else 0 */
} slicing;

typedef struct band {
    slicing along;
    bool *holds; /* by index along the axis */
    double energy, lost;
    const char *aspect;
} band;

struct ig_gauge {
    const ig_tensor *const *wanted;
    size_t samples;
    IG_LIST(band) bands;
    moments right, found;
    double lost;
    const char *fault; /* why the error is infinite, or NULL */
};

static double element(const ig_tensor *t, int64_t index) {
    return t->dtype == IG_FLOAT32 ? ((const float *)t->data)[index] : ig_get(t, index);
}

static void merge(moments *to, moments from) {
    *to = (moments){to->count + from.count, to->sum + from.sum, to->squares + from.squares,
                    from.low < to->low ? from.low : to->low,
                    from.high > to->high ? from.high : to->high};
}

static void note(moments *m, double x) {
    if (isfinite(x)) merge(m, (moments){1, x, x * x, x, x});
}

static double size_of(const moments *m) {
    return m->count ? sqrt(m->squares / m->count) : 0;
}

/* ---- Finding the bands ---- */

static int64_t stride_of(slicing along, const ig_tensor *t) {
    return along.stride ? along.stride : ig_max(ig_count_from(t, along.axis + 1), 1);
}

static moments *measure_slices(ig_arena *arena, const ig_gauge *g, slicing along) {
    int64_t length = along.length;
    moments *slices = IG_NEW(arena, moments, length);
    for (int64_t i = 0; i < length; i++) slices[i] = no_moments;
    for (size_t sample = 0; sample < g->samples; sample++) {
        const ig_tensor *t = g->wanted[sample];
        int64_t run = stride_of(along, t), runs = ig_count(t) / run;
        for (int64_t r = 0; r < runs; r++)
            for (int64_t i = 0; i < run; i++) note(&slices[r % length], element(t, r * run + i));
    }
    return slices;
}

/* Some slices, taken together. */
typedef struct pool {
    moments all;
    double slices, variation; /* the latter around each slice's own mean */
} pool;

static void add_slice(pool *p, const moments *slice) {
    merge(&p->all, *slice);
    p->slices++;
    if (slice->count) p->variation += slice->squares - slice->sum * slice->sum / slice->count;
}

static bool is_beyond_chance(const pool *small, const pool *whole) {
    double size = size_of(&small->all);
    bool has_spread = small->all.count >= FEWEST_FOR_SPREAD * small->slices;
    if (has_spread && SMALLER * size < sqrt(fmax(whole->variation, 0) / whole->all.count))
        return true;
    return small->slices / whole->slices > RARER_THAN_CHANCE * size / size_of(&whole->all);
}

static void add_bands(ig_arena *arena, ig_gauge *g, slicing along) {
    int64_t length = along.length;
    if (length < 2 || length > LONGEST_AXIS) return;
    const moments *slices = measure_slices(arena, g, along);
    pool whole = {.all = no_moments};
    for (int64_t i = 0; i < length; i++) add_slice(&whole, &slices[i]);
    double least_size = RESOLUTION * size_of(&whole.all);
    for (int made = 0; made < MOST_BANDS_PER_AXIS; made++) {
        /* Scores and probabilities share one scale, on which the smallest rightly count least. */
        if (whole.all.low >= 0 && whole.all.high <= 1) return;
        band b = {.along = along, .holds = IG_NEW(arena, bool, length)};
        pool small = {.all = no_moments};
        for (int64_t i = 0; i < length; i++) {
            b.holds[i] = slices[i].count && SMALLER * size_of(&slices[i]) < size_of(&whole.all);
            if (b.holds[i]) add_slice(&small, &slices[i]);
        }
        if (!small.slices || !is_beyond_chance(&small, &whole)) return;
        b.energy = fmax(small.all.squares, small.all.count * least_size * least_size);
        b.aspect = ig_format(arena, " in its small values along axis %d%s", along.axis,
                             along.stride ? " before reshaping" : "");
        IG_PUSH(arena, g->bands, b);
        whole = small;
    }
}

static bool is_static(const ig_gauge *g, const ig_type *type, int axis) {
    ig_dim dim = type->dim[axis];
    if (!ig_dim_is_const(dim)) return false;
    for (size_t i = 0; i < g->samples; i++)
        if (g->wanted[i]->rank != type->rank || g->wanted[i]->dim[axis] != dim.value) return false;
    return true;
}

/* `before` is the type of the same elements, ahead of a reshape. */
static void add_former_bands(ig_arena *arena, ig_gauge *g, const ig_type *before) {
    int64_t stride = 1;
    for (int axis = before->rank - 1; axis >= 0 && ig_dim_is_const(before->dim[axis]); axis--) {
        int64_t length = before->dim[axis].value;
        if (length < 1) return;
        add_bands(arena, g, (slicing){axis, length, stride});
        stride = ig_saturating_mul(stride, length);
    }
}

ig_gauge *ig_new_gauge(ig_arena *arena, const ig_type *type, const ig_value *value,
                       const ig_tensor *const *wanted, size_t samples) {
    ig_gauge *g = IG_NEW(arena, ig_gauge, 1);
    *g = (ig_gauge){.wanted = wanted, .samples = samples, .right = no_moments};
    for (size_t sample = 0; sample < samples; sample++)
        for (int64_t i = 0, count = ig_count(wanted[sample]); i < count; i++)
            note(&g->right, element(wanted[sample], i));
    for (int axis = 0; axis < type->rank; axis++)
        if (is_static(g, type, axis))
            add_bands(arena, g, (slicing){axis, .length = type->dim[axis].value});
    /* A detector may end by flattening its rows of boxes and scores into one vector. */
    for (const ig_node *node = value ? value->producer : NULL;
         ig_is_any(node, "Identity " IG_RESHAPES); node = node->in[0]->producer)
        if (ig_is_any(node, "Reshape Flatten")) add_former_bands(arena, g, ig_type_at(node->in[0]));
    return g;
}

/* ---- Measuring ---- */

void ig_reset_gauge(ig_gauge *g) {
    g->found = no_moments;
    g->lost = 0;
    g->fault = NULL;
    for (size_t i = 0; i < g->bands.count; i++) g->bands.items[i].lost = 0;
}

/* Where float32 itself gives no number, nothing can be lost. */
static double lost_between(const ig_tensor *found, const ig_tensor *wanted, int64_t first,
                           int64_t end) {
    double lost = 0;
    for (int64_t i = first; i < end; i++) {
        double right = element(wanted, i), difference = element(found, i) - right;
        if (isfinite(right)) lost += difference * difference;
    }
    return lost;
}

static void feed_band(band *b, const ig_tensor *found, const ig_tensor *wanted) {
    int64_t run = stride_of(b->along, wanted);
    for (int64_t r = 0, runs = ig_count(wanted) / run; r < runs; r++)
        if (b->holds[r % b->along.length])
            b->lost += lost_between(found, wanted, r * run, (r + 1) * run);
}

void ig_feed_gauge(ig_gauge *g, size_t sample, const ig_tensor *found) {
    const ig_tensor *wanted = g->wanted[sample];
    if (!ig_same_layout(found, wanted)) {
        g->fault = ", whose shape changes,";
        return;
    }
    int64_t count = ig_count(wanted);
    g->lost += lost_between(found, wanted, 0, count);
    if (!isfinite(g->lost)) g->fault = ", which overflows or is NaN,";
    for (int64_t i = 0; i < count; i++)
        if (isfinite(element(wanted, i))) note(&g->found, element(found, i));
    for (size_t i = 0; i < g->bands.count; i++) feed_band(&g->bands.items[i], found, wanted);
}

static void keep_worse(ig_reading *worst, double lost, double energy, const char *aspect) {
    double error = lost > 0 ? sqrt(lost / energy) : 0;
    if (error > worst->error) *worst = (ig_reading){error, aspect};
}

/* An offset that all the values share, as a classifier's logits do, says nothing, yet it would
 * dilute the error. So it is left out, unless they are all but constant. */
static double energy_of_signal(const moments *m) {
    double variation = m->squares - m->sum * m->sum / m->count;
    return fmax(variation, m->squares / (SMALLER * SMALLER));
}

ig_reading ig_read_gauge(const ig_gauge *g) {
    if (g->fault) return (ig_reading){INFINITY, g->fault};
    ig_reading worst = {0, ""};
    keep_worse(&worst, g->lost, g->right.squares, "");
    for (size_t i = 0; i < g->bands.count; i++) {
        const band *b = &g->bands.items[i];
        keep_worse(&worst, b->lost, b->energy, b->aspect);
    }
    if (g->right.count < FEWEST_FOR_RANGE) return worst;
    keep_worse(&worst, g->lost, energy_of_signal(&g->right), " beside its offset");
    /* Clipped peaks, or a signal that is flattened beside a huge offset, hardly show above. */
    double range = g->right.high - g->right.low;
    double squeezed = range - (g->found.high - g->found.low);
    if (squeezed > 0 && range > sqrt(RESOLUTION) * size_of(&g->right))
        keep_worse(&worst, squeezed * squeezed, range * range, " in its range");
    return worst;
}
